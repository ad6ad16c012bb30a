//! Chooses the lists to fetch: those that a rule can match and the filter allows, with each object
//! in exactly one of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kyverno_engine::{ResourceType, RuleInfo};

use super::catalog::{Catalog, Served};
use super::filter::Filter;
use super::list::List;
use super::{namespaces, targets};
use crate::base::phrases::first_and_count;
use crate::model::coverage::{Coverage, Gap};

/// How many kinds a notice names.
const KINDS_SHOWN: usize = 5;

/// Plans the lists of one scan, and says what they leave unchecked.
pub struct Planner<'a> {
    pub catalog: &'a Catalog,
    pub rules: &'a [&'a RuleInfo],
    /// Whether to list the types that no rule matches too.
    pub every_kind: bool,
    pub filter: &'a Filter,
    pub coverage: &'a Coverage,
}

/// A type to list, with the rules that match it.
struct TypeToList<'a> {
    served: &'a Served,
    rules: Vec<&'a RuleInfo>,
}

impl<'a> Planner<'a> {
    /// Returns the lists, by group, plural and namespace. If `namespaces` are given, each is listed
    /// on its own.
    pub fn lists(&self, namespaces: Option<&[String]>) -> Vec<List> {
        let args = &self.filter.args;
        let (chosen, left_out): (Vec<_>, Vec<_>) = self.best_versions().partition(|to_list| {
            if to_list.served.resource_type.namespaced {
                args.wants_namespaced_kinds()
            } else {
                args.wants_cluster_kinds()
            }
        });
        self.explain_left_out(&left_out);
        if !self.every_kind {
            self.explain_unmatched_kinds();
        }
        if !self.filter.limits_kinds() {
            targets::explain(self.catalog, self.rules, self.every_kind, self.coverage);
        }
        let mut lists = Vec::new();
        for to_list in chosen {
            let resource_type = &to_list.served.resource_type;
            if !resource_type.namespaced && !args.allows_cluster_scoped() {
                continue;
            }
            self.coverage.scanned(resource_type, 0);
            self.explain_other_versions(&to_list);
            let whole = List::of(resource_type);
            match self.namespaces_to_list(&to_list, namespaces) {
                None => lists.push(self.filter.narrow(whole)),
                Some(names) => {
                    for name in names {
                        lists.push(self.filter.narrow(whole.clone().in_namespace(Some(name))));
                    }
                }
            }
        }
        lists
    }

    /// Returns a type with the rules that match it, if it is worth listing.
    fn candidate(&self, served: &'a Served) -> Option<TypeToList<'a>> {
        if !served.is_listable() || !self.filter.allows_type(&served.resource_type) {
            return None;
        }
        let mut rules = self.rules.to_vec();
        rules.retain(|rule| applies(rule, served));
        // Events are many and short-lived, so they have to be asked for.
        let is_spare = served.storage() == ("", "events") && !self.filter.limits_kinds();
        let is_wanted = !rules.is_empty() || (self.every_kind && !is_spare);
        is_wanted.then_some(TypeToList { served, rules })
    }

    /// Returns, of each type, the version that most rules match. Between equals the core group
    /// comes first, and then the server's preference.
    fn best_versions(&self) -> impl Iterator<Item = TypeToList<'a>> {
        let mut by_storage = BTreeMap::<_, Vec<_>>::new();
        for served in &self.catalog.served {
            if let Some(to_list) = self.candidate(served) {
                let versions = by_storage.entry(served.storage()).or_default();
                versions.push(to_list);
            }
        }
        by_storage.into_values().filter_map(|versions| {
            versions.into_iter().min_by_key(|to_list| {
                let is_core = to_list.served.resource_type.group.is_empty();
                Reverse((to_list.rules.len(), is_core))
            })
        })
    }

