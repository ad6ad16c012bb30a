//! Policies that call a URL.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::lookups::{messages, showing};
use super::{assert_one_gap, world};
use crate::sandbox::{Run, Sandbox};
use crate::support::wire::{Listener, Request, Response};
use crate::support::{pod, scan};

/// A service that answers with `statuses` in turn, the last one for ever, and the requests that it got.
fn service(statuses: &'static [u16]) -> (Listener, Arc<Mutex<Vec<Request>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&log);
    let listener = Listener::start(move |request, stream| {
        let mut seen = seen.lock().unwrap();
        let status = statuses[seen.len().min(statuses.len() - 1)];
        seen.push(request);
        Response::new(status, json!({"word": "hello"})).send(stream)
    });
    (listener, log)
}

fn on_files(call: Value, args: &str) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write(
        "policy.json",
        showing(json!({"apiCall": call}), "found.word"),
    );
    ["a", "b"].iter().for_each(|name| {
        _ = sandbox.write(
            &format!("pods/{name}.json"),
            pod("x", name, json!({})).to_string(),
        )
    });
    sandbox.run(&format!(
        "apply policy.json -r pods --policy-report --output-format json {args}"
    ))
}

#[test]
fn nothing_is_called_without_the_flag() {
    let (listener, log) = service(&[200]);
    assert_one_gap(
        &on_files(json!({"service": {"url": listener.url()}}), ""),
        "--allow-http",
    );
    assert!(log.lock().unwrap().is_empty());
}

#[test]
fn a_call_is_sent_once_with_its_headers_and_data() {
    let (listener, log) = service(&[200]);
    let service = json!({"url": format!("{}/check", listener.url()), "headers": [{"key": "X-Team", "value": "blue"}]});
    let call = json!({"service": service, "method": "POST", "data": [{"key": "n", "value": 1}]});
    assert_eq!(messages(&on_files(call, "--allow-http")), ["is hello"; 2]);
    let log = log.lock().unwrap();
    let sent: Vec<_> = log
        .iter()
        .map(|sent| {
            (
                &*sent.method,
                &*sent.path,
                sent.header("x-team"),
                sent.body.trim_ascii(),
            )
        })
        .collect();
    assert_eq!(sent, [("POST", "/check", Some("blue"), &br#"{"n":1}"#[..])]);
}

#[test]
fn a_passing_fault_is_survived_and_a_lasting_one_is_a_gap() {
    let (passing, _) = service(&[503, 200]);
    assert_eq!(
        messages(&on_files(
            json!({"service": {"url": passing.url()}}),
            "--allow-http"
        )),
        ["is hello"; 2]
    );
    let (lasting, _) = service(&[503]);
    let run = on_files(
        json!({"service": {"url": format!("{}/?key=private", lasting.url())}}),
        "--allow-http",
    );
    assert_one_gap(
        &run,
        &format!("cannot call {}: it answered 503", lasting.url()),
    );
    assert!(!run.to_string().contains("private"), "{run}");
}

#[test]
fn the_clusters_credentials_are_not_sent() {
    let (listener, log) = service(&[200]);
    let sandbox = world::server().sandbox();
    sandbox.write(
        "policy.json",
        showing(
            json!({"apiCall": {"service": {"url": listener.url()}}}),
            "found.word",
        ),
    );
    assert_eq!(
        messages(&scan(&sandbox, "policy.json -n team-a --allow-http")),
        ["is hello"]
    );
    assert_eq!(log.lock().unwrap()[0].header("authorization"), None);
}

#[test]
fn a_ca_bundle_is_trusted_for_its_call_alone() {
    let server = world::server();
    let (url, bundle) = (
        format!("{}/version", server.url),
        std::fs::read_to_string(&server.certificate).unwrap(),
    );
    let call = |service: Value| {
        on_files(
            json!({"service": service, "jmesPath": "{word: major}"}),
            "--allow-http",
        )
    };
    assert_eq!(
        messages(&call(json!({"url": url, "caBundle": bundle}))),
        ["is 1"; 2]
    );
    assert_one_gap(&call(json!({"url": url})), "cannot call https://127.0.0.1");
}
