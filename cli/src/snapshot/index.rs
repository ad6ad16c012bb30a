//! What a snapshot holds, and where. These types are the stored format: a change needs a new version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kyverno_engine::{Document, LookupError, Query, ResourceType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::file::Extent;
use crate::cluster::catalog::{Catalog, GroupVersion, Served, Traits};
use crate::cluster::{FilterArgs, Installed};
use crate::lookup::owners::Controller;
use crate::model::coverage::{Gap, Scope};
use crate::model::finding::Owner;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    /// In RFC 3339.
    pub taken: String,
    pub filters: Filters,
    /// The names of the policies that it was taken for.
    pub policies: BTreeSet<String>,
    pub secret_data: bool,
    pub discovery: Discovery,
    /// Every namespace of the cluster, if they could be listed.
    pub namespaces: Option<Vec<String>>,
    /// `None` if nothing asked for them.
    pub installed: Option<Policies>,
    /// By `apiVersion/plural`.
    pub objects: BTreeMap<String, Objects>,
    /// By [`query_key`].
    pub lookups: BTreeMap<String, Answer>,
    /// By [`owner_key`].
    pub owners: BTreeMap<String, StoredOwner>,
    pub gaps: Vec<StoredGap>,
}

/// The flags, as they were given.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Filters {
    pub namespace: Vec<String>,
    pub all_namespaces: bool,
    pub exclude_namespace: Vec<String>,
    pub cluster_wide_resources: bool,
    pub kind: Vec<String>,
    pub resource: Vec<String>,
    pub selector: Vec<String>,
    pub shard: Option<String>,
    pub exception_namespace: Vec<String>,
}

impl Filters {
    pub fn new(args: &FilterArgs, names: &[String], exception_namespace: &[String]) -> Self {
        Filters {
            namespace: args.namespace.clone(),
            all_namespaces: args.all_namespaces,
            exclude_namespace: args.exclude_namespace.clone(),
            cluster_wide_resources: args.cluster_wide_resources,
            kind: args.kind.clone(),
            resource: names.to_vec(),
            selector: args
                .selector
                .iter()
                .map(|selector| selector.as_str().to_owned())
                .collect(),
            shard: args.shard.map(|shard| shard.to_string()),
            exception_namespace: exception_namespace.to_vec(),
        }
    }

    /// `None` if a value is not one that the flag takes.
    pub fn args(&self) -> Option<FilterArgs> {
        Some(FilterArgs {
            namespace: self.namespace.clone(),
            all_namespaces: self.all_namespaces,
            exclude_namespace: self.exclude_namespace.clone(),
            cluster_wide_resources: self.cluster_wide_resources,
            kind: self.kind.clone(),
            selector: self
                .selector
                .iter()
                .map(|text| text.parse().ok())
                .collect::<Option<_>>()?,
            shard: self.shard.as_deref().map(str::parse).transpose().ok()?,
        })
    }

