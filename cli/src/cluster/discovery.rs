//! Asks the server which types it has.

use std::sync::Arc;

use futures::future::{join_all, try_join};
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    APIGroup, APIGroupList, APIResource, APIResourceList, APIVersions,
};
use kube::core::discovery::v2::{
    ACCEPT_AGGREGATED_DISCOVERY_V2, APIGroupDiscovery, APIGroupDiscoveryList, APIResourceDiscovery,
};
use kyverno_engine::ResourceType;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{Mutex, OnceCell};

use super::api::address;
use super::api::client::{Body, Call, Client};
use super::api::failure::Failure;
use super::catalog::{Catalog, GroupVersion, Served, Traits};

/// Tries of a group before we know that it matters. A broken metrics server should not slow every scan.
const BRIEF_ATTEMPTS: u32 = 4;

/// Finds out once what a server serves, and remembers it.
pub struct Discovery {
    client: Client,
    known: OnceCell<Result<Mutex<Known>, Failure>>,
}

struct Known {
    catalog: Arc<Catalog>,
    /// The unavailable groups that have had their second chance.
    retried: Vec<GroupVersion>,
}

/// What `/api` or `/apis` answers.
enum Index {
    /// Every group with all its types.
    Aggregated(Vec<APIGroupDiscovery>),
    /// Only the groups' names, from an older server. A group's preferred version comes first.
    Names(Vec<GroupVersion>),
}

impl Discovery {
    pub fn new(client: Client) -> Self {
        Discovery {
            client,
            known: OnceCell::new(),
        }
    }

    /// Returns the catalog. Each unavailable group that `matters` is first asked once more, for as
    /// long as `--retry-timeout` allows.
    pub async fn catalog(
        &self,
        matters: impl Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure> {
        let known = self.known.get_or_init(|| discover(&self.client)).await;
        let mut known = known.as_ref().map_err(Failure::clone)?.lock().await;
        let Known { catalog, retried } = &mut *known;
        let mut wanted = catalog.unavailable.clone();
        wanted.retain(|group| !retried.contains(group) && matters(catalog, group));
        if !wanted.is_empty() {
            retried.extend_from_slice(&wanted);
            let catalog = Arc::make_mut(catalog);
            catalog.unavailable.retain(|group| !wanted.contains(group));
            describe_groups(&self.client, wanted, None, catalog).await;
        }
        Ok(Arc::clone(catalog))
    }
}

async fn discover(client: &Client) -> Result<Mutex<Known>, Failure> {
    let (core, others) = try_join(index(client, "/api"), index(client, "/apis")).await?;
    let mut catalog = Catalog::default();
    let mut undescribed = Vec::new();
    for index in [core, others] {
        match index {
            Index::Names(groups) => undescribed.extend(groups),
            Index::Aggregated(groups) => {
                for group in groups {
                    add_group(group, &mut catalog);
                }
            }
        }
    }
    describe_groups(client, undescribed, Some(BRIEF_ATTEMPTS), &mut catalog).await;
    Ok(Mutex::new(Known {
        catalog: Arc::new(catalog),
        retried: Vec::new(),
    }))
}

async fn index(client: &Client, path: &str) -> Result<Index, Failure> {
    let call = Call {
        accept: ACCEPT_AGGREGATED_DISCOVERY_V2,
        ..Call::get(path)
    };
    client.send(&call, read_index).await
}

/// Reads an index by its `kind`. Other JSON must not pass for a cluster that serves nothing.
fn read_index(body: Body) -> Result<Index, Failure> {
    let mut json: Value = body.json()?;
    remove_nulls(&mut json);
    match json["kind"].as_str() {
        Some("APIGroupDiscoveryList") => {
            let list: APIGroupDiscoveryList = typed(json)?;
            Ok(Index::Aggregated(list.items))
        }
        Some("APIGroupList") => {
            let list: APIGroupList = typed(json)?;
            let versions = list.groups.into_iter().flat_map(versions_by_preference);
            Ok(Index::Names(versions.collect()))
        }
        Some("APIVersions") => {
            let core: APIVersions = typed(json)?;
            let versions = core.versions.iter().map(|name| GroupVersion::new("", name));
            Ok(Index::Names(versions.collect()))
        }
        _ => Err(Failure::Malformed),
    }
}

fn typed<T: DeserializeOwned>(json: Value) -> Result<T, Failure> {
    serde_json::from_value(json).map_err(|_| Failure::Malformed)
}

/// Go writes an empty list as null, such as the verbs of a type that has only subresources.
/// kube's types take a missing list, but not that.
fn remove_nulls(json: &mut Value) {
    match json {
        Value::Array(items) => {
            for item in items {
                remove_nulls(item);
            }
        }
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                remove_nulls(field);
            }
        }
        _ => {}
    }
}

