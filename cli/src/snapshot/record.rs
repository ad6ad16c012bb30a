//! Takes a snapshot, by writing down the objects and the answers that pass through a live scan.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::{
    Arena, Compat, Document, Lookup, LookupError, Query, ResourceType, RuleInfo, Value,
};

use super::file::{Extent, Part, Writer};
use super::index::{
    Answer, Discovery, Filters, Index, Policies, StoredGap, StoredOwner, owner_key, query_key,
    type_key,
};
use super::secret;
use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::cluster::catalog::{Catalog, GroupVersion};
use crate::cluster::kyverno::InstalledKyverno;
use crate::cluster::{Cluster, ClusterScope, Installed, Wanted};
use crate::lookup::owners::{OwnerLookup, Owners};
use crate::model::batch::{Batch, Batches, Visit};
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::{Resource, policy_name};

/// Writes a snapshot while a live scan runs. Clones write to the same file, from any thread.
#[derive(Clone)]
pub struct Recorder {
    /// Whether the data of Secrets is saved.
    secret_data: bool,
    state: Arc<Mutex<State>>,
}

struct State {
    /// The open file. `None` after an error, or the end.
    writer: Option<Writer>,
    /// The error that stopped the writing, which [`Recorder::finish`] returns.
    error: Option<Error>,
    index: Index,
    /// Where in the file the objects of each batch were written. The key is the batch's number,
    /// since workers finish in any order.
    parts: BTreeMap<usize, Vec<(ListKey, Extent)>>,
}

/// Says whose objects a part of the file holds.
struct ListKey {
    /// The [`type_key`] of the objects.
    type_key: String,
    namespace: String,
}

/// The objects of one type and namespace that are being gathered into a part.
struct OpenList {
    key: ListKey,
    /// A list in JSON that is yet to be closed.
    json: Vec<u8>,
}

impl Recorder {
    /// Starts a snapshot of what `args` select.
    pub fn create(
        destination: Destination,
        args: &ClusterScope,
        secret_data: bool,
    ) -> Result<Self> {
        let index = Index {
            taken: format!("{:.0}", jiff::Timestamp::now()),
            filters: Filters::new(&args.filter, &args.names, &args.exception_namespace),
            secret_data,
            ..Index::default()
        };
        let state = State {
            writer: Some(Writer::create(destination)?),
            error: None,
            index,
            parts: BTreeMap::new(),
        };
        Ok(Recorder {
            secret_data,
            state: Arc::new(Mutex::new(state)),
        })
    }

    /// Saves the cluster's own policies and exceptions.
    pub fn installed(&self, installed: &Installed, wanted: Wanted) {
        self.state().index.installed = Some(Policies::new(installed, wanted == Wanted::Exceptions));
    }

    /// Saves what is known of the installed Kyverno, and the release that the user has `chosen`.
    pub fn kyverno(&self, installed: Option<InstalledKyverno>, chosen: Option<Compat>) {
        let index = &mut self.state().index;
        index.kyverno = installed;
        index.compat = chosen.map(|compat| compat.to_string());
    }

    /// Saves the names of all namespaces, and the Namespaces that the filters select, if they can
    /// be listed.
    pub fn namespaces(&self, cluster: &Cluster, args: &ClusterScope) {
        let Ok(all) = cluster.namespaces() else {
            return;
        };
        let mut names = Vec::new();
        for namespace in all.value().at(&["items"]).items() {
            let name = namespace.str_at(&["metadata", "name"]);
            if args.filter.allows_namespace(name) {
                self.answer(
                    &Query::namespace(name),
                    &Ok(Arc::new(Document::new(*namespace))),
                );
            }
            names.push(name.to_owned());
        }
        self.state().index.namespaces = Some(names);
    }

    /// Wraps `batches`, so that each object is saved with its owners as it is visited. The visitor
    /// sees the object as it was saved. The batches end early if the file cannot be written.
    pub fn batches(
        &self,
        batches: Batches,
        owner_lookup: OwnerLookup,
        coverage: &Coverage,
    ) -> Batches {
        let owners = Arc::new(Owners::of_cluster(
            self.owners(owner_lookup),
            false,
            coverage,
        ));
        let recorder = self.clone();
        let batches = batches
            .take_while(move |_| recorder.state().writer.is_some())
            .enumerate();
        let recorder = self.clone();
        Box::new(batches.map(move |(number, inner)| {
            Box::new(SavedBatch {
                inner,
                number,
                recorder: recorder.clone(),
                owners: Arc::clone(&owners),
            }) as _
        }))
    }

    /// Wraps `inner`, so that its answers are saved. What the cluster fails to answer is a gap in
    /// `coverage`.
    pub fn lookup(
        &self,
        inner: Arc<dyn Lookup + Send>,
        coverage: &Coverage,
    ) -> Arc<dyn Lookup + Send> {
        Arc::new(RecordedLookup {
            inner,
            recorder: self.clone(),
            coverage: coverage.clone(),
        })
    }

