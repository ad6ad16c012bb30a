//! The root of the command line: its subcommands, and the flags that all of them take.

mod logging;
mod switches;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::base::{log, program};

/// Checks Kubernetes clusters and manifests against Kyverno policies
///
/// An independent implementation of the Kyverno CLI. It is not the Kyverno project's.
#[derive(Debug, Parser)]
#[command(
    name = "kyverno",
    version,
    max_term_width = 120,
    args_override_self = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// The form of messages on standard error
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        help_heading = "Logging"
    )]
    pub log_format: log::Format,

    #[command(flatten)]
    _ignored: logging::Ignored,
}

impl Cli {
    /// Reads the process's arguments. Exits after `--help`, or with status 2 on a usage error.
    pub fn read() -> Self {
        let arguments = switches::normalize(std::env::args_os(), Cli::command);
        let mut command = program::rename_in_help(Cli::command());
        let mut matches = command
            .try_get_matches_from_mut(arguments)
            .unwrap_or_else(|error| error.exit());
        Cli::from_arg_matches_mut(&mut matches)
            .unwrap_or_else(|error| error.format(&mut command).exit())
    }

    /// Checks that `arguments`, without the program's name, are a valid command line.
    pub fn check(arguments: &[String]) -> Result<(), clap::Error> {
        let command_line = ["kyverno"]
            .into_iter()
            .chain(arguments.iter().map(String::as_str));
        Cli::try_parse_from(switches::normalize(
            command_line.map(Into::into),
            Cli::command,
        ))?;
        Ok(())
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Check a cluster or manifests against policies
    Apply(Box<crate::command::apply::ApplyArgs>),
    /// Show what a change of policies would do to a cluster or manifests
    Diff(Box<crate::command::diff::Args>),
    /// Say what each rule makes of an object, and why
    Explain(Box<crate::command::explain::Args>),
    /// Find the mistakes in policies and exceptions
    Lint(Box<crate::command::lint::Args>),
    /// Convert classic policies to CEL, and check that they decide the same
    Convert(Box<crate::command::convert::Args>),
    /// Save what policies need of a cluster, to scan it offline
    Snapshot(Box<crate::command::snapshot::Args>),
    /// Run tests that say what policies should make of resources
    Test(crate::command::test::Args),
    /// Try out JMESPath expressions
    Jp(crate::command::jp::Args),
    /// Try out CEL expressions
    Cel(crate::command::cel::Args),
    /// Write a file to start from, or the manifests of a scheduled scan
    Create(crate::command::create::Args),
    /// List the built-in sets of policies, or print one
    Builtin(crate::command::builtin::Args),
    /// Print a shell's completion script
    Completion(crate::command::completion::Args),
    /// Write a manual page for each command
    #[command(hide = true)]
    ManPages(crate::command::man_pages::Args),
    /// Print the version
    Version(crate::command::version::Args),
}
