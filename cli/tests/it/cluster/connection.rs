//! Kubeconfigs and credentials.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use super::world::{self, judging};
use super::{assert_notice, assert_one_gap};
use crate::sandbox::{Run, Sandbox};
use crate::support::tls::{TlsFront, openssl};
use crate::support::wire::{Listener, Response};
use crate::support::{Action, Proxy, kubeconfig, objects, sandbox_with, scan};

pub const SCAN: &str =
    "apply --cluster --policy-report --output-format json policy.json -n team --batch-size 1";
pub const SECRET: &str = "hunter2-do-not-print";

pub fn sandbox(cluster: Value, user: Value) -> Sandbox {
    judging(sandbox_with(cluster, user), &["Pod"])
}

pub fn admin() -> Value {
    json!({"token": world::server().admin_token})
}

#[track_caller]
pub fn assert_scanned(run: &Run) {
    assert_eq!(
        (run.code, objects(run)),
        (1, vec!["Pod team/a-api".into(), "Pod team/db".into()]),
        "{run}"
    );
}

#[track_caller]
pub fn assert_refused(run: &Run, cause: &str) {
    assert_one_gap(run, cause);
    assert!(!run.to_string().contains(SECRET), "{run}");
}

/// A user whose credentials come from a shell script, which counts its runs in the file `runs`.
fn with_plugin(cluster: Value, script: &str) -> Sandbox {
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "./plugin", "args": ["argument"],
        "env": [{"name": "TOKEN", "value": world::server().admin_token}], "interactiveMode": "Never",
    });
    let sandbox = sandbox(cluster, json!({"exec": exec}));
    let issue =
        r#"issue() { echo "{\"kind\": \"ExecCredential\", \"status\": {\"token\": \"$1\"}}"; }"#;
    sandbox.write(
        ".kube/plugin",
        format!("#!/bin/sh\n{issue}\necho \"$1\" >>runs\n{script}\n"),
    );
    fs::set_permissions(
        sandbox.path(".kube/plugin"),
        fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    sandbox
}

/// Passes bytes both ways between a proxy's client and the API server.
fn tunnel_to_server(client: &mut TcpStream) -> io::Result<()> {
    let mut upstream = TcpStream::connect(world::server().url.trim_start_matches("https://"))?;
    let (mut from, mut to) = (upstream.try_clone()?, client.try_clone()?);
    thread::spawn(move || io::copy(&mut from, &mut to));
    io::copy(client, &mut upstream).and_then(|_| upstream.shutdown(Shutdown::Both))
}

#[test]
fn the_flag_outranks_the_variable_which_outranks_the_home_folder() {
    let server = world::server();
    let sandbox = sandbox(server.cluster(), json!({"token": "wrong"}));
    sandbox.write("good", kubeconfig("good", server.cluster(), admin()));
    assert_scanned(&Run::of(
        sandbox.command(SCAN).env("KUBECONFIG", "good"),
        "",
    ));
    assert_scanned(&Run::of(
        sandbox
            .command(SCAN)
            .env("KUBECONFIG", ".kube/config")
            .arg("--kubeconfig=good"),
        "",
    ));
    assert_refused(
        &Run::of(sandbox.command(SCAN).env("KUBECONFIG", "absent"), ""),
        "no file in KUBECONFIG exists",
    );
}

#[test]
fn several_files_merge_and_the_first_ones_context_is_current() {
    let server = world::server();
    let sandbox = sandbox(server.cluster(), json!({"token": SECRET}));
    sandbox.write("second", kubeconfig("second", server.cluster(), admin()));
    let run = |args: &[&str]| {
        Run::of(
            sandbox
                .command(SCAN)
                .env("KUBECONFIG", "absent:.kube/config::second")
                .args(args),
            "",
        )
    };
    assert_refused(&run(&[]), "the API server refused the credentials");
    assert_scanned(&run(&["--context", "second"]));
    assert_refused(
        &run(&["--context", "secnod"]),
        "the kubeconfig has no context secnod; did you mean second?",
    );
}

