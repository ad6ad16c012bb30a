//! Lookups that keep their objects waiting.

use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::lookups::{messages, showing};
use crate::sandbox::Sandbox;
use crate::support::pod;
use crate::support::wire::{Listener, Response};

const PODS: usize = 60;

#[derive(Default)]
struct Traffic {
    requests: usize,
    in_flight: usize,
    most_in_flight: usize,
}

/// A slow service that answers with the path. After its first answer it gives no more until
/// `wanted` requests are in flight together, or a client that cannot do that has waited long.
fn service(wanted: usize) -> (Listener, Arc<(Mutex<Traffic>, Condvar)>) {
    let shared = Arc::new((Mutex::new(Traffic::default()), Condvar::new()));
    let own = Arc::clone(&shared);
    let listener = Listener::start(move |request, stream| {
        let (traffic, arrival) = &*own;
        let mut counts = traffic.lock().unwrap();
        counts.requests += 1;
        counts.in_flight += 1;
        counts.most_in_flight = counts.most_in_flight.max(counts.in_flight);
        arrival.notify_all();
        let is_early = |counts: &mut Traffic| {
            (2..=wanted).contains(&counts.requests) && counts.most_in_flight < wanted
        };
        drop(arrival.wait_timeout_while(counts, Duration::from_secs(8), is_early));
        thread::sleep(Duration::from_millis(5));
        traffic.lock().unwrap().in_flight -= 1;
        Response::new(200, json!({"path": request.path})).send(stream)
    });
    (listener, shared)
}

#[test]
fn the_objects_of_one_batch_wait_together_and_keep_their_order() {
    let names: Vec<_> = (0..PODS).map(|number| format!("p{number}")).collect();
    let pods: Vec<_> = names.iter().map(|name| pod("x", name, json!({}))).collect();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": pods});
    let expected: Vec<_> = names.iter().map(|name| format!("is /{name}")).collect();
    for concurrency in [1, 16] {
        let (listener, traffic) = service(concurrency);
        let url = format!("{}/{{{{ request.object.metadata.name }}}}", listener.url());
        let policy = showing(json!({"apiCall": {"service": {"url": url}}}), "found.path");
        let run = Sandbox::new()
            .write("policy.json", policy)
            .write("pods.json", list.to_string())
            .run(&format!(
                "apply policy.json -r pods.json --allow-http --concurrent {concurrency} --report json"
            ));
        assert_eq!(messages(&run), expected, "{run}");
        let traffic = traffic.0.lock().unwrap();
        assert_eq!(traffic.requests, PODS);
        assert_eq!(traffic.most_in_flight, concurrency);
    }
}
