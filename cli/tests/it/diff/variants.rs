//! `--vary`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{cel, classic, diff, sandbox};

/// A classic policy named `p` for Pods, whose `validate` is a pattern for the `spec`.
fn pattern(spec: Value) -> Value {
    let mut policy = classic("p", "team", "Audit");
    policy["spec"]["rules"][0]["validate"] = json!({"pattern": {"spec": spec}});
    policy
}

/// Returns the `spec` of each object that `--vary` prints, where the given Pods show no difference.
fn specs_that_differ(old: Value, expression: &str) -> Vec<Value> {
    let sandbox = sandbox(&[old], &[cel("p", expression)]);
    let run = diff(&sandbox, "--vary");
    assert_eq!(run.json()["differences"], json!([]), "{run}");
    let found = run.json()["variants"]["differences"]
        .as_array()
        .unwrap()
        .clone();
    assert_eq!(run.code, i32::from(!found.is_empty()), "{run}");
    found
        .iter()
        .map(|entry| entry["object"]["spec"].clone())
        .collect()
}

#[test]
fn a_default_that_hides_a_missing_field_is_found_and_shrunk() {
    let new = cel(
        "labels",
        "object.metadata.?labels.?team.orValue('none') != ''",
    );
    let sandbox = sandbox(&[classic("labels", "team", "Audit")], &[new]);
    sandbox.write(
        "pods.yaml",
        crate::support::pod("shop", "web", json!({"team": "a", "tier": "web"})).to_string(),
    );
    assert_eq!(diff(&sandbox, "").code, 0);
    assert_snapshot!(sandbox.run("diff old.yaml new.yaml -r pods.yaml --vary"), @r"
    exit 1
    --- stdout
    labels: no longer failing on a variant
      old: fail: validation error: set team. rule label failed at path /metadata/labels/
      new: pass: success
      object:
        apiVersion: v1
        kind: Pod
        metadata:
          name: web
          namespace: shop
        spec:
          containers:
          - image: app:1
            name: app

    No difference on 1 object(s). Variants: 1 difference(s) found, 54 judged alike.
    ");
}

#[test]
fn an_edge_that_moved_is_found() {
    let at_most = pattern(json!({"=(terminationGracePeriodSeconds)": "<=60"}));
    let specs = specs_that_differ(
        at_most.clone(),
        "object.spec.?terminationGracePeriodSeconds.orValue(0) < 60",
    );
    assert_eq!(specs.len(), 1);
    assert_eq!(specs[0]["terminationGracePeriodSeconds"], 60);
    assert!(
        specs_that_differ(
            at_most,
            "object.spec.?terminationGracePeriodSeconds.orValue(0) <= 60"
        )
        .is_empty()
    );
}

#[test]
fn forgotten_init_containers_are_found() {
    let unprivileged = json!([{"=(securityContext)": {"=(privileged)": false}}]);
    let old = pattern(json!({"containers": unprivileged, "=(initContainers)": unprivileged}));
    let specs = specs_that_differ(
        old,
        "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))",
    );
    assert_eq!(specs.len(), 1);
    assert_eq!(
        specs[0]["initContainers"][0]["securityContext"],
        json!({"privileged": true})
    );
}

#[test]
fn looking_at_the_first_container_only_is_found() {
    let old = pattern(json!({"containers": [{"image": "!*:latest"}]}));
    let specs = specs_that_differ(old, "!object.spec.containers[0].image.endsWith(':latest')");
    assert_eq!(specs.len(), 1);
    assert_eq!(specs[0]["containers"].as_array().unwrap().len(), 2);
}
