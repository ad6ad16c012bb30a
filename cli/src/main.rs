//! The `kyverno` command.
//!
//! [`args`] reads the command line, and a [`command`] acts on it. To judge objects, a command has
//! [`setup`] assemble a [`scan`], which reads from [`load`] or [`cluster`] and writes to [`output`].
//! A module imports only from the layers below its own; `docs/architecture.md` lists them.

mod args;
mod base;
mod cluster;
mod command;
mod compare;
mod load;
mod lookup;
mod model;
mod output;
mod publish;
mod registry;
mod scan;
mod secrets;
mod setup;
mod snapshot;
mod triage;

use std::process::ExitCode;

use clap::CommandFactory;

use args::{Cli, Command};
use base::log;
use command::status::Status;

fn main() -> ExitCode {
    let cli = Cli::read();
    log::set_format(cli.log_format);
    let outcome = match cli.command {
        Command::Apply(args) => command::apply::run(&args),
        Command::Diff(args) => command::diff::run(&args),
        Command::Explain(args) => command::explain::run(&args),
        Command::Lint(args) => command::lint::run(&args),
        Command::Convert(args) => command::convert::run(&args),
        Command::Snapshot(args) => command::snapshot::run(&args),
        Command::Test(args) => command::test::run(&args),
        Command::Cel(args) => command::cel::run(&args),
        Command::Jp(args) => command::jp::run(&args),
        Command::Create(args) => command::create::run(&args, Cli::check),
        Command::Builtin(args) => command::builtin::run(&args),
        Command::Completion(args) => command::completion::run(&args, Cli::command()),
        Command::ManPages(args) => command::man_pages::run(&args, Cli::command()),
        Command::Version(args) => command::version::run(&args),
    };
    outcome.unwrap_or_else(Status::of_error).into()
}
