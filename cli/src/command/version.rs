//! `kyverno version`: prints this program's version, and the release of Kyverno that it follows.

use std::io::{self, Write};

use kyverno_engine::{Arena, Compat, Value, jmespath, yaml};

use super::status::Status;
use crate::base::error::{Error, Result};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// What the Kyverno CLI prints for a build time or a commit that its build did not record.
const NOT_RECORDED: &str = "---";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one document in this format
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

/// The values of `--output`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
}

/// Prints the version as text, or as a document with the Kyverno CLI's fields.
pub fn run(args: &Args) -> Result<Status> {
    let release = Compat::default().to_string();
    let arena = Arena::new();
    let document = arena.map(&[
        ("version", Value::Str(VERSION)),
        ("time", Value::Str(NOT_RECORDED)),
        ("gitCommitId", Value::Str(NOT_RECORDED)),
        ("verdictsOf", Value::Str(&release)),
    ]);
    let text = match args.output {
        Some(Format::Json) => jmespath::to_json_pretty(document) + "\n",
        Some(Format::Yaml) => yaml::to_string(document),
        None => format!(
            "Version: {VERSION}\nVerdicts of: Kyverno {release}\n\
             This is an independent implementation, not the Kyverno project's.\n"
        ),
    };
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::stdout)?;
    Ok(Status::Clean)
}
