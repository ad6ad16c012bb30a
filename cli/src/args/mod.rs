//! The command line as it is typed.

mod apply;
mod logging;
mod switches;

use clap::{CommandFactory, Parser, Subcommand};

use crate::log;
pub use apply::{ApplyArgs, OutputArgs, PolicyArgs};

/// Checks Kubernetes clusters and manifests against Kyverno policies
///
/// An independent implementation of the Kyverno CLI. It is not the Kyverno project's.
#[derive(Debug, Parser)]
#[command(
    name = "kyverno",
    version,
    max_term_width = 120,
    args_override_self = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,

    /// The form of messages on standard error
    #[arg(
        long,
        global = true,
        value_enum,
        default_value_t,
        value_name = "FORMAT",
        help_heading = "Logging"
    )]
    pub log_format: log::Format,

    #[command(flatten)]
    _ignored: logging::Ignored,
}

impl Cli {
    /// Reads the process's arguments. Exits after `--help`, or with status 2 on a usage error.
    pub fn read() -> Self {
        Cli::parse_from(switches::normalize(std::env::args_os(), Cli::command))
    }

    /// Reads a command line that is meant for another run.
    pub fn try_read<'a>(arguments: impl Iterator<Item = &'a str>) -> Result<Self, clap::Error> {
        Cli::try_parse_from(switches::normalize(arguments.map(Into::into), Cli::command))
    }
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Check a cluster or manifests against policies
    Apply(Box<ApplyArgs>),
    /// Save what policies need of a cluster, to scan it offline
    Snapshot(Box<crate::command::snapshot::Args>),
    /// Run tests that say what policies should make of resources
    Test(crate::command::test::Args),
    /// Try out JMESPath expressions
    Jp(crate::command::jp::Args),
    /// Write a file to start from, or the manifests of a scheduled scan
    Create(crate::command::create::Args),
    /// Print a shell's completion script
    Completion(crate::command::completion::Args),
    /// Print the version
    Version,
}