    /// Writes the index, puts the file in its place, and returns its size. `source` says which
    /// lists were read, and which gaps they had.
    pub fn finish(&self, catalog: &Catalog, rules: &[RuleInfo], source: &Coverage) -> Result<u64> {
        let State {
            writer,
            error,
            index,
            parts,
        } = &mut *self.state();
        index.discovery = Discovery::new(catalog);
        index.policies = rules
            .iter()
            .map(|rule| policy_name(&rule.policy).into())
            .collect();
        for listing in source.listings() {
            index
                .objects
                .entry(type_key(&listing.resource_type))
                .or_default()
                .listed
                .insert(listing.namespace);
        }
        for (key, extent) in std::mem::take(parts).into_values().flatten() {
            index
                .objects
                .entry(key.type_key)
                .or_default()
                .parts
                .push((key.namespace, extent));
        }
        // Gaps about a policy or an unavailable group are not stored: a later scan finds those
        // that bear on its own policies.
        let unavailable: Vec<_> = catalog.unavailable.iter().map(GroupVersion::gap).collect();
        index.gaps = source
            .gaps()
            .iter()
            .filter(|gap| gap.scope.policy.is_empty() && !unavailable.contains(gap))
            .map(StoredGap::new)
            .collect();
        match writer.take() {
            Some(writer) => writer.finish(index),
            None => error.take().map_or(Ok(0), Err),
        }
    }

    /// Removes the unfinished file, although workers may still hold the recorder.
    pub fn abandon(&self) {
        self.state().writer = None;
    }

    /// Wraps `owner_lookup`, so that its answers are saved.
    fn owners(&self, owner_lookup: OwnerLookup) -> OwnerLookup {
        let recorder = self.clone();
        Box::new(move |owner, namespace| {
            let answer = owner_lookup(owner, namespace);
            let stored = match &answer {
                Ok(found) => found
                    .clone()
                    .map_or(StoredOwner::Missing, StoredOwner::Controller),
                Err(gap) => StoredOwner::Unknown(StoredGap::new(gap)),
            };
            recorder
                .state()
                .index
                .owners
                .insert(owner_key(owner, namespace), stored);
            answer
        })
    }

    /// Saves the answer to a query, unless one is saved already.
    fn answer(&self, query: &Query<'_>, answer: &Result<Arc<Document>, LookupError>) {
        let Some(key) =
            query_key(query).filter(|key| !self.state().index.lookups.contains_key(key))
        else {
            return;
        };
        let stored = match answer {
            Ok(document) => self.append(Part::of(&**document)).map(Answer::Found),
            Err(error) => Some(error.into()),
        };
        if let Some(stored) = stored {
            self.state().index.lookups.entry(key).or_insert(stored);
        }
    }

    /// Writes a part, and returns where it is. After a failure it returns `None`, and keeps the
    /// error for the end.
    fn append(&self, part: io::Result<Part>) -> Option<Extent> {
        let mut state = self.state();
        match state.writer.as_mut()?.append(part) {
            Ok(extent) => Some(extent),
            Err(error) => {
                state.writer = None;
                state.error = Some(error);
                None
            }
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// A batch whose objects are saved as they are visited.
struct SavedBatch {
    inner: Box<dyn Batch>,
    /// Its place among the batches of the scan.
    number: usize,
    owners: Arc<Owners>,
    recorder: Recorder,
}

impl Batch for SavedBatch {
    /// Visits and saves the objects, which are of one type. Each namespace gets its own part, which
    /// can be read without the others.
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>) {
        let mut lists = Vec::new();
        self.inner
            .for_each(arena, &mut |arena, object, resource_type, origin| {
                let object = if self.recorder.secret_data {
                    object
                } else {
                    secret::strip(arena, object)
                };
                add_to_lists(&mut lists, object, resource_type);
                // Looking for the top owner records each owner on the way.
                self.owners.top(arena, &Resource::of(object));
                visit(arena, object, resource_type, origin);
            });
        let mut saved = Vec::new();
        for OpenList { key, mut json } in lists {
            json.extend_from_slice(b"]}");
            if let Some(extent) = self.recorder.append(Part::of_json(&json)) {
                saved.push((key, extent));
            }
        }
        self.recorder.state().parts.insert(self.number, saved);
    }
}

/// Adds `object` to the last list, or to a new one if it is the first of its namespace.
fn add_to_lists(lists: &mut Vec<OpenList>, object: Value<'_>, resource_type: &ResourceType) {
    let namespace = object.str_at(&["metadata", "namespace"]);
    match lists.last_mut() {
        Some(last) if last.key.namespace == namespace => last.json.push(b','),
        _ => lists.push(OpenList {
            key: ListKey {
                type_key: type_key(resource_type),
                namespace: namespace.into(),
            },
            json: br#"{"items":["#.into(),
        }),
    }
    if let Some(last) = lists.last_mut() {
        // Neither a value nor a vector can make this fail.
        let _ = serde_json::to_writer(&mut last.json, &object);
    }
}

/// A lookup whose answers are saved.
struct RecordedLookup {
    inner: Arc<dyn Lookup + Send>,
    recorder: Recorder,
    coverage: Coverage,
}

impl Lookup for RecordedLookup {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let mut answer = self.inner.fetch(query);
        match (&answer, query) {
            (
                _,
                Query::Http { .. }
                | Query::Image { .. }
                | Query::ImageWithAccess { .. }
                | Query::ImageDigest { .. }
                | Query::ImageSignatures { .. },
            ) => {}
            (Err(LookupError::Unavailable(cause)), _) => self.coverage.gap(Gap::new(cause, "")),
            _ => {}
        }
        if !self.recorder.secret_data {
            answer = answer.and_then(|_| secret::fetch_unless_secret(&*self.inner, query));
        }
        self.recorder.answer(query, &answer);
        answer
    }
}
