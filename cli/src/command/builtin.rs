//! `kyverno builtin`: lists the built-in sets of policies, or prints one.

use std::io::{self, Write};

use kyverno_engine::yaml;

use super::status::Status;
use crate::base::error::{Error, Result};
use crate::load::builtin::{self, PREFIX, SETS};

#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  kyverno apply builtin:best-practices builtin:rbac --cluster
  kyverno builtin rbac > policies/rbac.yaml")]
pub struct Args {
    /// The set to print as YAML, to edit or to install. Without one, the sets are listed
    name: Option<String>,
}

pub fn run(args: &Args) -> Result<Status> {
    let text = match &args.name {
        Some(name) => builtin::source(name.strip_prefix(PREFIX).unwrap_or(name))
            .map_err(|error| Error::usage(format!("{name}: {error}")))?
            .to_owned(),
        None => list(),
    };
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::stdout)?;
    Ok(Status::Clean)
}

/// A line for each set, with its number of policies.
fn list() -> String {
    let width = SETS.iter().map(|set| set.name.len()).max().unwrap_or(0);
    let mut text = String::new();
    for set in &SETS {
        let policies = yaml::documents(set.source).count();
        text += &format!(
            "{PREFIX}{:width$}  {policies:2} policies  {}\n",
            set.name, set.summary
        );
    }
    text
}
