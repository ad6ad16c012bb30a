//! Answers the queries of policies from a snapshot: as they were recorded, or else from its objects.

use std::sync::Arc;

use kyverno_engine::{Arena, Document, Lookup, LookupError, Query, ResourceType, Value};

use super::index::{self, query_key};
use super::replay::Snapshot;
use super::replay::{describe, lacks};
use super::secret;
use crate::cluster::api::address::Address;
use crate::cluster::labels::Selector;
use crate::lookup::live::cache::{self, Cache};
use crate::lookup::live::{ANSWER_LIMIT, Answer, NO_SUCH_RESOURCE, unavailable};

impl Snapshot {
    pub fn lookup(self: &Arc<Self>) -> Arc<dyn Lookup + Send> {
        Arc::new(Saved {
            snapshot: Arc::clone(self),
            cache: Cache::new(cache::CAPACITY),
        })
    }
}

struct Saved {
    snapshot: Arc<Snapshot>,
    cache: Cache,
}

impl Lookup for Saved {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        let key = query_key(query).ok_or_else(unrecorded)?;
        self.cache
            .get_or_fetch(&key, || match self.snapshot.index.lookups.get(&key) {
                Some(index::Answer::Found(extent)) => {
                    let body = self.snapshot.reader.part(*extent).map_err(unreadable)?;
                    Document::from_json(&body.text().map_err(unreadable)?)
                        .map(Arc::new)
                        .map_err(unreadable)
                }
                Some(index::Answer::NotFound(text)) => Err(LookupError::NotFound(text.clone())),
                Some(index::Answer::Rejected(text)) => Err(LookupError::Rejected(text.clone())),
                Some(index::Answer::Unavailable(text)) => Err(unavailable(text)),
                None => self.work_out(query),
            })
    }
}

impl Saved {
    fn work_out(&self, query: &Query<'_>) -> Answer {
        match *query {
            Query::Get {
                api_version,
                resource,
                namespace,
                name,
            } if !name.is_empty() => {
                self.get(self.resolve(api_version, resource)?, namespace, name)
            }
            Query::List {
                api_version,
                resource,
                namespace,
                selector,
            } => self.list(self.resolve(api_version, resource)?, namespace, selector),
            Query::Api { path, body: None } => self.api(path),
            _ => Err(unrecorded()),
        }
    }

    fn resolve(
        &self,
        api_version: &str,
        resource: &str,
    ) -> Result<&Arc<ResourceType>, LookupError> {
        let catalog = &self.snapshot.catalog;
        catalog
            .find(api_version, resource)
            .map(|served| &served.resource_type)
            .ok_or_else(|| {
                match catalog
                    .unavailable
                    .iter()
                    .find(|group| group.is(api_version))
                {
                    Some(group) => unavailable(group.gap()),
                    None => LookupError::NotFound(NO_SUCH_RESOURCE.into()),
                }
            })
    }

    fn get(&self, resource_type: &Arc<ResourceType>, namespace: &str, name: &str) -> Answer {
        if resource_type.namespaced && namespace.is_empty() {
            return Err(unrecorded());
        }
        let all = self.all(resource_type, namespace)?;
        let found = all
            .value()
            .at(&["items"])
            .items()
            .iter()
            .find(|item| item.str_at(&["metadata", "name"]) == name);
        found
            .map(|object| Arc::new(Document::new(*object)))
            .ok_or_else(|| {
                let resource = format!("{}.{}", resource_type.plural, resource_type.group);
                LookupError::NotFound(format!(
                    "{} \"{name}\" not found",
                    resource.trim_end_matches('.')
                ))
            })
    }

    fn list(&self, resource_type: &Arc<ResourceType>, namespace: &str, selector: &str) -> Answer {
        let selector: Selector = selector.parse().map_err(|_| unrecorded())?;
        let (all, arena) = (self.all(resource_type, namespace)?, Arena::new());
        let items = all
            .value()
            .at(&["items"])
            .items()
            .iter()
            .copied()
            .filter(|item| selector.matches(*item));
        Ok(Arc::new(Document::new(arena.with(
            all.value(),
            &["items"],
            arena.list(&items.collect::<Vec<_>>()),
        ))))
    }

    /// The path of an object or of a list, with at most a label selector.
    fn api(&self, path: &str) -> Answer {
        let address = Address::of(path);
        let parameters = path.split_once('?').unwrap_or_default().1;
        let parameters: Vec<_> = url::form_urlencoded::parse(parameters.as_bytes()).collect();
        let selector = match parameters.as_slice() {
            [] => "",
            [(name, value)] if name == "labelSelector" => value,
            _ => return Err(unrecorded()),
        };
        let mut segments = address
            .path
            .split('/')
            .filter(|segment| !segment.is_empty());
        let version = segments
            .nth(if address.group.is_empty() { 1 } else { 2 })
            .unwrap_or_default();
        let api_version = format!("{}/{version}", address.group);
        let resource_type = self
            .resolve(api_version.trim_start_matches('/'), address.plural)
            .map_err(|_| unrecorded())?;
        let is_plain = resource_type.plural == address.plural
            && (resource_type.namespaced || address.namespace.is_empty())
            && address.subresource.is_empty()
            && !address.path.contains('%');
        match address.name {
            _ if !is_plain => Err(unrecorded()),
            "" => self.list(resource_type, address.namespace, selector),
            name => self.get(resource_type, address.namespace, name),
        }
    }

    /// The list of a type in a namespace, provided that the snapshot has the whole of it.
    fn all(&self, resource_type: &Arc<ResourceType>, namespace: &str) -> Answer {
        let (snapshot, namespace) = (
            &self.snapshot,
            if resource_type.namespaced {
                namespace
            } else {
                ""
            },
        );
        if resource_type.group.is_empty()
            && resource_type.kind == "Secret"
            && !snapshot.has_secret_data()
        {
            return Err(unavailable(secret::LEFT_OUT));
        } else if !snapshot.has_every(resource_type, namespace) {
            return Err(unavailable(lacks(format_args!(
                "the {} objects that it looks up",
                describe(resource_type)
            ))));
        }
        self.cache.get_or_fetch(
            &format!("all {} {namespace}", describe(resource_type)),
            || {
                let list = Document::build(|arena| {
                    let (mut items, mut scratch, mut bytes) = (Vec::new(), Arena::new(), 0);
                    for extent in snapshot.parts(resource_type, namespace) {
                        let page = snapshot.page(resource_type, extent).map_err(unavailable)?;
                        bytes += page.body.stated_size().unwrap_or_default();
                        if bytes > ANSWER_LIMIT {
                            return Err(unavailable(format!(
                                "its answer is over the limit of {} MiB",
                                ANSWER_LIMIT >> 20
                            )));
                        }
                        page.for_each(&mut scratch, |_, object| items.push(arena.copy(object)))
                            .map_err(unreadable)?;
                    }
                    Ok(arena.map(&[
                        (
                            "apiVersion",
                            Value::Str(arena.str(&resource_type.api_version())),
                        ),
                        (
                            "kind",
                            Value::Str(arena.str(&format!("{}List", resource_type.kind))),
                        ),
                        ("metadata", arena.map(&[])),
                        ("items", arena.list(&items)),
                    ]))
                });
                list.map(Arc::new)
            },
        )
    }
}

fn unrecorded() -> LookupError {
    unavailable(lacks("the answer to one of its lookups"))
}

fn unreadable(cause: impl std::fmt::Display) -> LookupError {
    unavailable(format!("cannot read the snapshot: {cause}"))
}
