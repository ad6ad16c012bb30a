//! `kyverno test`: how strictly results are compared, by release, and tests that check nothing.

use serde_json::{Value, json};

use crate::files::PODS;
use crate::sandbox::Sandbox;
use crate::test_command::{assert_rows, suite, suite_of_rule};

/// A policy of `policies.kyverno.io` named `team`, which matches Pods.
pub fn cel_policy(kind: &str, mut spec: Value) -> String {
    spec["matchConstraints"]["resourceRules"] = json!([{
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"],
    }]);
    let metadata = json!({"name": "team"});
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": kind, "metadata": metadata, "spec": spec})
        .to_string()
}

/// The manifest's field for one result of the policy `team`.
fn result(fields: &str) -> String {
    format!("results: [{{policy: team, {fields}}}]")
}

const ADD_LABEL: &str = "mutate: {patchStrategicMerge: {metadata: {labels: {team: none}}}}";

#[test]
fn an_expected_fail_has_to_happen() {
    let sandbox = suite(&result("rule: label, resources: [good], result: fail"));
    for flags in ["", "--compat 1.18"] {
        assert_rows(&sandbox, flags, 1, &["good Fail: Want fail, got pass"]);
    }
    let fields = "rule: label, resources: [bad], result: fail, patchedResources: pods.yaml";
    let sandbox = suite_of_rule(ADD_LABEL, &result(fields));
    assert_rows(&sandbox, "", 1, &["bad Fail: Resource diff"]);
    assert_rows(&sandbox, "--compat 1.17", 0, &["bad Pass: Resource diff"]);
}

#[test]
fn a_result_without_a_rule_is_about_every_rule() {
    let sandbox = suite(&result("resources: [bad], result: pass"));
    assert_rows(&sandbox, "", 1, &["bad Fail: Want pass, got fail"]);
    assert_eq!(sandbox.run("test . -o json").json()[0]["RULE"], "label");
    assert_rows(&sandbox, "--compat 1.17", 0, &["bad Pass: Excluded"]);
}

#[test]
fn the_rule_of_a_policy_without_rules_is_ignored() {
    let sandbox = suite(&result("rule: any, resources: [bad], result: pass"));
    let spec = json!({"validations": [{"expression": "has(object.metadata.labels)"}]});
    sandbox.write("policy.yaml", cel_policy("ValidatingPolicy", spec));
    assert_rows(&sandbox, "", 1, &["bad Fail: Want pass, got fail"]);
    assert_rows(&sandbox, "--compat 1.17", 0, &["bad Pass: Excluded"]);
}

#[test]
fn a_generate_rule_that_makes_nothing_is_still_compared() {
    let fields = "isGeneratingPolicy: true, resources: [bad], result: pass";
    let sandbox = suite(&result(fields));
    let spec = json!({"generate": [{"expression": "generator.Apply(object.absent, [])"}]});
    sandbox.write("policy.yaml", cel_policy("GeneratingPolicy", spec));
    assert_rows(&sandbox, "", 1, &["bad Fail: Want pass, got error"]);
    assert_rows(&sandbox, "--compat 1.18", 0, &["bad Pass: Excluded"]);
}

#[test]
fn a_result_can_name_its_operation() {
    let rule = "validate: {deny: {conditions: {all: \
                [{key: '{{request.operation}}', operator: Equals, value: UPDATE}]}}}";
    let rest = "\
values: {policies: [{name: team, resources: [{name: good, values: {request.operation: UPDATE}}]}]}
results:
- {policy: team, rule: label, resources: [good], operation: CREATE, result: pass}
- {policy: team, rule: label, resources: [good], result: fail}
- {policy: team, rule: label, resources: [bad], operation: UPDATE, result: fail}
- {policy: team, rule: label, resources: [bad], result: pass}
";
    let expected = [
        "good Pass: Ok",
        "good Pass: Ok",
        "bad Pass: Ok",
        "bad Pass: Ok",
    ];
    assert_rows(&suite_of_rule(rule, rest), "--strict", 0, &expected);

    for (fields, message) in [
        ("operation: CONNECT", "unknown value `CONNECT`"),
        (
            "operation: DELETE, isDeletingPolicy: true",
            "sees no request",
        ),
    ] {
        let run = suite(&result(&format!("{fields}, result: pass"))).run("test .");
        assert!(run.code == 2 && run.stderr.contains(message), "{run}");
    }
}

