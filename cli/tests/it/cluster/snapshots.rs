//! `kyverno snapshot`, and `apply --snapshot`.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::sync::LazyLock;

use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use serde_json::json;

use super::assert_one_gap;
use super::lookups::showing;
use super::world::{judging, object};
use crate::sandbox::{Run, Sandbox};
use crate::support::{Action, ApiServer, Proxy, objects, pod, policy, results};

const PASSWORD: &str = "correct-horse-battery";
const ENCODED_PASSWORD: &str = "Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5";
const JSON: &str = "--policy-report --output-format json";

/// Reads a ConfigMap, the Namespace, a path on the server and an object that does not exist.
const LOOKUPS: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: classic}
spec:
  rules:
  - name: looks-up
    match: {any: [{resources: {kinds: [Pod], namespaceSelector: {matchLabels: {stage: prod}}}}]}
    context:
    - {name: settings, configMap: {name: settings, namespace: "{{ request.namespace }}"}}
    - {name: pods, apiCall: {urlPath: "/api/v1/namespaces/{{ request.namespace }}/pods", jmesPath: "length(items)"}}
    validate:
      message: "{{ settings.data.team }} has {{ pods }}"
      deny: {conditions: {all: [{key: "{{ pods }}", operator: GreaterThan, value: 1}]}}
  - name: misses
    match: {any: [{resources: {kinds: [Pod]}}]}
    context: [{name: absent, configMap: {name: absent, namespace: "{{ request.namespace }}"}}]
    validate: {deny: {conditions: {all: [{key: "{{ absent.data.x }}", operator: Equals, value: x}]}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: cel}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]}
  validations:
  - expression: namespaceObject.metadata.labels.stage == 'prod'
    messageExpression: "'ask ' + resource.Get('v1', 'configmaps', object.metadata.namespace, 'settings').data.team"
"#;

const SECRET_POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: secrets}
spec:
  rules:
  - name: typed
    match: {any: [{resources: {kinds: [Secret]}}]}
    validate: {message: the object has the wrong type, pattern: {type: Opaque}}
  - name: filled
    match: {any: [{resources: {kinds: [Secret]}}]}
    validate: {pattern: {data: {password: "?*"}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: conditional}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE]}]}
  matchConditions: [{name: filled, expression: "object.data.password != ''"}]
  validations: [{expression: "false"}]
"#;

fn server() -> &'static ApiServer {
    static SERVER: LazyLock<ApiServer> = LazyLock::new(|| {
        let server = ApiServer::start();
        for (namespace, stage) in [("shop", "prod"), ("shop-test", "test")] {
            server.create_namespace(namespace, json!({"stage": stage}));
            let mut settings = object("v1", "ConfigMap", namespace, "settings");
            settings["data"] = json!({"team": format!("team-{stage}")});
            server.create(&settings);
            server.create(&pod(namespace, "db", json!({"tier": "db"})));
            server.create(&pod(namespace, "web", json!({"tier": "web", "ok": "yes"})));
        }
        let owned_by = |kind: &str, name: &str| json!([{"apiVersion": "v1", "kind": kind, "name": name, "uid": name, "controller": true}]);
        let (mut middle, mut worker) = (
            object("v1", "ServiceAccount", "shop-test", "middle"),
            pod("shop-test", "worker", json!({})),
        );
        middle["metadata"]["ownerReferences"] = owned_by("ConfigMap", "settings");
        worker["metadata"]["ownerReferences"] = owned_by("ServiceAccount", "middle");
        [middle, worker]
            .iter()
            .for_each(|owned| drop(server.create(owned)));
        let mut secret = object("v1", "Secret", "shop", "login");
        secret["stringData"] = json!({"password": PASSWORD});
        secret["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": secret.to_string()});
        server.create(&secret);
        let mut event = object("v1", "Event", "shop", "started");
        event["involvedObject"] = json!({"namespace": "shop"});
        server.create(&event);
        server
    });
    &SERVER
}

fn sandbox() -> Sandbox {
    let sandbox = judging(server().sandbox(), &["Pod"]);
    sandbox
        .write("lookups.yaml", LOOKUPS)
        .write("secrets.yaml", SECRET_POLICIES);
    sandbox
}

#[track_caller]
fn take(sandbox: &Sandbox, args: &str) {
    let run = sandbox.run(&format!("snapshot --output saved --batch-size 3 {args}"));
    assert!(run.code == 0 && run.stdout.is_empty(), "{run}");
}

/// Scans the snapshot, with no way to reach the cluster.
fn replay(sandbox: &Sandbox, args: &str) -> Run {
    sandbox.run(&format!(
        "apply --snapshot saved --kubeconfig absent {JSON} {args}"
    ))
}

