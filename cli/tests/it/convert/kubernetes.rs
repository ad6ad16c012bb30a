//! `--to kubernetes`, judged by the API server's own admission.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{documents, failures, policies_of, stream};
use crate::sandbox::Sandbox;
use crate::support::wire::Request;
use crate::support::{ApiServer, wait_until};

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";

/// Specs for Pods: one that the restricted standard allows, and others with one offence each.
fn pod_specs() -> Vec<Value> {
    let allowed = json!({
        "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "app", "image": "app:1",
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        }],
    });
    let own = "/containers/0/securityContext";
    let offences = [
        ("", "hostPID", json!(true)),
        (
            "",
            "volumes",
            json!([{"name": "v", "hostPath": {"path": "/"}}]),
        ),
        (
            "",
            "volumes",
            json!([{"name": "v", "nfs": {"server": "a", "path": "/"}}]),
        ),
        (
            "",
            "initContainers",
            json!([{"name": "init", "image": "app:1"}]),
        ),
        ("", "securityContext", json!({})),
        ("/securityContext", "runAsUser", json!(0)),
        (
            "/securityContext",
            "sysctls",
            json!([{"name": "kernel.msgmax", "value": "1"}]),
        ),
        (
            "/containers/0",
            "ports",
            json!([{"containerPort": 80, "hostPort": 80}]),
        ),
        (own, "allowPrivilegeEscalation", json!(true)),
        (
            own,
            "capabilities",
            json!({"drop": ["ALL"], "add": ["SYS_TIME"]}),
        ),
        (own, "seLinuxOptions", json!({"user": "root"})),
        (own, "seccompProfile", json!({"type": "Unconfined"})),
    ];
    let mut specs = vec![allowed.clone()];
    for (parent, key, value) in offences {
        let mut spec = allowed.clone();
        spec.pointer_mut(parent).unwrap()[key] = value;
        specs.push(spec);
    }
    specs
}

/// A Pod and a CronJob for each spec, with the path at which each is created.
fn workloads() -> Vec<(&'static str, Value)> {
    let mut workloads = Vec::new();
    for (number, mut spec) in pod_specs().into_iter().enumerate() {
        spec["restartPolicy"] = json!("Never");
        let named =
            |kind: &str| json!({"namespace": "default", "name": format!("{kind}-{number}")});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": named("pod"), "spec": spec});
        let job =
            json!({"schedule": "0 * * * *", "jobTemplate": {"spec": {"template": {"spec": spec}}}});
        let job = json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": named("job"), "spec": job});
        workloads.push(("/api/v1/namespaces/default/pods", pod));
        workloads.push(("/apis/batch/v1/namespaces/default/cronjobs", job));
    }
    workloads
}

/// Whether a dry run of creating `object` is denied by a policy, and not by an error in one.
fn is_denied(server: &ApiServer, path: &str, object: &Value) -> bool {
    let mut request = Request::new("POST", &format!("{path}?dryRun=All"));
    request.body = object.to_string().into();
    let response = server.forward(&request);
    let answer = String::from_utf8_lossy(&response.body);
    let is_denied = answer.contains("denied request");
    assert!(response.status < 300 || is_denied, "{answer}");
    assert!(!answer.contains("resulted in error"), "{answer}");
    is_denied
}

#[test]
fn the_api_server_denies_what_the_classic_policies_fail() {
    let sandbox = Sandbox::new();
    let run = sandbox.run("convert builtin:restricted --to kubernetes");
    assert_eq!(run.code, 0, "{}", run.stderr);
    let workloads = workloads();
    let objects: Vec<_> = workloads.iter().map(|(_, it)| it.clone()).collect();
    sandbox.write("objects.yaml", stream(&objects));
    let classic = failures(
        &sandbox
            .run("apply builtin:restricted -r objects.yaml --policy-report --output-format json"),
    );

    let server = ApiServer::start();
    // Each binding is narrowed to a label, so that a request is judged for one classic policy.
    let mut sources = BTreeSet::new();
    for pair in documents(&run.stdout).chunks(2) {
        let source = &pair[0]["metadata"]["annotations"]["kyverno-rs/converted-from"];
        let mut binding = pair[1].clone();
        binding["spec"]["validationActions"] = json!(["Deny"]);
        binding["spec"]["matchResources"] =
            json!({"objectSelector": {"matchLabels": {"policy": source}}});
        server.create(&pair[0]);
        server.create(&binding);
        sources.insert(source.as_str().unwrap().to_owned());
    }
    let denials = || {
        let mut lines = Vec::new();
        for source in &sources {
            for (path, object) in &workloads {
                let mut object = object.clone();
                object["metadata"]["labels"] = json!({"policy": source});
                if is_denied(&server, path, &object) {
                    lines.push(format!(
                        "{source} {}",
                        object["metadata"]["name"].as_str().unwrap()
                    ));
                }
            }
        }
        lines.sort();
        lines
    };
    let mut denied = Vec::new();
    wait_until("the bindings take effect", || {
        let earlier = std::mem::replace(&mut denied, denials());
        denied == classic || (!denied.is_empty() && denied == earlier)
    });
    assert_eq!(denied, classic);
    assert!(classic.len() >= workloads.len() - 2);
}

/// Policies without bindings have no effect, so they can stay on a shared server.
#[test]
fn the_type_checker_has_no_warning() {
    let sandbox = Sandbox::new();
    let rules = policies_of(include_str!("validate-rules.yaml"));
    sandbox.write("classic.yaml", stream(&rules));
    let run = sandbox.run("convert builtin:restricted classic.yaml --to kubernetes");
    assert_eq!(run.code, 0, "{}", run.stderr);
    let server = ApiServer::with_controllers();
    let mut policies = documents(&run.stdout);
    policies.retain(|it| it["kind"] == "ValidatingAdmissionPolicy");
    assert!(policies.len() > rules.len());
    // One policy that must get a warning, to show that the checker runs.
    let mut faulty = policies[0].clone();
    faulty["metadata"]["name"] = json!("faulty");
    faulty["spec"]["validations"] = json!([{"expression": "object.nothing == 1"}]);
    policies.push(faulty);
    for policy in &policies {
        server.create(policy);
    }
    for policy in &policies {
        let name = policy["metadata"]["name"].as_str().unwrap();
        let status = || server.get(&format!("{POLICIES}/{name}"))["status"].clone();
        wait_until("a policy is checked", || {
            status()["observedGeneration"] == 1
        });
        let warnings = &status()["typeChecking"]["expressionWarnings"];
        assert_eq!(warnings.is_null(), name != "faulty", "{name}: {warnings}");
    }
}
