//! Each part of the classic language converts, and the check sees it both pass and fail.

use serde_json::{Value, json};

use super::{convert, documents, failures, policies_of, policy, stream, team_policy};
use crate::sandbox::{Run, Sandbox};
use crate::support::pod;

fn assert_converted(fixture: &str, flags: &str) {
    let policies = policies_of(fixture);
    let run = convert(&policies, flags);
    assert_eq!(run.code, 0, "{}", run.stderr);
    for policy in &policies {
        let name = policy["metadata"]["name"].as_str().unwrap();
        let is_checked = |line: &str| {
            line.contains(&format!("ClusterPolicy {name}: "))
                && line.contains("agreed, with passes and failures")
        };
        assert!(run.stderr.lines().any(is_checked), "{name}\n{}", run.stderr);
    }
}

#[test]
fn validate_rules_convert() {
    assert_converted(include_str!("validate-rules.yaml"), "");
}

#[test]
fn validate_rules_convert_for_the_oldest_release() {
    assert_converted(include_str!("validate-rules.yaml"), "--compat 1.17");
}

#[test]
fn mutate_and_generate_rules_convert() {
    assert_converted(include_str!("other-rules.yaml"), "");
}

#[test]
fn the_output_reads_well() {
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", include_str!("readable.yaml"));
    let run = sandbox.run("convert classic.yaml");
    assert_eq!(run.code, 0, "{run}");
    insta::assert_snapshot!(run.stdout);
}

