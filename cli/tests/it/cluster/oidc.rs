//! The `oidc` auth provider, with an issuer that accepts each refresh token once.

use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::{Value, json};

use super::connection::{SCAN, SECRET, assert_refused, assert_scanned, sandbox};
use super::world;
use crate::sandbox::Sandbox;
use crate::support::tls::TlsFront;
use crate::support::wire::{Listener, Request, Response};

struct Issuer {
    front: TlsFront,
    /// How many refreshes it has granted. The refresh token ends in this number.
    refreshes: Arc<Mutex<u32>>,
    _listener: Listener,
}

impl Issuer {
    /// Its ID token is a ServiceAccount's, which is a JWT with an expiry that the server accepts.
    fn start(account: &str) -> Self {
        let pods = json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]);
        let id_token = world::server().user(account, "team", pods);
        let url = Arc::new(OnceLock::<String>::new());
        let refreshes = Arc::new(Mutex::new(0));
        let own_url = Arc::clone(&url);
        let granted = Arc::clone(&refreshes);
        let listener = Listener::start(move |request, stream| {
            let response = match request.path.as_str() {
                "/realm/.well-known/openid-configuration" => {
                    let endpoint = format!("{}/realm/token", own_url.wait());
                    Response::new(200, json!({"token_endpoint": endpoint}))
                }
                "/realm/token" => refresh(&request, &mut granted.lock().unwrap(), &id_token),
                _ => Response::new(404, ""),
            };
            response.send(stream)
        });
        let front = TlsFront::start(&listener.url());
        url.set(front.url.clone()).unwrap();
        Issuer {
            front,
            refreshes,
            _listener: listener,
        }
    }

    /// Returns the provider's settings, with an ID token that has expired.
    fn settings(&self) -> Value {
        let claims = BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp": 1}"#);
        json!({
            "idp-issuer-url": format!("{}/realm/", self.front.url),
            "idp-certificate-authority": self.front.certificate,
            "client-id": "no",
            "id-token": format!("e30.{claims}.{SECRET}"),
            "refresh-token": format!("{SECRET}-0"),
        })
    }

    fn refreshes(&self) -> u32 {
        *self.refreshes.lock().unwrap()
    }
}

/// Answers as an issuer that wants the client's name in the form, and rotates refresh tokens.
fn refresh(request: &Request, granted: &mut u32, id_token: &str) -> Response {
    let form = Request::new("", &format!("?{}", String::from_utf8_lossy(&request.body)));
    if form.parameter("client_id") != Some("no") {
        return Response::new(401, json!({"error": "invalid_client"}));
    }
    if form.parameter("refresh_token") != Some(&format!("{SECRET}-{granted}")) {
        let error = json!({"error": "invalid_grant", "error_description": SECRET});
        return Response::new(400, error);
    }
    *granted += 1;
    let next = format!("{SECRET}-{granted}");
    Response::new(200, json!({"id_token": id_token, "refresh_token": next}))
}

fn with_provider(settings: Value) -> Sandbox {
    let user = json!({"auth-provider": {"name": "oidc", "config": settings}});
    sandbox(world::server().cluster(), user)
}

#[test]
fn a_refresh_is_saved_and_scans_side_by_side_share_it() {
    let issuer = Issuer::start("oidc-saved");
    let sandbox = with_provider(issuer.settings());
    let mut expected: Value = serde_json::from_str(&sandbox.read(".kube/config")).unwrap();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_scanned(&sandbox.run(SCAN)));
        }
    });
    assert_scanned(&sandbox.run(SCAN));
    assert_eq!(issuer.refreshes(), 1);

    // The engine reads YAML as kubectl does, to which a bare `no` would be false.
    let saved = kyverno_engine::Document::from_yaml(&sandbox.read(".kube/config")).unwrap();
    let saved = json!(saved);
    let pointer = "/users/0/user/auth-provider/config";
    let settings = expected.pointer_mut(pointer).unwrap();
    settings["refresh-token"] = json!(format!("{SECRET}-1"));
    settings["id-token"] = saved.pointer(pointer).unwrap()["id-token"].clone();
    assert_eq!(saved, expected);
}

#[test]
fn a_refresh_that_cannot_be_saved_is_not_made() {
    let issuer = Issuer::start("oidc-piped");
    let sandbox = with_provider(issuer.settings());
    let piped = format!("{SCAN} --kubeconfig /dev/stdin");
    let run = sandbox.pipe(&piped, sandbox.read(".kube/config"));
    assert_refused(&run, "the kubeconfig cannot be written");
    assert_eq!(issuer.refreshes(), 0);
}

#[test]
fn a_refresh_that_fails_says_why() {
    let issuer = Issuer::start("oidc-failing");
    let other_authority = json!(world::server().certificate);
    for (setting, value, cause) in [
        (
            "refresh-token",
            json!("spent"),
            "400 Bad Request (invalid_grant)",
        ),
        ("refresh-token", json!(null), "has no refresh-token"),
        ("idp-certificate-authority", other_authority, "certificate"),
    ] {
        let mut settings = issuer.settings();
        settings[setting] = value;
        assert_refused(&with_provider(settings).run(SCAN), cause);
    }
    assert_eq!(issuer.refreshes(), 0);
}
