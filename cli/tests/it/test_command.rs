//! `kyverno test`.

use insta::assert_snapshot;
use serde_json::json;

use crate::files::{PODS, POLICY, saved_forms};
use crate::sandbox::{Run, Sandbox};

/// A suite of the usual policy and Pods, with `rest` after them.
pub fn suite(rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.yaml", POLICY)
        .write("pods.yaml", PODS);
    sandbox.write(
        "kyverno-test.yaml",
        format!("policies: [policy.yaml]\nresources: [pods.yaml]\n{rest}"),
    );
    sandbox
}

/// The same with another rule in the policy.
pub fn suite_of_rule(rule: &str, rest: &str) -> Sandbox {
    let (head, _) = POLICY.split_once("    validate:").unwrap();
    let sandbox = suite(rest);
    sandbox.write("policy.yaml", format!("{head}    {rule}\n"));
    sandbox
}

/// The exit status, and each row as `name result: reason`.
pub fn rows(sandbox: &Sandbox, flags: &str) -> (i32, Vec<String>) {
    let run = sandbox.run(&format!("test . -o json {flags}"));
    let report = run.json();
    let rows = report.as_array().unwrap().iter().map(|row| {
        let [resource, result, reason] =
            ["RESOURCE", "RESULT", "REASON"].map(|key| row[key].as_str().unwrap());
        format!(
            "{} {result}: {reason}",
            resource.rsplit('/').next().unwrap()
        )
    });
    (run.code, rows.collect())
}

#[track_caller]
pub fn assert_rows(sandbox: &Sandbox, flags: &str, code: i32, expected: &[&str]) {
    assert_eq!(
        rows(sandbox, flags),
        (code, expected.iter().map(|row| row.to_string()).collect())
    );
}

pub const BOTH_PASS: &str = "results:\n- {policy: team, rule: label, kind: Pod, resources: [good, default/bad], result: pass}\n";

