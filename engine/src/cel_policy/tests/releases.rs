//! What Kyverno 1.18 and 1.19 added or changed. The expected results are from its source.

use super::*;
use crate::Compat::{V1_17, V1_18, V1_19};
use crate::{Effect, User, ValueScope};

const SHOP: &str =
    "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {stage: live}}}";
const REFUSE: &str = "validations: [{expression: 'false', message: refused}]";
const LABEL_IT: &str = r#"mutations: [{patchType: ApplyConfiguration,
    applyConfiguration: {expression: "Object{metadata: Object.metadata{labels: {'seen': 'it'}}}"}}]"#;

fn judge_as(compat: Compat, documents: &[&str], object: &str) -> String {
    Bench::for_release(compat, documents)
        .storing(&[SHOP])
        .judge(object)
}

/// The first word of the one verdict, or nothing.
fn outcome(compat: Compat, documents: &[&str], object: &str) -> String {
    let verdict = judge_as(compat, documents, object);
    verdict.split(' ').next().unwrap().to_owned()
}

fn properties(compat: Compat, policy: &str) -> String {
    Bench::for_release(compat, &[policy]).inspect(CONFIG_MAP, |evaluation| {
        format!("{:?}", evaluation.verdicts[0].properties)
    })
}

/// An exception to the policy of this kind, for every object unless `spec` says otherwise.
fn exception(kind: &str, spec: &str) -> String {
    document(
        "PolicyException",
        &format!("policyRefs: [{{kind: {kind}, name: p}}], {spec}"),
    )
}

fn warnings(compat: Compat, document: &str) -> Vec<String> {
    let mut builder = PolicySetBuilder::with_compat(compat);
    builder.add(yaml(document).value()).unwrap();
    builder
        .take_warnings()
        .into_iter()
        .map(|warning| warning.message)
        .collect()
}

#[test]
fn autogen_keeps_a_namespace_selector_from_1_19() {
    let selecting = |stage: &str| {
        let constraints = ON_PODS.replace(
            "]}]}",
            &format!("]}}], namespaceSelector: {{matchLabels: {{stage: {stage}}}}}}}"),
        );
        document("ValidatingPolicy", &format!("{constraints}, {REFUSE}"))
    };
    assert_eq!(outcome(V1_18, &[&selecting("live")], DEPLOYMENT), "");
    assert_eq!(outcome(V1_19, &[&selecting("live")], DEPLOYMENT), "Fail");
    assert_eq!(outcome(V1_19, &[&selecting("test")], DEPLOYMENT), "");
}

