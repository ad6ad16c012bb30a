//! Where logins come from, and where they go.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::registry::{Front, Registry};
use super::rules::not_as_root;
use super::sigstore::base64;
use super::*;
use crate::support::tls::TlsFront;
use crate::support::wire::{Request, Response};

const PASSWORD: &str = "correct-horse-battery";

/// Docker's configuration with the login of the user `docker` to one registry.
pub fn config_with(host: &str, password: &str) -> Value {
    json!({"auths": {host: {"auth": base64(format!("docker:{password}"))}}})
}

fn read_image(sandbox: &Sandbox, image: &str) -> Run {
    judge_object(sandbox, &not_as_root(), &pod_of("web", image))
}

/// Writes the credential helper `stand-in`, which notes in `asked` what it is asked for.
fn write_helper(sandbox: &Sandbox, script: &str) {
    let name = "bin/docker-credential-stand-in";
    let asked = sandbox.path("asked");
    let note = format!("read -r host; echo \"$1 $host\" >>{}", asked.display());
    sandbox.write(name, format!("#!/bin/sh\n{note}\n{script}\n"));
    fs::set_permissions(sandbox.path(name), fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn dockers_configuration_is_read_as_people_save_it() {
    let registry = Registry::start();
    registry.push("app");
    let (private, password) = registry.with_login();
    let host = &private.host;
    let sandbox = Sandbox::new();
    let with = |config: &str| {
        read_image(
            sandbox.write("docker/config.json", config),
            &private.image("app"),
        )
    };
    let usual = config_with(host, &password).to_string();
    let spelt_out =
        json!({"auth": "", "identitytoken": "", "username": "docker", "password": password});
    for config in [
        usual.clone(),
        format!("\u{feff}{usual}\r\n"),
        config_with(&format!("https://{host}/v1/"), &password).to_string(),
        json!({"credsStore": "", "auths": {host: spelt_out}}).to_string(),
    ] {
        assert_passes(&with(&config));
    }
    assert_gap(&with(""), &format!("`docker login {host}`"));
    let elsewhere = config_with(&registry.host, &password).to_string();
    assert_gap(&with(&elsewhere), "docker login");
    for (config, cause) in [
        (usual.replace("}}", ",}}"), "config.json is not JSON"),
        (config_with(host, PASSWORD).to_string(), "check the login"),
        (
            json!({"auths": {host: {"auth": PASSWORD}}}).to_string(),
            "is not valid",
        ),
    ] {
        let run = with(&config);
        assert_gap(&run, cause);
        assert!(!run.to_string().contains(PASSWORD), "{run}");
    }
}

#[test]
fn a_helper_is_run_once_and_only_if_a_login_is_needed() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let (private, password) = registry.with_login();
    let policy = signed_by(key_attestor(&registry.key("ours")), json!({}));
    for config in [
        json!({"credsStore": "stand-in"}),
        json!({"credHelpers": {&private.host: "stand-in"}}),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("docker/config.json", config.to_string());
        let on = |it: &Registry| judge_object(&sandbox, &policy, &pod_of("web", &it.image("app")));
        assert_gap(&on(&private), "helper cannot be run");

        let login = json!({"Username": "docker", "Secret": password});
        write_helper(&sandbox, &format!("echo '{login}'"));
        assert_passes(&on(&registry));
        assert_passes(&on(&private));
        assert_eq!(sandbox.read("asked"), format!("get {}\n", private.host));

        write_helper(
            &sandbox,
            &format!("echo {PASSWORD}; echo {PASSWORD} >&2; exit 1"),
        );
        let run = on(&private);
        assert_gap(&run, "docker-credential-stand-in failed");
        assert!(!run.to_string().contains(PASSWORD), "{run}");
    }
}

fn with_header(status: u16, name: &'static str, value: String) -> Response {
    Response {
        headers: vec![(name, value)],
        ..Response::new(status, "")
    }
}

fn challenge(realm_host: &str) -> Response {
    let value = format!(r#"Bearer realm="http://{realm_host}/token",service="test""#);
    with_header(401, "WWW-Authenticate", value)
}

/// Plays a hosted registry: it trades a login for a token, and redirects to `store` for blobs.
fn hosted(registry: &Registry, store: &Front) -> Front {
    let store = store.host.clone();
    Front::start(registry, move |request| {
        let authorization = request.header("authorization").unwrap_or_default();
        if request.path == "/token" {
            let form = String::from_utf8_lossy(&request.body);
            let is_known = authorization
                == format!("Basic {}", base64(format!("docker:{PASSWORD}")))
                || form.contains(&format!("refresh_token={PASSWORD}"));
            let status = if is_known { 200 } else { 401 };
            return Some(Response::new(status, json!({"token": "granted"})));
        }
        if authorization != "Bearer granted" {
            return Some(challenge(request.header("host")?));
        }
        let location = format!("http://{store}{}", request.path);
        request
            .path
            .contains("/blobs/")
            .then(|| with_header(307, "Location", location))
    })
}

fn has_login(request: &Request) -> bool {
    request.header("authorization").is_some() || !request.body.is_empty()
}

#[test]
fn a_login_buys_a_token_and_follows_no_redirect() {
    let registry = Registry::start();
    registry.push("app");
    let store = Front::start(&registry, |_| None);
    let front = hosted(&registry, &store);
    let sandbox = Sandbox::new();
    assert_gap(&read_image(&sandbox, &front.image("app")), "docker login");
    let token = front.take_requests().pop().unwrap();
    assert_eq!(token.parameter("scope"), Some("repository:app:pull"));
    for config in [
        config_with(&front.host, PASSWORD),
        json!({"auths": {&front.host: {"identitytoken": PASSWORD}}}),
    ] {
        sandbox.write("docker/config.json", config.to_string());
        assert_passes(&read_image(&sandbox, &front.image("app")));
        let redirected = store.take_requests();
        assert!(
            redirected.len() == 1 && !has_login(&redirected[0]),
            "{redirected:?}"
        );
    }
}

#[test]
fn the_target_of_a_redirect_cannot_ask_for_the_login() {
    let registry = Registry::start();
    registry.push("app");
    let store = Front::start(&registry, |request| {
        Some(challenge(request.header("host")?))
    });
    let front = hosted(&registry, &store);
    let sandbox = Sandbox::new();
    sandbox.write(
        "docker/config.json",
        config_with(&front.host, PASSWORD).to_string(),
    );
    assert_gap(&read_image(&sandbox, &front.image("app")), "refused access");
    let redirected = store.take_requests();
    assert!(
        redirected.len() == 1 && !has_login(&redirected[0]),
        "{redirected:?}"
    );
}

#[test]
fn a_registry_with_tls_must_be_trusted_and_keep_to_it() {
    let registry = Registry::start();
    registry.push("app");
    let sandbox = Sandbox::new();
    sandbox.write("policy.json", not_as_root().to_string());
    let through_tls = |upstream: &str, is_trusted: bool| {
        let tls = TlsFront::start_as_leaf(upstream);
        let other = TlsFront::start_as_leaf(upstream);
        let host = tls.url.replace("https://", "");
        sandbox.write(
            "docker/config.json",
            config_with(&host, PASSWORD).to_string(),
        );
        sandbox.write(
            "pod.json",
            pod_of("web", &format!("{host}/app:v1")).to_string(),
        );
        let mut command = command_in(
            &sandbox,
            &format!("apply policy.json -r pod.json --registry {REPORT}"),
        );
        let trusted = if is_trusted { &tls } else { &other };
        Run::of(command.env("SSL_CERT_FILE", &trusted.certificate), "")
    };
    assert_passes(&through_tls(&registry.host, true));
    assert_gap(&through_tls(&registry.host, false), "certificate");

    let mut insecure = not_as_root();
    let entry = &mut insecure["spec"]["rules"][0]["context"][0]["imageRegistry"];
    entry["imageRegistryCredentials"] = json!({"allowInsecureRegistry": true});
    sandbox.write("policy.json", insecure.to_string());
    assert_passes(&through_tls(&registry.host, false));
    sandbox.write("policy.json", not_as_root().to_string());

    let plain = Front::start(&registry, |_| None);
    let realm = plain.host.clone();
    let front = Front::start(&registry, move |_| Some(challenge(&realm)));
    assert_gap(&through_tls(&front.host, true), "without HTTPS");
    assert_eq!(plain.take_requests().len(), 0);
}
