//! Compares what a scan asks for with what a snapshot holds. Whatever it lacks is a gap.

use std::fmt::Display;
use std::sync::Arc;

use kyverno_engine::{Compat, ResourceType, RuleInfo};

use super::Snapshot;
use super::index::{StoredGap, type_key};
use crate::cluster::FilterArgs;
use crate::cluster::kyverno::InstalledKyverno;
use crate::model::activity::can_be_inactive;
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::policy_name;

/// Returns the gap for something that the snapshot was not asked to hold.
pub fn lacks(what: impl Display) -> Gap {
    Gap::new(
        format!("the snapshot lacks {what}"),
        "take one with the policies and filters of this scan",
    )
}

impl Snapshot {
    /// Returns the scan's filters, completed by the snapshot's own wherever the scan has none.
    pub(super) fn inherited_filters(&self, args: &FilterArgs) -> FilterArgs {
        let taken = &self.taken_with;
        let chooses_namespaces =
            !args.namespace.is_empty() || args.all_namespaces || args.cluster_wide_resources;
        let mut merged = if chooses_namespaces { args } else { taken }.clone();
        if !chooses_namespaces {
            merged
                .exclude_namespace
                .extend_from_slice(&args.exclude_namespace);
        }
        merged.kind = own_or_inherited(&args.kind, &taken.kind);
        merged.selector = own_or_inherited(&args.selector, &taken.selector);
        merged.exclude_kind = args.exclude_kind.clone();
        if args.kind.is_empty() {
            merged.exclude_kind.extend_from_slice(&taken.exclude_kind);
        }
        merged.field_selector = args.fields().or(taken.fields()).cloned();
        merged.active_only = args.active_only || taken.active_only;
        merged.shard = args.shard.or(taken.shard);
        merged
    }

    /// Returns the Kyverno that ran in the cluster, if that could be read.
    pub fn kyverno(&self) -> Option<&InstalledKyverno> {
        self.index.kyverno.as_ref()
    }

    /// Returns the release that `--compat` chose when the snapshot was taken.
    pub fn chosen_compat(&self) -> Option<Compat> {
        Compat::closest_to(self.index.compat.as_deref()?)
    }

    /// Returns the scan's `--resource` names, or the snapshot's if the scan has none.
    pub(super) fn inherited_names(&self, names: &[String]) -> Vec<String> {
        own_or_inherited(names, &self.index.filters.resource)
    }

    /// Returns a gap if the scan selects by labels, fields or names more widely than the snapshot did.
    /// Nothing tells which objects it would have found outside the snapshot.
    pub(super) fn missing_objects(&self, args: &FilterArgs, names: &[String]) -> Option<Gap> {
        let taken = &self.index.filters;
        let selectors = &self.taken_with.selector;
        let has_names = taken.resource.is_empty() || is_subset(names, &taken.resource);
        let has_labels = selectors.is_empty()
            || args
                .selector
                .iter()
                .all(|own| selectors.iter().any(|taken| own.implies(taken)));
        let fields = self.taken_with.fields();
        let has_fields = fields.is_none() || fields == args.fields();
        if has_names && has_labels && has_fields {
            return None;
        }
        let flags = taken.describe();
        Some(lacks(format_args!("the objects outside{flags}")))
    }

    /// Returns a gap if the snapshot was not asked for all of one list: the objects of a type in
    /// `namespace`, or with `None` in every namespace that the filters `args` select.
    pub(super) fn missing_from_list(
        &self,
        resource_type: &ResourceType,
        namespace: Option<&str>,
        args: &FilterArgs,
    ) -> Option<Gap> {
        if let Some(namespace) = namespace
            && !self.taken_with.allows_namespace(namespace)
        {
            return Some(lacks(format_args!("namespace {namespace}")).within("", namespace));
        }
        let kind = &resource_type.kind;
        let objects = format!("{} objects", describe(resource_type));
        let Some(stored) = self.index.objects.get(&type_key(resource_type)) else {
            return Some(lacks(objects).within(kind, ""));
        };
        let Some(namespace) = namespace else {
            let has_all = stored.was_listed_everywhere() && self.has_namespaces_of(args);
            if has_all || !resource_type.namespaced {
                return None;
            }
            let gap = lacks(format_args!("the {objects} of some namespaces"));
            return Some(gap.within(kind, ""));
        };
        if stored.was_listed_everywhere() || stored.listed.contains(namespace) {
            return None;
        }
        let gap = lacks(format_args!("the {objects} of namespace {namespace}"));
        Some(gap.within(kind, namespace))
    }

