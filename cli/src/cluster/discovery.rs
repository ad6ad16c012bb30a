//! Asking the server which types it has.

use std::sync::Arc;

use futures::future::{join_all, try_join};
use http::StatusCode;
use kyverno_engine::ResourceType;
use serde::Deserialize;
use tokio::sync::{Mutex, OnceCell};

use super::api::address;
use super::api::client::{Call, Client};
use super::api::failure::Failure;
use super::api::retry::ATTEMPTS;
use super::catalog::{Catalog, GroupVersion, Served, Traits};

/// A server without aggregated discovery picks the last of these.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

/// Tries of a group before we know that it matters. A broken metrics server should not slow every scan.
const BRIEF_ATTEMPTS: u32 = 4;

pub struct Discovery {
    client: Client,
    known: OnceCell<Result<Mutex<Known>, Failure>>,
}

struct Known {
    catalog: Arc<Catalog>,
    /// Unavailable groups that have had their second chance.
    retried: Vec<GroupVersion>,
}

impl Discovery {
    pub fn new(client: Client) -> Self {
        Discovery {
            client,
            known: OnceCell::new(),
        }
    }

    pub async fn catalog(&self) -> Result<Arc<Catalog>, Failure> {
        self.recovered(|_, _| false).await
    }

    /// The catalog, after a patient try at each unavailable group that `matters`.
    pub async fn recovered(
        &self,
        matters: impl Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure> {
        let discovered = self.known.get_or_init(|| async {
            Ok(Mutex::new(Known {
                catalog: Arc::new(discover(&self.client).await?),
                retried: Vec::new(),
            }))
        });
        let mut known = discovered
            .await
            .as_ref()
            .map_err(Clone::clone)?
            .lock()
            .await;
        let Known { catalog, retried } = &mut *known;
        let wanted = catalog
            .unavailable
            .iter()
            .filter(|group| !retried.contains(group) && matters(catalog, group));
        let wanted: Vec<_> = wanted.cloned().collect();
        if !wanted.is_empty() {
            retried.extend_from_slice(&wanted);
            let catalog = Arc::make_mut(catalog);
            catalog.unavailable.retain(|group| !wanted.contains(group));
            describe_groups(&self.client, wanted, ATTEMPTS, catalog).await;
        }
        Ok(Arc::clone(catalog))
    }
}

async fn discover(client: &Client) -> Result<Catalog, Failure> {
    let index = async |path: &str| {
        client
            .send(
                &Call {
                    accept: AGGREGATED,
                    ..Call::get(path)
                },
                |body| body.json::<Index>()?.checked(),
            )
            .await
    };
    let (core, groups) = try_join(index("/api"), index("/apis")).await?;
    let mut catalog = Catalog::default();
    let mut undescribed = Vec::new();
    for index in [core, groups] {
        undescribed.extend(index.versions.into_iter().map(|version| GroupVersion {
            group: String::new(),
            version,
        }));
        undescribed.extend(index.groups.into_iter().flat_map(Group::versions));
        index
            .items
            .into_iter()
            .for_each(|group| group.add_to(&mut catalog));
    }
    describe_groups(client, undescribed, BRIEF_ATTEMPTS, &mut catalog).await;
    Ok(catalog)
}

/// Discovery the old way, with a request for each version of each group.
async fn describe_groups(
    client: &Client,
    groups: Vec<GroupVersion>,
    attempts: u32,
    catalog: &mut Catalog,
) {
    let answers = join_all(
        groups
            .iter()
            .map(|GroupVersion { group, version }| async move {
                client
                    .send(
                        &Call {
                            attempts,
                            ..Call::get(address::root(group, version))
                        },
                        |body| body.json(),
                    )
                    .await
            }),
    );
    for (answer, group) in answers.await.into_iter().zip(&groups) {
        match answer {
            Ok(ResourceList { resources }) => {
                let whole = resources
                    .into_iter()
                    .filter(|resource| !resource.name.contains('/'));
                catalog
                    .served
                    .extend(whole.map(|resource| resource.served(group)));
            }
            // The group was removed after the index was made.
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {}
            Err(_) => catalog.unavailable.push(group.clone()),
        }
    }
}

/// `/api` or `/apis`, in either form.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Index {
    items: Vec<AggregatedGroup>,
    versions: Vec<String>,
    groups: Vec<Group>,
    kind: String,
}

impl Index {
    /// Any JSON object reads as an empty index, and would pass for a cluster that serves nothing.
    fn checked(self) -> Result<Self, Failure> {
        let known = matches!(
            self.kind.as_str(),
            "APIGroupDiscoveryList" | "APIGroupList" | "APIVersions"
        );
        if known {
            Ok(self)
        } else {
            Err(Failure::Malformed)
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AggregatedGroup {
    metadata: Name,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Version {
    version: String,
    freshness: String,
    resources: Vec<AggregatedResource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AggregatedResource {
    resource: String,
    response_kind: Option<Kind>,
    scope: String,
    singular_resource: String,
    #[serde(flatten)]
    traits: Traits,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kind {
    kind: String,
}

impl AggregatedGroup {
    fn add_to(self, catalog: &mut Catalog) {
        for Version {
            version,
            freshness,
            resources,
        } in self.versions
        {
            let group = GroupVersion {
                group: self.metadata.name.clone(),
                version,
            };
            if freshness == "Stale" {
                catalog.unavailable.push(group);
                continue;
            }
            for AggregatedResource {
                resource: name,
                response_kind,
                scope,
                singular_resource,
                traits,
            } in resources
            {
                let (kind, namespaced) = (
                    response_kind.unwrap_or_default().kind,
                    scope == "Namespaced",
                );
                let resource = Resource {
                    name,
                    kind,
                    namespaced,
                    singular_name: singular_resource,
                    traits,
                };
                catalog.served.push(resource.served(&group));
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    name: String,
    versions: Vec<Version>,
    preferred_version: Version,
}

impl Group {
    fn versions(mut self) -> impl Iterator<Item = GroupVersion> {
        self.versions
            .sort_by_key(|listed| listed.version != self.preferred_version.version);
        self.versions.into_iter().map(move |listed| GroupVersion {
            group: self.name.clone(),
            version: listed.version,
        })
    }
}

#[derive(Deserialize)]
struct ResourceList {
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Resource {
    name: String,
    kind: String,
    namespaced: bool,
    singular_name: String,
    #[serde(flatten)]
    traits: Traits,
}

impl Resource {
    fn served(self, group: &GroupVersion) -> Served {
        let resource_type = Arc::new(ResourceType::new(
            &group.to_string(),
            &self.kind,
            &self.name,
            self.namespaced,
        ));
        Served {
            resource_type,
            singular: self.singular_name,
            traits: self.traits,
        }
    }
}
