//! `kyverno test`: the answers to lookups that a manifest gives or names.

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::test_command::{assert_rows, suite, suite_of_rule};
use crate::test_results::cel_policy;

const GOOD_PASSES: &str = "results: [{policy: team, resources: [good], result: pass}]";

/// A suite whose one classic rule passes if the context entry `source` gives `wanted`.
fn suite_that_looks_up(source: Value, wanted: Value, rest: &str) -> Sandbox {
    let mut entry = source;
    entry["name"] = json!("found");
    let condition = json!({"key": "{{ found }}", "operator": "NotEquals", "value": wanted});
    let rule = format!("context: [{entry}]\n    validate: {{deny: {{conditions: [{condition}]}}}}");
    suite_of_rule(&rule, &format!("{rest}\n{GOOD_PASSES}"))
}

/// Adds a ValidatingPolicy named `cel` to a suite, and expects that it passes too.
fn add_cel_policy(sandbox: &Sandbox, expression: &str) {
    let spec = json!({"validations": [{"expression": expression}]});
    let policy = cel_policy("ValidatingPolicy", spec).replace("team", "cel");
    let manifest = sandbox
        .read("kyverno-test.yaml")
        .replace("[policy.yaml]", "[policy.yaml, cel.json]")
        .replace(
            "results: [",
            "results: [{policy: cel, resources: [bad], result: pass}, ",
        );
    sandbox.write("cel.json", policy);
    sandbox.write("kyverno-test.yaml", manifest);
}

#[test]
fn each_language_sees_a_canned_response_in_its_own_form() {
    let responses = "\
apiCallResponses:
- {url: 'http://127.0.0.1:1/a', method: POST, response: {statusCode: 201, body: {by: post}}}
- {url: 'http://127.0.0.1:1/a', response: {body: {by: any}}}
- {url: 'http://127.0.0.1:1/gone', response: {statusCode: 404}}";
    let call = json!({"apiCall": {"service": {"url": "http://127.0.0.1:1/a"}, "jmesPath": "by"}});
    let sandbox = suite_that_looks_up(call, json!("any"), responses);
    add_cel_policy(
        &sandbox,
        "http.Post('http://127.0.0.1:1/a', {}).body.by == 'post' \
         && http.Get('http://127.0.0.1:1/a').statusCode == 200 \
         && http.Get('http://127.0.0.1:1/gone').statusCode == 404",
    );
    assert_rows(&sandbox, "--strict", 0, &["bad Pass: Ok", "good Pass: Ok"]);
}

#[test]
fn a_canned_failure_is_an_error_for_an_api_call() {
    for (status, code, row) in [
        (200, 0, "good Pass: Ok"),
        (503, 1, "good Fail: Want pass, got error"),
    ] {
        let response = json!({"statusCode": status, "body": {"items": [1, 2]}});
        let responses =
            format!("apiCallResponses: [{{urlPath: /api/v1/pods, response: {response}}}]");
        let call = json!({"apiCall": {"urlPath": "/api/v1/pods", "jmesPath": "length(items)"}});
        let sandbox = suite_that_looks_up(call, json!(2), &responses);
        assert_rows(&sandbox, "", code, &[row]);
    }
}

#[test]
fn global_context_comes_from_data_objects_or_files() {
    let projection = "projections: [{name: names, path: '[].metadata.name'}]";
    for source in [
        "data: {inner: [{metadata: {name: good}}, {metadata: {name: bad}}]}, fieldPath: inner",
        "resources: [{metadata: {name: good}}, {metadata: {name: bad}}]",
        "resourceFiles: [pods.yaml]",
    ] {
        let entries = format!("globalContextEntries: [{{name: pods, {source}, {projection}}}]");
        let reference = json!({"globalReference": {"name": "pods.names", "jmesPath": "[1]"}});
        let sandbox = suite_that_looks_up(reference, json!("bad"), &entries);
        add_cel_policy(
            &sandbox,
            "globalContext.Get('pods', '').names == ['good', 'bad']",
        );
        assert_rows(&sandbox, "--strict", 0, &["bad Pass: Ok", "good Pass: Ok"]);
    }
}

#[test]
fn a_faulty_canned_answer_is_a_gap_that_names_the_cause() {
    for (field, cause) in [
        ("apiCallResponses: [{method: GET}]", "exactly one of `url`"),
        ("apiCallResponses: [{url: a, method: PUT}]", "GET or POST"),
        (
            "apiCallResponses: [{url: a, response: {statusCode: 7}}]",
            "between 100 and 599",
        ),
        (
            "apiCallResponses: [{url: a}, {urlPath: a}]",
            "the same address and method",
        ),
        ("globalContextEntries: [{data: {}}]", "needs a `name`"),
        (
            "globalContextEntries: [{name: a, data: {}, resources: []}]",
            "exactly one of `data`",
        ),
        (
            "globalContextEntries: [{name: a, data: {}}, {name: a, data: {}}]",
            "the same name",
        ),
        (
            "globalContextEntries: [{name: a, data: {}, projections: [{name: b}]}]",
            "and a `path`",
        ),
        (
            "globalContextEntries: [{name: a, data: {}, fieldPath: 'a.'}]",
            "entry a of kyverno-test.yaml: `a.`",
        ),
        (
            "globalContextEntries: [{name: a, resourceFiles: [absent.yaml]}]",
            "absent.yaml",
        ),
    ] {
        let run = suite(&format!("{field}\n{GOOD_PASSES}")).run("test .");
        assert!(
            run.code == 2 && run.stderr.contains(cause),
            "{field}\n{run}"
        );
    }
}

#[test]
fn global_context_files_lie_inside_the_folder_of_the_test() {
    let sandbox = suite("");
    let entries = "globalContextEntries: [{name: a, resourceFiles: [../pods.yaml]}]";
    sandbox.write("a/kyverno-test.yaml", format!("{entries}\n{GOOD_PASSES}"));
    let run = sandbox.run("test a");
    let cause = "../pods.yaml lies outside the test's folder";
    assert!(run.code == 2 && run.stderr.contains(cause), "{run}");
}

#[test]
fn a_whole_cluster_obeys_field_selectors_and_holds_the_tested_resources() {
    let metadata = json!({"name": "old", "namespace": "default"});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": "a"}});
    for (query, count) in [
        ("", 3),
        ("fieldSelector=metadata.name=absent", 0),
        ("fieldSelector=spec.nodeName%3Da", 1),
        ("fieldSelector=spec.nodeName!=a&labelSelector=team", 1),
    ] {
        let path = format!("/api/v1/namespaces/default/pods?{query}");
        let call = json!({"apiCall": {"urlPath": path, "jmesPath": "length(items)"}});
        let sandbox = suite_that_looks_up(call, json!(count), "clusterResources: [cluster.json]");
        sandbox.write(
            "cluster.json",
            json!({"spec": {"resources": [pod]}}).to_string(),
        );
        assert_rows(&sandbox, "--strict", 0, &["good Pass: Ok"]);
    }
}
