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
    /// Whether the object gets through whatever its labels are. Without a name, whether all in the namespace do.
    fn lets_through(
        &self,
        resource_type: &ResourceType,
        namespace: &str,
        name: Option<&str>,
    ) -> bool;
}

/// One rule on one object, which may no longer exist.
#[derive(Clone, Copy, Debug)]
pub struct ResultKey<'a> {
    pub cluster: &'a str,
    /// As [`policy_name`] gives it.
    pub policy: &'a str,
    /// As in a report.
    pub rule: &'a str,
    pub group: &'a str,
    pub kind: &'a str,
    pub namespace: &'a str,
    /// None asks about every object of the kind in the namespace.
    pub name: Option<&'a str>,
}

pub struct CheckedScope<'a> {
    summary: &'a Summary<'a>,
    /// The rules that ran, by policy.
    rules: FxHashMap<String, Vec<&'a RuleInfo>>,
    /// By kind and namespace.
    listings: FxHashMap<(&'a str, &'a str), Vec<&'a Listing>>,
}

impl<'a> CheckedScope<'a> {
    pub fn new(summary: &'a Summary<'a>) -> Self {
        let mut covered = CheckedScope {
            summary,
            rules: FxHashMap::default(),
            listings: FxHashMap::default(),
        };
        let ran =
            |rule: &&RuleInfo| !rule.admission_only || summary.tally.rules[rule.index].matched();
        for rule in summary.rules.iter().filter(ran) {
            covered
                .rules
                .entry(policy_name(&rule.policy).into())
                .or_default()
                .push(rule);
        }
        for listing in &summary.listings {
            covered
                .listings
                .entry((&listing.resource_type.kind, &listing.namespace))
                .or_default()
                .push(listing);
        }
        covered
    }

    /// Whether the object, if it exists in the cluster, was put to the rule. With a label selector the
    /// answer is always no, since its labels are unknown: for an object that was judged, ask [`ran`](Self::ran).
    pub fn includes(&self, question: &ResultKey<'_>) -> bool {
        self.ran(question) && self.listed(question)
    }

    /// Whether the rule was part of the scan, and no gap can have kept its result for the object from us.
    pub fn ran(&self, question: &ResultKey<'_>) -> bool {
        let ran_there = self.summary.rules_by_cluster.get(question.cluster);
        let is_meant = |rule: &&RuleInfo| {
            rule.name == question.rule && ran_there.is_none_or(|ran| ran.contains(&rule.index))
        };
        self.rules
            .get(question.policy)
            .is_some_and(|rules| rules.iter().any(is_meant))
            && !self
                .summary
                .gaps
                .iter()
                .any(|gap| reaches(&gap.scope, question))
    }

    fn listed(&self, question: &ResultKey<'_>) -> bool {
        let ResultKey {
            cluster,
            group,
            kind,
            namespace,
            name,
            ..
        } = *question;
        ["", namespace]
            .into_iter()
            .filter_map(|place| self.listings.get(&(kind, place)))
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

fn reaches(scope: &Scope, question: &ResultKey<'_>) -> bool {
    let fits = |part: &str, value: &str| part.is_empty() || part == value;
    let bare_policy = question.policy.rsplit('/').next().unwrap_or_default();
    fits(&scope.cluster, question.cluster)
        && fits(&scope.kind, question.kind)
        && fits(&scope.namespace, question.namespace)
        && (fits(&scope.policy, question.policy) || scope.policy == bare_policy)
}
