//! The fields of one kind, as OpenAPI describes them.

use super::catalog;
use crate::{ReadStep, ResourceType, Value};

/// Fields that OpenAPI calls optional, but that the API server fills in or insists on, by the end
/// of their definition's name.
const FILLED_IN: [(&str, &[&str]); 13] = [
    (
        ".ObjectMeta",
        &["name", "namespace", "uid", "creationTimestamp"],
    ),
    (".Container", &["image", "imagePullPolicy"]),
    (".EphemeralContainer", &["image", "imagePullPolicy"]),
    (".PodSpec", &["restartPolicy", "dnsPolicy", "schedulerName"]),
    (".ServiceSpec", &["type", "sessionAffinity"]),
    (".Secret", &["type"]),
    (".DeploymentSpec", &["replicas"]),
    (".DeploymentStrategy", &["type"]),
    (".StatefulSetSpec", &["replicas"]),
    (".ReplicaSetSpec", &["replicas"]),
    (".ReplicationControllerSpec", &["replicas", "template"]),
    (".PersistentVolumeClaimSpec", &["accessModes"]),
    (".PodExecOptions", &["container", "command"]),
];

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shape {
    /// A map with named fields.
    Object,
    /// A map with any keys, such as `labels`.
    Map,
    /// A list.
    List,
    /// A string.
    String,
    /// A whole number.
    Integer,
    /// Any number.
    Number,
    /// `true` or `false`.
    Boolean,
    /// A whole number or a string, such as a port or a percentage.
    IntOrString,
    /// An amount such as `500m` or `2Gi`, as a string or a number.
    Quantity,
    /// Anything: the schema does not say.
    Any,
}

/// The schema of an object, or of one of its fields.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    /// The OpenAPI schema, with its reference followed. Null allows anything.
    node: Value<'a>,
    /// The name of the definition that `node` is, or empty if it was written in place.
    name: &'a str,
    /// What references lead to, by name.
    definitions: Value<'a>,
    /// Whether this is a whole object, which has `metadata` whatever its schema says.
    is_resource: bool,
}

impl Schema<'static> {
    const ANY: Self = Schema {
        node: Value::Null,
        name: "",
        definitions: Value::Null,
        is_resource: false,
    };

    /// An object of which only `apiVersion`, `kind` and `metadata` are known.
    pub(crate) const ANY_RESOURCE: Self = Schema {
        is_resource: true,
        ..Schema::ANY
    };

    /// Returns the schema of one of Kubernetes' own kinds. The table is parsed on the first call.
    pub fn built_in(api_version: &str, kind: &str) -> Option<Self> {
        catalog::find_in_openapi(catalog::built_in(), api_version, kind)
    }

    /// Lists Kubernetes' own kinds.
    pub fn built_in_types() -> Vec<ResourceType> {
        let mut types = Vec::new();
        for (_, definition) in catalog::built_in().at(&["components", "schemas"]).entries() {
            for served in definition.at(&["x-kubernetes-group-version-kind"]).items() {
                let api_version = format!(
                    "{}/{}",
                    served.str_at(&["group"]),
                    served.str_at(&["version"])
                );
                types.push(ResourceType::guess(
                    api_version.trim_start_matches('/'),
                    served.str_at(&["kind"]),
                ));
            }
        }
        types
    }
}

impl<'a> Schema<'a> {
    /// The schema of a whole object.
    pub(super) fn of_resource(node: Value<'a>, name: &'a str, definitions: Value<'a>) -> Self {
        Schema {
            node,
            name,
            definitions,
            is_resource: true,
        }
    }

    /// The schema that `node`, which is written inside this one, is or refers to.
    fn child(self, node: Value<'a>) -> Self {
        // A reference with a default beside it is wrapped in `allOf`.
        let mut holders = [node]
            .into_iter()
            .chain(node.at(&["allOf"]).items().iter().copied());
        let reference = holders.find_map(|holder| holder.get("$ref")?.as_str());
        let name = reference.and_then(|reference| reference.rsplit('/').next());
        Schema {
            node: name.map_or(node, |name| self.definitions.at(&[name])),
            name: name.unwrap_or_default(),
            definitions: self.definitions,
            is_resource: is_set(node, "x-kubernetes-embedded-resource"),
        }
    }

