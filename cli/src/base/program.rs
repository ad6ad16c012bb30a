//! The name that this program goes by: `kyverno`, or `kubectl kyverno` when it is kubectl's plugin.
//!
//! Help and hints are written with `kyverno`, and rewritten here as they are shown.

use std::borrow::Cow;
use std::env;
use std::path::Path;
use std::sync::LazyLock;

use clap::builder::StyledStr;
use clap::{Arg, Command};

const PLUGIN_NAME: &str = "kubectl kyverno";

/// kubectl runs a plugin by a file name that starts with `kubectl-`.
static IS_PLUGIN: LazyLock<bool> = LazyLock::new(|| {
    let called_as = env::args_os().next().unwrap_or_default();
    Path::new(&called_as).file_name() == Some("kubectl-kyverno".as_ref())
});

/// Rewrites the commands that a message quotes, as in "take one with `kyverno snapshot`", so that
/// they start with what the user types.
pub fn rename_in_hint(message: &str) -> Cow<'_, str> {
    if *IS_PLUGIN {
        Cow::Owned(message.replace("`kyverno ", &format!("`{PLUGIN_NAME} ")))
    } else {
        Cow::Borrowed(message)
    }
}

/// Does the same for the usage lines, descriptions and examples of a command and its subcommands.
pub fn rename_in_help(root: Command) -> Command {
    if *IS_PLUGIN {
        rename_in_command(root.bin_name(PLUGIN_NAME))
    } else {
        root
    }
}

fn rename_in_command(mut command: Command) -> Command {
    if let Some(text) = command.get_about().map(renamed) {
        command = command.about(text);
    }
    if let Some(text) = command.get_long_about().map(renamed) {
        command = command.long_about(text);
    }
    if let Some(text) = command.get_after_help().map(renamed) {
        command = command.after_help(text);
    }
    command
        .mut_args(rename_in_argument)
        .mut_subcommands(rename_in_command)
}

fn rename_in_argument(mut argument: Arg) -> Arg {
    if let Some(text) = argument.get_help().map(renamed) {
        argument = argument.help(text);
    }
    if let Some(text) = argument.get_long_help().map(renamed) {
        argument = argument.long_help(text);
    }
    argument
}

/// In help, a command may also follow a space, as in an example, or a bracket.
fn renamed(help: &StyledStr) -> String {
    let mut text = help.ansi().to_string();
    for before in [' ', '(', '`'] {
        text = text.replace(
            &format!("{before}kyverno "),
            &format!("{before}{PLUGIN_NAME} "),
        );
    }
    text
}
