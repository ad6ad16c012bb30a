//! Policies that read other objects from the cluster.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::assert_one_gap;
use super::world::object;
use crate::sandbox::{Run, Sandbox};
use crate::support::{Action, ApiServer, Proxy, pod, policy, scan};

const NAMESPACES: usize = 8;
const PODS: usize = 3 * NAMESPACES;
const PASSWORD: &str = "correct-horse-battery";

/// Namespaces `lookups-N`, each with three Pods and a ConfigMap that holds its number.
fn server() -> &'static ApiServer {
    static FILLED: LazyLock<()> = LazyLock::new(|| {
        let server = ApiServer::shared();
        for number in 0..NAMESPACES {
            let namespace = format!("lookups-{number}");
            server.create_namespace(&namespace, json!({"even": (number % 2 == 0).to_string()}));
            let mut settings = object("v1", "ConfigMap", &namespace, "lookups");
            settings["data"] = json!({"number": format!("n{number}")});
            server.create(&settings);
            ["a", "b", "c"].iter().for_each(|name| {
                drop(server.create(&pod(&namespace, name, json!({"suite": "lookups"}))))
            });
        }
        let mut secret = object("v1", "Secret", "lookups-0", "login");
        secret["stringData"] = json!({"password": PASSWORD});
        server.create(&secret);
    });
    LazyLock::force(&FILLED);
    ApiServer::shared()
}

/// A policy that fails every Pod, with the value of `expression` as its message. `entry` is called `found`.
pub fn showing(mut entry: Value, expression: &str) -> String {
    entry["name"] = json!("found");
    let mut policy = policy("shows", &["Pod"]);
    policy["spec"]["rules"][0]["context"] = json!([entry]);
    let always = json!({"conditions": {"all": [{"key": format!("is {{{{ {expression} }}}}"), "operator": "NotEquals", "value": ""}]}});
    policy["spec"]["rules"][0]["validate"] =
        json!({"message": format!("is {{{{ {expression} }}}}"), "deny": always});
    policy.to_string()
}

pub fn messages(run: &Run) -> Vec<String> {
    let report = run.json();
    let results = report["results"].as_array().into_iter().flatten();
    results
        .map(|result| result["message"].as_str().unwrap().to_owned())
        .collect()
}

/// Small pages put the Pods of one namespace on several threads.
fn run(sandbox: &Sandbox, policy: &str, args: &str) -> Run {
    scan(
        sandbox.write("policy.yaml", policy),
        &format!("policy.yaml -l suite=lookups --batch-size 2 {args}"),
    )
}

fn on_one_pod(sandbox: &Sandbox, policy: &str) -> Run {
    run(sandbox, policy, "-n lookups-1 -r a")
}

fn own_config_map() -> String {
    showing(
        json!({"configMap": {"name": "lookups", "namespace": "{{ request.namespace }}"}}),
        "found.data.number",
    )
}

#[test]
fn each_distinct_request_is_sent_once() {
    let path = "/api/v1/namespaces/{{ request.namespace }}/configmaps/lookups";
    let expected: Vec<_> = (0..PODS).map(|pod| format!("is n{}", pod / 3)).collect();
    for policy in [
        own_config_map(),
        showing(
            json!({"apiCall": {"urlPath": path, "jmesPath": "data.number"}}),
            "found",
        ),
    ] {
        let proxy = Proxy::start(server(), []);
        assert_eq!(messages(&run(&proxy.sandbox(), &policy, "")), expected);
        assert_eq!(proxy.requests_to("/configmaps/lookups").len(), NAMESPACES);
    }
}

