//! The file of `--write-baseline`, and the line that says how a scan compares with `--baseline`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use crate::model::coverage::Coverage;
use crate::model::finding::Grade;
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};
use crate::triage::baseline::{Baseline, Written};

/// Writes the baseline, and says in a notice what it holds.
pub struct BaselineFile {
    pub baseline: Arc<Baseline>,
    pub path: PathBuf,
    /// The files and folders that the scan was given.
    pub manifests: Vec<String>,
    pub coverage: Coverage,
}

impl Renderer for BaselineFile {
    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let Written { found, kept } =
            self.baseline
                .write(summary, &self.manifests, &self.coverage, out)?;
        let path = self.path.display();
        let kept = if kept == 0 {
            String::new()
        } else {
            format!(", and keeps {kept} that this scan did not check")
        };
        self.coverage.notice(format!(
            "{path} records {found} failure(s) by rule and top owner{kept}; scan with --baseline {path} to see only new ones"
        ));
        if summary.counts.of(Grade::Error) > 0 {
            self.coverage
                .notice("a baseline does not record errors: they go on failing the run");
        }
        Ok(())
    }

    fn replaces_file(&self, summary: &Summary<'_>) -> bool {
        summary.is_complete()
    }
}

/// Prints how many entries are new, known, fixed and not checked.
pub struct BaselineLine;

impl Renderer for BaselineLine {
    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        match &summary.baseline {
            Some(counts) => writeln!(out, "{counts}"),
            None => Ok(()),
        }
    }
}
