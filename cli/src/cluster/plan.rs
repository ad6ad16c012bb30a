//! Which lists to fetch: those that a rule can match and the filter allows, each object in one of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kyverno_engine::{ResourceType, RuleInfo, Target, wildcard_matches};

use super::catalog::{Catalog, GroupVersion, Served};
use super::filter::Filter;
use super::pager::List;
use crate::model::coverage::{Coverage, Gap};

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
    /// The lists, by group, plural and namespace. `namespaces` are those to list one by one, if not all.
    pub fn lists(&self, namespaces: Option<&[String]>) -> Vec<List> {
        let (chosen, left_out): (Vec<_>, Vec<_>) = self.choices().partition(|choice| {
            if choice.served.resource_type.namespaced {
                self.filter.namespaced_kinds
            } else {
                self.filter.cluster_kinds
            }
        });
        self.explain_left_out(&left_out);
        if !self.every_kind {
            self.explain_unmatched_kinds();
        }
        if !self.filter.limits_kinds() {
            self.rules
                .iter()
                .filter(|rule| !rule.autogen)
                .for_each(|rule| self.explain_targets(rule));
            self.catalog
                .unavailable
                .iter()
                .for_each(|group| self.explain_unavailable(group));
        }
        let mut lists = Vec::new();
        for choice in chosen {
            let resource_type = &choice.served.resource_type;
            if !resource_type.namespaced && !self.filter.is_in_shard("") {
                continue;
            }
            self.coverage.scanned(resource_type, 0);
            self.explain_other_versions(&choice);
            lists.extend(
                self.places(&choice, namespaces)
                    .into_iter()
                    .map(|namespace| List {
                        label_selector: self.filter.label_selector().into(),
                        field_selector: self.filter.field_selector(resource_type, namespace),
                        ..List::new(resource_type, namespace)
                    }),
            );
        }
        lists
    }

    /// Every allowed version of every type that a rule matches.
    fn candidates(&self) -> impl Iterator<Item = TypeToList<'a>> {
        let allowed = |served: &&Served| {
            served.is_listable() && self.filter.allows_type(&served.resource_type)
        };
        self.catalog
            .served
            .iter()
            .filter(allowed)
            .filter_map(|served| {
                let rules: Vec<_> = self
                    .rules
                    .iter()
                    .copied()
                    .filter(|rule| applies(rule, &served.resource_type))
                    .collect();
                // Events are many and short-lived, so they have to be asked for.
                let is_spare = served.storage() == ("", "events") && !self.filter.limits_kinds();
                (!rules.is_empty() || (self.every_kind && !is_spare))
                    .then_some(TypeToList { served, rules })
            })
    }

    /// Of each type, the version that most rules match. Between equals, the server's preference.
    fn choices(&self) -> impl Iterator<Item = TypeToList<'a>> {
        let mut by_storage = BTreeMap::<_, Vec<_>>::new();
        self.candidates().for_each(|choice| {
            by_storage
                .entry(choice.served.storage())
                .or_default()
                .push(choice)
        });
        by_storage.into_values().filter_map(|versions| {
            versions.into_iter().min_by_key(|choice| {
                (
                    Reverse(choice.rules.len()),
                    !choice.served.resource_type.group.is_empty(),
                )
            })
        })
    }

    /// The namespaces in which to list a type, or just the empty one for everywhere.
    fn places<'n>(
        &self,
        choice: &'n TypeToList<'a>,
        namespaces: Option<&'n [String]>,
    ) -> Vec<&'n str> {
        let homes: BTreeSet<_> = choice
            .rules
            .iter()
            .map(|rule| home(rule))
            .chain(self.every_kind.then_some(""))
            .collect();
        let mut places: Vec<_> = match namespaces {
            _ if !choice.served.resource_type.namespaced => return vec![""],
            None if homes.contains("") => return vec![""],
            None => homes.iter().copied().collect(),
            Some(namespaces) => namespaces.iter().map(String::as_str).collect(),
        };
        places.retain(|place| {
            self.filter.allows_namespace(place) && (homes.contains("") || homes.contains(place))
        });
        places.sort_by_cached_key(|place| format!("{place}/"));
        places
    }

    fn explain_left_out(&self, left_out: &[TypeToList<'_>]) {
        const SHOWN: usize = 5;
        let kinds: BTreeSet<_> = left_out
            .iter()
            .map(|choice| choice.served.resource_type.kind.as_str())
            .collect();
        let mut listed = kinds
            .iter()
            .copied()
            .take(SHOWN)
            .collect::<Vec<_>>()
            .join(", ");
        if kinds.len() > SHOWN {
            listed += &format!(" and {} more", kinds.len() - SHOWN);
        }
        if !kinds.is_empty() && !self.filter.cluster_kinds {
            self.coverage.notice(format!(
                "-n leaves out the cluster-scoped kinds {listed}; add --cluster-wide-resources"
            ));
        } else if !kinds.is_empty() && self.filter.limits_kinds() {
            self.coverage.notice(format!(
                "--cluster-wide-resources alone leaves out {listed}; add -A or -n"
            ));
        }
    }

    fn explain_unmatched_kinds(&self) {
        let by_kind = self.filter.kinds.iter().map(|(text, types)| (text, types));
        let by_name = self
            .filter
            .names
            .iter()
            .filter_map(|name| Some((&name.text, name.types.as_ref()?)));
        for (text, types) in by_kind
            .chain(by_name)
            .filter(|(_, types)| !types.is_empty())
        {
            if !types.iter().any(|served| {
                self.rules
                    .iter()
                    .any(|rule| applies(rule, &served.resource_type))
            }) {
                self.coverage.notice(format!("no rule matches {text}"));
            }
        }
    }

    /// Rules that want only another version of the chosen type would otherwise go unnoticed.
    fn explain_other_versions(&self, chosen: &TypeToList<'_>) {
        let listed = &chosen.served.resource_type;
        let mut covered: BTreeSet<_> = chosen.rules.iter().map(|rule| rule.index).collect();
        let others = self
            .catalog
            .served
            .iter()
            .filter(|other| other.storage() == chosen.served.storage());
        for other in others
            .map(|other| &other.resource_type)
            .filter(|other| self.filter.allows_type(other))
        {
            let wanted = format!("{}/{}", other.api_version(), other.kind);
            for rule in self
                .rules
                .iter()
                .filter(|rule| applies(rule, other) && covered.insert(rule.index))
            {
                let (policy, read_as) = (&rule.policy.name, listed.api_version());
                let cause = format!(
                    "policy {policy} matches {wanted}, but those objects were read as {read_as}"
                );
                let mut gap = Gap::new(cause, format!("scan again with --kind {wanted}"))
                    .within(&listed.kind, "");
                gap.scope.policy.clone_from(policy);
                self.coverage.gap(gap);
            }
        }
    }

    /// Says which of a rule's kinds cannot be scanned here.
    fn explain_targets(&self, rule: &RuleInfo) {
        let policy = &rule.policy.name;
        for target in &rule.targets {
            // A CEL policy has a target for each pairing of its groups and resources, and means only some.
            let alike = rule
                .targets
                .iter()
                .filter(|other| (&other.kind, &other.plural) == (&target.kind, &target.plural));
            let scannable = |other: &Target| {
                served_for(self.catalog, other).any(Served::is_listable) && is_whole(other)
            };
            let is_hidden = self
                .catalog
                .unavailable
                .iter()
                .any(|group| could_hide(self.catalog, group, target));
            if is_hidden || alike.clone().any(scannable) {
                continue;
            }
            let name = describe(target);
            if served_for(self.catalog, target).next().is_some() {
                self.coverage.notice(format!(
                    "policy {policy} matches {name}, which exists only during admission"
                ));
            } else if alike
                .clone()
                .all(|other| served_for(self.catalog, other).next().is_none())
            {
                let nearest = self
                    .catalog
                    .suggest(noun(target))
                    .map(|question| format!("; {question}"));
                let nearest = nearest.unwrap_or_default();
                self.coverage.notice(format!(
                    "policy {policy} matches {name}, which this cluster does not serve{nearest}"
                ));
            }
        }
    }

    fn explain_unavailable(&self, group: &GroupVersion) {
        let targets = || self.rules.iter().flat_map(|rule| &rule.targets);
        if self.every_kind || targets().any(|target| could_hide(self.catalog, group, target)) {
            self.coverage.gap(group.gap());
        } else if targets().any(|target| {
            is_in(group, target) && !served_for(self.catalog, target).any(is_built_in)
        }) {
            self.coverage.notice(format!(
                "the API group {group} is unavailable; the rules' kinds were found in others"
            ));
        }
    }
}

