//! Reads the data of a GlobalContextEntry. Kyverno keeps that in its own memory, so we fetch what
//! the entry describes.

use std::sync::Arc;

use kyverno_engine::jmespath::Expression;
use kyverno_engine::{Arena, Document, Lookup, LookupError, Query, Value};

use super::{Answer, unavailable};
use crate::cluster::{Cluster, discovery_gap};

const GROUP: &str = "kyverno.io";
const KIND: &str = "GlobalContextEntry";

/// Returns the data of the entry `name`, or its `projection` unless that is empty.
pub fn read(lookup: &dyn Lookup, cluster: &Cluster, name: &str, projection: &str) -> Answer {
    let entry = entry(lookup, cluster, name)?;
    data_of(lookup, entry.value(), projection)
}

/// Fetches what a GlobalContextEntry describes, and applies its `projection` unless that is empty.
pub fn data_of(lookup: &dyn Lookup, entry: Value<'_>, projection: &str) -> Answer {
    let name = entry.str_at(&["metadata", "name"]);
    let spec = entry.at(&["spec"]);
    if projection.is_empty() {
        return match spec.get("kubernetesResource") {
            Some(resource) => objects(lookup, resource),
            None => api_call(lookup, spec.at(&["apiCall"])),
        };
    }
    let mut projections = spec.at(&["projections"]).items().iter();
    let Some(found) = projections.find(|candidate| candidate.str_at(&["name"]) == projection)
    else {
        return Err(LookupError::NotFound(format!(
            "{KIND} {name} has no projection {projection}"
        )));
    };
    let rejected = |error: String| {
        LookupError::Rejected(format!("projection {projection} of {KIND} {name}: {error}"))
    };
    let expression = Expression::compile(found.str_at(&["jmesPath"]))
        .map_err(|error| rejected(error.to_string()))?;
    let data = lookup.fetch(&Query::GlobalContext {
        name,
        projection: "",
    })?;
    let arena = Arena::new();
    let projected = expression
        .search(&arena, data.value())
        .map_err(|error| rejected(error.to_string()))?;
    Ok(Arc::new(Document::new(projected)))
}

/// Fetches the GlobalContextEntry itself.
fn entry(lookup: &dyn Lookup, cluster: &Cluster, name: &str) -> Answer {
    let catalog = cluster.catalog(|_, unavailable| unavailable.group == GROUP);
    let catalog = catalog.map_err(|failure| unavailable(discovery_gap(&failure)))?;
    let Some(served) = catalog.named(&format!("{GROUP}/{KIND}")).first().copied() else {
        return Err(unavailable(format!(
            "the policy reads {KIND} {name}, and this cluster does not serve that kind"
        )));
    };
    lookup.fetch(&Query::Get {
        api_version: &served.resource_type.api_version(),
        resource: KIND,
        namespace: "",
        name,
    })
}

/// Lists the objects that an entry's `kubernetesResource` names.
fn objects(lookup: &dyn Lookup, source: Value<'_>) -> Answer {
    let field = |name: &str| source.str_at(&[name]);
    let api_version = format!("{}/{}", field("group"), field("version"));
    let list = lookup.fetch(&Query::List {
        api_version: api_version.trim_start_matches('/'),
        resource: field("resource"),
        namespace: field("namespace"),
        selector: "",
    })?;
    Ok(Arc::new(Document::new(list.value().at(&["items"]))))
}

/// Makes the request that an entry's `apiCall` describes.
fn api_call(lookup: &dyn Lookup, call: Value<'_>) -> Answer {
    let data = call
        .at(&["data"])
        .items()
        .iter()
        .map(|pair| (pair.str_at(&["key"]), pair.at(&["value"])));
    let body = (call.str_at(&["method"]) == "POST")
        .then(|| Arena::new().map(&data.collect::<Vec<_>>()).to_string());
    let Some(service) = call.get("service") else {
        return lookup.fetch(&Query::Api {
            path: call.str_at(&["urlPath"]),
            body: body.as_deref(),
        });
    };
    let headers = service
        .at(&["headers"])
        .items()
        .iter()
        .map(|pair| (pair.str_at(&["key"]), pair.str_at(&["value"])));
    lookup.fetch(&Query::Http {
        url: service.str_at(&["url"]),
        headers: &headers.collect::<Vec<_>>(),
        body: body.as_deref(),
        ca_bundle: service.str_at(&["caBundle"]),
    })
}
