//! Makes the flags after `--` work in a Pod, which has none of the user's files.
//!
//! A flag names a file if its help calls the value `FILE` or `PATH`, so a new flag of `apply` is
//! handled without a change here.

use std::fs;
use std::path::Path;

use clap::error::ErrorKind;
use clap::{Arg, Args, Command};

use super::config_map::Files;
use super::job;
use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::command::apply::ApplyArgs;
use crate::command::create::CommandLineCheck;
use crate::load::has_manifest_extension;
use crate::output::{Format, Report};

/// The flags after `--`, as the container gets them.
pub struct PassedOn {
    pub arguments: Vec<String>,
    /// Whether any of them makes the scan look for top owners.
    pub finds_owners: bool,
}

/// A word of the command line that holds the value of a flag.
struct FlagValue<'a> {
    flag: &'a Arg,
    /// What stands before the value in the same word, such as `--baseline=` or `-f`.
    prefix: &'a str,
    value: &'a str,
}

impl PassedOn {
    /// Rewrites `words`, which `apply` must accept, and adds the files that they name to `files`.
    /// Fails for a file that the Pod could not have.
    pub fn new(
        words: &[String],
        check: CommandLineCheck,
        is_sharded: bool,
        files: &mut Files,
    ) -> Result<Self> {
        let mut apply = ApplyArgs::augment_args(Command::new("apply"));
        apply.build();
        let mut passed_on = PassedOn {
            arguments: Vec::new(),
            finds_owners: false,
        };
        // The flag before this word, if this word is its value.
        let mut waiting: Option<&str> = None;
        for word in words {
            let found = match waiting.take() {
                Some(name) => find_flag(&apply, name).map(|(flag, _)| FlagValue {
                    flag,
                    prefix: "",
                    value: word,
                }),
                None if lacks_value(word, check) => {
                    waiting = Some(word);
                    None
                }
                None => value_within(&apply, word),
            };
            passed_on.finds_owners |=
                word.starts_with("--by-owner") || found.as_ref().is_some_and(finds_owners);
            passed_on.arguments.push(match found {
                Some(found) => job::literal(found.prefix) + &rewrite(&found, is_sharded, files)?,
                None => job::literal(word),
            });
        }
        Ok(passed_on)
    }
}

/// Whether `word` is a flag whose value is the next word.
fn lacks_value(word: &str, check: CommandLineCheck) -> bool {
    let alone = check(&["apply".into(), word.into()]);
    alone.is_err_and(|error| error.kind() == ErrorKind::InvalidValue)
}

/// Finds the flag that `word` gives a value to, and the offset after its name. Returns `None` for a
/// global flag, since none of those names a file to read.
fn find_flag<'a>(apply: &'a Command, word: &str) -> Option<(&'a Arg, usize)> {
    if let Some(rest) = word.strip_prefix("--") {
        let name = rest.split('=').next()?;
        let flag = apply
            .get_arguments()
            .find(|flag| has_long_name(flag, name))?;
        Some((flag, "--".len() + name.len()))
    } else if word.starts_with('-') && word != "-" {
        first_short_flag_with_value(apply, word)
    } else {
        Some((apply.get_positionals().next()?, 0))
    }
}

/// Returns the value in a word such as `--baseline=known.yaml`, `-fvalues.yaml` or `policy.yaml`.
fn value_within<'a>(apply: &'a Command, word: &'a str) -> Option<FlagValue<'a>> {
    let (flag, name_end) = find_flag(apply, word)?;
    let rest = &word[name_end..];
    let value = rest.strip_prefix('=').unwrap_or(rest);
    let prefix = &word[..word.len() - value.len()];
    (!rest.is_empty()).then_some(FlagValue {
        flag,
        prefix,
        value,
    })
}

fn has_long_name(flag: &Arg, name: &str) -> bool {
    flag.get_long() == Some(name) || flag.get_all_aliases().unwrap_or_default().contains(&name)
}

/// In a word such as `-tf`, finds the first flag that takes a value, and the offset after it.
fn first_short_flag_with_value<'a>(apply: &'a Command, word: &str) -> Option<(&'a Arg, usize)> {
    word.char_indices().skip(1).find_map(|(offset, letter)| {
        let flag = apply
            .get_arguments()
            .find(|flag| flag.get_short() == Some(letter))?;
        let takes_value = flag.get_action().takes_values();
        takes_value.then_some((flag, offset + letter.len_utf8()))
    })
}

