//! Images of a cluster's Pods: pull Secrets, moved tags, snapshots, roles, and what a scan costs.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use flate2::read::MultiGzDecoder;
use serde::Deserialize;
use serde_json::json;

use super::logins::config_with;
use super::registry::{Front, Registry, digest_of};
use super::sigstore::base64;
use super::*;
use crate::support::ApiServer;
use crate::support::wire::Request;

/// Makes a namespace with one Pod, called `web`.
fn namespace_with_pod(namespace: &str, image: &str) -> &'static ApiServer {
    let server = ApiServer::shared();
    server.create_namespace(namespace, json!({}));
    let mut pod = pod_of("web", image);
    pod["metadata"]["namespace"] = json!(namespace);
    server.create(&pod);
    server
}

fn create_secret(namespace: &str, name: &str, key: &str, value: &str) {
    ApiServer::shared().create(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": namespace, "name": name},
        "data": {key: base64(value)},
    }));
}

fn scan(sandbox: &Sandbox, policy: &Value, namespace: &str) -> Run {
    sandbox.write("policy.json", policy.to_string());
    let args = format!("apply policy.json --cluster -n {namespace} --registry {REPORT}");
    run_in(sandbox, &args)
}

fn pulling_with(secret: &str) -> Value {
    json!({"imageRegistryCredentials": {"secrets": [secret]}})
}

#[test]
fn logins_and_keys_come_from_the_secrets_that_a_policy_names() {
    let registry = Registry::start();
    registry.push_signed("ours", "app");
    let (private, password) = registry.with_login();
    let namespace = "images-secrets";
    let server = namespace_with_pod(namespace, &private.image("app"));
    let login = config_with(&private.host, &password);
    let helper = json!({"credsStore": "stand-in"});
    create_secret(namespace, "pull", ".dockerconfigjson", &login.to_string());
    create_secret(
        namespace,
        "older",
        ".dockercfg",
        &login["auths"].to_string(),
    );
    create_secret(
        namespace,
        "helper",
        ".dockerconfigjson",
        &helper.to_string(),
    );
    create_secret(namespace, "key", "cosign.pub", &registry.key("ours"));
    let key =
        json!({"keys": without_logs(json!({"secret": {"namespace": namespace, "name": "key"}}))});
    let with = |name: &str| signed_by(key.clone(), pulling_with(&format!("{namespace}/{name}")));
    let admin = server.sandbox();
    assert_passes(&scan(&admin, &with("pull"), namespace));
    assert_passes(&scan(&admin, &with("older"), namespace));
    assert_gap(
        &scan(&admin, &with("helper"), namespace),
        "has no login for it",
    );
    assert_gap(&scan(&admin, &with("absent"), namespace), "cannot be read");
    let bare = signed_by(key.clone(), pulling_with("bare"));
    assert_gap(&scan(&admin, &bare, namespace), "Secret kyverno/bare");
    assert_gap(
        &judge(&with("pull"), &private.image("app")),
        "only with --cluster",
    );

    let cosign =
        json!({"key": {"data": registry.key("ours")}, "ctlog": {"insecureIgnoreTlog": true}});
    let mut in_cel = image_policy(json!({"cosign": cosign}), IS_SIGNED);
    in_cel["spec"]["credentials"] = json!({"secrets": [format!("{namespace}/pull")]});
    in_cel["spec"]["validationConfigurations"] = json!({"verifyDigest": false});
    assert_passes(&scan(&admin, &in_cel, namespace));

    // The roles that `create scan-role` prints are enough, and name just these Secrets.
    admin.write("policy.json", with("pull").to_string());
    let roles = run_in(
        &admin,
        &format!("create scan-role policy.json -n {namespace} --registry"),
    );
    let role = documents(&roles)
        .into_iter()
        .find(|it| it["kind"] == "Role");
    let rules = role.unwrap()["rules"].clone();
    let (on_secrets, others): (Vec<&Value>, Vec<&Value>) = rules
        .as_array()
        .unwrap()
        .iter()
        .partition(|rule| rule["resources"] == json!(["secrets"]));
    let names = on_secrets
        .iter()
        .flat_map(|rule| rule["resourceNames"].as_array().unwrap());
    assert_eq!(names.collect::<Vec<_>>(), ["key", "pull"]);
    let all = json!([others.clone(), on_secrets].concat());
    let allowed = server.sandbox_as(&server.user("images-allowed", namespace, all));
    assert_passes(&scan(&allowed, &with("pull"), namespace));
    let refused = server.sandbox_as(&server.user("images-refused", namespace, json!(others)));
    assert_gap(&scan(&refused, &with("pull"), namespace), "forbidden");
}

