//! What `apply` makes of its inputs: scopes, exceptions beside other documents, and operations.

use serde_json::json;

use super::{LABELS, labelled, names_in, policy, refusing};
use crate::sandbox::Sandbox;

const NAMESPACE: &str = "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}";

#[test]
fn a_cluster_scoped_object_is_in_no_namespace() {
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "spec": {
            "group": "a.example", "scope": "Cluster", "versions": [{"name": "v1"}],
            "names": {"kind": "Gadget", "plural": "gadgets"},
        },
    });
    let sandbox = Sandbox::new();
    sandbox.write("p.yaml", refusing("Namespace, Gadget", "no"));
    sandbox.write("crd.json", definition.to_string());
    sandbox.write("shop.yaml", NAMESPACE);
    sandbox.write(
        "g.yaml",
        "{apiVersion: a.example/v1, kind: Gadget, metadata: {name: g}}",
    );
    for (arguments, resource) in [
        ("shop.yaml", "/Namespace/shop"),
        ("shop.yaml --compat 1.18", "default/Namespace/shop"),
        ("g.yaml", "default/Gadget/g"),
        ("g.yaml --crd-paths crd.json", "/Gadget/g"),
    ] {
        let run = sandbox.run(&format!("apply p.yaml -r {arguments}"));
        assert!(
            run.stdout.contains(&format!("resource {resource} failed")),
            "{run}"
        );
    }
}

#[test]
fn a_test_may_name_a_cluster_scoped_object_under_default() {
    let sandbox = Sandbox::new();
    sandbox.write("p.yaml", refusing("Namespace", "no"));
    sandbox.write("shop.yaml", NAMESPACE);
    let results = "[{policy: refuse, resources: [shop, default/shop], result: fail}]";
    let manifest = format!("{{policies: [p.yaml], resources: [shop.yaml], results: {results}}}");
    let run = sandbox
        .write("kyverno-test.yaml", manifest)
        .run("test . --strict");
    assert!(
        run.code == 0 && run.stdout.contains("v1/Namespace//shop"),
        "{run}"
    );
}

#[test]
fn a_version_1_baseline_still_knows_an_object_that_it_has_under_default() {
    let sandbox = Sandbox::new();
    sandbox.write("p.yaml", refusing("Namespace", "no"));
    sandbox.write("shop.yaml", NAMESPACE);
    sandbox.write(
        "known.yaml",
        include_str!("cluster-scoped-baseline-v1.yaml"),
    );
    for flags in ["", "--compat 1.17"] {
        let run = sandbox.run(&format!(
            "apply p.yaml -r shop.yaml --baseline known.yaml {flags}"
        ));
        assert!(
            run.code == 0 && run.stdout.contains("0 new, 1 known, 0 fixed"),
            "{run}"
        );
    }
}

#[test]
fn exceptions_can_stand_among_the_policies_or_the_resources() {
    let exception = json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "all"},
        "spec": {
            "exceptions": [{"policyName": "labels", "ruleNames": ["*"]}],
            "match": {"any": [{"resources": {"kinds": ["Pod"]}}]},
        },
    });
    let sandbox = labelled();
    sandbox.write("both.yaml", format!("{LABELS}---\n{exception}\n"));
    sandbox.write("exception.json", exception.to_string());
    assert_eq!(sandbox.run("apply both.yaml -r bad.yaml").code, 1);
    for arguments in [
        "both.yaml -r bad.yaml --exceptions-within-policies",
        "both.yaml -r bad.yaml --exception both.yaml",
        "labels.yaml -r bad.yaml,exception.json --exceptions-within-resources=true",
    ] {
        let run = sandbox.run(&format!("apply {arguments}"));
        assert!(
            run.code == 0 && run.stdout.contains("skip: 2") && run.stderr.is_empty(),
            "{run}"
        );
    }
}

#[test]
fn http_and_envoy_payloads_are_a_gap() {
    for (flag, mode) in [("--http-payload", "HTTP"), ("--envoy-payload", "Envoy")] {
        let run = labelled().run(&format!("apply labels.yaml {flag} request.json"));
        let cause = format!("request.json was not checked: `evaluation.mode: {mode}`");
        assert!(run.code == 2 && run.stderr.contains(&cause), "{run}");
    }
}

#[test]
fn an_unknown_operation_is_refused() {
    let sandbox = labelled();
    sandbox.write("values.yaml", "globalValues: {request.operation: update}");
    for flags in ["-f values.yaml", "--set request.operation=update"] {
        let apply = format!("apply labels.yaml -r good.yaml {flags}");
        let run = sandbox.run(&apply);
        let cause = "\"update\" is not CREATE, UPDATE, DELETE or CONNECT";
        assert!(run.code == 2 && run.stderr.contains(cause), "{run}");
        assert_eq!(sandbox.run(&format!("{apply} --compat 1.18")).code, 0);
    }
}

#[test]
fn a_folder_gets_the_judged_objects_only_if_a_policy_mutates() {
    let generate =
        "generate: {apiVersion: v1, kind: ConfigMap, name: c, namespace: a, data: {data: {k: v}}}";
    let mutate = "mutate: {patchStrategicMerge: {data: {k: v}}}";
    let sandbox = labelled();
    sandbox.write("make.yaml", policy("make", "Pod", generate));
    sandbox.write("change.yaml", policy("change", "ConfigMap", mutate));
    sandbox.run("apply make.yaml -r good.yaml -o one");
    assert_eq!(names_in(&sandbox, "one"), ["make-generated.yaml"]);
    sandbox.run("apply make.yaml change.yaml -r good.yaml -o two");
    assert_eq!(
        names_in(&sandbox, "two"),
        ["good-mutated.yaml", "make-generated.yaml"]
    );
}

#[test]
fn words_in_a_message_do_not_change_how_parameters_are_bound() {
    let api_version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let policies = json!([
        {
            "apiVersion": api_version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": "p"},
            "spec": {
                "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": "params.data.k != 'params.items'", "message": "see params.items"}],
            },
        },
        {
            "apiVersion": api_version, "kind": "ValidatingAdmissionPolicyBinding", "metadata": {"name": "p"},
            "spec": {"policyName": "p", "validationActions": ["Deny"], "paramRef": {"selector": {}}},
        },
    ]);
    let sandbox = labelled();
    sandbox.write("p.json", policies.to_string());
    sandbox.write(
        "c.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {k: v}}",
    );
    let run = sandbox.run("apply p.json -r good.yaml --parameter-resource c.yaml");
    assert!(run.code == 0 && run.stdout.contains("pass: 1,"), "{run}");
}
