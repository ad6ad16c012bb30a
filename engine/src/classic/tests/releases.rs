//! Verdicts that differ between releases of Kyverno. Those of 1.18 and 1.19 are from its source.

use std::sync::Arc;

use super::*;
use crate::Compat::{V1_17, V1_18, V1_19};
use crate::{LookupError, Mode, Need, Query};

fn judge_as(compat: Compat, policy: &str, object: &str) -> String {
    let trial = Trial {
        compat,
        ..Trial::default()
    };
    trial.run(&[policy], object)
}

/// Each verdict's outcome, without its message.
fn outcomes(compat: Compat, policy: &str, object: &str) -> String {
    let trial = Trial {
        compat,
        show: |verdict| format!("{:?}", verdict.outcome),
        ..Trial::default()
    };
    trial.run(&[policy], object)
}

/// A Pod in which only the container at this index lacks `size`.
fn pod_without_size_at(index: usize) -> String {
    let mut containers = ["{name: a, size: 1}", "{name: b, size: 1}"];
    containers[index] = "{name: c}";
    let containers = containers.join(", ");
    format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{containers}]}}}}"
    )
}

const IS_LARGE: &str = "[{key: '{{ element.size }}', operator: GreaterThan, value: 5}]";

#[test]
fn an_error_in_any_element_counts_from_1_18() {
    let policy = policy(&format!(
        "validate: {{foreach: [{{list: request.object.spec.containers, deny: {{conditions: {IS_LARGE}}}}}]}}"
    ));
    assert_eq!(outcomes(V1_17, &policy, &pod_without_size_at(0)), "Pass");
    assert_eq!(outcomes(V1_17, &policy, &pod_without_size_at(1)), "Error");
    assert_eq!(outcomes(V1_18, &policy, &pod_without_size_at(0)), "Error");
}

#[test]
fn an_error_in_preconditions_leaves_the_element_out_from_1_18() {
    let policy = policy(&format!(
        "validate: {{foreach: [{{list: request.object.spec.containers, preconditions: {IS_LARGE}, deny: {{}}}}]}}"
    ));
    assert_eq!(outcomes(V1_17, &policy, &pod_without_size_at(1)), "Error");
    assert_eq!(outcomes(V1_18, &policy, &pod_without_size_at(1)), "");
}

#[test]
fn a_list_that_fails_is_an_error_from_1_18_unless_it_is_missing_or_another_is_judged() {
    let over = |lists: &[&str]| {
        let loops: Vec<_> = lists
            .iter()
            .map(|list| format!("{{list: '{list}', pattern: {{name: '*'}}}}"))
            .collect();
        policy(&format!("validate: {{foreach: [{}]}}", loops.join(", ")))
    };
    let broken = "parse_json(request.object.kind)";
    assert_eq!(outcomes(V1_17, &over(&[broken]), POD), "");
    assert_eq!(outcomes(V1_18, &over(&[broken]), POD), "Error");
    assert_eq!(
        outcomes(V1_18, &over(&["request.object.spec.volumes"]), POD),
        ""
    );
    assert_eq!(
        outcomes(
            V1_18,
            &over(&[broken, "request.object.spec.containers"]),
            POD
        ),
        "Pass"
    );
}

#[test]
fn a_quantity_differs_from_other_text_from_1_19() {
    let denying = |condition: &str| {
        policy(&format!(
            "validate: {{deny: {{conditions: [{condition}]}}}}"
        ))
    };
    let differs = denying("{key: 2Gi, operator: NotEquals, value: strict}");
    assert_eq!(outcomes(V1_18, &differs, POD), "Pass");
    assert_eq!(outcomes(V1_19, &differs, POD), "Fail");
    for unmet in [
        "{key: 2Gi, operator: NotEquals, value: 2048Mi}",
        "{key: 2Gi, operator: Equals, value: strict}",
        "{key: null, operator: NotEquals, value: strict}",
    ] {
        assert_eq!(outcomes(V1_19, &denying(unmet), POD), "Pass", "{unmet}");
    }
}

#[test]
fn an_override_without_namespaces_applies_everywhere_from_1_18() {
    let policy = policy("validate: {deny: {}, failureActionOverrides: [{action: Enforce}]}");
    for (compat, action) in [(V1_17, "Audit"), (V1_18, "Enforce")] {
        let trial = Trial {
            compat,
            show: |verdict| format!("{:?}", verdict.action),
            ..Trial::default()
        };
        assert_eq!(trial.run(&[&policy], POD), action);
    }
}

