//! `kyverno create values`.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use crate::setup::stand_ins::assignment;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A value for every policy
    #[arg(short, long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = assignment)]
    global: Vec<(String, String)>,

    /// The labels of a namespace
    #[arg(short, long, value_name = "NAMESPACE,LABEL=VALUE,...", value_parser = named_values)]
    ns_selector: Vec<NamedValues>,

    /// Values for one rule
    #[arg(long, value_name = "POLICY,RULE,NAME=VALUE,...", value_parser = policy_values)]
    rule: Vec<PolicyValues>,

    /// Values for one policy on one resource
    #[arg(long, value_name = "POLICY,RESOURCE,NAME=VALUE,...", value_parser = policy_values)]
    resource: Vec<PolicyValues>,
}

/// The values for one namespace, rule or resource.
#[derive(Clone, Debug, Serialize)]
struct NamedValues {
    name: String,
    values: BTreeMap<String, String>,
}

/// The values for one rule or resource under a policy.
#[derive(Clone, Debug)]
struct PolicyValues {
    policy: String,
    item: NamedValues,
}

impl Args {
    pub fn document(&self) -> Value {
        let given = self.rule.iter().chain(&self.resource);
        let names: BTreeSet<&str> = given.map(|values| values.policy.as_str()).collect();
        let policies = names.into_iter().map(|name| {
            json!({ "name": name, "rules": items_of(name, &self.rule), "resources": items_of(name, &self.resource) })
        });
        let namespaces = self
            .ns_selector
            .iter()
            .map(|namespace| json!({ "name": namespace.name, "labels": namespace.values }));
        json!({
            "apiVersion": super::CLI_API_VERSION,
            "kind": "Values",
            "globalValues": self.global.iter().cloned().collect::<BTreeMap<_, _>>(),
            "namespaceSelector": namespaces.collect::<Value>(),
            "policies": policies.collect::<Value>(),
        })
    }
}

fn items_of<'a>(policy: &str, given: &'a [PolicyValues]) -> Vec<&'a NamedValues> {
    let of_policy = given.iter().filter(|values| values.policy == policy);
    of_policy.map(|values| &values.item).collect()
}

/// Parses `NAME,KEY=VALUE,...`.
fn named_values(text: &str) -> Result<NamedValues, &'static str> {
    let mut parts = text.split(',');
    Ok(NamedValues {
        name: name(parts.next().unwrap_or_default())?,
        values: parts.map(assignment).collect::<Result<_, _>>()?,
    })
}

/// Parses `POLICY,NAME,KEY=VALUE,...`.
fn policy_values(text: &str) -> Result<PolicyValues, &'static str> {
    let (policy, rest) = text.split_once(',').unwrap_or((text, ""));
    Ok(PolicyValues {
        policy: name(policy)?,
        item: named_values(rest)?,
    })
}

fn name(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || text.contains('=') {
        return Err("a name is missing before the values");
    }
    Ok(text.into())
}