#[test]
fn the_text_is_kyvernos() {
    assert_snapshot!(suite(BOTH_PASS).run("test ."), @r"
    exit 1
    --- stdout
    Loading test  ( kyverno-test.yaml ) ...
      Loading values/variables ...
      Loading policies ...
      Loading resources ...
      Loading exceptions ...
      Applying 1 policy to 2 resources with 0 exceptions ...
      Checking results ...

    │────│────────│───────│─────────────────────│────────│─────────────────────│
    │ ID │ POLICY │ RULE  │ RESOURCE            │ RESULT │ REASON              │
    │────│────────│───────│─────────────────────│────────│─────────────────────│
    │ 1  │ team   │ label │ v1/Pod/default/good │ Pass   │ Ok                  │
    │ 2  │ team   │ label │ v1/Pod/default/bad  │ Fail   │ Want pass, got fail │
    │────│────────│───────│─────────────────────│────────│─────────────────────│


    Test Summary: 1 tests passed and 1 tests failed

    --- stderr
    error: 1 tests failed
    ");
    let failures = suite(BOTH_PASS).run("test . --fail-only").stdout;
    assert!(
        failures
            .contains("Test Summary: 1 out of 2 tests failed\n\nAggregated Failed Test Cases : \n"),
        "{failures}"
    );
    assert!(
        failures.contains("default/bad") && !failures.contains("default/good"),
        "{failures}"
    );
}

#[test]
fn a_format_gives_one_document_for_all_suites() {
    let sandbox = suite(BOTH_PASS);
    let stdout = |format: &str| {
        sandbox
            .run(&format!("test . -o {format} -t resource=*bad"))
            .stdout
    };
    assert_snapshot!(["yaml", "markdown", "junit"].map(stdout).join("\n"), @r#"
    - ID: 1
      POLICY: team
      REASON: Want pass, got fail
      RESOURCE: v1/Pod/default/bad
      RESULT: Fail
      RULE: label

    | ID | POLICY | RULE | RESOURCE | RESULT | REASON |
    |----|----|----|----|----|----|
    | 1 | team | label | v1/Pod/default/bad | Fail | Want pass, got fail |

    <?xml version="1.0" encoding="UTF-8"?>
    <testsuites tests="1" failures="1">
     <testsuite name="team" tests="1" failures="1">
      <testcase classname="label" name="v1/Pod/default/bad">
       <failure message="Want pass, got fail">Reason: Want pass, got fail
    Policy: team
    Rule: label
    Resource: v1/Pod/default/bad</failure>
      </testcase>
     </testsuite>
    </testsuites>
    "#);
    let nested = format!("policies: [../policy.yaml]\nresources: [../pods.yaml]\n{BOTH_PASS}");
    sandbox.write(
        ".kyverno-test/kyverno-test.yaml",
        format!("{nested}---\n{nested}"),
    );
    assert_eq!(rows(&sandbox, "").1.len(), 6);
}

#[test]
fn every_saved_form_of_a_manifest_runs() {
    let sandbox = suite(BOTH_PASS);
    for form in saved_forms(&sandbox.read("kyverno-test.yaml")) {
        assert_rows(
            sandbox.write("kyverno-test.yaml", form),
            "",
            1,
            &["good Pass: Ok", "bad Fail: Want pass, got fail"],
        );
    }
}

#[test]
fn what_kyverno_lets_pass_is_noticed_and_fails_when_strict() {
    for (result, lenient, strict) in [
        (
            "rule: label, resources: [good], result: fail",
            "good Pass: Want fail, got pass",
            "good Fail: Want fail, got pass",
        ),
        (
            "rule: other, resources: [good], result: pass",
            "good Pass: Excluded",
            "good Fail: Excluded",
        ),
    ] {
        let sandbox = suite(&format!("results: [{{policy: team, {result}}}]"));
        assert_rows(&sandbox, "--compat 1.17", 0, &[lenient]);
        assert_rows(&sandbox, "--compat 1.17 --strict", 1, &[strict]);
        assert!(
            sandbox
                .run("test . --compat 1.17")
                .stderr
                .contains("1 test(s) pass only by Kyverno's lenient rules")
        );
    }
    let sandbox =
        suite("results: [{policy: team, rule: label, resources: [good, gone], result: pass}]");
    assert!(
        sandbox
            .run("test .")
            .stderr
            .contains("names gone, which is not among its resources")
    );
    assert_rows(
        &sandbox,
        "--strict",
        1,
        &["good Pass: Ok", "gone Fail: Not found"],
    );
}

#[test]
fn kyverno_1_17_holds_most_cel_families_to_an_expected_fail() {
    for (family, code, row) in [
        ("ValidatingPolicy", 1, "good Fail: Want fail, got pass"),
        (
            "ValidatingAdmissionPolicy",
            1,
            "good Fail: Want fail, got pass",
        ),
        ("MutatingPolicy", 1, "good Fail: Want fail, got pass"),
        ("DeletingPolicy", 1, "good Fail: Want fail, got pass"),
        (
            "MutatingAdmissionPolicy",
            0,
            "good Pass: Want fail, got pass",
        ),
        ("GeneratingPolicy", 0, "good Pass: Want fail, got pass"),
    ] {
        let sandbox = suite(&format!(
            "results: [{{policy: team, is{family}: true, resources: [good], result: fail}}]"
        ));
        assert_rows(&sandbox, "--compat 1.17", code, &[row]);
    }
}

#[test]
fn an_unknown_policy_fails() {
    let sandbox =
        suite("results: [{policy: absent, rule: label, resources: [good], result: fail}]");
    assert_rows(&sandbox, "", 1, &["good Fail: Not found"]);
}

#[test]
fn resources_can_be_named_in_every_form() {
    for form in [
        "resourceSpecs: [{version: v1, kind: Pod, namespace: default, name: bad}], result: fail",
        "resource: bad, namespace: default, status: fail",
    ] {
        assert_rows(
            &suite(&format!("results: [{{policy: team, rule: label, {form}}}]")),
            "--strict",
            0,
            &["bad Pass: Ok"],
        );
    }
}

#[test]
fn a_rules_name_covers_what_autogen_makes_of_it() {
    let sandbox = suite("results: [{policy: team, rule: label, resources: [web], result: fail}]");
    sandbox.write(
        "pods.yaml",
        "{apiVersion: batch/v1, kind: CronJob, metadata: {name: web}}",
    );
    assert_rows(&sandbox, "--strict", 0, &["web Pass: Ok"]);
}

#[test]
fn a_rule_that_is_not_checked_never_passes() {
    let rule = "verifyImages: [{imageReferences: ['*']}]";
    let sandbox = suite_of_rule(
        rule,
        "results: [{policy: team, rule: label, resources: [bad], result: fail}]",
    );
    sandbox.write(
        "pods.yaml",
        crate::support::pod("a", "bad", json!({})).to_string(),
    );
    assert_rows(&sandbox, "", 2, &["bad Fail: Not checked"]);
}

#[test]
fn a_patched_resource_is_compared_and_its_diff_shown() {
    let rule = "mutate: {patchStrategicMerge: {metadata: {labels: {team: none}}}}";
    let results = "results: [{policy: team, rule: label, resources: [bad], result: pass, patchedResources: out.yaml}]";
    let sandbox = suite_of_rule(rule, results);
    let expect = |team: &str| format!("{PODS}  annotations: {{}}\n  labels: {{team: {team}}}\n");
    assert_rows(
        sandbox.write("out.yaml", expect("none")),
        "--strict",
        0,
        &["bad Pass: Ok"],
    );
    let run = sandbox.write("out.yaml", expect("some")).run("test .");
    assert!(
        run.code == 1 && run.stdout.contains("\n-    team: some\n+    team: none\n"),
        "{run}"
    );
}

#[test]
fn a_target_is_compared_under_its_own_name() {
    let rule = "mutate: {targets: [{apiVersion: v1, kind: ConfigMap, name: c, namespace: default}], patchStrategicMerge: {data: {k: new}}}";
    let map = |value: &str| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{k: {value}}}}}")
    };
    let naming = |name: &str, expected: &str| {
        let result = format!(
            "{{policy: team, rule: label, resources: [{name}], result: pass, patchedResources: out.yaml}}"
        );
        let sandbox = suite_of_rule(
            rule,
            &format!("targetResources: [in.yaml]\nresults: [{result}]"),
        );
        sandbox
            .write("pods.yaml", PODS.split("---").next().unwrap())
            .write("in.yaml", map("old"))
            .write("out.yaml", map(expected));
        sandbox
    };
    assert_rows(&naming("c", "new"), "--strict", 0, &["c Pass: Ok"]);
    assert_rows(&naming("c", "other"), "", 1, &["c Fail: Resource diff"]);
    assert_rows(
        naming("c", "new").write("out.yaml", PODS),
        "",
        1,
        &["c Fail: Resource error"],
    );
    assert_rows(&naming("good", "other"), "", 0, &["c Pass: Resource diff"]);
    assert_rows(
        &naming("good", "other"),
        "--strict",
        1,
        &["c Fail: Resource diff"],
    );
}

