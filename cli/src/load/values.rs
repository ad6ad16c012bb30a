//! The files that stand in for a request and a cluster: values, user info and context.

use std::collections::BTreeMap;

use kyverno_engine::{Arena, Document, Inputs, ResourceType, User, Value, ValueScope};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Types;

type Variables = BTreeMap<String, Document>;

/// `--values-file`, or a test's `values`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Values {
    global_values: Variables,
    policies: Vec<PolicyValues>,
    namespace_selector: Vec<NamespaceLabels>,
    namespaces: Vec<Document>,
    subresources: Vec<Subresource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyValues {
    name: String,
    resources: Vec<ResourceValues>,
    rules: Vec<RuleValues>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ResourceValues {
    name: String,
    values: Variables,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct RuleValues {
    name: String,
    values: Variables,
    foreach_values: Variables,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NamespaceLabels {
    name: String,
    labels: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Subresource {
    subresource: ApiResource,
    parent_resource: ApiResource,
}

/// An entry of the API server's discovery, of which the other fields do not matter here.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ApiResource {
    name: String,
    group: String,
    version: String,
    kind: String,
}

impl ApiResource {
    fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.clone()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }
}

impl Values {
    /// Sets the variables, and those of `--set`, which outrank the global ones and a resource's.
    pub fn set_variables(&self, inputs: &mut Inputs, overrides: &[(String, String)]) {
        let mut set = |scope: ValueScope, variables: &Variables| {
            let yields = matches!(scope, ValueScope::Resource { .. });
            for (name, value) in variables {
                if !yields || overrides.iter().all(|(overridden, _)| overridden != name) {
                    inputs.set(scope.clone(), name, value.value());
                }
            }
        };
        set(ValueScope::Global, &self.global_values);
        for PolicyValues {
            name: policy,
            resources,
            rules,
        } in &self.policies
        {
            for ResourceValues { name, values } in resources {
                set(
                    ValueScope::Resource {
                        policy: policy.clone(),
                        resource: name.clone(),
                    },
                    values,
                );
            }
            for RuleValues {
                name,
                values,
                foreach_values,
            } in rules
            {
                set(
                    ValueScope::Rule {
                        policy: policy.clone(),
                        rule: name.clone(),
                    },
                    values,
                );
                set(
                    ValueScope::Foreach {
                        policy: policy.clone(),
                        rule: name.clone(),
                    },
                    foreach_values,
                );
            }
        }
        for (name, value) in overrides {
            inputs.set(ValueScope::Global, name, Value::Str(value));
        }
    }

    /// The Namespace objects that the file gives or describes.
    pub fn namespaces(&self) -> Vec<Document> {
        let arena = Arena::new();
        let described = self
            .namespace_selector
            .iter()
            .map(|NamespaceLabels { name, labels }| {
                let labels: Vec<_> = labels
                    .iter()
                    .map(|(key, value)| (key.as_str(), Value::Str(value)))
                    .collect();
                arena.map(&[(
                    "metadata",
                    arena.map(&[("name", Value::Str(name)), ("labels", arena.map(&labels))]),
                )])
            });
        let typed = self
            .namespaces
            .iter()
            .map(Document::value)
            .chain(described)
            .map(|namespace| {
                let namespace = arena.with(namespace, &["apiVersion"], Value::Str("v1"));
                Document::new(arena.with(namespace, &["kind"], Value::Str("Namespace")))
            });
        typed.collect()
    }

    /// Makes objects of each subresource's kind, such as Scale, count as that subresource of its parent.
    /// Of several entries for one kind, the first counts.
    pub fn define_subresources(&self, types: &mut Types) {
        for Subresource {
            subresource,
            parent_resource: parent,
        } in self.subresources.iter().rev()
        {
            let mut defined = ResourceType::guess(&parent.api_version(), &parent.kind);
            defined.plural.clone_from(&parent.name);
            defined.subresource = subresource
                .name
                .split_once('/')
                .map_or("", |(_, name)| name)
                .to_owned();
            types.insert(&subresource.api_version(), &subresource.kind, defined);
        }
    }
}

/// `--userinfo`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UserInfo {
    #[serde(rename = "synchronize")]
    _synchronize: IgnoredAny,
    roles: Vec<String>,
    cluster_roles: Vec<String>,
    user_info: Identity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Identity {
    username: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

impl From<UserInfo> for User {
    fn from(
        UserInfo {
            roles,
            cluster_roles,
            user_info,
            ..
        }: UserInfo,
    ) -> Self {
        let mut user = User::default();
        (user.username, user.uid, user.groups) =
            (user_info.username, user_info.uid, user_info.groups);
        (user.roles, user.cluster_roles, user.extra) =
            (roles, cluster_roles, user_info.extra.into_iter().collect());
        user
    }
}

/// `--context-file`, or one of a test's `clusterResources`. Kyverno lets these have other fields too.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub spec: ContextSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContextSpec {
    pub resources: Vec<Document>,
    pub images: Vec<Document>,
    /// Files of CustomResourceDefinitions.
    pub crds: Vec<String>,
}
