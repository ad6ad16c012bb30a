//! Reading a snapshot as if it were the API server.

use std::path::Path;
use std::sync::Arc;

use kyverno_engine::{ResourceType, RuleInfo};

use super::file::{Extent, Reader, Unreadable};
use super::index::{Index, StoredGap, StoredOwner, owner_key, type_key};
use crate::base::error::{Error, Result};
use crate::cluster::api::failure::Failure;
use crate::cluster::catalog::{Catalog, GroupVersion};
use crate::cluster::pager::List;
use crate::cluster::{
    ClusterScope, FilterArgs, Installed, ObjectQuery, Page, Pages, Server, Wanted, is_wanted,
};
use crate::lookup::owners::OwnerLookup;
use crate::model::batch::Batches;
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::policy_name;

pub struct Snapshot {
    pub(super) reader: Reader,
    pub(super) index: Index,
    pub(super) taken_with: FilterArgs,
    pub catalog: Arc<Catalog>,
}

impl Snapshot {
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let open = || {
            let (reader, mut index) = Reader::open::<Index>(path)?;
            let taken_with = index.filters.args().ok_or(Unreadable::Damaged)?;
            let catalog = Arc::new(std::mem::take(&mut index.discovery).into_catalog());
            Ok(Arc::new(Snapshot {
                reader,
                index,
                taken_with,
                catalog,
            }))
        };
        let name = format!("the snapshot {}", path.display());
        open().map_err(|cause: Unreadable| Error::Read {
            name,
            source: std::io::Error::other(cause),
        })
    }

    /// When it was taken, and with which filters.
    pub fn describe(&self) -> String {
        let filters = self.index.filters.describe();
        format!(
            "the snapshot was taken at {}{}{filters}",
            self.index.taken,
            if filters.is_empty() { "" } else { " with" }
        )
    }

    pub fn has_secret_data(&self) -> bool {
        self.index.secret_data
    }

    /// What the cluster had installed, of what `args` ask for.
    pub fn installed(&self, args: &ClusterScope, wanted: Wanted) -> Installed {
        let Some(stored) = self
            .index
            .installed
            .as_ref()
            .filter(|stored| !stored.exceptions_only || wanted == Wanted::Exceptions)
        else {
            let gap = match wanted {
                Wanted::Everything => Gap::new(
                    "the snapshot lacks the cluster's policies",
                    "name some, or take one without any",
                ),
                Wanted::Exceptions => lacks("the cluster's policy exceptions"),
            };
            return Installed {
                documents: Vec::new(),
                gaps: vec![gap],
            };
        };
        let mut gaps: Vec<_> = stored.gaps.iter().map(StoredGap::gap).collect();
        let excusing = &self.index.filters.exception_namespace;
        if !excusing.is_empty() && !is_subset(&args.exception_namespace, excusing) {
            gaps.push(lacks(format_args!(
                "the policy exceptions outside {}",
                excusing.join(", ")
            )));
        }
        let documents = stored
            .documents
            .iter()
            .filter(|document| is_wanted(document.value(), args, wanted));
        Installed {
            documents: documents.cloned().collect(),
            gaps,
        }
    }

    /// Whether a scan with named policies uses the cluster's exceptions, as the live one did.
    pub fn has_chosen_exceptions(&self) -> bool {
        !self.index.filters.exception_namespace.is_empty()
    }

    pub fn owners(self: &Arc<Self>) -> OwnerLookup {
        let snapshot = Arc::clone(self);
        Box::new(move |owner, namespace| {
            match snapshot.index.owners.get(&owner_key(owner, namespace)) {
                Some(StoredOwner::Controller(controller)) => Ok(Some(controller.clone())),
                Some(StoredOwner::Missing) => Ok(None),
                Some(StoredOwner::Unknown(gap)) => Err(gap.gap()),
                None => Err(lacks("some of them")),
            }
        })
    }

    /// As [`ObjectQuery::place`] gives them from a cluster.
    pub fn batches(self: &Arc<Self>, order: ObjectQuery<'_>, coverage: &Coverage) -> Batches {
        let (args, names) = self.inherited(order.args, order.names);
        let unplaced = self
            .index
            .gaps
            .iter()
            .filter(|gap| gap.kind.is_empty() && gap.namespace.is_empty());
        unplaced
            .map(StoredGap::gap)
            .chain(self.objects_beyond(&args, &names))
            .for_each(|gap| coverage.gap(gap));
        if order.args.kind.is_empty()
            && order.names.is_empty()
            && !order.args.cluster_wide_resources
        {
            self.report_unserved_policies(order.rules, coverage);
        }
        let server = Arc::new(Replay {
            snapshot: Arc::clone(self),
            args: args.clone(),
        });
        ObjectQuery {
            args: &args,
            names: &names,
            ..order
        }
        .fetch(server, coverage)
    }

    /// The snapshot's own filters must not leave another policy with nothing to check, and the scan clean.
    fn report_unserved_policies(&self, rules: &[&RuleInfo], coverage: &Coverage) {
        let FilterArgs {
            kind,
            namespace,
            cluster_wide_resources,
            ..
        } = &self.taken_with;
        if kind.is_empty()
            && namespace.is_empty()
            && !cluster_wide_resources
            && self.index.filters.resource.is_empty()
        {
            return;
        }
        for policy in rules.chunk_by(|a, b| Arc::ptr_eq(&a.policy, &b.policy)) {
            let name = policy_name(&policy[0].policy);
            let listable = self
                .catalog
                .served
                .iter()
                .filter(|served| served.is_listable());
            let matched = listable.filter(|served| {
                policy
                    .iter()
                    .any(|rule| rule.matches(&served.resource_type))
            });
            let held: Vec<_> = matched
                .map(|served| {
                    self.index
                        .objects
                        .contains_key(&type_key(&served.resource_type))
                })
                .collect();
            if !self.index.policies.contains(&*name) && !held.is_empty() && !held.contains(&true) {
                let mut gap = lacks(format_args!("every kind that policy {name} matches"));
                gap.scope.policy = name.into();
                coverage.gap(gap);
            }
        }
    }

    /// The parts with the objects of a type in a namespace, or in all if that is empty.
    pub(super) fn parts(&self, resource_type: &ResourceType, namespace: &str) -> Vec<Extent> {
        let parts = self
            .index
            .objects
            .get(&type_key(resource_type))
            .into_iter()
            .flat_map(|stored| &stored.parts);
        parts
            .filter(|(home, _)| namespace.is_empty() || home == namespace)
            .map(|(_, extent)| *extent)
            .collect()
    }

    pub(super) fn page(
        &self,
        resource_type: &Arc<ResourceType>,
        extent: Extent,
    ) -> Result<Page, Gap> {
        let body = self
            .reader
            .part(extent)
            .map_err(|cause| Gap::new(format!("cannot read the snapshot: {cause}"), ""))?;
        Ok(Page {
            resource_type: Arc::clone(resource_type),
            body: Arc::new(body),
            skip_through: None,
        })
    }
}

