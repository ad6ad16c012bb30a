//! What a scan would ask of a cluster, worked out without running it.
#![allow(dead_code)]

use std::collections::BTreeSet;

use kyverno_engine::RuleInfo;

use super::catalog::Catalog;
use super::filter::{Filter, Pattern};
use super::pager::List;
use super::plan::Planner;
use super::{FilterArgs, namespaces};
use crate::model::coverage::Coverage;

/// The namespaces that a scan enters, whatever it picks out in them.
pub struct NamespaceScope(Filter);

impl NamespaceScope {
    pub fn of(args: &FilterArgs) -> Self {
        let places_only = FilterArgs {
            kind: Vec::new(),
            selector: Vec::new(),
            ..args.clone()
        };
        NamespaceScope(Filter::new(
            &places_only,
            &[],
            &Catalog::default(),
            &Coverage::default(),
        ))
    }

    /// The empty namespace stands for the cluster-scoped kinds.
    pub fn includes(&self, namespace: &str) -> bool {
        match namespace {
            "" => self.0.cluster_kinds && self.0.is_in_shard(""),
            _ => self.0.namespaced_kinds && self.0.allows_namespace(namespace),
        }
    }

    /// Whether the scan reads the objects in this namespace.
    pub fn includes_namespace(&self, namespace: &str) -> bool {
        self.includes(namespace)
    }

    /// Whether the scan reads cluster-scoped objects.
    pub fn includes_cluster_scoped(&self) -> bool {
        self.includes("")
    }

    /// None when it takes the cluster to tell which namespaces are meant.
    pub fn named_namespaces(&self) -> Option<BTreeSet<String>> {
        let Filter {
            namespaces: patterns,
            namespaced_kinds,
            ..
        } = &self.0;
        if *namespaced_kinds && (patterns.is_empty() || patterns.iter().any(Pattern::is_glob)) {
            return None;
        }
        let names = patterns.iter().map(|pattern| pattern.text.clone());
        Some(
            names
                .filter(|name| namespaces::is_valid(name) && self.0.allows_namespace(name))
                .collect(),
        )
    }
}

/// The lists of a scan. Where a glob chooses the namespaces, they are lists of the whole cluster.
pub fn lists(
    catalog: &Catalog,
    args: &FilterArgs,
    names: &[String],
    rules: &[&RuleInfo],
    coverage: &Coverage,
) -> Vec<List> {
    let filter = Filter::new(args, names, catalog, coverage);
    let namespaces = NamespaceScope::of(args)
        .named_namespaces()
        .map(Vec::from_iter);
    Planner {
        catalog,
        rules,
        every_kind: false,
        filter: &filter,
        coverage,
    }
    .lists(namespaces.as_deref())
}
