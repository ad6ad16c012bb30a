//! Requests and memory on clusters with large objects, or with many namespaces and kinds.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::world::{judging, object};
use crate::sandbox::{Run, Sandbox};
use crate::support::synthetic::{Population, SyntheticCluster};
use crate::support::{Action, ApiServer, Proxy, objects, policy, scan};

const MIB: usize = 1 << 20;

/// Gives `sandbox` a `policy.json` that reads the data of ConfigMaps, which fail it.
fn reading_data(sandbox: Sandbox) -> Sandbox {
    let mut policy = policy("has-owner", &["ConfigMap"]);
    policy["spec"]["rules"][0]["validate"]["pattern"] = json!({"data": {"owner": "?*"}});
    sandbox.write("policy.json", policy.to_string());
    sandbox
}

/// Scans with `policy.json`, and returns the run and the most memory that it was seen to hold.
fn measured_scan(sandbox: &Sandbox, flags: &str) -> (Run, usize) {
    let args = format!("apply --cluster policy.json --policy-report --output-format json {flags}");
    let mut command = sandbox.command(&args);
    command.stdout(File::create(sandbox.path("stdout")).unwrap());
    command.stderr(File::create(sandbox.path("stderr")).unwrap());
    let mut child = command.spawn().unwrap();
    let mut peak = None;
    let status = loop {
        peak = peak_memory(child.id()).or(peak);
        match child.try_wait().unwrap() {
            Some(status) => break status,
            None => thread::sleep(Duration::from_millis(5)),
        }
    };
    let run = Run {
        code: status.code().unwrap(),
        stdout: sandbox.read("stdout"),
        stderr: sandbox.read("stderr"),
    };
    (run, peak.expect("this test reads Linux's /proc"))
}

/// Returns the most memory that a running process has held so far.
fn peak_memory(process: u32) -> Option<usize> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let (_, rest) = status.split_once("VmHWM:")?;
    let kibibytes: usize = rest.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes << 10)
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn large_objects_come_in_short_pages_however_many_lists_run() {
    let cluster = SyntheticCluster::start(Population {
        namespaces: 8,
        config_maps_in_each: 25,
        data_bytes: MIB,
        ..Population::default()
    });
    let sandbox = reading_data(cluster.sandbox());
    let each: Vec<_> = (0..8).map(|number| format!("ns-{number:04}")).collect();
    for flags in [
        String::new(),
        format!("--concurrent 8 -n {}", each.join(",")),
    ] {
        let (run, peak) = measured_scan(&sandbox, &flags);
        let found = objects(&run);
        assert_eq!((run.code, found.len()), (1, 200), "{}", run.stderr);
        assert!(found.is_sorted_by(|a, b| a < b), "each once, in order");
        assert!(peak < 128 * MIB, "{} MiB with `{flags}`", peak / MIB);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "reads /proc")]
fn data_that_no_rule_reads_stays_on_the_server() {
    let cluster = SyntheticCluster::start(Population {
        namespaces: 3,
        config_maps_in_each: 500,
        data_bytes: MIB,
        ..Population::default()
    });
    let (run, peak) = measured_scan(&judging(cluster.sandbox(), &["ConfigMap"]), "");
    assert_eq!((run.code, objects(&run).len()), (1, 1500), "{}", run.stderr);
    assert!(cluster.take_bytes() < MIB);
    assert!(peak < 64 * MIB, "{} MiB", peak / MIB);
}

