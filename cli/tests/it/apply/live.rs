//! What the output shows of a cluster's objects.

use serde_json::json;

use super::manifests::{generating, labelling};
use super::secrets::{SECRET, assert_masked_everywhere, first_message};
use super::{names_in, policy};
use crate::support::{self, ApiServer, Proxy};

/// The shared server, with a Pod `web` and a Secret `db` in a new namespace.
fn server_with(namespace: &str) -> &'static ApiServer {
    let server = ApiServer::shared();
    server.create_namespace(namespace, json!({}));
    server.create(&support::pod(namespace, "web", json!({})));
    server.create_yaml(&SECRET.replace("namespace: default", &format!("namespace: {namespace}")));
    server
}

#[test]
fn mutation_is_a_preview_that_dumps_nothing_and_writes_nothing() {
    let proxy = Proxy::start(server_with("output-preview"), []);
    let sandbox = proxy.sandbox();
    let demand = policy(
        "demand",
        "Pod",
        "validate: {pattern: {metadata: {labels: {managed: 'yes'}}}}",
    );
    sandbox
        .write("policies.yaml", labelling("Pod") + &generating() + &demand)
        .write("out/.keep", "");
    let scan = "apply policies.yaml --cluster -n output-preview";

    let run = sandbox.run(&format!("{scan} -o out"));
    assert!(
        run.code == 1
            && run
                .stdout
                .ends_with("pass: 2, fail: 1, warn: 0, error: 0, skip: 0 \n"),
        "{run}"
    );
    assert!(
        !run.stdout.contains("apiVersion") && run.stderr.contains("--show-diff"),
        "{run}"
    );
    assert_eq!(names_in(&sandbox, "out"), [".keep"]);

    let diff = sandbox.run(&format!("{scan} --show-diff")).stdout;
    for expected in [
        "policy label/check would change output-preview/Pod/web\n@@ ",
        "\n+  labels:\n+    managed: \"yes\"\n",
        "policy settings/check would generate output-preview/ConfigMap/settings\n",
    ] {
        assert!(diff.contains(expected), "{diff}");
    }
    assert!(
        proxy
            .requests()
            .iter()
            .all(|request| request.method == "GET")
    );
}

#[test]
fn secrets_are_masked_whether_they_are_judged_or_looked_up() {
    let sandbox = server_with("output-secrets").sandbox();
    let scan = "apply policy.yaml --cluster -n output-secrets";
    let looking_up = |path: &str, query: &str| {
        let call =
            format!("{{urlPath: /api/v1/namespaces/output-secrets/{path}, jmesPath: '{query}'}}");
        let validate = "{message: 'it is {{ base64_decode(found) }}', deny: {}}";
        policy(
            "looking",
            "Pod",
            &format!("context: [{{name: found, apiCall: {call}}}], validate: {validate}"),
        )
    };
    for policy in [
        super::refusing(
            "Secret",
            "it is {{ base64_decode(request.object.data.password) }}",
        ),
        looking_up("secrets/db", "data.password"),
        looking_up("secrets", "items[0].data.password"),
        looking_up(
            "secrets/db",
            "base64_encode(to_upper(base64_decode(data.password)))",
        ),
    ] {
        sandbox.write("policy.yaml", policy);
        assert_eq!(first_message(&sandbox, scan), "it is ***");
        assert_masked_everywhere(&sandbox, scan);
    }
}
