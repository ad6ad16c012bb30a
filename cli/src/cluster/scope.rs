//! The part of a cluster that a scan is about.

use kyverno_engine::RuleInfo;

use super::{FilterArgs, ObjectQuery};

/// Which of a cluster's objects are judged, and which of its policy exceptions count.
#[derive(Clone, Debug, Default)]
pub struct ClusterScope {
    pub filter: FilterArgs,
    /// The objects to judge, as `NAME` or `KIND/NAME`, which may be globs. Empty for all.
    pub names: Vec<String>,
    /// The namespaces whose exceptions count. Empty if the user did not choose.
    pub exception_namespace: Vec<String>,
    /// Whether the command needs no more of an object than its metadata and what the rules read.
    pub needs_only_results: bool,
}

impl ClusterScope {
    /// Asks for the objects in this scope that `rules` can match.
    pub fn query<'a>(&'a self, rules: &'a [&'a RuleInfo]) -> ObjectQuery<'a> {
        ObjectQuery {
            args: &self.filter,
            names: &self.names,
            rules,
            every_kind: false,
            needs_only_results: self.needs_only_results,
        }
    }
}
