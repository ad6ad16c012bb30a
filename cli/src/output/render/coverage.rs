//! `--show-coverage`: what was scanned, and what was not.

use std::io::{self, Write};

use crate::base::printable;
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

pub struct CoverageText;

impl Renderer for CoverageText {
    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let state = if summary.is_complete() {
            "complete"
        } else {
            "incomplete"
        };
        writeln!(out, "\nCoverage: {state}")?;
        let scanned = summary.kinds.iter().map(|(resource_type, objects)| {
            match resource_type.kind.as_str() {
                "" => format!("{objects} JSON payload(s)"),
                kind => format!("{objects} {kind} ({})", resource_type.api_version()),
            }
        });
        section(out, "Scanned", scanned.collect())?;
        section(
            out,
            "Not checked",
            summary.gaps.iter().map(ToString::to_string).collect(),
        )?;
        section(out, "Notices", summary.notices.clone())?;
        section(out, "Rules that matched nothing", summary.unmatched_rules())
    }
}

/// Writes a title and its entries, or nothing if there are none.
fn section(out: &mut dyn Write, title: &str, entries: Vec<String>) -> io::Result<()> {
    if !entries.is_empty() {
        writeln!(out, "  {title}:")?;
    }
    for entry in entries {
        writeln!(out, "    {}", printable::line(&entry))?;
    }
    Ok(())
}