/// A snapshot, under the filters of one scan.
struct Replay {
    snapshot: Arc<Snapshot>,
    args: FilterArgs,
}

impl Replay {
    /// `None` if the namespaces could not be listed.
    fn exists(&self, namespace: &str) -> Option<bool> {
        Some(
            self.snapshot
                .index
                .namespaces
                .as_ref()?
                .iter()
                .any(|known| known == namespace),
        )
    }
}

impl Server for Replay {
    fn discover(
        &self,
        _: &dyn Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure> {
        Ok(Arc::clone(&self.snapshot.catalog))
    }

    fn namespace_names(&self) -> Result<Vec<String>, Failure> {
        self.snapshot
            .index
            .namespaces
            .clone()
            .ok_or_else(|| Failure::Known(lacks("the list of namespaces")))
    }

    /// Where that is unknown, a namespace that was found missing is among the stored gaps.
    fn have_namespaces(&self, names: &[&str]) -> Vec<Result<bool, Failure>> {
        names
            .iter()
            .map(|name| Ok(self.exists(name).unwrap_or(true)))
            .collect()
    }

    fn pages(self: Arc<Self>, lists: Vec<List>) -> Pages {
        Box::new(lists.into_iter().map(Arc::new).flat_map(move |list| {
            let (
                snapshot,
                List {
                    resource_type,
                    namespace,
                    ..
                },
            ) = (Arc::clone(&self.snapshot), &*list);
            let beyond = snapshot.places_beyond(resource_type, namespace, &self.args);
            let beyond =
                beyond.filter(|_| namespace.is_empty() || self.exists(namespace) != Some(false));
            let gaps: Vec<_> = snapshot
                .gaps_in(resource_type, namespace)
                .chain(beyond)
                .collect();
            let (parts, resource_type) = (
                snapshot.parts(resource_type, namespace),
                Arc::clone(resource_type),
            );
            let pages = parts
                .into_iter()
                .map(move |extent| snapshot.page(&resource_type, extent));
            pages
                .chain(gaps.into_iter().map(Err))
                .map(move |page| (Arc::clone(&list), page.map_err(Failure::Known)))
        }))
    }
}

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
