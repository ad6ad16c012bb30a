use super::{POD, Trial, compile, judge, policy, warnings};
use crate::{Value, ValueScope};

#[test]
fn preconditions_skip_with_the_messages_of_the_conditions_that_failed() {
    let rule = "preconditions: {any: [{key: 1, operator: Equals, value: 2, message: one}, {key: 1, operator: Equals, value: 3, message: two}]},
        validate: {deny: {}}";
    assert_eq!(judge(rule, POD), "Skip: preconditions not met; one; two");
}

#[test]
fn a_written_list_of_whole_numbers_never_equals_a_variable() {
    let pod = "{apiVersion: v1, kind: Pod, spec: {whole: [1, 2], map: {a: 1}, broken: [1.5]}}";
    for (key, value, is_equal, is_warned_of) in [
        ("'{{request.object.spec.whole}}'", "[1, 2]", false, true),
        ("{a: 1}", "'{{request.object.spec.map}}'", false, true),
        ("'{{request.object.spec.broken}}'", "[1.5]", true, false),
        (
            "'{{request.object.spec.whole}}'",
            "'{{request.object.spec.whole}}'",
            true,
            false,
        ),
        ("'{{request.object.spec.whole[0]}}'", "1", true, false),
        ("[1, 2]", "[1, 2]", true, false),
    ] {
        for (operator, holds) in [("Equals", is_equal), ("NotEquals", !is_equal)] {
            let rule = format!(
                "validate: {{deny: {{conditions: [{{key: {key}, operator: {operator}, value: {value}}}]}}}}"
            );
            assert_eq!(judge(&rule, pod).starts_with("Fail"), holds, "{rule}");
            assert_eq!(warnings(&rule).len(), usize::from(is_warned_of), "{rule}");
        }
    }
}

#[test]
fn a_large_number_written_in_a_list_matches_only_a_string() {
    let pod = "{apiVersion: v1, kind: Pod, spec: {large: 1000000, small: 999999, text: '1000000'}}";
    for (field, is_among) in [("large", false), ("small", true), ("text", true)] {
        let condition = format!(
            "{{key: '{{{{request.object.spec.{field}}}}}', operator: AnyIn, value: [999999, 1000000]}}"
        );
        let rule = format!("validate: {{deny: {{conditions: [{condition}]}}}}");
        assert_eq!(judge(&rule, pod).starts_with("Fail"), is_among, "{field}");
        assert_eq!(warnings(&rule).len(), 1);
    }
}

#[test]
fn loops_nest_and_give_no_result_without_elements() {
    let nested = "validate: {message: '{{element0.name}}/{{elementIndex}}', foreach: [{list: request.object.spec.containers,
        foreach: [{list: \"split(element.image, ':')\", deny: {conditions: [{key: '{{element}}', operator: Equals, value: '1'}]}}]}]}";
    assert_eq!(
        judge(nested, POD),
        "Fail: validation failure: validation failure: a/1"
    );
    assert_eq!(
        judge(
            "validate: {foreach: [{list: request.object.spec.volumes, deny: {}}]}",
            POD
        ),
        ""
    );
}

#[test]
fn an_error_in_an_element_is_the_result() {
    let rule = |list| {
        format!(
            "validate: {{foreach: [{{list: '`{list}`', deny: {{conditions: [{{key: '{{{{element.k}}}}', operator: Equals, value: 2}}]}}}}]}}"
        )
    };
    assert!(
        judge(&rule(r#"[{}, {"k": 1}]"#), POD)
            .starts_with("Error: validation failure: failed to check deny")
    );
}

#[test]
fn an_exception_skips_the_rules_and_objects_that_it_names() {
    let exception = |rule, name| {
        format!(
            "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: e, namespace: ops}},
              spec: {{exceptions: [{{policyName: p, ruleNames: ['{rule}']}}], match: {{any: [{{resources: {{names: [{name}]}}}}]}}}}}}"
        )
    };
    let run = |exception: String| {
        Trial::default().run(&[&exception, &policy("validate: {deny: {}}")], POD)
    };
    assert_eq!(
        run(exception("*", "web")),
        "Skip: rule is skipped due to policy exceptionsops/e"
    );
    assert!(
        run(exception("other", "web")).starts_with("Fail")
            && run(exception("r", "db")).starts_with("Fail")
    );
}

#[test]
fn exceptions_count_in_their_order_however_they_name_the_object() {
    let exception = |(name, filters)| {
        format!(
            "{{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {{name: {name}}},
              spec: {{exceptions: [{{policyName: p, ruleNames: [r]}}], match: {{any: [{filters}]}}}}}}"
        )
    };
    let exceptions = [
        ("a", "{resources: {names: ['w?b']}}"),
        ("b", "{resources: {names: [db, web, web]}}"),
        (
            "c",
            "{resources: {names: [db]}}, {resources: {kinds: [Pod]}}",
        ),
        ("d", "{resources: {names: [web], namespaces: [other]}}"),
    ];
    let [a, b, c, d] = exceptions.map(exception);
    for object in [
        POD.to_owned(),
        POD.replace("name: web", "generateName: web"),
    ] {
        let verdict =
            Trial::default().run(&[&a, &b, &c, &d, &policy("validate: {deny: {}}")], &object);
        assert_eq!(
            verdict,
            "Skip: rule is skipped due to policy exceptionsa, b, c"
        );
    }
}