#[test]
fn controllers_stay_covered() {
    let template = json!({"metadata": {}, "spec": pod("", "", json!({}))["spec"]});
    let controller = |api_version: &str, kind: &str, spec: Value| {
        let metadata = json!({"name": kind.to_lowercase(), "namespace": "shop"});
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
    };
    let job = json!({"template": template});
    let objects = [
        pod("shop", "bare", json!({})),
        pod("shop", "labelled", json!({"team": "a"})),
        controller("apps/v1", "Deployment", job.clone()),
        controller("v1", "ReplicationController", job.clone()),
        controller("batch/v1", "CronJob", json!({"jobTemplate": {"spec": job}})),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", stream(&[team_policy("team")]));
    sandbox.write("objects.yaml", stream(&objects));
    assert_eq!(sandbox.run("convert classic.yaml -o cel").code, 0);
    for policies in ["classic.yaml", "cel"] {
        let flags = "-r objects.yaml --policy-report --output-format json";
        assert_eq!(
            failures(&sandbox.run(&format!("apply {policies} {flags}"))),
            [
                "team bare",
                "team cronjob",
                "team deployment",
                "team replicationcontroller"
            ]
        );
    }
}

#[test]
fn an_override_of_the_action_becomes_a_second_policy() {
    let mut classic = team_policy("team");
    classic["spec"]["rules"][0]["validate"]["failureActionOverrides"] =
        json!([{"action": "Enforce", "namespaces": ["prod-*"]}]);
    let run = convert(&[classic], "");
    let found: Vec<_> = documents(&run.stdout)
        .iter()
        .map(|new| {
            json!([
                new["metadata"]["name"],
                new["spec"]["validationActions"][0],
                new["spec"]["matchConditions"][0]["expression"],
            ])
        })
        .collect();
    assert_eq!(
        found,
        [
            json!([
                "team-enforce",
                "Deny",
                "request.namespace.startsWith('prod-')"
            ]),
            json!([
                "team-audit",
                "Audit",
                "!request.namespace.startsWith('prod-')"
            ]),
        ],
        "{run}"
    );
}

#[test]
fn namespaced_and_cleanup_policies_get_their_own_kinds() {
    let mut namespaced = team_policy("team");
    namespaced["kind"] = json!("Policy");
    namespaced["metadata"]["namespace"] = json!("shop");
    let cleanup = json!({
        "apiVersion": "kyverno.io/v2", "kind": "ClusterCleanupPolicy", "metadata": {"name": "idle"},
        "spec": {
            "schedule": "0 * * * *",
            "match": {"any": [{"resources": {"kinds": ["Deployment"]}}]},
            "conditions": {"all": [{"key": "{{ target.spec.replicas }}", "operator": "LessThan", "value": 1}]},
        },
    });
    let run = convert(&[namespaced, cleanup], "");
    let found: Vec<_> = documents(&run.stdout)
        .iter()
        .map(|new| {
            let source = &new["metadata"]["annotations"]["kyverno-rs/converted-from"];
            json!([new["kind"], source])
        })
        .collect();
    assert_eq!(
        found,
        [
            json!(["NamespacedValidatingPolicy", "shop/team"]),
            json!(["DeletingPolicy", "idle"])
        ],
        "{run}"
    );
    assert_eq!(
        run.stderr.matches("with passes and failures").count(),
        2,
        "{run}"
    );
}

#[test]
fn text_with_quotes_and_line_breaks_stays_text() {
    let awkward = "it's \"so\": \\ # ü\n--- \u{2028}end";
    let mut classic = policy("text", "validate: {}");
    classic["spec"]["rules"][0]["validate"] = json!({
        "message": format!("{awkward} {{{{ request.object.metadata.name }}}}"),
        "pattern": {"metadata": {"annotations": {"note": awkward}}},
    });
    let mut good = pod("shop", "good", json!({}));
    good["metadata"]["annotations"] = json!({"note": awkward});
    let sandbox = Sandbox::new();
    sandbox.write("classic.json", classic.to_string());
    sandbox.write("pods/good.json", good.to_string());
    sandbox.write("pods/bad.json", pod("shop", "bad", json!({})).to_string());
    let converted = sandbox.run("convert classic.json -o cel");
    assert_eq!(converted.code, 0, "{converted}");
    let run = sandbox.run("apply cel -r pods --policy-report --output-format json");
    assert_eq!(failures(&run), ["text bad"]);
}

/// An API server sends `rules: null` for a role without rules.
#[test]
fn a_role_without_rules_is_no_error() {
    let rule = "
        match: {any: [{resources: {kinds: [ClusterRole]}}]}
        validate: {deny: {conditions: [{key: '{{ request.object.rules[].verbs[] }}', operator: AnyIn, value: [bind]}]}}";
    let role = |name: &str, rules: Value| json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": name}, "rules": rules});
    let roles = [
        role("empty", Value::Null),
        role("binder", json!([{"verbs": ["bind"]}])),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", stream(&[policy("verbs", rule)]));
    sandbox.write("roles.yaml", stream(&roles));
    assert_eq!(sandbox.run("convert classic.yaml -o cel").code, 0);
    let run = sandbox.run("apply cel -r roles.yaml --policy-report --output-format json");
    assert_eq!(failures(&run), ["verbs binder"]);
}

/// Kyverno drops the whole patch if a key to replace, or the list of a loop, is missing.
#[test]
fn a_patch_that_the_classic_rule_cannot_apply_changes_nothing() {
    let replacing = "mutate: {patchesJson6902: '- {op: replace, path: /spec/initContainers, value: [{name: changed}]}'}";
    let looping = "
        mutate:
          foreach:
          - {list: request.object.spec.containers, patchesJson6902: '- {op: add, path: /spec/hostname, value: changed}'}
          - {list: request.object.spec.initContainers, patchesJson6902: '- {op: add, path: /spec/subdomain, value: a}'}";
    let without = pod("shop", "a", json!({}));
    let mut with = without.clone();
    with["spec"]["initContainers"] = json!([{"name": "init", "image": "app:1"}]);
    for rule in [replacing, looping] {
        let sandbox = Sandbox::new();
        sandbox.write("classic.yaml", stream(&[policy("patch", rule)]));
        let converted = sandbox.run("convert classic.yaml -o cel");
        assert_eq!(converted.code, 0, "{converted}");
        for (object, changes) in [(&with, true), (&without, false)] {
            sandbox.write("pod.json", object.to_string());
            for side in ["classic.yaml", "cel"] {
                let run = sandbox.run(&format!("apply {side} -r pod.json"));
                assert_eq!(run.stdout.contains(": changed"), changes, "{side}\n{run}");
            }
        }
    }
}

/// Converts one rule, and applies the new policy to `objects`.
fn apply_converted(rule: &str, objects: &[Value], flags: &str) -> Run {
    let sandbox = Sandbox::new();
    sandbox.write("classic.yaml", stream(&[policy("rule", rule)]));
    sandbox.write("objects.yaml", stream(objects));
    let converted = sandbox.run("convert classic.yaml -o cel");
    assert_eq!(converted.code, 0, "{converted}");
    sandbox.run(&format!("apply cel -r objects.yaml {flags}"))
}

#[test]
fn a_field_without_a_schema_may_be_a_list_or_a_duration() {
    let rule = "
        match: {any: [{resources: {kinds: [example.test/v1/Thing]}}]}
        validate:
          deny:
            conditions:
              any:
              - {key: '{{ request.object.spec.range }}', operator: AnyIn, value: [everywhere]}
              - {key: '{{ request.object.spec.timeout }}', operator: GreaterThan, value: 3600}";
    let thing = |name: &str, range: Value, timeout: Value| json!({"apiVersion": "example.test/v1", "kind": "Thing", "metadata": {"name": name}, "spec": {"range": range, "timeout": timeout}});
    let things = [
        thing("fine", json!(["here"]), json!("1m")),
        thing("listed", json!(["here", "everywhere"]), json!(1)),
        thing("single", json!("everywhere"), json!(1)),
        thing("slow", json!("here"), json!("2h")),
    ];
    let run = apply_converted(rule, &things, "--policy-report --output-format json");
    assert_eq!(failures(&run), ["rule listed", "rule single", "rule slow"]);
}

#[test]
fn a_span_of_time_is_compared_as_a_duration() {
    let rule = "
        context: [{name: span, variable: {jmesPath: 'time_diff(request.object.metadata.annotations.from, request.object.metadata.annotations.to)'}}]
        validate:
          message: it took {{ span }}
          deny: {conditions: [{key: '{{ span }}', operator: GreaterThan, value: 24h}]}";
    let lasting_until = |name: &str, end: &str| {
        let mut object = pod("shop", name, json!({}));
        object["metadata"]["annotations"] = json!({"from": "2026-01-01T00:00:00Z", "to": end});
        object
    };
    let pods = [
        lasting_until("brief", "2026-01-01T23:00:00Z"),
        lasting_until("long", "2026-01-02T01:00:00Z"),
    ];
    let run = apply_converted(rule, &pods, "--policy-report --output-format json");
    assert_eq!(failures(&run), ["rule long"]);
}

#[test]
fn an_image_without_a_tag_is_not_given_one() {
    let rule = r#"
        mutate:
          foreach:
          - list: request.object.spec.containers
            patchStrategicMerge:
              spec:
                containers:
                - name: '{{ element.name }}'
                  image: mirror.test/app:{{ images.containers."{{ element.name }}".tag }}"#;
    let running = |name: &str, image: &str| {
        let mut object = pod("shop", name, json!({}));
        object["spec"]["containers"][0]["image"] = json!(image);
        object
    };
    let pinned = format!("app@sha256:{}", "a".repeat(64));
    let run = apply_converted(
        rule,
        &[running("tagged", "app:1"), running("pinned", &pinned)],
        "",
    );
    assert_eq!(
        run.stdout.matches("image: mirror.test/").count(),
        1,
        "{run}"
    );
    assert!(run.stdout.contains("mirror.test/app:1"), "{run}");
}

/// Kyverno's CLI gives CEL a file's numbers as doubles, which it prints as `1e+06`.
#[test]
fn a_whole_number_is_written_without_an_exponent() {
    let rule = "mutate: {patchStrategicMerge: {metadata: {labels: {user: 'u{{ request.object.spec.securityContext.runAsUser }}'}}}}";
    for rule in [rule, &rule.replace("runAsUser", "runAsUser || `0`")] {
        let run = convert(&[policy("user", rule)], "");
        assert!(run.stdout.contains("'u' + string(int("), "{run}");
    }
}