#[test]
fn a_missing_patched_resource_fails_on_request() {
    let fields = "rule: label, resources: [bad], result: pass, patchedResources: out.yaml";
    for (more, code, row) in [
        ("", 0, "bad Pass: Not compared"),
        (
            ", failOnMissingResources: true",
            1,
            "bad Fail: Resource error",
        ),
    ] {
        let sandbox = suite_of_rule(ADD_LABEL, &result(&format!("{fields}{more}")));
        sandbox.write("out.yaml", PODS.split("---").next().unwrap());
        assert_rows(&sandbox, "", code, &[row]);
    }
}

#[test]
fn a_generated_object_has_to_equal_one_of_several_files() {
    let rule = "generate: {apiVersion: v1, kind: ConfigMap, name: c, namespace: a, \
                data: {data: {k: right}}}";
    let fields = "rule: label, resources: [bad], result: pass, generatedResources: [1.yml, 2.yml]";
    let sandbox = suite_of_rule(rule, &result(fields));
    let config_map = |value: &str| {
        let metadata = json!({"name": "c", "namespace": "a"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"k": value}})
            .to_string()
    };
    sandbox.write("1.yml", config_map("wrong"));
    sandbox.write("2.yml", config_map("right"));
    assert_rows(&sandbox, "--strict", 0, &["c Pass: Ok"]);
    sandbox.write("2.yml", config_map("other"));
    assert_rows(&sandbox, "", 1, &["c Fail: Resource diff"]);
}

