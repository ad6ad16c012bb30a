//! What `kyverno apply` prints and writes, on files.

mod background;
mod coverage;
mod exceptions;
mod flags;
mod inputs;
#[cfg(target_os = "linux")]
mod interruptions;
mod live;
mod lookups;
mod manifests;
#[cfg(target_os = "linux")]
mod pipeline;
mod report;
mod secret_flows;
mod secrets;
#[cfg(target_os = "linux")]
mod terminal;
mod text;
mod views;
mod workload_exceptions;

use std::process::Command;

use crate::sandbox::Sandbox;

/// A ClusterPolicy with one rule for one kind. `body` is the rest of the rule, in flow style.
fn policy(name: &str, kind: &str, body: &str) -> String {
    format!(
        "---\napiVersion: kyverno.io/v1\nkind: ClusterPolicy\nmetadata: {{name: {name}}}\n\
         spec:\n  rules:\n  - {{name: check, match: {{any: [{{resources: {{kinds: [{kind}]}}}}]}}, {body}}}\n"
    )
}

/// A policy that refuses every object of a kind, with this message.
fn refusing(kind: &str, message: &str) -> String {
    policy(
        "refuse",
        kind,
        &format!("validate: {{message: '{message}', deny: {{}}}}"),
    )
}

/// `metadata` is in flow style, without its braces.
fn pod(metadata: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata: {{{metadata}}}\nspec: {{containers: [{{name: app, image: app}}]}}\n"
    )
}

const LABELS: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata:
  name: labels
  annotations:
    pod-policies.kyverno.io/autogen-controllers: none
    policies.kyverno.io/category: Hygiene
    policies.kyverno.io/severity: high
spec:
  rules:
  - name: team
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {failureAction: Enforce, message: name a team, pattern: {metadata: {labels: {team: "?*"}}}}
  - name: tier
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {failureAction: Audit, message: name a tier, pattern: {metadata: {labels: {tier: "?*"}}}}
"#;

/// `labels.yaml`, and Pods that meet both of its rules (`good.yaml`), one (`half.yaml`) and none (`bad.yaml`).
fn labelled() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("labels.yaml", LABELS)
        .write("good.yaml", pod("name: good, labels: {team: a, tier: b}"))
        .write("half.yaml", pod("name: half, labels: {team: a}"))
        .write("bad.yaml", pod("name: bad, namespace: prod, uid: 1-2"));
    sandbox
}

/// Enough Pods for many batches. Each third one lacks a team.
fn many_pods(count: usize) -> String {
    let labels = |number| {
        if number % 3 == 0 {
            "tier: b"
        } else {
            "team: a, tier: b"
        }
    };
    (0..count)
        .map(|number| {
            pod(&format!(
                "name: pod-{number}, labels: {{{}}}",
                labels(number)
            ))
        })
        .collect()
}

/// A shell that runs `script` in the sandbox, with the program in `$KYVERNO`.
fn shell(sandbox: &Sandbox, script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .current_dir(sandbox.path(""))
        .env("KYVERNO", env!("CARGO_BIN_EXE_kyverno"));
    command
        .env_remove("NO_COLOR")
        .env("TERM", "xterm")
        .env("SHELL", "/bin/sh");
    command
}

/// The names in a folder of the sandbox, sorted, hidden ones included.
fn names_in(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = sandbox.path(folder).read_dir().unwrap();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}
