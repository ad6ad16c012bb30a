//! Taking a snapshot: the objects and the answers that pass through a live scan are written as they pass.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::{Arena, Document, Lookup, LookupError, Query, RuleInfo};

use super::file::{Extent, Part, Writer};
use super::index::{
    Answer, Discovery, Filters, Index, Policies, StoredGap, StoredOwner, owner_key, query_key,
    type_key,
};
use super::secret;
use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::cluster::catalog::{Catalog, GroupVersion};
use crate::cluster::{Cluster, ClusterScope, Installed, Wanted};
use crate::lookup::owners::{OwnerLookup, Owners};
use crate::model::batch::{Batch, Batches, Visit};
use crate::model::coverage::{Coverage, Gap};
use crate::model::finding::{Resource, policy_name};

/// Clones write to the same file, from any thread.
#[derive(Clone)]
pub struct Recorder {
    secret_data: bool,
    state: Arc<Mutex<State>>,
}

struct State {
    /// `None` after an error, or the end.
    writer: Option<Writer>,
    error: Option<Error>,
    index: Index,
    /// By the number of their batch, since workers finish in any order.
    parts: BTreeMap<usize, Vec<(ListKey, Extent)>>,
}

/// A type, by its key, and a namespace.
type ListKey = (String, String);

impl Recorder {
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

    pub fn installed(&self, installed: &Installed, wanted: Wanted) {
        self.state().index.installed = Some(Policies::new(installed, wanted == Wanted::Exceptions));
    }

    /// Saves the names of all namespaces, and the Namespaces that the filters select, if they can be listed.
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

    /// The same batches, whose objects are saved with their owners as they are visited. The visitor sees what is saved.
    pub fn batches(&self, batches: Batches, ask: OwnerLookup, coverage: &Coverage) -> Batches {
        let owners = Arc::new(Owners::of_cluster(self.owners(ask), false, coverage));
        let (recorder, watcher) = (self.clone(), self.clone());
        let batches = batches
            .take_while(move |_| watcher.state().writer.is_some())
            .enumerate();
        Box::new(batches.map(move |(number, inner)| {
            Box::new(Saving {
                inner,
                number,
                recorder: recorder.clone(),
                owners: Arc::clone(&owners),
            }) as _
        }))
    }

    /// The same lookup, whose answers are saved. What the cluster fails to answer is a gap in `coverage`.
    pub fn lookup(
        &self,
        inner: Arc<dyn Lookup + Send>,
        coverage: &Coverage,
    ) -> Arc<dyn Lookup + Send> {
        Arc::new(Asking {
            inner,
            recorder: self.clone(),
            coverage: coverage.clone(),
        })
    }

    /// Puts the file in its place, and gives its size. `source` has the lists and the gaps of the objects.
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
        for ((key, namespace), extent) in std::mem::take(parts).into_values().flatten() {
            index
                .objects
                .entry(key)
                .or_default()
                .parts
                .push((namespace, extent));
        }
        // The planner finds these again, for those policies that they bear on.
        let unavailable: Vec<_> = catalog.unavailable.iter().map(GroupVersion::gap).collect();
        let is_lasting = |gap: &&Gap| gap.scope.policy.is_empty() && !unavailable.contains(gap);
        index.gaps = source
            .gaps()
            .iter()
            .filter(is_lasting)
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

    fn owners(&self, ask: OwnerLookup) -> OwnerLookup {
        let recorder = self.clone();
        Box::new(move |owner, namespace| {
            let answer = ask(owner, namespace);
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

    fn append(&self, part: io::Result<Part>) -> Option<Extent> {
        let mut state = self.state();
        let appended = state.writer.as_mut()?.append(part);
        appended
            .map_err(|error| (state.writer, state.error) = (None, Some(error)))
            .ok()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Saving {
    inner: Box<dyn Batch>,
    number: usize,
    owners: Arc<Owners>,
    recorder: Recorder,
}

impl Batch for Saving {
    /// A batch has objects of one type. Each namespace gets its own part, which can be read without the others.
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>) {
        let mut lists: Vec<(ListKey, Vec<u8>)> = Vec::new();
        self.inner
            .for_each(arena, &mut |arena, object, resource_type, origin| {
                let object = if self.recorder.secret_data {
                    object
                } else {
                    secret::strip(arena, object)
                };
                let namespace = object.str_at(&["metadata", "namespace"]);
                match lists.last_mut().filter(|((_, last), _)| last == namespace) {
                    Some((_, json)) => json.push(b','),
                    None => lists.push((
                        (type_key(resource_type), namespace.into()),
                        br#"{"items":["#.into(),
                    )),
                }
                if let Some((_, json)) = lists.last_mut() {
                    // Neither a value nor a vector can make this fail.
                    let _ = serde_json::to_writer(json, &object);
                }
                self.owners.top(arena, &Resource::of(object));
                visit(arena, object, resource_type, origin);
            });
        let saved = lists.into_iter().filter_map(|(place, mut json)| {
            json.extend_from_slice(b"]}");
            Some((place, self.recorder.append(Part::of_json(&json))?))
        });
        let saved = saved.collect();
        self.recorder.state().parts.insert(self.number, saved);
    }
}

struct Asking {
    inner: Arc<dyn Lookup + Send>,
    recorder: Recorder,
    coverage: Coverage,
}

impl Lookup for Asking {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let mut answer = self.inner.fetch(query);
        match (&answer, query) {
            (_, Query::Http { .. } | Query::Image { .. }) => {}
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
