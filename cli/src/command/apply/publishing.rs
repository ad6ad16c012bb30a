//! Sets up `--publish` for a scan.

use super::plan::Plan;
use crate::cluster::access::NamespaceScope;
use crate::publish::{self, Publisher};
use crate::setup::clusters::ClusterSource;

/// Returns the publisher for the scan's live `clusters`, or `None` without `--publish`.
pub fn publisher(plan: &Plan<'_>, sources: &[ClusterSource]) -> Option<Publisher> {
    let flags = plan.args.publishing;
    flags.publish?;
    let scope = &plan.spec.scope;
    let policies = &plan.spec.policies;
    let has_all_objects = !scope.filter.narrows_objects() && scope.names.is_empty();
    let has_all_rules = !policies.background_only && policies.filter.is_everything();
    let live = sources
        .iter()
        .filter_map(|source| Some((source.name.clone(), source.live()?.clone())));
    Some(Publisher {
        flags,
        clusters: live.collect(),
        namespaces: NamespaceScope::of(&scope.filter),
        shard: scope.filter.shard,
        is_cluster_wide: publish::is_cluster_wide(&scope.filter),
        concurrency: plan.args.scan.cluster.connection.concurrent.get() as usize,
        is_unfiltered: has_all_objects && has_all_rules,
        started: jiff::Timestamp::now(),
    })
}