    /// Such as ` -n prod --kind Pod`.
    pub fn describe(&self) -> String {
        let valued = [
            ("-n", self.namespace.as_slice()),
            ("--exclude-namespace", &self.exclude_namespace),
            ("--kind", &self.kind),
            ("-r", &self.resource),
            ("-l", &self.selector),
            ("--shard", self.shard.as_slice()),
        ];
        let flags = valued
            .into_iter()
            .flat_map(|(flag, values)| values.iter().map(move |value| format!(" {flag} {value}")));
        let switches = [
            (self.all_namespaces, " -A"),
            (self.cluster_wide_resources, " --cluster-wide-resources"),
        ];
        flags
            .chain(
                switches
                    .into_iter()
                    .filter(|(is_on, _)| *is_on)
                    .map(|(_, flag)| flag.to_owned()),
            )
            .collect()
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Discovery {
    served: Vec<StoredType>,
    /// Each as a group and a version.
    unavailable: Vec<(String, String)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredType {
    api_version: String,
    kind: String,
    plural: String,
    singular: String,
    namespaced: bool,
    verbs: Option<Vec<String>>,
    short_names: Option<Vec<String>>,
    categories: Option<Vec<String>>,
}

impl Discovery {
    pub fn new(catalog: &Catalog) -> Self {
        let store = |Served {
                         resource_type,
                         singular,
                         traits,
                     }| {
            let ResourceType {
                kind,
                plural,
                namespaced,
                ..
            } = ResourceType::clone(&resource_type);
            let (
                api_version,
                Traits {
                    verbs,
                    short_names,
                    categories,
                },
            ) = (resource_type.api_version(), traits);
            StoredType {
                api_version,
                kind,
                plural,
                singular,
                namespaced,
                verbs,
                short_names,
                categories,
            }
        };
        let Catalog {
            served,
            unavailable,
        } = catalog.clone();
        Discovery {
            served: served.into_iter().map(store).collect(),
            unavailable: unavailable
                .into_iter()
                .map(|GroupVersion { group, version }| (group, version))
                .collect(),
        }
    }

    pub fn into_catalog(self) -> Catalog {
        let served = self.served.into_iter().map(|stored| Served {
            resource_type: Arc::new(ResourceType::new(
                &stored.api_version,
                &stored.kind,
                &stored.plural,
                stored.namespaced,
            )),
            singular: stored.singular,
            traits: Traits {
                verbs: stored.verbs,
                short_names: stored.short_names,
                categories: stored.categories,
            },
        });
        let unavailable = self
            .unavailable
            .into_iter()
            .map(|(group, version)| GroupVersion { group, version });
        Catalog {
            served: served.collect(),
            unavailable: unavailable.collect(),
        }
    }
}

/// What was installed in the cluster.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policies {
    pub exceptions_only: bool,
    pub documents: Vec<Document>,
    pub gaps: Vec<StoredGap>,
}

impl Policies {
    pub fn new(installed: &Installed, exceptions_only: bool) -> Self {
        let gaps = installed.gaps.iter().map(StoredGap::new).collect();
        Policies {
            exceptions_only,
            documents: installed.documents.clone(),
            gaps,
        }
    }
}

/// The objects of one type.
#[derive(Default, Serialize, Deserialize)]
pub struct Objects {
    /// The namespaces in which it was listed. The empty one is everywhere.
    pub listed: BTreeSet<String>,
    /// In the server's order, each with the one namespace that its objects are in.
    pub parts: Vec<(String, Extent)>,
}

pub fn type_key(resource_type: &ResourceType) -> String {
    format!("{}/{}", resource_type.api_version(), resource_type.plural)
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Answer {
    Found(Extent),
    NotFound(String),
    Rejected(String),
    Unavailable(String),
}

impl From<&LookupError> for Answer {
    fn from(error: &LookupError) -> Self {
        match error {
            LookupError::NotFound(text) => Answer::NotFound(text.clone()),
            LookupError::Rejected(text) => Answer::Rejected(text.clone()),
            other => Answer::Unavailable(other.to_string()),
        }
    }
}

/// The name under which an answer is stored. `None` for a query that cannot be.
pub fn query_key(query: &Query<'_>) -> Option<String> {
    let key = match *query {
        Query::Get {
            api_version,
            resource,
            namespace,
            name,
        } => json!(["get", api_version, resource, namespace, name]),
        Query::List {
            api_version,
            resource,
            namespace,
            selector,
        } => {
            json!(["list", api_version, resource, namespace, selector])
        }
        Query::Api { path, body } => json!(["api", path, body]),
        Query::GlobalContext { name, projection } => json!(["globalContext", name, projection]),
        // A URL or a header may hold credentials.
        Query::Http {
            url, headers, body, ..
        } => {
            json!([
                "http",
                hex::encode(Sha256::digest(json!([url, headers, body]).to_string()))
            ])
        }
        Query::Image { reference } => json!(["image", reference]),
        _ => return None,
    };
    Some(key.to_string())
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredOwner {
    Controller(Controller),
    Missing,
    Unknown(StoredGap),
}

pub fn owner_key(owner: Owner<'_>, namespace: &str) -> String {
    format!("{namespace}/{}/{}", owner.qualified_kind(), owner.name)
}

#[derive(Serialize, Deserialize)]
pub struct StoredGap {
    cause: String,
    remedy: String,
    /// With the namespace, what it is limited to. Empty for all.
    pub kind: String,
    pub namespace: String,
}

impl StoredGap {
    pub fn new(gap: &Gap) -> Self {
        let Scope {
            kind, namespace, ..
        } = Scope::clone(&gap.scope);
        StoredGap {
            cause: gap.cause.clone(),
            remedy: gap.remedy.clone(),
            kind,
            namespace,
        }
    }

    pub fn gap(&self) -> Gap {
        Gap::new(&self.cause, &self.remedy).within(&self.kind, &self.namespace)
    }
}