#[test]
fn autogen_leaves_out_the_kinds_of_other_groups_from_1_18() {
    let policy = policy("validate: {deny: {}}");
    let object = |api_version: &str, kind: &str| {
        format!("{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a}}}}")
    };
    let foreign = object("batch.example/v1", "Job");
    assert_eq!(outcomes(V1_17, &policy, &foreign), "Fail");
    assert_eq!(outcomes(V1_18, &policy, &foreign), "");
    for (api_version, kind) in [
        ("apps/v1", "DaemonSet"),
        ("apps/v1", "Deployment"),
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("batch/v1", "CronJob"),
        ("batch/v1", "Job"),
        ("v1", "ReplicationController"),
    ] {
        assert_eq!(
            outcomes(V1_18, &policy, &object(api_version, kind)),
            "Fail",
            "{kind}"
        );
    }
}

/// Answers a request by path with a ConfigMap that holds the path.
struct EchoPath;

impl Lookup for EchoPath {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let Query::Api { path, .. } = query else {
            return Err(LookupError::Offline);
        };
        let answer = Document::from_yaml(&format!("{{data: {{path: '{path}'}}}}"));
        Ok(Arc::new(answer.unwrap()))
    }
}

#[test]
fn a_namespaced_policy_reads_only_its_own_config_maps_from_1_18() {
    let reading = |config_map: &str| {
        let fields = format!(
            "context: [{{name: c, configMap: {config_map}}}],
            validate: {{message: '{{{{ c.data.path }}}}', deny: {{conditions: [{{key: '{{{{ c.data.path }}}}', operator: NotEquals, value: x}}]}}}}"
        );
        policy(&fields).replace(
            "ClusterPolicy, metadata: {",
            "Policy, metadata: {namespace: shop, ",
        )
    };
    let run = |compat, config_map| {
        let trial = Trial {
            compat,
            lookup: &EchoPath,
            ..Trial::default()
        };
        trial.run(&[&reading(config_map)], POD)
    };
    assert_eq!(
        run(V1_17, "{name: a}"),
        "Fail: /api/v1/namespaces/default/configmaps/a"
    );
    assert_eq!(
        run(V1_18, "{name: a}"),
        "Fail: /api/v1/namespaces/shop/configmaps/a"
    );
    assert_eq!(
        run(V1_17, "{name: a, namespace: lab}"),
        "Fail: /api/v1/namespaces/lab/configmaps/a"
    );
    let refused = run(V1_18, "{name: a, namespace: lab}");
    assert!(
        refused.starts_with("Error: ") && refused.contains("cannot read a ConfigMap in lab"),
        "{refused}"
    );

    let set = compile(&[&reading("{name: a}")]).unwrap();
    assert!(
        matches!(&set.rules()[0].needs[..], [Need::Objects { namespace, .. }] if namespace == "shop")
    );
}

#[test]
fn a_namespaced_policy_calls_only_its_own_namespace_in_every_release() {
    let pod = Document::from_yaml(POD).unwrap();
    let pods = ResourceType::guess("v1", "Pod");
    let call = |kind: &str, path: &str| {
        let fields = format!(
            "context: [{{name: c, apiCall: {{urlPath: '{path}', default: {{data: none}}}}}}],
            validate: {{deny: {{conditions: [{{key: '{{{{ c.data }}}}', operator: Equals, value: x}}]}}}}"
        );
        let policy = policy(&fields).replace(
            "ClusterPolicy, metadata: {",
            &format!("{kind}, metadata: {{namespace: shop, "),
        );
        let set = compile_for(V1_17, &[&policy]).unwrap();
        let request = Request {
            mode: Mode::Live,
            lookup: &EchoPath,
            ..Request::new(pod.value(), &pods)
        };
        let arena = Arena::new();
        let verdict = set.evaluate(&arena, request).verdicts[0];
        format!("{:?}: {}", verdict.outcome, verdict.message)
    };
    for inside in [
        "/api/v1/namespaces/shop",
        "/apis/apps/v1/namespaces/shop/deployments?limit=1",
    ] {
        assert!(call("Policy", inside).starts_with("Pass"), "{inside}");
    }
    for outside in [
        "/api/v1/nodes",
        "/api/v1/namespaces/lab/configmaps",
        "/api/v1/namespaces/shopping/configmaps",
        "/api/v1/configmaps?a=/namespaces/shop/",
        "/api/v1/namespaces/shop/%2e%2e/lab/configmaps",
    ] {
        let refused = call("Policy", outside);
        assert!(
            refused.starts_with("Error")
                && refused.contains("in namespace shop cannot read /api/v1/"),
            "{refused}"
        );
        assert!(
            call("ClusterPolicy", outside).starts_with("Pass"),
            "{outside}"
        );
    }
}

