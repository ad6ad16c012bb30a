//! The ways in which an expected result names a resource or a JSON payload.

use std::path::{Component, Path};

use kyverno_engine::{Value, split_api_version};

use super::suite::ResourceSpec;

/// How an expected result names an object.
#[derive(Clone, Copy)]
pub enum Name<'a> {
    /// `name`, `namespace/name`, or the path of a JSON payload.
    Text(&'a str),
    Spec(&'a ResourceSpec),
}

impl<'a> Name<'a> {
    /// Whether this is the name of a Kubernetes object.
    pub fn names_object(self, object: Value<'_>) -> bool {
        let name = object.str_at(&["metadata", "name"]);
        match self {
            Name::Text(text) => match text.split_once('/') {
                Some((namespace, rest)) if rest == name => is_in_namespace(object, namespace),
                _ => text == name,
            },
            Name::Spec(spec) => {
                let (group, version) = split_api_version(object.str_at(&["apiVersion"]));
                group == spec.group
                    && version == spec.version
                    && object.str_at(&["kind"]) == spec.kind
                    && name == spec.name
                    && (spec.namespace.is_empty() || is_in_namespace(object, &spec.namespace))
            }
        }
    }

    /// Whether this is the payload's path, with or without parts such as `./`.
    pub fn names_payload(self, path: &str) -> bool {
        matches!(self, Name::Text(text) if path_parts(text).eq(path_parts(path)))
    }

    /// What messages call it.
    pub fn text(self) -> &'a str {
        match self {
            Name::Text(text) => text,
            Name::Spec(spec) => &spec.name,
        }
    }
}

/// Whether a test may name the object with this namespace. Kyverno 1.17 and 1.18 put cluster-scoped
/// objects in `default`, so tests that were written for them may say so.
fn is_in_namespace(object: Value<'_>, namespace: &str) -> bool {
    let own = object.str_at(&["metadata", "namespace"]);
    own == namespace || (own.is_empty() && namespace == "default")
}

fn path_parts(path: &str) -> impl Iterator<Item = Component<'_>> {
    let parts = Path::new(path).components();
    parts.filter(|part| *part != Component::CurDir)
}
