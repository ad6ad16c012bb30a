//! Scans that run in a cluster: `--publish`, `create scan-role` and `create cronjob`.

#[cfg(target_os = "linux")]
mod in_a_pod;
mod manifests;
mod publish;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::sandbox::Run;
use crate::support::{ApiServer, wait_until, wire};

/// Names a folder with the report CRDs as their authors publish them, in files called `GROUP_PLURAL.yaml`.
const REAL_CRDS: &str = "KYVERNO_TEST_CRDS";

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

fn define_reports(server: &ApiServer, group: &str) {
    let (version, kind) = if group == "openreports.io" {
        ("v1alpha1", "Report")
    } else {
        ("v1alpha2", "PolicyReport")
    };
    for (kind, namespaced) in [(kind.to_owned(), true), (format!("Cluster{kind}"), false)] {
        let Some(folder) = env::var_os(REAL_CRDS) else {
            server.define(group, &kind, &[version], namespaced);
            continue;
        };
        let plural = format!("{}s", kind.to_lowercase());
        server.create_yaml(
            &fs::read_to_string(Path::new(&folder).join(format!("{group}_{plural}.yaml"))).unwrap(),
        );
        server.await_discovery(group, version, |found| {
            found.to_string().contains(&format!("\"{plural}\""))
        });
        let list = wire::Request::new("GET", &format!("/apis/{group}/{version}/{plural}"));
        wait_until("reports can be listed", || {
            server.forward(&list).status == 200
        });
    }
}

fn reports(server: &ApiServer, namespace: &str) -> Vec<Value> {
    items(
        server,
        &format!("{WGPOLICY}/namespaces/{namespace}/policyreports"),
    )
}

fn items(server: &ApiServer, path: &str) -> Vec<Value> {
    server.get(path)["items"].as_array().unwrap().clone()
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
