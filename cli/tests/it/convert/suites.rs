//! `--tests`.

use serde_json::json;

use super::command::exception;
use super::{stream, team_policy};
use crate::sandbox::Sandbox;
use crate::support::pod;

/// A suite that expects `result` of the Pod without a label.
fn with_suite(result: &str) -> Sandbox {
    let expect = |name: &str, result: &str| json!({"policy": "team", "rule": "rule", "kind": "Pod", "resources": [name], "result": result});
    let suite = json!({
        "apiVersion": "cli.kyverno.io/v1alpha1", "kind": "Test", "metadata": {"name": "teams"},
        "policies": ["../policies/team.yaml"], "resources": ["pods.yaml"], "exceptions": ["exception.yaml"],
        "results": [expect("good", "pass"), expect("bad", result), expect("old", "skip")],
    });
    let pods = [
        pod("shop", "good", json!({"team": "a"})),
        pod("shop", "bad", json!({})),
        pod("shop", "old", json!({})),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("policies/team.yaml", stream(&[team_policy("team")]));
    sandbox.write("tests/kyverno-test.yaml", stream(&[suite]));
    sandbox.write("tests/exception.yaml", stream(&[exception()]));
    sandbox.write("tests/pods.yaml", stream(&pods));
    sandbox
}

#[test]
fn a_converted_suite_tests_the_converted_policy() {
    let sandbox = with_suite("fail");
    let run = sandbox.run("convert policies --tests tests -o cel");
    assert_eq!(run.code, 0, "{run}");
    let passing = sandbox.run("test cel");
    assert_eq!(passing.code, 0, "{passing}");

    let weakened = sandbox.read("cel/team.yaml").replace("!= ''", "!= 'x'");
    let failing = sandbox.write("cel/team.yaml", weakened).run("test cel");
    assert_eq!(failing.code, 1, "{failing}");
}

#[test]
fn a_suite_that_fails_as_converted_is_reported() {
    let run = with_suite("pass").run("convert policies --tests tests -o cel");
    assert_eq!(run.code, 2, "{run}");
    assert!(run.stderr.contains("fails as converted"), "{run}");
}