#[test]
fn a_missing_or_broken_kubeconfig_is_named_and_not_quoted() {
    let sandbox = judging(Sandbox::new(), &["Pod"]);
    assert_refused(&sandbox.run(SCAN), "there is no kubeconfig");
    sandbox.write(
        ".kube/config",
        format!("users:\n- name: a\n  user: {{token: {SECRET}, as: [}}\n"),
    );
    assert_refused(&sandbox.run(SCAN), ".kube/config: line 3 is not valid");
    let in_pod = Run::of(
        sandbox
            .command(SCAN)
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        "",
    );
    assert_refused(&in_pod, "line 3 is not valid");
}

#[test]
fn the_servers_certificate_is_checked() {
    let server = world::server();
    let inline = BASE64_STANDARD.encode(fs::read(&server.certificate).unwrap());
    assert_scanned(
        &sandbox(
            json!({"server": server.url, "certificate-authority-data": inline}),
            admin(),
        )
        .run(SCAN),
    );
    assert_scanned(
        &sandbox(
            json!({"server": server.url, "insecure-skip-tls-verify": true}),
            admin(),
        )
        .run(SCAN),
    );
    let mut misnamed = server.cluster();
    misnamed["tls-server-name"] = json!("other.invalid");
    assert_refused(
        &sandbox(misnamed, admin()).run(SCAN),
        "cannot set up TLS with the API server",
    );
}

#[test]
fn a_client_certificate_works_from_files_and_from_a_plugin() {
    let server = world::server();
    let [certificate, key] = ["admin.crt", "admin.key"].map(|name| server.folder.join(name));
    assert_scanned(
        &sandbox(
            server.cluster(),
            json!({"client-certificate": certificate, "client-key": key}),
        )
        .run(SCAN),
    );

    let [certificate, key] = [certificate, key].map(|file| fs::read_to_string(file).unwrap());
    let issued = json!({"status": {"clientCertificateData": certificate, "clientKeyData": key}});
    assert_scanned(
        &with_plugin(server.cluster(), "cat issued")
            .write("issued", issued.to_string())
            .run(SCAN),
    );
}

#[test]
fn the_kubeconfig_can_impersonate() {
    let user = json!({"token": world::server().admin_token, "as": "nobody"});
    assert_refused(
        &sandbox(world::server().cluster(), user).run(SCAN),
        "cannot list pods in namespace team: forbidden",
    );
}

#[test]
fn a_server_that_does_not_answer_as_one_is_a_gap() {
    let silent = Listener::start(|_, _| Err(io::ErrorKind::ConnectionAborted.into()));
    let with_password = silent.url().replace("//", &format!("//user:{SECRET}@"));
    let run = sandbox(json!({"server": with_password}), json!({})).run(SCAN);
    assert_refused(
        &run,
        &format!("cannot reach the API server at {}", silent.url()),
    );

    let other = Listener::start(|_, stream| Response::new(200, "{}").send(stream));
    let run = scan(
        &sandbox(json!({"server": other.url()}), json!({})),
        "policy.json --retry-timeout 0",
    );
    assert_refused(
        &run,
        "the answer is not the JSON of a Kubernetes API server",
    );
}

