//! `kyverno apply`: flags become a [`Plan`], which names the policies, the feeds and the outputs of a scan.

mod outputs;
mod plan;
mod publishing;
mod setup;

use std::sync::Arc;
use std::time::Instant;

use crate::args::ApplyArgs;
use crate::coverage::Coverage;
use crate::error::Result;
use crate::interrupt;
use crate::scan::{Scan, Summary};
use crate::status::Status;
use crate::triage::{Triage, threshold};
use plan::Plan;
use setup::Setup;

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
    let Setup {
        mut judge,
        feeds,
        exceptions,
        clusters,
    } = Setup::load(&plan, coverage)?;
    judge.triage = Triage::new(&args.triage, judge.policies.rules(), coverage)?;
    let (judge, loading) = (Arc::new(judge), started.elapsed());
    let rules = judge.policies.rules();
    let mut outputs = outputs::open(&plan, &judge, exceptions, loading, coverage)?;
    let publisher = publishing::open(&plan, clusters, &mut outputs, coverage)?;
    // Gaps wait for the end, where the results do not push them off the screen.
    coverage.print_notices();

    let keep_going = args.objects.continue_on_error;
    let rules_by_cluster = feeds
        .iter()
        .map(|feed| (feed.setting.cluster.clone(), feed.setting.rule_indexes()))
        .collect();
    let tally = Scan {
        judge: &judge,
        coverage,
        outputs: &mut outputs,
        keep_going,
    }
    .run(feeds)?;
    let mut summary = Summary {
        rules_by_cluster,
        ..Summary::new(rules, tally, coverage, started.elapsed())
    };
    if let Some(baseline) = &judge.triage.baseline {
        summary.baseline = baseline.standing(&summary, &plan.manifests);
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
