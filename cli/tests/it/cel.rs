//! CEL against the real thing: the API server judges the same expressions as we do.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::wire::Request;
use crate::support::{self, ApiServer};

const NAMESPACE: &str = "expressions";

/// The engine's own tables, which have lines of `expression => result`.
const TABLES: [&str; 3] = [
    include_str!("../../../engine/src/cel/tests/language.txt"),
    include_str!("../../../engine/src/cel/tests/kubernetes.txt"),
    AUTHORIZER,
];

/// The service account `reader` may get the Pods of `expressions`.
const AUTHORIZER: &str = "
authorizer.serviceAccount('kube-system', 'reader').group('').resource('pods').namespace('expressions').check('get').allowed() => true
authorizer.serviceAccount('kube-system', 'reader').group('').resource('pods').namespace('default').check('get').allowed() => false
authorizer.serviceAccount('kube-system', 'reader').group('').resource('pods').subresource('log').namespace('expressions').check('get').allowed() => false
authorizer.serviceAccount('kube-system', 'reader').group('').resource('pods').namespace('expressions').name('a').labelSelector('k=v').check('get').reason().startsWith('RBAC: allowed') => true
authorizer.serviceAccount('kube-system', 'reader').path('/metrics').check('get').allowed() => false
authorizer.serviceAccount('kube-system', 'reader').path('/metrics').check('get').errored() => false
authorizer.path(object.data.empty).check('get').allowed() => error: path must not be empty
";

/// A policy and its binding, for the one object of the same name.
fn policy(name: &str, expression: &str) -> [Value; 2] {
    let resource = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let rule = json!({
        "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"],
        "resourceNames": [name],
    });
    let validations =
        json!([{"expression": format!("({expression}) ? true : false"), "message": "it is false"}]);
    [
        resource(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations}),
        ),
        resource(
            "ValidatingAdmissionPolicyBinding",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        ),
    ]
}

fn object(name: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": NAMESPACE},
        "data": {"word": "abc", "one": "1", "empty": ""},
    })
}

/// A refusal's message in the words of the tables.
fn refusal(message: &str) -> String {
    match message.split_once("resulted in error: ") {
        Some((_, error)) => format!("error: {error}"),
        None if message.ends_with("it is false") => "false".into(),
        None => message.into(),
    }
}

fn dry_run(server: &ApiServer, name: &str) -> String {
    let mut request = Request::new(
        "POST",
        &format!("/api/v1/namespaces/{NAMESPACE}/configmaps?dryRun=All"),
    );
    request.body = object(name).to_string().into();
    match server.forward(&request) {
        response if response.status == 201 => "true".into(),
        response => refusal(response.json()["message"].as_str().unwrap()),
    }
}

/// The server takes policies up in order, a moment after they are created.
fn install(server: &ApiServer, policies: &[Value]) {
    for resource in policies.iter().chain(&policy("last", "false")) {
        server.create(resource);
    }
    let start = Instant::now();
    while dry_run(server, "last") != "false" {
        assert!(
            start.elapsed() < Duration::from_secs(120),
            "the server never enforced the policies"
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[test]
fn every_expression_means_what_it_means_to_the_api_server() {
    let lines = TABLES
        .into_iter()
        .flat_map(str::lines)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let cases: Vec<_> = lines
        .zip(0..)
        .map(|(line, n)| (format!("case-{n}"), line.split_once(" => ").unwrap()))
        .collect();
    let policies: Vec<_> = cases
        .iter()
        .flat_map(|(name, (expression, _))| policy(name, expression))
        .collect();
    let objects: Vec<_> = cases.iter().map(|(name, _)| object(name)).collect();

    let server = ApiServer::start();
    server.create_namespace(NAMESPACE, json!({}));
    server.user(
        "reader",
        NAMESPACE,
        json!([{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]),
    );
    install(&server, &policies);

    let sandbox = server.sandbox();
    let list = |items| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    sandbox
        .write("policies.json", list(policies))
        .write("objects.json", list(objects));
    let run = support::scan(&sandbox, "policies.json -r ./objects.json");
    assert_eq!(run.code, 1, "{}", run.stderr);
    let report = run.json();
    let ours = |name: &str| {
        let result = report["results"]
            .as_array()
            .unwrap()
            .iter()
            .find(|result| result["policy"] == name)
            .unwrap();
        if result["result"] == "pass" {
            "true".into()
        } else {
            refusal(result["message"].as_str().unwrap())
        }
    };

    let mut differences = Vec::new();
    for (name, (expression, expected)) in &cases {
        let (theirs, ours) = (dry_run(&server, name), ours(name));
        if theirs != *expected || ours != *expected {
            differences.push(format!(
                "{expression} => {expected}\n    server: {theirs}\n    ours:   {ours}"
            ));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