    /// Returns the namespaces in which to list a type, or `None` for one list of the whole cluster.
    fn namespaces_to_list<'n>(
        &self,
        to_list: &'n TypeToList<'a>,
        chosen: Option<&'n [String]>,
    ) -> Option<Vec<&'n str>> {
        if !to_list.served.resource_type.namespaced {
            return None;
        }
        // `None` as soon as one rule applies in every namespace.
        let of_rules: Option<BTreeSet<&str>> = if self.every_kind {
            None
        } else {
            let rules = to_list.rules.iter();
            rules.map(|rule| only_namespace(rule)).collect()
        };
        let mut names: Vec<&str> = match of_rules {
            Some(names) => names.into_iter().collect(),
            None => chosen?.iter().map(String::as_str).collect(),
        };
        names.retain(|name| self.filter.allows_namespace(name));
        namespaces::sort(&mut names);
        Some(names)
    }

    /// Names the kinds that rules match, and that `-n` or `--cluster-wide-resources` leaves out.
    fn explain_left_out(&self, left_out: &[TypeToList<'_>]) {
        if left_out.is_empty() {
            return;
        }
        let kinds: BTreeSet<_> = left_out
            .iter()
            .map(|to_list| &to_list.served.resource_type.kind)
            .collect();
        let kinds = first_and_count(kinds, KINDS_SHOWN);
        if !self.filter.args.wants_cluster_kinds() {
            self.coverage.notice(format!(
                "-n leaves out the cluster-scoped kinds {kinds}; add --cluster-wide-resources"
            ));
        } else if self.filter.limits_kinds() {
            self.coverage.notice(format!(
                "--cluster-wide-resources alone leaves out {kinds}; add -A or -n"
            ));
        }
    }

    /// Names the kinds that the user asked for, and that no rule matches.
    fn explain_unmatched_kinds(&self) {
        let of_kinds = self.filter.kinds.iter().map(|kind| (&kind.text, kind));
        let names = self.filter.names.iter();
        let of_names = names.filter_map(|name| Some((&name.text, name.kind.as_ref()?)));
        for (text, kind) in of_kinds.chain(of_names) {
            let is_matched = kind
                .types
                .iter()
                .any(|served| self.rules.iter().any(|rule| applies(rule, served)));
            if !kind.types.is_empty() && !is_matched {
                self.coverage.notice(format!("no rule matches {text}"));
            }
        }
    }

    /// Records a gap for each rule that matches only another version of a type than the listed one.
    fn explain_other_versions(&self, listed: &TypeToList<'_>) {
        let read_as = listed.served.resource_type.api_version();
        let mut accounted_for: BTreeSet<_> = listed.rules.iter().map(|rule| rule.index).collect();
        for other in &self.catalog.served {
            let other_type = &other.resource_type;
            if other.storage() != listed.served.storage() || !self.filter.allows_type(other_type) {
                continue;
            }
            let wanted = format!("{}/{}", other_type.api_version(), other_type.kind);
            for rule in self.rules.iter().filter(|rule| applies(rule, other)) {
                if !accounted_for.insert(rule.index) {
                    continue;
                }
                let policy = &rule.policy.name;
                let cause = format!(
                    "policy {policy} matches {wanted}, but those objects were read as {read_as}"
                );
                let gap = Gap::new(cause, format!("scan again with --kind {wanted}"));
                let kind = &listed.served.resource_type.kind;
                self.coverage.gap(gap.of_kind(kind).of_policy(policy));
            }
        }
    }
}

/// Returns the one namespace that a namespaced policy applies in. Other policies may carry a
/// namespace, to no effect.
fn only_namespace(rule: &RuleInfo) -> Option<&str> {
    let policy = &rule.policy;
    let is_namespaced = policy.kind == "Policy" || policy.kind.starts_with("Namespaced");
    (is_namespaced && !policy.namespace.is_empty()).then_some(policy.namespace.as_str())
}

/// Whether a rule is a reason to list a type.
fn applies(rule: &RuleInfo, served: &Served) -> bool {
    let resource_type = &served.resource_type;
    let is_in_reach = resource_type.namespaced || only_namespace(rule).is_none();
    is_in_reach && rule.matches(resource_type) && (served.is_stored() || names(rule, resource_type))
}

/// Whether a rule spells out a type's group or its kind, and does not just meet it with a wildcard.
fn names(rule: &RuleInfo, resource_type: &ResourceType) -> bool {
    rule.targets.iter().any(|target| {
        let is_spelt_out = target.group == resource_type.group || target.kind == resource_type.kind;
        is_spelt_out && target.matches(resource_type)
    })
}
