//! What `--publish` leaves in a cluster.

use std::collections::BTreeSet;
use std::process::{Command, Stdio};
use std::thread;

use serde_json::{Value, json};

use super::{LAST_SCAN, WGPOLICY, annotation, define_reports, items, ok, outline, reports, server};
use crate::sandbox::{Run, Sandbox};
use crate::support::{Action, ApiServer, Proxy, kubeconfig, pod, policy, wait_until, wire};

/// A namespace in which the Pods `good-1` and `good-2` pass, and the Pod `bad` and the ConfigMap `settings` fail.
struct Fixture {
    server: &'static ApiServer,
    namespace: &'static str,
}

impl Fixture {
    fn new(namespace: &'static str) -> Self {
        let server = server();
        server.create_namespace(namespace, json!({}));
        for (name, labels) in [
            ("good-1", ok()),
            ("good-2", ok()),
            ("bad", json!({"app": "bad"})),
        ] {
            server.create(&pod(namespace, name, labels));
        }
        let metadata = json!({"namespace": namespace, "name": "settings"});
        server.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
        Fixture { server, namespace }
    }

    fn publish(&self, flags: &str) -> Run {
        self.publish_in(&self.server.sandbox(), flags)
    }

    fn publish_in(&self, sandbox: &Sandbox, flags: &str) -> Run {
        sandbox.write("ok.json", policy("ok", &["Pod", "ConfigMap"]).to_string());
        sandbox.run(&format!(
            "apply ok.json --cluster -n {} --publish {flags}",
            self.namespace
        ))
    }

    fn outline(&self) -> String {
        outline(&reports(self.server, self.namespace)).replace(self.namespace, "X")
    }

    fn report(&self) -> Value {
        reports(self.server, self.namespace).remove(0)
    }

    fn last_scan(&self) -> Value {
        let namespace = self.namespace;
        self.server.get(&format!(
            "{WGPOLICY}/namespaces/{namespace}/policyreports/{LAST_SCAN}"
        ))
    }

    fn path(&self, object: &str) -> String {
        format!("/api/v1/namespaces/{}/{object}", self.namespace)
    }

    fn label(&self, pod: &str, labels: Value) {
        let path = self.path(&format!("pods/{pod}"));
        let mut pod = self.server.get(&path);
        pod["metadata"]["labels"] = labels;
        self.server.send("PUT", &path, &pod);
    }

    fn create_report(&self, name: &str, labels: Value) {
        self.server.create(&json!({
            "apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport",
            "metadata": {"namespace": self.namespace, "name": name, "labels": labels},
            "summary": {"pass": 9, "fail": 0}, "results": [],
        }));
    }
}

/// The method of each request that changed a report with results.
fn writes(proxy: &Proxy) -> Vec<String> {
    proxy
        .requests()
        .into_iter()
        .filter(|request| !request.path.ends_with(LAST_SCAN))
        .map(|request| request.method)
        .filter(|method| method != "GET")
        .collect()
}

#[test]
fn a_report_follows_its_namespace() {
    let fixture = Fixture::new("follows");
    assert_eq!(fixture.publish("").code, 1);
    assert_eq!(fixture.outline(), "polr-ns-X: 2/2 bad settings");
    let report = &reports(fixture.server, fixture.namespace)[0];
    assert_eq!(report["metadata"]["managedFields"][0]["operation"], "Apply");

    // Neither the time nor an object's new resourceVersion is a change.
    fixture.label("bad", json!({"app": "worse"}));
    thread::sleep(std::time::Duration::from_secs(1));
    let proxy = Proxy::start(fixture.server, []);
    let run = fixture.publish_in(&proxy.sandbox(), "");
    assert_eq!(
        run.stderr,
        "notice: wgpolicyk8s.io reports: 0 written, 1 unchanged, 0 removed\n"
    );
    assert_eq!(writes(&proxy), [""; 0]);

    fixture.label("bad", ok());
    fixture.publish("");
    assert_eq!(fixture.outline(), "polr-ns-X: 3/1 settings");
    fixture.publish("--publish-passes");
    assert_eq!(
        fixture.outline(),
        "polr-ns-X: 3/1 bad good-1 good-2 settings"
    );

    ["pods", "configmaps"]
        .iter()
        .for_each(|plural| fixture.server.delete(&fixture.path(plural)));
    assert_eq!(fixture.publish("").code, 0);
    assert_eq!(fixture.outline(), "");
}

