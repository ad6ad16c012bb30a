//! Objects from files, which answer queries as an API server would.

use std::sync::Arc;

use kyverno_engine::{Arena, Document, LookupError, ResourceType, Value};
use percent_encoding::percent_decode_str;
use rustc_hash::FxHashSet;

use super::live::Answer;
use crate::cluster::api::address::{Address, ResourcePath};
use crate::cluster::fields::FieldSelector;
use crate::cluster::labels::Selector;
use crate::load::Types;

/// Objects from files, with their types.
pub struct Store {
    objects: Vec<StoredObject>,
}

/// One object of a [`Store`].
struct StoredObject {
    resource_type: ResourceType,
    document: Arc<Document>,
}

/// The objects of one type that a query is about. The fields are those of a `Query::List`.
#[derive(Clone, Copy)]
pub struct Collection<'a> {
    /// Such as `apps/v1`. Empty for any.
    pub api_version: &'a str,
    /// The plural or the kind.
    pub resource: &'a str,
    /// Empty for every namespace.
    pub namespace: &'a str,
}

impl Store {
    /// Keeps the objects. Of two with one type, namespace and name, the first counts.
    pub fn new(documents: Vec<Document>, types: &Types) -> Self {
        let mut seen = FxHashSet::default();
        let mut objects = Vec::new();
        for document in documents {
            let resource_type = types.of(document.value());
            let name = document.value().str_at(&["metadata", "name"]);
            let namespace = document.value().str_at(&["metadata", "namespace"]);
            let key = (resource_type.clone(), namespace.to_owned(), name.to_owned());
            if name.is_empty() || seen.insert(key) {
                objects.push(StoredObject {
                    resource_type,
                    document: Arc::new(document),
                });
            }
        }
        Store { objects }
    }

    /// Returns every object.
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.objects.iter().map(|object| &*object.document)
    }

    /// Finds the object of this name.
    pub fn get(&self, collection: Collection<'_>, name: &str) -> Option<Arc<Document>> {
        let mut candidates = self.select(collection);
        let found = candidates.find(|it| it.value().str_at(&["metadata", "name"]) == name)?;
        Some(Arc::clone(&found.document))
    }

    /// Lists the objects that a label selector and a field selector both match.
    pub fn list(&self, collection: Collection<'_>, labels: &str, fields: &str) -> Answer {
        let labels: Selector = labels.parse().map_err(rejected)?;
        let fields: FieldSelector = fields.parse().map_err(rejected)?;
        let mut items = Vec::new();
        for object in self.select(collection) {
            if labels.matches(object.value())
                && fields.matches(object.value(), &object.resource_type)
            {
                items.push(object.value());
            }
        }
        let arena = Arena::new();
        let list = arena.map(&[("items", arena.list(&items))]);
        Ok(Arc::new(Document::new(list)))
    }

    /// Answers a GET of an API path as a cluster with just these objects would. Returns `None` for
    /// a path that files cannot answer, such as `/version` or that of a subresource.
    pub fn answer_path(&self, address: &Address<'_>) -> Option<Answer> {
        let target = address.target.filter(|it| it.subresource.is_none())?;
        let api_version = target.api_version();
        let collection = Collection::at(&target, &api_version);
        let Some(name) = target.name else {
            let labels = address.label_selector().unwrap_or_default();
            let fields = address.field_selector().unwrap_or_default();
            return Some(self.list(collection, labels, fields));
        };
        let name = percent_decode_str(name).decode_utf8_lossy();
        let found = self.get(collection, &name);
        Some(found.ok_or_else(|| self.not_found(collection, &name)))
    }

    /// Whether there is any object of the collection's type, in whatever namespace.
    pub fn has_type(&self, collection: Collection<'_>) -> bool {
        self.of_type(collection).next().is_some()
    }

    /// Makes the error that an API server gives for an object that does not exist.
    pub fn not_found(&self, collection: Collection<'_>, name: &str) -> LookupError {
        let example = self.of_type(collection).next();
        let plural = example.map_or(collection.resource, |it| &it.resource_type.plural);
        LookupError::NotFound(format!("{plural} \"{name}\" not found"))
    }

    fn of_type(&self, collection: Collection<'_>) -> impl Iterator<Item = &StoredObject> {
        let Collection {
            api_version,
            resource,
            ..
        } = collection;
        self.objects.iter().filter(move |object| {
            let own = &object.resource_type;
            (own.plural == resource || own.kind == resource)
                && (api_version.is_empty() || object.value().str_at(&["apiVersion"]) == api_version)
        })
    }

    fn select(&self, collection: Collection<'_>) -> impl Iterator<Item = &StoredObject> {
        self.of_type(collection)
            .filter(move |object| object.is_in(collection.namespace))
    }
}

impl StoredObject {
    fn value(&self) -> Value<'_> {
        self.document.value()
    }

    /// Whether a query for `namespace` finds it. One that names no namespace is in all of them.
    fn is_in(&self, namespace: &str) -> bool {
        let own = self.value().str_at(&["metadata", "namespace"]);
        !self.resource_type.namespaced || namespace.is_empty() || own.is_empty() || own == namespace
    }
}

impl<'a> Collection<'a> {
    /// The collection that a path names. `api_version` is the path's, which the caller has to own.
    pub fn at(target: &ResourcePath<'a>, api_version: &'a str) -> Self {
        Collection {
            api_version,
            resource: target.plural,
            namespace: target.namespace.unwrap_or_default(),
        }
    }
}

fn rejected(error: impl ToString) -> LookupError {
    LookupError::Rejected(error.to_string())
}
