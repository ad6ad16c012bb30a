//! Builds paths on the API server, and parses them.

use std::borrow::Cow;

use kyverno_engine::ResourceType;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// Escapes `text` for use as one path segment or query value.
pub fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

/// Returns the path of a group's version, such as `/api/v1` or `/apis/apps/v1`.
pub fn root(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", escape(version)),
        group => format!("/apis/{}/{}", escape(group), escape(version)),
    }
}

/// Returns the path that lists a type. The namespace is given as in an object's metadata: without
/// one, or for a cluster-scoped type, the list covers the whole cluster.
pub fn collection(resource_type: &ResourceType, namespace: &str) -> String {
    let root = root(&resource_type.group, &resource_type.version);
    let plural = escape(&resource_type.plural);
    if namespace.is_empty() || !resource_type.namespaced {
        format!("{root}/{plural}")
    } else {
        format!("{root}/namespaces/{}/{plural}", escape(namespace))
    }
}

/// A request's path and query, taken apart as the API server does it.
#[derive(Debug, PartialEq)]
pub struct Address<'a> {
    /// The path without the query.
    pub path: &'a str,
    /// The objects that the path names. `None` for other paths, such as `/version` or `/apis/apps`.
    pub target: Option<ResourcePath<'a>>,
    parameters: Vec<(Cow<'a, str>, Cow<'a, str>)>,
}

/// The parts of a path to a list, an object or a subresource. They are not percent-decoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourcePath<'a> {
    /// The API group. The core group's name is empty.
    pub group: &'a str,
    pub version: &'a str,
    pub namespace: Option<&'a str>,
    pub plural: &'a str,
    /// `None` for a list.
    pub name: Option<&'a str>,
    pub subresource: Option<&'a str>,
}

impl<'a> Address<'a> {
    /// Parses a path, with or without a query. Any text is some address.
    pub fn of(path_and_query: &'a str) -> Self {
        let (path, query) = path_and_query
            .split_once('?')
            .unwrap_or((path_and_query, ""));
        Address {
            path,
            target: ResourcePath::parse(path),
            parameters: url::form_urlencoded::parse(query.as_bytes()).collect(),
        }
    }

    /// Returns the decoded name and value of each query parameter.
    pub fn parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        self.parameters
            .iter()
            .map(|(name, value)| (name.as_ref(), value.as_ref()))
    }

    /// Returns the decoded `labelSelector` parameter.
    pub fn label_selector(&self) -> Option<&str> {
        self.parameter("labelSelector")
    }

    /// Returns the decoded `fieldSelector` parameter.
    pub fn field_selector(&self) -> Option<&str> {
        self.parameter("fieldSelector")
    }

    /// Returns the first value of a parameter, which is the one that the server reads.
    fn parameter(&self, wanted: &str) -> Option<&str> {
        self.parameters()
            .find_map(|(name, value)| (name == wanted).then_some(value))
    }

    /// Names what is asked for in a message: `pods`, `deployments.apps/scale` or `/version`.
    pub fn resource(&self) -> String {
        let Some(target) = &self.target else {
            return self.path.to_owned();
        };
        let mut text = target.plural.to_owned();
        if !target.group.is_empty() {
            text = format!("{text}.{}", target.group);
        }
        if let Some(subresource) = target.subresource {
            text = format!("{text}/{subresource}");
        }
        text
    }

    /// Returns the RBAC verb of a GET of this address.
    pub fn read_verb(&self) -> &'static str {
        match self.target {
            Some(ResourcePath { name: None, .. }) => "list",
            _ => "get",
        }
    }

    /// Returns the RBAC rule that allows `verb` here, as one line of YAML.
    pub fn rule(&self, verb: &str) -> String {
        let Some(target) = &self.target else {
            let path = self.path;
            return format!(r#"{{nonResourceURLs: ["{path}"], verbs: ["{verb}"]}}"#);
        };
        let group = target.group;
        let resource = target.rbac_resource();
        format!(r#"{{apiGroups: ["{group}"], resources: ["{resource}"], verbs: ["{verb}"]}}"#)
    }
}

impl<'a> ResourcePath<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let (group, version, rest) = match segments.as_slice() {
            ["api", version, rest @ ..] => ("", *version, rest),
            ["apis", group, version, rest @ ..] => (*group, *version, rest),
            _ => return None,
        };
        let (namespace, rest) = match rest {
            // A Namespace itself, or one of its two subresources.
            ["namespaces", _] | ["namespaces", _, "status" | "finalize"] => (None, rest),
            ["namespaces", namespace, inner @ ..] => (Some(*namespace), inner),
            _ => (None, rest),
        };
        Some(ResourcePath {
            group,
            version,
            namespace,
            plural: rest.first()?,
            name: rest.get(1).copied(),
            subresource: rest.get(2).copied(),
        })
    }

    /// Returns the group and version as in an object: `v1` or `apps/v1`.
    pub fn api_version(&self) -> String {
        match self.group {
            "" => self.version.to_owned(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// Returns the resource as an RBAC rule names it: `pods` or `pods/log`.
    pub fn rbac_resource(&self) -> String {
        match self.subresource {
            Some(subresource) => format!("{}/{subresource}", self.plural),
            None => self.plural.to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_the_rule_that_allows_it() {
        for (path, rule) in [
            (
                "/api/v1/pods?limit=5",
                r#"{apiGroups: [""], resources: ["pods"], verbs: ["list"]}"#,
            ),
            (
                "/api/v1/namespaces/a",
                r#"{apiGroups: [""], resources: ["namespaces"], verbs: ["get"]}"#,
            ),
            (
                "/apis/apps/v1/namespaces/a/deployments/b/scale",
                r#"{apiGroups: ["apps"], resources: ["deployments/scale"], verbs: ["get"]}"#,
            ),
            (
                "/version",
                r#"{nonResourceURLs: ["/version"], verbs: ["get"]}"#,
            ),
        ] {
            let address = Address::of(path);
            assert_eq!(address.rule(address.read_verb()), rule);
        }
    }

    #[test]
    fn a_path_is_taken_apart_and_its_selectors_are_decoded() {
        let address = Address::of(
            "/apis/apps/v1/namespaces/a/deployments?labelSelector=x+in%20(1)&fieldSelector=a%3Db",
        );
        let expected = ResourcePath {
            group: "apps",
            version: "v1",
            namespace: Some("a"),
            plural: "deployments",
            name: None,
            subresource: None,
        };
        assert_eq!(address.target, Some(expected));
        assert_eq!(expected.api_version(), "apps/v1");
        assert_eq!(address.label_selector(), Some("x in (1)"));
        assert_eq!(address.field_selector(), Some("a=b"));
        assert_eq!(Address::of("/apis/apps/v1").target, None);
    }
}
