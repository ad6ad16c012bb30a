use super::*;
use crate::Action;

const WITH_PARAMS: &str = "paramKind: {apiVersion: v1, kind: Secret}";
const LIMITS: [&str; 2] = [
    "{kind: Secret, metadata: {name: strict, namespace: shop}, data: {k: other}}",
    "{kind: Secret, metadata: {name: loose, namespace: shop}, data: {k: v}}",
];

fn binding(spec: &str) -> String {
    document(
        "ValidatingAdmissionPolicyBinding",
        &format!("policyName: p, {spec}"),
    )
}

#[test]
fn messages_are_worded_as_kubernetes_words_them() {
    for (spec, expected) in [
        ("validations: [{expression: 'true'}]", "Pass [p] "),
        (
            "validations: [{expression: ' 1 == 2 '}]",
            "Fail [p] failed expression: 1 == 2",
        ),
        (
            "validations: [{expression: 'false', message: m, messageExpression: '\" made \"'}]",
            "Fail [p] made",
        ),
        (
            "validations: [{expression: 'false', message: m, messageExpression: '\"a\\nb\"'}]",
            "Fail [p] m",
        ),
        (
            "validations: [{expression: 'false', message: m, messageExpression: string(object.nope)}]",
            "Fail [p] m",
        ),
        (
            "validations: [{expression: object.nope == 1}]",
            "Error [p] expression 'object.nope == 1' resulted in error: no such key: nope",
        ),
        (
            "matchConditions: [{name: c, expression: 'namespaceObject != null'}]",
            "Skip [p] match conditions aren't met",
        ),
        (
            "validations: [{expression: 'oldObject == null && namespaceObject.metadata.name == \"shop\"'}]",
            "Pass [p] ",
        ),
    ] {
        assert_eq!(
            Bench::new(&[&policy("ValidatingAdmissionPolicy", spec)]).judge(CONFIG_MAP),
            expected
        );
    }
}

#[test]
fn a_binding_narrows_the_policy_and_sets_its_action() {
    let failing = policy(
        "ValidatingAdmissionPolicy",
        "validations: [{expression: 'false'}]",
    );
    let bound = |tier: &str| {
        let spec = format!(
            "validationActions: [Audit], matchResources: {{objectSelector: {{matchLabels: {{tier: {tier}}}}}}}"
        );
        Bench::new(&[&binding(&spec), &failing])
    };
    assert_eq!(bound("db").judge(CONFIG_MAP), "");
    bound("web").inspect(CONFIG_MAP, |evaluation| {
        assert_eq!(evaluation.verdicts[0].action, Action::Audit);
        assert_eq!(evaluation.verdicts[0].properties, [("binding", "p")]);
    });
}

#[test]
fn a_bound_policy_needs_no_operations_but_keeps_to_its_resources() {
    let policy = policy("ValidatingAdmissionPolicy", "").replace("operations: [CREATE],", "");
    assert_eq!(Bench::new(&[&policy]).judge(CONFIG_MAP), "");
    let bound = Bench::new(&[&policy, &binding("")]);
    assert_eq!(
        [bound.judge(CONFIG_MAP), bound.judge(POD)],
        ["Pass [p] ", ""]
    );
    assert!(!bound.policies.rules()[0].admission_only);
}

fn with_params(expression: &str, references: &[&str]) -> Bench {
    let spec =
        format!("{WITH_PARAMS}, validations: [{{expression: '{expression}', message: differs}}]");
    let bindings = references
        .iter()
        .map(|reference| binding(&format!("paramRef: {{{reference}}}")));
    let documents: Vec<_> = bindings
        .chain([policy("ValidatingAdmissionPolicy", &spec)])
        .collect();
    Bench::new(&documents.iter().map(String::as_str).collect::<Vec<_>>()).storing(&LIMITS)
}

#[test]
fn no_passing_binding_or_parameter_hides_a_failing_one() {
    let judge =
        |references| with_params("params.data.k == object.data.k", references).judge(CONFIG_MAP);
    assert_eq!(judge(&["name: loose"]), "Pass [p] ");
    assert_eq!(judge(&["name: strict", "name: loose"]), "Fail [p] differs");
    assert_eq!(judge(&["selector: {}"]), "Fail [p] differs");
}

#[test]
fn a_policy_written_for_kyverno_gets_its_parameters_as_a_list() {
    assert_eq!(
        with_params("size(params.items) == 2", &["selector: {}"]).judge(CONFIG_MAP),
        "Pass [p] "
    );
}

#[test]
fn a_missing_parameter_counts_only_on_a_cluster() {
    let judge = |action: &str, mode| {
        with_params(
            "params == null",
            &[&format!("name: gone, parameterNotFoundAction: {action}")],
        )
        .in_mode(mode)
        .judge(CONFIG_MAP)
    };
    assert_eq!(judge("Deny", Mode::Admission), "Pass [p] ");
    assert_eq!(
        judge("Deny", Mode::Live),
        "Error [p] failed to configure binding: secrets \"gone\" not found"
    );
    assert_eq!(judge("Allow", Mode::Live), "Skip [p] no params found");
}

#[test]
fn a_mutating_policy_runs_for_each_parameter_in_turn() {
    let patch = "'Object{data: {string(params.metadata.name): string(size(object.data))}}'";
    let spec = format!(
        "{WITH_PARAMS}, mutations: [{{patchType: ApplyConfiguration, applyConfiguration: {{expression: {patch}}}}}]"
    );
    let binding = document(
        "MutatingAdmissionPolicyBinding",
        "policyName: p, paramRef: {selector: {}}",
    );
    let bench = Bench::new(&[&policy("MutatingAdmissionPolicy", &spec), &binding]).storing(&LIMITS);
    assert_eq!(
        bench.judge(CONFIG_MAP),
        "Pass [p] mutation is successfully applied"
    );
    assert_eq!(
        bench.mutated(CONFIG_MAP, &["data"]),
        r#"{"k":"v","strict":"1","loose":"2"}"#
    );
}