fn documents(run: &Run) -> Vec<Value> {
    assert_eq!(run.code, 0, "{run}");
    let stream = serde_yaml::Deserializer::from_str(&run.stdout);
    stream.map(|it| Value::deserialize(it).unwrap()).collect()
}

#[test]
fn a_cron_job_is_given_the_flag_or_a_notice() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "policy.json",
        signed_by(key_attestor("unused"), json!({})).to_string(),
    );
    for has_flag in [true, false] {
        let flag = if has_flag { "--registry" } else { "" };
        let run = run_in(
            &sandbox,
            &format!("create cronjob policy.json --image scanner {flag}"),
        );
        let job = documents(&run).pop().unwrap();
        let pod = &job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
        let args = pod["containers"][0]["args"].as_array().unwrap();
        assert_eq!(args.contains(&json!("--registry")), has_flag, "{run}");
        assert_eq!(
            run.stderr.contains("without --registry"),
            !has_flag,
            "{run}"
        );
    }
}

#[test]
fn a_pod_that_runs_another_digest_than_its_tag_gets_a_notice() {
    let registry = Registry::start();
    let earlier = registry.push_as("app", "v1", "earlier");
    let index = registry.push_index("app");
    let platform = registry.push_as("app", "amd64", "1000");
    registry.sign_with("sign", "ours", "app");
    let namespace = "images-moved";
    let image = registry.image("app");
    let server = namespace_with_pod(namespace, &image);
    let policy = signed_by(key_attestor(&registry.key("ours")), json!({}));
    let path = format!("/api/v1/namespaces/{namespace}/pods/web");
    for (running, has_moved) in [(&index, false), (&platform, false), (&earlier, true)] {
        let running = digest_of(running);
        let mut pod = server.get(&path);
        let image_id = format!("{}/app@{running}", registry.host);
        pod["status"]["containerStatuses"] =
            json!([{"name": "app", "image": image, "imageID": image_id}]);
        server.send("PUT", &format!("{path}/status"), &pod);
        let run = scan(&server.sandbox(), &policy, namespace);
        // A scan of a cluster pins nothing, and a tag alone does not fail.
        assert_eq!(
            messages(&run),
            [format!("pass: verified image signatures for {image}")]
        );
        let notice = format!(
            "notice: a Pod runs {running} as {image}, but the tag now names {}",
            digest_of(&index)
        );
        assert!(
            run.code == 0 && run.stderr.contains(&notice) == has_moved,
            "{run}"
        );
    }
}

#[test]
fn a_snapshot_repeats_the_scan_without_the_registry_or_its_login() {
    let registry = Registry::start();
    registry.push_signed("ours", "signed");
    registry.push_as("unsigned", "v1", "0");
    let (private, password) = registry.with_login();
    let namespace = "images-saved";
    let server = namespace_with_pod(namespace, &private.image("signed"));
    let mut pod = pod_of("other", &private.image("unsigned"));
    pod["metadata"]["namespace"] = json!(namespace);
    server.create(&pod);
    let login = config_with(&private.host, &password).to_string();
    create_secret(namespace, "pull", ".dockerconfigjson", &login);
    let access = pulling_with(&format!("{namespace}/pull"));
    let by = |key: &str| signed_by(key_attestor(&registry.key(key)), access.clone());
    let mut reader = super::rules::not_as_root()["spec"]["rules"][0].clone();
    reader["context"][0]["imageRegistry"] = merged(
        reader["context"][0]["imageRegistry"].clone(),
        access.clone(),
    );
    let policy = policy_of(&[by("ours")["spec"]["rules"][0].clone(), reader]);
    let sandbox = server.sandbox();
    let live = scan(&sandbox, &policy, namespace);
    assert!(live.code == 1 && messages(&live).len() == 4, "{live}");
    let taken = run_in(
        &sandbox,
        &format!("snapshot policy.json -n {namespace} --registry -o saved"),
    );
    assert_eq!(taken.code, 0, "{taken}");
    drop(private);

    let args = format!("apply policy.json --snapshot saved {REPORT}");
    let saved = run_in(&sandbox, &args);
    assert_eq!(
        (saved.code, messages(&saved)),
        (1, messages(&live)),
        "{saved}"
    );
    sandbox.write("policy.json", by("theirs").to_string());
    assert_gap(&run_in(&sandbox, &args), "snapshot");

    let mut text = String::new();
    let file = fs::File::open(sandbox.path("saved")).unwrap();
    MultiGzDecoder::new(file).read_to_string(&mut text).unwrap();
    for secret in [
        &password,
        &base64(format!("docker:{password}")),
        &base64(&login),
    ] {
        assert!(!text.contains(secret));
    }
}

