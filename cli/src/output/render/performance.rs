//! `--show-performance`: where a scan's time went.

use std::io::{self, Write};
use std::time::Duration;

use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

pub struct Performance {
    /// How long it took to get the policies, before the scan began.
    pub loading: Duration,
}

impl Renderer for Performance {
    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let timings = summary.tally.timings;
        let objects = summary.tally.objects;
        let results = summary.counts.total();
        let seconds = summary.elapsed.as_secs_f64();
        writeln!(
            out,
            "Performance: {objects} object(s) and {results} result(s) in {seconds:.3} s"
        )?;
        writeln!(
            out,
            "  Time by stage, summed over {} worker(s):",
            timings.threads
        )?;
        let stages = [
            ("loading policies", self.loading),
            ("waiting for objects", timings.waiting),
            ("parsing", timings.parsing),
            ("judging, with lookups", timings.judging),
            ("rendering", timings.rendering),
            ("writing", timings.writing),
        ];
        for (stage, time) in stages {
            writeln!(out, "    {stage:<22}{:>8.3} s", time.as_secs_f64())?;
        }
        Ok(())
    }
}
