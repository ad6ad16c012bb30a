//! `kyverno diff`.

mod cluster;
mod effects;
mod results;
mod variants;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox};
use crate::support::pod;

/// A classic policy that wants a label on Pods. `action` is `Audit` or `Enforce`.
fn classic(name: &str, label: &str, action: &str) -> Value {
    json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name},
        "spec": {"rules": [{
            "name": "label", "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
            "validate": {
                "failureAction": action, "message": format!("set {label}"),
                "pattern": {"metadata": {"labels": {label: "?*"}}},
            },
        }]},
    })
}

/// A ValidatingPolicy for Pods with one expression.
fn cel(name: &str, expression: &str) -> Value {
    json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": name},
        "spec": {
            "validationActions": ["Audit"],
            "matchConstraints": {"resourceRules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]},
            ]},
            "validations": [{"expression": expression, "message": "not allowed"}],
        },
    })
}

fn stream(documents: &[Value]) -> String {
    documents
        .iter()
        .map(|document| format!("{document}\n---\n"))
        .collect()
}

/// A sandbox with `old.yaml`, `new.yaml`, and in `pods.yaml` the Pods `team`, `owner` and `both`,
/// each with the labels that its name says.
fn sandbox(old: &[Value], new: &[Value]) -> Sandbox {
    let pods = [
        pod("shop", "team", json!({"team": "a"})),
        pod("shop", "owner", json!({"owner": "b"})),
        pod("shop", "both", json!({"team": "a", "owner": "b"})),
    ];
    let sandbox = Sandbox::new();
    sandbox
        .write("old.yaml", stream(old))
        .write("new.yaml", stream(new))
        .write("pods.yaml", stream(&pods));
    sandbox
}

/// Compares `old.yaml` with `new.yaml` on `pods.yaml`, for JSON.
fn diff(sandbox: &Sandbox, flags: &str) -> Run {
    sandbox.run(&format!(
        "diff old.yaml new.yaml -r pods.yaml --output-format json {flags}"
    ))
}

/// Each difference of a JSON report as `policy change name`, with `refused` after it if it is.
fn changes(run: &Run) -> Vec<String> {
    let mut lines = Vec::new();
    for entry in run.json()["differences"].as_array().unwrap() {
        let [policy, change, name] = [&entry["policy"], &entry["change"], &entry["owner"]["name"]]
            .map(|text| text.as_str().unwrap());
        let refused = if entry["refused"] == true {
            " refused"
        } else {
            ""
        };
        lines.push(format!("{policy} {change} {name}{refused}"));
    }
    lines
}