#[test]
fn pod_security_asks_less_of_a_user_namespace_from_kubernetes_1_35() {
    let pod = |host_users: bool, context: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{hostUsers: {host_users}, containers: [{{name: a,
            securityContext: {{{context}, allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}},
            seccompProfile: {{type: RuntimeDefault}}}}}}]}}}}"
        )
    };
    let unmasked = "procMount: Unmasked, runAsNonRoot: true";
    let root = "runAsUser: 0";
    for (compat, level, version, host_users, context, expected) in [
        (V1_19, "baseline", "latest", false, unmasked, "Pass"),
        (V1_19, "baseline", "latest", true, unmasked, "Fail"),
        (V1_19, "baseline", "v1.34", false, unmasked, "Fail"),
        (V1_19, "restricted", "latest", false, unmasked, "Fail"),
        (V1_19, "restricted", "latest", false, root, "Pass"),
        (V1_19, "restricted", "latest", true, root, "Fail"),
        (V1_17, "restricted", "latest", false, root, "Fail"),
        (V1_17, "restricted", "v1.35", false, root, "Pass"),
    ] {
        let policy = policy(&format!(
            "validate: {{podSecurity: {{level: {level}, version: {version}}}}}"
        ));
        let found = outcomes(compat, &policy, &pod(host_users, context));
        assert_eq!(
            found, expected,
            "{compat} {level} {version} {host_users} {context}"
        );
    }
}

#[test]
fn webhook_conditions_choose_objects_in_every_release() {
    let with = |expression: &str, failure_policy: &str| {
        let webhook = format!(
            "spec: {{webhookConfiguration: {{failurePolicy: {failure_policy}, matchConditions: [{{name: a, expression: \"{expression}\"}}]}}, "
        );
        policy("validate: {message: refused, deny: {}}").replacen("spec: {", &webhook, 1)
    };
    for compat in [V1_17, V1_19] {
        let judge =
            |expression, failure_policy| judge_as(compat, &with(expression, failure_policy), POD);
        assert_eq!(
            judge("object.metadata.name == 'web'", "Fail"),
            "Fail: refused"
        );
        assert_eq!(judge("object.metadata.name != 'web'", "Fail"), "");
        assert_eq!(
            judge("!('system:nodes' in request.userInfo.groups)", "Fail"),
            "Fail: refused"
        );
        assert_eq!(judge("object.none", "Ignore"), "");
        assert_eq!(
            judge("object.none", "Fail"),
            "Error: failed to evaluate matchConditions: expression 'object.none' resulted in error: no such key: none"
        );
    }
    let set = compile(&[&with("object.spec.hostPID", "Fail")]).unwrap();
    assert!(set.rules()[0].reads().may_read(&["spec", "hostPID"]));
}

#[test]
fn one_label_that_is_no_string_costs_a_generated_object_its_own_labels() {
    let own_labels = |labels: &str| {
        let policy = policy(&format!(
            "generate: {{apiVersion: v1, kind: ConfigMap, name: a, namespace: shop, data: {{metadata: {{labels: {labels}}}}}}}"
        ));
        let trial = Trial {
            show: |verdict| {
                let [crate::Effect::Generate(object)] = verdict.effects else {
                    panic!("{verdict:?}");
                };
                let labels = object.at(&["metadata", "labels"]).entries().iter();
                labels
                    .filter(|(key, _)| !key.contains('/'))
                    .map(|(key, value)| format!("{key}={value};"))
                    .collect()
            },
            ..Trial::default()
        };
        trial.run(&[&policy], POD)
    };
    assert_eq!(own_labels("{a: b, c: null}"), r#"a="b";c="";"#);
    assert_eq!(own_labels("{a: b, c: 1}"), "");
    assert_eq!(own_labels("{a: b, c: true}"), "");
}
