//! What a scan would ask of a cluster, worked out without running it.

use std::collections::BTreeSet;

use kyverno_engine::RuleInfo;

use super::FilterArgs;
use super::catalog::Catalog;
use super::filter::Filter;
use super::list::List;
use super::plan::Planner;
use crate::model::coverage::Coverage;

/// The namespaces that a scan enters, whichever objects it picks out in them.
pub struct NamespaceScope(FilterArgs);

impl NamespaceScope {
    pub fn of(args: &FilterArgs) -> Self {
        NamespaceScope(args.clone())
    }

    /// Whether the scan reads the objects in this namespace.
    pub fn includes_namespace(&self, namespace: &str) -> bool {
        self.0.allows_namespace(namespace)
    }

    /// Whether the scan reads cluster-scoped objects.
    pub fn includes_cluster_scoped(&self) -> bool {
        self.0.allows_cluster_scoped()
    }

    /// Returns the namespaces that are scanned, or `None` if it takes the cluster to tell.
    pub fn named_namespaces(&self) -> Option<BTreeSet<String>> {
        self.0.named_namespaces()
    }
}

/// Returns the lists of a scan. Where a glob chooses the namespaces, they are of the whole cluster.
pub fn lists(
    catalog: &Catalog,
    args: &FilterArgs,
    names: &[String],
    rules: &[&RuleInfo],
    coverage: &Coverage,
) -> Vec<List> {
    let planner = Planner {
        catalog,
        rules,
        every_kind: false,
        filter: &Filter::new(args, names, catalog, coverage),
        coverage,
    };
    planner.lists(args.named_namespaces().map(Vec::from_iter).as_deref())
}
