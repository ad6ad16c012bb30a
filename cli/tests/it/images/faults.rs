//! Registries that fail or misbehave. What is then unknown is a gap, and never a verdict.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::registry::{Front, Registry, digest_of, fetch};
use super::rules::not_as_root;
use super::*;
use crate::support::wire::{Request, Response};

/// A registry with the signed image `app`, and the policy that it passes.
fn signed_app() -> (Registry, Value) {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let policy = signed_by(key_attestor(&registry.key("ours")), json!({}));
    (registry, policy)
}

fn asking_to_retry(status: u16) -> Response {
    Response {
        headers: vec![("Retry-After", "0".into())],
        ..Response::new(status, "")
    }
}

#[test]
fn a_lasting_fault_at_any_step_is_a_gap() {
    let (registry, policy) = signed_app();
    for step in ["/manifests/v1", ".sig", "/blobs/"] {
        for (status, cause) in [
            (401, "refused access"),
            (403, "refused access"),
            (429, "still limits our requests"),
            (503, "answered with status 503"),
        ] {
            let fail = move |it: &Request| it.path.contains(step).then(|| asking_to_retry(status));
            let front = Front::start(&registry, fail);
            assert_gap(&judge(&policy, &front.image("app")), cause);
        }
    }
}

#[test]
fn a_rate_limit_that_passes_is_waited_for() {
    let (registry, policy) = signed_app();
    let requests = AtomicUsize::new(0);
    let front = Front::start(&registry, move |_| {
        let is_limited = requests.fetch_add(1, Ordering::Relaxed) % 2 == 1;
        is_limited.then(|| asking_to_retry(429))
    });
    assert_passes(&judge(&policy, &front.image("app")));
}

#[test]
fn a_server_that_is_no_registry_is_a_gap() {
    let (registry, policy) = signed_app();
    let front = Front::start(&registry, |_| Some(Response::new(404, "")));
    assert_gap(&judge(&policy, &front.image("app")), "status 404");
    assert_gap(&judge(&not_as_root(), &front.image("app")), "status 404");
}

#[test]
fn a_registry_that_hangs_up_is_a_gap() {
    let listener =
        crate::support::wire::Listener::start(|_, _| Err(std::io::ErrorKind::Other.into()));
    let image = format!("{}/app:v1", listener.url().replace("http://", ""));
    assert_gap(&judge(&not_as_root(), &image), "cannot be reached");
}

#[test]
fn content_is_held_to_its_digest_and_to_a_size() {
    let (registry, policy) = signed_app();
    let replacing = |step: &'static str, body: String| {
        let replace = move |it: &Request| it.path.contains(step).then(|| Response::new(200, &body));
        Front::start(&registry, replace)
    };
    let front = replacing("/blobs/", "{}".into());
    assert_gap(&judge(&policy, &front.image("app")), "its digest");
    let front = replacing("/manifests/sha256:", "{}".into());
    let pinned = format!(
        "{}@{}",
        front.image("app"),
        digest_of(&registry.push("app"))
    );
    assert_gap(&judge(&not_as_root(), &pinned), "its digest");
    let front = replacing("/manifests/v1", " ".repeat(5 << 20));
    assert_gap(&judge(&policy, &front.image("app")), "limit of 4 MiB");
    let front = replacing(".sig", "<html>".into());
    assert_gap(&judge(&policy, &front.image("app")), "not a JSON object");
}

#[test]
fn the_referrers_api_is_read_page_by_page() {
    let registry = Registry::start();
    registry.push("app");
    registry.sign_with("sign --new-bundle-format=true", "ours", "app");
    let upstream = registry.host.clone();
    let front = Front::start(&registry, move |request| {
        if request.path.contains("/manifests/sha256-") {
            return Some(Response::new(404, ""));
        }
        let (_, hash) = request.path.split_once("/referrers/sha256:")?;
        Some(match request.parameter("page") {
            Some(_) => fetch(&upstream, &format!("/v2/app/manifests/sha256-{hash}")),
            None => Response {
                headers: vec![("Link", format!("<{}?page=2>; rel=\"next\"", request.path))],
                ..Response::new(200, json!({"manifests": []}))
            },
        })
    });
    let attestor = key_attestor(&registry.key("ours"));
    let policy = signed_by(attestor, json!({"type": "SigstoreBundle"}));
    assert_passes(&judge(&policy, &front.image("app")));
}