#[test]
fn a_filtered_scan_changes_only_what_it_checked() {
    let fixture = Fixture::new("filtered");
    fixture.publish("");
    for flags in [
        "--kind pod",
        "--kind cm",
        "-l app=bad",
        "-l ok",
        "-r good-1",
        "-r pod/b*",
        "--shard 0/2",
        "--shard 1/2",
    ] {
        fixture.publish(flags);
        assert_eq!(fixture.outline(), "polr-ns-X: 2/2 bad settings", "{flags}");
    }
    fixture.label("good-1", json!({}));
    fixture.label("bad", ok());
    fixture.publish("-r good-1");
    assert_eq!(fixture.outline(), "polr-ns-X: 1/3 bad good-1 settings");
    fixture.publish("-l ok");
    assert_eq!(fixture.outline(), "polr-ns-X: 2/2 good-1 settings");
    ["pods/good-1", "pods/good-2", "configmaps/settings"]
        .iter()
        .for_each(|gone| fixture.server.delete(&fixture.path(gone)));
    fixture.publish("--kind pod");
    assert_eq!(fixture.outline(), "polr-ns-X: 1/1 settings");
}

#[test]
fn an_incomplete_scan_keeps_what_it_could_not_check() {
    let fixture = Fixture::new("incomplete");
    fixture.publish("");
    fixture.server.delete(&fixture.path("configmaps/settings"));
    fixture.server.create(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": fixture.namespace, "name": "other"},
    }));
    let proxy = Proxy::start(fixture.server, [Action::Status(403).on("/pods")]);
    assert_eq!(fixture.publish_in(&proxy.sandbox(), "").code, 2);
    assert_eq!(fixture.outline(), "polr-ns-X: 2/2 bad other");
}

#[test]
fn a_retired_policy_goes_with_the_next_whole_scan() {
    let (fixture, sandbox) = (Fixture::new("retired"), server().sandbox());
    sandbox
        .write("old.json", policy("old", &["Pod"]).to_string())
        .write("broken.yaml", "{");
    fixture.publish_in(&sandbox, "old.json");
    for flags in [
        "--kind pod",
        "broken.yaml",
        "old.json --policy ok",
        "--severity none",
    ] {
        fixture.publish_in(&sandbox, flags);
        assert_eq!(
            fixture.outline(),
            "polr-ns-X: 4/3 bad bad settings",
            "{flags}"
        );
    }
    fixture.publish("");
    assert_eq!(fixture.outline(), "polr-ns-X: 2/2 bad settings");
}

#[test]
fn the_reports_of_others_are_left_alone() {
    let fixture = Fixture::new("others");
    fixture.create_report(
        "a-copy",
        json!({"app.kubernetes.io/managed-by": "kyverno-rs"}),
    );
    fixture.create_report(
        "polr-ns-others-2",
        json!({"app.kubernetes.io/managed-by": "kyverno"}),
    );
    fixture.create_report("polr-ns-others", json!({}));
    let run = fixture.publish("--allow-incomplete");
    assert!(
        run.code == 2 && run.stderr.contains("the report polr-ns-others is not ours"),
        "{run}"
    );
    assert_eq!(
        fixture.outline(),
        "a-copy: 9/0; polr-ns-X: 9/0; polr-ns-X-2: 9/0"
    );

    fixture.server.delete(&format!(
        "{WGPOLICY}/namespaces/others/policyreports/polr-ns-others"
    ));
    assert_eq!(fixture.publish("").code, 1);
    assert_eq!(
        fixture.outline(),
        "a-copy: 9/0; polr-ns-X: 2/2 bad settings; polr-ns-X-2: 9/0"
    );
}

#[test]
fn a_write_is_retried_and_a_refused_one_is_status_2() {
    let fixture = Fixture::new("refused");
    let proxy = Proxy::start(fixture.server, [Action::Status(403).on("/polr-ns-refused")]);
    let run = fixture.publish_in(&proxy.sandbox(), "--allow-incomplete");
    assert!(
        run.code == 2
            && run
                .stderr
                .contains("error: cannot publish: cannot patch policyreports"),
        "{run}"
    );
    assert!(run.stdout.contains("pass: 2, fail: 2"), "{run}");

    let faults = [Action::Status(409), Action::Status(500), Action::Cut];
    let proxy = Proxy::start(
        fixture.server,
        faults.map(|fault| fault.on("/polr-ns-refused").times(1)),
    );
    let run = fixture.publish_in(&proxy.sandbox(), "");
    assert_eq!(run.code, 1, "{run}");
    assert_eq!(
        (proxy.strikes(), fixture.outline().as_str()),
        (3, "polr-ns-X: 2/2 bad settings")
    );
}

