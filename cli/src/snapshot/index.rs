//! The index of a snapshot, which says what it holds and where.
//!
//! These types are the stored format: a change that older files do not fit needs a new version.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kyverno_engine::{Document, LookupError, Query, ResourceType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::file::Extent;
use crate::cluster::catalog::{Catalog, GroupVersion, Served, Traits};
use crate::cluster::kyverno::InstalledKyverno;
use crate::cluster::{FilterArgs, Installed};
use crate::lookup::owners::Controller;
use crate::model::coverage::{Gap, Scope};
use crate::model::finding::Owner;

/// Everything in a snapshot but its objects and the answers to lookups, with where those are.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    /// When the snapshot was taken, in RFC 3339.
    pub taken: String,
    pub filters: Filters,
    /// The names of the policies that it was taken for.
    pub policies: BTreeSet<String>,
    /// Whether the data of Secrets was saved.
    pub secret_data: bool,
    pub discovery: Discovery,
    /// Every namespace of the cluster, if they could be listed.
    pub namespaces: Option<Vec<String>>,
    /// The cluster's own policies and exceptions. `None` if nothing asked for them.
    pub installed: Option<Policies>,
    /// The Kyverno that ran in the cluster, if that could be read. Version 1 lacks this.
    pub kyverno: Option<InstalledKyverno>,
    /// The release that `--compat` chose when the snapshot was taken. Version 1 lacks this.
    pub compat: Option<String>,
    /// The saved objects of each type, by [`type_key`].
    pub objects: BTreeMap<String, Objects>,
    /// The answers to the policies' lookups, by [`query_key`].
    pub lookups: BTreeMap<String, Answer>,
    /// The controller of each owner of a saved object, by [`owner_key`].
    pub owners: BTreeMap<String, StoredOwner>,
    /// What could not be listed.
    pub gaps: Vec<StoredGap>,
}

/// The filter flags that the snapshot was taken with, as they were given.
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
    // Version 1 lacks the fields below.
    #[serde(default)]
    pub exclude_kind: Vec<String>,
    pub field_selector: Option<String>,
    #[serde(default)]
    pub active_only: bool,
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
            exclude_kind: args.exclude_kind.clone(),
            field_selector: args.fields().map(|fields| fields.as_str().to_owned()),
            active_only: args.active_only,
        }
    }

    /// Parses the flags. Returns `None` if a value is not one that its flag takes.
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
            exclude_kind: self.exclude_kind.clone(),
            field_selector: self
                .field_selector
                .as_deref()
                .map(str::parse)
                .transpose()
                .ok()?,
            active_only: self.active_only,
        })
    }

    /// Writes the flags as on a command line, each after a space: ` -n prod --kind Pod`.
    pub fn describe(&self) -> String {
        let valued = [
            ("-n", self.namespace.as_slice()),
            ("--exclude-namespace", &self.exclude_namespace),
            ("--kind", &self.kind),
            ("--exclude-kind", &self.exclude_kind),
            ("-r", &self.resource),
            ("-l", &self.selector),
            ("--field-selector", self.field_selector.as_slice()),
            ("--shard", self.shard.as_slice()),
        ];
        let mut text = String::new();
        for (flag, values) in valued {
            for value in values {
                text += &format!(" {flag} {value}");
            }
        }
        if self.all_namespaces {
            text += " -A";
        }
        if self.cluster_wide_resources {
            text += " --cluster-wide-resources";
        }
        if self.active_only {
            text += " --active-only";
        }
        text
    }
}

/// The stored form of a [`Catalog`].
#[derive(Default, Serialize, Deserialize)]
pub struct Discovery {
    served: Vec<StoredType>,
    /// The group and version of each API that the server could not describe.
    unavailable: Vec<(String, String)>,
}

/// The stored form of a [`Served`].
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