#[test]
fn a_plugin_runs_once_and_again_when_its_token_is_refused() {
    let sandbox = with_plugin(world::server().cluster(), r#"issue "$TOKEN""#);
    assert_scanned(&sandbox.run(SCAN));
    assert_eq!(sandbox.read("runs"), "argument\n");

    let script = r#"if [ -e again ]; then issue "$TOKEN"; else touch again; issue stale; fi"#;
    let sandbox = with_plugin(world::server().cluster(), script);
    assert_scanned(&sandbox.run(SCAN));
    assert_eq!(sandbox.read("runs"), "argument\nargument\n");
}

#[test]
fn a_plugin_that_hangs_is_stopped() {
    for script in ["exec sleep 600", "exec sleep 600 >&-"] {
        let run = scan(
            &with_plugin(world::server().cluster(), script),
            "policy.json --request-timeout 200ms",
        );
        assert_refused(&run, "did not end within the --request-timeout of 200ms");
    }
}

#[test]
fn what_a_failing_plugin_printed_stays_unseen() {
    for (script, cause) in [
        (format!("issue {SECRET}; exit 3"), "failed (exit status: 3)"),
        (format!("echo {SECRET}"), "printed no ExecCredential"),
        (format!("issue {SECRET}"), "refused the credentials"),
    ] {
        assert_refused(
            &with_plugin(world::server().cluster(), &script).run(SCAN),
            cause,
        );
    }
}

#[test]
fn a_token_file_that_rotates_during_the_scan_is_read_again() {
    let server = world::server();
    let old = server.user(
        "rotating",
        "team",
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
    );
    let folder = Sandbox::new();
    let token_file = folder.write("token", format!("{old}\n")).path("token");
    let user = json!({"tokenFile": token_file});
    let revoke_old = Action::edit(move |request| {
        fs::write(&token_file, &server.admin_token).unwrap();
        request
            .headers
            .iter_mut()
            .for_each(|(_, value)| *value = value.replace(&old, "revoked"));
    });
    let proxy = Proxy::start(server, [revoke_old.on("/pods").later_pages()]);
    let front = TlsFront::start(&proxy.url());
    assert_scanned(&sandbox(front.cluster(), user).run(SCAN));
    assert_eq!(
        proxy.requests_to("/pods").len(),
        3,
        "the second page is asked for twice"
    );
}

#[test]
fn the_kubeconfigs_proxy_is_used_and_the_environments_spares_loopback() {
    let server = world::server();
    let tunnels = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&tunnels);
    let address = server.url.trim_start_matches("https://");
    let proxy = Listener::start(move |request, client| {
        seen.lock()
            .unwrap()
            .push(format!("{} {}", request.method, request.path));
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        tunnel_to_server(client)
    });
    let direct = sandbox(server.cluster(), admin());
    assert_scanned(&Run::of(
        direct.command(SCAN).env("HTTPS_PROXY", proxy.url()),
        "",
    ));
    assert!(tunnels.lock().unwrap().is_empty());

    let mut cluster = server.cluster();
    cluster["proxy-url"] = json!(proxy.url());
    assert_scanned(&sandbox(cluster, admin()).run(SCAN));
    assert_eq!(tunnels.lock().unwrap()[0], format!("CONNECT {address}"));
}

#[test]
fn a_server_behind_a_path_keeps_its_prefix() {
    let strip = Action::edit(|request| {
        request.path = request.path.strip_prefix("/clusters/one").unwrap().into()
    });
    let proxy = Proxy::start(world::server(), [strip.on("")]);
    let server = format!(
        "{}/clusters/one/",
        proxy.cluster()["server"].as_str().unwrap()
    );
    assert_scanned(&sandbox(json!({"server": server}), json!({})).run(SCAN));
}

#[test]
fn a_socks_proxy_is_used() {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut cluster = world::server().cluster();
    cluster["proxy-url"] = json!(format!("socks5://{}", socket.local_addr().unwrap()));
    let (asked, requests) = std::sync::mpsc::channel();
    let serve = move |mut client: TcpStream| {
        let (mut greeting, mut request) = ([0; 3], [0; 10]);
        client.read_exact(&mut greeting)?;
        client.write_all(&[5, 0])?;
        client.read_exact(&mut request)?;
        asked.send(request).ok();
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
        tunnel_to_server(&mut client)
    };
    thread::spawn(move || {
        for (client, serve) in socket.incoming().flatten().zip(std::iter::repeat(serve)) {
            thread::spawn(move || serve(client));
        }
    });
    assert_scanned(&sandbox(cluster, admin()).run(SCAN));
    assert_eq!(
        requests.try_recv().unwrap()[..8],
        [5, 1, 0, 1, 127, 0, 0, 1],
        "CONNECT 127.0.0.1"
    );
}

