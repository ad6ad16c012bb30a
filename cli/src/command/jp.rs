//! `kyverno jp`: a workbench for JMESPath expressions.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use kyverno_engine::jmespath::{self, Expression};
use kyverno_engine::{Arena, Value, yaml};

use super::status::Status;
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::load::Files;
use crate::model::coverage::Coverage;

const STDIN: &str = "-";

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    /// Evaluate expressions on a JSON or YAML document
    Query(Query),
    /// Show how expressions are read, as a tree
    Parse {
        /// With none, and no --file, one is read from standard input
        expressions: Vec<String>,
        /// Read an expression from this file
        #[arg(short, long, value_delimiter = ',')]
        file: Vec<PathBuf>,
    },
    /// Describe the functions that Kyverno adds to JMESPath
    Function {
        /// Describe only these
        names: Vec<String>,
    },
}

#[derive(Debug, clap::Args)]
struct Query {
    /// With none, and no --query, one is read from standard input
    expressions: Vec<String>,
    /// Read an expression from this file
    #[arg(short, long, value_delimiter = ',', value_name = "FILE")]
    query: Vec<PathBuf>,
    /// The JSON or YAML document, or - for standard input
    #[arg(short, long, default_value = STDIN, value_name = "FILE")]
    input: PathBuf,
    /// Print each result on one line
    #[arg(short, long)]
    compact: bool,
    /// Print a result that is a string without its quotes
    #[arg(short, long)]
    unquoted: bool,
}

pub fn run(args: &Args) -> Result<Status> {
    match &args.command {
        Command::Query(query) => run_query(query),
        Command::Parse { expressions, file } => {
            answer_each(&gather(expressions, file)?, |expression| {
                Ok(expression.outline())
            })
        }
        Command::Function { names } => describe(names),
    }
}

fn run_query(query: &Query) -> Result<Status> {
    if query.expressions.is_empty() && query.query.is_empty() && query.input == Path::new(STDIN) {
        return Err(Error::Usage(
            "give an expression, or name the document with --input".to_owned(),
        ));
    }
    let sources = gather(&query.expressions, &query.query)?;
    let (text, arena) = (read(&query.input, "the document")?, Arena::new());
    let first = yaml::documents(&text)
        .next()
        .and_then(|range| text.get(range))
        .unwrap_or_default();
    let document = yaml::read(&arena, first).map_err(|error| Error::Read {
        name: "the document".to_owned(),
        source: io::Error::other(error),
    })?;
    answer_each(&sources, |expression| {
        Ok(match expression.search(&Arena::new(), document)? {
            Value::Str(text) if query.unquoted => text.to_owned(),
            result if query.compact => jmespath::to_json(result),
            result => jmespath::to_json_pretty(result),
        })
    })
}

/// The expressions given as arguments, then those in files, or else the one on standard input.
fn gather(expressions: &[String], files: &[PathBuf]) -> Result<Vec<String>> {
    if expressions.is_empty() && files.is_empty() {
        return Ok(vec![read(Path::new(STDIN), "an expression")?]);
    }
    expressions
        .iter()
        .cloned()
        .map(Ok)
        .chain(files.iter().map(|file| read(file, "an expression")))
        .collect()
}

fn read(path: &Path, what: &str) -> Result<String> {
    if path == Path::new(STDIN) && io::stdin().is_terminal() {
        log::notice(&format!("type {what}, then Ctrl+D"));
    }
    Ok(Files::new(&Coverage::default()).read(path)?.content.clone())
}

/// Prints each expression with its answer, and stops at the first that has none.
fn answer_each(
    sources: &[String],
    answer: impl Fn(&Expression) -> Result<String, jmespath::Error>,
) -> Result<Status> {
    for source in sources.iter().map(|source| source.trim_end()) {
        let (problem, status) = match Expression::compile(source)
            .map(|expression| answer(&expression))
        {
            Ok(Ok(answer)) => {
                writeln!(io::stdout(), "# {source}\n{answer}").map_err(Error::stdout)?;
                continue;
            }
            Ok(Err(error @ jmespath::Error::Unsupported(_))) => {
                (error.to_string(), Status::Incomplete)
            }
            Ok(Err(error)) => (
                format!("error evaluating JMESPath expression: {error}"),
                Status::Failed,
            ),
            Err(error) => {
                let place = source.get(..error.offset).unwrap_or(source).chars().count() + 1;
                (
                    format!(
                        "failed to compile JMESPath: {source}, error: at character {place}: {error}"
                    ),
                    Status::Failed,
                )
            }
        };
        log::error(&problem);
        return Ok(status);
    }
    Ok(Status::Clean)
}

fn describe(names: &[String]) -> Result<Status> {
    if let Some(unknown) = names
        .iter()
        .find(|name| jmespath::functions().all(|function| function.name() != *name))
    {
        return Err(Error::Usage(format!(
            "Kyverno adds no function `{unknown}`; `kyverno jp function` lists them"
        )));
    }
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    let mut functions: Vec<_> = jmespath::functions()
        .filter(|function| is_wanted(function.name()))
        .collect();
    functions.sort_by_key(|function| function.name());
    for function in functions {
        let (name, signature, note) = (
            function.name(),
            function.signature(),
            function.description(),
        );
        writeln!(
            io::stdout(),
            "Name: {name}\n  Signature: {signature}\n  Note:      {note}\n"
        )
        .map_err(Error::stdout)?;
    }
    Ok(Status::Clean)
}
