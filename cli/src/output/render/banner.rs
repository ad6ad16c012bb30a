//! The line that opens the text and the table.

use std::io::{self, Write};

use crate::model::finding::is_classic;
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

pub struct Banner {
    /// How many policy exceptions were loaded.
    pub exceptions: usize,
}

impl Renderer for Banner {
    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        // Each classic rule counts, those from autogen too. Any other policy counts as one rule.
        let rules = summary
            .rules
            .chunk_by(|a, b| !is_classic(&a.policy) && std::ptr::eq(&*a.policy, &*b.policy))
            .count();
        write!(
            out,
            "\nApplying {rules} policy rule(s) to {} resource(s)",
            summary.tally.objects
        )?;
        if self.exceptions > 0 {
            write!(out, " with {} exception(s)", self.exceptions)?;
        }
        writeln!(out, "...")
    }
}
