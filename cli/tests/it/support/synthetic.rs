//! A stand-in for an API server that makes up its objects, for clusters too large to fill in a test.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::wire::{Listener, Request, Response};
use crate::sandbox::Sandbox;

/// What the stand-in holds: ConfigMaps, and custom kinds `Thing0`, `Thing1`… with one object each.
#[derive(Clone, Copy, Default)]
pub struct Population {
    /// They are called `ns-0000`, `ns-0001`…
    pub namespaces: usize,
    pub config_maps_in_each: usize,
    /// The size of each ConfigMap's data.
    pub data_bytes: usize,
    pub custom_kinds: usize,
}

/// Serves discovery and lists, with `limit`, `continue` and metadata-only answers as the real server does.
pub struct SyntheticCluster {
    listener: Listener,
    requests: Arc<AtomicUsize>,
    bytes: Arc<AtomicUsize>,
}

impl SyntheticCluster {
    pub fn start(population: Population) -> Self {
        let requests = Arc::<AtomicUsize>::default();
        let bytes = Arc::<AtomicUsize>::default();
        let counted_requests = Arc::clone(&requests);
        let counted_bytes = Arc::clone(&bytes);
        let listener = Listener::start(move |request, stream| {
            let response = population.answer(&request);
            counted_requests.fetch_add(1, Ordering::Relaxed);
            counted_bytes.fetch_add(response.body.len(), Ordering::Relaxed);
            response.send(stream)
        });
        SyntheticCluster {
            listener,
            requests,
            bytes,
        }
    }

    /// Returns a sandbox whose kubeconfig names this cluster.
    pub fn sandbox(&self) -> Sandbox {
        super::sandbox_with(json!({"server": self.listener.url()}), json!({}))
    }

    /// Returns how many requests have come since the last call.
    pub fn take_requests(&self) -> usize {
        self.requests.swap(0, Ordering::Relaxed)
    }

    /// Returns how many bytes the answers since the last call had.
    pub fn take_bytes(&self) -> usize {
        self.bytes.swap(0, Ordering::Relaxed)
    }
}

impl Population {
    fn answer(self, request: &Request) -> Response {
        let segments: Vec<_> = request.path.split('/').skip(1).collect();
        match segments.as_slice() {
            ["api"] => discovery("", vec![kind("ConfigMap", true), kind("Namespace", false)]),
            ["apis"] => {
                let kinds = (0..self.custom_kinds).map(|n| kind(&format!("Thing{n}"), true));
                discovery("things.test", kinds.collect())
            }
            ["api", "v1", "namespaces"] => page(request, self.namespaces, |number| {
                format!(r#"{{"metadata":{{"name":"ns-{number:04}"}}}}"#)
            }),
            ["api", "v1", "configmaps"] => {
                let count = self.namespaces * self.config_maps_in_each;
                page(request, count, |number| self.config_map(request, number))
            }
            ["api", "v1", "namespaces", namespace, "configmaps"] => {
                let earlier: usize = namespace.trim_start_matches("ns-").parse().unwrap();
                let first = earlier * self.config_maps_in_each;
                page(request, self.config_maps_in_each, |number| {
                    self.config_map(request, first + number)
                })
            }
            ["apis", "things.test", "v1", rest @ ..] => {
                let has_it = matches!(rest, [_] | ["namespaces", "ns-0001", _]);
                page(request, usize::from(has_it), |_| {
                    r#"{"metadata":{"namespace":"ns-0001","name":"thing"}}"#.into()
                })
            }
            _ => Response::new(404, "not found"),
        }
    }

    fn config_map(self, request: &Request, number: usize) -> String {
        let namespace = number / self.config_maps_in_each;
        let metadata = format!(r#"{{"namespace":"ns-{namespace:04}","name":"map-{number:06}"}}"#);
        let accept = request.header("accept").unwrap_or_default();
        if accept.contains("PartialObjectMetadata") {
            let kind = r#""apiVersion":"meta.k8s.io/v1","kind":"PartialObjectMetadata""#;
            return format!(r#"{{{kind},"metadata":{metadata}}}"#);
        }
        let data = "x".repeat(self.data_bytes);
        format!(r#"{{"metadata":{metadata},"data":{{"file":"{data}"}}}}"#)
    }
}

fn kind(name: &str, is_namespaced: bool) -> Value {
    json!({
        "resource": format!("{}s", name.to_lowercase()), "responseKind": {"kind": name},
        "scope": if is_namespaced { "Namespaced" } else { "Cluster" }, "verbs": ["list", "watch"],
    })
}

fn discovery(group: &str, kinds: Vec<Value>) -> Response {
    let versions = json!([{"version": "v1", "resources": kinds}]);
    let items = json!([{"metadata": {"name": group}, "versions": versions}]);
    Response::new(
        200,
        json!({"kind": "APIGroupDiscoveryList", "items": items}),
    )
}

/// Answers with the page that `request` asks for, of a list of `count` objects.
fn page(request: &Request, count: usize, object: impl Fn(usize) -> String) -> Response {
    let number = |name: &str| request.parameter(name).map(|text| text.parse().unwrap());
    let start: usize = number("continue").unwrap_or(0);
    let end = number("limit").map_or(count, |limit: usize| count.min(start + limit));
    let metadata = match count - end {
        0 => json!({}),
        remaining => json!({"continue": end.to_string(), "remainingItemCount": remaining}),
    };
    let items: Vec<_> = (start..end).map(object).collect();
    let items = items.join(",");
    Response::new(
        200,
        format!(r#"{{"metadata":{metadata},"items":[{items}]}}"#),
    )
}
