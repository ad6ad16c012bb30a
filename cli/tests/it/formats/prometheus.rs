use std::collections::BTreeSet;

use insta::assert_snapshot;
use serde_json::json;

use super::{POLICIES, hostile, report, sample, timeless};
use crate::support::{ApiServer, pod};

#[test]
fn results_are_counted_by_policy_and_namespace() {
    assert_snapshot!(timeless(&report(&sample(), "prometheus").to_string()), @r#"
    exit 1
    --- stdout
    # HELP kyverno_scan_complete 1 if everything asked for was checked, else 0.
    # TYPE kyverno_scan_complete gauge
    kyverno_scan_complete 1
    # HELP kyverno_scan_gaps Causes for which something was not checked.
    # TYPE kyverno_scan_gaps gauge
    kyverno_scan_gaps 0
    # HELP kyverno_scan_notices Notices, which leave the scan complete.
    # TYPE kyverno_scan_notices gauge
    kyverno_scan_notices 0
    # HELP kyverno_scan_objects Objects that were judged.
    # TYPE kyverno_scan_objects gauge
    kyverno_scan_objects 2
    # HELP kyverno_scan_duration_seconds How long the scan took.
    # TYPE kyverno_scan_duration_seconds gauge
    kyverno_scan_duration_seconds TIME
    # HELP kyverno_scan_finish_timestamp_seconds When the scan finished, in Unix time.
    # TYPE kyverno_scan_finish_timestamp_seconds gauge
    kyverno_scan_finish_timestamp_seconds TIME
    # HELP kyverno_scan_results Results of the whole scan.
    # TYPE kyverno_scan_results gauge
    kyverno_scan_results{result="pass"} 1
    kyverno_scan_results{result="fail"} 1
    kyverno_scan_results{result="warn"} 1
    kyverno_scan_results{result="error"} 0
    kyverno_scan_results{result="skip"} 1
    # HELP kyverno_scan_policy_results Results by policy and namespace.
    # TYPE kyverno_scan_policy_results gauge
    kyverno_scan_policy_results{policy="images",severity="high",namespace="data",result="pass"} 1
    kyverno_scan_policy_results{policy="images",severity="high",namespace="data",result="fail"} 0
    kyverno_scan_policy_results{policy="images",severity="high",namespace="shop",result="fail"} 1
    kyverno_scan_policy_results{policy="teams",severity="",namespace="data",result="fail"} 0
    kyverno_scan_policy_results{policy="teams",severity="",namespace="data",result="skip"} 1
    kyverno_scan_policy_results{policy="teams",severity="",namespace="shop",result="fail"} 0
    kyverno_scan_policy_results{policy="teams",severity="",namespace="shop",result="warn"} 1
    # HELP kyverno_scan_policy_failures Failures by policy, namespace and action.
    # TYPE kyverno_scan_policy_failures gauge
    kyverno_scan_policy_failures{policy="images",severity="high",namespace="shop",action="Audit"} 1
    "#);
}

#[test]
fn a_scan_that_checked_nothing_replaces_the_last_good_file() {
    let sandbox = sample();
    report(&sandbox, "prometheus=scan.prom");
    assert!(
        sandbox
            .read("scan.prom")
            .contains("\nkyverno_scan_complete 1\n")
    );
    assert_eq!(
        sandbox
            .run("apply policies.yaml -r missing.yaml --report prometheus=scan.prom")
            .code,
        2
    );
    let metrics = sandbox.read("scan.prom");
    assert!(
        metrics.contains("\nkyverno_scan_complete 0\n")
            && metrics.contains("\nkyverno_scan_gaps 1\n"),
        "{metrics}"
    );
}

#[test]
fn text_stays_within_its_label() {
    let metrics = report(&hostile(), "prometheus")
        .stdout
        .replace('\u{ffff}', "");
    assert_snapshot!(metrics.lines().find(|line| line.starts_with("kyverno_scan_policy_results")).unwrap(), @r#"kyverno_scan_policy_results{policy="hostile",severity="",namespace="=1+1;@me \"q\" </script><b>&amp; ]]> [a](http://x.test) `|*_ #1 {0} \\ \\n# x\\u{1b}[2J\\u{202e}",result="fail"} 1"#);
}

#[test]
fn no_two_shards_share_a_series() {
    let server = ApiServer::shared();
    server.create_namespace("metrics", json!({}));
    server.create(&pod("metrics", "web", json!({})));
    let sandbox = server.sandbox();
    sandbox.write("policies.yaml", POLICIES);
    let mut series = BTreeSet::new();
    for shard in ["0/2", "1/2"] {
        let run = sandbox.run(&format!(
            "apply policies.yaml --cluster -n metrics --shard {shard} --report prometheus"
        ));
        assert!(
            run.stdout
                .contains(&format!("kyverno_scan_complete{{shard=\"{shard}\"}} 1")),
            "{run}"
        );
        for line in run.stdout.lines().filter(|line| !line.starts_with('#')) {
            let (name, _) = line.rsplit_once(' ').unwrap();
            assert!(name.ends_with(&format!("shard=\"{shard}\"}}")), "{line}");
            assert!(series.insert(name.to_owned()), "{line}");
        }
    }
    assert!(series.iter().any(|name| name.contains("policy=")));
}