    /// What the field holds.
    pub fn shape(self) -> Shape {
        let node = self.node;
        if node.str_at(&["format"]) == "int-or-string" || is_set(node, "x-kubernetes-int-or-string")
        {
            return Shape::IntOrString;
        }
        match node.str_at(&["type"]) {
            _ if self.name.ends_with(".Quantity") => Shape::Quantity,
            "array" => Shape::List,
            "string" => Shape::String,
            "integer" => Shape::Integer,
            "number" => Shape::Number,
            "boolean" => Shape::Boolean,
            _ if !node.at(&["properties"]).entries().is_empty() => Shape::Object,
            _ if node.at(&["additionalProperties"]).as_map().is_some() => Shape::Map,
            _ => Shape::Any,
        }
    }

    /// Returns the schema of a field, or of any key of a map. Returns `None` if there can be none.
    pub fn field(self, name: &str) -> Option<Self> {
        if self.is_resource && name == "metadata" && self.definitions.is_null() {
            return Schema::built_in("v1", "Pod")?.field(name);
        }
        if let Some(node) = self.node.at(&["properties"]).get(name) {
            return Some(self.child(node));
        }
        let is_open = is_set(self.node, "x-kubernetes-preserve-unknown-fields")
            || self.node.get("additionalProperties").is_some()
            || (self.is_resource && matches!(name, "apiVersion" | "kind"));
        match self.shape() {
            Shape::Map => Some(self.child(self.node.at(&["additionalProperties"]))),
            Shape::Object if is_open => Some(Schema::ANY),
            Shape::Any => Some(Schema::ANY),
            _ => None,
        }
    }

    /// Returns the schema of a list's items, or `None` if this is no list.
    pub fn item(self) -> Option<Self> {
        (self.shape() == Shape::List).then(|| self.child(self.node.at(&["items"])))
    }

    /// Follows the path of a [`FieldRead`](crate::FieldRead). Returns `None` if there is no such
    /// field. Where a step can lead to fields of several shapes, the result is [`Shape::Any`].
    pub fn at(self, path: &[ReadStep]) -> Option<Self> {
        path.iter().try_fold(self, Schema::step)
    }

    fn step(self, step: &ReadStep) -> Option<Self> {
        match (step, self.shape()) {
            (ReadStep::Key(name), _) => self.field(name),
            // A path does not say how many levels of a list of lists it flattens.
            (_, Shape::List) if self.item()?.shape() == Shape::List => Some(Schema::ANY),
            (_, Shape::List) => self.item(),
            (ReadStep::AnyKey, Shape::Map) => self.field(""),
            (ReadStep::AnyKey, _) | (ReadStep::AnyItem, Shape::Map) => Some(Schema::ANY),
            (ReadStep::AnyItem, _) => Some(self),
        }
    }

    /// The names of an object's fields.
    pub fn field_names(self) -> impl Iterator<Item = &'a str> {
        let properties = self.node.at(&["properties"]).entries();
        properties.iter().map(|(name, _)| *name)
    }

    /// The fields that OpenAPI requires of whoever writes the object.
    pub fn required(self) -> impl Iterator<Item = &'a str> {
        let names = self.node.at(&["required"]).items();
        names.iter().filter_map(|name| name.as_str())
    }

    /// The only values that the field may have, or none if it may have any.
    pub fn choices(self) -> &'a [Value<'a>] {
        self.node.at(&["enum"]).items()
    }

    /// Whether an object that comes from an API server always has this field, because it is
    /// required or has a default. A manifest in a file may still lack it.
    pub fn always_has(self, name: &str) -> bool {
        let is_filled_in = |(definition, fields): &(&str, &[&str])| {
            self.name.ends_with(definition) && fields.contains(&name)
        };
        (self.is_resource && matches!(name, "apiVersion" | "kind" | "metadata" | "spec"))
            || self.required().any(|required| required == name)
            || !self.node.at(&["properties", name, "default"]).is_null()
            || FILLED_IN.iter().any(is_filled_in)
    }
}

impl std::fmt::Debug for Schema<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "Schema({:?} {})", self.shape(), self.name)
    }
}

fn is_set(node: Value<'_>, flag: &str) -> bool {
    node.at(&[flag]).as_bool() == Some(true)
}