impl StoredType {
    fn new(served: &Served) -> Self {
        let resource_type = &served.resource_type;
        let traits = served.traits.clone();
        StoredType {
            api_version: resource_type.api_version(),
            kind: resource_type.kind.clone(),
            plural: resource_type.plural.clone(),
            singular: served.singular.clone(),
            namespaced: resource_type.namespaced,
            verbs: traits.verbs,
            short_names: traits.short_names,
            categories: traits.categories,
        }
    }
}

impl Discovery {
    pub fn new(catalog: &Catalog) -> Self {
        let unavailable = catalog
            .unavailable
            .iter()
            .map(|group| (group.group.clone(), group.version.clone()));
        Discovery {
            served: catalog.served.iter().map(StoredType::new).collect(),
            unavailable: unavailable.collect(),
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

/// The policies, bindings and exceptions that were installed in the cluster.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policies {
    /// Whether only exceptions were asked for.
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
    /// The namespaces in which the type was listed. The empty name stands for all of them.
    pub listed: BTreeSet<String>,
    /// The parts of the file in the server's order, each with the one namespace that its objects
    /// are in.
    pub parts: Vec<(String, Extent)>,
}

impl Objects {
    /// Whether the type was listed across all namespaces, and not one at a time.
    pub fn was_listed_everywhere(&self) -> bool {
        self.listed.contains("")
    }
}

/// Returns the name under which the objects of a type are stored: `apiVersion/plural`.
pub fn type_key(resource_type: &ResourceType) -> String {
    format!("{}/{}", resource_type.api_version(), resource_type.plural)
}

/// The recorded outcome of one lookup: where its document is, or the text of its error.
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

/// Returns the name under which a query's answer is stored, or `None` for a kind of query that
/// cannot be stored.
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
        } => json!(["http", hash_of(&json!([url, headers, body]))]),
        Query::Image { reference } => json!(["image", reference]),
        // One policy may be refused what another, with its own login, is told.
        Query::ImageWithAccess {
            reference, access, ..
        } => json!(["image", reference, access]),
        Query::ImageDigest {
            reference, access, ..
        } => json!(["imageDigest", reference, access]),
        Query::ImageSignatures {
            image,
            attestation,
            check,
            ..
        } => json!([
            "imageSignatures",
            image,
            attestation,
            hash_of(&json!(check))
        ]),
        Query::Signature {
            message,
            signatures,
            key,
            hash,
            ..
        } => json!([
            "signature",
            hash_of(&json!([message, signatures, key, hash]))
        ]),
        _ => return None,
    };
    Some(key.to_string())
}

fn hash_of(value: &serde_json::Value) -> String {
    hex::encode(Sha256::digest(value.to_string()))
}

/// What was learnt about one owner: its own controller, that it no longer exists, or why it could
/// not be read.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StoredOwner {
    Controller(Controller),
    Missing,
    Unknown(StoredGap),
}

/// Returns the name under which an owner is stored: `namespace/kind/name`.
pub fn owner_key(owner: Owner<'_>, namespace: &str) -> String {
    format!("{namespace}/{}/{}", owner.qualified_kind(), owner.name)
}

/// The stored form of a [`Gap`].
#[derive(Serialize, Deserialize)]
pub struct StoredGap {
    cause: String,
    remedy: String,
    /// The kind that the gap is limited to. In the file, empty stands for all.
    kind: String,
    /// The namespace that the gap is limited to. In the file, empty stands for all.
    namespace: String,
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

    /// Whether the gap is limited to no kind and no namespace.
    pub fn affects_every_list(&self) -> bool {
        self.kind.is_empty() && self.namespace.is_empty()
    }

    /// Whether the gap may have hidden objects of `kind` in `namespace`, or with `None` anywhere.
    pub fn affects(&self, kind: &str, namespace: Option<&str>) -> bool {
        let has_kind = self.kind.is_empty() || self.kind == kind;
        let has_namespace =
            self.namespace.is_empty() || namespace.is_none_or(|name| name == self.namespace);
        has_kind && has_namespace
    }

    pub fn gap(&self) -> Gap {
        Gap::new(&self.cause, &self.remedy).within(&self.kind, &self.namespace)
    }
}
