//! `--exclude-kind`, `--field-selector` and `--active-only`: live, in snapshots and in CronJobs.

use serde_json::{Value, json};

use super::world::{self, judging};
use super::{assert_notice, assert_one_gap};
use crate::sandbox::{Run, Sandbox};
use crate::support::{ApiServer, objects, pod, scan, wait_until};

/// Scans the snapshot `saved` with `policy.json`.
fn replay(sandbox: &Sandbox, flags: &str) -> Run {
    let report = "--policy-report --output-format json";
    sandbox.run(&format!(
        "apply policy.json --snapshot saved {report} {flags}"
    ))
}

fn take_snapshot(sandbox: &Sandbox, flags: &str) {
    let run = sandbox.run(&format!("snapshot policy.json -o saved {flags}"));
    assert_eq!(run.code, 0, "{run}");
}

#[test]
fn an_excluded_kind_is_left_out_in_all_its_versions() {
    let sandbox = judging(
        world::server().sandbox(),
        &["ConfigMap", "Gadget", "Widget"],
    );
    let run = |flags: &str| scan(&sandbox, &format!("policy.json -n team {flags}"));
    let excluded = "--exclude-kind cm,north.test/v1/Gadget --exclude-kind widgets.north.test";
    assert_eq!(objects(&run(excluded)), ["Widget team/southern"]);
    assert_notice(
        &run("--exclude-kind Widgett"),
        "--exclude-kind leaves out nothing: the cluster serves no kind Widgett; did you mean",
    );

    take_snapshot(&sandbox, &format!("-n team {excluded}"));
    let saved = replay(&sandbox, "");
    assert_eq!((saved.code, objects(&saved)), (1, objects(&run(excluded))));
    assert_one_gap(&replay(&sandbox, "--kind cm"), "the snapshot lacks");
}

#[test]
fn fields_select_the_same_objects_on_the_server_and_in_a_snapshot() {
    let server = ApiServer::shared();
    server.create_namespace("fields", json!({}));
    let mut placed = pod("fields", "placed", json!({}));
    placed["spec"]["nodeName"] = json!("worker");
    placed["spec"]["hostNetwork"] = json!(true);
    server.create(&placed);
    server.create(&pod("fields", "waiting", json!({})));
    let sandbox = judging(server.sandbox(), &["Pod", "ConfigMap"]);
    take_snapshot(&sandbox, "-n fields");
    for (selector, expected) in [
        ("spec.nodeName=worker", "placed"),
        ("spec.nodeName=", "waiting"),
        ("spec.hostNetwork=false,status.phase!=Failed", "waiting"),
        ("metadata.name==placed,status.podIP=", "placed"),
    ] {
        let flags = format!("-n fields --kind Pod --field-selector {selector}");
        let live = scan(&sandbox, &format!("policy.json {flags}"));
        for run in [live, replay(&sandbox, &flags)] {
            let expected = vec![format!("Pod fields/{expected}")];
            assert_eq!((run.code, objects(&run)), (1, expected), "{run}");
        }
    }

    // A field that a kind lacks must not pass for one that no object has.
    let flags = "-n fields --field-selector spec.nodeName=worker";
    let live = scan(&sandbox, &format!("policy.json {flags} -r placed"));
    assert_one_gap(&live, "; check --field-selector, and choose the kinds");
    assert_eq!(objects(&live), ["Pod fields/placed"]);
    assert_one_gap(
        &replay(&sandbox, flags),
        "saved ConfigMap objects by the field",
    );

    take_snapshot(&sandbox, &format!("{flags} --kind Pod"));
    assert_eq!(objects(&replay(&sandbox, "")), ["Pod fields/placed"]);
    let wider = replay(&sandbox, "--field-selector spec.nodeName=");
    assert_one_gap(&wider, "the snapshot lacks the objects outside");
}

fn deployment(labels: Value) -> Value {
    json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "history", "name": "web"},
        "spec": {
            "strategy": {"type": "Recreate"}, "selector": {"matchLabels": {"app": "web"}},
            "template": {"metadata": {"labels": labels}, "spec": pod("", "", json!({}))["spec"]},
        },
    })
}

#[test]
fn a_fixed_deployment_passes_once_its_history_is_left_out() {
    let server = ApiServer::with_controllers();
    server.create_namespace("history", json!({}));
    let count = |path: &str| server.get(path)["items"].as_array().unwrap().len();
    let pods = "/api/v1/namespaces/history/pods";
    server.create(&deployment(json!({"app": "web"})));
    wait_until("the first Pod exists", || count(pods) == 1);
    let fixed = deployment(json!({"app": "web", "ok": "yes"}));
    server.send(
        "PUT",
        "/apis/apps/v1/namespaces/history/deployments/web",
        &fixed,
    );
    wait_until("the fixed Pod has replaced it", || {
        count(&format!("{pods}?labelSelector=ok")) == 1 && count(pods) == 1
    });
    let mut finished = server.create(&pod("history", "finished", json!({})));
    finished["status"]["phase"] = json!("Succeeded");
    server.send("PUT", &format!("{pods}/finished/status"), &finished);

    let sandbox = judging(server.sandbox(), &["Pod", "ReplicaSet"]);
    let all = scan(&sandbox, "policy.json -n history");
    assert_eq!((all.code, objects(&all).len()), (1, 4), "{all}");
    let active = scan(&sandbox, "policy.json -n history --active-only");
    assert_eq!((active.code, objects(&active).len()), (0, 2), "{active}");
    let counted = "--active-only left out 2 inactive object(s): 1 Pod, 1 ReplicaSet";
    assert_notice(&active, counted);

    take_snapshot(&sandbox, "-n history");
    assert_notice(&replay(&sandbox, "--active-only"), counted);
}

#[test]
fn a_cronjob_gets_the_filters_and_never_a_token() {
    let sandbox = judging(Sandbox::new(), &["Pod", "Secret"]);
    let create = "create cronjob policy.json --image scanner";
    let filters = "--exclude-kind=Secret --field-selector=status.phase=Running --active-only";
    let run = sandbox.run(&format!("{create} {filters} --token hunter2"));
    for flag in filters.split(' ') {
        assert!(run.stdout.contains(flag), "{flag}\n{run}");
    }
    assert!(!run.stdout.contains("secrets"), "{run}");
    let refused = sandbox.run(&format!("{create} -- --token=hunter2"));
    assert_eq!((run.code, refused.code), (0, 2));
    assert!(
        !format!("{run}{refused}").contains("hunter2"),
        "{run}{refused}"
    );
}