#[test]
fn replicas_that_are_held_back_keep_their_place_in_the_output() {
    let registry = Registry::start();
    for number in 0..10 {
        let user = if number % 3 == 0 { "0" } else { "1000" };
        registry.push_as(&format!("app-{number}"), "v1", user);
    }
    let pod = |number: usize| {
        let image = registry.image(&format!("app-{}", number / 60));
        pod_of(&format!("pod-{number}"), &image).to_string()
    };
    let pods: Vec<String> = (0..600).map(pod).collect();
    let sandbox = Sandbox::new();
    sandbox.write("pods.yaml", pods.join("\n---\n"));
    sandbox.write("policy.json", super::rules::not_as_root().to_string());
    let args = "apply policy.json -r pods.yaml --registry --concurrent";
    let serial = run_in(&sandbox, &format!("{args} 1"));
    assert!(serial.stdout.contains("pass: 360, fail: 240"), "{serial}");
    assert_eq!(run_in(&sandbox, &format!("{args} 4")), serial);
}

#[test]
fn five_thousand_pods_with_fifty_images_cost_what_fifty_pods_cost() {
    let registry = Registry::start();
    let names: Vec<String> = (0..50).map(|number| format!("app-{number}")).collect();
    registry.push_signed("ours", &names.join(" "));
    let most_at_once = Arc::new(AtomicUsize::new(0));
    let most = Arc::clone(&most_at_once);
    let at_once = AtomicUsize::new(0);
    let front = Front::start(&registry, move |_| {
        most.fetch_max(
            at_once.fetch_add(1, Ordering::Relaxed) + 1,
            Ordering::Relaxed,
        );
        thread::sleep(Duration::from_millis(20));
        at_once.fetch_sub(1, Ordering::Relaxed);
        None
    });
    // The second rule has another attestor, which needs no further request.
    let attestors = ["theirs", "ours"].map(|key| key_attestor(&registry.key(key)));
    let policy = policy_of(&[
        rule_of(json!({"attestors": [{"entries": [attestors[1]]}]})),
        rule_of(json!({"attestors": [{"count": 1, "entries": attestors}]})),
    ]);
    let sandbox = Sandbox::new();
    sandbox.write("policy.json", policy.to_string());
    for count in [50, 5000] {
        let pod = |number: usize| {
            pod_of(
                &format!("pod-{number}"),
                &front.image(&names[number * 50 / count]),
            )
        };
        let pods: Vec<String> = (0..count).map(|number| pod(number).to_string()).collect();
        sandbox.write("pods.yaml", pods.join("\n---\n"));
        let run = run_in(
            &sandbox,
            "apply policy.json -r pods.yaml --registry --concurrent 32",
        );
        let totals = format!("pass: {}, fail: 0", 4 * count);
        assert!(run.code == 0 && run.stdout.contains(&totals), "{run}");
        // One greeting, and for each image its manifest, its list of signatures, and the signature.
        let requests: Vec<Request> = front.take_requests();
        assert_eq!(requests.len(), 1 + 3 * 50);
        let most_at_once = most_at_once.swap(0, Ordering::Relaxed);
        assert!((2..=8).contains(&most_at_once), "{most_at_once}");
    }
}
