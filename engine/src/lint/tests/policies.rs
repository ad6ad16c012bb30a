use super::*;

#[test]
fn what_kyverno_refuses_is_an_error_and_nothing_else_is() {
    for line in include_str!("admission.txt")
        .lines()
        .filter(|line| !line.starts_with('#'))
    {
        let [kind, expected, spec] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}");
        };
        let mut found = check(&format!(
            "{{apiVersion: kyverno.io/v1, kind: {kind}, metadata: {{name: p, namespace: default}}, spec: {spec}}}"
        ));
        found.retain(|it| it.code.level() == Level::Error);
        let first = found.first().map_or("-", |it| it.code.name());
        assert_eq!(first, expected, "{line}: {found:?}");
    }
}

#[test]
fn every_error_of_a_policy_is_found_at_once() {
    let policy = classic(&[
        "match: {any: [{resources: {kidns: [Pod]}}]}, validate: {failureAction: Enfroce, message: 5,
          deny: {conditions: [{key: '{{ a. }}', operator: Equals, value: a}, {key: a, operator: Has, value: a}]}}",
        "match: {any: [{resources: {kinds: [Pod]}}]}",
        "match: {any: [{resources: {kinds: [Pod]}}]}, validaet: {message: '{{ b. }}', pattern: {sepc: {}}}",
    ]);
    let mut paths: Vec<_> = errors(&policy)
        .iter()
        .map(|it| it.split(':').next().unwrap().to_owned())
        .collect();
    paths.sort();
    assert_eq!(
        paths,
        [
            "spec.rules[0].match.any[0].resources.kidns",
            "spec.rules[0].validate.deny.conditions[0].key",
            "spec.rules[0].validate.deny.conditions[1].operator",
            "spec.rules[0].validate.failureAction",
            "spec.rules[0].validate.message",
            "spec.rules[1]",
            "spec.rules[2].validaet",
            "spec.rules[2].validaet.message",
            "spec.rules[2].validaet.pattern.sepc",
        ]
    );
}

#[test]
fn a_faulty_variable_does_not_fault_what_uses_it() {
    let spec = "variables: [{name: a, expression: '1 +'}],
        validations: [{expression: variables.a}, {expression: variables.b}, {expression: '1'}]";
    let found = check(&cel_for("pods", spec));
    let paths: Vec<_> = found.iter().map(|it| it.path.to_string()).collect();
    let expected = ["variables[0]", "validations[1]", "validations[2]"];
    assert_eq!(
        paths,
        expected.map(|item| format!("spec.{item}.expression"))
    );
}

#[test]
fn a_rule_that_can_never_match_gets_a_warning() {
    let body = "validate: {pattern: {metadata: {name: a}}}";
    for selection in [
        "match: {any: [{resources: {kinds: [Deploymnet]}}]}",
        "match: {any: [{resources: {kinds: [services]}}]}",
        "match: {any: [{resources: {kinds: [batch/v1/Deployment]}}]}",
        "match: {any: [{resources: {kinds: [Node], namespaces: [a]}}]}",
        "match: {all: [{resources: {kinds: [Role]}}, {resources: {kinds: [Secret]}}]}",
        "match: {any: [{resources: {kinds: [Secret], namespaces: [a]}}]}, exclude: {any: [{resources: {namespaces: [a, b]}}]}",
        "match: {any: [{resources: {kinds: [Secret]}}]}, preconditions: {any: []}",
    ] {
        assert_eq!(
            codes(&classic(&[&format!("{selection}, {body}")])),
            "never-matches",
            "{selection}"
        );
    }
    for selection in [
        "match: {any: [{resources: {kinds: [Certificate, policy/v1beta1/PodDisruptionBudget]}}]}",
        "match: {any: [{resources: {kinds: [Secret]}}]}, exclude: {any: [{resources: {namespaces: [a]}}]}",
    ] {
        assert_eq!(
            codes(&classic(&[&format!("{selection}, {body}")])),
            "",
            "{selection}"
        );
    }
    let spec = "validations: [{expression: 'true'}]";
    for (resources, expected) in [
        ("Pod", "never-matches"),
        ("jobs", "never-matches"),
        ("secrets, deployments", ""),
    ] {
        assert_eq!(codes(&cel_for(resources, spec)), expected, "{resources}");
    }
}