    /// Whether the snapshot's filters left in every namespace that `args` select.
    fn has_namespaces_of(&self, args: &FilterArgs) -> bool {
        let taken = &self.taken_with;
        let has_named = taken.namespace.is_empty()
            || !args.namespace.is_empty() && is_subset(&args.namespace, &taken.namespace);
        let has_shard = taken
            .shard
            .is_none_or(|shard| shard.is_whole() || args.shard == Some(shard));
        has_named && has_shard && is_subset(&taken.exclude_namespace, &args.exclude_namespace)
    }

    /// Returns the gaps that one list had when the snapshot was taken.
    pub(super) fn stored_gaps(
        &self,
        resource_type: &ResourceType,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = Gap> {
        self.index
            .gaps
            .iter()
            .filter(move |gap| gap.affects(&resource_type.kind, namespace))
            .map(StoredGap::gap)
    }

    /// Whether the snapshot has every object of a type in `namespace`, or with `None` in the whole
    /// cluster. Only then does an object that it lacks not exist.
    pub(super) fn has_every(&self, resource_type: &ResourceType, namespace: Option<&str>) -> bool {
        let no_filters = FilterArgs::default();
        let missing = self.missing_from_list(resource_type, namespace, &no_filters);
        self.index.filters.resource.is_empty()
            && self.taken_with.selector.is_empty()
            && self.taken_with.fields().is_none()
            && !(self.taken_with.active_only && can_be_inactive(resource_type))
            && missing.is_none()
            && self.stored_gaps(resource_type, namespace).next().is_none()
    }

    /// Records a gap for each policy that the snapshot was not taken for, and of whose kinds its
    /// filters left none. Such a policy would check nothing, and the scan would look clean.
    pub(super) fn report_policies_without_objects(&self, rules: &[&RuleInfo], coverage: &Coverage) {
        let taken = &self.taken_with;
        if taken.kind.is_empty()
            && taken.exclude_kind.is_empty()
            && taken.namespace.is_empty()
            && !taken.cluster_wide_resources
            && self.index.filters.resource.is_empty()
        {
            return;
        }
        for own_rules in rules.chunk_by(|a, b| Arc::ptr_eq(&a.policy, &b.policy)) {
            let name = policy_name(&own_rules[0].policy);
            if !self.index.policies.contains(&*name) && self.lacks_every_type_of(own_rules) {
                let mut gap = lacks(format_args!("every kind that policy {name} matches"));
                gap.scope.policy = name.into();
                coverage.gap(gap);
            }
        }
    }

    /// Whether `rules` match some listable types of the cluster, and none of those was saved.
    fn lacks_every_type_of(&self, rules: &[&RuleInfo]) -> bool {
        let matched: Vec<String> = self
            .catalog
            .served
            .iter()
            .filter(|served| served.is_listable())
            .filter(|served| rules.iter().any(|rule| rule.matches(&served.resource_type)))
            .map(|served| type_key(&served.resource_type))
            .collect();
        let saved = &self.index.objects;
        !matched.is_empty() && !matched.iter().any(|key| saved.contains_key(key))
    }
}

/// Names a type in a message, as in `apps/v1/Deployment`.
pub fn describe(resource_type: &ResourceType) -> String {
    format!("{}/{}", resource_type.api_version(), resource_type.kind)
}

/// Whether each of `values` is among `all`.
pub fn is_subset(values: &[String], all: &[String]) -> bool {
    values.iter().all(|value| all.contains(value))
}

fn own_or_inherited<T: Clone>(own: &[T], inherited: &[T]) -> Vec<T> {
    if own.is_empty() { inherited } else { own }.to_vec()
}
