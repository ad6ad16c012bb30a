//! An open snapshot, and the parts of it that can be read as they were stored.

use std::path::Path;
use std::sync::Arc;

use kyverno_engine::ResourceType;

use super::contents::{is_subset, lacks};
use super::file::{Extent, ReadError, Reader};
use super::index::{Index, StoredGap, StoredOwner, owner_key, type_key};
use crate::base::error::{Error, Result};
use crate::cluster::api::failure::Failure;
use crate::cluster::catalog::Catalog;
use crate::cluster::{ClusterScope, FilterArgs, Installed, Page, Wanted, is_wanted};
use crate::lookup::owners::OwnerLookup;
use crate::model::coverage::Gap;

/// A snapshot file that has been checked and whose index is in memory.
pub struct Snapshot {
    pub(super) reader: Reader,
    pub(super) index: Index,
    /// The filters of the index, parsed.
    pub(super) taken_with: FilterArgs,
    /// The types that the cluster served.
    pub catalog: Arc<Catalog>,
}

impl Snapshot {
    /// Opens a snapshot. It is an error if the file is foreign, damaged or of a newer version.
    pub fn open(path: &Path) -> Result<Arc<Self>> {
        let snapshot = Snapshot::read(path).map_err(|cause| Error::Read {
            name: format!("the snapshot {}", path.display()),
            source: std::io::Error::other(cause),
        })?;
        Ok(Arc::new(snapshot))
    }

    fn read(path: &Path) -> Result<Self, ReadError> {
        let (reader, mut index) = Reader::open::<Index>(path)?;
        let taken_with = index.filters.args().ok_or(ReadError::Damaged)?;
        let catalog = Arc::new(std::mem::take(&mut index.discovery).into_catalog());
        Ok(Snapshot {
            reader,
            index,
            taken_with,
            catalog,
        })
    }

    /// Says when the snapshot was taken, and with which filters.
    pub fn describe(&self) -> String {
        let filters = self.index.filters.describe();
        let with = if filters.is_empty() { "" } else { " with" };
        let time = &self.index.taken;
        format!("the snapshot was taken at {time}{with}{filters}")
    }

    /// Whether it was taken with `--include-secret-data`.
    pub fn has_secret_data(&self) -> bool {
        self.index.secret_data
    }

    /// Returns the cluster's own policies or exceptions that `args` ask for, with a gap for those
    /// that were not saved.
    pub fn installed(&self, args: &ClusterScope, wanted: Wanted) -> Installed {
        let stored = self.index.installed.as_ref();
        let Some(stored) =
            stored.filter(|stored| !stored.exceptions_only || wanted == Wanted::Exceptions)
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
        let saved_from = &self.index.filters.exception_namespace;
        if !saved_from.is_empty() && !is_subset(&args.exception_namespace, saved_from) {
            gaps.push(lacks(format_args!(
                "the policy exceptions outside {}",
                saved_from.join(", ")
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

    /// Whether it was taken with `--exception-namespace`. A scan with named policies then uses the
    /// cluster's exceptions, as the live one did.
    pub fn has_chosen_exceptions(&self) -> bool {
        !self.index.filters.exception_namespace.is_empty()
    }

    /// The name of every namespace that the cluster had, if the snapshot could list them.
    pub fn namespace_names(&self) -> Result<Vec<String>, Failure> {
        let names = self.index.namespaces.clone();
        names.ok_or_else(|| Failure::Known(lacks("the list of namespaces")))
    }

    /// Returns a function that gives the saved controller of each owner.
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

    /// Returns where the objects of a type are stored: those in `namespace`, or with `None` all.
    pub(super) fn parts(
        &self,
        resource_type: &ResourceType,
        namespace: Option<&str>,
    ) -> Vec<Extent> {
        let Some(stored) = self.index.objects.get(&type_key(resource_type)) else {
            return Vec::new();
        };
        stored
            .parts
            .iter()
            .filter(|(own, _)| namespace.is_none_or(|wanted| own == wanted))
            .map(|(_, extent)| *extent)
            .collect()
    }

    /// Reads one part of the file as a page of a list.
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
