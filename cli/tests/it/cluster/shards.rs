//! `--shard`.

use serde_json::json;

use super::world::{judging, server};
use super::{assert_notice, assert_one_gap};
use crate::sandbox::Sandbox;
use crate::support::{Proxy, objects, results, scan};

const KINDS: [&str; 4] = ["Pod", "ConfigMap", "Node", "Widget"];

/// The results of three shards together, sorted. None of them may be incomplete.
fn of_all_shards(sandbox: &Sandbox, args: &str) -> Vec<String> {
    let runs = (0..3).map(|index| scan(sandbox, &format!("policy.json {args} --shard {index}/3")));
    sorted(
        runs.inspect(|run| assert!(run.code < 2, "{run}"))
            .flat_map(|run| results(&run))
            .collect(),
    )
}

fn sorted(mut results: Vec<String>) -> Vec<String> {
    results.sort();
    results
}

#[test]
fn three_shards_add_up_to_the_whole_scan() {
    let sandbox = judging(server().sandbox(), &KINDS);
    for filters in [
        "",
        "-n team*,staging",
        "-n team,default --cluster-wide-resources",
        "-r db",
        "--batch-size 1",
        "-n team*,default --batch-size 1",
        "-l tier=web --exclude-namespace team",
    ] {
        let whole = sorted(results(&scan(&sandbox, &format!("policy.json {filters}"))));
        assert!(!whole.is_empty(), "{filters}");
        assert_eq!(of_all_shards(&sandbox, filters), whole, "{filters}");
    }
}

#[test]
fn only_the_first_shard_reads_the_cluster_scoped_kinds() {
    for index in 0..3 {
        let proxy = Proxy::start(server(), []);
        let run = scan(
            &judging(proxy.sandbox(), &KINDS),
            &format!("policy.json --shard {index}/3"),
        );
        assert_eq!(objects(&run).contains(&"Node worker".into()), index == 0);
        assert_eq!(proxy.requests_to("/nodes").len(), usize::from(index == 0));
    }
}

#[test]
fn a_shard_that_cannot_list_namespaces_filters_objects_instead() {
    let rules = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
    let sandbox = judging(
        server().sandbox_as(&server().user("shard-reader", "", rules)),
        &["Pod"],
    );
    assert_eq!(
        of_all_shards(&sandbox, ""),
        sorted(results(&scan(&sandbox, "policy.json")))
    );
    assert_notice(
        &scan(&sandbox, "policy.json --shard 1/3 --batch-size 1"),
        "this shard downloads every share",
    );
}

#[test]
fn a_misspelt_namespace_is_a_gap_and_a_missing_name_a_notice() {
    let sandbox = judging(server().sandbox(), &["Pod"]);
    assert_one_gap(
        &scan(&sandbox, "policy.json -n taem --shard 1/3"),
        "namespace taem does not exist",
    );
    assert_notice(
        &scan(&sandbox, "policy.json -r nothing --shard 1/3"),
        "it may be in another",
    );
    assert!(
        sandbox
            .run("apply --cluster --shard 3/3")
            .stderr
            .contains("I from 0 to N-1")
    );
}