#[test]
fn only_metadata_is_listed_where_that_changes_no_result() {
    let server = ApiServer::shared();
    server.create_namespace("metadata", json!({}));
    let mut secret = object("v1", "Secret", "metadata", "login");
    secret["stringData"] = json!({"password": "correct-horse-battery"});
    secret["metadata"]["annotations"] = json!({"owner": "{{ request.object.type }}"});
    server.create(&secret);
    let by_type = json!({"all": [{"key": "{{ request.object.type }}", "operator": "Equals", "value": "Opaque"}]});
    let exception = json!({
        "apiVersion": "kyverno.io/v2", "kind": "PolicyException", "metadata": {"namespace": "a", "name": "a"},
        "spec": {
            "exceptions": [{"policyName": "p", "ruleNames": ["ok"]}],
            "match": {"any": [{"resources": {"kinds": ["Secret"]}}]}, "conditions": by_type,
        },
    });
    let pattern = |pattern| json!({"pattern": pattern});
    let labelled = pattern(json!({"metadata": {"labels": {"ok": "?*"}}}));
    let quoting = json!({"message": "{{ request.object.metadata.annotations.owner }}", "deny": {}});
    for (validate, flags, is_metadata_only) in [
        (labelled.clone(), "", true),
        (
            pattern(json!({"metadata": {"annotations": {"owner": "?*"}}})),
            "",
            true,
        ),
        (labelled, "-e exception.json", false),
        (pattern(json!({"type": "Opaque"})), "", false),
        (
            pattern(json!({"metadata": {"annotations": {"*": "x"}}})),
            "",
            false,
        ),
        (quoting, "", false),
    ] {
        let mut policy = policy("p", &["Secret"]);
        policy["spec"]["rules"][0]["validate"] = validate;
        let scan_through = |proxy: &Proxy| {
            let sandbox = proxy.sandbox();
            sandbox.write("policy.json", policy.to_string());
            sandbox.write("exception.json", exception.to_string());
            sandbox.run(&format!("apply policy.json --cluster -n metadata {flags}"))
        };
        let plain = Proxy::start(server, []);
        let always_whole = Proxy::start(server, [Action::plain_discovery().on("/secrets")]);
        assert_eq!(
            scan_through(&plain),
            scan_through(&always_whole),
            "{policy}"
        );
        let list = &plain.requests_to("/secrets")[0];
        let asked = list
            .header("accept")
            .unwrap()
            .contains("PartialObjectMetadata");
        assert_eq!(asked, is_metadata_only, "{policy} {flags}");
    }
}

#[test]
fn a_page_that_inflates_too_far_is_asked_for_again_shorter() {
    let server = ApiServer::shared();
    server.create_namespace("large", json!({}));
    for number in 10..24 {
        let mut large = object("v1", "ConfigMap", "large", &format!("map-{number}"));
        large["data"] = json!({"file": "x".repeat(1_000_000)});
        large["metadata"]["labels"] = json!({"size": "large"});
        server.create(&large);
    }
    let proxy = Proxy::start(server, []);
    let run = scan(&reading_data(proxy.sandbox()), "policy.json -n large");
    server.delete("/api/v1/namespaces/large/configmaps");
    let expected: Vec<_> = (10..24)
        .map(|n| format!("ConfigMap large/map-{n}"))
        .collect();
    assert_eq!((run.code, objects(&run)), (1, expected), "{}", run.stderr);
    let requests = proxy.requests_to("/configmaps");
    let limits: Vec<_> = requests
        .iter()
        .map(|page| page.parameter("limit").unwrap())
        .collect();
    assert_eq!(limits, ["32", "14", "6", "6", "6"]);
}

#[test]
fn shards_and_globs_take_about_the_requests_of_the_whole_scan() {
    let cluster = SyntheticCluster::start(Population {
        namespaces: 2000,
        config_maps_in_each: 1,
        custom_kinds: 300,
        ..Population::default()
    });
    let sandbox = judging(cluster.sandbox(), &["ConfigMap", "Thing*"]);
    let whole = BTreeSet::from_iter(objects(&scan(&sandbox, "policy.json")));
    assert_eq!(whole.len(), 2300);
    let most_requests = cluster.take_requests() + 5;
    let narrowed = |flags: &str| {
        let run = scan(&sandbox, &format!("policy.json {flags}"));
        let requests = cluster.take_requests();
        assert!(run.code < 2, "{}", run.stderr);
        assert!(
            requests <= most_requests,
            "{requests} requests with {flags}"
        );
        objects(&run)
    };
    let shares = (0..3).flat_map(|index| narrowed(&format!("--shard {index}/3")));
    let mut shares: Vec<_> = shares.collect();
    shares.sort();
    assert_eq!(shares, Vec::from_iter(whole));
    assert_eq!(narrowed("-n ns-00*").len(), 100 + 300);
    assert_eq!(narrowed("-n ns-?001").len(), 2 + 300);
}

#[test]
fn a_few_namespaces_of_a_long_list_are_listed_one_by_one() {
    let cluster = SyntheticCluster::start(Population {
        namespaces: 20,
        config_maps_in_each: 100,
        data_bytes: 100,
        ..Population::default()
    });
    let sandbox = reading_data(cluster.sandbox());
    let whole = objects(&scan(&sandbox, "policy.json --batch-size 100"));
    let most_requests = 2 * cluster.take_requests();
    let most_bytes = cluster.take_bytes() / 2;
    let mut shares = Vec::new();
    for index in 0..8 {
        let flags = format!("policy.json --batch-size 100 --shard {index}/8");
        shares.extend(objects(&scan(&sandbox, &flags)));
        assert!(cluster.take_requests() <= most_requests);
        assert!(cluster.take_bytes() <= most_bytes);
    }
    shares.sort();
    assert_eq!(shares, whole);
}