fn finds_owners(found: &FlagValue<'_>) -> bool {
    match found.flag.get_long() {
        Some("baseline" | "write-baseline") => true,
        Some("report" | "output-format") => {
            let report = found.value.parse::<Report>();
            report.is_ok_and(|report| report.format == Format::Html)
        }
        _ => false,
    }
}

/// Returns the value as the container must get it.
fn rewrite(found: &FlagValue<'_>, is_sharded: bool, files: &mut Files) -> Result<String> {
    let FlagValue { flag, value, .. } = *found;
    let value_names = flag.get_value_names().unwrap_or_default();
    let names_files = flag.is_positional()
        || value_names
            .iter()
            .any(|name| name == "FILE" || name == "PATH");
    match flag.get_long() {
        Some("report") => report(value, is_sharded),
        Some("output" | "write-baseline") => {
            check_writable(Path::new(value))?;
            Ok(job::literal(value))
        }
        Some(name @ ("kubeconfig" | "snapshot")) => Err(Error::usage(format!(
            "--{name} cannot be passed on: the Pod scans its own cluster, and the file may hold secrets"
        ))),
        Some("token") => Err(Error::usage(
            "--token after -- would be written into the manifest; the Pod uses its ServiceAccount",
        )),
        Some("password") => {
            log::notice(
                "--password after -- is written into the manifest; to fetch only the policies with it, give it before --",
            );
            Ok(job::literal(value))
        }
        Some("resource") if !value.split(',').any(is_manifest) => Ok(job::literal(value)),
        _ if names_files => {
            let paths: Vec<&str> = match flag.get_value_delimiter() {
                Some(delimiter) => value.split(delimiter).collect(),
                None => vec![value],
            };
            let copies: Result<Vec<_>> = paths.into_iter().map(|path| copy(path, files)).collect();
            Ok(copies?.join(","))
        }
        _ => Ok(job::literal(value)),
    }
}

/// Whether a value of `--resource` is a path, and not the name of an object.
fn is_manifest(value: &str) -> bool {
    let path = Path::new(value);
    value.starts_with(['.', '/', '-']) || (has_manifest_extension(path) && path.is_file())
}

/// Copies a file into the ConfigMap, and returns its path in the Pod. What is no local file stays.
fn copy(path: &str, files: &mut Files) -> Result<String> {
    if path.is_empty() || path.contains("://") || path.starts_with("builtin:") {
        return Ok(job::literal(path));
    }
    let content = if path == "-" {
        Err("the Pod has no standard input".to_owned())
    } else if Path::new(path).is_dir() {
        Err("it is a folder; name each of its files".to_owned())
    } else {
        fs::read(path).map_err(|error| error.to_string())
    };
    match content {
        Ok(content) => Ok(files.add_copy(path, content)),
        Err(cause) => Err(Error::usage(format!(
            "cannot copy {path} into the ConfigMap: {cause}"
        ))),
    }
}

/// Rewrites the value of a `--report`. Each shard gets a file of its own, with its index before the
/// extension, since shards that shared one would overwrite each other.
fn report(value: &str, is_sharded: bool) -> Result<String> {
    let Ok(Report {
        destination: Destination::File(path),
        ..
    }) = value.parse()
    else {
        return Ok(job::literal(value));
    };
    check_writable(&path)?;
    if !is_sharded || path.starts_with("/dev") || path.starts_with("/proc") {
        return Ok(job::literal(value));
    }
    let extension = path
        .extension()
        .map(|extension| format!(".{}", extension.to_string_lossy()))
        .unwrap_or_default();
    let stem = value.strip_suffix(&extension).unwrap_or(value);
    Ok(format!(
        "{}-{}{}",
        job::literal(stem),
        job::index_reference(),
        job::literal(&extension)
    ))
}

/// Fails for a relative path, which would lie on the Pod's read-only root.
fn check_writable(path: &Path) -> Result<()> {
    if path.is_absolute() {
        return Ok(());
    }
    Err(Error::usage(format!(
        "the Pod cannot write {}, since its root is read-only: give a path in /tmp, or on a volume that you will mount",
        path.display()
    )))
}
