//! Any renderer, given results by top owner in place of those by object.

use std::io::{self, Write};
use std::sync::Arc;

use super::{Renderer, Spool};
use crate::model::finding::Counts;
use crate::model::summary::Summary;
use crate::triage::fold::Fold;

pub struct Folded {
    pub renderer: Arc<dyn Renderer>,
    pub fold: Arc<Fold>,
}

impl Renderer for Folded {
    /// The totals are counted anew, so that they agree with the results that are listed.
    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (mut folded, stream, mut bytes) = (summary.clone(), self.renderer.stream(), Vec::new());
        folded
            .tally
            .rules
            .iter_mut()
            .for_each(|rule| rule.counts = Counts::default());
        out.write_all(stream.unwrap_or_default().head.as_bytes())?;
        self.fold.replay(summary.rules, |judged| {
            judged.findings.iter().for_each(|finding| {
                folded.tally.rules[finding.rule.index]
                    .counts
                    .add(finding.grade)
            });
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
