//! A set of permissions, and the roles that hold it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

const RBAC: &str = "rbac.authorization.k8s.io";

/// One verb on one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Grant {
    /// Empty for the whole cluster.
    pub namespace: String,
    pub group: String,
    /// A plural, with any subresource.
    pub resource: String,
    /// Empty for every object.
    pub name: String,
    pub verb: &'static str,
}

impl Grant {
    fn covers(&self, other: &Grant) -> bool {
        let fits = |ours: &str, any: &str, theirs: &str| ours == any || ours == theirs;
        self.verb == other.verb
            && fits(&self.namespace, "", &other.namespace)
            && fits(&self.group, "*", &other.group)
            && fits(&self.resource, "*", &other.resource)
            && fits(&self.name, "", &other.name)
    }

    pub fn reads_secrets(&self) -> bool {
        matches!(&*self.group, "" | "*") && matches!(&*self.resource, "secrets" | "*")
    }
}

#[derive(Default)]
pub struct Grants {
    pub reads: BTreeSet<Grant>,
    /// Whole rules, each with its namespace.
    pub rules: Vec<(String, Value)>,
}

impl Grants {
    /// A ClusterRole, and a Role for each namespace that needs one, all called `name` and bound to that ServiceAccount.
    pub fn manifests(&self, name: &str, account_namespace: &str) -> Vec<Value> {
        let mut manifests = Vec::new();
        for (namespace, rules) in self.rules_by_namespace() {
            let kind = if namespace.is_empty() {
                "ClusterRole"
            } else {
                "Role"
            };
            let metadata =
                json!({ "name": name, "namespace": (!namespace.is_empty()).then_some(namespace) });
            let api_version = format!("{RBAC}/v1");
            manifests.push(json!({ "apiVersion": api_version, "kind": kind, "metadata": metadata, "rules": rules }));
            manifests.push(json!({
                "apiVersion": api_version,
                "kind": format!("{kind}Binding"),
                "metadata": metadata,
                "roleRef": { "apiGroup": RBAC, "kind": kind, "name": name },
                "subjects": [{ "kind": "ServiceAccount", "name": name, "namespace": account_namespace }],
            }));
        }
        manifests
    }

    /// Leaves out what a wider grant covers, and joins the resources of a group that have the same verb.
    fn rules_by_namespace(&self) -> BTreeMap<&str, Vec<Value>> {
        let is_needed = |grant: &&Grant| {
            !self
                .reads
                .iter()
                .any(|other| other != *grant && other.covers(grant))
        };
        let mut joined = BTreeMap::<_, Vec<_>>::new();
        for Grant {
            namespace,
            group,
            resource,
            name,
            verb,
        } in self.reads.iter().filter(is_needed)
        {
            joined
                .entry((namespace, group, verb, name))
                .or_default()
                .push(resource);
        }
        let mut rules = BTreeMap::<&str, Vec<_>>::new();
        for ((namespace, group, verb, name), resources) in joined {
            let names = (!name.is_empty()).then_some([name]);
            let rule = json!({ "apiGroups": [group], "resources": resources, "resourceNames": names, "verbs": [verb] });
            rules.entry(namespace).or_default().push(rule);
        }
        for (namespace, rule) in &self.rules {
            let held = rules.entry(namespace).or_default();
            held.extend((!held.contains(rule)).then(|| rule.clone()));
        }
        rules
    }
}
