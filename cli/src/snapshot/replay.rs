//! Reading a snapshot as if it were the API server.

use std::path::Path;
use std::sync::Arc;

use kyverno_engine::{ResourceType, RuleInfo};

use super::file::{Extent, Reader, Unreadable};
use super::index::{Index, StoredGap, StoredOwner, owner_key, type_key};
use super::reach::{is_subset, lacks};
use crate::coverage::{Coverage, Gap};
use crate::error::{Error, Result};
use crate::finding::policy_name;
use crate::source::Batches;
use crate::source::cluster::catalog::{Catalog, GroupVersion};
use crate::source::cluster::failure::Failure;
use crate::source::cluster::pager::List;
use crate::source::cluster::{
    ClusterArgs, FilterArgs, Installed, Order, Page, Pages, Server, Wanted, is_wanted,
};
use crate::triage::Ask;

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
    pub fn installed(&self, args: &ClusterArgs, wanted: Wanted) -> Installed {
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

    pub fn owners(self: &Arc<Self>) -> Ask {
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

    /// As [`Order::place`] gives them from a cluster.
    pub fn batches(self: &Arc<Self>, order: Order<'_>, coverage: &Coverage) -> Batches {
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
        Order {
            args: &args,
            names: &names,
            ..order
        }
        .place(server, coverage)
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
