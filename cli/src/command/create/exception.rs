//! `kyverno create exception`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The exception's name
    name: String,

    /// The exception's namespace
    #[arg(long)]
    namespace: Option<String>,

    /// A policy, and those of its rules that the resources are excused from
    #[arg(long, required = true, value_name = "POLICY,RULE,...", value_parser = policy_rules)]
    policy_rules: Vec<Value>,

    /// A filter of which one must match, such as `kind=Pod,name=test-*,namespace=dev,operation=CREATE`
    #[arg(long, value_name = "FILTER", value_parser = filter, required_unless_present = "all")]
    any: Vec<Value>,

    /// A filter of which each must match
    #[arg(long, value_name = "FILTER", value_parser = filter)]
    all: Vec<Value>,

    /// Whether the exception counts in background scans
    #[arg(
        short,
        long,
        value_name = "BOOL",
        default_value = "true",
        default_missing_value = "true"
    )]
    #[arg(num_args = 0..=1, require_equals = true)]
    background: Option<bool>,
}

impl Args {
    pub fn document(&self) -> Value {
        json!({
            "apiVersion": "kyverno.io/v2",
            "kind": "PolicyException",
            "metadata": { "name": self.name, "namespace": self.namespace },
            "spec": {
                "background": self.background,
                "match": { "any": self.any, "all": self.all },
                "exceptions": self.policy_rules,
            },
        })
    }
}

/// Parses `POLICY,RULE,...` into an item of `spec.exceptions`.
fn policy_rules(text: &str) -> Result<Value, &'static str> {
    let (policy, rules) = text
        .split_once(',')
        .ok_or("name a rule after the policy, or `*` for all")?;
    Ok(json!({ "policyName": policy, "ruleNames": rules.split(',').collect::<Value>() }))
}

/// Parses `kind=Pod,name=web` into an item of `match.any` or `match.all`.
fn filter(text: &str) -> Result<Value, String> {
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for term in text.split(',') {
        let Some((key @ ("kind" | "name" | "namespace" | "operation"), value)) =
            term.split_once('=')
        else {
            return Err(format!(
                "`{term}` is not kind=, name=, namespace= or operation="
            ));
        };
        resources.entry(format!("{key}s")).or_default().push(value);
    }
    Ok(json!({ "resources": resources }))
}
