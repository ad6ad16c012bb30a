use super::*;
use crate::{Effect, ValueScope};

#[test]
fn a_generating_policy_places_data_and_clones() {
    let data = r#"{"kind": dyn("Role"), "metadata": dyn({"name": "made"})}"#;
    let spec = format!(
        r#"generate: [{{expression: 'generator.Apply("x", [{data}])'}},
        {{expression: 'generator.Apply(object.data.k, [resource.List("v1", "secrets", "ops")])'}}]"#
    );
    let source = "{kind: Secret, metadata: {name: pull, namespace: ops, uid: u}}";
    let bench = Bench::new(&[&policy("GeneratingPolicy", &spec)])
        .storing(&[source])
        .in_mode(Mode::Live);
    assert_eq!(
        bench.judge(CONFIG_MAP),
        "Pass [p] policy evaluated successfully"
    );
    bench.inspect(CONFIG_MAP, |evaluation| {
        let [Effect::Generate(made), Effect::Generate(cloned)] = evaluation.verdicts[0].effects
        else {
            panic!("{evaluation:?}")
        };
        assert_eq!(
            *made,
            yaml("{kind: Role, metadata: {name: made, namespace: x}}").value()
        );
        assert_eq!(
            *cloned,
            yaml("{kind: Secret, metadata: {name: pull, namespace: v}}").value()
        );
    });
}

#[test]
fn a_deleting_policy_says_what_it_would_delete() {
    let deleting = |value: &str| {
        let spec = format!(
            "schedule: '0 1 * * *', conditions: [{{name: c, expression: 'object.data.k == \"{value}\"'}}]"
        );
        Bench::new(&[&policy("DeletingPolicy", &spec).replace("operations: [CREATE],", "")])
    };
    assert_eq!(deleting("v").judge(CONFIG_MAP), "Pass [p] resource matched");
    assert!(deleting("v").inspect(CONFIG_MAP, |evaluation| matches!(
        evaluation.verdicts[0].effects,
        [Effect::Delete]
    )));
    assert_eq!(
        deleting("w").judge(CONFIG_MAP),
        "Fail [p] resource did not match"
    );
    assert_eq!(
        deleting("w").in_mode(Mode::Live).judge(CONFIG_MAP),
        "Skip [p] resource did not match"
    );
    assert_eq!(deleting("v").in_mode(Mode::Live).judge(POD), "");
    assert_eq!(
        deleting("v").in_mode(Mode::Json).judge("{data: {k: v}}"),
        "Pass [p] json matched"
    );
    assert_eq!(
        deleting("v").in_mode(Mode::Json).judge("{data: {}}"),
        "Error [p] no such key: k"
    );
}

#[test]
fn a_missing_image_is_an_error_and_an_unknown_one_is_unchecked() {
    let spec = format!(
        "{ON_PODS}, validations: [{{expression: 'verifyImageSignatures(images.containers[0], []) > 0'}}]"
    );
    let mut bench = Bench::new(&[&document("ImageValidatingPolicy", &spec)]);
    let deployment = DEPLOYMENT.replace("{name: app}", "{name: app, image: app}");
    assert_eq!(
        bench.judge(&deployment),
        "Error [evaluation] failed to evaluate policy: failed to get imagedata: not found"
    );
    bench.store.unavailable = true;
    assert_eq!(bench.judge(&deployment), "Unchecked [p] forbidden");
    assert_eq!(bench.judge(CONFIG_MAP), "");
}

fn classic(rule: &str) -> Bench {
    let rules = format!(
        "rules: [{{name: r, match: {{any: [{{resources: {{kinds: [ConfigMap]}}}}]}}, {rule}}}]"
    );
    Bench::new(&[&document("ClusterPolicy", &rules).replace("policies.kyverno.io", "kyverno.io")])
}

#[test]
fn a_classic_rule_fails_what_it_cannot_evaluate() {
    for (rule, expected) in [
        (
            "validate: {cel: {expressions: [{expression: 'true'}]}}",
            "Pass [r] Validation rule 'r' passed.",
        ),
        (
            "validate: {message: shared, cel: {expressions: [{expression: 'false'}]}}",
            "Fail [r] shared",
        ),
        (
            "validate: {cel: {expressions: [{expression: object.nope == 1}]}}",
            "Fail [r] expression 'object.nope == 1' resulted in error: no such key: nope",
        ),
        (
            "celPreconditions: [{name: c, expression: 'false'}], validate: {cel: {expressions: [{expression: 'false'}]}}",
            "Skip [r] cel preconditions not met",
        ),
    ] {
        assert_eq!(classic(rule).judge(CONFIG_MAP), expected);
    }
}

#[test]
fn a_classic_rule_sees_the_operation_and_old_object_that_values_give() {
    let change = "'request.operation + oldObject.data.k + object.data.k'";
    let mut bench = classic(&format!(
        "validate: {{cel: {{expressions: [{{expression: 'false', messageExpression: {change}}}]}}}}"
    ));
    bench.inputs.set(
        ValueScope::Global,
        "request.operation",
        Value::Str("UPDATE"),
    );
    bench.inputs.set(
        ValueScope::Global,
        "request.oldObject.data.k",
        Value::Str(" was "),
    );
    assert_eq!(bench.judge(CONFIG_MAP), "Fail [r] UPDATE was v");
}

#[test]
fn a_classic_rule_needs_its_named_parameter() {
    let bench = || {
        classic(
            "validate: {cel: {paramKind: {apiVersion: v1, kind: Secret}, paramRef: {name: s, parameterNotFoundAction: Allow},
            expressions: [{expression: 'false', messageExpression: string(params.type)}]}}",
        )
    };
    assert_eq!(
        bench().judge(CONFIG_MAP),
        "Error [r] error in parameterized resource: secrets \"s\" not found"
    );
    let stored = "{kind: Secret, metadata: {name: s, namespace: shop}, type: Opaque}";
    assert_eq!(
        bench().storing(&[stored]).judge(CONFIG_MAP),
        "Fail [r] Opaque"
    );
}

#[test]
fn a_lookup_that_fails_in_a_message_leaves_the_policy_unchecked() {
    let message = r#"resource.Get("v1", "configmaps", "shop", "help").data.text"#;
    let spec = format!("validations: [{{expression: 'false', messageExpression: '{message}'}}]");
    let mut bench = Bench::new(&[&policy("ValidatingPolicy", &spec)]);
    bench.store.unavailable = true;
    assert_eq!(bench.judge(CONFIG_MAP), "Unchecked [] forbidden");
}
