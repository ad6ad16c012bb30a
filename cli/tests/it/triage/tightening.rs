//! A baseline only tightens: fields, levels, expiry, upgrades, and writers that run at once.

use std::io::Write;
use std::process::Stdio;

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::baseline::{TAGS, VERSION_1, standing};
use super::{object, sandbox, stream, workload};
use crate::sandbox::{Run, Sandbox};
use crate::support::wait_until;

const VERSION_2: &str = include_str!("baseline-v2.yaml");
const REWRITE: &str = "--baseline known.yaml --write-baseline known.yaml";

/// The check of the policy `tags`, in the other ways that there are to write it.
const OTHER_CHECKS: [&str; 3] = [
    "foreach: [{list: request.object.spec.containers, deny: {conditions: [{key: \"{{ contains(element.image, ':') }}\", operator: Equals, value: false}]}}]",
    "deny: {conditions: [{key: \"{{ length(request.object.spec.containers[?!contains(image, ':')]) }}\", operator: GreaterThan, value: 0}]}",
    "cel: {expressions: [{expression: \"object.spec.containers.all(c, c.image.contains(':'))\"}]}",
];

pub fn classic(check: &str) -> String {
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: tags}}, spec: {{rules: [
          {{name: tag, match: {{resources: {{kinds: [Pod]}}}}, validate: {{message: pin it, {check}}}}}]}}}}"
    )
}

fn cel(metadata: Value, expressions: &[&str]) -> String {
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    let validations: Vec<_> = expressions
        .iter()
        .map(|it| json!({"expression": it}))
        .collect();
    let spec = json!({"matchConstraints": {"resourceRules": [pods]}, "validations": validations});
    json!({"apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": metadata, "spec": spec}).to_string()
}

const TAGGED: &str = "object.spec.containers.all(c, c.image.contains(':'))";

/// The Deployment `web`, whose containers are named after their images.
fn web(images: &[&str]) -> Value {
    let containers = images
        .iter()
        .map(|image| json!({"name": image.split(':').next(), "image": image}));
    let mut deployment = object("prod", "Deployment", "web", "", None);
    deployment["spec"]["template"]["spec"]["containers"] = containers.collect();
    deployment
}

fn scan(sandbox: &Sandbox, objects: &[Value], flags: &str) -> Run {
    sandbox
        .write("app.yaml", stream(objects))
        .run(&format!("{TAGS} {flags}"))
}

fn entries(sandbox: &Sandbox) -> String {
    let text = sandbox.read("known.yaml");
    text.split_once("failures:").unwrap().1.trim().to_owned()
}

#[test]
fn one_more_container_is_new_however_the_rule_is_written() {
    let mut policies = OTHER_CHECKS.map(classic).to_vec();
    policies.push(classic("pattern: {spec: {containers: [{image: '*:*'}]}}"));
    policies.push(cel(json!({"name": "tags"}), &[TAGGED]));
    for policy in policies {
        let sandbox = Sandbox::new();
        sandbox.write("policies.yaml", &policy);
        scan(
            &sandbox,
            &[web(&["a", "b:1"])],
            "--write-baseline known.yaml",
        );
        for (images, code) in [
            (&["b:2", "c:1", "a"][..], 0),
            (&["a"], 0),
            (&["a", "b"], 1),
            (&["a:1", "b"], 1),
        ] {
            let run = scan(&sandbox, &[web(images)], "--baseline known.yaml");
            assert_eq!(run.code, code, "{images:?}\n{policy}\n{run}");
        }
    }
}

