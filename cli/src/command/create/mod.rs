//! `kyverno create`: writes files to start from. One module for each kind of file.

mod cronjob;
mod exception;
mod scan_role;
mod test;
mod user_info;
mod values;

use std::path::PathBuf;

use kyverno_engine::{Document, yaml};
use serde_json::Value;

use super::status::Status;
use crate::base::destination::{Destination, Sink};
use crate::base::error::{Error, Result};
use crate::model::coverage::Coverage;

const CLI_API_VERSION: &str = "cli.kyverno.io/v1alpha1";

/// Checks that some arguments, without the program's name, are a valid command line. Only the root
/// command can, which lies a layer above.
pub type CommandLineCheck = fn(&[String]) -> Result<(), clap::Error>;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    template: Template,

    /// Write to this file instead of standard output
    #[arg(short, long, global = true, value_name = "FILE")]
    output: Option<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Template {
    /// A scheduled scan: its ServiceAccount, roles, policies and CronJob
    Cronjob(Box<cronjob::Args>),
    /// A PolicyException
    Exception(exception::Args),
    /// The least roles that a scan needs, with their bindings
    ScanRole(Box<scan_role::Args>),
    /// A manifest for `kyverno test`
    Test(test::Args),
    /// A file for `--userinfo`
    UserInfo(user_info::Args),
    /// A file for `--values-file`
    Values(values::Args),
}

impl Template {
    fn documents(&self, check: CommandLineCheck, coverage: &Coverage) -> Result<Vec<Value>> {
        Ok(match self {
            Template::Cronjob(args) => args.documents(check, coverage)?,
            Template::Exception(args) => vec![args.document()],
            Template::ScanRole(args) => {
                args.requirements(scan_role::Extras::default(), coverage)?
                    .roles
            }
            Template::Test(args) => vec![args.document()],
            Template::UserInfo(args) => vec![args.document()],
            Template::Values(args) => vec![args.document()],
        })
    }
}

/// Prints the documents, unless a gap means that they may be wrong.
pub fn run(args: &Args, check: CommandLineCheck) -> Result<Status> {
    let coverage = Coverage::default();
    let documents = args.template.documents(check, &coverage);
    coverage.print_new();
    let text = documents?
        .into_iter()
        .map(to_yaml)
        .collect::<Result<Vec<_>>>()?
        .join("---\n");
    if !coverage.is_complete() {
        return Ok(Status::Incomplete);
    }
    let mut sink = Sink::open(
        args.output
            .clone()
            .map_or(Destination::Stdout, Destination::File),
    )?;
    sink.write(|out| out.write_all(text.as_bytes()))?;
    sink.close()?;
    Ok(Status::Clean)
}

/// Returns the document as YAML, without the fields that no flag gave a value.
fn to_yaml(mut document: Value) -> Result<String> {
    drop_unset(&mut document);
    let document: Document =
        serde_json::from_value(document).map_err(|error| Error::Usage(error.to_string()))?;
    Ok(yaml::to_string(document.value()))
}

/// Removes the fields that are null or empty, at any depth.
fn drop_unset(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                drop_unset(item);
            }
        }
        Value::Object(fields) => fields.retain(|_, field| {
            drop_unset(field);
            match field {
                Value::Array(items) => !items.is_empty(),
                Value::Object(fields) => !fields.is_empty(),
                scalar => !scalar.is_null(),
            }
        }),
        _ => {}
    }
}
