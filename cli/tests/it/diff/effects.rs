//! Differences in what policies would change or generate.

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::{changes, classic, diff, sandbox};

/// A classic policy of one rule for the Pod `team`, or any Secret. `body` is its `mutate` or `generate`.
fn policy(name: &str, body: Value) -> Value {
    let mut rule = body;
    rule["name"] = format!("{name}-rule").into();
    rule["match"] = json!({"any": [{"resources": {"kinds": ["Pod"], "names": ["team"]}}, {"resources": {"kinds": ["Secret"]}}]});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": {"name": name}, "spec": {"rules": [rule]}})
}

fn adds_label(name: &str, key: &str, value: &str) -> Value {
    policy(
        name,
        json!({"mutate": {"patchStrategicMerge": {"metadata": {"labels": {key: value}}}}}),
    )
}

fn generates(name: &str, limit: &str) -> Value {
    let data = json!({"data": {"limit": limit}});
    policy(
        name,
        json!({"generate": {"apiVersion": "v1", "kind": "ConfigMap", "name": "limits", "namespace": "shop", "data": data}}),
    )
}

#[test]
fn only_the_policy_that_mutates_differently_is_named() {
    let later = adds_label("later", "zone", "east");
    let sandbox = sandbox(
        &[adds_label("tier", "tier", "web"), later.clone()],
        &[adds_label("tier", "tier", "db"), later],
    );
    assert_snapshot!(sandbox.run("diff old.yaml new.yaml -r pods.yaml"), @r#"
    exit 1
    --- stdout
    tier: different mutation (1)
      shop/Pod/team (pods.yaml)
        old: mutate: shop/Pod/team: metadata.labels.tier = "web"
        new: mutate: shop/Pod/team: metadata.labels.tier = "db"

    On 3 object(s), by policy and top owner: 1 different mutation.
    "#);
}

#[test]
fn one_side_never_sees_the_mutations_of_the_other() {
    let check = classic("owners", "owner", "Audit");
    let sandbox = sandbox(
        &[adds_label("default", "owner", "x"), check.clone()],
        &[check],
    );
    assert_eq!(
        changes(&diff(&sandbox, "")),
        [
            "default mutated-differently team",
            "owners newly-failing team"
        ]
    );
}

#[test]
fn generated_objects_are_compared_without_the_names_of_their_rules() {
    assert_eq!(
        diff(&sandbox(&[generates("a", "1")], &[generates("b", "1")]), "").code,
        0
    );
    let run = diff(&sandbox(&[generates("a", "1")], &[generates("a", "2")]), "");
    assert_eq!(changes(&run), ["a generates-differently team"]);
    assert_eq!(
        run.json()["differences"][0]["new"]["message"],
        r#"shop/ConfigMap/limits: data.limit = "2""#
    );
}

#[test]
fn the_data_of_secrets_is_masked() {
    let quotes = policy(
        "p",
        json!({"validate": {"message": "it is {{ request.object.data.password }}", "deny": {}}}),
    );
    let copies = adds_label("p", "copy", "{{ request.object.data.password }}");
    let sandbox = sandbox(&[quotes], &[copies]);
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db"}, "data": {"password": "aHVudGVyMmh1bnRlcjIy"}});
    sandbox.write("pods.yaml", secret.to_string());
    for format in ["text", "json", "markdown"] {
        let run = sandbox.run(&format!(
            "diff old.yaml new.yaml -r pods.yaml --vary --output-format {format}"
        ));
        assert_eq!(run.code, 1, "{run}");
        assert!(
            run.stdout.contains("it is") && !run.to_string().contains("aHVudGVy"),
            "{run}"
        );
    }
}
