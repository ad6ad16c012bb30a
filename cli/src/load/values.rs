//! The files that stand in for a request and a cluster: values, user info and context.

use std::collections::BTreeMap;

use kyverno_engine::{Arena, Document, Inputs, ResourceType, User, Value, ValueScope};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Types;

/// Values by the dotted names of their variables, such as `request.operation`.
type Variables = BTreeMap<String, Document>;

/// The content of `--values-file`, or of a test's `values`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Values {
    global_values: Variables,
    policies: Vec<PolicyValues>,
    namespace_selector: Vec<NamespaceLabels>,
    namespaces: Vec<Document>,
    subresources: Vec<Subresource>,
}

/// The variables for one policy.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PolicyValues {
    name: String,
    resources: Vec<ResourceValues>,
    rules: Vec<RuleValues>,
}

/// The variables for one policy on the resources of one name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ResourceValues {
    name: String,
    values: Variables,
}

/// The variables that stand in for one rule's context entries.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct RuleValues {
    name: String,
    values: Variables,
    foreach_values: Variables,
}

/// A Namespace, described by its labels alone.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NamespaceLabels {
    name: String,
    labels: BTreeMap<String, String>,
}

/// Says that objects of one kind are a subresource of another.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Subresource {
    subresource: ApiResource,
    parent_resource: ApiResource,
}

/// A type of object, as the API server's discovery lists it. Its other fields are ignored.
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
    /// Puts the variables into `inputs`, and then those of `--set`. These `overrides` outrank the
    /// global variables and a resource's, but not a rule's.
    pub fn set_variables(&self, inputs: &mut Inputs, overrides: &[(String, String)]) {
        set_all(inputs, &ValueScope::Global, &self.global_values);
        for policy in &self.policies {
            policy.set_variables(inputs, overrides);
        }
        for (name, value) in overrides {
            inputs.set(ValueScope::Global, name, Value::Str(value));
        }
    }

    /// Returns the global value of a variable.
    pub fn global(&self, name: &str) -> Option<Value<'_>> {
        self.global_values.get(name).map(Document::value)
    }

    /// Returns the Namespace objects that the file gives whole, and those that it describes.
    pub fn namespaces(&self) -> Vec<Document> {
        let arena = Arena::new();
        let whole = self.namespaces.iter().map(Document::value);
        let described = self.namespace_selector.iter().map(|it| it.object(&arena));
        let mut documents = Vec::new();
        for namespace in whole.chain(described) {
            let namespace = arena.with(namespace, &["apiVersion"], Value::Str("v1"));
            let namespace = arena.with(namespace, &["kind"], Value::Str("Namespace"));
            documents.push(Document::new(namespace));
        }
        documents
    }

    /// Makes objects of each subresource's kind, such as Scale, count as that subresource of its
    /// parent. Of several entries for one kind, the first counts.
    pub fn define_subresources(&self, types: &mut Types) {
        for entry in self.subresources.iter().rev() {
            let parent = &entry.parent_resource;
            let subresource = &entry.subresource;
            let mut defined = ResourceType::guess(&parent.api_version(), &parent.kind);
            defined.plural.clone_from(&parent.name);
            if let Some((_, name)) = subresource.name.split_once('/') {
                defined.subresource = name.to_owned();
            }
            types.insert(&subresource.api_version(), &subresource.kind, defined);
        }
    }
}

impl PolicyValues {
    fn set_variables(&self, inputs: &mut Inputs, overrides: &[(String, String)]) {
        for resource in &self.resources {
            let scope = ValueScope::Resource {
                policy: self.name.clone(),
                resource: resource.name.clone(),
            };
            // A resource's variable would outrank the override, which is a global one.
            let mut variables = resource.values.clone();
            for (name, _) in overrides {
                variables.remove(name);
            }
            set_all(inputs, &scope, &variables);
        }
        for rule in &self.rules {
            let in_rule = ValueScope::Rule {
                policy: self.name.clone(),
                rule: rule.name.clone(),
            };
            set_all(inputs, &in_rule, &rule.values);
            let in_foreach = ValueScope::Foreach {
                policy: self.name.clone(),
                rule: rule.name.clone(),
            };
            set_all(inputs, &in_foreach, &rule.foreach_values);
        }
    }
}

fn set_all(inputs: &mut Inputs, scope: &ValueScope, variables: &Variables) {
    for (name, value) in variables {
        inputs.set(scope.clone(), name, value.value());
    }
}

impl NamespaceLabels {
    /// Returns an object that has only this name and these labels.
    fn object<'a>(&'a self, arena: &'a Arena) -> Value<'a> {
        let labels: Vec<_> = self
            .labels
            .iter()
            .map(|(key, value)| (key.as_str(), Value::Str(value)))
            .collect();
        let metadata = arena.map(&[
            ("name", Value::Str(&self.name)),
            ("labels", arena.map(&labels)),
        ]);
        arena.map(&[("metadata", metadata)])
    }
}

/// The content of `--userinfo`: who makes the request, and the roles that are bound to them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct UserInfo {
    #[serde(rename = "synchronize")]
    _synchronize: IgnoredAny,
    roles: Vec<String>,
    cluster_roles: Vec<String>,
    user_info: Identity,
}

/// The user that the API server authenticated.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Identity {
    username: String,
    uid: String,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

impl From<UserInfo> for User {
    fn from(file: UserInfo) -> Self {
        let mut user = User::default();
        user.username = file.user_info.username;
        user.uid = file.user_info.uid;
        user.groups = file.user_info.groups;
        user.extra = file.user_info.extra.into_iter().collect();
        user.roles = file.roles;
        user.cluster_roles = file.cluster_roles;
        user
    }
}

/// The content of `--context-file`, or of one of a test's `clusterResources`. As in Kyverno,
/// unknown fields are ignored.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Context {
    pub spec: ContextSpec,
}

/// The objects and image data that policies can look up.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContextSpec {
    pub resources: Vec<Document>,
    pub images: Vec<Document>,
    /// Files of CustomResourceDefinitions.
    pub crds: Vec<String>,
}