#[test]
fn a_failure_that_got_worse_shows_what_is_new() {
    let sandbox = sandbox(&[]);
    scan(&sandbox, &[web(&["a"])], "--write-baseline known.yaml");
    assert_snapshot!(scan(&sandbox, &[web(&["a", "b"])], "--baseline known.yaml"), @r#"
    exit 1
    --- stdout

    Applying 3 policy rule(s) to 1 resource(s)...
    policy tags -> resource prod/Deployment/web failed:
    1 - autogen-tag validation error: pin it. rule autogen-tag failed at path /spec/template/spec/containers/0/image/
        - /spec/template/spec/containers/1/image/ (container b): found "b", expected *:*


    pass: 0, fail: 1, warn: 0, error: 0, skip: 0 
    baseline, by rule and top owner: 1 new, 0 known, 0 fixed, 0 not checked
    "#);
}

#[test]
fn a_failure_of_the_whole_pod_is_not_put_down_to_its_containers() {
    let sandbox = Sandbox::new();
    let checks = ["has(object.spec.hostUsers)", "!has(object.spec.hostPID)"];
    sandbox.write("policies.yaml", cel(json!({"name": "tags"}), &checks));
    scan(&sandbox, &[web(&["a"])], "--write-baseline known.yaml");
    let mut grown = web(&["a", "b"]);
    assert_eq!(
        scan(&sandbox, &[grown.clone()], "--baseline known.yaml").code,
        0
    );
    grown["spec"]["template"]["spec"]["hostPID"] = true.into();
    assert_eq!(scan(&sandbox, &[grown], "--baseline known.yaml").code, 1);
}

#[test]
fn an_entry_for_one_check_of_a_rule_does_not_excuse_another() {
    let deny = "deny: {conditions: {any: [
        {key: '{{ request.object.spec.hostPID || `false` }}', operator: Equals, value: true},
        {key: \"{{ length(request.object.spec.containers[?!contains(image, ':')]) }}\", operator: GreaterThan, value: 0}]}}";
    let validations = cel(
        json!({"name": "tags"}),
        &["!has(object.spec.hostPID)", TAGGED],
    );
    let with_host_pid = |images| {
        let mut deployment = web(images);
        deployment["spec"]["template"]["spec"]["hostPID"] = true.into();
        [deployment]
    };
    for policy in [classic(deny), validations] {
        let sandbox = Sandbox::new();
        sandbox.write("policies.yaml", &policy);
        let code = |objects: &[Value]| scan(&sandbox, objects, "--baseline known.yaml").code;
        scan(
            &sandbox,
            &with_host_pid(&["a:1"]),
            "--write-baseline known.yaml",
        );
        assert_eq!(code(&with_host_pid(&["a:1", "b:1"])), 0, "{policy}");
        assert_eq!(code(&with_host_pid(&["a:1", "b"])), 1, "{policy}");

        scan(&sandbox, &[web(&["a"])], "--write-baseline known.yaml");
        assert!(entries(&sandbox).contains(r#"fields: ["spec.containers[a]@2"]"#));
        assert_eq!(code(&with_host_pid(&["a:1"])), 1, "{policy}");
    }
}

#[test]
fn what_was_seen_only_below_a_controller_does_not_excuse_it() {
    let sandbox = sandbox(&[]);
    let broken = workload("prod", "web", "1", "web");
    let mut half_fixed = broken.clone();
    half_fixed[3] = object("prod", "Deployment", "web", "web:2", None);
    scan(&sandbox, &half_fixed, "--write-baseline known.yaml");
    assert_snapshot!(entries(&sandbox), @r#"- {namespace: prod, owner: Deployment.apps/web, policy: tags, rule: tag, below: ["spec.containers[app].image"], files: [app.yaml]}"#);
    assert_eq!(scan(&sandbox, &half_fixed, "--baseline known.yaml").code, 0);
    let run = scan(&sandbox, &broken, "--baseline known.yaml");
    assert!(run.code == 1 && run.stdout.contains("fail: 1,"), "{run}");
}

#[test]
fn a_written_manifest_is_not_excused_by_its_status() {
    let sandbox = sandbox(&[]);
    sandbox.write("known.yaml", "version: 2\nfailures:\n");
    let mut pod = object("prod", "Pod", "once", "a", None);
    pod["status"] = json!({"phase": "Succeeded"});
    assert_eq!(
        scan(&sandbox, &[pod.clone()], "--baseline known.yaml").code,
        1
    );
    pod["metadata"]["uid"] = "from-a-cluster".into();
    assert_eq!(scan(&sandbox, &[pod], "--baseline known.yaml").code, 0);
}

#[test]
fn version_2_is_read_and_a_rewrite_keeps_reasons_and_dates() {
    let sandbox = sandbox(&[]);
    sandbox.write("known.yaml", VERSION_2);
    let run = scan(&sandbox, &workload("prod", "web", "1", "web"), REWRITE);
    assert_eq!(standing(&run), "0 new, 1 known, 0 fixed, 2 not checked");
    assert_eq!(sandbox.read("known.yaml"), VERSION_2);
}

#[test]
fn an_expired_entry_excuses_nothing_even_after_a_rewrite() {
    let sandbox = sandbox(&workload("prod", "web", "1", "web"));
    let with_date = |date: &str| {
        sandbox.write("known.yaml", VERSION_2.replace("\"2999-01-31\"", date));
        sandbox.run(&format!("{TAGS} {REWRITE}"))
    };
    let today = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(10);
    for date in [
        "9999-12-31",
        "2999-01-31T10:00:00+02:00",
        &today.to_string()[..10],
    ] {
        assert_eq!(with_date(date).code, 0, "{date}");
    }
    let run = with_date("01/02/2030");
    assert!(
        run.code == 2 && run.stderr.contains("known.yaml:4:") && run.stderr.contains("YYYY-MM-DD"),
        "{run}"
    );
    assert_eq!(with_date("2020-02-29").code, 1);
    let run = sandbox.run(&format!("{TAGS} --baseline known.yaml"));
    assert_eq!(standing(&run), "1 new, 0 known, 0 fixed, 2 not checked");
    assert_snapshot!(run.stderr, @"notice: expired in the baseline, and so new: tags/tag on prod/Deployment.apps/web (until 2020-02-29: the vendor's image, see #12)");
}

#[test]
fn a_rewrite_upgrades_version_1_and_names_what_is_fixed() {
    let sandbox = sandbox(&[]);
    sandbox.write("known.yaml", VERSION_1);
    let run = scan(&sandbox, &workload("prod", "web", "1", "web"), REWRITE);
    assert_eq!(run.code, 0, "{run}");
    assert!(
        run.stderr
            .contains("notice: fixed since the baseline: tags/tag on prod/Pod/old\n"),
        "{run}"
    );
    assert_snapshot!(sandbox.read("known.yaml"), @r#"
    # Known failures, for `kyverno apply --baseline`. Written by `kyverno apply --write-baseline`.
    version: 2
    failures:
    - {namespace: prod, owner: Deployment.apps/web, policy: tags, rule: tag, fields: ["spec.containers[app].image"], files: [app.yaml]}
    - {cluster: east, namespace: prod, owner: CronJob.batch/backup, policy: tags, rule: tag, fields: ["*"], kinds: [CronJob.batch, Pod]}
    "#);
}

#[test]
fn a_cluster_scoped_object_matches_its_version_1_entry_under_default() {
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "admin"}});
    for compat in ["1.17", "1.19"] {
        let sandbox = Sandbox::new();
        sandbox.write(
            "policies.yaml",
            crate::support::policy("tags", &["ClusterRole"]).to_string(),
        );
        sandbox.write(
            "known.yaml",
            "version: 1\nfailures:\n- {namespace: default, owner: ClusterRole.rbac.authorization.k8s.io/admin, policy: tags, rule: ok, files: [app.yaml]}\n",
        );
        let run = scan(
            &sandbox,
            std::slice::from_ref(&role),
            &format!("--compat {compat} {REWRITE}"),
        );
        assert_eq!(standing(&run), "0 new, 1 known, 0 fixed, 0 not checked");
        assert_eq!(
            entries(&sandbox),
            "- {owner: ClusterRole.rbac.authorization.k8s.io/admin, policy: tags, rule: ok, fields: [metadata.labels.ok], files: [app.yaml]}"
        );
    }
}

#[test]
fn entries_carry_over_to_a_converted_policy() {
    let sandbox = sandbox(&[]);
    scan(
        &sandbox,
        &[web(&["a", "b:1"])],
        "--write-baseline known.yaml",
    );
    let recorded = sandbox.read("known.yaml").replace("]}", "], reason: old}");
    let metadata = json!({"name": "tags", "annotations": {"kyverno-rs/converted-from": "tags"}});
    sandbox
        .write("policies.yaml", cel(metadata, &[TAGGED]))
        .write("known.yaml", recorded);
    for (images, counts) in [
        (["a", "b"], "1 new, 0 known, 0 fixed, 0 not checked"),
        (["a:1", "b:1"], "0 new, 0 known, 1 fixed, 0 not checked"),
        (["a", "b:1"], "0 new, 1 known, 0 fixed, 0 not checked"),
    ] {
        let run = scan(&sandbox, &[web(&images)], "--baseline known.yaml");
        assert_eq!(standing(&run), counts);
    }
    sandbox.run(&format!("{TAGS} {REWRITE}"));
    let rewritten = entries(&sandbox);
    assert!(
        rewritten.lines().count() == 1
            && rewritten
                .ends_with(r#"fields: ["spec.containers[a]"], files: [app.yaml], reason: old}"#),
        "{rewritten}"
    );
}

#[test]
fn writers_that_run_at_once_lose_nothing() {
    const WRITERS: usize = 8;
    let sandbox = sandbox(&[]);
    let mut writers = Vec::new();
    for number in 0..WRITERS {
        let pod = object("prod", "Pod", &format!("p{number}"), "a", None);
        sandbox.write(&format!("{number}.yaml"), stream(&[pod]));
        let mut command = sandbox.command(&format!(
            "apply policies.yaml --policy tags -r {number}.yaml --json - --write-baseline known.yaml"
        ));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        writers.push(command.spawn().unwrap());
    }
    // A scan opens its draft after it has read the baseline. It then waits for its standard input.
    wait_until("every scan has begun", || {
        let files = std::fs::read_dir(sandbox.path("")).unwrap();
        let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
        names.filter(|name| name.starts_with(".kyverno-")).count() == WRITERS
    });
    for writer in &mut writers {
        writer.stdin.take().unwrap().write_all(b"{}").unwrap();
    }
    for mut writer in writers {
        assert_eq!(writer.wait().unwrap().code(), Some(1));
    }
    assert_eq!(entries(&sandbox).lines().count(), WRITERS);
}
