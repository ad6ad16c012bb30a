use super::*;
use crate::{Action, Outcome};

fn judge(spec: &str) -> String {
    Bench::new(&[&policy("ValidatingPolicy", spec)]).judge(CONFIG_MAP)
}

fn exception(name: &str, spec: &str) -> String {
    let spec = format!("policyRefs: [{{kind: ValidatingPolicy, name: p}}], {spec}");
    document("PolicyException", &spec).replacen("name: p", &format!("name: {name}"), 1)
}

#[test]
fn the_first_validation_that_does_not_hold_decides() {
    for (validations, expected) in [
        ("{expression: 'true'}", "Pass [] success"),
        (
            "{expression: 'true'}, {expression: 'false'}",
            "Fail [] CEL expression validation failed at index 1",
        ),
        (
            "{expression: 'false', message: one}, {expression: 'object.nope == 1'}",
            "Fail [] one",
        ),
        (
            "{expression: 'object.nope == 1'}, {expression: 'false'}",
            "Error [evaluation] failed to load context: no such key: nope",
        ),
        (
            "{expression: 'false', message: m, messageExpression: '\"k=\" + object.data.k'}",
            "Fail [] k=v",
        ),
        (
            "{expression: 'false', messageExpression: 'string(object.nope)'}",
            "Fail [] failed to evaluate message expression: no such key: nope",
        ),
    ] {
        assert_eq!(judge(&format!("validations: [{validations}]")), expected);
    }
}

#[test]
fn a_false_condition_outranks_an_error_in_another() {
    let broken = "{name: a, expression: 'object.nope == 1'}";
    let unmet = "{name: b, expression: 'false'}";
    assert_eq!(
        judge(&format!("matchConditions: [{broken}, {unmet}]")),
        "Skip [] skip"
    );
    assert_eq!(
        judge(&format!(
            "matchConditions: [{broken}], failurePolicy: Ignore"
        )),
        "Skip [] skip"
    );
    assert_eq!(
        judge(&format!("matchConditions: [{broken}]")),
        "Error [evaluation] failed to load context: no such key: nope"
    );
}

#[test]
fn variables_are_lazy() {
    let variables = "variables: [{name: broken, expression: object.nope}, {name: k, expression: object.data.k}]";
    assert_eq!(
        judge(&format!(
            "{variables}, validations: [{{expression: 'variables.k == \"v\"'}}]"
        )),
        "Pass [] success"
    );
}

#[test]
fn the_request_is_a_create() {
    let facts = "[request.operation, request.name, request.namespace, request.kind.kind, request.resource.resource].join(\" \")";
    let spec = format!(
        "validations: [{{expression: 'has(oldObject.data)', messageExpression: '{facts}'}}]"
    );
    assert_eq!(judge(&spec), "Fail [] CREATE a shop ConfigMap configmaps");
}

#[test]
fn a_failure_carries_its_action_annotations_and_every_violation() {
    let spec = "validationActions: [Audit, Warn],
        validations: [{expression: 'false', message: one}, {expression: 'true'}, {expression: 'false', message: two}],
        auditAnnotations: [{key: k, valueExpression: string(object.data.k)}, {key: empty, valueExpression: '\"\"'}]";
    let bench = Bench {
        all_violations: true,
        ..Bench::new(&[&policy("ValidatingPolicy", spec)])
    };
    bench.inspect(CONFIG_MAP, |evaluation| {
        let verdict = evaluation.verdicts[0];
        assert_eq!(
            (verdict.message, verdict.action, verdict.properties),
            (
                "one",
                Action::Audit,
                &[("k", "v"), ("cel.validationIndex", "0")][..]
            )
        );
        assert_eq!(
            verdict
                .violations
                .iter()
                .map(|violation| violation.expected)
                .collect::<Vec<_>>(),
            ["one", "two"]
        );
    });
    let denying = Bench::new(&[&policy("ValidatingPolicy", &spec.replace("Warn", "Deny"))]);
    assert_eq!(
        denying.inspect(CONFIG_MAP, |evaluation| evaluation.verdicts[0].action),
        Action::Enforce
    );
}

#[test]
fn an_unscored_policy_warns() {
    let unscored = "name: p, annotations: {policies.kyverno.io/scored: 'false'}";
    let policy = policy("ValidatingPolicy", "validations: [{expression: 'false'}]")
        .replace("name: p", unscored);
    assert_eq!(
        Bench::new(&[&policy]).inspect(CONFIG_MAP, |evaluation| evaluation.verdicts[0].outcome),
        Outcome::Warn
    );
}

#[test]
fn only_json_policies_judge_json() {
    let validations = "validations: [{expression: 'object.size < 3', message: too big}]";
    let for_json = document(
        "ValidatingPolicy",
        &format!("evaluation: {{mode: JSON}}, {validations}"),
    );
    let bench = Bench::new(&[&for_json, &policy("ValidatingPolicy", validations)]);
    assert_eq!(
        bench.in_mode(Mode::Json).judge("{size: 5}"),
        "Fail [] too big"
    );
}

#[test]
fn exceptions_exempt_what_they_match() {
    let failing = policy(
        "ValidatingPolicy",
        "validations: [{expression: 'false', message: bad}]",
    );
    let judge =
        |exceptions: &[&str]| Bench::new(&[exceptions, &[&failing]].concat()).judge(CONFIG_MAP);
    let skipping = exception("e", "");
    let passing = exception("f", "reportResult: pass");
    assert_eq!(
        judge(&[&skipping, &passing]),
        "Skip [exception] rule is skipped due to policy exception: e, f"
    );
    let foremost = passing.replace(
        "name: f",
        "name: f, namespace: ops, labels: {polex.kyverno.io/priority: '5'}",
    );
    assert_eq!(
        judge(&[&skipping, &foremost]),
        "Pass [exception] rule is passed due to policy exception: e, ops/f"
    );
    assert_eq!(
        judge(&[&exception(
            "e",
            "matchConditions: [{name: c, expression: 'request.name == \"b\"'}]"
        )]),
        "Fail [] bad"
    );
    assert_eq!(
        judge(&[&skipping.replace("kind: ValidatingPolicy", "kind: MutatingPolicy")]),
        "Fail [] bad"
    );
}

#[test]
fn an_exception_for_some_values_leaves_the_policy_to_judge() {
    let listing = "'(exceptions.allowedImages + exceptions.allowedValues).join(\" \")'";
    let policy = policy(
        "ValidatingPolicy",
        &format!("validations: [{{expression: 'false', messageExpression: {listing}}}]"),
    );
    let bench = Bench::new(&[
        &policy,
        &exception("e", "images: [nginx]"),
        &exception("f", "allowedValues: [one, two]"),
    ]);
    assert_eq!(bench.judge(CONFIG_MAP), "Fail [] nginx one two");
}

#[test]
fn a_faulty_policy_is_refused_with_its_field() {
    for (spec, path) in [
        (
            "validations: [{expression: 'true'}, {expression: '1 +'}]",
            "spec.validations[1].expression",
        ),
        (
            "validations: [{expression: '1 + 1'}]",
            "spec.validations[0].expression",
        ),
        (
            "validations: [{message: m}]",
            "spec.validations[0].expression",
        ),
        ("validatons: []", "spec.validatons"),
        (
            "variables: [{name: a, expression: variables.b}]",
            "spec.variables[0].expression",
        ),
        ("validationActions: [Enforce]", "spec.validationActions[0]"),
    ] {
        assert_eq!(
            refusal(&policy("ValidatingPolicy", spec)).path.to_string(),
            path
        );
    }
}
