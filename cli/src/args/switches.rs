//! Rewrites the forms of flags that Go programs take into forms that clap takes.
//!
//! Scripts that were written for the Kyverno CLI use `--switch=true` and `-s=false`, pass an unset
//! variable as an empty value, and put a subcommand's flags ahead of it.

use std::ffi::{OsStr, OsString};

use clap::{Arg, ArgAction, Command};

/// The options, by their ids, that the Kyverno CLI passes over when they are empty.
const MAY_BE_EMPTY: [&str; 10] = [
    "context_file",
    "exception",
    "git_branch",
    "output",
    "output_format",
    "parameter_resource",
    "set",
    "target_resource",
    "userinfo",
    "values_file",
];

/// Returns the command line with those forms rewritten. The last mention of a switch decides.
/// `command` builds the root command, and is called only if an argument may need rewriting.
pub fn normalize(
    arguments: impl Iterator<Item = OsString>,
    command: impl Fn() -> Command,
) -> Vec<OsString> {
    let mut arguments = subcommand_first(arguments.collect(), &command).into_iter();
    let mut normal = Vec::new();
    for argument in arguments.by_ref() {
        let ends_flags = argument == "--";
        push_rewritten(&mut normal, argument, &command);
        if ends_flags {
            break;
        }
    }
    normal.extend(arguments);
    normal
}

/// Appends one argument to those before it, in the form that clap takes.
fn push_rewritten(normal: &mut Vec<OsString>, argument: OsString, command: impl Fn() -> Command) {
    if argument.is_empty() {
        let previous = normal.last().and_then(|previous| previous.to_str());
        let flag = previous.and_then(|flag| find_flag(&command(), normal, flag));
        if flag.is_some_and(|flag| may_be_empty(&flag)) {
            normal.pop();
            return;
        }
    } else if let Some((name, value)) = argument.to_str().and_then(|text| text.split_once('='))
        && name.starts_with('-')
        && (value.is_empty() || boolean(value).is_some())
        && let Some(flag) = find_flag(&command(), normal, name)
    {
        if value.is_empty() && may_be_empty(&flag) {
            return;
        }
        if let Some(is_on) = boolean(value).filter(|_| is_switch(&flag)) {
            normal.retain(|earlier| !is_named(&flag, &earlier.to_string_lossy()));
            if is_on {
                normal.push(name.into());
            }
            return;
        }
    }
    normal.push(argument);
}

/// Moves the subcommand ahead of any flags, as in `kyverno --kubeconfig FILE apply`.
fn subcommand_first(mut arguments: Vec<OsString>, command: impl Fn() -> Command) -> Vec<OsString> {
    let first = arguments.get(1).map(|first| first.as_encoded_bytes());
    if !first.is_some_and(|first| first.starts_with(b"-")) {
        return arguments;
    }
    let root = command();
    let position = (1..arguments.len())
        .find(|&index| is_subcommand(&root, &arguments[index - 1], &arguments[index]));
    if let Some(position) = position {
        arguments[1..=position].rotate_right(1);
    }
    arguments
}

/// Whether `word` is a subcommand, and not the value of the flag before it.
fn is_subcommand(root: &Command, previous: &OsStr, word: &OsStr) -> bool {
    let Some(subcommand) = root.find_subcommand(word) else {
        return false;
    };
    let previous = previous.to_string_lossy();
    let mut flags = subcommand.get_arguments();
    !flags.any(|flag| flag.get_action().takes_values() && is_named(flag, &previous))
}

/// Reads a boolean as Go does.
fn boolean(value: &str) -> Option<bool> {
    match value {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

/// Finds the flag that `name` means to the subcommand which the `earlier` arguments choose.
fn find_flag(root: &Command, earlier: &[OsString], name: &str) -> Option<Arg> {
    let mut command = root;
    for word in earlier.iter().skip(1) {
        command = command.find_subcommand(word).unwrap_or(command);
    }
    let mut flags = command.get_arguments();
    flags.find(|flag| is_named(flag, name)).cloned()
}

/// Whether `name`, such as `--cluster` or `-c`, is one of the flag's spellings.
fn is_named(flag: &Arg, name: &str) -> bool {
    if let Some(long) = name.strip_prefix("--") {
        let aliases = flag.get_all_aliases().unwrap_or_default();
        return flag.get_long() == Some(long) || aliases.contains(&long);
    }
    flag.get_short()
        .is_some_and(|short| name == format!("-{short}"))
}

fn is_switch(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::SetTrue)
}

fn may_be_empty(flag: &Arg) -> bool {
    MAY_BE_EMPTY.contains(&flag.get_id().as_str())
}
