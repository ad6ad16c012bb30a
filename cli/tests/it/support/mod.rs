//! A real API server for the tests, and a proxy that makes it misbehave.

mod fault;
mod proxy;
mod server;
pub mod synthetic;
pub mod tls;
pub mod wire;

pub use fault::{Action, Fault};
pub use proxy::Proxy;
pub use server::{ApiServer, wait_until};

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox};

/// A sandbox whose `~/.kube/config` names this cluster and user.
pub fn sandbox_with(cluster: Value, user: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(".kube/config", kubeconfig("test", cluster, user));
    sandbox
}

/// A kubeconfig whose only context, cluster and user are all called `name`.
pub fn kubeconfig(name: &str, cluster: Value, user: Value) -> String {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": "ignored"}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": user}],
    });
    config.to_string()
}

/// Runs `kyverno apply --cluster` with `args`, for a JSON policy report.
pub fn scan(sandbox: &Sandbox, args: &str) -> Run {
    sandbox.run(&format!(
        "apply --cluster --policy-report --output-format json {args}"
    ))
}

/// Each result of a JSON policy report as `result policy/rule Kind namespace/name`, in the report's order.
pub fn results(run: &Run) -> Vec<String> {
    describe_results(run, |result, object| {
        format!(
            "{} {}/{} {object}",
            text(&result["result"]),
            text(&result["policy"]),
            text(&result["rule"])
        )
    })
}

/// The object of each result, as `Kind namespace/name` or `Kind name`.
pub fn objects(run: &Run) -> Vec<String> {
    describe_results(run, |_, object| object)
}

fn describe_results(run: &Run, describe: impl Fn(&Value, String) -> String) -> Vec<String> {
    let report = run.json();
    let described = report["results"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|result| {
            let object = &result["resources"][0];
            let path = format!("{}/{}", text(&object["namespace"]), text(&object["name"]));
            describe(
                result,
                format!("{} {}", text(&object["kind"]), path.trim_start_matches('/')),
            )
        });
    described.collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A Pod with one container. `labels` is a JSON object.
pub fn pod(namespace: &str, name: &str, labels: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {"containers": [{"name": "app", "image": "app:1"}]},
    })
}

/// A policy of one rule, which every object of `kinds` passes if it has the label `ok`.
pub fn policy(name: &str, kinds: &[&str]) -> Value {
    json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy",
        "metadata": {"name": name, "annotations": {"pod-policies.kyverno.io/autogen-controllers": "none"}},
        "spec": {"rules": [{
            "name": "ok", "match": {"any": [{"resources": {"kinds": kinds}}]},
            "validate": {"message": "not ok", "pattern": {"metadata": {"labels": {"ok": "?*"}}}},
        }]},
    })
}
