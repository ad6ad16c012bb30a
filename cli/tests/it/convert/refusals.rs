//! What has no exact counterpart is refused with its line, the reason and a remedy.

use serde_json::json;

use super::{convert, policy, stream, team_policy};
use crate::sandbox::Sandbox;

/// Rules, each with words from the reason for its refusal.
const REFUSED: &[(&str, &str)] = &[
    (
        "{match: {any: [{resources: {kinds: [Pod]}, clusterRoles: [admin]}]}, validate: {deny: {}}}",
        "does not know the `clusterRoles`",
    ),
    (
        "{validate: {deny: {conditions: [{key: '{{ x509_decode(request.name).Subject }}', operator: Equals, value: a}]}}}",
        "`x509_decode` has no exact counterpart",
    ),
    (
        "{context: [{name: a, apiCall: {urlPath: /version}}], validate: {deny: {}}}",
        "cannot ask for this path",
    ),
    (
        "{context: [{name: a, apiCall: {urlPath: /api/v1/nodes/a, default: b}}], validate: {deny: {}}}",
        "no default for a lookup",
    ),
    (
        "{validate: {pattern: {spec: {containers: [{ports: [{containerPort: '80*'}]}]}}}}",
        "a wildcard is matched against a number",
    ),
    (
        "{mutate: {patchesJson6902: '[{op: test, path: /spec/hostPID, value: true}]'}}",
        "the operation `test`",
    ),
    (
        "{mutate: {patchStrategicMerge: {spec: {$patch: replace}}}}",
        "the directive `$patch`",
    ),
    (
        "{mutate: {patchStrategicMerge: {metadata: {labels: {age: \"{{ time_since('', request.object.metadata.creationTimestamp, '') }}\"}}}}}",
        "which CEL writes in seconds",
    ),
    (
        "{validate: {deny: {conditions: [{key: '{{ to_lower(request.object.metadata.annotations.team) }}', operator: Equals, value: équipe}]}}}",
        "`to_lower` has no exact counterpart",
    ),
];

#[test]
fn each_refusal_has_a_reason_and_a_remedy() {
    for (rule, reason) in REFUSED {
        let run = convert(&[policy("refused", rule)], "");
        assert_eq!((run.code, &*run.stdout), (2, ""), "{run}");
        let line = run.stderr.lines().find(|line| line.contains(reason));
        let line = line.unwrap_or_else(|| panic!("{reason}\n{run}"));
        assert!(
            line.contains("classic.yaml:") && line.contains("; "),
            "{run}"
        );
    }
}

#[test]
fn a_mutation_can_hash_from_1_18() {
    let rule = "mutate: {patchStrategicMerge: {metadata: {annotations: {sum: '{{ sha256(request.object.metadata.name) }}'}}}}";
    let policies = [policy("sum", rule)];
    assert_eq!(convert(&policies, "--compat 1.18").code, 0);
    let run = convert(&policies, "--compat 1.17");
    assert!(
        run.code == 2 && run.stderr.contains("needs `sha256()`"),
        "{run}"
    );
}

#[test]
fn one_refused_rule_keeps_its_policy_out_and_the_others_are_written() {
    let mut mixed = team_policy("mixed");
    let mut second = policy("", REFUSED[0].0)["spec"]["rules"][0].clone();
    second["name"] = json!("second");
    mixed["spec"]["rules"].as_array_mut().unwrap().push(second);
    let classic = stream(&[mixed, team_policy("team")]);
    let line = classic.lines().position(|it| it.contains("clusterRoles"));
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", &classic);

    let run = sandbox.run("convert classic.yaml -o cel");
    assert_eq!(run.code, 2, "{run}");
    let place = format!("classic.yaml:{}:", line.unwrap() + 1);
    assert!(run.stderr.contains(&place), "{place}\n{run}");
    assert!(run.stderr.contains("converted 1 of 2 policies"), "{run}");
    assert!(sandbox.path("cel/team.yaml").exists());
    assert!(!sandbox.path("cel/mixed.yaml").exists());
}

/// Without a schema, the converter takes `spec.size` for a scalar. The user's object shows otherwise.
#[test]
fn a_difference_on_a_given_object_is_a_refusal_that_shows_the_object() {
    let rule = "{match: {any: [{resources: {kinds: [Widget]}}]}, validate: {pattern: {spec: {size: small}}}}";
    let widget = |size| json!({"apiVersion": "a.test/v1", "kind": "Widget", "metadata": {"name": "w"}, "spec": {"size": size}});
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", stream(&[policy("sizes", rule)]));
    sandbox.write("scalar.yaml", stream(&[widget(json!("small"))]));
    sandbox.write("list.yaml", stream(&[widget(json!(["small"]))]));

    let agreeing = sandbox.run("convert classic.yaml -r scalar.yaml");
    assert_eq!(agreeing.code, 0, "{agreeing}");
    assert!(agreeing.stderr.contains("so did 1 of yours"), "{agreeing}");
    let differing = sandbox.run("convert classic.yaml -r list.yaml");
    assert_eq!((differing.code, &*differing.stdout), (2, ""), "{differing}");
    assert!(differing.stderr.contains("kind: Widget"), "{differing}");
}

#[test]
fn kubernetes_gets_nothing_that_needs_kyverno() {
    for rule in [
        "{mutate: {patchStrategicMerge: {spec: {hostPID: false}}}}",
        "{context: [{name: a, configMap: {name: a, namespace: a}}], validate: {deny: {}}}",
    ] {
        let run = convert(&[policy("needy", rule)], "--to kubernetes");
        assert_eq!((run.code, &*run.stdout), (2, ""), "{run}");
        assert!(run.stderr.contains("needs Kyverno"), "{run}");
    }
}