#[test]
fn a_report_that_changes_meanwhile_is_read_again() {
    let fixture = Fixture::new("raced");
    fixture.publish("");
    fixture.label("bad", ok());
    fixture.server.delete(&fixture.path("configmaps/settings"));
    let other_scan = Action::edit(|_| {
        _ = Fixture {
            server: server(),
            namespace: "raced",
        }
        .publish("--kind cm")
    });
    let proxy = Proxy::start(fixture.server, [other_scan.on("/polr-ns-raced").times(1)]);
    assert_eq!(fixture.publish_in(&proxy.sandbox(), "--kind pod").code, 0);
    assert_eq!(
        (writes(&proxy).len(), fixture.outline().as_str()),
        (2, "polr-ns-X: 3/0")
    );
}

#[test]
fn five_thousand_failures_are_published_whole_in_small_reports() {
    let fixture = Fixture::new("large");
    thread::scope(|scope| {
        for first in 0..8 {
            let create = |number| {
                _ = fixture.server.create(&pod(
                    "large",
                    &format!("pod-{number}"),
                    json!({"app": "many"}),
                ))
            };
            scope.spawn(move || (first..5000).step_by(8).for_each(create));
        }
    });
    assert_eq!(fixture.publish("").code, 1);
    let parts = reports(fixture.server, "large");
    let listed: usize = parts
        .iter()
        .map(|part| part["results"].as_array().unwrap().len())
        .sum();
    let counted: u64 = parts
        .iter()
        .map(|part| part["summary"]["fail"].as_u64().unwrap())
        .sum();
    assert_eq!(
        (listed, counted, &parts[0]["summary"]["fail"]),
        (5002, 5002, &json!(5002))
    );
    assert!(parts.iter().all(|part| part.to_string().len() < 260 << 10));

    fixture.label("pod-7", ok());
    let proxy = Proxy::start(fixture.server, []);
    fixture.publish_in(&proxy.sandbox(), "-r pod-7");
    assert!(
        matches!(writes(&proxy).len(), 1 | 2),
        "{:?}",
        writes(&proxy)
    );
    assert_eq!(reports(fixture.server, "large")[0]["summary"]["fail"], 5001);

    let sandbox = fixture.server.sandbox();
    sandbox.write("maps.json", policy("ok", &["ConfigMap"]).to_string());
    sandbox.run("apply maps.json --cluster -n large --publish");
    assert_eq!(fixture.outline(), "polr-ns-X: 0/1 settings");
}

