//! The files and flags that stand in for a request and a cluster.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::files::{apply, sandbox, saved_forms};
use crate::sandbox::{Run, Sandbox};
use crate::support::{policy, results};

/// A sandbox whose policy fails every Pod with `message`. `rule` adds to its rule, or replaces parts of it.
fn saying(message: &str, rule: Value) -> Sandbox {
    let mut policy = policy("say", &["Pod"]);
    let only = policy["spec"]["rules"][0].as_object_mut().unwrap();
    only.insert("validate".into(), json!({"message": message, "deny": {}}));
    only.extend(rule.as_object().unwrap().clone());
    policy["spec"]["background"] = false.into();
    let sandbox = sandbox();
    sandbox.write("policy.yaml", policy.to_string());
    sandbox
}

/// The same with a CEL policy for `resource`, whose message is an expression.
fn saying_in_cel(group: &str, resource: &str, expression: &str) -> Sandbox {
    let rule = json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": [resource]});
    let policy = json!({
        "apiVersion": "policies.kyverno.io/v1", "kind": "ValidatingPolicy", "metadata": {"name": "say"},
        "spec": {
            "matchConstraints": {"resourceRules": [rule]},
            "validations": [{"expression": "false", "messageExpression": expression}],
        },
    });
    let sandbox = sandbox();
    sandbox.write("policy.yaml", policy.to_string());
    sandbox
}

fn messages(run: &Run) -> Vec<String> {
    let report = run.json();
    report["results"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|it| it["message"].as_str().unwrap().into())
        .collect()
}

#[test]
fn set_outranks_a_resources_values_which_outrank_the_global_ones() {
    let sandbox = saying("{{a}} {{b}} {{c}}", json!({}));
    let values = "\
globalValues: {a: global, b: global, c: global}
policies:
- name: say
  resources:
  - name: bad
    values: {b: own, c: own}
";
    for form in saved_forms(values) {
        let run = apply(
            sandbox.write("values.yaml", form),
            "policy.yaml -r pods.yaml -f values.yaml --set c=x=1",
        );
        assert_eq!(messages(&run), ["global global x=1", "global own x=1"]);
    }
}

#[test]
fn a_rules_values_stand_in_for_its_context() {
    let sandbox = saying(
        "{{site.data.name}}",
        json!({"context": [{"name": "site", "configMap": {"name": "site"}}]}),
    );
    sandbox.write(
        "values.yaml",
        "policies: [{name: say, rules: [{name: ok, values: {site.data.name: north}}]}]",
    );
    assert_eq!(
        messages(&apply(&sandbox, "policy.yaml -r pods.yaml -f values.yaml")),
        ["north", "north"]
    );
}

#[test]
fn namespace_labels_come_from_either_section() {
    let selector =
        json!({"kinds": ["Pod"], "namespaceSelector": {"matchLabels": {"live": "true"}}});
    let sandbox = saying(
        "matched",
        json!({"match": {"any": [{"resources": selector}]}}),
    );
    for values in [
        "namespaceSelector: [{name: default, labels: {live: true}}]",
        "namespaces: [{metadata: {name: default, labels: {live: 'true'}}}]",
    ] {
        let run = apply(
            sandbox.write("values.yaml", values),
            "policy.yaml -r pods.yaml -f values.yaml",
        );
        assert_eq!(messages(&run), ["matched", "matched"]);
    }
    let run = apply(&sandbox, "policy.yaml -r pods.yaml");
    assert!(
        messages(&run).is_empty() && run.stderr.contains("unless --values-file gives them"),
        "{run}"
    );
}

#[test]
fn a_subresource_is_the_first_that_has_its_kind() {
    let sandbox = saying(
        "no",
        json!({"match": {"any": [{"resources": {"kinds": ["StatefulSet/scale"]}}]}}),
    );
    sandbox.write(
        "scale.yaml",
        "{apiVersion: autoscaling/v1, kind: Scale, metadata: {name: db}}",
    );
    let values = "\
subresources:
- subresource: {name: statefulsets/scale, kind: Scale, group: autoscaling, version: v1}
  parentResource: {name: statefulsets, kind: StatefulSet, group: apps, version: v1}
- subresource: {name: deployments/scale, kind: Scale, group: autoscaling, version: v1}
  parentResource: {name: deployments, kind: Deployment, group: apps, version: v1}
";
    let run = apply(
        sandbox.write("values.yaml", values),
        "policy.yaml -r scale.yaml -f values.yaml",
    );
    assert_eq!(results(&run), ["fail say/ok Scale default/db"]);
}

#[test]
fn user_info_makes_the_request() {
    let sandbox = saying(
        "{{request.userInfo.username}} {{request.clusterRoles[0]}}",
        json!({}),
    );
    assert_eq!(
        sandbox
            .run("create user-info -u robot -c view -o user.yaml")
            .code,
        0
    );
    assert_eq!(
        messages(&apply(&sandbox, "policy.yaml -r pods.yaml -u user.yaml")),
        ["robot view", "robot view"]
    );
}

#[test]
fn a_context_file_answers_lookups() {
    let expression = "string(resource.Get('v1', 'configmaps', 'a', 'one').data.k) + \
                      string(size(resource.List('v1', 'configmaps', 'b').items))";
    let context = "\
spec:
  resources:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: one, namespace: b}, data: {k: wrong}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: one, namespace: a}, data: {k: right}}
";
    let sandbox = saying_in_cel("", "pods", expression);
    let run = apply(
        sandbox.write("context.yaml", context),
        "policy.yaml -r pods.yaml --context-file context.yaml",
    );
    assert_eq!(messages(&run), ["right1", "right1"]);
}

#[test]
fn a_definition_gives_an_irregular_plural() {
    let sandbox = saying_in_cel("farm.example", "geese", "'honk'");
    sandbox.write(
        "goose.yaml",
        "{apiVersion: farm.example/v1, kind: Goose, metadata: {name: g}}",
    );
    let definition = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec: {group: farm.example, names: {kind: Goose, plural: geese}, scope: Namespaced, versions: [{name: v1}]}
";
    let run = apply(
        sandbox.write("crd.yaml", definition),
        "policy.yaml -r goose.yaml --crd-paths crd.yaml",
    );
    assert_eq!(messages(&run), ["honk"]);
}

#[test]
fn a_misspelt_section_stops_the_scan() {
    let run = apply(
        sandbox().write("values.yaml", "kind: Values\nglobalValue:\n  a: b\n"),
        "policy.yaml -r pods.yaml -f values.yaml",
    );
    assert_eq!((run.code, results(&run).len()), (2, 0));
    assert_snapshot!(run.stderr, @r"
    incomplete: values.yaml:2:1: globalValue: unknown field `globalValue`; did you mean `globalValues`?
      2 | globalValue:
        | ^
    ");
}
