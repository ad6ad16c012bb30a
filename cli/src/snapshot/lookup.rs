//! Answers the queries of policies from a snapshot: as they were recorded, or else from its
//! objects.

use std::sync::Arc;

use kyverno_engine::{Arena, Document, Lookup, LookupError, Query, ResourceType, Value};

use super::contents::{describe, lacks};
use super::index::{self, query_key};
use super::{Snapshot, secret};
use crate::cluster::api::address::Address;
use crate::cluster::labels::Selector;
use crate::lookup::live::cache::{self, Cache};
use crate::lookup::live::{ANSWER_LIMIT, Answer, type_not_served, unavailable};

impl Snapshot {
    /// Returns what answers the policies' lookups from this snapshot.
    pub fn lookup(self: &Arc<Self>) -> Arc<dyn Lookup + Send> {
        Arc::new(SavedLookup {
            snapshot: Arc::clone(self),
            cache: Cache::new(cache::CAPACITY),
        })
    }
}

struct SavedLookup {
    snapshot: Arc<Snapshot>,
    cache: Cache,
}

impl Lookup for SavedLookup {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        let key = query_key(query).ok_or_else(unrecorded)?;
        self.cache
            .get_or_fetch(&key, || match self.snapshot.index.lookups.get(&key) {
                Some(recorded) => self.read(recorded),
                None => self.answer_from_objects(query),
            })
    }
}

impl SavedLookup {
    /// Reads a recorded answer from the file.
    fn read(&self, recorded: &index::Answer) -> Answer {
        match recorded {
            index::Answer::Found(extent) => {
                let body = self.snapshot.reader.part(*extent).map_err(unreadable)?;
                let text = body.text().map_err(unreadable)?;
                Document::from_json(&text).map(Arc::new).map_err(unreadable)
            }
            index::Answer::NotFound(text) => Err(LookupError::NotFound(text.clone())),
            index::Answer::Rejected(text) => Err(LookupError::Rejected(text.clone())),
            index::Answer::Unavailable(text) => Err(unavailable(text)),
        }
    }

    /// Answers a query that was not recorded from the saved objects, if it asks for objects.
    fn answer_from_objects(&self, query: &Query<'_>) -> Answer {
        match *query {
            Query::Get {
                api_version,
                resource,
                namespace,
                name,
            } if !name.is_empty() => {
                let resource_type = self.resolve(api_version, resource)?;
                self.get(resource_type, non_empty(namespace), name)
            }
            Query::List {
                api_version,
                resource,
                namespace,
                selector,
            } => {
                let resource_type = self.resolve(api_version, resource)?;
                self.list(resource_type, non_empty(namespace), selector)
            }
            Query::Api { path, body: None } => self.answer_path(path),
            _ => Err(unrecorded()),
        }
    }

    /// Finds the type with this plural or kind in the saved discovery.
    fn resolve(
        &self,
        api_version: &str,
        resource: &str,
    ) -> Result<&Arc<ResourceType>, LookupError> {
        let catalog = &self.snapshot.catalog;
        match catalog.find(api_version, resource) {
            Some(served) => Ok(&served.resource_type),
            None => Err(type_not_served(catalog, api_version)),
        }
    }

    fn get(
        &self,
        resource_type: &Arc<ResourceType>,
        namespace: Option<&str>,
        name: &str,
    ) -> Answer {
        if resource_type.namespaced && namespace.is_none() {
            return Err(unrecorded());
        }
        let list = self.whole_list(resource_type, namespace)?;
        let items = list.value().at(&["items"]).items();
        let found = items
            .iter()
            .find(|item| item.str_at(&["metadata", "name"]) == name);
        if let Some(object) = found {
            return Ok(Arc::new(Document::new(*object)));
        }
        let resource = format!("{}.{}", resource_type.plural, resource_type.group);
        let resource = resource.trim_end_matches('.');
        let message = format!("{resource} \"{name}\" not found");
        Err(LookupError::NotFound(message))
    }

