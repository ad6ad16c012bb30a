//! Inputs, the output folder, exceptions and baselines.

use serde_json::{Value, json};

use super::{convert, failures, stream, team_policy};
use crate::sandbox::Sandbox;
use crate::support::pod;

const AS_JSON: &str = "--policy-report --output-format json";

/// An exception from the policy `team` for Pods whose names start with `old`.
pub(super) fn exception() -> Value {
    json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"name": "old", "namespace": "default"},
        "spec": {
            "exceptions": [{"policyName": "team", "ruleNames": ["rule"]}],
            "match": {"any": [{"resources": {"kinds": ["Pod"], "names": ["old*"]}}]},
        },
    })
}

fn with_team_policy() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", stream(&[team_policy("team")]));
    let pods = ["new", "old-1"].map(|name| pod("shop", name, json!({})));
    sandbox.write("pods.yaml", stream(&pods));
    sandbox
}

#[test]
fn the_summary_calls_it_a_check() {
    let run = with_team_policy().run("convert classic.yaml -o cel -r pods.yaml");
    assert_eq!((run.code, &*run.stdout), (0, ""), "{run}");
    for words in [
        "ClusterPolicy team -> cel/team.yaml: ",
        "objects agreed, with passes and failures; so did 2 of yours",
        "a check, not a proof",
    ] {
        assert!(run.stderr.contains(words), "{words}\n{run}");
    }
}

#[test]
fn nothing_to_convert_is_no_success() {
    let sandbox = with_team_policy();
    for arguments in ["convert", "convert pods.yaml", "convert missing.yaml"] {
        let run = sandbox.run(arguments);
        assert_eq!((run.code, &*run.stdout), (2, ""), "{run}");
    }
}

#[test]
fn only_an_earlier_conversion_is_overwritten() {
    let sandbox = with_team_policy();
    for _ in 0..2 {
        assert_eq!(sandbox.run("convert classic.yaml -o cel").code, 0);
    }
    let classic = sandbox.read("classic.yaml");
    sandbox.write("own/team.yaml", &classic);
    let run = sandbox.run("convert own -o own");
    assert_eq!(run.code, 2, "{run}");
    assert_eq!(sandbox.read("own/team.yaml"), classic);
}

#[test]
fn a_file_from_windows_or_a_pipe_converts_like_any_other() {
    let sandbox = with_team_policy();
    let classic = sandbox.read("classic.yaml");
    let expected = sandbox.run("convert classic.yaml").stdout;
    assert!(expected.contains("kind: ValidatingPolicy"));
    let from_windows = format!("\u{feff}{}", classic.replace('\n', "\r\n"));
    sandbox.write("windows.yaml", from_windows);
    assert_eq!(sandbox.run("convert windows.yaml").stdout, expected);
    assert_eq!(sandbox.pipe("convert -", classic).stdout, expected);
}

#[test]
fn what_has_no_counterpart_is_a_notice_and_a_comment() {
    let mut enforced = team_policy("team");
    enforced["spec"]["rules"][0]["validate"]["failureAction"] = json!("Enforce");
    let run = convert(&[enforced], "");
    assert_eq!(run.code, 0, "{run}");
    assert!(
        run.stdout.contains("# Note: `allowExistingViolations`"),
        "{run}"
    );
    assert!(run.stderr.contains("`allowExistingViolations`"), "{run}");
}

#[test]
fn an_exception_still_excuses() {
    let sandbox = with_team_policy();
    sandbox.write("exception.yaml", stream(&[exception()]));
    let run = sandbox.run("convert classic.yaml --exception exception.yaml -o cel");
    assert_eq!(run.code, 0, "{run}");
    let apply = |flags: &str| {
        failures(&sandbox.run(&format!(
            "apply cel/team.yaml -r pods.yaml {AS_JSON} {flags}"
        )))
    };
    assert_eq!(apply(""), ["team new", "team old-1"]);
    assert_eq!(apply("--exception cel/exceptions"), ["team new"]);
}

#[test]
fn a_baseline_carries_over() {
    let sandbox = with_team_policy();
    sandbox.run("apply classic.yaml -r pods.yaml --write-baseline known.yaml");
    assert_eq!(sandbox.run("convert classic.yaml -o cel").code, 0);
    let known = sandbox.run("apply cel -r pods.yaml --baseline known.yaml");
    assert_eq!(known.code, 0, "{known}");
    sandbox.write("more.yaml", stream(&[pod("shop", "more", json!({}))]));
    let more = sandbox.run("apply cel -r pods.yaml -r more.yaml --baseline known.yaml");
    assert_eq!(more.code, 1, "{more}");
}

#[test]
fn a_policy_with_a_misspelt_type_is_not_passed_over() {
    for (field, typed) in [("kind", "CLUSTERPOLICY"), ("apiVersion", "kyverno/v1")] {
        let mut misspelt = team_policy("misspelt");
        misspelt[field] = json!(typed);
        let run = convert(&[team_policy("team"), misspelt], "");
        assert_eq!(run.code, 2, "{run}");
        assert!(run.stderr.contains("check apiVersion and kind"), "{run}");
    }
}
