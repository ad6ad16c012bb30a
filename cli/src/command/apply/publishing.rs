//! Adds `--publish` to a scan's outputs.

use std::sync::{Arc, OnceLock};

use super::plan::Plan;
use crate::base::destination::Destination;
use crate::base::error::Result;
use crate::cluster::Cluster;
use crate::cluster::access::NamespaceScope;
use crate::model::coverage::Coverage;
use crate::output::Output;
use crate::publish::Publisher;

/// It goes first, so that it is done even if another output cannot be written.
pub fn open(
    plan: &Plan<'_>,
    clusters: Vec<(String, Cluster)>,
    outputs: &mut Vec<Output>,
    coverage: &Coverage,
) -> Result<Option<Arc<Publisher>>> {
    let (args, filter) = (plan.args, &plan.spec.scope.filter);
    if args.publishing.publish.is_none() {
        return Ok(None);
    }
    let has_all_objects =
        filter.kind.is_empty() && filter.selector.is_empty() && plan.spec.scope.names.is_empty();
    let has_all_rules =
        !plan.spec.policies.background_only && plan.spec.policies.filter.is_everything();
    let publisher = Arc::new(Publisher {
        flags: args.publishing,
        clusters,
        reach: NamespaceScope::of(filter),
        is_unfiltered: has_all_objects && has_all_rules,
        started: jiff::Timestamp::now(),
        coverage: coverage.clone(),
        problems: OnceLock::new(),
    });
    outputs.insert(
        0,
        Output::open(publisher.clone(), Destination::Log, coverage)?,
    );
    Ok(Some(publisher))
}