#[test]
fn namespaces_are_listed_when_that_is_allowed_and_read_one_by_one_when_not() {
    let mut even = policy("even", &["Pod"]);
    even["spec"]["rules"][0]["match"]["any"][0]["resources"]["namespaceSelector"] =
        json!({"matchLabels": {"even": "true"}});
    for (faults, single_reads) in [
        (vec![], 3),
        (vec![Action::Status(403).on("/namespaces")], NAMESPACES),
    ] {
        let proxy = Proxy::start(server(), faults);
        let run = scan(
            proxy.sandbox().write("even.json", even.to_string()),
            "even.json -l suite=lookups",
        );
        assert_eq!((run.code, messages(&run).len()), (1, PODS / 2));
        assert_eq!(
            proxy
                .requests()
                .iter()
                .filter(|request| request.path.contains("/lookups-"))
                .count(),
            single_reads
        );
        assert_eq!(proxy.requests_to("/namespaces").len(), 1);
    }
}

#[test]
fn cel_gets_and_lists_live_objects() {
    let policy = r#"
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: live}
spec:
  validationActions: [Audit]
  matchConstraints:
    resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  validations:
  - expression: "false"
    messageExpression: >-
      string(resource.Get("v1", "configmaps", "lookups-5", "lookups").data.number) + " " +
      string(size(resource.List("v1", "pods", "lookups-2").items)) + " " + namespaceObject.metadata.labels.even
"#;
    assert_eq!(
        messages(&on_one_pod(&server().sandbox(), policy)),
        ["n5 3 false"]
    );
}

#[test]
fn a_manifest_is_judged_with_live_lookups() {
    let sandbox = server().sandbox();
    sandbox
        .write("policy.json", own_config_map())
        .write("pod.json", pod("lookups-4", "draft", json!({})).to_string());
    assert_eq!(
        messages(&scan(&sandbox, "policy.json -r pod.json")),
        ["is n4"]
    );
}

#[test]
fn what_does_not_exist_is_an_error_or_a_default_and_no_gap() {
    let call = json!({"urlPath": "/api/v1/namespaces/lookups-0/configmaps/absent"});
    let run = on_one_pod(
        &server().sandbox(),
        &showing(json!({"apiCall": call}), "found"),
    );
    assert_eq!(
        (run.code, &run.json()["summary"]["error"]),
        (1, &json!(1)),
        "{run}"
    );
    let with_default = json!({"apiCall": {"urlPath": call["urlPath"], "default": "nothing"}});
    assert_eq!(
        messages(&on_one_pod(
            &server().sandbox(),
            &showing(with_default, "found")
        )),
        ["is nothing"]
    );
}

#[test]
fn a_forbidden_lookup_is_a_gap_whatever_the_default() {
    let token = server().user(
        "looker",
        "lookups-1",
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]),
    );
    let call = json!({"urlPath": "/api/v1/namespaces/lookups-0/configmaps/{{ request.object.metadata.name }}", "default": "x"});
    let run = run(
        &server().sandbox_as(&token),
        &showing(json!({"apiCall": call}), "found"),
        "-n lookups-1",
    );
    assert_one_gap(
        &run,
        r#"in namespace lookups-0: forbidden; bind a Role there with the rule {apiGroups: [""], resources: ["configmaps"], verbs: ["get"]}"#,
    );
}

#[test]
fn lookups_that_keep_failing_stop_being_sent() {
    let proxy = Proxy::start(server(), [Action::Status(500).on("-settings")]);
    let path = "/api/v1/namespaces/default/configmaps/{{ request.namespace }}-{{ request.object.metadata.name }}-settings";
    let run = run(
        &proxy.sandbox(),
        &showing(json!({"apiCall": {"urlPath": path}}), "found"),
        "--retry-timeout 0 --concurrent 1",
    );
    assert_one_gap(
        &run,
        "cannot get configmaps in namespace default: the server answered 500",
    );
    assert!(proxy.strikes() < PODS, "{}", proxy.strikes());
}