#[test]
fn neither_operations_nor_an_empty_any_narrow_an_exception() {
    let exception =
        "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e}, spec: {
        exceptions: [{policyName: p, ruleNames: [r]}], conditions: {any: []},
        match: {any: [{resources: {kinds: [Pod], operations: [UPDATE]}}]}}}";
    assert!(
        Trial::default()
            .run(&[exception, &policy("validate: {deny: {}}")], POD)
            .starts_with("Skip")
    );
}

#[test]
fn a_condition_outside_a_list_always_holds() {
    assert!(
        judge(
            "validate: {deny: {conditions: {key: a, operator: Equals, value: b}}}",
            POD
        )
        .starts_with("Fail")
    );
}

#[test]
fn overrides_have_no_say_in_whether_an_existing_violation_is_kept() {
    let mut trial = Trial::default();
    trial.inputs.set(
        ValueScope::Global,
        "request.operation",
        Value::Str("UPDATE"),
    );
    for (action, in_shop, expected) in [("Enforce", "Audit", "Skip"), ("Audit", "Enforce", "Fail")]
    {
        let overrides =
            format!("failureActionOverrides: [{{action: {in_shop}, namespaces: [shop]}}]");
        let rule = policy(&format!(
            "validate: {{failureAction: {action}, {overrides}, pattern: {{kind: X}}}}"
        ));
        assert!(trial.run(&[&rule], POD).starts_with(expected), "{action}");
    }
}

#[test]
fn apply_rules_one_stops_at_the_first_rule_that_judges() {
    let second =
        "{name: s, match: {resources: {kinds: [Pod]}}, validate: {message: first, deny: {}}}";
    let two = policy("validate: {message: second, deny: {}}")
        .replace("rules: [", &format!("rules: [{second}, "));
    assert_eq!(
        Trial::default().run(&[&two], POD),
        "Fail: first\nFail: second"
    );
    assert_eq!(
        Trial::default().run(&[&two.replace("spec: {", "spec: {applyRules: One, ")], POD),
        "Fail: first"
    );
}

#[test]
fn an_update_keeps_an_existing_violation_and_a_delete_has_no_object_to_match() {
    let rule = policy("validate: {failureAction: Enforce, pattern: {kind: X}}");
    let mut trial = Trial::default();
    trial.inputs.set(
        ValueScope::Global,
        "request.operation",
        Value::Str("UPDATE"),
    );
    assert_eq!(
        trial.run(&[&rule], POD),
        "Skip: skipping the rule evaluation as pre-existing violations are allowed"
    );
    trial.inputs.set(
        ValueScope::Global,
        "request.operation",
        Value::Str("DELETE"),
    );
    assert_eq!(trial.run(&[&rule], POD), "");
    let deny = policy("validate: {message: 'keep {{request.object.metadata.name}}', deny: {}}");
    assert_eq!(trial.run(&[&deny], POD), "Fail: keep web");
}

#[test]
fn what_we_lack_is_unchecked_and_never_passes() {
    for body in [
        "verifyImages: [{imageReferences: ['*']}]",
        "validate: {manifests: {attestors: [{entries: [{keyless: {roots: r}}]}]}}",
        "validate: {assert: {object: {}}}",
    ] {
        assert!(judge(body, POD).starts_with("Unchecked"), "{body}");
    }
}

#[test]
fn faults_in_a_policy_name_the_field_and_the_remedy() {
    for (fields, expected) in [
        (
            "validate: {patern: {}}",
            "validate.patern: unknown field `patern`; did you mean `pattern`?",
        ),
        (
            "validate: {deny: {conditions: [{key: 1, operator: equals}]}}",
            "did you mean `Equals`?",
        ),
        (
            "validate: {pattern: {}, deny: {}}",
            "`pattern` and `deny` cannot stand together; give each its own rule",
        ),
        (
            "validate: {foreach: [{list: '{{a}}', deny: {}}]}",
            "with them the loop never runs",
        ),
        (
            "match: {resources: {namespaces: [no]}}, validate: {deny: {}}",
            "found a boolean; put it in quotes",
        ),
        (
            "match: {}, validate: {deny: {}}",
            "name some `kinds` under `any[].resources`",
        ),
        (
            "context: []",
            "a rule needs exactly one of validate, mutate, generate and verifyImages",
        ),
    ] {
        let error = compile(&[&policy(fields)]).err().unwrap().to_string();
        assert!(
            error.starts_with("spec.rules[0]") && error.ends_with(expected),
            "{error}"
        );
    }
}

#[test]
fn cel_preconditions_without_cel_get_a_warning() {
    assert_eq!(
        warnings("celPreconditions: [{name: a, expression: 'false'}], validate: {deny: {}}"),
        ["this has no effect without `validate.cel`; use `preconditions`"]
    );
}