#[test]
fn autogen_reads_the_controllers_own_namespace_from_1_19() {
    let expression = "object.metadata.namespace == 'shop' && object.metadata.labels.tier == 'web'";
    let policy = document(
        "ValidatingPolicy",
        &format!(r#"{ON_PODS}, validations: [{{expression: "{expression}"}}]"#),
    );
    assert_eq!(outcome(V1_18, &[&policy], DEPLOYMENT), "Error");
    assert_eq!(outcome(V1_19, &[&policy], DEPLOYMENT), "Pass");
}

#[test]
fn autogen_takes_a_space_after_object_from_1_19() {
    let mutation = "{patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object { spec: Object.spec { hostPID: false } }'}}";
    let policy = document(
        "MutatingPolicy",
        &format!("{ON_PODS}, mutations: [{mutation}]"),
    );
    assert_eq!(outcome(V1_18, &[&policy], DEPLOYMENT), "Error");
    let field = ["spec", "template", "spec", "hostPID"];
    assert_eq!(Bench::new(&[&policy]).mutated(DEPLOYMENT, &field), "false");
}

#[test]
fn exceptions_expire_from_1_19() {
    let policy = policy("ValidatingPolicy", REFUSE);
    let expired = exception("ValidatingPolicy", "expiresAt: 2020-01-01T01:00:00+01:00");
    let current = exception("ValidatingPolicy", "expiresAt: 2999-01-01T00:00:00Z");
    assert_eq!(outcome(V1_18, &[&policy, &expired], CONFIG_MAP), "Skip");
    assert_eq!(outcome(V1_19, &[&policy, &expired], CONFIG_MAP), "Fail");
    assert_eq!(outcome(V1_19, &[&policy, &current], CONFIG_MAP), "Skip");
    assert_eq!(
        warnings(V1_19, &expired),
        ["the exception expired at 2020-01-01T00:00:00Z, and exempts nothing"]
    );
    assert_eq!(
        warnings(V1_18, &expired),
        ["this has no effect in Kyverno 1.18"]
    );
    assert!(warnings(V1_19, &current).is_empty());
    let dateless = refusal(&exception("ValidatingPolicy", "expiresAt: 2020-01-01"));
    assert_eq!(dateless.path.to_string(), "spec.expiresAt");
}

#[test]
fn a_whole_exception_outranks_partial_and_broken_ones_from_1_19() {
    let policy = policy("ValidatingPolicy", REFUSE);
    let whole = exception("ValidatingPolicy", "");
    let partial = exception("ValidatingPolicy", "images: [a]");
    let broken = exception(
        "ValidatingPolicy",
        "matchConditions: [{name: a, expression: object.none}]",
    );
    assert_eq!(
        outcome(V1_18, &[&policy, &partial, &whole], CONFIG_MAP),
        "Fail"
    );
    assert_eq!(
        outcome(V1_19, &[&policy, &partial, &whole], CONFIG_MAP),
        "Skip"
    );
    assert_eq!(outcome(V1_19, &[&policy, &partial], CONFIG_MAP), "Fail");
    assert_eq!(
        outcome(V1_18, &[&policy, &whole, &broken], CONFIG_MAP),
        "Error"
    );
    assert_eq!(
        outcome(V1_19, &[&policy, &whole, &broken], CONFIG_MAP),
        "Skip"
    );
    assert_eq!(
        outcome(V1_19, &[&policy, &broken, &whole], CONFIG_MAP),
        "Error"
    );
}

#[test]
fn a_mutating_policy_reads_a_partial_exception_from_1_19() {
    let policy = policy(
        "MutatingPolicy",
        &LABEL_IT.replace("'it'", "exceptions.allowedValues[0]"),
    );
    let partial = exception("MutatingPolicy", "allowedValues: [blue]");
    assert_eq!(outcome(V1_18, &[&policy, &partial], CONFIG_MAP), "Skip");
    let label =
        Bench::new(&[&policy, &partial]).mutated(CONFIG_MAP, &["metadata", "labels", "seen"]);
    assert_eq!(label, r#""blue""#);
}

#[test]
fn a_mutating_policys_conditions_see_the_namespace_from_1_19() {
    let condition =
        "matchConditions: [{name: a, expression: has(namespaceObject.metadata.labels.stage)}]";
    let policy = policy("MutatingPolicy", &format!("{condition}, {LABEL_IT}"));
    assert_eq!(outcome(V1_18, &[&policy], CONFIG_MAP), "Error");
    assert_eq!(outcome(V1_19, &[&policy], CONFIG_MAP), "Pass");
}

/// Judges the ConfigMap under a supplied operation.
fn judge_operation(compat: Compat, operation: &str, policy: &str) -> String {
    let mut bench = Bench::for_release(compat, &[policy]);
    bench.inputs.set(
        ValueScope::Global,
        "request.operation",
        Value::Str(operation),
    );
    bench.judge(CONFIG_MAP)
}

#[test]
fn the_operation_reaches_kyvernos_policies_from_1_19() {
    let message = "'%s %s %s %s %s'.format([request.operation, has(object.data), has(oldObject.data), has(request.object.data), has(request.oldObject.data)])";
    let on_create = policy(
        "ValidatingPolicy",
        &format!(r#"validations: [{{expression: 'false', messageExpression: "{message}"}}]"#),
    );
    let on_any = on_create.replace("[CREATE]", "['*']");
    for (compat, operation, expected) in [
        (V1_18, "DELETE", "Fail [] CREATE true false true false"),
        (V1_19, "CONNECT", "Fail [] CREATE true false true false"),
        (V1_19, "UPDATE", "Fail [] UPDATE true true true true"),
        (V1_19, "DELETE", "Fail [] DELETE false true false true"),
    ] {
        assert_eq!(judge_operation(compat, operation, &on_any), expected);
    }
    assert_eq!(judge_operation(V1_19, "DELETE", &on_create), "");
}

#[test]
fn the_operation_leaves_other_policies_alone() {
    let kubernetes = policy("ValidatingAdmissionPolicy", REFUSE);
    assert_eq!(
        judge_operation(V1_19, "DELETE", &kubernetes),
        "Fail [p] refused"
    );
    let deleting = policy(
        "DeletingPolicy",
        "conditions: [{name: a, expression: has(object.data)}]",
    );
    assert_eq!(
        judge_operation(V1_19, "DELETE", &deleting),
        "Pass [p] resource matched"
    );
    let mutating = policy("MutatingPolicy", LABEL_IT).replace("[CREATE]", "[DELETE]");
    assert_eq!(judge_operation(V1_19, "DELETE", &mutating), "");
}

#[test]
fn a_json_policy_judges_manifests_from_1_19_but_never_a_cluster() {
    let policy = document(
        "ValidatingPolicy",
        &format!("evaluation: {{mode: JSON}}, {REFUSE}"),
    );
    assert_eq!(outcome(V1_18, &[&policy], POD), "");
    assert_eq!(outcome(V1_19, &[&policy], POD), "Fail");
    assert_eq!(Bench::new(&[&policy]).in_mode(Mode::Live).judge(POD), "");
}

#[test]
fn an_authorization_policy_loads_and_is_unchecked_by_name() {
    for mode in ["Envoy", "HTTP"] {
        let spec = format!(
            "evaluation: {{mode: {mode}}}, validations: [{{expression: 'envoy.Allowed().Response()'}}]"
        );
        let verdict = Bench::new(&[&document("ValidatingPolicy", &spec)]).judge(POD);
        assert!(
            verdict.starts_with(&format!(
                "Unchecked [] evaluation.mode {mode} is not supported"
            )),
            "{verdict}"
        );
    }
}

#[test]
fn results_carry_annotations_and_the_index_of_the_broken_validation() {
    let annotation =
        "auditAnnotations: [{key: who, valueExpression: string(object.metadata.name)}]";
    let validating = |second: bool| {
        policy(
            "ValidatingPolicy",
            &format!(
                "{annotation}, validations: [{{expression: 'true'}}, {{expression: '{second}'}}]"
            ),
        )
    };
    let who = r#"[("who", "a")]"#;
    assert_eq!(properties(V1_17, &validating(true)), "[]");
    assert_eq!(properties(V1_18, &validating(true)), who);
    assert_eq!(properties(V1_18, &validating(false)), who);
    assert_eq!(
        properties(V1_19, &validating(false)),
        r#"[("who", "a"), ("cel.validationIndex", "1")]"#
    );
    assert_eq!(
        properties(V1_17, &policy("GeneratingPolicy", annotation)),
        who
    );
    let sees_the_patch = annotation.replace("metadata.name", "metadata.labels.seen");
    let mutating = policy("MutatingPolicy", &format!("{sees_the_patch}, {LABEL_IT}"));
    assert_eq!(properties(V1_17, &mutating), r#"[("who", "it")]"#);
}

#[test]
fn objects_that_a_policy_leaves_out_have_no_result_from_1_19() {
    let generating = policy(
        "GeneratingPolicy",
        "matchConditions: [{name: a, expression: 'false'}]",
    );
    assert_eq!(outcome(V1_18, &[&generating], CONFIG_MAP), "Pass");
    assert_eq!(outcome(V1_19, &[&generating], CONFIG_MAP), "");
    let deleting = policy(
        "DeletingPolicy",
        "conditions: [{name: a, expression: 'false'}]",
    );
    assert_eq!(outcome(V1_18, &[&deleting], POD), "Fail");
    assert_eq!(outcome(V1_19, &[&deleting], POD), "");
    assert_eq!(outcome(V1_19, &[&deleting], CONFIG_MAP), "Fail");
}

#[test]
fn a_clone_in_another_namespace_loses_its_owners_from_1_19() {
    let owned = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, ownerReferences: [{name: o}]}}";
    let keeps_owners = |compat, namespace: &str| {
        let policy = policy(
            "GeneratingPolicy",
            &format!(r#"generate: [{{expression: "generator.apply('{namespace}', [object])"}}]"#),
        );
        Bench::for_release(compat, &[&policy]).inspect(owned, |evaluation| {
            let [Effect::Generate(copy)] = evaluation.verdicts[0].effects else {
                panic!("{evaluation:?}");
            };
            !copy.at(&["metadata", "ownerReferences"]).is_null()
        })
    };
    assert!(keeps_owners(V1_18, "lab") && keeps_owners(V1_19, "shop"));
    assert!(!keeps_owners(V1_19, "lab"));
}

#[test]
fn kubernetes_policies_see_a_stand_in_user_from_1_19() {
    let message = "request.userInfo.username + ' in ' + request.userInfo.groups[0]";
    let policy = policy(
        "ValidatingAdmissionPolicy",
        &format!(
            r#"validations: [{{expression: "request.userInfo.uid == ''", messageExpression: "{message}"}}]"#
        ),
    );
    assert_eq!(outcome(V1_18, &[&policy], CONFIG_MAP), "Error");
    let mut bench = Bench::new(&[&policy]);
    assert_eq!(
        bench.judge(CONFIG_MAP),
        "Fail [p] system:kyverno:background-scan in system:kyverno:background-scan"
    );
    bench.inputs.set_user(User {
        username: "me".into(),
        ..User::default()
    });
    assert_eq!(
        bench.judge(CONFIG_MAP),
        "Fail [p] me in system:kyverno:background-scan"
    );
}

#[test]
fn target_conditions_choose_among_targets() {
    let targets = ON_CONFIG_MAPS.replace("matchConstraints", "targetMatchConstraints");
    let patched = |name: &str| {
        let condition = format!(
            r#"targetMatchConditions: [{{name: a, expression: "object.metadata.name == '{name}'"}}]"#
        );
        let policy = document(
            "MutatingPolicy",
            &format!("{ON_PODS}, {targets}, {condition}, {LABEL_IT}"),
        );
        let bench = Bench::new(&[&policy])
            .storing(&[CONFIG_MAP, &CONFIG_MAP.replace("name: a", "name: b")]);
        bench.inspect(POD, |evaluation| {
            let effects = evaluation
                .verdicts
                .iter()
                .flat_map(|verdict| verdict.effects);
            let names = effects.map(|effect| match effect {
                Effect::PatchTarget { after, .. } => after.str_at(&["metadata", "name"]).to_owned(),
                other => panic!("{other:?}"),
            });
            names.collect::<Vec<_>>()
        })
    };
    assert_eq!(patched("b"), ["b"]);
    assert!(patched("c").is_empty());
}

#[test]
fn atomic_fields_may_be_set_only_with_server_side_apply() {
    let expression = "Object{spec: Object.spec{initContainers: [Object.spec.initContainers{name: 'a', args: ['b']}]}}";
    let mutations = format!(
        r#"{ON_PODS}, mutations: [{{patchType: ApplyConfiguration, applyConfiguration: {{expression: "{expression}"}}}}]"#
    );
    let guarded = judge_as(V1_19, &[&document("MutatingPolicy", &mutations)], POD);
    assert!(
        guarded.starts_with("Error") && guarded.contains("may not mutate atomic"),
        "{guarded}"
    );
    let policy = document(
        "MutatingPolicy",
        &format!("{mutations}, evaluation: {{useServerSideApply: true}}"),
    );
    assert_eq!(
        Bench::new(&[&policy]).mutated(POD, &["spec", "initContainers"]),
        r#"[{"name":"a","args":["b"]}]"#
    );
}

#[test]
fn the_fields_that_only_a_controller_reads_are_known() {
    for document in [
        policy(
            "MutatingPolicy",
            "evaluation: {skipBackgroundRequests: false}",
        ),
        policy(
            "GeneratingPolicy",
            "useServerSideApply: true, evaluation: {skipBackgroundRequests: true}",
        ),
        exception(
            "ValidatingPolicy",
            "properties: {ticket: a}, evaluationMode: Kubernetes",
        ),
    ] {
        assert_eq!(warnings(V1_17, &document), [""; 0], "{document}");
    }
}

#[test]
fn only_a_generating_policys_literals_may_mix_types() {
    let variables = r#"variables: [{name: a, expression: "[{'kind': 'A', 'metadata': {}}, 1]"}]"#;
    assert_eq!(
        outcome(V1_17, &[&policy("GeneratingPolicy", variables)], CONFIG_MAP),
        "Pass"
    );
    assert!(
        refusal(&policy("ValidatingPolicy", variables))
            .message
            .starts_with("expected type")
    );
}