/// The one namespace that a namespaced policy reaches, or empty. Other policies may carry one to no effect.
fn home(rule: &RuleInfo) -> &str {
    let kind = &rule.policy.kind;
    if kind == "Policy" || kind.starts_with("Namespaced") {
        &rule.policy.namespace
    } else {
        ""
    }
}

/// A namespaced policy does not reach cluster-scoped objects.
fn applies(rule: &RuleInfo, resource_type: &ResourceType) -> bool {
    (resource_type.namespaced || home(rule).is_empty()) && rule.matches(resource_type)
}

/// Whether an unavailable group could hold what `target` means. A bare kind such as `Pod` fits any
/// group, but is taken to mean the types of that name that we can see, if there are any.
pub fn could_hide(catalog: &Catalog, group: &GroupVersion, target: &Target) -> bool {
    let is_bare_kind = target.group == "*" && !noun(target).contains(['*', '?']);
    is_in(group, target)
        && is_whole(target)
        && !(is_bare_kind && served_for(catalog, target).next().is_some())
}

fn is_in(group: &GroupVersion, target: &Target) -> bool {
    wildcard_matches(&target.group, &group.group)
        && wildcard_matches(&target.version, &group.version)
}

fn is_built_in(served: &Served) -> bool {
    !served.resource_type.group.contains('.') || served.resource_type.group.ends_with(".k8s.io")
}

/// Whether the target means objects, and not only a subresource of them.
fn is_whole(target: &Target) -> bool {
    wildcard_matches(&target.subresource, "")
}

/// The types that the target means, or means a subresource of.
fn served_for<'c>(
    catalog: &'c Catalog,
    target: &Target,
) -> impl Iterator<Item = &'c Served> + use<'c> {
    let mut whole = target.clone();
    whole.subresource.clear();
    catalog
        .served
        .iter()
        .filter(move |served| whole.matches(&served.resource_type))
}

fn noun(target: &Target) -> &str {
    if target.kind == "*" {
        &target.plural
    } else {
        &target.kind
    }
}

fn describe(target: &Target) -> String {
    let qualifiers = [&target.group, &target.version]
        .into_iter()
        .map(String::as_str)
        .filter(|part| *part != "*");
    let parts = qualifiers
        .chain([noun(target), &target.subresource])
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("/")
}
