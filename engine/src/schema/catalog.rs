//! Finds the schema of a kind: in a cluster's OpenAPI, in a CRD, or in the built-in table.

use std::sync::LazyLock;

use super::Schema;
use crate::{Document, ResourceType, Value, split_api_version};

/// An OpenAPI document of Kubernetes' own kinds, with the `resources` that serve them and the
/// `version` of Kubernetes. `scripts/schemas` makes it.
pub(super) fn built_in() -> Value<'static> {
    static TABLE: LazyLock<Option<Document>> = LazyLock::new(|| {
        Document::build(|arena| Value::from_json(arena, include_str!("kubernetes.json"))).ok()
    });
    TABLE.as_ref().map_or(Value::Null, Document::value)
}

/// The version of Kubernetes that the built-in table describes, such as `1.34`.
pub(crate) fn built_in_version() -> &'static str {
    built_in().str_at(&["version"])
}

/// One row of the table's `resources`.
struct Resource {
    api_version: &'static str,
    /// The plural, and for a subresource a slash and its name.
    name: &'static str,
    /// The kind of the objects that a request for it carries.
    kind: &'static str,
    namespaced: bool,
}

fn built_in_resources() -> impl Iterator<Item = Resource> {
    let rows = built_in().at(&["resources"]).items().iter();
    rows.filter_map(|row| match *row.items() {
        [
            Value::Str(api_version),
            Value::Str(name),
            Value::Str(kind),
            Value::Bool(namespaced),
        ] => Some(Resource {
            api_version,
            name,
            kind,
            namespaced,
        }),
        _ => None,
    })
}

/// The schemas of kinds. The default has Kubernetes' own, and whatever is added outranks those.
#[derive(Debug, Default)]
pub struct Schemas {
    openapi: Vec<Document>,
    crds: Vec<Document>,
}

impl Schemas {
    /// Adds the kinds of an OpenAPI v3 document, such as a cluster's `/openapi/v3/apis/apps/v1`.
    pub fn add_openapi(&mut self, document: Document) {
        self.openapi.push(document);
    }

    /// Adds the kind that a CustomResourceDefinition defines. It outranks a cluster's.
    pub fn add_crd(&mut self, definition: Value<'_>) {
        self.crds.push(Document::new(definition));
    }

    /// Returns the schema of a kind, if it is known.
    pub fn of(&self, api_version: &str, kind: &str) -> Option<Schema<'_>> {
        let mut crds = self.crds.iter().map(Document::value);
        let mut documents = self.openapi.iter().map(Document::value);
        crds.find_map(|crd| find_in_crd(crd, api_version, kind))
            .or_else(|| documents.find_map(|found| find_in_openapi(found, api_version, kind)))
            .or_else(|| Schema::built_in(api_version, kind))
    }

    /// Returns the schema of the object that a request for a subresource of `parent` carries.
    pub(crate) fn of_subresource(
        &self,
        parent: &ResourceType,
        subresource: &str,
    ) -> Option<Schema<'_>> {
        let name = format!("{}/{subresource}", parent.plural);
        let row = built_in_resources().find(|row| row.name == name);
        match (subresource, row) {
            ("scale", _) => self.of("autoscaling/v1", "Scale"),
            ("eviction", _) => self.of("policy/v1", "Eviction"),
            ("token", _) => self.of("authentication.k8s.io/v1", "TokenRequest"),
            (_, Some(row)) => self.of(row.api_version, row.kind),
            (_, None) => self.of(&parent.api_version(), &parent.kind),
        }
    }

    /// Kubernetes' own types, without their subresources.
    pub(crate) fn built_in_types() -> Vec<ResourceType> {
        let whole = built_in_resources().filter(|row| !row.name.contains('/'));
        whole
            .map(|row| ResourceType::new(row.api_version, row.kind, row.name, row.namespaced))
            .collect()
    }
}

impl ResourceType {
    /// Returns the type of each version that a CustomResourceDefinition defines.
    pub fn defined_by(definition: Value<'_>) -> Vec<Self> {
        let spec = definition.at(&["spec"]);
        let kind = spec.str_at(&["names", "kind"]);
        let plural = spec.str_at(&["names", "plural"]);
        let namespaced = spec.str_at(&["scope"]) != "Cluster";
        let mut types = Vec::new();
        for version in spec.at(&["versions"]).items() {
            let api_version = format!("{}/{}", spec.str_at(&["group"]), version.str_at(&["name"]));
            types.push(ResourceType::new(&api_version, kind, plural, namespaced));
        }
        types
    }
}

/// Finds a kind among the definitions of an OpenAPI document.
pub(super) fn find_in_openapi<'a>(
    document: Value<'a>,
    api_version: &str,
    kind: &str,
) -> Option<Schema<'a>> {
    let (group, version) = split_api_version(api_version);
    let is_wanted = |served: &Value<'_>| {
        served.str_at(&["kind"]) == kind
            && served.str_at(&["group"]) == group
            && served.str_at(&["version"]) == version
    };
    let definitions = document.at(&["components", "schemas"]);
    let (name, node) = definitions.entries().iter().find(|(_, node)| {
        let served_as = node.at(&["x-kubernetes-group-version-kind"]);
        served_as.items().iter().any(is_wanted)
    })?;
    Some(Schema::of_resource(*node, name, definitions))
}

fn find_in_crd<'a>(crd: Value<'a>, api_version: &str, kind: &str) -> Option<Schema<'a>> {
    let (group, version) = split_api_version(api_version);
    if crd.str_at(&["spec", "group"]) != group || crd.str_at(&["spec", "names", "kind"]) != kind {
        return None;
    }
    let mut versions = crd.at(&["spec", "versions"]).items().iter();
    let served = versions.find(|served| served.str_at(&["name"]) == version)?;
    let node = served.at(&["schema", "openAPIV3Schema"]);
    Some(Schema::of_resource(node, "", Value::Null))
}
