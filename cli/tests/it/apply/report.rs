use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{LABELS, labelled, names_in};

fn without_timestamps(mut report: Value) -> Value {
    for result in report["results"].as_array_mut().unwrap() {
        let timestamp = result.as_object_mut().unwrap().remove("timestamp").unwrap();
        assert!(timestamp["seconds"].as_i64().unwrap() > 1_700_000_000 && timestamp["nanos"] == 0);
    }
    report
}

#[test]
fn the_yaml_report() {
    let run = labelled()
        .run("apply labels.yaml -r half.yaml --policy-report")
        .to_string();
    let lines: Vec<_> = run
        .lines()
        .filter(|line| !line.starts_with("    seconds: "))
        .collect();
    assert_snapshot!(lines.join("\n"), @r#"
    exit 1
    --- stdout
    apiVersion: openreports.io/v1alpha1
    kind: ClusterReport
    results:
    - category: Hygiene
      message: validation rule 'team' passed.
      policy: labels
      properties:
        process: background scan
      resources:
      - apiVersion: v1
        kind: Pod
        name: half
        namespace: default
      result: pass
      rule: team
      scored: true
      severity: high
      source: kyverno
      timestamp:
        nanos: 0
    - category: Hygiene
      message: 'validation error: name a tier. rule tier failed at path /metadata/labels/tier/'
      policy: labels
      properties:
        failureAction: Audit
        process: background scan
      resources:
      - apiVersion: v1
        kind: Pod
        name: half
        namespace: default
      result: fail
      rule: tier
      scored: true
      severity: high
      source: kyverno
      timestamp:
        nanos: 0
    source: ""
    metadata:
      annotations:
        kyverno-rs/complete: "true"
        kyverno-rs/coverage: '{"gaps":[],"notices":[],"scanned":[{"apiVersion":"v1","kind":"Pod","objects":1}],"unmatchedRules":[]}'
      name: merged
    summary:
      error: 0
      fail: 1
      pass: 1
      skip: 0
      warn: 0
    "#);
}

#[test]
fn a_result_has_the_kyverno_clis_fields() {
    let report = labelled()
        .run("apply labels.yaml -r bad.yaml -p --output-format json --audit-warn")
        .json();
    assert_eq!(
        report["summary"],
        json!({"pass": 0, "fail": 1, "warn": 1, "error": 0, "skip": 0})
    );
    let expected = json!({
        "source": "kyverno", "policy": "labels", "rule": "tier", "category": "Hygiene", "severity": "high",
        "result": "warn", "scored": true, "properties": {"failureAction": "Audit", "process": "background scan"},
        "resources": [{"apiVersion": "v1", "kind": "Pod", "namespace": "prod", "name": "bad", "uid": "1-2"}],
        "message": "validation error: name a tier. rule tier failed at path /metadata/labels/",
    });
    assert_eq!(without_timestamps(report)["results"][1], expected);
}

#[test]
fn one_scan_feeds_text_and_both_reports_and_they_agree() {
    let sandbox = labelled();
    let namespaced = LABELS
        .replace("ClusterPolicy", "Policy")
        .replace("name: labels", "name: own\n  namespace: prod");
    sandbox.write(
        "own.yaml",
        namespaced.replace("high", "dire\n    policies.kyverno.io/scored: 'false'"),
    );
    let scan = "apply labels.yaml own.yaml -r good.yaml,bad.yaml";
    assert_eq!(
        sandbox.run(&format!("{scan} --report json=r.json --report yaml=r.yaml")),
        sandbox.run(scan)
    );
    let report = without_timestamps(serde_json::from_str(&sandbox.read("r.json")).unwrap());
    assert_eq!(
        report,
        without_timestamps(serde_yaml::from_str(&sandbox.read("r.yaml")).unwrap())
    );
    let own = &report["results"][4];
    assert_eq!([&own["policy"], &own["result"]], ["prod/own", "warn"]);
    assert_eq!([own.get("severity"), own.get("scored")], [None, None]);
}

#[test]
fn a_report_is_one_document_even_when_nothing_was_checked() {
    let sandbox = labelled();
    for scan in [
        "labels.yaml -r -",
        "absent.yaml -r good.yaml",
        "labels.yaml --cluster --kubeconfig absent",
    ] {
        let run = sandbox.run(&format!("apply {scan} --report json"));
        let as_yaml: Value =
            serde_yaml::from_str(&sandbox.run(&format!("apply {scan} -p")).stdout).unwrap();
        assert_eq!(run.json(), as_yaml, "{scan}");
        assert_eq!(
            [&as_yaml["kind"], &as_yaml["metadata"]["name"]],
            ["ClusterReport", "merged"]
        );
        assert_eq!(as_yaml["results"], json!([]));
        assert_eq!(
            as_yaml["metadata"]["annotations"]["kyverno-rs/complete"],
            (run.code == 0).to_string()
        );
    }
}

#[test]
fn a_scan_that_checked_nothing_leaves_an_existing_report_alone() {
    let sandbox = labelled();
    sandbox.write("out/r.json", "earlier");
    let run = sandbox.run("apply absent.yaml -r good.yaml --report json=out/r.json");
    assert!(
        run.code == 2 && run.stderr.contains("out/r.json was not written"),
        "{run}"
    );
    assert_eq!(sandbox.read("out/r.json"), "earlier");
    assert_eq!(names_in(&sandbox, "out"), ["r.json"]);

    assert_eq!(
        sandbox
            .run("apply labels.yaml -r good.yaml,absent.yaml --report json=out/r.json")
            .code,
        2
    );
    assert!(
        sandbox
            .read("out/r.json")
            .contains(r#""kyverno-rs/complete":"false""#)
    );
}

#[test]
fn a_replaced_report_keeps_its_permissions_and_its_links() {
    let sandbox = labelled();
    sandbox.write("r.json", "earlier");
    fs::set_permissions(sandbox.path("r.json"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("r.json", sandbox.path("latest")).unwrap();
    assert_eq!(
        sandbox
            .run("apply labels.yaml -r good.yaml --report json=latest")
            .code,
        0
    );
    assert!(
        sandbox.read("r.json").contains("ClusterReport") && sandbox.path("latest").is_symlink()
    );
    assert_eq!(
        fs::metadata(sandbox.path("r.json"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o640
    );
}
