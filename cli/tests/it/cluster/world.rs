//! A cluster that no test changes, so that tests can count everything in it.

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use crate::support::{ApiServer, pod, policy};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");

/// The demo's `default` and `staging`, and namespaces whose names sort differently with a `/` after them.
pub fn server() -> &'static ApiServer {
    static WORLD: LazyLock<ApiServer> = LazyLock::new(|| {
        let server = ApiServer::start();
        for file in ["default.yaml", "staging.yaml"] {
            server.create_yaml(
                &std::fs::read_to_string(Path::new(FIXTURES).join("cluster").join(file)).unwrap(),
            );
        }
        ["team", "team-a", "team-empty"]
            .iter()
            .for_each(|name| server.create_namespace(name, json!({})));
        server.create(&pod("team", "a-api", json!({"tier": "web", "ok": "yes"})));
        server.create(&pod("team", "db", json!({"tier": "db"})));
        server.create(&pod("team-a", "api", json!({"tier": "web"})));
        server.create(&object("v1", "ConfigMap", "team", "db"));
        server.create(&object("v1", "Node", "", "worker"));
        let mut event = object("v1", "Event", "team", "started");
        event["involvedObject"] = json!({"namespace": "team"});
        server.create(&event);
        server.define("north.test", "Widget", &["v1"], true);
        server.define("south.test", "Widget", &["v1"], true);
        server.define("north.test", "Gadget", &["v1beta1", "v1", "v2"], true);
        server.create(&object("north.test/v1", "Widget", "team", "northern"));
        server.create(&object("south.test/v1", "Widget", "team", "southern"));
        server.create(&object("north.test/v1", "Gadget", "team", "first"));
        server.create(&object("north.test/v2", "Gadget", "team-a", "second"));
        server
    });
    &WORLD
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

/// `sandbox` with `policy.json`, which gives one result for each object of `kinds`.
pub fn judging(sandbox: Sandbox, kinds: &[&str]) -> Sandbox {
    sandbox.write("policy.json", policy("labelled", kinds).to_string());
    sandbox
}
