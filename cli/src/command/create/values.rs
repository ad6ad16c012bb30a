//! `kyverno create values`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::setup::stand_ins::assignment;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A value for every policy
    #[arg(short, long, value_name = "NAME=VALUE", value_delimiter = ',', value_parser = assignment)]
    global: Vec<(String, String)>,

    /// The labels of a namespace
    #[arg(short, long, value_name = "NAMESPACE,LABEL=VALUE,...", value_parser = scoped::<1>)]
    ns_selector: Vec<Scoped<1>>,

    /// Values for one rule
    #[arg(long, value_name = "POLICY,RULE,NAME=VALUE,...", value_parser = scoped::<2>)]
    rule: Vec<Scoped<2>>,

    /// Values for one policy on one resource
    #[arg(long, value_name = "POLICY,RESOURCE,NAME=VALUE,...", value_parser = scoped::<2>)]
    resource: Vec<Scoped<2>>,
}

/// Names, then the values that are for what they name.
#[derive(Clone, Debug)]
struct Scoped<const NAMES: usize>([String; NAMES], BTreeMap<String, String>);

impl Args {
    pub fn document(&self) -> Value {
        let mut policies = BTreeMap::<_, [Vec<Value>; 2]>::new();
        for (section, given) in [&self.rule, &self.resource].into_iter().enumerate() {
            for Scoped([policy, name], values) in given {
                policies.entry(policy).or_default()[section]
                    .push(json!({ "name": name, "values": values }));
            }
        }
        let policies = policies
            .iter()
            .map(|(name, [rules, resources])| json!({ "name": name, "rules": rules, "resources": resources }));
        let namespaces = self
            .ns_selector
            .iter()
            .map(|Scoped([name], labels)| json!({ "name": name, "labels": labels }));
        json!({
            "apiVersion": super::CLI_API_VERSION,
            "kind": "Values",
            "globalValues": self.global.iter().cloned().collect::<BTreeMap<_, _>>(),
            "namespaceSelector": namespaces.collect::<Value>(),
            "policies": policies.collect::<Value>(),
        })
    }
}

fn scoped<const NAMES: usize>(text: &str) -> Result<Scoped<NAMES>, &'static str> {
    let mut parts = text.split(',');
    let names = std::array::from_fn(|_| parts.next().unwrap_or_default().to_owned());
    if names
        .iter()
        .any(|name| name.is_empty() || name.contains('='))
    {
        return Err("a name is missing before the values");
    }
    Ok(Scoped(
        names,
        parts.map(assignment).collect::<Result<_, _>>()?,
    ))
}
