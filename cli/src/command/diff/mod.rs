//! `kyverno diff`: what a change of policies would do to the same objects.
//!
//! It is an ordinary scan whose policy set holds both sides, so objects are downloaded once. The
//! [`collector`] compares the sides' verdicts, and the [`report`] is printed at the end.

mod admission;
mod args;
mod collector;
mod markdown;
mod report;
mod seeds;
mod text;

use std::sync::Arc;

use super::status::Status;
use crate::base::destination::{Destination, Sink};
use crate::base::error::Result;
use crate::base::{interrupt, printable};
use crate::model::coverage::{Coverage, Gap};
use crate::output::Output;
use crate::output::style::Paint;
use crate::scan::{Scan, ScanConfig};
use crate::setup::scan::{OwnerNeed, PreparedScan};
use crate::triage::Triage;
pub use args::Args;
use args::Format;
use collector::Collector;
use report::Report;

/// Runs the command. Gaps and notices are printed even if it ends in an error.
pub fn run(args: &Args) -> Result<Status> {
    interrupt::handle_signals();
    let coverage = Coverage::default();
    let status = compare(args, &coverage).and_then(|report| print(args, &report));
    coverage.print_new();
    status
}

/// Judges every object by both sides, and with `--vary` variants of them too.
fn compare(args: &Args, coverage: &Coverage) -> Result<Report> {
    let spec = args.spec(coverage)?;
    let mut scan = PreparedScan::new(&spec, OwnerNeed::Helpful, coverage)?;
    let collector = Arc::new(Collector::new(scan.sources, &mut scan.streams, args.vary));
    let config = Arc::new(ScanConfig {
        policies: scan.policies,
        inputs: scan.inputs,
        audit_warn: false,
        triage: Triage::default(),
        lookups_at_once: args.scan.cluster.connection.concurrent.get() as usize,
    });
    let mut outputs = [Output::open(collector.clone(), Destination::Log, coverage)?];
    coverage.print_notices();
    let keep_going = args.scan.objects.continue_on_error;
    let tally = Scan {
        config: &config,
        coverage,
        outputs: &mut outputs,
        keep_going,
    }
    .run(scan.streams)?;
    tally.report_to(coverage, config.policies.rules());

    let mut report = Report {
        objects: tally.objects,
        differences: collector.take_entries(),
        ..Report::default()
    };
    if args.vary && !tally.interrupted {
        let mut variants = report::Variants::default();
        for (cluster, outcome) in collector.search(&config.inputs) {
            if let Some(cause) = &outcome.unchecked {
                let cause = format!(
                    "some variants were not checked by {}: {cause}",
                    outcome.policy
                );
                coverage.of_cluster(cluster).gap(Gap::new(cause, ""));
            }
            variants.add(cluster, outcome);
        }
        report.variants = Some(variants);
    }
    report.gaps = coverage.gaps().iter().map(Gap::to_string).collect();
    report.complete = report.gaps.is_empty();
    Ok(report)
}

/// Prints the report, and returns the status that follows from it.
fn print(args: &Args, report: &Report) -> Result<Status> {
    let mut sink = Sink::open(Destination::Stdout)?;
    sink.write(|out| match args.output_format {
        Format::Text => text::write(report, Paint::for_stdout(args.remove_color), out),
        Format::Markdown => markdown::write(report, out),
        Format::Json => {
            let json = serde_json::to_string_pretty(report)?;
            writeln!(out, "{}", printable::json(&json))
        }
    })?;
    sink.close()?;
    Ok(if !report.complete {
        Status::Incomplete
    } else if report.has_differences() {
        Status::Failed
    } else {
        Status::Clean
    })
}
