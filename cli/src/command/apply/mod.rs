//! `kyverno apply`: turns the flags into a [`Plan`], runs its scan, and finishes its outputs.

mod args;
mod outputs;
mod plan;
mod publishing;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use super::status::Status;
use crate::base::error::Result;
use crate::base::{interrupt, log};
use crate::model::coverage::Coverage;
use crate::model::summary::Summary;
use crate::output::Output;
use crate::scan::{ObjectStream, Scan, ScanConfig};
use crate::setup::scan::PreparedScan;
use crate::triage::{Triage, threshold};
pub use args::ApplyArgs;
use args::View;
use plan::Plan;

/// Runs the command. Gaps and notices are printed even if it ends in an error.
pub fn run(args: &ApplyArgs) -> Result<Status> {
    interrupt::handle_signals();
    let coverage = Coverage::default();
    let status = apply(args, &coverage);
    plan::explain_output_flag(&args.output, &coverage);
    coverage.print_new();
    status
}

fn apply(args: &ApplyArgs, coverage: &Coverage) -> Result<Status> {
    let started = Instant::now();
    let plan = Plan::resolve(args, coverage)?;
    let scan = PreparedScan::new(&plan.spec, plan.owner_need(), coverage)?;
    let PreparedScan {
        policies,
        inputs,
        streams,
        exceptions,
        sources,
    } = scan;
    let mut triage = Triage::new(&args.triage, policies.rules(), coverage)?;
    triage.reads_violations = plan.view(policies.rules()) == Some(View::Workloads);
    let config = Arc::new(ScanConfig {
        triage,
        policies,
        inputs,
        audit_warn: args.status.audit_warn,
        lookups_at_once: args.scan.cluster.connection.concurrent.get() as usize,
    });
    let loading = started.elapsed();
    let rules = config.policies.rules();
    let mut outputs = outputs::open(&plan, &config, exceptions, loading, coverage)?;
    let publisher = publishing::publisher(&plan, &sources);
    if let Some(publisher) = &publisher {
        outputs.push(publisher.recording(coverage)?);
    }
    // Gaps wait for the end, where the results do not push them off the screen.
    coverage.print_notices();

    let rules_by_cluster = rules_by_cluster(&streams);
    let scan = Scan {
        config: &config,
        coverage,
        outputs: &mut outputs,
        keep_going: args.scan.objects.continue_on_error,
    };
    let tally = scan.run(streams)?;
    tally.report_to(coverage, rules);
    let mut summary = Summary::new(rules, tally, coverage, started.elapsed());
    summary.rules_by_cluster = rules_by_cluster;
    if let Some(baseline) = &config.triage.baseline {
        baseline.conclude(&mut summary, &plan.spec.manifests, coverage);
    }
    if let Some(least) = args.status.fail_on_severity {
        threshold::explain(&summary, least, coverage);
    }

    // Publishing comes last, since it can take long, and is done even if another output is lost.
    let recorded = publisher.as_ref().and_then(|_| outputs.pop());
    let written = finish(outputs, &summary, coverage);
    if let Some((publisher, recorded)) = publisher.zip(recorded) {
        let published = publisher.publish(recorded.into_body(), &summary, coverage);
        match (published, &written) {
            (Err(error), Ok(())) => return Err(error),
            (Err(error), Err(_)) => log::error(&error.to_string()),
            (Ok(()), _) => {}
        }
    }
    written?;
    // A gap that an output raised counts too.
    summary.gaps = coverage.gaps();
    Ok(Status::of_scan(&summary, args.status))
}

/// Returns the indexes of the rules that each cluster is judged by.
fn rules_by_cluster(streams: &[ObjectStream]) -> BTreeMap<String, BTreeSet<usize>> {
    streams
        .iter()
        .map(|stream| {
            (
                stream.context.cluster.clone(),
                stream.context.rule_indexes(),
            )
        })
        .collect()
}

/// Finishes the outputs in order, and stops at the first that cannot be written.
fn finish(outputs: Vec<Output>, summary: &Summary<'_>, coverage: &Coverage) -> Result<()> {
    for output in outputs {
        output.finish(summary, coverage)?;
    }
    Ok(())
}
