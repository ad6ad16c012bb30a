//! A few ConfigMaps, for the rules that read other objects.

use std::sync::Arc;

use crate::{Arena, Document, Lookup, LookupError, Query, Value};

const CONFIG_MAPS: &str = "
- {apiVersion: v1, kind: ConfigMap, metadata: {name: one, namespace: shop, labels: {app: web}}, data: {k: a}}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: two, namespace: shop}, data: {k: b}}
- {apiVersion: v1, kind: ConfigMap, data: {k: c},
   metadata: {name: one, namespace: base, uid: u, resourceVersion: '7', ownerReferences: [{name: o}]}}";

/// With an error, it gives that for every query.
pub(super) struct Store(pub(super) Option<LookupError>);

impl Lookup for Store {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        self.0.clone().map_or(Ok(()), Err)?;
        let all = Document::from_yaml(CONFIG_MAPS).unwrap();
        let arena = Arena::new();
        let has = |object: &Value<'_>, key, value: &str| {
            value.is_empty() || object.str_at(&["metadata", key]) == value
        };
        let mut objects = all.value().items().iter().copied();
        let answer = match *query {
            Query::Get {
                resource: "ConfigMap",
                namespace,
                name,
                ..
            } => objects
                .find(|object| has(object, "namespace", namespace) && has(object, "name", name))
                .ok_or_else(|| LookupError::NotFound("not found".into()))?,
            Query::List {
                resource: "ConfigMap",
                namespace,
                selector,
                ..
            } => {
                let is_selected = |object: &Value<'_>| {
                    selector.split_once('=').is_none_or(|(key, value)| {
                        object.str_at(&["metadata", "labels", key]) == value
                    })
                };
                let items: Vec<_> = objects
                    .filter(|object| has(object, "namespace", namespace) && is_selected(object))
                    .collect();
                arena.map(&[("items", arena.list(&items))])
            }
            _ => panic!("{query:?}"),
        };
        Ok(Arc::new(Document::new(answer)))
    }
}
