//! Answers to lookups from the files that stand in for a cluster.

use std::sync::Arc;

use kyverno_engine::{Arena, Document, Lookup, LookupError, Query, ResourceType};

use crate::cluster::labels::Selector;
use crate::load::Types;
use crate::model::coverage::Coverage;

type Answer = Result<Arc<Document>, LookupError>;

/// Asks the files first, and then another lookup.
pub struct OfflineLookup {
    store: Store,
    fallback: Arc<dyn Lookup + Send>,
    coverage: Coverage,
}

/// Objects and image data from files. Of two objects with one name, the first counts.
pub struct Store {
    objects: Vec<(ResourceType, Arc<Document>)>,
    images: Vec<Arc<Document>>,
    /// Whether the objects stand for a whole cluster, so that any other does not exist.
    is_cluster: bool,
}

impl OfflineLookup {
    pub fn new(store: Store, fallback: Arc<dyn Lookup + Send>, coverage: &Coverage) -> Self {
        OfflineLookup {
            store,
            fallback,
            coverage: coverage.clone(),
        }
    }

    fn get(
        &self,
        query: &Query<'_>,
        api_version: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Answer {
        let mut candidates = self.store.select(api_version, resource, namespace);
        if let Some(found) =
            candidates.find(|object| object.value().str_at(&["metadata", "name"]) == name)
        {
            return Ok(Arc::clone(found));
        }
        match self.fallback.fetch(query) {
            Err(LookupError::Offline) if *query == Query::namespace(name) => {
                self.coverage
                    .notice("a policy reads a namespace's labels, which count as none unless --values-file gives them");
                Err(LookupError::Offline)
            }
            Err(LookupError::Offline) if self.store.is_cluster => {
                Err(LookupError::NotFound(format!(
                    "{} \"{name}\" not found",
                    self.store.plural(api_version, resource)
                )))
            }
            answer => answer,
        }
    }

    fn list(&self, api_version: &str, resource: &str, namespace: &str, labels: &str) -> Answer {
        let selector = labels
            .parse::<Selector>()
            .map_err(|error| LookupError::Rejected(error.to_string()))?;
        let objects = self
            .store
            .select(api_version, resource, namespace)
            .map(|object| object.value());
        let items: Vec<_> = objects.filter(|object| selector.matches(*object)).collect();
        let arena = Arena::new();
        Ok(Arc::new(Document::new(
            arena.map(&[("items", arena.list(&items))]),
        )))
    }

    /// Answers a GET by path as the query that it amounts to.
    fn api(&self, path: &str) -> Answer {
        let (path, parameters) = path.split_once('?').unwrap_or((path, ""));
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        let (api_version, rest) = match parts.as_slice() {
            ["api", version, rest @ ..] => ((*version).to_owned(), rest),
            ["apis", group, version, rest @ ..] => (format!("{group}/{version}"), rest),
            _ => return Err(LookupError::Offline),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            _ => ("", rest),
        };
        let labels = url::form_urlencoded::parse(parameters.as_bytes())
            .find(|(name, _)| name == "labelSelector");
        match rest {
            [resource] => self.list(
                &api_version,
                resource,
                namespace,
                &labels.unwrap_or_default().1,
            ),
            [resource, name] => self.fetch(&Query::Get {
                api_version: &api_version,
                resource,
                namespace,
                name,
            }),
            _ => Err(LookupError::Offline),
        }
    }
}

impl Lookup for OfflineLookup {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        match *query {
            Query::Get {
                api_version,
                resource,
                namespace,
                name,
            } => self.get(query, api_version, resource, namespace, name),
            Query::List {
                api_version,
                resource,
                namespace,
                selector,
            } if self.store.knows(api_version, resource) => {
                self.list(api_version, resource, namespace, selector)
            }
            Query::Api { path, body: None } if self.store.is_cluster => self.api(path),
            Query::Image { reference } => {
                let given = self
                    .store
                    .images
                    .iter()
                    .find(|image| image.value().str_at(&["image"]) == reference);
                given.map_or_else(|| self.fallback.fetch(query), |image| Ok(Arc::clone(image)))
            }
            _ => self.fallback.fetch(query),
        }
    }
}

impl Store {
    pub fn new(
        objects: Vec<Document>,
        images: Vec<Document>,
        types: &Types,
        is_cluster: bool,
    ) -> Self {
        let objects = objects
            .into_iter()
            .map(|object| (types.of(object.value()), Arc::new(object)))
            .collect();
        Store {
            objects,
            images: images.into_iter().map(Arc::new).collect(),
            is_cluster,
        }
    }

    fn of_type(
        &self,
        api_version: &str,
        resource: &str,
    ) -> impl Iterator<Item = &(ResourceType, Arc<Document>)> {
        self.objects.iter().filter(move |(known, object)| {
            (known.plural == resource || known.kind == resource)
                && (api_version.is_empty() || object.value().str_at(&["apiVersion"]) == api_version)
        })
    }

    fn select(
        &self,
        api_version: &str,
        resource: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &Arc<Document>> {
        let selected = self
            .of_type(api_version, resource)
            .filter(move |(known, object)| {
                let own = object.value().str_at(&["metadata", "namespace"]);
                !known.namespaced || namespace.is_empty() || own.is_empty() || own == namespace
            });
        selected.map(|(_, object)| object)
    }

    /// Whether the files speak for this type.
    fn knows(&self, api_version: &str, resource: &str) -> bool {
        self.is_cluster || self.of_type(api_version, resource).next().is_some()
    }

    fn plural(&self, api_version: &str, resource: &str) -> String {
        self.of_type(api_version, resource)
            .next()
            .map_or(resource, |(known, _)| &known.plural)
            .to_owned()
    }
}
