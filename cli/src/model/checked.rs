//! Whether a scan would have seen a failure, had there been one.
//!
//! An earlier result that a scan did not give again is gone only if the scan looked for it. Every
//! doubt, such as a gap of unknown reach, counts as not having looked.

use std::fmt::Debug;
use std::sync::Arc;

use kyverno_engine::{ResourceType, RuleInfo};
use rustc_hash::FxHashMap;

use super::coverage::Scope;
use super::finding::policy_name;
use super::summary::Summary;

/// A list that a source set out to read. If that fails, there is a gap as well.
#[derive(Clone, Debug)]
pub struct Listing {
    /// The kubeconfig context, in a scan of several clusters. Otherwise empty.
    pub cluster: String,
    pub resource_type: Arc<ResourceType>,
    /// Empty for everywhere.
    pub namespace: String,
    pub filter: Arc<dyn ObjectFilter>,
}

/// The filters that the objects of a [`Listing`] went through.
pub trait ObjectFilter: Debug + Send + Sync {
    /// Whether the object of this name gets through, whatever its labels are. Without a name,
    /// whether every object in the namespace does.
    fn lets_through(
        &self,
        resource_type: &ResourceType,
        namespace: &str,
        name: Option<&str>,
    ) -> bool;
}

/// Identifies a result: one rule on one object, which may no longer exist.
#[derive(Clone, Copy, Debug)]
pub struct ResultKey<'a> {
    pub cluster: &'a str,
    /// The policy's name, as [`policy_name`] gives it.
    pub policy: &'a str,
    /// The rule's name, as a report gives it.
    pub rule: &'a str,
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    /// The object's name. `None` stands for every object of the kind in the namespace.
    pub name: Option<&'a str>,
}

/// Answers, for a finished scan, whether it looked for a given result.
pub struct CheckedScope<'a> {
    summary: &'a Summary<'a>,
    /// The rules that ran, by policy.
    rules: FxHashMap<String, Vec<&'a RuleInfo>>,
    /// The lists that were read, by kind and namespace.
    listings: FxHashMap<(&'a str, &'a str), Vec<&'a Listing>>,
}

impl<'a> CheckedScope<'a> {
    pub fn new(summary: &'a Summary<'a>) -> Self {
        let mut scope = CheckedScope {
            summary,
            rules: FxHashMap::default(),
            listings: FxHashMap::default(),
        };
        let ran =
            |rule: &&RuleInfo| !rule.admission_only || summary.tally.rules[rule.index].matched();
        for rule in summary.rules.iter().filter(ran) {
            scope
                .rules
                .entry(policy_name(&rule.policy).into())
                .or_default()
                .push(rule);
        }
        for listing in &summary.listings {
            scope
                .listings
                .entry((&listing.resource_type.kind, &listing.namespace))
                .or_default()
                .push(listing);
        }
        scope
    }

    /// Whether the rule was run on the object, if that exists in the cluster. After a scan with a
    /// label selector the answer is always no, since the object's labels are unknown. For an object
    /// that is known to have been judged, ask [`ran`](Self::ran).
    pub fn includes(&self, result: &ResultKey<'_>) -> bool {
        self.ran(result) && self.listed(result)
    }

    /// Whether the rule was part of the scan, and no gap can have hidden its result for the object.
    pub fn ran(&self, result: &ResultKey<'_>) -> bool {
        let ran_there = self.summary.rules_by_cluster.get(result.cluster);
        let is_meant = |rule: &&RuleInfo| {
            rule.name == result.rule && ran_there.is_none_or(|ran| ran.contains(&rule.index))
        };
        self.rules
            .get(result.policy)
            .is_some_and(|rules| rules.iter().any(is_meant))
            && !self
                .summary
                .gaps
                .iter()
                .any(|gap| may_hide(&gap.scope, result))
    }

    /// Whether the scan read a list that has the object in it, if it exists.
    fn listed(&self, result: &ResultKey<'_>) -> bool {
        let ResultKey {
            cluster,
            group,
            kind,
            namespace,
            name,
            ..
        } = *result;
        ["", namespace]
            .into_iter()
            .filter_map(|listed| self.listings.get(&(kind, listed)))
            .flatten()
            .any(|listing| {
                listing.cluster == cluster
                    && listing.resource_type.group == group
                    && listing
                        .filter
                        .lets_through(&listing.resource_type, namespace, name)
            })
    }
}

/// Whether a gap of this scope may have hidden the result.
fn may_hide(scope: &Scope, result: &ResultKey<'_>) -> bool {
    let fits = |part: &str, value: &str| part.is_empty() || part == value;
    let bare_policy = result.policy.rsplit('/').next().unwrap_or_default();
    fits(&scope.cluster, result.cluster)
        && fits(&scope.kind, result.kind)
        && fits(&scope.namespace, result.namespace)
        && (fits(&scope.policy, result.policy) || scope.policy == bare_policy)
}
