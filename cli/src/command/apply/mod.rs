//! `kyverno apply`: flags become a [`Plan`], which names the policies, the streams and the outputs of a scan.

mod args;
mod outputs;
mod plan;
mod publishing;

use std::sync::Arc;
use std::time::Instant;

use super::status::Status;
use crate::base::error::Result;
use crate::base::interrupt;
use crate::model::coverage::Coverage;
use crate::model::summary::Summary;
use crate::scan::Scan;
use crate::scan::ScanConfig;
use crate::setup::scan::PreparedScan;
use crate::triage::{Triage, threshold};
pub use args::ApplyArgs;
use plan::Plan;

pub fn run(args: &ApplyArgs) -> Result<Status> {
    interrupt::handle_signals();
    let coverage = Coverage::default();
    let status = apply(args, &coverage);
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
        live_clusters: clusters,
    } = scan;
    let config = Arc::new(ScanConfig {
        triage: Triage::new(&args.triage, policies.rules(), coverage)?,
        policies,
        inputs,
        audit_warn: args.status.audit_warn,
    });
    let loading = started.elapsed();
    let rules = config.policies.rules();
    let mut outputs = outputs::open(&plan, &config, exceptions, loading, coverage)?;
    let publisher = publishing::open(&plan, clusters, &mut outputs, coverage)?;
    // Gaps wait for the end, where the results do not push them off the screen.
    coverage.print_notices();

    let keep_going = args.scan.objects.continue_on_error;
    let rules_by_cluster = streams
        .iter()
        .map(|stream| {
            (
                stream.context.cluster.clone(),
                stream.context.rule_indexes(),
            )
        })
        .collect();
    let tally = Scan {
        config: &config,
        coverage,
        outputs: &mut outputs,
        keep_going,
    }
    .run(streams)?;
    let mut summary = Summary {
        rules_by_cluster,
        ..Summary::new(rules, tally, coverage, started.elapsed())
    };
    if let Some(baseline) = &config.triage.baseline {
        summary.baseline = baseline.standing(&summary, &plan.spec.manifests);
        // Reports list the notices, and would otherwise not say that failures were left out.
        summary
            .notices
            .extend(summary.baseline.map(|standing| standing.to_string()));
        baseline.explain_mismatch(coverage);
    }
    if let Some(least) = args.status.fail_on_severity {
        threshold::explain(&summary, least, coverage);
    }
    outputs
        .into_iter()
        .try_for_each(|output| output.finish(&summary, coverage))?;
    publisher.map_or(Ok(()), |publisher| publisher.outcome())?;
    Ok(Status::of_scan(&summary, args.status))
}
