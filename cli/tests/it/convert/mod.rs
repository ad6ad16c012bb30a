//! `kyverno convert`.

mod cluster;
mod command;
mod kubernetes;
mod language;
mod refusals;
mod suites;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::sandbox::{Run, Sandbox};

/// A ClusterPolicy for Pods with one rule, whose other fields are the YAML in `rule`.
fn policy(name: &str, rule: &str) -> Value {
    let mut rule: Value = serde_yaml::from_str(rule).unwrap();
    rule["name"] = json!("rule");
    if rule["match"].is_null() {
        rule["match"] = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    }
    json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name},
        "spec": {"rules": [rule]},
    })
}

/// The policies of a fixture, which maps each one's name to its one rule.
fn policies_of(fixture: &str) -> Vec<Value> {
    let rules: Map<String, Value> = serde_yaml::from_str(fixture).unwrap();
    let rules = rules.iter();
    rules
        .map(|(name, rule)| policy(name, &rule.to_string()))
        .collect()
}

/// A policy that wants Pods to have the label `team`.
fn team_policy(name: &str) -> Value {
    let rule = "validate: {message: set team, pattern: {metadata: {labels: {team: '?*'}}}}";
    policy(name, rule)
}

fn stream(documents: &[Value]) -> String {
    let written = documents.iter().map(serde_yaml::to_string);
    let written: Vec<_> = written.map(Result::unwrap).collect();
    written.join("---\n")
}

fn documents(stream: &str) -> Vec<Value> {
    let all = serde_yaml::Deserializer::from_str(stream);
    let all = all.map(|document| Value::deserialize(document).unwrap());
    all.filter(|document| !document.is_null()).collect()
}

/// Converts `policies` to standard output.
fn convert(policies: &[Value], flags: &str) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", stream(policies));
    sandbox.run(&format!("convert classic.yaml {flags}"))
}

/// The objects that fail in a JSON report, as sorted `policy object` lines. There must be no error.
fn failures(run: &Run) -> Vec<String> {
    assert!(run.code < 2, "{run}");
    let report = run.json();
    assert_eq!(report["summary"]["error"], 0, "{run}");
    let results = report["results"].as_array().into_iter().flatten();
    let mut lines: Vec<_> = results
        .filter(|result| result["result"] == "fail")
        .map(|result| {
            let policy = result["policy"].as_str().unwrap();
            let object = result["resources"][0]["name"].as_str().unwrap();
            format!("{policy} {object}")
        })
        .collect();
    lines.sort();
    lines.dedup();
    lines
}
