//! `--background`, and the notices about what a scan without it leaves unsaid.

use serde_json::{Value, json};

use super::{labelled, policy};
use crate::sandbox::Sandbox;
use crate::support::{self, ApiServer, Proxy, results};

/// A CEL policy for Pods named `name`, of Kyverno's or of Kubernetes' own types.
fn cel_policy(kind: &str, name: &str, mut spec: Value) -> Value {
    spec["matchConstraints"]["resourceRules"] = json!([{
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"],
    }]);
    let api_version = if kind.contains("Admission") {
        "admissionregistration.k8s.io/v1"
    } else {
        "policies.kyverno.io/v1"
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// A policy that gives Pods the label `tier: b`.
fn adding_tier(kind: &str) -> Value {
    let expression = "Object{metadata: Object.metadata{labels: {'tier': 'b'}}}";
    let mutation = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}});
    cel_policy(kind, "tier", json!({"mutations": [mutation]}))
}

/// The outcome of each result, in the order of the report.
fn outcomes(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    let run = sandbox.run(&format!("apply {arguments} -p --output-format json"));
    let lines = results(&run).into_iter();
    lines.map(|line| line[..4].to_owned()).collect()
}

#[test]
fn a_mutation_that_is_not_applied_is_a_failure() {
    for kind in ["MutatingPolicy", "MutatingAdmissionPolicy"] {
        let mut policy = adding_tier(kind);
        policy["metadata"]["labels"] = json!({"reports.kyverno.io/enabled": "true"});
        let sandbox = labelled();
        sandbox.write("p.json", policy.to_string());
        assert_eq!(outcomes(&sandbox, "p.json -r half.yaml"), ["pass"]);
        assert_eq!(
            sandbox.run("apply p.json -r good.yaml --background").code,
            0
        );
        let run = sandbox.run("apply p.json -r half.yaml --background");
        assert!(
            run.code == 1 && run.stdout.contains("mutation is not applied"),
            "{run}"
        );
    }
}

#[test]
fn the_report_labels_choose_the_policies() {
    let refusing = |kind, name, labels| {
        let mut policy = cel_policy(
            kind,
            name,
            json!({"validations": [{"expression": "false"}]}),
        );
        policy["metadata"]["labels"] = labels;
        policy
    };
    let enabled = json!({"reports.kyverno.io/enabled": "true"});
    let both = json!({"reports.kyverno.io/enabled": "true", "reports.kyverno.io/disabled": ""});
    let policies = json!([
        refusing("ValidatingPolicy", "plain", json!({})),
        refusing("ValidatingPolicy", "off", both.clone()),
        refusing("ValidatingAdmissionPolicy", "native", json!({})),
        refusing("ValidatingAdmissionPolicy", "native-on", enabled),
        refusing("ValidatingAdmissionPolicy", "native-off", both),
    ]);
    let sandbox = labelled();
    sandbox.write("p.json", policies.to_string());
    assert_eq!(outcomes(&sandbox, "p.json -r good.yaml").len(), 5);
    assert_eq!(
        outcomes(&sandbox, "p.json -r good.yaml --background").len(),
        2
    );
    insta::assert_snapshot!(sandbox.run("apply p.json -r good.yaml --background").stderr, @r"
    notice: --background leaves out Kubernetes' policies without the label reports.kyverno.io/enabled=true: native
    notice: --background leaves out policies with the label reports.kyverno.io/disabled: native-off, off
    ");
}

#[test]
fn unmet_match_conditions_give_no_result() {
    let spec = json!({
        "matchConditions": [{"name": "never", "expression": "false"}],
        "validations": [{"expression": "false"}],
    });
    let sandbox = labelled();
    sandbox.write(
        "p.json",
        cel_policy("ValidatingPolicy", "p", spec).to_string(),
    );
    assert!(outcomes(&sandbox, "p.json -r good.yaml --background").is_empty());
    for flags in ["", "--background --compat 1.18"] {
        assert_eq!(
            outcomes(&sandbox, &format!("p.json -r good.yaml {flags}")),
            ["skip"]
        );
    }
}

#[test]
fn a_cluster_scan_counts_the_objects_that_would_still_change() {
    let namespace = "pending-changes";
    let server = ApiServer::shared();
    server.create_namespace(namespace, json!({}));
    for (name, tier) in [("done", "b"), ("one", "a"), ("two", "a")] {
        server.create(&support::pod(namespace, name, json!({"tier": tier})));
    }
    let proxy = Proxy::start(server, []);
    let sandbox = proxy.sandbox();
    let generate =
        "generate: {apiVersion: v1, kind: ConfigMap, name: c, namespace: a, data: {data: {k: v}}}";
    sandbox.write("make.yaml", policy("make", "Pod", generate));
    sandbox.write("p.json", adding_tier("MutatingPolicy").to_string());
    let scan = format!("apply p.json make.yaml --cluster -n {namespace}");
    let changes = "notice: tier would still change 2 object(s); --show-diff shows how";
    let generates =
        "notice: make/check would generate resources, which may exist already, for 3 object(s)";

    let run = sandbox.run(&scan);
    assert!(
        run.code == 0 && run.stderr.contains(changes) && run.stderr.contains(generates),
        "{run}"
    );
    let run = sandbox.run(&format!("{scan} --background"));
    assert!(run.code == 1 && run.stdout.contains("fail: 2,"), "{run}");
    assert!(
        !run.stderr.contains(changes) && run.stderr.contains(generates),
        "{run}"
    );
}

#[test]
fn a_user_filter_that_is_ignored_gets_a_notice() {
    let body = "exclude: {any: [{clusterRoles: [cluster-admin]}]}, validate: {deny: {}}";
    let sandbox = labelled();
    sandbox.write("p.yaml", policy("admins", "Pod", body));
    sandbox.write("user.yaml", "clusterRoles: [view]");
    let notice =
        "the subjects and roles of these rules are ignored: admins/check; give one with --userinfo";
    let run = sandbox.run("apply p.yaml labels.yaml -r good.yaml");
    assert!(run.stderr.contains(notice), "{run}");
    assert_eq!(
        sandbox.run("apply p.yaml -r good.yaml -u user.yaml").stderr,
        ""
    );
}
