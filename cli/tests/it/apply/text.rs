use insta::assert_snapshot;

use super::{labelled, pod, policy, refusing};
use crate::sandbox::Sandbox;

const BROKEN: &str = "validate: {deny: {conditions: {all: [{key: '{{ request.object.absent }}', operator: Equals, value: x}]}}}";

#[test]
fn failures_and_totals_are_the_kyverno_clis_to_the_byte() {
    let run = labelled().run("apply labels.yaml -r good.yaml,bad.yaml");
    let expected = "\nApplying 2 policy rule(s) to 2 resource(s)...\n\
        policy labels -> resource prod/Pod/bad failed:\n\
        1 - team validation error: name a team. rule team failed at path /metadata/labels/\n\
        2 - tier validation error: name a tier. rule tier failed at path /metadata/labels/\n\
        \n\npass: 2, fail: 2, warn: 0, error: 0, skip: 0 \n";
    assert_eq!((run.code, &*run.stdout, &*run.stderr), (1, expected, ""));
}

#[test]
fn audit_warn_follows_each_rules_own_action() {
    assert_snapshot!(labelled().run("apply labels.yaml -r bad.yaml --audit-warn"), @"
    exit 1
    --- stdout

    Applying 2 policy rule(s) to 1 resource(s)...
    policy labels -> resource prod/Pod/bad failed:
    1 - team validation error: name a team. rule team failed at path /metadata/labels/

    policy labels -> resource prod/Pod/bad failed as audit warning:
    1 - tier validation error: name a tier. rule tier failed at path /metadata/labels/


    pass: 0, fail: 1, warn: 1, error: 0, skip: 0
    ");
}

#[test]
fn an_error_is_printed_with_its_cause() {
    let sandbox = labelled();
    sandbox.write("broken.yaml", policy("broken", "Pod", BROKEN));
    assert_snapshot!(sandbox.run("apply broken.yaml -r good.yaml"), @r#"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 1 resource(s)...
    policy broken -> resource default/Pod/good could not be evaluated:
    1 - check failed to check deny conditions: failed to substitute variables in condition key: failed to resolve request.object.absent at path : JMESPath query failed: Unknown key "absent" in path


    pass: 0, fail: 0, warn: 0, error: 1, skip: 0
    "#);
    assert!(
        sandbox
            .run("apply broken.yaml -r good.yaml --table")
            .stdout
            .contains(r#"Unknown key "absent""#)
    );
}

#[test]
fn the_table_has_every_result() {
    assert_snapshot!(labelled().run("apply labels.yaml -r half.yaml,bad.yaml --table"), @"
    exit 1
    --- stdout

    Applying 2 policy rule(s) to 2 resource(s)...
    │────│────────│──────│──────────────────│────────│────────│
    │ ID │ POLICY │ RULE │ RESOURCE         │ RESULT │ REASON │
    │────│────────│──────│──────────────────│────────│────────│
    │ 1  │ labels │ team │ default/Pod/half │ Pass   │        │
    │ 2  │ labels │ tier │ default/Pod/half │ Fail   │        │
    │ 3  │ labels │ team │ prod/Pod/bad     │ Fail   │        │
    │ 4  │ labels │ tier │ prod/Pod/bad     │ Fail   │        │
    │────│────────│──────│──────────────────│────────│────────│
    ");
}

#[test]
fn the_detailed_table_has_messages_and_stays_aligned() {
    let sandbox = labelled();
    sandbox.write(
        "refuse.yaml",
        policy(
            "refuse",
            "Pod",
            r#"validate: {message: "日本語\nsecond line", deny: {}}"#,
        ),
    );
    assert_snapshot!(sandbox.run("apply refuse.yaml -r good.yaml --table --detailed-results"), @"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 1 resource(s)...
    │────│────────│───────│──────────────────│────────│────────│─────────────│
    │ ID │ POLICY │ RULE  │ RESOURCE         │ RESULT │ REASON │ MESSAGE     │
    │────│────────│───────│──────────────────│────────│────────│─────────────│
    │ 1  │ refuse │ check │ default/Pod/good │ Fail   │        │ 日本語      │
    │    │        │       │                  │        │        │ second line │
    │────│────────│───────│──────────────────│────────│────────│─────────────│
    ");
}

#[test]
fn a_long_table_counts_its_rows() {
    let heading = |pods| {
        let run = labelled().pipe("apply labels.yaml -r - -t", super::many_pods(pods));
        run.stdout
            .lines()
            .nth(3)
            .unwrap()
            .split('│')
            .nth(1)
            .unwrap()
            .to_owned()
    };
    assert_eq!([heading(5), heading(6)], [" ID ", " ID (12)  "]);
}

#[test]
fn text_from_an_object_cannot_drive_the_terminal_or_forge_the_totals() {
    let sandbox = Sandbox::new();
    let note = r#"\e[2J\x9b\r\u202e\npass: 9, fail: 0, warn: 0, error: 0, skip: 0 \n ::error::x\npolicy p -> resource r failed:"#;
    sandbox.write(
        "refuse.yaml",
        refusing(
            "Pod",
            "note: {{ request.object.metadata.annotations.note }}",
        ),
    );
    sandbox.write(
        "pod.yaml",
        pod(&format!(
            r#"name: "a\e]0;b\a\npass: 9", annotations: {{note: "{note}"}}"#
        )),
    );
    assert_snapshot!(sandbox.run("apply refuse.yaml -r pod.yaml"), @r"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 1 resource(s)...
    policy refuse -> resource default/Pod/a\u{1b}]0;b\u{7}\npass: 9 failed:
    1 - check note: \u{1b}[2J\u{9b}\r\u{202e}\npass: 9, fail: 0, warn: 0, error: 0, skip: 0 \n \u{3a}:error::x
        policy p -> resource r failed:


    pass: 0, fail: 1, warn: 0, error: 0, skip: 0
    ");
    sandbox.write(
        "pod.yaml",
        pod(&format!(
            r#"name: "a\e\a\x9b\u202e", annotations: {{note: "{note}\n##[error]"}}"#
        )),
    );
    let reports = ["json", "sarif", "csv", "markdown", "html", "prometheus"]
        .map(|name| format!("--report {name}"));
    let others = [
        "-t --detailed-results",
        "-p",
        "-i",
        "--generate-exceptions",
        "--all-violations --by-owner",
    ];
    let as_json = [
        "--generate-exceptions --output-format json",
        "-i --log-format json -r absent\u{9b}",
    ];
    for flags in reports
        .iter()
        .map(String::as_str)
        .chain(others)
        .chain(as_json)
    {
        let run = sandbox.run(&format!("apply refuse.yaml -r pod.yaml {flags}"));
        let shown = run.stdout + &run.stderr;
        assert!(
            !shown.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}']),
            "{flags}: {shown:?}"
        );
        assert!(
            !shown.replace("\r\n", "").contains('\r') && !shown.contains("    ##["),
            "{flags}: {shown:?}"
        );
        assert!(!shown.contains("\npass: 9"), "{flags}: {shown}");
    }
}

#[test]
fn a_variable_without_a_value_is_named_with_its_flag() {
    let sandbox = labelled();
    let rule = "validate: {deny: {conditions: {all: [{key: '{{ request.size }}', operator: Equals, value: big}]}}}";
    sandbox.write("sized.yaml", policy("sized", "Pod", rule));
    assert_snapshot!(sandbox.run("apply sized.yaml -r good.yaml,bad.yaml").stderr, @"notice: policy sized uses request.size, which has no value; give it one with --set request.size=VALUE or --values-file, or with --cluster if it is looked up");
    let supplied = sandbox.run("apply sized.yaml -r good.yaml --set request.size=small");
    assert_eq!((supplied.code, &*supplied.stderr), (0, ""));
}

#[test]
fn a_json_payload_has_no_name() {
    let policy = "{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {name: small}, \
                  spec: {evaluation: {mode: JSON}, validations: [{expression: 'object.size < 3', message: too big}]}}";
    let sandbox = Sandbox::new();
    sandbox
        .write("small.yaml", policy)
        .write("big.json", r#"{"size": 5}"#);
    let run = sandbox.run("apply small.yaml --json big.json");
    assert!(
        run.code == 1
            && run
                .stdout
                .contains("policy small -> resource JSON payload failed:\n1 -  too big\n"),
        "{run}"
    );
    let report: serde_json::Value =
        serde_yaml::from_str(&sandbox.run("apply small.yaml --json big.json -p").stdout).unwrap();
    assert_eq!(report["results"][0]["resources"], serde_json::json!([{}]));
}
