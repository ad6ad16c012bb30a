use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{labelled, policy, refusing};
use crate::sandbox::Sandbox;

const SCAN: &str = "apply labels.yaml more.yaml -r good.yaml,half.yaml";

/// Beside `labels.yaml`: a rule that cannot be checked, one for another kind, and one for deletions.
fn partly_checkable() -> Sandbox {
    let signed = policy("signed", "Pod", "verifyImages: [{imageReferences: ['*']}]");
    let undeletable = refusing("Pod", "keep it").replace("kinds:", "operations: [DELETE], kinds:");
    let sandbox = labelled();
    sandbox.write(
        "more.yaml",
        signed + &policy("services", "Service", "validate: {deny: {}}") + &undeletable,
    );
    sandbox
}

#[test]
fn an_unchecked_rule_is_one_gap_and_no_result() {
    assert_snapshot!(partly_checkable().run(&format!("{SCAN} --show-coverage")), @"
    exit 2
    --- stdout

    Applying 9 policy rule(s) to 2 resource(s)...
    policy labels -> resource default/Pod/half failed:
    1 - tier validation error: name a tier. rule tier failed at path /metadata/labels/tier/


    pass: 3, fail: 1, warn: 0, error: 0, skip: 0 

    Coverage: incomplete
      Scanned:
        2 Pod (v1)
      Not checked:
        signed/check was not checked: the rule reads images from their registries; pass --registry to allow that
      Notices:
        these rules cannot apply outside admission: refuse/check
      Rules that matched nothing:
        services/check
        refuse/check
    --- stderr
    notice: these rules cannot apply outside admission: refuse/check
    incomplete: signed/check was not checked: the rule reads images from their registries; pass --registry to allow that
    ");
}

#[test]
fn allow_incomplete_keeps_the_lines() {
    let sandbox = partly_checkable();
    let (strict, lenient) = (
        sandbox.run(SCAN),
        sandbox.run(&format!("{SCAN} --allow-incomplete")),
    );
    assert_eq!((strict.code, lenient.code), (2, 1));
    assert_eq!(
        (strict.stdout, strict.stderr),
        (lenient.stdout, lenient.stderr)
    );
}

#[test]
fn a_report_carries_its_coverage() {
    let run = partly_checkable().run(&format!("{SCAN} --report json --show-coverage"));
    let annotations = &run.json()["metadata"]["annotations"];
    let coverage: Value =
        serde_json::from_str(annotations["kyverno-rs/coverage"].as_str().unwrap()).unwrap();
    assert_eq!(annotations["kyverno-rs/complete"], "false");
    assert_eq!(
        coverage["scanned"],
        json!([{"apiVersion": "v1", "kind": "Pod", "objects": 2}])
    );
    assert_eq!(
        coverage["unmatchedRules"],
        json!(["services/check", "refuse/check"])
    );
    assert!(
        coverage["gaps"][0]
            .as_str()
            .unwrap()
            .starts_with("signed/check was not checked")
    );
    assert!(run.stderr.contains("Coverage: incomplete"), "{run}");
}

#[test]
fn a_rule_counts_as_matched_through_autogen() {
    let deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {}}}}";
    let sandbox = Sandbox::new();
    sandbox.write("refuse.yaml", refusing("Pod", "no"));
    let run = sandbox.pipe("apply refuse.yaml -r - --show-coverage", deployment);
    assert!(
        run.stdout
            .ends_with("Coverage: complete\n  Scanned:\n    1 Deployment (apps/v1)\n"),
        "{run}"
    );
}

#[test]
fn matching_nothing_is_a_notice() {
    let run = labelled().pipe(
        "apply labels.yaml -r -",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
    );
    assert_snapshot!(run, @"
    exit 0
    --- stdout

    Applying 2 policy rule(s) to 1 resource(s)...

    pass: 0, fail: 0, warn: 0, error: 0, skip: 0 
    --- stderr
    notice: nothing matched: no rule applies to any of the 1 object(s)
    ");
}

#[test]
fn having_no_policy_is_a_gap() {
    let sandbox = labelled();
    sandbox.write(
        "foreground.yaml",
        super::LABELS.replace("spec:\n", "spec:\n  background: false\n"),
    );
    let runs = ["good.yaml", "foreground.yaml --background"]
        .map(|args| sandbox.run(&format!("apply {args} -r bad.yaml")));
    assert_eq!(runs.each_ref().map(|run| run.code), [2, 2]);
    assert_snapshot!(runs.map(|run| run.stderr).concat(), @"
    notice: no policy in good.yaml
    incomplete: no policy was loaded; name a file or a folder that has one, or builtin:baseline
    incomplete: every policy turns background scanning off; leave out --background
    ");
}