#[test]
fn empty_and_null_fields_count_as_absent() {
    let server = world::server();
    let mut cluster = server.cluster();
    cluster["certificate-authority-data"] = json!("");
    cluster["tls-server-name"] = json!("");
    cluster["extensions"] = json!([{"name": "none", "extension": null}]);
    let user = json!({"token": server.admin_token, "tokenFile": "", "client-key": "", "as": ""});
    let sandbox = sandbox(cluster, user);
    // What `kubectl config` writes for a file without a context, beside a user that is not used.
    let first = "\u{feff}current-context: \"\"\nclusters: null\nusers:\n\
        - {name: 123456789012, user: {auth-provider: {name: other, config: null}}}\n\
        - {name: odd, user: {exec: [not, a, map]}}\n";
    sandbox.write("first", first).write("empty", "# nothing\n");
    let run = |flags: &str| {
        let mut command = sandbox.command(&format!("{SCAN} {flags}"));
        Run::of(command.env("KUBECONFIG", "first:empty:.kube/config"), "")
    };
    assert_scanned(&run(""));
    assert_refused(&run("--user odd"), "first has an invalid exec");
}

#[test]
fn a_version_1_client_certificate_works_and_must_match_its_key() {
    let server = world::server();
    let user = json!({"client-certificate": "../old.crt", "client-key": "../old.key"});
    let sandbox = sandbox(server.cluster(), user);
    let openssl = |args: &str| openssl(&sandbox.path(""), args);
    // This form of a key starts with a section of parameters.
    let make_key = || openssl("ecparam -genkey -name prime256v1 -out old.key");
    make_key();
    let request = "req -new -config /dev/null -subj /O=system:masters/CN=old -key old.key";
    // Before OpenSSL 3.2, a certificate without extensions is of version 1 unasked.
    let has_option = openssl("req -help").contains("-x509v1");
    let version = if has_option { "-x509v1" } else { "-x509" };
    let authority = server.folder.join("admin").display().to_string();
    openssl(&format!(
        "{request} {version} -CA {authority}.crt -CAkey {authority}.key -out old.crt"
    ));
    assert!(openssl("x509 -in old.crt -noout -text").contains("Version: 1 "));
    assert_scanned(&sandbox.run(SCAN));

    make_key();
    assert_refused(&sandbox.run(SCAN), "the client key does not belong");
}

#[test]
fn a_self_signed_server_is_trusted_by_its_own_certificate_and_name_only() {
    let proxy = Proxy::start(world::server(), []);
    let front = TlsFront::start(&proxy.url());
    assert_scanned(&sandbox(front.cluster(), admin()).run(SCAN));
    let lookalike = TlsFront::start(&proxy.url());
    for (field, value) in [
        ("certificate-authority", lookalike.certificate.as_str()),
        ("tls-server-name", "other.invalid"),
    ] {
        let mut cluster = front.cluster();
        cluster[field] = json!(value);
        assert_refused(&sandbox(cluster, admin()).run(SCAN), "cannot set up TLS");
    }
}

#[test]
fn a_server_without_tls_gets_no_credentials() {
    let proxy = Proxy::start(world::server(), []);
    let run = sandbox(proxy.cluster(), json!({"token": SECRET})).run(SCAN);
    assert_scanned(&run);
    assert_notice(&run, "has no TLS, so the credentials are not sent");
    for request in proxy.requests() {
        assert_eq!(request.header("authorization"), None);
    }
}

#[test]
fn a_missing_plugins_install_hint_is_shown() {
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "./absent-plugin",
        "installHint": "Get it from the platform team.\nThen log in.",
    });
    let run = sandbox(world::server().cluster(), json!({"exec": exec})).run(SCAN);
    assert_refused(&run, "cannot run the credential plugin");
    let hint = "\n  Get it from the platform team.\n  Then log in.\n";
    assert!(run.stderr.contains(hint), "{run}");
}