fn versions_by_preference(mut group: APIGroup) -> Vec<GroupVersion> {
    let preferred = group.preferred_version.unwrap_or_default().version;
    group
        .versions
        .sort_by_key(|listed| listed.version != preferred);
    let versions = group.versions.iter();
    versions
        .map(|listed| GroupVersion::new(&group.name, &listed.version))
        .collect()
}

/// Adds one group of aggregated discovery. A stale version is one that the server cannot reach.
fn add_group(group: APIGroupDiscovery, catalog: &mut Catalog) {
    let name = group.metadata.unwrap_or_default().name.unwrap_or_default();
    for version in group.versions {
        let group = GroupVersion::new(&name, &version.version.unwrap_or_default());
        if version.freshness.as_deref() == Some("Stale") {
            catalog.unavailable.push(group);
            continue;
        }
        for resource in version.resources {
            catalog.served.push(served(&group, unaggregated(resource)));
        }
    }
}

/// Puts what aggregated discovery says of a type in the words of the older kind.
fn unaggregated(resource: APIResourceDiscovery) -> APIResource {
    let kind = resource.response_kind.and_then(|response| response.kind);
    APIResource {
        name: resource.resource.unwrap_or_default(),
        kind: kind.unwrap_or_default(),
        namespaced: resource.scope.as_deref() == Some("Namespaced"),
        singular_name: resource.singular_resource.unwrap_or_default(),
        verbs: resource.verbs,
        short_names: Some(resource.short_names),
        categories: Some(resource.categories),
        ..APIResource::default()
    }
}

fn served(group: &GroupVersion, resource: APIResource) -> Served {
    let resource_type = ResourceType::new(
        &group.to_string(),
        &resource.kind,
        &resource.name,
        resource.namespaced,
    );
    Served {
        resource_type: Arc::new(resource_type),
        singular: resource.singular_name,
        traits: Traits {
            verbs: Some(resource.verbs),
            short_names: resource.short_names,
            categories: resource.categories,
        },
    }
}

/// Adds the types of `groups`, with one request for each. A group that fails is unavailable.
async fn describe_groups(
    client: &Client,
    groups: Vec<GroupVersion>,
    attempts: Option<u32>,
    catalog: &mut Catalog,
) {
    let requests = groups.iter().map(|group| describe(client, group, attempts));
    let answers = join_all(requests).await;
    for (group, answer) in groups.into_iter().zip(answers) {
        match answer {
            Ok(mut list) => {
                // Subresources are named as in `pods/log`.
                list.resources.retain(|listed| !listed.name.contains('/'));
                for resource in list.resources {
                    catalog.served.push(served(&group, resource));
                }
            }
            // The group was removed after the index was made.
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {}
            Err(_) => catalog.unavailable.push(group),
        }
    }
}

async fn describe(
    client: &Client,
    group: &GroupVersion,
    attempts: Option<u32>,
) -> Result<APIResourceList, Failure> {
    let call = Call {
        attempts,
        ..Call::get(address::root(&group.group, &group.version))
    };
    client.send(&call, read_resources).await
}

/// Reads a group's types. Every field of the list is optional, so `{}` would pass for an empty one.
fn read_resources(body: Body) -> Result<APIResourceList, Failure> {
    let json: Value = body.json()?;
    if json.get("resources").is_none() {
        return Err(Failure::Malformed);
    }
    typed(json)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_null_list_in_one_type_does_not_spoil_the_index() {
        let index = r#"{"kind": "APIGroupDiscoveryList", "items": [{"versions": [
            {"version": "v1", "resources": [{"resource": "logs", "verbs": null}]}]}]}"#;
        let body = Body {
            bytes: index.into(),
            gzip: false,
        };
        assert!(matches!(read_index(body), Ok(Index::Aggregated(groups)) if groups.len() == 1));
    }
}