#[test]
fn a_cloned_secret_is_compared_but_not_shown() {
    let secret = |namespace: &str, key: &str| {
        format!(
            "{{apiVersion: v1, kind: Secret, metadata: {{name: s, namespace: {namespace}}}, data: {{key: {key}}}}}"
        )
    };
    let rule = "generate: {apiVersion: v1, kind: Secret, name: s, namespace: to, clone: {name: s, namespace: from}}";
    let files = "cloneSourceResource: source.yaml, generatedResource: out.yaml";
    let sandbox = suite_of_rule(
        rule,
        &format!(
            "results: [{{policy: team, rule: label, resources: [bad], result: pass, {files}}}]"
        ),
    );
    sandbox.write("source.yaml", secret("from", "c291cmNl"));
    assert_rows(
        sandbox.write("out.yaml", secret("to", "c291cmNl")),
        "--strict",
        0,
        &["s Pass: Ok"],
    );
    let Run { code, stdout, .. } = sandbox
        .write("out.yaml", secret("to", "b3RoZXI="))
        .run("test . --detailed-results");
    assert!(
        code == 1
            && stdout.contains("(changed)")
            && !stdout.contains("c291")
            && !stdout.contains("b3Ro"),
        "{stdout}"
    );
}

#[test]
fn cluster_resources_answer_api_calls() {
    let rule = "context: [{name: count, apiCall: {urlPath: '/api/v1/namespaces/a/services?labelSelector=x%3D1', \
                jmesPath: length(items)}}]\n    validate: {deny: {conditions: {all: [{key: '{{count}}', operator: NotEquals, value: 1}]}}}";
    let sandbox = suite_of_rule(
        rule,
        &format!("clusterResources: [cluster.yaml]\n{BOTH_PASS}"),
    );
    let service = |namespace, x| json!({"apiVersion": "v1", "kind": "Service", "metadata": {"namespace": namespace, "labels": {"x": x}}});
    let cluster =
        json!({"spec": {"resources": [service("a", "1"), service("a", "2"), service("b", "1")]}});
    assert_rows(
        sandbox.write("cluster.yaml", cluster.to_string()),
        "",
        0,
        &["good Pass: Ok", "bad Pass: Ok"],
    );
}