#[test]
fn a_whole_cluster_is_published_with_the_api_that_it_serves() {
    let server = ApiServer::start();
    let sandbox = server.sandbox();
    sandbox.write(
        "ok.json",
        policy("ok", &["Pod", "PriorityClass"]).to_string(),
    );
    let publish = |flags: &str| sandbox.run(&format!("apply ok.json --cluster --publish{flags}"));
    let run = publish("");
    assert!(
        run.code == 2
            && run
                .stderr
                .contains("install the CRDs with `kubectl apply -f https://"),
        "{run}"
    );

    define_reports(&server, "openreports.io");
    assert_eq!(publish("=wgpolicyk8s").code, 2);
    for namespace in ["a", "b"] {
        server.create_namespace(namespace, json!({}));
        server.create(&pod(namespace, "web", ok()));
    }
    let published = |plural| {
        outline(&items(
            &server,
            &format!("/apis/openreports.io/v1alpha1/{plural}"),
        ))
    };
    for shard in 0..3 {
        assert_ne!(publish(&format!(" --shard {shard}/3")).code, 2);
    }
    for shard in 0..3 {
        let path = format!("/apis/openreports.io/v1alpha1/clusterreports/{LAST_SCAN}-{shard}-of-3");
        assert_eq!(annotation(&server.get(&path), "complete"), "true");
    }
    assert_eq!(published("reports"), "polr-ns-a: 1/0; polr-ns-b: 1/0");
    assert_eq!(
        published("clusterreports"),
        "polr-cluster: 0/2 system-cluster-critical system-node-critical"
    );

    server.delete("/api/v1/namespaces/b/pods");
    for flags in [
        " -n a",
        " --exclude-namespace b",
        " --cluster-wide-resources",
    ] {
        publish(flags);
        assert_eq!(
            published("reports"),
            "polr-ns-a: 1/0; polr-ns-b: 1/0",
            "{flags}"
        );
    }
    assert_eq!(
        publish("").stderr,
        "notice: openreports.io reports: 0 written, 2 unchanged, 1 removed\n"
    );

    // Each of several clusters is given its own results.
    let other = Fixture::new("elsewhere");
    let context = |name: &str, server: &ApiServer| {
        sandbox.write(
            name,
            kubeconfig(name, server.cluster(), json!({"token": server.admin_token})),
        );
    };
    context("one", &server);
    context("two", other.server);
    let mut both =
        sandbox.command("apply ok.json --cluster --all-contexts -n a,elsewhere --publish");
    Run::of(both.env("KUBECONFIG", "one:two"), "");
    assert_eq!(
        (published("reports").as_str(), other.outline().as_str()),
        ("polr-ns-a: 1/0", "polr-ns-X: 2/1 bad")
    );

    // No controller runs here, so the namespace stays on its way out.
    server.create(&pod("b", "web", ok()));
    server.delete("/api/v1/namespaces/b");
    assert_eq!(
        (publish("").code, published("reports").as_str()),
        (1, "polr-ns-a: 1/0")
    );
}

#[test]
fn folding_and_baselines_hide_nothing_from_a_report() {
    let (fixture, sandbox) = (Fixture::new("triaged"), server().sandbox());
    fixture.publish_in(&sandbox, "--write-baseline known.yaml");
    assert_eq!(
        fixture
            .publish_in(&sandbox, "--baseline known.yaml --by-owner")
            .code,
        0
    );
    assert_eq!(fixture.outline(), "polr-ns-X: 2/2 bad settings");
}

#[test]
fn only_a_live_scan_is_published() {
    for source in ["-r pod.yaml", "--snapshot saved"] {
        let run = Sandbox::new().run(&format!("apply builtin:baseline {source} --publish"));
        assert!(run.code == 2 && run.stderr.contains("--publish"), "{run}");
    }
}

