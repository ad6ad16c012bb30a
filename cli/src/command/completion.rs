//! `kyverno completion`: prints the script that completes commands and flags in a shell.

use std::io::{self, Write};

use clap_complete::Shell;

use super::status::Status;
use crate::base::error::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell, which is to source the script: `source <(kyverno completion bash)`
    shell: Shell,
}

/// Prints the completion script for `program`, the root command.
pub fn run(args: &Args, mut program: clap::Command) -> Result<Status> {
    // The generator panics if it cannot write, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut program, "kyverno", &mut script);
    io::stdout().write_all(&script).map_err(Error::stdout)?;
    Ok(Status::Clean)
}
