//! How the filters of a scan compare with those that its snapshot was taken with.

use kyverno_engine::ResourceType;

use super::index::{StoredGap, type_key};
use super::replay::Snapshot;
use crate::coverage::Gap;
use crate::source::cluster::FilterArgs;

/// A gap for something that the snapshot was not asked to hold.
pub fn lacks(what: impl std::fmt::Display) -> Gap {
    Gap::new(
        format!("the snapshot lacks {what}"),
        "take one with the policies and filters of this scan",
    )
}

impl Snapshot {
    /// The scan's filters and `--resource` names, with the snapshot's own wherever the scan has none.
    pub(super) fn inherited(
        &self,
        args: &FilterArgs,
        names: &[String],
    ) -> (FilterArgs, Vec<String>) {
        fn or<T: Clone>(own: &[T], taken: &[T]) -> Vec<T> {
            if own.is_empty() { taken } else { own }.to_vec()
        }
        let taken = &self.taken_with;
        let has_places =
            !args.namespace.is_empty() || args.all_namespaces || args.cluster_wide_resources;
        let mut merged = if has_places { args } else { taken }.clone();
        if !has_places {
            merged
                .exclude_namespace
                .extend_from_slice(&args.exclude_namespace);
        }
        merged.kind = or(&args.kind, &taken.kind);
        merged.selector = or(&args.selector, &taken.selector);
        merged.shard = args.shard.or(taken.shard);
        (merged, or(names, &self.index.filters.resource))
    }

    /// Which objects have some labels or a name, outside the snapshot, is unknown. So these must not be widened.
    pub(super) fn objects_beyond(&self, args: &FilterArgs, names: &[String]) -> Option<Gap> {
        let taken = &self.index.filters;
        let has_names = taken.resource.is_empty() || is_subset(names, &taken.resource);
        let has_labels = self.taken_with.selector.is_empty()
            || args.selector.iter().all(|own| {
                self.taken_with
                    .selector
                    .iter()
                    .any(|taken| own.implies(taken))
            });
        (!has_names || !has_labels)
            .then(|| lacks(format_args!("the objects outside{}", taken.describe())))
    }

    /// What is missing from one list of a scan with the filters `args`.
    pub(super) fn places_beyond(
        &self,
        resource_type: &ResourceType,
        namespace: &str,
        args: &FilterArgs,
    ) -> Option<Gap> {
        let kind = &resource_type.kind;
        let objects = format!("{} objects", describe(resource_type));
        if !namespace.is_empty() && !self.taken_with.allows_namespace(namespace) {
            return Some(lacks(format_args!("namespace {namespace}")).within("", namespace));
        }
        let Some(stored) = self.index.objects.get(&type_key(resource_type)) else {
            return Some(lacks(objects).within(kind, ""));
        };
        let taken = &self.taken_with;
        let has_all = stored.listed.contains("")
            && (taken.namespace.is_empty()
                || !args.namespace.is_empty() && is_subset(&args.namespace, &taken.namespace))
            && is_subset(&taken.exclude_namespace, &args.exclude_namespace)
            && taken
                .shard
                .is_none_or(|shard| shard.is_whole() || args.shard == Some(shard));
        match namespace {
            "" if has_all || !resource_type.namespaced => None,
            "" => Some(lacks(format_args!("the {objects} of some namespaces")).within(kind, "")),
            _ if stored.listed.contains("") || stored.listed.contains(namespace) => None,
            _ => Some(
                lacks(format_args!("the {objects} of namespace {namespace}"))
                    .within(kind, namespace),
            ),
        }
    }

    /// What went wrong with a list when the snapshot was taken.
    pub(super) fn gaps_in(
        &self,
        resource_type: &ResourceType,
        namespace: &str,
    ) -> impl Iterator<Item = Gap> {
        let reaches = move |gap: &&StoredGap| {
            (gap.kind.is_empty() || gap.kind == resource_type.kind)
                && (gap.namespace.is_empty() || namespace.is_empty() || gap.namespace == namespace)
        };
        self.index.gaps.iter().filter(reaches).map(StoredGap::gap)
    }

    /// Whether every object of a type in a namespace is here, so that one which is not does not exist.
    pub(super) fn has_every(&self, resource_type: &ResourceType, namespace: &str) -> bool {
        self.index.filters.resource.is_empty()
            && self.taken_with.selector.is_empty()
            && self
                .places_beyond(resource_type, namespace, &FilterArgs::default())
                .is_none()
            && self.gaps_in(resource_type, namespace).next().is_none()
    }
}

pub fn describe(resource_type: &ResourceType) -> String {
    format!("{}/{}", resource_type.api_version(), resource_type.kind)
}

pub fn is_subset(values: &[String], of: &[String]) -> bool {
    values.iter().all(|value| of.contains(value))
}
