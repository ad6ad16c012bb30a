//! Scans that run in a cluster: `--publish`, `create scan-role` and `create cronjob`.

#[cfg(target_os = "linux")]
mod in_a_pod;
mod jobs;
mod manifests;
mod many_namespaces;
mod publish;
mod report_crds;

use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::sandbox::Run;
use crate::support::ApiServer;
use report_crds::define_reports;

const LAST_SCAN: &str = "polr-last-scan";
const WGPOLICY: &str = "/apis/wgpolicyk8s.io/v1alpha2";

/// A server with both APIs for reports. Its tests keep to namespaces of their own.
fn server() -> &'static ApiServer {
    static SERVER: LazyLock<ApiServer> = LazyLock::new(|| {
        let server = ApiServer::start();
        define_reports(&server, "wgpolicyk8s.io");
        define_reports(&server, "openreports.io");
        server
    });
    &SERVER
}

fn reports(server: &ApiServer, namespace: &str) -> Vec<Value> {
    items(
        server,
        &format!("{WGPOLICY}/namespaces/{namespace}/policyreports"),
    )
}

/// The reports of a list, without those that only hold the time of a scan.
fn items(server: &ApiServer, path: &str) -> Vec<Value> {
    let mut items = server.get(path)["items"].as_array().unwrap().clone();
    items.retain(|item| {
        !item["metadata"]["name"]
            .as_str()
            .unwrap()
            .starts_with(LAST_SCAN)
    });
    items
}

/// The value of one of our annotations.
fn annotation<'a>(report: &'a Value, name: &str) -> &'a str {
    let annotations = &report["metadata"]["annotations"];
    annotations[format!("kyverno-rs/{name}")].as_str().unwrap()
}

/// Each report as `name: passes/failures`, then the objects that it lists.
fn outline(reports: &[Value]) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let line = |report: &Value| {
        let results = report["results"].as_array().unwrap().iter();
        let mut names: Vec<_> = results
            .map(|result| format!(" {}", text(&result["resources"][0]["name"])))
            .collect();
        names.sort();
        let (name, summary) = (text(&report["metadata"]["name"]), &report["summary"]);
        format!(
            "{name}: {}/{}{}",
            summary["pass"],
            summary["fail"],
            names.concat()
        )
    };
    reports.iter().map(line).collect::<Vec<_>>().join("; ")
}

/// The documents that a command printed.
fn documents(run: &Run) -> Vec<Value> {
    assert_eq!(run.code, 0, "{run}");
    serde_yaml::Deserializer::from_str(&run.stdout)
        .map(|document| Value::deserialize(document).unwrap())
        .collect()
}

fn of_kind<'a>(documents: &'a [Value], kind: &str) -> &'a Value {
    documents
        .iter()
        .find(|document| document["kind"] == kind)
        .unwrap_or_else(|| panic!("no {kind}"))
}

/// The labels of an object that passes [`crate::support::policy`].
fn ok() -> Value {
    json!({"ok": "yes"})
}

/// Needs a Namespace's labels and a ConfigMap, and has autogen.
const WITH_LOOKUPS: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: team}
spec:
  rules:
  - name: known
    match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {scanned: "yes"}}}}]}
    context: [{name: teams, configMap: {name: teams, namespace: default}}]
    validate:
      message: unknown team
      pattern: {metadata: {labels: {team: "{{ teams.data.name }}"}}}
"#;
