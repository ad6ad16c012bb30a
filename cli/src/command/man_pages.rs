//! `kyverno man-pages`: writes a manual page for each command, for whoever packages this program.

use std::fs;
use std::path::PathBuf;

use super::status::Status;
use crate::base::error::{Error, Result};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The folder to write the pages into
    folder: PathBuf,
}

/// Writes the pages of `program`, the root command, and of all its subcommands.
pub fn run(args: &Args, program: clap::Command) -> Result<Status> {
    let written = fs::create_dir_all(&args.folder)
        .and_then(|()| clap_mangen::generate_to(program, &args.folder));
    written.map_err(|source| Error::Write {
        name: args.folder.display().to_string(),
        source,
    })?;
    Ok(Status::Clean)
}
