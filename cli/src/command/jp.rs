//! `kyverno jp`: evaluates, parses and describes JMESPath, for trying out expressions.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use kyverno_engine::jmespath::{self, Expression};
use kyverno_engine::{Arena, Document, Value, yaml};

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

// The flags of `jp query`, which `cel` shares. A doc comment here would become their help.
#[derive(Debug, clap::Args)]
pub(super) struct Query {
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

/// Runs one of the subcommands of `jp`.
pub fn run(args: &Args) -> Result<Status> {
    match &args.command {
        Command::Query(query) => run_query(query),
        Command::Parse { expressions, file } => {
            let sources = gather_expressions(expressions, file)?;
            print_answers(&sources, |expression| Ok(expression.outline()))
        }
        Command::Function { names } => describe_functions(names),
    }
}

fn run_query(query: &Query) -> Result<Status> {
    let (sources, document) = query.read()?;
    print_answers(&sources, |expression| {
        Ok(query.format(expression.search(&Arena::new(), document.value())?))
    })
}

impl Query {
    /// Reads the expressions, and the first document of the input.
    pub(super) fn read(&self) -> Result<(Vec<String>, Document)> {
        if self.expressions.is_empty() && self.query.is_empty() && self.input == Path::new(STDIN) {
            return Err(Error::usage(
                "give an expression, or name the document with --input",
            ));
        }
        let sources = gather_expressions(&self.expressions, &self.query)?;
        let text = read(&self.input, "the document")?;
        let first_document = yaml::documents(&text)
            .next()
            .and_then(|range| text.get(range))
            .unwrap_or_default();
        let document = Document::from_yaml(first_document).map_err(|error| Error::Read {
            name: "the document".to_owned(),
            source: io::Error::other(error),
        })?;
        Ok((sources, document))
    }

    /// Writes a result as the flags ask.
    pub(super) fn format(&self, result: Value<'_>) -> String {
        match result {
            Value::Str(text) if self.unquoted => text.to_owned(),
            _ if self.compact => jmespath::to_json(result),
            _ => jmespath::to_json_pretty(result),
        }
    }
}

/// Returns the expressions given as arguments and then those in files. With neither, reads one
/// from standard input.
fn gather_expressions(expressions: &[String], files: &[PathBuf]) -> Result<Vec<String>> {
    let mut sources = expressions.to_vec();
    for file in files {
        sources.push(read(file, "an expression")?);
    }
    if sources.is_empty() {
        sources.push(read(Path::new(STDIN), "an expression")?);
    }
    Ok(sources)
}

/// Reads a file or standard input. At a terminal, first asks the user to type `what`.
fn read(path: &Path, what: &str) -> Result<String> {
    if path == Path::new(STDIN) && io::stdin().is_terminal() {
        log::notice(&format!("type {what}, then Ctrl+D"));
    }
    let text = Files::new(&Coverage::default()).read(path)?;
    Ok(text.content.clone())
}

/// Prints each expression with what `answer` makes of it. Stops at the first one that fails.
fn print_answers(
    sources: &[String],
    answer: impl Fn(&Expression) -> Result<String, jmespath::Error>,
) -> Result<Status> {
    for source in sources {
        let source = source.trim_end();
        let expression = match Expression::compile(source) {
            Ok(expression) => expression,
            Err(error) => {
                let column = source.get(..error.offset).unwrap_or(source).chars().count() + 1;
                log::error(&format!(
                    "failed to compile JMESPath: {source}, error: at character {column}: {error}"
                ));
                return Ok(Status::Failed);
            }
        };
        match answer(&expression) {
            Ok(text) => writeln!(io::stdout(), "# {source}\n{text}").map_err(Error::stdout)?,
            Err(error @ jmespath::Error::Unsupported(_)) => {
                log::error(&error.to_string());
                return Ok(Status::Incomplete);
            }
            Err(error) => {
                log::error(&format!("error evaluating JMESPath expression: {error}"));
                return Ok(Status::Failed);
            }
        }
    }
    Ok(Status::Clean)
}

/// Describes the named functions of those that Kyverno adds, or all of them.
fn describe_functions(names: &[String]) -> Result<Status> {
    let mut functions: Vec<_> = jmespath::functions().collect();
    for name in names {
        if functions.iter().all(|function| function.name() != name) {
            return Err(Error::usage(format!(
                "Kyverno adds no function `{name}`; `kyverno jp function` lists them"
            )));
        }
    }
    if !names.is_empty() {
        functions.retain(|function| names.iter().any(|name| name == function.name()));
    }
    functions.sort_by_key(|function| function.name());
    for function in functions {
        writeln!(
            io::stdout(),
            "Name: {}\n  Signature: {}\n  Note:      {}\n",
            function.name(),
            function.signature(),
            function.description()
        )
        .map_err(Error::stdout)?;
    }
    Ok(Status::Clean)
}
