//! On a real API server: lookups, installed policies, and Kyverno's CRDs.

use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

use serde_json::{Value, json};

use super::command::exception;
use super::{convert, documents, failures, policies_of, stream, team_policy};
use crate::support::wire::{Listener, Request, Response};
use crate::support::{ApiServer, pod, scan, wait_until};

/// Names a folder with the CRDs as their authors publish them, in files called `GROUP_PLURAL.yaml`.
const REAL_CRDS: &str = "KYVERNO_TEST_CRDS";

/// A server with the Namespaces `open` and `closed`, each with a Pod of that name.
fn server_with_states() -> ApiServer {
    let server = ApiServer::start();
    for state in ["open", "closed"] {
        server.create_namespace(state, json!({"state": state}));
        server.create(&pod(state, state, json!({})));
        server.create(&json!({
            "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": state, "name": "settings"},
            "data": {"state": state},
        }));
    }
    server
}

#[test]
fn each_kind_of_lookup_gives_the_same_verdicts() {
    let server = server_with_states();
    server.define("kyverno.io", "GlobalContextEntry", &["v2"], false);
    server.create(&json!({
        "apiVersion": "kyverno.io/v2", "kind": "GlobalContextEntry", "metadata": {"name": "namespaces"},
        "spec": {"kubernetesResource": {"version": "v1", "resource": "namespaces"}},
    }));
    let service =
        Listener::start(|_, stream| Response::new(200, json!({"closed": "closed"})).send(stream));
    let policies =
        policies_of(&include_str!("lookup-rules.yaml").replace("SERVICE", &service.url()));
    let sandbox = server.sandbox();
    sandbox.write("classic.yaml", stream(&policies));

    let run = sandbox.run("convert classic.yaml --cluster --allow-http -o cel");
    assert_eq!(run.code, 0, "{run}");
    // Kyverno refuses a macro over the items of a list that is not marked as dynamic.
    assert!(sandbox.read("cel/list.yaml").contains("dyn(resource.List("));
    let mut expected: Vec<_> = policies
        .iter()
        .map(|policy| format!("{} closed", policy["metadata"]["name"].as_str().unwrap()))
        .collect();
    expected.sort();
    for side in ["classic.yaml", "cel"] {
        let scanned = scan(&sandbox, &format!("{side} --allow-http"));
        assert_eq!(failures(&scanned), expected, "{side}");
    }
}

#[test]
fn installed_policies_and_exceptions_are_converted() {
    let server = server_with_states();
    server.define("kyverno.io", "ClusterPolicy", &["v1"], false);
    server.define("kyverno.io", "PolicyException", &["v2"], true);
    server.create(&team_policy("team"));
    server.create(&exception());
    server.create(&pod("open", "old", json!({})));
    let sandbox = server.sandbox();

    let run = sandbox.run("convert --cluster -o cel");
    assert_eq!(run.code, 0, "{run}");
    assert!(run.stderr.contains("so did 3 of yours"), "{run}");
    assert!(!sandbox.read("cel/team.yaml").contains("resourceVersion"));
    let scanned = scan(&sandbox, "cel/team.yaml --exception cel/exceptions");
    assert_eq!(failures(&scanned), ["team closed", "team open"]);
}

#[test]
fn the_real_crds_accept_the_output() {
    let Some(folder) = env::var_os(REAL_CRDS) else {
        // The test harness would capture `eprintln!`.
        let text = format!(
            "note: converted policies are NOT held against Kyverno's CRDs; {REAL_CRDS} names their folder\n"
        );
        return io::stderr().write_all(text.as_bytes()).unwrap();
    };
    let server = ApiServer::start();
    for plural in [
        "validatingpolicies",
        "namespacedvalidatingpolicies",
        "mutatingpolicies",
        "generatingpolicies",
        "deletingpolicies",
        "policyexceptions",
    ] {
        let file = Path::new(&folder).join(format!("policies.kyverno.io_{plural}.yaml"));
        server.create_yaml(&fs::read_to_string(file).unwrap());
        let list = Request::new("GET", &format!("/apis/policies.kyverno.io/v1/{plural}"));
        wait_until("policies can be listed", || {
            server.forward(&list).status == 200
        });
    }
    let mut classic = [
        include_str!("validate-rules.yaml"),
        include_str!("other-rules.yaml"),
        include_str!("lookup-rules.yaml"),
        include_str!("cloning-rules.yaml"),
    ]
    .map(policies_of)
    .concat();
    let mut namespaced = team_policy("own");
    namespaced["kind"] = json!("Policy");
    namespaced["metadata"]["namespace"] = json!("default");
    let cleanup = json!({
        "apiVersion": "kyverno.io/v2", "kind": "ClusterCleanupPolicy", "metadata": {"name": "jobs"},
        "spec": {"schedule": "0 * * * *", "match": {"any": [{"resources": {"kinds": ["Job"]}}]}},
    });
    classic.extend([namespaced, cleanup, team_policy("team"), exception()]);

    let run = convert(&classic, "--compat 1.17");
    assert_eq!(run.code, 0, "{}", run.stderr);
    let converted = documents(&run.stdout);
    assert_eq!(converted.len(), classic.len());
    for manifest in &converted {
        // The server drops a field that its schema lacks.
        let stored = server.create(manifest);
        assert!(
            includes(&stored["spec"], &manifest["spec"]),
            "{manifest}\n{stored}"
        );
    }
}

/// Whether `whole` has everything that `part` has.
fn includes(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields
            .iter()
            .all(|(key, value)| includes(&whole[key], value)),
        Value::Array(items) => (0..items.len()).all(|at| includes(&whole[at], &items[at])),
        scalar => whole == scalar,
    }
}

#[test]
fn clones_and_targets_are_checked_against_the_cluster() {
    let server = server_with_states();
    let sandbox = server.sandbox();
    let policies = policies_of(include_str!("cloning-rules.yaml"));
    sandbox.write("classic.yaml", stream(&policies));
    let run = sandbox.run("convert classic.yaml --cluster -o cel");
    assert_eq!(run.code, 0, "{run}");
    assert_eq!(
        run.stderr.matches("of yours").count(),
        policies.len(),
        "{run}"
    );
    assert!(!run.stderr.contains("none failed or was changed"), "{run}");
}
