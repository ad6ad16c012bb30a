//! A server that Priority and Fairness keeps busy, or that restarts.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use super::world::{judging, object};
use crate::sandbox::Run;
use crate::support::wire::Request;
use crate::support::{ApiServer, objects, policy, results, scan, wait_until};

/// One share of the server's seats, which comes to three, for one ServiceAccount.
const THREE_SEATS: &str = "
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata: {name: three-seats}
spec:
  type: Limited
  limited: {nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: {type: Reject}}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: three-seats}
spec:
  priorityLevelConfiguration: {name: three-seats}
  matchingPrecedence: 500
  rules:
  - subjects: [{kind: ServiceAccount, serviceAccount: {namespace: kube-system, name: crowded}}]
    resourceRules: [{apiGroups: ['*'], resources: ['*'], verbs: ['*'], namespaces: ['*'], clusterScope: true}]
";

/// Adds up a metric of Priority and Fairness for the level `three-seats`.
fn metric(server: &ApiServer, name: &str) -> u32 {
    let mut request = Request::new("GET", "/metrics");
    request.headers.push(("accept".into(), "text/plain".into()));
    let metrics = String::from_utf8(server.forward(&request).body).unwrap();
    let prefix = format!("apiserver_flowcontrol_{name}{{");
    metrics
        .lines()
        .filter(|line| line.starts_with(&prefix) && line.contains(r#"level="three-seats""#))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap())
        .sum()
}

#[test]
fn a_scan_makes_do_with_the_seats_that_it_is_given() {
    const CONCURRENT: u32 = 12;
    let server = ApiServer::shared();
    server.create_yaml(THREE_SEATS);
    server.create_namespace("crowded", json!({}));
    for number in 0..70 {
        server.create(&object("v1", "ConfigMap", "crowded", &format!("c{number}")));
    }
    let everything = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list"]}]);
    let token = server.user("crowded", "crowded", everything);
    wait_until("the level has its seats", || {
        metric(server, "nominal_limit_seats") == 3
    });
    let expected = results(&scan(
        &judging(server.sandbox(), &["*"]),
        "policy.json -n crowded",
    ));

    let sandbox = judging(server.sandbox_as(&token), &["*"]);
    let args = format!("policy.json -n crowded --batch-size 5 --concurrent {CONCURRENT}");
    // Whether requests overlap is up to the scheduler, so scan until some have.
    wait_until("the server refuses a request", || {
        let run = scan(&sandbox, &args);
        assert_eq!((run.code, &results(&run)), (1, &expected), "{}", run.stderr);
        metric(server, "rejected_requests_total") > 0
    });
    let refused = metric(server, "rejected_requests_total");
    assert!(refused <= 2 * CONCURRENT, "{refused} requests were refused");
}

#[test]
fn a_scan_outlasts_a_restart() {
    let server = ApiServer::start();
    server.define("restart.test", "Survivor", &["v1"], true);
    server.create(&object("restart.test/v1", "Survivor", "default", "a"));
    let rules =
        json!([{"apiGroups": ["restart.test"], "resources": ["survivors"], "verbs": ["list"]}]);
    let sandbox = server.sandbox_as(&server.user("patient", "default", rules));
    // Each scan connects, and then waits for its policy.
    let start_scan = || {
        let args = "apply - --cluster -n default --policy-report --output-format json";
        let mut command = sandbox.command(&format!("{args} --retry-timeout 5m"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(Stdio::piped()).spawn().unwrap()
    };
    let started_before = start_scan();
    server.kill();
    let mut scans = [started_before, start_scan()];
    for scan in &mut scans {
        let policy = policy("labelled", &["Survivor"]).to_string();
        let mut stdin = scan.stdin.take().unwrap();
        stdin.write_all(policy.as_bytes()).unwrap();
    }
    server.start_again();
    for scan in scans {
        let run = Run::from(scan.wait_with_output().unwrap());
        assert_eq!(run.code, 1, "{run}");
        assert_eq!(objects(&run), ["Survivor default/a"], "{run}");
    }
}