#[test]
fn a_json_payload_is_judged() {
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "small"},
        "spec": {"evaluation": {"mode": "JSON"}, "validations": [{"expression": "object.size < 3"}]},
    });
    let sandbox = Sandbox::new();
    sandbox
        .write("policy.json", policy.to_string())
        .write("in.json", r#"{"size": 5}"#);
    sandbox.write(
        "kyverno-test.yaml",
        "{policies: [policy.json], jsonPayload: in.json, results: [{policy: small, result: fail}]}",
    );
    assert_rows(&sandbox, "--strict", 0, &["in.json Pass: Ok"]);
}

#[test]
fn checks_assert_on_the_results_that_they_match() {
    let checks = "\
checks:
- match: {resource: {metadata: {labels: {team: web}}}, policy: {kind: ClusterPolicy}}
  assert: {status: pass, '(contains(message, name))': true}
- match: {rule: {status: fail}}
  assert: {ruleType: Mutation}
  error: {name: label}
";
    let expected = [
        "good Pass: Ok",
        r#"bad Fail: ruleType: Invalid value: "Validation": Expected value: "Mutation""#,
        "bad Fail: The assertion succeeded but was expected to fail",
    ];
    assert_rows(&suite(checks), "", 1, &expected);
}

#[test]
fn a_faulty_manifest_is_a_gap_and_the_others_run() {
    let sandbox = suite("results: [{policy: team, rule: label, resources: [good], result: pass}]");
    sandbox.write(
        "a/kyverno-test.yaml",
        "results:\n- policy: team\n  result: passs\n",
    );
    assert_rows(&sandbox, "", 2, &["good Pass: Ok"]);
    assert_snapshot!(sandbox.run("test a").stderr, @r"
    notice: no test was run
    incomplete: a/kyverno-test.yaml:3:3: results[0].result: unknown value `passs`; did you mean `pass`?
      3 |   result: passs
        |   ^
    ");
}

#[test]
fn no_tests_is_a_failure_only_on_request() {
    let sandbox = suite(BOTH_PASS);
    let codes = [
        "-f other.yaml",
        "-f other.yaml --require-tests",
        "-t policy=x --require-tests",
        "absent",
        "-t x=y",
    ];
    assert_eq!(
        codes.map(|flags| sandbox.run(&format!("test . {flags}")).code),
        [0, 1, 1, 2, 2]
    );
}

#[test]
fn any_text_stays_text_in_junit_and_markdown() {
    let rule = r#"validate: {message: "a\uFFFF <b> *c* | @d", deny: {}}"#;
    let sandbox = suite_of_rule(rule, BOTH_PASS);
    let junit = sandbox.run("test . -o junit --detailed-results").stdout;
    assert!(junit.contains("Message: a\u{fffd} &lt;b&gt;"), "{junit}");
    let markdown = sandbox.run("test . -o markdown --detailed-results").stdout;
    let escaped = " &lt;b&gt; &#42;c&#42; &#124; @&#8203;d |";
    assert!(markdown.contains(escaped), "{markdown}");
}