/// The identities that Policy Reporter gives the results of a report. Without `resultID`, it takes
/// the report's scope for the object.
fn identities(report: &Value) -> BTreeSet<String> {
    let identity = |result: &Value| match result["properties"]["resultID"].as_str() {
        Some(id) => id.to_owned(),
        None => {
            let fields =
                ["policy", "rule", "result", "category", "message"].map(|name| &result[name]);
            json!([report["scope"], fields]).to_string()
        }
    };
    report["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(identity)
        .collect()
}

#[test]
fn each_result_has_a_lasting_identity_and_each_failure_its_action() {
    let fixture = Fixture::new("identified");
    fixture
        .server
        .create(&pod("identified", "twin", json!({"app": "bad"})));
    fixture.publish("--publish-passes");
    let before = identities(&fixture.report());
    assert_eq!(before.len(), 5);
    for result in fixture.report()["results"].as_array().unwrap() {
        let action = result["properties"]["failureAction"].as_str();
        assert_eq!(action, (result["result"] == "fail").then_some("Audit"));
    }

    fixture.server.delete(&fixture.path("pods/bad"));
    fixture.publish("--publish-passes");
    let after = identities(&fixture.report());
    assert!(after.len() == 4 && after.is_subset(&before), "{after:?}");
}

#[test]
fn a_report_of_the_first_release_is_updated_in_place() {
    let fixture = Fixture::new("upgraded");
    let mut old: Value = serde_yaml::from_str(include_str!("report-0.1.0.yaml")).unwrap();
    for assigned in ["uid", "resourceVersion", "creationTimestamp", "generation"] {
        old["metadata"].as_object_mut().unwrap().remove(assigned);
    }
    for (index, object) in ["configmaps/settings", "pods/bad"].into_iter().enumerate() {
        let uid = &fixture.server.get(&fixture.path(object))["metadata"]["uid"];
        old["results"][index]["resources"][0]["uid"] = uid.clone();
    }
    let path = format!("{WGPOLICY}/namespaces/upgraded/policyreports/polr-ns-upgraded");
    let mut request = wire::Request::new("PATCH", &format!("{path}?fieldManager=kyverno-rs"));
    request
        .headers
        .push(("content-type".into(), "application/apply-patch+yaml".into()));
    request.body = old.to_string().into();
    let old = fixture.server.forward(&request).json();

    // This scan checks one of the two failures, and neither of the passes.
    let run = fixture.publish("--kind cm");
    assert!(
        run.stderr.contains("1 written, 0 unchanged, 0 removed"),
        "{run}"
    );
    assert_eq!(fixture.outline(), "polr-ns-X: 2/2 bad settings");
    let new = fixture.report();
    for kept in [
        "/metadata/uid",
        "/scope",
        "/results/0/timestamp",
        "/results/1/timestamp",
    ] {
        assert_eq!(
            new.pointer(kept).unwrap(),
            old.pointer(kept).unwrap(),
            "{kept}"
        );
    }
    for result in new["results"].as_array().unwrap() {
        assert!(result["properties"]["resultID"].is_string(), "{result}");
    }
    assert_eq!(annotation(&new, "complete"), "true");
}

#[test]
fn reports_say_whether_their_last_scan_was_complete_and_one_says_when() {
    let fixture = Fixture::new("dated");
    let before = jiff::Timestamp::now().as_second();
    fixture.publish("");
    let last_scan = fixture.last_scan();
    let time: jiff::Timestamp = annotation(&last_scan, "scanned-at").parse().unwrap();
    assert!((before..=jiff::Timestamp::now().as_second()).contains(&time.as_second()));
    assert_eq!(annotation(&last_scan, "complete"), "true");
    assert_eq!(annotation(&last_scan, "filtered"), "false");

    for forbidden in [&["/pods"][..], &["/pods", "/configmaps"]] {
        let faults = forbidden.iter().map(|path| Action::Status(403).on(path));
        let proxy = Proxy::start(fixture.server, faults);
        assert_eq!(fixture.publish_in(&proxy.sandbox(), "--exit-zero").code, 2);
        assert_eq!(fixture.outline(), "polr-ns-X: 2/2 bad settings");
        assert_eq!(annotation(&fixture.report(), "complete"), "false");
        assert_eq!(annotation(&fixture.last_scan(), "complete"), "false");
        assert!(annotation(&fixture.last_scan(), "gaps").contains("cannot list pods"));

        assert_eq!(fixture.publish("--exit-zero").code, 0);
        assert_eq!(annotation(&fixture.report(), "complete"), "true");
        assert_eq!(annotation(&fixture.last_scan(), "gaps"), "[]");
    }

    let report = fixture.report();
    fixture.publish("--kind pod");
    assert_eq!(annotation(&fixture.last_scan(), "filtered"), "true");
    assert_eq!(fixture.report(), report);

    // Roles from before there was such a report go on working.
    let proxy = Proxy::start(fixture.server, [Action::Status(403).on(LAST_SCAN)]);
    let run = fixture.publish_in(&proxy.sandbox(), "");
    assert!(
        run.code == 1
            && run
                .stderr
                .contains("the time of this scan was not published"),
        "{run}"
    );
}

#[test]
fn files_are_written_before_publishing_and_an_interruption_says_how_far_it_got() {
    let first = Fixture::new("stopped-1");
    Fixture::new("stopped-2");
    let proxy = Proxy::start(first.server, [Action::Stall.on("/polr-ns-stopped-2")]);
    let sandbox = proxy.sandbox();
    sandbox.write("ok.json", policy("ok", &["Pod"]).to_string());
    let child = sandbox
        .command(
            "apply ok.json --cluster -n stopped-1,stopped-2 --publish --concurrent 1 --request-timeout 0 \
             --allow-incomplete --report csv=report.csv --write-baseline known.yaml",
        )
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("publishing is stuck", || proxy.strikes() > 0);
    assert!(sandbox.read("report.csv").contains("stopped-2"));
    assert!(sandbox.read("known.yaml").contains("stopped-2"));

    let kill = Command::new("kill").arg(child.id().to_string()).status();
    assert!(kill.unwrap().success());
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert!(
        stderr.contains("interrupted after publishing 1 of 2 namespace(s): 1 written"),
        "{stderr}"
    );
}
