//! Runs a suite for another command, and prints nothing.

use std::path::Path;

use kyverno_engine::Compat;

pub use super::row::Row as FailedRow;
use super::row::TestStatus;
use super::session::Session;
use super::suite::Suite;
pub use super::suite::resolve;
use super::suite_run;
use crate::load::Files;
use crate::lookup::live::LiveLookup;
use crate::model::coverage::Coverage;

/// Returns the tests in the file at `path` that fail, or the reason that it cannot be run.
pub fn failed_rows(path: &Path, compat: Compat) -> Result<Vec<FailedRow>, String> {
    let coverage = Coverage::default();
    let files = Files::new(&coverage).with_compat(compat);
    let entries = files.manifests(&[path.display().to_string()]);
    let mut rows = Vec::new();
    for suite in entries
        .iter()
        .flat_map(|entry| Suite::read_all(&files, entry))
    {
        let session = Session::load(&files, &suite, LiveLookup::new(None, false))
            .map_err(|fault| fault.message)?;
        rows.extend(suite_run::rows(&files, &suite, &session, false));
    }
    rows.retain(|row| row.status == TestStatus::Failed);
    match coverage.gaps().first() {
        Some(gap) => Err(gap.to_string()),
        None => Ok(rows),
    }
}
