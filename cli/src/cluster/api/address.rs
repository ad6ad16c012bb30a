//! Paths on the API server, in both directions.

use kyverno_engine::ResourceType;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

/// `text` as one path segment or query value.
pub fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, RESERVED)
}

/// The path of a group's version, such as `/api/v1` or `/apis/apps/v1`.
pub fn root(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", escape(version)),
        group => format!("/apis/{}/{}", escape(group), escape(version)),
    }
}

/// The path that lists a type in one namespace, or everywhere if that is empty.
pub fn collection(resource_type: &ResourceType, namespace: &str) -> String {
    let (root, plural) = (
        root(&resource_type.group, &resource_type.version),
        escape(&resource_type.plural),
    );
    if namespace.is_empty() || !resource_type.namespaced {
        format!("{root}/{plural}")
    } else {
        format!("{root}/namespaces/{}/{plural}", escape(namespace))
    }
}

/// What a path asks for, as RBAC sees it. Parts that the path lacks are empty.
#[derive(Debug, Default, PartialEq)]
pub struct Address<'a> {
    /// Without the query.
    pub path: &'a str,
    pub group: &'a str,
    pub namespace: &'a str,
    pub plural: &'a str,
    pub name: &'a str,
    pub subresource: &'a str,
}

impl<'a> Address<'a> {
    pub fn of(path_and_query: &'a str) -> Self {
        let path = path_and_query
            .split_once('?')
            .map_or(path_and_query, |(path, _)| path);
        let segments: Vec<_> = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .collect();
        let (group, rest) = match segments.as_slice() {
            ["api", _, rest @ ..] => ("", rest),
            ["apis", group, _, rest @ ..] => (*group, rest),
            _ => {
                return Address {
                    path,
                    ..Address::default()
                };
            }
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, inner @ ..]
                if !matches!(inner, [] | ["status" | "finalize"]) =>
            {
                (*namespace, inner)
            }
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default();
        Address {
            path,
            group,
            namespace,
            plural: part(0),
            name: part(1),
            subresource: part(2),
        }
    }

    /// Such as `pods`, `deployments.apps/scale` or `/version`.
    pub fn resource(&self) -> String {
        let after = |separator: char, part: &str| {
            if part.is_empty() {
                String::new()
            } else {
                format!("{separator}{part}")
            }
        };
        match self.plural {
            "" => self.path.to_owned(),
            plural => format!(
                "{plural}{}{}",
                after('.', self.group),
                after('/', self.subresource)
            ),
        }
    }

    /// The RBAC verb of a GET.
    pub fn read_verb(&self) -> &'static str {
        if self.name.is_empty() && !self.plural.is_empty() {
            "list"
        } else {
            "get"
        }
    }

    /// The RBAC rule that allows `verb` here, as one line of YAML.
    pub fn rule(&self, verb: &str) -> String {
        let Address {
            path,
            group,
            plural,
            subresource,
            ..
        } = self;
        let resource = format!("{plural}/{subresource}");
        match resource.trim_end_matches('/') {
            "" => format!(r#"{{nonResourceURLs: ["{path}"], verbs: ["{verb}"]}}"#),
            resource => format!(
                r#"{{apiGroups: ["{group}"], resources: ["{resource}"], verbs: ["{verb}"]}}"#
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gives_the_rule_that_allows_it() {
        for (path, namespace, rule) in [
            (
                "/api/v1/pods?limit=5",
                "",
                r#"{apiGroups: [""], resources: ["pods"], verbs: ["list"]}"#,
            ),
            (
                "/api/v1/namespaces/a",
                "",
                r#"{apiGroups: [""], resources: ["namespaces"], verbs: ["get"]}"#,
            ),
            (
                "/apis/apps/v1/namespaces/a/deployments/b/scale",
                "a",
                r#"{apiGroups: ["apps"], resources: ["deployments/scale"], verbs: ["get"]}"#,
            ),
            (
                "/version",
                "",
                r#"{nonResourceURLs: ["/version"], verbs: ["get"]}"#,
            ),
        ] {
            let address = Address::of(path);
            assert_eq!(
                (
                    address.namespace,
                    address.rule(address.read_verb()).as_str()
                ),
                (namespace, rule)
            );
        }
    }
}
