//! A set of permissions, and the roles that hold it.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::Resource;
use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

/// One verb on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    /// `None` for the whole cluster.
    pub namespace: Option<String>,
    pub group: String,
    /// A plural, with any subresource.
    pub resource: String,
    /// `None` for every object.
    pub name: Option<String>,
    pub verb: &'static str,
}

impl Grant {
    /// Allows listing a resource in one namespace, or for `None` in the whole cluster.
    pub fn list(namespace: Option<&str>, group: &str, resource: &str) -> Self {
        Grant {
            namespace: namespace.map(String::from),
            group: group.into(),
            resource: resource.into(),
            name: None,
            verb: "list",
        }
    }

    /// Whether this allows all that `other` does.
    fn covers(&self, other: &Grant) -> bool {
        self.verb == other.verb
            && (self.namespace.is_none() || self.namespace == other.namespace)
            && (self.group == "*" || self.group == other.group)
            && (self.resource == "*" || self.resource == other.resource)
            && (self.name.is_none() || self.name == other.name)
    }

    pub fn reads_secrets(&self) -> bool {
        matches!(&*self.group, "" | "*") && matches!(&*self.resource, "secrets" | "*")
    }
}

/// All that a scan must be allowed.
#[derive(Default)]
pub struct Grants {
    /// Grants that are joined into as few rules as possible.
    pub reads: BTreeSet<Grant>,
    /// Rules that are printed as they are, by namespace. `None` is for the ClusterRole.
    rules: BTreeMap<Option<String>, Vec<PolicyRule>>,
}

impl Grants {
    /// Adds a rule to the Role of a namespace, or for `None` to the ClusterRole.
    pub fn add_rule(&mut self, namespace: Option<String>, rule: PolicyRule) {
        let rules = self.rules.entry(namespace).or_default();
        if !rules.contains(&rule) {
            rules.push(rule);
        }
    }

    /// Returns a ClusterRole and a Role for each namespace, as far as they are needed, with their
    /// bindings. All are called `name`, as is the ServiceAccount that they are bound to.
    pub fn manifests(&self, name: &str, account_namespace: &str) -> Vec<Value> {
        let account = Subject {
            kind: "ServiceAccount".into(),
            name: name.into(),
            namespace: Some(account_namespace.into()),
            api_group: None,
        };
        self.rules_by_namespace()
            .into_iter()
            .flat_map(|(namespace, rules)| role_and_binding(namespace, rules, &account))
            .collect()
    }

    /// Turns the grants into rules. It leaves out what a wider grant covers, and joins the resources
    /// of a group that have the same verb.
    fn rules_by_namespace(&self) -> BTreeMap<Option<String>, Vec<PolicyRule>> {
        let mut joined = BTreeMap::<_, Vec<String>>::new();
        for grant in self.reads.iter().filter(|grant| !self.is_covered(grant)) {
            let shared = (&grant.namespace, &grant.group, grant.verb, &grant.name);
            joined
                .entry(shared)
                .or_default()
                .push(grant.resource.clone());
        }
        let mut rules = BTreeMap::<_, Vec<PolicyRule>>::new();
        for ((namespace, group, verb, name), resources) in joined {
            rules
                .entry(namespace.clone())
                .or_default()
                .push(PolicyRule {
                    api_groups: Some(vec![group.clone()]),
                    resources: Some(resources),
                    resource_names: name.clone().map(|name| vec![name]),
                    verbs: vec![verb.into()],
                    ..PolicyRule::default()
                });
        }
        for (namespace, whole) in &self.rules {
            rules
                .entry(namespace.clone())
                .or_default()
                .extend_from_slice(whole);
        }
        rules
    }

    fn is_covered(&self, grant: &Grant) -> bool {
        self.reads
            .iter()
            .any(|other| other != grant && other.covers(grant))
    }
}

/// Returns a Role, or for `None` a ClusterRole, that is named after `account` and bound to it.
fn role_and_binding(
    namespace: Option<String>,
    rules: Vec<PolicyRule>,
    account: &Subject,
) -> [Value; 2] {
    let is_namespaced = namespace.is_some();
    let metadata = ObjectMeta {
        name: Some(account.name.clone()),
        namespace,
        ..ObjectMeta::default()
    };
    let role_ref = RoleRef {
        api_group: Role::GROUP.into(),
        kind: if is_namespaced {
            Role::KIND
        } else {
            ClusterRole::KIND
        }
        .into(),
        name: account.name.clone(),
    };
    let subjects = Some(vec![account.clone()]);
    if is_namespaced {
        let role = Role {
            metadata: metadata.clone(),
            rules: Some(rules),
        };
        [
            json!(role),
            json!(RoleBinding {
                metadata,
                role_ref,
                subjects
            }),
        ]
    } else {
        let role = ClusterRole {
            metadata: metadata.clone(),
            rules: Some(rules),
            aggregation_rule: None,
        };
        [
            json!(role),
            json!(ClusterRoleBinding {
                metadata,
                role_ref,
                subjects
            }),
        ]
    }
}
