//! Several clusters in one run.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::assert_one_gap;
use super::world::{self, judging};
use crate::sandbox::{Run, Sandbox};
use crate::support::{Action, ApiServer, Proxy, pod, policy, results, scan};

/// Like the world it has a namespace `team`. Unlike it, it has a policy installed.
fn other() -> &'static ApiServer {
    static OTHER: LazyLock<ApiServer> = LazyLock::new(|| {
        let server = ApiServer::start();
        server.create_namespace("team", json!({}));
        server.create(&pod("team", "db", json!({"ok": "yes"})));
        server.define("kyverno.io", "ClusterPolicy", &["v1"], false);
        server.create(&policy("own", &["Pod"]));
        server
    });
    &OTHER
}

/// The administrator's cluster and user.
fn access(sandbox: Sandbox) -> (Value, Value) {
    let config: Value = serde_json::from_str(&sandbox.read(".kube/config")).unwrap();
    (
        config["clusters"][0]["cluster"].clone(),
        config["users"][0]["user"].clone(),
    )
}

/// A sandbox with the contexts `east`, which is the world, and `west`.
fn two_clusters(west: Sandbox) -> Sandbox {
    let sites = [
        ("west", access(west)),
        ("east", access(world::server().sandbox())),
    ];
    let config = json!({
        "apiVersion": "v1", "kind": "Config",
        "contexts": sites.each_ref().map(|(name, _)| json!({"name": name, "context": {"cluster": name, "user": name}})),
        "clusters": sites.each_ref().map(|(name, (cluster, _))| json!({"name": name, "cluster": cluster})),
        "users": sites.each_ref().map(|(name, (_, user))| json!({"name": name, "user": user})),
    });
    let sandbox = judging(Sandbox::new(), &["Pod"]);
    sandbox.write(".kube/config", config.to_string());
    sandbox
}

fn results_by_cluster(run: &Run) -> Vec<String> {
    let report = run.json();
    let clusters = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(|result| &result["properties"]["cluster"]);
    clusters
        .zip(results(run))
        .map(|(cluster, result)| format!("{} {result}", cluster.as_str().unwrap()))
        .collect()
}

#[test]
fn two_clusters_come_in_the_order_of_their_names() {
    let sandbox = two_clusters(other().sandbox());
    for contexts in [
        "--context west --context east --context west",
        "--all-contexts",
    ] {
        let run = scan(&sandbox, &format!("policy.json -n team {contexts}"));
        let expected = [
            "east pass labelled/ok Pod team/a-api",
            "east fail labelled/ok Pod team/db",
            "west pass labelled/ok Pod team/db",
        ];
        assert_eq!(
            (results_by_cluster(&run), run.code),
            (expected.map(String::from).into(), 1)
        );
    }
}

#[test]
fn every_format_names_the_cluster() {
    let sandbox = two_clusters(other().sandbox());
    let run = |flags: &str| {
        sandbox.run(&format!(
            "apply policy.json --cluster -n team --all-contexts {flags}"
        ))
    };
    assert!(
        run("")
            .stdout
            .contains("policy labelled -> resource east/team/Pod/db failed:")
    );
    assert!(run("--table").stdout.contains("west/team/Pod/db"));
    for format in [
        "yaml",
        "sarif",
        "junit",
        "csv",
        "markdown",
        "html",
        "prometheus",
    ] {
        let stdout = run(&format!("--report {format}")).stdout;
        assert!(
            stdout
                .split(|character: char| !character.is_alphabetic())
                .any(|word| word == "east"),
            "{format}"
        );
    }
}

#[test]
fn each_cluster_uses_its_own_policies() {
    let sandbox = two_clusters(other().sandbox());
    let together = scan(&sandbox, "-n team --all-contexts");
    let alone = ["east", "west"].map(|name| {
        let results = results(&scan(&sandbox, &format!("-n team --context {name}")));
        results
            .iter()
            .map(|result| format!("{name} {result}"))
            .collect::<Vec<_>>()
    });
    assert_eq!(alone[1], ["west pass own/ok Pod team/db"]);
    assert_eq!(results_by_cluster(&together), alone.concat());
    assert!(
        together
            .stderr
            .contains("notice: cluster east: the cluster has no policies installed"),
        "{together}"
    );
    assert!(
        together
            .stderr
            .contains("notice: cluster west: using the policies installed"),
        "{together}"
    );
}

#[test]
fn a_cluster_that_fails_is_one_gap() {
    let proxy = Proxy::start(other(), [Action::Status(503).on("")]);
    let sandbox = two_clusters(proxy.sandbox());
    for (contexts, gap) in [
        ("--all-contexts --retry-timeout 100ms", "cluster west: "),
        (
            "--context east --context wets",
            "cluster wets: the kubeconfig has no context wets; did you mean west?",
        ),
    ] {
        let run = scan(&sandbox, &format!("policy.json -n team {contexts}"));
        assert_one_gap(&run, gap);
        assert_eq!(results_by_cluster(&run).len(), 2, "{run}");
    }
}

#[test]
fn a_rule_that_ran_in_one_cluster_fixes_nothing_in_another() {
    let sandbox = two_clusters(other().sandbox());
    let entry = |cluster| {
        format!(
            "- {{cluster: {cluster}, namespace: team, owner: Pod/db, policy: own, rule: ok, kinds: [Pod]}}\n"
        )
    };
    sandbox.write(
        "baseline.yaml",
        format!("version: 1\nfailures:\n{}{}", entry("east"), entry("west")),
    );
    let run = sandbox.run("apply --cluster -n team --all-contexts --baseline baseline.yaml");
    assert!(run.stdout.contains("1 fixed, 1 not checked"), "{run}");
}
