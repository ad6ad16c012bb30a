//! Rules that read a cluster's other objects to say what they would change, clone or delete.

use serde_json::json;

use super::assert_one_gap;
use crate::support::{self, ApiServer, Proxy};

const POLICIES: &str = "
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: related}
spec:
  rules:
  - name: stamp
    match: {any: [{resources: {kinds: [Pod]}}]}
    mutate:
      targets:
      - {apiVersion: v1, kind: ConfigMap, namespace: '{{request.namespace}}', selector: {matchLabels: {shared: 'yes'}}}
      patchStrategicMerge: {data: {reader: '{{request.object.metadata.name}}'}}
  - name: copy
    match: {any: [{resources: {kinds: [Pod]}}]}
    generate:
      apiVersion: v1
      kind: ConfigMap
      namespace: elsewhere
      name: copied
      clone: {namespace: '{{request.namespace}}', name: private}
---
apiVersion: kyverno.io/v2
kind: ClusterCleanupPolicy
metadata: {name: sweep}
spec:
  schedule: '0 * * * *'
  match: {any: [{resources: {kinds: [Pod]}}]}
  conditions: {all: [{key: '{{target.status.phase}}', operator: Equals, value: Pending}]}
";

fn server_with(namespace: &str) -> &'static ApiServer {
    let server = ApiServer::shared();
    server.create_namespace(namespace, json!({}));
    server.create(&support::pod(namespace, "web", json!({})));
    for (name, shared) in [("common", "yes"), ("private", "no")] {
        server.create(&json!({
            "apiVersion": "v1", "kind": "ConfigMap", "data": {"of": name},
            "metadata": {"namespace": namespace, "name": name, "labels": {"shared": shared}},
        }));
    }
    server
}

#[test]
fn targets_and_sources_are_read_live_and_nothing_is_written() {
    let proxy = Proxy::start(server_with("preview-related"), []);
    let run = proxy
        .sandbox()
        .write("p.yaml", POLICIES)
        .run("apply p.yaml --cluster -n preview-related --show-diff");
    let headings: Vec<_> = run
        .stdout
        .lines()
        .filter(|line| line.contains(" would "))
        .collect();
    let expected = [
        "policy related/stamp would change preview-related/ConfigMap/common",
        "policy related/copy would generate elsewhere/ConfigMap/copied",
        "policy sweep would delete preview-related/Pod/web",
    ];
    assert!(run.code == 0 && headings == expected, "{run}");
    assert!(
        run.stdout.contains("\n+  reader: web\n") && run.stdout.contains("\n+  of: private\n"),
        "{run}"
    );
    assert!(!run.stdout.contains("+  resourceVersion"), "{run}");
    assert!(
        proxy
            .requests()
            .iter()
            .all(|request| request.method == "GET")
    );
}

#[test]
fn a_source_that_may_not_be_read_is_a_gap() {
    let server = server_with("preview-forbidden");
    let rules =
        json!([{"apiGroups": [""], "resources": ["pods", "configmaps"], "verbs": ["list"]}]);
    let sandbox = server.sandbox_as(&server.user("lister", "preview-forbidden", rules));
    assert_one_gap(
        &sandbox
            .write("p.yaml", POLICIES)
            .run("apply p.yaml --cluster -n preview-forbidden"),
        "configmaps",
    );
}
