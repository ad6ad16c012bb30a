//! `kyverno version`.

use std::io::{self, Write};

use super::status::Status;
use crate::base::error::{Error, Result};

/// The release whose verdicts ours are held to.
const KYVERNO_RELEASE: &str = "1.17.1";

pub fn run() -> Result<Status> {
    let text = format!(
        "Version: {}\nVerdicts of: Kyverno {KYVERNO_RELEASE}\n\
         This is an independent implementation, not the Kyverno project's.\n",
        env!("CARGO_PKG_VERSION")
    );
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(Error::stdout)?;
    Ok(Status::Clean)
}