#[test]
fn access_reviews_are_the_only_posts() {
    let proxy = Proxy::start(server(), []);
    let post = |path: &str, data: Value| {
        on_one_pod(
            &proxy.sandbox(),
            &showing(
                json!({"apiCall": {"urlPath": path, "method": "POST", "data": data}}),
                "found.status.allowed",
            ),
        )
    };
    let spec =
        json!({"user": "nobody", "resourceAttributes": {"verb": "get", "resource": "secrets"}});
    let review = post(
        "/apis/authorization.k8s.io/v1/subjectaccessreviews",
        json!([{"key": "spec", "value": spec}]),
    );
    assert_eq!(messages(&review), ["is false"]);
    let write = post(
        "/api/v1/namespaces",
        json!([{"key": "metadata", "value": {"name": "written"}}]),
    );
    assert_one_gap(&write, "a POST to namespaces was not sent");
    assert_eq!(
        proxy
            .requests()
            .iter()
            .filter(|request| request.method != "GET")
            .count(),
        1
    );
}

#[test]
fn a_value_in_a_path_cannot_send_the_request_elsewhere() {
    let proxy = Proxy::start(server(), []);
    for path in [
        "/api/v1/namespaces/{{ '../../../../version' }}",
        "/api/v1/namespaces/lookups-0/pods/{{ 'a/proxy' }}",
    ] {
        let run = on_one_pod(
            &proxy.sandbox(),
            &showing(json!({"apiCall": {"urlPath": path}}), "found"),
        );
        assert_one_gap(&run, "a lookup");
    }
    assert!(proxy.requests_to("/version").is_empty() && proxy.requests_to("/proxy").is_empty());
}

#[test]
fn a_secret_that_was_looked_up_is_masked() {
    let secrets = "/api/v1/namespaces/lookups-0/secrets";
    for (path, data) in [
        (format!("{secrets}/login"), "found.data.password"),
        (secrets.into(), "found.items[0].data.password"),
    ] {
        let policy = showing(
            json!({"apiCall": {"urlPath": path}}),
            &format!("join(' ', [{data}, base64_decode({data})])"),
        );
        let run = on_one_pod(&server().sandbox(), &policy);
        assert_eq!(run.json()["summary"]["fail"], 1, "{run}");
        assert!(
            !run.to_string().contains(PASSWORD)
                && !run.to_string().contains("Y29ycmVjdC1ob3JzZS1iYXR0ZXJ5"),
            "{run}"
        );
    }
}

#[test]
fn a_global_context_entry_is_resolved_from_what_it_describes() {
    let server = server();
    server.define("kyverno.io", "GlobalContextEntry", &["v2"], false);
    let entry = |name: &str, spec: Value| {
        server.create(&json!({"apiVersion": "kyverno.io/v2", "kind": "GlobalContextEntry", "metadata": {"name": name}, "spec": spec}))
    };
    let pods = json!({"version": "v1", "resource": "pods", "namespace": "lookups-3"});
    entry(
        "pods",
        json!({"kubernetesResource": pods, "projections": [{"name": "last", "jmesPath": "[-1].metadata.name"}]}),
    );
    entry(
        "settings",
        json!({"apiCall": {"urlPath": "/api/v1/namespaces/lookups-6/configmaps/lookups"}}),
    );
    let secrets = json!({"version": "v1", "resource": "secrets", "namespace": "lookups-0"});
    entry(
        "secrets",
        json!({"kubernetesResource": secrets, "projections": [{"name": "word", "jmesPath": "base64_decode([0].data.password)"}]}),
    );
    let show = |name: &str, expression: &str| {
        messages(&on_one_pod(
            &server.sandbox(),
            &showing(json!({"globalReference": {"name": name}}), expression),
        ))
        .concat()
    };
    assert_eq!(show("pods", "length(found)"), "is 3");
    assert_eq!(show("pods.last", "found"), "is c");
    assert_eq!(show("settings", "found.data.number"), "is n6");
    for masked in [
        show("secrets", "base64_decode(found[0].data.password)"),
        show("secrets.word", "found"),
    ] {
        assert!(
            masked.starts_with("is ") && !masked.contains(PASSWORD),
            "{masked}"
        );
    }
}

#[test]
fn a_registry_lookup_is_a_gap_without_the_flag() {
    let policy = showing(
        json!({"imageRegistry": {"reference": "registry.invalid/app:1"}}),
        "found",
    );
    assert_one_gap(&on_one_pod(&server().sandbox(), &policy), "pass --registry");
}
