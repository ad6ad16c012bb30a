//! The CEL families from the command line, on files and on a cluster.

use serde_json::json;

use crate::sandbox::{Run, Sandbox};
use crate::support::{ApiServer, pod, results, scan};

/// A policy named `p` for the v1 `resources` of the core group. `spec` is the inside of a YAML flow map.
fn policy(kind: &str, resources: &str, selector: &str, spec: &str) -> String {
    let group = if kind.contains("Admission") {
        "admissionregistration.k8s.io"
    } else {
        "policies.kyverno.io"
    };
    let rule = format!(
        "{{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [{resources}]}}"
    );
    format!(
        "apiVersion: {group}/v1\nkind: {kind}\nmetadata: {{name: p}}\n\
         spec: {{matchConstraints: {{resourceRules: [{rule}], namespaceSelector: {{{selector}}}}}, {spec}}}\n"
    )
}

const CONFIG_MAP: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop}, data: {k: v}}";

#[test]
fn a_policy_that_does_not_compile_is_shown_and_leaves_the_others_whole() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "good.yaml",
        policy(
            "ValidatingPolicy",
            "configmaps",
            "",
            "validations: [{expression: 'true'}]",
        ),
    );
    sandbox.write(
        "bad.yaml",
        policy(
            "ValidatingPolicy",
            "configmaps",
            "",
            "\n  validations: [{expression: objct.a}]",
        ),
    );
    let run = sandbox.pipe(
        "apply bad.yaml good.yaml -r - --policy-report --output-format json",
        CONFIG_MAP,
    );
    assert_eq!(results(&run), ["pass p/ ConfigMap shop/a"]);
    assert!(
        run.stderr.contains("bad.yaml:5:30")
            && run.stderr.contains("'objct'")
            && run.stderr.contains('^'),
        "{run}"
    );
    assert_eq!(run.code, 2);
}

#[test]
fn audit_warn_follows_the_validation_actions() {
    for (action, status) in [("Audit", 0), ("Deny", 1)] {
        let spec = format!("validationActions: [{action}], validations: [{{expression: 'false'}}]");
        let sandbox = Sandbox::new();
        sandbox.write(
            "p.yaml",
            policy("ValidatingPolicy", "configmaps", "", &spec),
        );
        assert_eq!(
            sandbox
                .pipe("apply p.yaml -r - --audit-warn", CONFIG_MAP)
                .code,
            status,
            "{action}"
        );
    }
}

#[test]
fn a_cluster_scan_heeds_the_namespace_selector_and_reads_live_objects() {
    let server = ApiServer::shared();
    for (name, guarded) in [("cel-guarded", "yes"), ("cel-open", "no")] {
        server.create_namespace(name, json!({"guarded": guarded, "allowed": "first"}));
        for pod_name in ["first", "second", "third"] {
            server.create(&pod(name, pod_name, json!({})));
        }
    }
    server.create_yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: allowed, namespace: cel-open}, data: {pod: third}}",
    );
    let allowed = r#"[namespaceObject.metadata.labels.allowed, resource.Get("v1", "configmaps", "cel-open", "allowed").data.pod]"#;
    let spec = format!("validations: [{{expression: 'object.metadata.name in {allowed}'}}]");
    let sandbox = server.sandbox();
    sandbox.write(
        "p.yaml",
        policy(
            "ValidatingPolicy",
            "pods",
            "matchLabels: {guarded: 'yes'}",
            &spec,
        ),
    );
    assert_eq!(
        results(&scan(&sandbox, "p.yaml -n cel-guarded,cel-open")),
        [
            "pass p/ Pod cel-guarded/first",
            "fail p/ Pod cel-guarded/second",
            "pass p/ Pod cel-guarded/third"
        ]
    );
}

#[test]
fn a_cluster_scan_lists_the_controllers_of_autogen() {
    let server = ApiServer::shared();
    server.create_namespace("cel-autogen", json!({}));
    server.create_yaml(
        "{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly, namespace: cel-autogen}, spec: {schedule: '@daily',
        jobTemplate: {spec: {template: {spec: {hostPID: true, restartPolicy: Never, containers: [{name: c, image: i}]}}}}}}",
    );
    let sandbox = server.sandbox();
    sandbox.write(
        "p.yaml",
        policy(
            "ValidatingPolicy",
            "pods",
            "",
            "validations: [{expression: '!has(object.spec.hostPID)'}]",
        ),
    );
    assert_eq!(
        results(&scan(&sandbox, "p.yaml -n cel-autogen")),
        ["fail p/ CronJob cel-autogen/nightly"]
    );
}

#[test]
fn a_binding_takes_its_parameters_from_the_cluster() {
    let server = ApiServer::shared();
    server.create_namespace("cel-params", json!({}));
    server.create_yaml(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: banned, namespace: cel-params, labels: {for: p}}, data: {pod: second}}",
    );
    for name in ["first", "second"] {
        server.create(&pod("cel-params", name, json!({})));
    }
    let spec = "paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: object.metadata.name != params.data.pod}]";
    let sandbox = server.sandbox();
    sandbox.write(
        "p.yaml",
        policy("ValidatingAdmissionPolicy", "pods", "", spec),
    );
    for reference in [
        json!({"name": "banned"}),
        json!({"selector": {"matchLabels": {"for": "p"}}}),
    ] {
        let binding = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": "b"},
            "spec": {"policyName": "p", "validationActions": ["Deny"], "paramRef": reference},
        });
        sandbox.write("binding.json", binding.to_string());
        let run = scan(&sandbox, "p.yaml binding.json -n cel-params");
        assert_eq!(
            results(&run),
            [
                "pass p/p Pod cel-params/first",
                "fail p/p Pod cel-params/second"
            ]
        );
    }
}

#[test]
fn the_flag_or_the_environment_chooses_the_release() {
    let sandbox = Sandbox::new();
    let refuse = "validations: [{expression: 'false'}]";
    sandbox.write(
        "policy.yaml",
        policy("ValidatingPolicy", "configmaps", "", refuse),
    );
    sandbox.write("object.yaml", CONFIG_MAP);
    sandbox.write(
        "expired.yaml",
        "{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {name: e},
          spec: {policyRefs: [{kind: ValidatingPolicy, name: p}], expiresAt: 2020-01-01T00:00:00Z}}",
    );
    for (flag, variable, code, notice) in [
        ("", "", 1, "the exception expired at 2020-01-01T00:00:00Z"),
        ("--compat 1.18", "", 0, "no effect in Kyverno 1.18"),
        ("", "v1.17.1", 0, "no effect in Kyverno 1.17"),
        ("--compat 1.19", "1.17", 1, "the exception expired"),
        ("--compat 1.16", "", 2, "use 1.17, 1.18 or 1.19"),
    ] {
        let mut command = sandbox.command(&format!(
            "apply policy.yaml -r object.yaml -e expired.yaml {flag}"
        ));
        let run = Run::of(command.env("KYVERNO_COMPAT", variable), "");
        assert!(
            run.code == code && run.stderr.contains(notice),
            "{flag} {variable}: {run}"
        );
    }
}

#[test]
fn an_envoy_policy_is_a_gap_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "policy.yaml",
        "{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: p},
          spec: {evaluation: {mode: Envoy}, validations: [{expression: 'envoy.Allowed().Response()'}]}}",
    );
    let run = sandbox.pipe("apply policy.yaml -r -", CONFIG_MAP);
    assert!(
        run.code == 2
            && run
                .stderr
                .contains("evaluation.mode Envoy is not supported"),
        "{run}"
    );
}