fn without_times(run: &Run) -> (i32, String) {
    let is_time = |part: &&str| {
        ["\"seconds\"", "\"nanos\"", "imestamp"]
            .iter()
            .any(|word| part.contains(word))
    };
    (
        run.code,
        run.stdout
            .split_inclusive([',', '{'])
            .filter(|part| !is_time(part))
            .collect(),
    )
}

#[track_caller]
fn assert_as_live(sandbox: &Sandbox, live: &str, saved: &str) {
    let (live, saved) = (
        sandbox.run(&format!("apply --cluster {JSON} {live}")),
        replay(sandbox, saved),
    );
    assert!(live.code < 2 && !results(&live).is_empty(), "{live}");
    assert_eq!(
        without_times(&saved),
        without_times(&live),
        "{}",
        saved.stderr
    );
}

fn content(sandbox: &Sandbox) -> String {
    let mut text = String::new();
    MultiGzDecoder::new(fs::File::open(sandbox.path("saved")).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

#[test]
fn a_snapshot_gives_the_results_of_the_live_scan() {
    let sandbox = sandbox();
    for filters in [
        "",
        "-n shop*",
        "-l tier=web --exclude-namespace shop-test",
        "-r pod/d*",
    ] {
        let args = format!("lookups.yaml builtin:restricted {filters}");
        take(&sandbox, &args);
        assert_as_live(&sandbox, &args, &args);
        assert_as_live(&sandbox, &args, "lookups.yaml builtin:restricted");
    }
    let text = sandbox.run("apply lookups.yaml --snapshot saved");
    assert_eq!(
        text.stdout,
        sandbox.run("apply lookups.yaml --cluster -r pod/d*").stdout
    );
    assert!(
        text.stdout.contains("team-prod has 2") && text.stdout.contains("ask team-test"),
        "{text}"
    );
}

#[test]
fn a_snapshot_of_every_kind_serves_any_policy_and_filter() {
    let sandbox = sandbox();
    take(&sandbox, "");
    for args in [
        "",
        "lookups.yaml",
        "lookups.yaml -n shop -l tier=db",
        "policy.json -n *-test --kind po -r web",
        "policy.json --shard 0/1",
    ] {
        assert_as_live(&sandbox, args, args);
    }
    assert_one_gap(
        &replay(&sandbox, "policy.json -n shpo"),
        "namespace shpo does not exist; did you mean shop?",
    );
    sandbox.write("events.json", policy("events", &["Event"]).to_string());
    assert_one_gap(
        &replay(&sandbox, "events.json"),
        "the snapshot lacks v1/Event objects",
    );
}

#[test]
fn what_a_snapshot_lacks_is_a_gap() {
    let sandbox = sandbox();
    sandbox.write("maps.json", policy("maps", &["ConfigMap"]).to_string());
    sandbox.write(
        "asks.json",
        showing(json!({"apiCall": {"urlPath": "/version"}}), "found.major"),
    );
    for (taken, scanned, gap) in [
        ("", "maps.json", "lacks v1/ConfigMap objects"),
        ("", "asks.json", "lacks the answer to one of its lookups"),
        ("", "", "lacks the cluster's policies"),
        (
            "--kind Pod",
            "maps.json",
            "lacks every kind that policy maps matches",
        ),
        (
            "-n shop",
            "policy.json -n shop-test",
            "lacks namespace shop-test",
        ),
        (
            "-n shop",
            "policy.json -A",
            "lacks the v1/Pod objects of some namespaces",
        ),
        (
            "--exclude-namespace shop",
            "policy.json -A",
            "of some namespaces",
        ),
        (
            "--shard 0/2",
            "policy.json --shard 0/1",
            "of some namespaces",
        ),
        (
            "-l tier=web",
            "policy.json -l tier",
            "lacks the objects outside -l tier=web",
        ),
        (
            "-r web",
            "policy.json -r *",
            "lacks the objects outside -r web",
        ),
    ] {
        take(&sandbox, &format!("policy.json {taken}"));
        assert_one_gap(&replay(&sandbox, scanned), gap);
    }
}

#[test]
fn a_gap_of_the_live_scan_stays_a_gap() {
    let proxy = Proxy::start(server(), [Action::Status(403).on("/configmaps")]);
    let sandbox = judging(proxy.sandbox(), &["Pod", "ConfigMap"]);
    assert_one_gap(
        &sandbox.run("snapshot policy.json -o saved"),
        "cannot list configmaps: forbidden",
    );
    let run = replay(&sandbox, "policy.json");
    assert_one_gap(&run, "cannot list configmaps: forbidden");
    assert_eq!(objects(&run).len(), 5);
    assert_eq!(replay(&sandbox, "policy.json --kind Pod").code, 1);
}

#[test]
fn secret_data_is_left_out_and_never_judged() {
    let sandbox = sandbox();
    let entry = json!({"apiCall": {"urlPath": "/api/v1/namespaces/shop/secrets/login"}});
    sandbox.write("asks.json", showing(entry, "found.data.password"));
    let args = "secrets.yaml asks.json -n shop";
    take(&sandbox, args);
    let text = content(&sandbox);
    assert!(text.contains("login") && !text.contains(PASSWORD) && !text.contains(ENCODED_PASSWORD));
    let run = replay(&sandbox, args);
    assert_eq!(
        (results(&run), run.code),
        (vec!["pass secrets/typed Secret shop/login".into()], 2)
    );
    for rule in ["secrets/filled", "conditional", "shows/ok"] {
        let is_gap = |line: &str| {
            line.starts_with(&format!("incomplete: {rule} was")) && line.contains("no Secret data")
        };
        assert!(run.stderr.lines().any(is_gap), "{run}");
    }

    take(&sandbox, &format!("{args} --include-secret-data"));
    assert!(content(&sandbox).contains(ENCODED_PASSWORD));
    assert_as_live(&sandbox, args, args);
}

#[test]
fn the_file_is_private_and_written_whole_or_not_at_all() {
    let sandbox = sandbox();
    sandbox.write("saved", "earlier");
    fs::set_permissions(sandbox.path("saved"), fs::Permissions::from_mode(0o644)).unwrap();
    let entries = || fs::read_dir(sandbox.path("")).unwrap().count();
    let before = entries();
    for failing in ["policy.json --context absent", "absent.yaml"] {
        let run = sandbox.run(&format!("snapshot -o saved {failing}"));
        assert!(
            run.code == 2 && run.stderr.contains("no snapshot was written"),
            "{run}"
        );
        assert_eq!(
            (sandbox.read("saved"), entries()),
            ("earlier".into(), before)
        );
    }
    take(&sandbox, "policy.json");
    assert_eq!(
        fs::metadata(sandbox.path("saved"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
fn a_file_that_is_not_whole_is_an_error() {
    let sandbox = sandbox();
    take(&sandbox, "policy.json");
    let whole = fs::read(sandbox.path("saved")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let mut newer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    newer
        .write_all(b"{\"format\":\"kyverno-snapshot\",\"version\":99}\n")
        .unwrap();
    let cut = [0, 20, whole.len() / 2, whole.len() - 119, whole.len() - 1]
        .map(|end| (whole[..end].to_vec(), "cut short"));
    let others = [
        (flipped, "damaged"),
        (LOOKUPS.into(), "not a snapshot"),
        (newer.finish().unwrap(), "version 99"),
    ];
    for (bytes, cause) in cut.into_iter().chain(others) {
        let run = replay(sandbox.write("saved", bytes), "policy.json");
        assert!(
            run.code == 2 && run.stdout.is_empty() && run.stderr.contains(cause),
            "{cause}: {run}"
        );
    }
    assert_eq!(
        sandbox.pipe("apply policy.json --snapshot -", whole).code,
        1
    );
}

#[test]
fn owners_and_baselines_are_those_of_the_live_scan() {
    let sandbox = sandbox();
    take(&sandbox, "policy.json");
    assert_as_live(&sandbox, "policy.json --by-owner", "policy.json --by-owner");
    assert!(
        objects(&replay(&sandbox, "policy.json --by-owner"))
            .contains(&"ConfigMap shop-test/settings".into())
    );
    sandbox.run("apply policy.json --cluster --write-baseline live.yaml");
    replay(&sandbox, "policy.json --write-baseline saved.yaml");
    assert_eq!(sandbox.read("saved.yaml"), sandbox.read("live.yaml"));
}

/// The samples are never to be made again: they stand for the files that users have.
#[test]
fn every_version_stays_readable() {
    assert_sample_replays(include_bytes!("version-1.snapshot"));
    assert_sample_replays(include_bytes!("version-2.snapshot"));
}

fn assert_sample_replays(sample: &[u8]) {
    let sandbox = Sandbox::new();
    sandbox
        .write("saved", sample)
        .write("lookups.yaml", LOOKUPS);
    let run = replay(&sandbox, "lookups.yaml --by-owner");
    let expected = ["fail classic/looks-up", "error classic/misses", "pass cel/"];
    for result in expected.map(|result| format!("{result} ConfigMap shop/settings")) {
        assert!(results(&run).contains(&result), "{run}");
    }
    assert!(
        run.code == 1
            && run.stdout.contains("team-prod has 2")
            && run.stderr.contains("with -n shop"),
        "{run}"
    );
}
