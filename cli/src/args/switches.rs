//! Forms that Go programs take, and so scripts written for the Kyverno CLI use: `--switch=true`, `-s=false`,
//! an empty value, as from an unset variable, for no value, and a subcommand's flags ahead of it.

use std::ffi::OsString;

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

/// Rewrites those forms as the bare switch, or as nothing. The last mention of a switch decides.
pub fn normalize(
    arguments: impl Iterator<Item = OsString>,
    command: impl Fn() -> Command,
) -> Vec<OsString> {
    let mut normal: Vec<OsString> = Vec::new();
    for argument in subcommand_first(arguments.collect(), &command) {
        let text = argument
            .to_str()
            .filter(|_| !normal.iter().any(|earlier| earlier == "--"));
        let find = |flag: &str| find(&command(), &normal, flag);
        let may_be_empty = |flag: &str| {
            find(flag).is_some_and(|arg| MAY_BE_EMPTY.contains(&arg.get_id().as_str()))
        };
        let last = normal
            .last()
            .and_then(|last| last.to_str())
            .unwrap_or_default();
        match text
            .and_then(|text| text.split_once('='))
            .filter(|(flag, _)| flag.starts_with('-'))
        {
            None if text == Some("") && may_be_empty(last) => drop(normal.pop()),
            Some((flag, "")) if may_be_empty(flag) => {}
            Some((flag, value)) => {
                match boolean(value).and_then(|on| Some((on, find(flag).filter(is_switch)?))) {
                    Some((on, switch)) => {
                        normal.retain(|earlier| {
                            !earlier
                                .to_str()
                                .is_some_and(|earlier| is_named(&switch, earlier))
                        });
                        normal.extend(on.then(|| flag.into()));
                    }
                    None => normal.push(argument),
                }
            }
            None => normal.push(argument),
        }
    }
    normal
}

/// Moves the subcommand ahead of any flags, as in `kyverno --kubeconfig FILE apply`.
fn subcommand_first(mut arguments: Vec<OsString>, command: impl Fn() -> Command) -> Vec<OsString> {
    if !arguments
        .get(1)
        .is_some_and(|first| first.as_encoded_bytes().starts_with(b"-"))
    {
        return arguments;
    }
    let root = command();
    let is_subcommand = |[before, word]: &[OsString; 2]| {
        let is_its_value =
            |arg: &Arg| arg.get_action().takes_values() && is_named(arg, &before.to_string_lossy());
        root.find_subcommand(word)
            .is_some_and(|found| !found.get_arguments().any(is_its_value))
    };
    if let Some(before) = arguments.array_windows().position(is_subcommand) {
        arguments[1..=before + 1].rotate_right(1);
    }
    arguments
}

fn boolean(value: &str) -> Option<bool> {
    match value {
        "true" | "True" | "TRUE" | "t" | "T" | "1" => Some(true),
        "false" | "False" | "FALSE" | "f" | "F" | "0" => Some(false),
        _ => None,
    }
}

/// What `flag` means to the subcommand that the `earlier` arguments name.
fn find(root: &Command, earlier: &[OsString], flag: &str) -> Option<Arg> {
    let command = earlier.iter().skip(1).fold(root, |command, word| {
        command.find_subcommand(word).unwrap_or(command)
    });
    command
        .get_arguments()
        .find(|arg| is_named(arg, flag))
        .cloned()
}

fn is_named(arg: &Arg, flag: &str) -> bool {
    match flag.strip_prefix("--") {
        Some(long) => arg
            .get_long_and_visible_aliases()
            .is_some_and(|names| names.contains(&long)),
        None => arg
            .get_short()
            .is_some_and(|short| flag == format!("-{short}")),
    }
}

fn is_switch(arg: &Arg) -> bool {
    matches!(arg.get_action(), ArgAction::SetTrue)
}
