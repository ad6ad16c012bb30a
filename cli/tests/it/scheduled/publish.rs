//! What `--publish` leaves in a cluster.

use std::thread;

use serde_json::{Value, json};

use super::{WGPOLICY, define_reports, items, ok, outline, reports, server};
use crate::sandbox::{Run, Sandbox};
use crate::support::{Action, ApiServer, Proxy, kubeconfig, pod, policy};

/// A namespace in which the Pods `good-1` and `good-2` pass, and the Pod `bad` and the ConfigMap `settings` fail.
struct Site {
    server: &'static ApiServer,
    namespace: &'static str,
}

impl Site {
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
        Site { server, namespace }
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

fn writes(proxy: &Proxy) -> Vec<String> {
    proxy
        .requests()
        .into_iter()
        .map(|request| request.method)
        .filter(|method| method != "GET")
        .collect()
}

#[test]
fn a_report_follows_its_namespace() {
    let site = Site::new("follows");
    assert_eq!(site.publish("").code, 1);
    assert_eq!(site.outline(), "polr-ns-X: 2/2 bad settings");
    let report = &reports(site.server, site.namespace)[0];
    assert_eq!(report["metadata"]["managedFields"][0]["operation"], "Apply");

    // Neither the time nor an object's new resourceVersion is a change.
    site.label("bad", json!({"app": "worse"}));
    thread::sleep(std::time::Duration::from_secs(1));
    let proxy = Proxy::start(site.server, []);
    let run = site.publish_in(&proxy.sandbox(), "");
    assert_eq!(
        run.stderr,
        "notice: wgpolicyk8s.io reports: 0 written, 1 unchanged, 0 removed\n"
    );
    assert_eq!(writes(&proxy), [""; 0]);

    site.label("bad", ok());
    site.publish("");
    assert_eq!(site.outline(), "polr-ns-X: 3/1 settings");
    site.publish("--publish-passes");
    assert_eq!(site.outline(), "polr-ns-X: 3/1 bad good-1 good-2 settings");

    ["pods", "configmaps"]
        .iter()
        .for_each(|plural| site.server.delete(&site.path(plural)));
    assert_eq!(site.publish("").code, 0);
    assert_eq!(site.outline(), "");
}

#[test]
fn a_filtered_scan_changes_only_what_it_checked() {
    let site = Site::new("filtered");
    site.publish("");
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
        site.publish(flags);
        assert_eq!(site.outline(), "polr-ns-X: 2/2 bad settings", "{flags}");
    }
    site.label("good-1", json!({}));
    site.label("bad", ok());
    site.publish("-r good-1");
    assert_eq!(site.outline(), "polr-ns-X: 1/3 bad good-1 settings");
    site.publish("-l ok");
    assert_eq!(site.outline(), "polr-ns-X: 2/2 good-1 settings");
    ["pods/good-1", "pods/good-2", "configmaps/settings"]
        .iter()
        .for_each(|gone| site.server.delete(&site.path(gone)));
    site.publish("--kind pod");
    assert_eq!(site.outline(), "polr-ns-X: 1/1 settings");
}

#[test]
fn an_incomplete_scan_keeps_what_it_could_not_check() {
    let site = Site::new("incomplete");
    site.publish("");
    site.server.delete(&site.path("configmaps/settings"));
    site.server.create(&json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"namespace": site.namespace, "name": "other"},
    }));
    let proxy = Proxy::start(site.server, [Action::Status(403).on("/pods")]);
    assert_eq!(site.publish_in(&proxy.sandbox(), "").code, 2);
    assert_eq!(site.outline(), "polr-ns-X: 2/2 bad other");
}

#[test]
fn a_retired_policy_goes_with_the_next_whole_scan() {
    let (site, sandbox) = (Site::new("retired"), server().sandbox());
    sandbox
        .write("old.json", policy("old", &["Pod"]).to_string())
        .write("broken.yaml", "{");
    site.publish_in(&sandbox, "old.json");
    for flags in [
        "--kind pod",
        "broken.yaml",
        "old.json --policy ok",
        "--severity none",
    ] {
        site.publish_in(&sandbox, flags);
        assert_eq!(site.outline(), "polr-ns-X: 4/3 bad bad settings", "{flags}");
    }
    site.publish("");
    assert_eq!(site.outline(), "polr-ns-X: 2/2 bad settings");
}

