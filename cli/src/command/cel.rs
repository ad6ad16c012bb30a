//! `kyverno cel`: evaluates CEL expressions on a document, for trying them out.

use std::io::{self, Write};

use kyverno_engine::{Arena, CelError, CelExpression, Request, ResourceType};

use super::jp::Query;
use super::status::Status;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::setup::compat::CompatArgs;

const EXAMPLES: &str = "\
Examples:
  The document is `object`, as in a ValidatingPolicy
    kyverno cel -i pod.yaml 'object.spec.containers.map(c, c.image)'

Exit statuses:
  0  Every expression has a value
  1  An expression does not compile, or fails
  2  A usage error, or an expression uses what is not supported";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    query: Query,
    #[command(flatten)]
    compat: CompatArgs,
}

/// Prints each expression with its value. Stops at the first one that has none.
pub fn run(args: &Args) -> Result<Status> {
    let (sources, document) = args.query.read()?;
    let object = document.value();
    let resource_type =
        ResourceType::guess(object.str_at(&["apiVersion"]), object.str_at(&["kind"]));
    let compat = args.compat.chosen().unwrap_or_default();
    for source in &sources {
        let source = source.trim_end();
        let answer = CelExpression::compile(source, compat).and_then(|expression| {
            let arena = Arena::new();
            let value = expression.evaluate(&arena, Request::new(object, &resource_type))?;
            Ok(args.query.format(value))
        });
        match answer {
            Ok(text) => writeln!(io::stdout(), "# {source}\n{text}").map_err(Error::stdout)?,
            Err(error) => return Ok(report(source, &error)),
        }
    }
    Ok(Status::Clean)
}

/// Prints why an expression has no value, and returns the status for that.
fn report(source: &str, error: &CelError) -> Status {
    match error {
        CelError::Invalid { offset, .. } => {
            let column = source.get(..*offset).unwrap_or(source).chars().count() + 1;
            log::error(&format!(
                "`{source}` does not compile: at character {column}: {error}"
            ));
            Status::Failed
        }
        CelError::Unchecked(_) => {
            log::error(&format!("`{source}` cannot be evaluated here: {error}"));
            Status::Incomplete
        }
        _ => {
            log::error(&format!("`{source}` fails: {error}"));
            Status::Failed
        }
    }
}
