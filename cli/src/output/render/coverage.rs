//! `--show-coverage`: what was scanned, and what was not.

use std::io::{self, Write};

use crate::base::printable;
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

pub struct CoverageText;

impl Renderer for CoverageText {
    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "\nCoverage: {}",
            if summary.is_complete() {
                "complete"
            } else {
                "incomplete"
            }
        )?;
        let scanned = summary.kinds.iter().map(|(resource_type, objects)| {
            match resource_type.kind.as_str() {
                "" => format!("{objects} JSON payload(s)"),
                kind => format!("{objects} {kind} ({})", resource_type.api_version()),
            }
        });
        let sections = [
            ("Scanned", scanned.collect()),
            (
                "Not checked",
                summary.gaps.iter().map(ToString::to_string).collect(),
            ),
            ("Notices", summary.notices.clone()),
            ("Rules that matched nothing", summary.unmatched_rules()),
        ];
        for (title, entries) in sections.iter().filter(|(_, entries)| !entries.is_empty()) {
            writeln!(out, "  {title}:")?;
            entries
                .iter()
                .try_for_each(|entry| writeln!(out, "    {}", printable::line(entry)))?;
        }
        Ok(())
    }
}
