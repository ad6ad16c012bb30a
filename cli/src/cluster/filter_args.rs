//! The flags that choose objects in a cluster.

use std::collections::BTreeSet;

use clap::Args;
use kyverno_engine::wildcard_matches;

use super::fields::FieldSelector;
use super::labels::Selector;
use super::pattern::{given, is_glob};
use super::{Shard, namespaces};

/// The filters, as they were given. [`Filter`](super::filter::Filter) resolves them for a cluster.
#[derive(Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct FilterArgs {
    /// Scan these namespaces, by name or glob [default: all, and the cluster-scoped kinds]
    #[arg(short, long, value_name = "NAMESPACE", value_delimiter = ',')]
    #[arg(help_heading = HEADING)]
    pub namespace: Vec<String>,

    /// Scan every namespace, as without --namespace
    #[arg(short = 'A', long, conflicts_with = "namespace", help_heading = HEADING)]
    pub all_namespaces: bool,

    /// Leave out these namespaces, by name or glob
    #[arg(long, value_name = "NAMESPACE", value_delimiter = ',', help_heading = HEADING)]
    pub exclude_namespace: Vec<String>,

    /// Scan these kinds: Pod, pods, po, deployments.apps or apps/v1/Deployment
    #[arg(long, value_name = "KIND", value_delimiter = ',', help_heading = HEADING)]
    pub kind: Vec<String>,

    /// Leave out these kinds, written as for --kind
    #[arg(long, value_name = "KIND", value_delimiter = ',', help_heading = HEADING)]
    pub exclude_kind: Vec<String>,

    /// Scan objects whose labels match, as in app=web,tier!=db; repeat it for alternatives
    #[arg(short = 'l', long, value_name = "SELECTOR", help_heading = HEADING)]
    pub selector: Vec<Selector>,

    /// Scan objects whose fields match, as in status.phase=Running; every scanned kind must have them
    #[arg(long, value_name = "SELECTOR", help_heading = HEADING)]
    pub field_selector: Option<FieldSelector>,

    /// Leave out ReplicaSets that are scaled to zero, and Pods and Jobs that have finished
    #[arg(long, help_heading = HEADING)]
    pub active_only: bool,

    /// Scan the cluster-scoped kinds: alone, or beside the namespaces of -n or -A
    #[arg(long, help_heading = HEADING)]
    pub cluster_wide_resources: bool,

    /// Scan one of N shares of the namespaces, counting from 0. Share 0 has the cluster-scoped kinds
    #[arg(long, value_name = "I/N", help_heading = HEADING)]
    pub shard: Option<Shard>,
}

const HEADING: &str = "Cluster filters";

impl FilterArgs {
    /// Whether any flag leaves out some namespaces or objects.
    pub fn narrows(&self) -> bool {
        !self.namespace.is_empty()
            || !self.exclude_namespace.is_empty()
            || self.shard.is_some()
            || self.active_only
            || self.narrows_objects()
    }

    /// Whether any flag leaves out some active objects of the namespaces that are scanned.
    pub fn narrows_objects(&self) -> bool {
        !self.kind.is_empty()
            || !self.exclude_kind.is_empty()
            || !self.selector.is_empty()
            || self.fields().is_some()
    }

    /// Returns the selector of `--field-selector`. An empty one, as from an unset variable, is none.
    pub fn fields(&self) -> Option<&FieldSelector> {
        let selector = self.field_selector.as_ref();
        selector.filter(|selector| !selector.as_str().is_empty())
    }

    /// Returns the flags that would give these filters, one argument each.
    pub fn to_flags(&self) -> Vec<String> {
        let selectors = self.selector.iter().map(|labels| labels.as_str().into());
        let fields = self.fields().map(|fields| fields.as_str().to_owned());
        let shard = self.shard.map(|shard| shard.to_string());
        let with_values = [
            ("namespace", self.namespace.clone()),
            ("exclude-namespace", self.exclude_namespace.clone()),
            ("kind", self.kind.clone()),
            ("exclude-kind", self.exclude_kind.clone()),
            ("selector", selectors.collect()),
            ("field-selector", Vec::from_iter(fields)),
            ("shard", Vec::from_iter(shard)),
        ];
        let switches = [
            ("all-namespaces", self.all_namespaces),
            ("cluster-wide-resources", self.cluster_wide_resources),
            ("active-only", self.active_only),
        ];
        let mut flags = Vec::new();
        for (flag, values) in with_values {
            flags.extend(values.iter().map(|value| format!("--{flag}={value}")));
        }
        for (flag, is_on) in switches {
            flags.extend(is_on.then(|| format!("--{flag}")));
        }
        flags
    }

    /// Whether the kinds that live in namespaces are scanned.
    pub(super) fn wants_namespaced_kinds(&self) -> bool {
        !self.cluster_wide_resources || self.all_namespaces || self.chooses_namespaces()
    }

    /// Whether the cluster-scoped kinds are scanned, by this shard or another.
    pub(super) fn wants_cluster_kinds(&self) -> bool {
        self.cluster_wide_resources || !self.chooses_namespaces()
    }

    /// Whether this scan reads the cluster-scoped objects.
    pub(super) fn allows_cluster_scoped(&self) -> bool {
        self.wants_cluster_kinds() && self.shard.is_none_or(Shard::owns_cluster_scoped)
    }

    /// Whether the flags leave the objects of a namespace in.
    pub fn allows_namespace(&self, namespace: &str) -> bool {
        let is_chosen = if self.chooses_namespaces() {
            any_matches(&self.namespace, namespace)
        } else {
            self.wants_namespaced_kinds()
        };
        is_chosen
            && !any_matches(&self.exclude_namespace, namespace)
            && self.shard.is_none_or(|shard| shard.owns(namespace))
    }

    /// Returns the namespaces that are scanned, or `None` if it takes the cluster to tell.
    pub(super) fn named_namespaces(&self) -> Option<BTreeSet<String>> {
        let is_open = !self.chooses_namespaces() || given(&self.namespace).any(is_glob);
        if is_open && self.wants_namespaced_kinds() {
            return None;
        }
        let names = given(&self.namespace)
            .filter(|name| namespaces::is_valid(name) && self.allows_namespace(name));
        Some(names.map(str::to_owned).collect())
    }

    fn chooses_namespaces(&self) -> bool {
        given(&self.namespace).next().is_some()
    }
}

fn any_matches(patterns: &[String], name: &str) -> bool {
    given(patterns).any(|pattern| wildcard_matches(pattern, name))
}
