//! Accepts and ignores the flags that tune the Kyverno CLI's logger, since scripts pass them.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

/// The flags that need no value.
const SWITCHES: [&str; 6] = [
    "add_dir_header",
    "alsologtostderr",
    "logtostderr",
    "one_output",
    "skip_headers",
    "skip_log_headers",
];
/// The flags that take a value.
const OPTIONS: [&str; 6] = [
    "log_backtrace_at",
    "log_dir",
    "log_file",
    "log_file_max_size",
    "stderrthreshold",
    "vmodule",
];

/// The logger's flags. Their values are not kept.
#[derive(Debug)]
pub struct Ignored;

impl Args for Ignored {
    fn augment_args(command: Command) -> Command {
        let switches = SWITCHES.map(|name| hidden(name).num_args(0..=1).require_equals(true));
        command
            .args(switches)
            .args(OPTIONS.map(hidden))
            .arg(hidden("v").short('v'))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Ignored {
    fn from_arg_matches(_: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Ignored)
    }

    fn update_from_arg_matches(&mut self, _: &ArgMatches) -> Result<(), clap::Error> {
        Ok(())
    }
}

/// Makes a flag that every subcommand accepts and `--help` does not show.
fn hidden(name: &'static str) -> Arg {
    Arg::new(name).long(name).global(true).hide(true)
}
