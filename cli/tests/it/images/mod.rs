//! Verifying images and reading registries, against a real registry and cosign on loopback.

mod attestations;
mod authority;
mod cel;
mod cluster;
mod conversion;
mod faults;
mod keyless;
mod keys;
mod logins;
mod manifests;
mod notary;
mod registry;
mod rules;
mod sigstore;

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox};

const REPORT: &str = "--policy-report --output-format json";
/// The type of the attestations that these tests make.
const SCAN: &str = "https://example.test/scan/v1";

/// The command for `args`, with no Docker configuration and no programs but the sandbox's own.
fn command_in(sandbox: &Sandbox, args: &str) -> Command {
    let mut command = sandbox.command(args);
    command
        .env("PATH", sandbox.path("bin"))
        .env("DOCKER_CONFIG", sandbox.path("docker"));
    command
}

fn run_in(sandbox: &Sandbox, args: &str) -> Run {
    Run::of(&mut command_in(sandbox, args), "")
}

/// A ClusterPolicy with these rules, for Pods.
fn policy_of(rules: &[Value]) -> Value {
    let mut rules = rules.to_vec();
    for (number, rule) in rules.iter_mut().enumerate() {
        rule["name"] = json!(format!("rule-{number}"));
        if rule["match"].is_null() {
            rule["match"] = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
        }
    }
    json!({
        "apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": "images"},
        "spec": {"validationFailureAction": "Enforce", "rules": rules},
    })
}

/// A rule with one item of `verifyImages`, which is for every image on loopback.
fn rule_of(fields: Value) -> Value {
    json!({"verifyImages": [merged(json!({"imageReferences": ["127.0.0.1:*"]}), fields)]})
}

/// A policy that wants the signature of one attestor. `fields` are added to its item.
fn signed_by(attestor: Value, fields: Value) -> Value {
    let attestors = json!({"attestors": [{"entries": [attestor]}]});
    policy_of(&[rule_of(merged(attestors, fields))])
}

/// An attestor that is a public key, and needs no log.
fn key_attestor(pem: &str) -> Value {
    json!({"keys": without_logs(json!({"publicKeys": pem}))})
}

fn without_logs(fields: Value) -> Value {
    let logs = json!({"rekor": {"ignoreTlog": true}, "ctlog": {"ignoreSCT": true}});
    merged(fields, logs)
}

/// An ImageValidatingPolicy whose one attestor is `attestors.signer`, and in which every image `i`
/// must pass `test`.
fn image_policy(attestor: Value, test: &str) -> Value {
    let pods = json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]});
    json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ImageValidatingPolicy",
        "metadata": {"name": "images"},
        "spec": {
            "validationActions": ["Deny"],
            "matchConstraints": {"resourceRules": [pods]},
            "matchImageReferences": [{"glob": "127.0.0.1:*"}],
            "attestors": [merged(json!({"name": "signer"}), attestor)],
            "attestations": [{"name": "scan", "intoto": {"type": SCAN}}],
            "validations": [{"expression": format!("images.containers.all(i, {test})")}],
        },
    })
}

const IS_SIGNED: &str = "verifyImageSignatures(i, [attestors.signer]) > 0";

/// Returns `map` with the top-level fields of `more`.
fn merged(mut map: Value, more: Value) -> Value {
    for (key, value) in more.as_object().unwrap() {
        map[key] = value.clone();
    }
    map
}

fn pod_of(name: &str, image: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": name},
        "spec": {"containers": [{"name": "app", "image": image}]},
    })
}

/// Applies a policy to one object, with `--registry`.
fn judge_object(sandbox: &Sandbox, policy: &Value, object: &Value) -> Run {
    sandbox.write("policy.json", policy.to_string());
    sandbox.write("object.json", object.to_string());
    let args = format!("apply policy.json -r object.json --registry {REPORT}");
    run_in(sandbox, &args)
}

/// Applies a policy to a Pod that runs `image`.
fn judge(policy: &Value, image: &str) -> Run {
    judge_object(&Sandbox::new(), policy, &pod_of("web", image))
}

/// Each result as `result: message`.
fn messages(run: &Run) -> Vec<String> {
    let report = run.json();
    let results = report["results"].as_array().into_iter().flatten();
    let describe = |result: &Value| {
        let text = |key: &str| result[key].as_str().unwrap_or_default().to_owned();
        format!("{}: {}", text("result"), text("message"))
    };
    results.map(describe).collect()
}

#[track_caller]
fn assert_passes(run: &Run) {
    let results = messages(run);
    let all_pass = results.iter().all(|result| result.starts_with("pass"));
    assert!(run.code == 0 && all_pass && !results.is_empty(), "{run}");
}

/// Asserts that the scan is complete, and has a `fail` whose message holds `reason`.
#[track_caller]
fn assert_fails(run: &Run, reason: &str) {
    let is_expected = |result: &String| result.starts_with("fail") && result.contains(reason);
    let has_failure = messages(run).iter().any(is_expected);
    assert!(run.code == 1 && has_failure, "no `{reason}` in {run}");
}

/// Asserts that the scan is incomplete for `cause`, and gave no verdict.
#[track_caller]
fn assert_gap(run: &Run, cause: &str) {
    let is_gap = |line: &str| line.starts_with("incomplete: ") && line.contains(cause);
    let has_gap = run.code == 2 && run.stderr.lines().any(is_gap);
    assert!(has_gap && messages(run).is_empty(), "no `{cause}` in {run}");
}