#[test]
fn a_target_that_is_left_alone_is_a_skip() {
    let rule = "mutate: {targets: [{apiVersion: v1, kind: ConfigMap, name: c, namespace: default}], \
                patchStrategicMerge: {data: {k: new}}}";
    let fields = "rule: label, resources: [c, other], result: skip";
    let sandbox = suite_of_rule(
        rule,
        &format!("targetResources: [in.yaml]\n{}", result(fields)),
    );
    sandbox.write("pods.yaml", PODS.split("---").next().unwrap());
    let targets = ["c", "other"]
        .map(|name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    sandbox.write("in.yaml", json!(targets).to_string());
    let expected = ["c Fail: Want skip, got pass", "other Pass: Excluded"];
    assert_rows(&sandbox, "", 1, &expected);
}

#[test]
fn results_name_json_payloads_by_their_paths() {
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "size"},
        "spec": {"evaluation": {"mode": "JSON"}, "validations": [{"expression": "object.size < 3"}]},
    });
    let manifest = "\
policies: [policy.json]
jsonPayload: ignored.json
jsonPayloads: [./in/small.json, large.json]
results:
- {policy: size, resources: [in/small.json], result: pass}
- {policy: size, resources: [./large.json], result: fail}
";
    let sandbox = Sandbox::new();
    sandbox.write("a/policy.json", policy.to_string());
    sandbox.write("a/in/small.json", r#"{"size": 1}"#);
    sandbox.write("a/large.json", r#"{"size": 5}"#);
    sandbox.write("a/kyverno-test.yaml", manifest);
    let expected = ["small.json Pass: Ok", "large.json Pass: Ok"];
    assert_rows(&sandbox, "--strict", 0, &expected);
}

#[test]
fn http_and_envoy_payloads_are_a_gap() {
    for (field, mode) in [("httpPayloads", "HTTP"), ("envoyPayloads", "Envoy")] {
        let results = result("rule: label, resources: [good], result: pass");
        let sandbox = suite(&format!("{field}: [request.json]\n{results}"));
        assert_rows(&sandbox, "", 2, &["good Pass: Ok"]);
        let stderr = sandbox.run("test .").stderr;
        let cause = format!("request.json was not checked: `evaluation.mode: {mode}`");
        assert!(stderr.contains(&cause), "{stderr}");
    }
}

#[test]
fn a_test_that_checks_nothing_says_so_and_fails_when_strict() {
    let empty = suite("");
    empty.write("kyverno-test.yaml", "# To do\n");
    let no_resources = suite(&result("rule: label, result: pass"));
    no_resources.write("pods.yaml", "");
    let only_excluded = suite(&result("rule: other, result: skip"));
    for (sandbox, reason) in [
        (empty, "it has no results"),
        (suite("results: []"), "it has no results"),
        (no_resources, "no resource has a result to compare"),
        (only_excluded, "no tested rule matches a tested resource"),
    ] {
        let run = sandbox.run("test .");
        let notice = format!("notice: kyverno-test.yaml checks nothing: {reason}\n");
        assert!(run.code == 0 && run.stderr.contains(&notice), "{run}");
        let run = sandbox.run("test . --strict");
        assert!(
            run.code == 1 && run.stdout.contains("Nothing checked"),
            "{run}"
        );
    }
}

#[test]
fn selecting_only_excluded_rows_is_no_fault() {
    let sandbox = suite(
        "results: [{policy: team, rule: label, resources: [good], result: pass}, \
         {policy: team, rule: other, resources: [good], result: skip}]",
    );
    assert_rows(
        &sandbox,
        "--strict -t rule=other",
        0,
        &["good Pass: Excluded"],
    );
    assert_eq!(sandbox.run("test . --strict").stderr, "");
}

#[test]
fn each_result_clones_from_its_own_source() {
    let rule = "generate: {apiVersion: v1, kind: ConfigMap, name: c, namespace: to, \
                clone: {name: c, namespace: from}}";
    let results = ["good", "bad"].map(|name| {
        json!({
            "policy": "team", "resources": [name], "result": "pass",
            "cloneSourceResource": format!("from-{name}.json"),
            "generatedResource": format!("to-{name}.json"),
        })
    });
    let sandbox = suite_of_rule(rule, &format!("results: {}", json!(results)));
    for name in ["good", "bad"] {
        for namespace in ["from", "to"] {
            let object = json!({
                "apiVersion": "v1", "kind": "ConfigMap", "data": {"for": name},
                "metadata": {"name": "c", "namespace": namespace},
            });
            sandbox.write(&format!("{namespace}-{name}.json"), object.to_string());
        }
    }
    assert_rows(&sandbox, "--strict", 0, &["c Pass: Ok", "c Pass: Ok"]);
}

#[test]
fn an_operation_reaches_a_cel_policy() {
    let spec = json!({"validations": [{"expression": "oldObject.metadata.name == 'good'"}]});
    let sandbox = suite(&result(
        "resources: [good, bad], operation: DELETE, result: pass",
    ));
    let policy = cel_policy("ValidatingPolicy", spec).replace("CREATE", "DELETE");
    sandbox.write("policy.yaml", policy);
    assert_rows(
        &sandbox,
        "",
        1,
        &["good Pass: Ok", "bad Fail: Want pass, got fail"],
    );
}

#[test]
fn an_expected_deletion_fails_if_the_policy_does_not_select_the_object() {
    let spec = json!({
        "schedule": "0 * * * *",
        "matchConstraints": {"objectSelector": {"matchLabels": {"team": "web"}}},
    });
    for (wanted, code, row) in [
        ("pass", 1, "bad Fail: Not found"),
        ("skip", 0, "bad Pass: Excluded"),
    ] {
        let sandbox = suite(&result(&format!("resources: [bad], result: {wanted}")));
        sandbox.write("policy.yaml", cel_policy("DeletingPolicy", spec.clone()));
        assert_rows(&sandbox, "", code, &[row]);
    }
}
