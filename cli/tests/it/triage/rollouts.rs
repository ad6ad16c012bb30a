//! Baselines of workloads that the real controllers roll out.

use serde_json::{Value, json};

use super::baseline::standing;
use crate::sandbox::{Run, Sandbox};
use crate::support::{ApiServer, wait_until};

/// The Deployment `web`, alone in a namespace.
struct Workload {
    namespace: &'static str,
    server: &'static ApiServer,
    sandbox: Sandbox,
}

fn container(name: &str, image: &str, privileged: bool) -> Value {
    json!({"name": name, "image": image, "securityContext": {"privileged": privileged}})
}

impl Workload {
    fn deploy(namespace: &'static str, containers: &[Value]) -> Self {
        let server = ApiServer::with_controllers();
        server.create_namespace(namespace, json!({}));
        let workload = Workload {
            namespace,
            server,
            sandbox: server.sandbox(),
        };
        server.create(&workload.deployment(containers));
        workload.await_pod(containers);
        workload
    }

    /// With no kubelet, no Pod gets ready, so only the strategy Recreate finishes a rollout.
    fn deployment(&self, containers: &[Value]) -> Value {
        let labels = json!({"app": "web"});
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"namespace": self.namespace, "name": "web"},
            "spec": {
                "strategy": {"type": "Recreate"}, "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": {"containers": containers}},
            },
        })
    }

    fn roll_out(&self, containers: &[Value]) {
        let path = format!(
            "/apis/apps/v1/namespaces/{}/deployments/web",
            self.namespace
        );
        self.server.send("PUT", &path, &self.deployment(containers));
        self.await_pod(containers);
    }

    /// Waits until the only Pod is one with these containers' images.
    fn await_pod(&self, containers: &[Value]) {
        let path = format!("/api/v1/namespaces/{}/pods", self.namespace);
        wait_until("the rollout is done", || {
            let pods = self.server.get(&path);
            let [pod] = pods["items"].as_array().unwrap().as_slice() else {
                return false;
            };
            let running = pod["spec"]["containers"].as_array().unwrap();
            let wanted = containers.iter().map(|container| &container["image"]);
            running.iter().map(|found| &found["image"]).eq(wanted)
        });
    }

    fn scan(&self, flags: &str) -> Run {
        self.sandbox.run(&format!(
            "apply builtin:baseline --policy baseline-privileged --cluster -n {} {flags}",
            self.namespace
        ))
    }
}

#[test]
fn a_rollout_of_another_image_brings_up_nothing_new() {
    let web = Workload::deploy("rollout-image", &[container("app", "app:1", true)]);
    web.scan("--write-baseline known.yaml");
    web.roll_out(&[container("app", "app:2", true)]);
    let run = web.scan("--baseline known.yaml");
    assert_eq!(standing(&run), "0 new, 1 known, 0 fixed, 0 not checked");
    assert_eq!(run.code, 0, "{run}");
}

#[test]
fn an_old_replica_set_does_not_let_a_fixed_deployment_break_again() {
    let web = Workload::deploy("rollout-relapse", &[container("app", "app:1", true)]);
    web.scan("--write-baseline known.yaml");
    web.roll_out(&[container("app", "app:2", false)]);
    let history = web.scan("");
    assert!(
        history.code == 1 && history.stdout.contains("ReplicaSet"),
        "{history}"
    );

    let fixed = web.scan("--baseline known.yaml --write-baseline known.yaml");
    assert_eq!(standing(&fixed), "0 new, 0 known, 1 fixed, 0 not checked");
    assert!(web.sandbox.read("known.yaml").ends_with("failures: []\n"));
    let clean = web.scan("--baseline known.yaml");
    assert!(
        clean.code == 0 && clean.stderr.contains("leaves out 1 failure(s)"),
        "{clean}"
    );

    web.roll_out(&[container("app", "app:3", true)]);
    let broken = web.scan("--baseline known.yaml");
    assert_eq!(standing(&broken), "1 new, 0 known, 0 fixed, 0 not checked");
    assert_eq!(broken.code, 1);

    // Version 1 kept the entry for the old ReplicaSet. That does not excuse the Deployment either.
    web.sandbox.write(
        "known.yaml",
        "version: 1\nfailures:\n- {namespace: rollout-relapse, owner: Deployment.apps/web, \
         policy: baseline-privileged, rule: not-privileged, kinds: [ReplicaSet.apps]}\n",
    );
    let broken = web.scan("--baseline known.yaml");
    assert!(
        broken.code == 1 && broken.stdout.contains("fail: 1,"),
        "{broken}"
    );
}

#[test]
fn a_second_privileged_container_is_new_and_another_order_is_not() {
    let app = container("app", "app:1", true);
    let proxy = container("proxy", "proxy:1", false);
    let web = Workload::deploy("rollout-worse", &[app.clone(), proxy.clone()]);
    web.scan("--write-baseline known.yaml");
    web.roll_out(&[proxy.clone(), app.clone()]);
    assert_eq!(web.scan("--baseline known.yaml").code, 0);

    web.roll_out(&[proxy, app, container("debug", "debug:1", true)]);
    let run = web.scan("--baseline known.yaml");
    assert_eq!(standing(&run), "1 new, 0 known, 0 fixed, 0 not checked");
    assert!(
        run.code == 1 && run.stdout.contains("(container debug)"),
        "{run}"
    );
}