#[test]
fn the_reports_of_others_are_left_alone() {
    let site = Site::new("others");
    site.create_report(
        "a-copy",
        json!({"app.kubernetes.io/managed-by": "kyverno-rs"}),
    );
    site.create_report(
        "polr-ns-others-2",
        json!({"app.kubernetes.io/managed-by": "kyverno"}),
    );
    site.create_report("polr-ns-others", json!({}));
    let run = site.publish("--allow-incomplete");
    assert!(
        run.code == 2 && run.stderr.contains("the report polr-ns-others is not ours"),
        "{run}"
    );
    assert_eq!(
        site.outline(),
        "a-copy: 9/0; polr-ns-X: 9/0; polr-ns-X-2: 9/0"
    );

    site.server.delete(&format!(
        "{WGPOLICY}/namespaces/others/policyreports/polr-ns-others"
    ));
    assert_eq!(site.publish("").code, 1);
    assert_eq!(
        site.outline(),
        "a-copy: 9/0; polr-ns-X: 2/2 bad settings; polr-ns-X-2: 9/0"
    );
}

#[test]
fn a_write_is_retried_and_a_refused_one_is_status_2() {
    let site = Site::new("refused");
    let proxy = Proxy::start(site.server, [Action::Status(403).on("/polr-ns-refused")]);
    let run = site.publish_in(&proxy.sandbox(), "--allow-incomplete");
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
        site.server,
        faults.map(|fault| fault.on("/polr-ns-refused").times(1)),
    );
    let run = site.publish_in(&proxy.sandbox(), "");
    assert_eq!(run.code, 1, "{run}");
    assert_eq!(
        (proxy.strikes(), site.outline().as_str()),
        (3, "polr-ns-X: 2/2 bad settings")
    );
}

#[test]
fn a_report_that_changes_meanwhile_is_read_again() {
    let site = Site::new("raced");
    site.publish("");
    site.label("bad", ok());
    site.server.delete(&site.path("configmaps/settings"));
    let other_scan = Action::edit(|_| {
        _ = Site {
            server: server(),
            namespace: "raced",
        }
        .publish("--kind cm")
    });
    let proxy = Proxy::start(site.server, [other_scan.on("/polr-ns-raced").times(1)]);
    assert_eq!(site.publish_in(&proxy.sandbox(), "--kind pod").code, 0);
    assert_eq!(
        (writes(&proxy).len(), site.outline().as_str()),
        (2, "polr-ns-X: 3/0")
    );
}

#[test]
fn five_thousand_failures_are_published_whole_in_small_reports() {
    let site = Site::new("large");
    thread::scope(|scope| {
        for first in 0..8 {
            let create = |number| {
                _ = site.server.create(&pod(
                    "large",
                    &format!("pod-{number}"),
                    json!({"app": "many"}),
                ))
            };
            scope.spawn(move || (first..5000).step_by(8).for_each(create));
        }
    });
    assert_eq!(site.publish("").code, 1);
    let parts = reports(site.server, "large");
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

    site.label("pod-7", ok());
    let proxy = Proxy::start(site.server, []);
    site.publish_in(&proxy.sandbox(), "-r pod-7");
    assert!(
        matches!(writes(&proxy).len(), 1 | 2),
        "{:?}",
        writes(&proxy)
    );
    assert_eq!(reports(site.server, "large")[0]["summary"]["fail"], 5001);

    let sandbox = site.server.sandbox();
    sandbox.write("maps.json", policy("ok", &["ConfigMap"]).to_string());
    sandbox.run("apply maps.json --cluster -n large --publish");
    assert_eq!(site.outline(), "polr-ns-X: 0/1 settings");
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
    let other = Site::new("elsewhere");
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
    let (site, sandbox) = (Site::new("triaged"), server().sandbox());
    site.publish_in(&sandbox, "--write-baseline known.yaml");
    assert_eq!(
        site.publish_in(&sandbox, "--baseline known.yaml --by-owner")
            .code,
        0
    );
    assert_eq!(site.outline(), "polr-ns-X: 2/2 bad settings");
}

#[test]
fn only_a_live_scan_is_published() {
    for source in ["-r pod.yaml", "--snapshot saved"] {
        let run = Sandbox::new().run(&format!("apply builtin:baseline {source} --publish"));
        assert!(run.code == 2 && run.stderr.contains("--publish"), "{run}");
    }
}