    fn list(
        &self,
        resource_type: &Arc<ResourceType>,
        namespace: Option<&str>,
        selector: &str,
    ) -> Answer {
        let selector: Selector = selector.parse().map_err(|_| unrecorded())?;
        let list = self.whole_list(resource_type, namespace)?;
        let mut items = list.value().at(&["items"]).items().to_vec();
        items.retain(|item| selector.matches(*item));
        let arena = Arena::new();
        let selected = arena.with(list.value(), &["items"], Value::List(&items));
        Ok(Arc::new(Document::new(selected)))
    }

    /// Answers a GET of an object or a list, if it has no parameter but a label selector.
    fn answer_path(&self, path: &str) -> Answer {
        let address = Address::of(path);
        let target = address.target.ok_or_else(unrecorded)?;
        let resource_type = self
            .resolve(&target.api_version(), target.plural)
            .map_err(|_| unrecorded())?;
        let selector = address.label_selector();
        let is_plain = resource_type.plural == target.plural
            && (resource_type.namespaced || target.namespace.is_none())
            && target.subresource.is_none()
            && address.parameters().count() == usize::from(selector.is_some())
            && !address.path.contains('%');
        if !is_plain {
            return Err(unrecorded());
        }
        match target.name {
            Some(name) => self.get(resource_type, target.namespace, name),
            None => self.list(resource_type, target.namespace, selector.unwrap_or("")),
        }
    }

    /// Returns the list of a type in `namespace`, or with `None` in the cluster, provided that the
    /// snapshot has the whole of it.
    fn whole_list(&self, resource_type: &Arc<ResourceType>, namespace: Option<&str>) -> Answer {
        let namespace = namespace.filter(|_| resource_type.namespaced);
        let type_name = describe(resource_type);
        let is_secret = resource_type.group.is_empty() && resource_type.kind == "Secret";
        if is_secret && !self.snapshot.has_secret_data() {
            return Err(unavailable(secret::LEFT_OUT));
        }
        if !self.snapshot.has_every(resource_type, namespace) {
            let gap = lacks(format_args!("the {type_name} objects that it looks up"));
            return Err(unavailable(gap));
        }
        let key = format!("all {type_name} {namespace:?}");
        self.cache.get_or_fetch(&key, || {
            Document::build(|arena| self.read_list(arena, resource_type, namespace)).map(Arc::new)
        })
    }

    /// Reads saved objects into a list in the form that the API server sends.
    fn read_list<'a>(
        &self,
        arena: &'a Arena,
        resource_type: &Arc<ResourceType>,
        namespace: Option<&str>,
    ) -> Result<Value<'a>, LookupError> {
        let mut items = Vec::new();
        let mut scratch = Arena::new();
        let mut bytes = 0;
        for extent in self.snapshot.parts(resource_type, namespace) {
            let page = self.snapshot.page(resource_type, extent);
            let page = page.map_err(unavailable)?;
            bytes += page.body.stated_size().unwrap_or_default();
            if bytes > ANSWER_LIMIT {
                let limit = ANSWER_LIMIT >> 20;
                let cause = format!("its answer is over the limit of {limit} MiB");
                return Err(unavailable(cause));
            }
            page.for_each(&mut scratch, |_, object| items.push(arena.copy(object)))
                .map_err(unreadable)?;
        }
        let api_version = arena.str(&resource_type.api_version());
        let kind = arena.str(&format!("{}List", resource_type.kind));
        Ok(arena.map(&[
            ("apiVersion", Value::Str(api_version)),
            ("kind", Value::Str(kind)),
            ("metadata", arena.map(&[])),
            ("items", arena.list(&items)),
        ]))
    }
}

/// Reads the namespace of a [`Query`], which is empty where there is none.
fn non_empty(namespace: &str) -> Option<&str> {
    Some(namespace).filter(|name| !name.is_empty())
}

fn unrecorded() -> LookupError {
    unavailable(lacks("the answer to one of its lookups"))
}

fn unreadable(cause: impl std::fmt::Display) -> LookupError {
    unavailable(format!("cannot read the snapshot: {cause}"))
}