#[test]
fn what_a_pod_policy_leaves_out_gets_a_warning() {
    let pattern =
        |spec: &str| classic(&[&format!("{PODS}, validate: {{pattern: {{spec: {spec}}}}}")]);
    assert_eq!(
        codes(&pattern("{containers: [{image: a}]}")),
        "init-containers"
    );
    assert_eq!(
        codes(&pattern(
            "{containers: [{image: a}], =(initContainers): [{image: a}]}"
        )),
        ""
    );
    assert_eq!(
        codes(&pattern(
            "{containers: [{livenessProbe: {periodSeconds: '>0'}}]}"
        )),
        ""
    );
    assert_eq!(
        codes(&cel("object.spec.containers.all(c, c.image != '')")),
        "init-containers"
    );

    let by_label = "match: {any: [{resources: {kinds: [Secret], selector: {matchLabels: {a: b}}}}]}, validate: {deny: {}}";
    assert_eq!(
        codes(&classic(&[
            &format!("{PODS}, validate: {{deny: {{}}}}"),
            by_label
        ])),
        "no-autogen"
    );
    assert_eq!(
        codes(&cel_for(
            "pods, secrets",
            "validations: [{expression: 'true'}]"
        )),
        "no-autogen"
    );
}

#[test]
fn oddities_that_hide_a_violation_get_a_warning() {
    for (expression, expected) in [
        (
            "object.?spec.?hostPID.orValue(false) == false",
            "autogen-rewrite",
        ),
        ("!object.metadata.name.startsWith('a')", "autogen-rewrite"),
        ("object.metadata.namespace != 'a'", ""),
        ("oldObject == null", "oddity"),
    ] {
        assert_eq!(codes(&cel(expression)), expected, "{expression}");
    }
    let services = "match: {any: [{resources: {kinds: [Service]}}]}";
    let deny =
        |key: &str| format!("deny: {{conditions: [{{key: '{key}', operator: Equals, value: a}}]}}");
    for (check, expected) in [
        (
            "pattern: {spec: {ports: [{port: '!80*'}]}}".to_owned(),
            "oddity",
        ),
        ("pattern: {spec: {ports: [{port: '?*'}]}}".to_owned(), ""),
        (
            deny("x-{{ request.object.metadata.annotations.a }}"),
            "resubstitution",
        ),
        (deny("{{ request.object.metadata.annotations.a }}"), ""),
    ] {
        let rule = format!("{services}, validate: {{{check}}}");
        assert_eq!(codes(&classic(&[&rule])), expected, "{check}");
    }
}

#[test]
fn an_annotation_silences_its_codes_and_no_others() {
    let policy = cel("object.spec.hostPID && has(object.sepc)");
    assert_eq!(codes(&policy), "unguarded-field unknown-field");
    let with = |codes: &str| {
        policy.replace(
            "{name: p}",
            &format!("{{name: p, annotations: {{kyverno-rs/lint-ignore: '{codes}'}}}}"),
        )
    };
    assert_eq!(codes(&with("unknown-field")), "unguarded-field");
    assert_eq!(codes(&with("unknown-field, unguarded-field")), "");
    assert_eq!(
        codes(&with("unknown-field, unguarded-feild")),
        "ignored-field unguarded-field"
    );
}

#[test]
fn a_policy_with_any_field_damaged_is_checked_without_a_panic() {
    use crate::policy::Node;
    use crate::{Arena, Value};

    let rule = format!(
        "{PODS}, context: [{{name: a, variable: {{jmesPath: request.object}}}}], validate: {{foreach: [
          {{list: a.spec.containers, deny: {{conditions: {{any: [{{key: é, operator: In, value: [1]}}]}}}}}}]}}"
    );
    let linter = Linter::new(Compat::default());
    for policy in [classic(&[&rule]), cel("has(object.spec.os)")].map(|it| document(&it)) {
        let arena = Arena::new();
        let warnings = Default::default();
        for field in Node::root(policy.value(), &warnings).descendants() {
            for damage in [
                Value::Null,
                Value::Int(1),
                Value::Str("{{é"),
                Value::List(&[Value::Null]),
            ] {
                let damaged =
                    crate::lint::compile::edit(&arena, policy.value(), &field.path().0, &|_| {
                        damage
                    });
                let compiles = crate::PolicySet::builder().add(damaged).is_ok();
                let has_error = linter
                    .check(damaged)
                    .iter()
                    .any(|it| it.code.level() == Level::Error);
                assert!(compiles || has_error, "{damaged}");
            }
        }
    }
}
