//! Any renderer, given results by top owner in place of those by object.

use std::io::{self, Write};
use std::sync::Arc;

use super::{Renderer, Spool};
use crate::model::finding::Counts;
use crate::model::summary::Summary;
use crate::triage::fold::Fold;

/// Keeps a renderer from seeing the objects of a scan, and shows it their top owners at the end.
pub struct Folded {
    pub renderer: Arc<dyn Renderer>,
    pub fold: Arc<Fold>,
}

impl Renderer for Folded {
    /// Renders every owner. The totals are counted anew, so that they agree with what is listed.
    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut folded = summary.clone();
        for rule in &mut folded.tally.rules {
            rule.counts = Counts::default();
        }
        let stream = self.renderer.stream();
        out.write_all(stream.unwrap_or_default().head.as_bytes())?;
        let mut bytes = Vec::new();
        self.fold.replay(summary.rules, |judged| {
            for finding in judged.findings {
                let rule = &mut folded.tally.rules[finding.rule.index];
                rule.counts.add(finding.grade);
            }
            bytes.clear();
            self.renderer.object(judged, &mut bytes);
            match stream {
                _ if bytes.is_empty() => Ok(()),
                Some(stream) => out.write_all(body.pass_on(stream, &bytes)),
                None => body.hold(&bytes).map_err(io::Error::other),
            }
        })?;
        folded.counts = folded.tally.counts();
        self.renderer.finish(&folded, body, out)
    }

    fn replaces_file(&self, summary: &Summary<'_>) -> bool {
        self.renderer.replaces_file(summary)
    }
}
