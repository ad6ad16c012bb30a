//! What publishing to many namespaces costs in requests.

use std::time::Duration;

use serde_json::json;

use super::{WGPOLICY, items, ok, server};
use crate::sandbox::Run;
use crate::support::{Action, Proxy, pod, policy};

const NAMESPACES: usize = 40;

fn publish(proxy: &Proxy, flags: &str) -> Run {
    let sandbox = proxy.sandbox();
    sandbox.write("ok.json", policy("ok", &["Pod"]).to_string());
    sandbox.run(&format!(
        "apply ok.json --cluster -n many-* --publish {flags}"
    ))
}

/// How many requests with this method were about reports.
fn count(proxy: &Proxy, method: &str) -> usize {
    let requests = proxy.requests().into_iter();
    requests
        .filter(|request| {
            request.method == method && request.path.starts_with(&format!("{WGPOLICY}/"))
        })
        .count()
}

#[test]
fn a_namespace_costs_one_request_if_it_changed_and_none_otherwise() {
    let server = server();
    let names: Vec<_> = (0..NAMESPACES)
        .map(|number| format!("many-{number}"))
        .collect();
    for name in &names {
        server.create_namespace(name, json!({}));
        server.create(&pod(name, "web", json!({})));
    }
    let delay = Action::Delay(Duration::from_millis(500));
    let slow_writes = names
        .iter()
        .map(|name| delay.clone().on(&format!("/polr-ns-{name}")));
    let proxy = Proxy::start(server, slow_writes);
    let run = publish(&proxy, "--concurrent 8");
    assert!(run.stderr.contains("40 written, 0 unchanged"), "{run}");
    // Our reports, those of others, and the name of the report with the time.
    assert_eq!(count(&proxy, "GET"), 3);
    assert_eq!(count(&proxy, "PATCH"), NAMESPACES + 1);
    assert_eq!(proxy.most_in_flight(), 8);

    let proxy = Proxy::start(server, []);
    let run = publish(&proxy, "");
    assert!(run.stderr.contains("0 written, 40 unchanged"), "{run}");
    assert_eq!(count(&proxy, "GET"), 2);
    assert_eq!(count(&proxy, "PATCH"), 1);

    for name in &names {
        server.create(&pod(name, "good", ok()));
    }
    let proxy = Proxy::start(server, []);
    publish(&proxy, "");
    assert_eq!(count(&proxy, "GET"), 2);
    assert_eq!(count(&proxy, "PATCH"), NAMESPACES + 1);

    // The list of reports survives an expired token, and a report that changed is read again.
    server.delete("/api/v1/namespaces/many-7/pods/web");
    let faults = [
        Action::Expire { resumable: false }
            .on("/policyreports")
            .times(1),
        Action::Status(409).on("/polr-ns-many-7").times(1),
    ];
    let proxy = Proxy::start(server, faults);
    let run = publish(&proxy, "--batch-size 15");
    assert!(run.stderr.contains("1 written, 39 unchanged"), "{run}");
    assert_eq!(proxy.strikes(), 2);

    // A report of someone else's is found without a request for each namespace.
    server.create_namespace("many-taken", json!({}));
    server.create(&pod("many-taken", "web", json!({})));
    server.create(&json!({
        "apiVersion": "wgpolicyk8s.io/v1alpha2", "kind": "PolicyReport",
        "metadata": {"namespace": "many-taken", "name": "polr-ns-many-taken"},
    }));
    let run = publish(&Proxy::start(server, []), "");
    assert!(
        run.code == 2 && run.stderr.contains("polr-ns-many-taken is not ours"),
        "{run}"
    );
    let theirs = items(
        server,
        &format!("{WGPOLICY}/namespaces/many-taken/policyreports"),
    );
    assert!(theirs[0].get("results").is_none());
}
