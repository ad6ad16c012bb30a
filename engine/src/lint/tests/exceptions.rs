use super::*;
use crate::lint::ExceptionCounter;
use crate::{Arena, Request, ResourceType};

fn classic_exception(policy: &str, rule: &str, metadata: &str, filter: &str) -> String {
    format!(
        "{{apiVersion: kyverno.io/v2, kind: PolicyException,
          metadata: {{name: e, annotations: {{kyverno-rs/lint-ignore: deprecated-type}}, {metadata}}},
          spec: {{exceptions: [{{policyName: {policy}, ruleNames: ['{rule}']}}],
            match: {{any: [{{resources: {{kinds: [Pod], {filter}}}}}]}}}}}}"
    )
}

fn cel_exception(kind: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: PolicyException, metadata: {{name: e}},
          spec: {{policyRefs: [{{kind: {kind}, name: p}}], {spec}}}}}"
    )
}

#[test]
fn what_an_exception_names_must_exist() {
    let mut linter = Linter::new(Compat::default());
    linter.add_peer(document(&classic(&[&format!("{PODS}, validate: {{deny: {{}}}}")])).value());
    linter.add_peer(document(&cel("true")).value());
    linter.set_namespaces(vec!["prod".into()]);
    let condition = |text: &str| format!("matchConditions: [{{name: a, expression: \"{text}\"}}]");
    let vpol = |spec: &str| cel_exception("ValidatingPolicy", spec);
    let with_ttl = |ttl: &str| {
        let metadata = format!(
            "creationTimestamp: '2020-01-01T00:00:00Z', labels: {{cleanup.kyverno.io/ttl: '{ttl}'}}"
        );
        classic_exception("p", "r0", &metadata, "")
    };
    for (exception, expected) in [
        (
            classic_exception("p", "autogen-r0", "namespace: prod", "namespaces: ['pr*']"),
            "",
        ),
        (classic_exception("q", "r0", "", ""), "unknown-policy"),
        (classic_exception("p", "r1", "", ""), "unknown-rule"),
        (
            classic_exception("p", "*", "", "namespaces: [prd]"),
            "unknown-namespace",
        ),
        (
            classic_exception("p", "*", "", "operations: [CREATE]"),
            "oddity",
        ),
        (with_ttl("2h"), "expired-exception"),
        (with_ttl("30d"), "expired-exception"),
        (with_ttl("2021-03-04"), "expired-exception"),
        (with_ttl("2021-03-04T010203Z"), "expired-exception"),
        (with_ttl("2999-03-04"), ""),
        (
            vpol("expiresAt: '2020-01-01T00:00:00Z'"),
            "expired-exception",
        ),
        (cel_exception("MutatingPolicy", ""), "unknown-policy"),
        (
            vpol(&condition("object.metadata.namespace == 'prd'")),
            "unknown-namespace",
        ),
        (
            vpol(&condition("object.metadata.namespace.startsWith('pr')")),
            "",
        ),
        (
            vpol(&condition("has(object.spec.hostPid)")),
            "unknown-field",
        ),
    ] {
        assert_eq!(
            codes_of(&linter.check(document(&exception).value())),
            expected,
            "{exception}"
        );
    }
    assert_eq!(codes(&vpol("")), "no-policies");
}

#[test]
fn only_a_failure_that_goes_away_is_counted() {
    let policies = [
        classic(&[&format!(
            "{PODS}, validate: {{pattern: {{metadata: {{name: good}}}}}}"
        )]),
        cel("object.spec.containers.all(c, c.image in exceptions.allowedImages)"),
    ];
    let exceptions = [
        classic_exception("p", "r0", "", "names: [good]"),
        classic_exception("p", "r0", "", "names: [bad]"),
        cel_exception("ValidatingPolicy", "images: [other]"),
        cel_exception("ValidatingPolicy", "images: [app]"),
    ];
    let policies = policies.map(|it| document(&it));
    let exceptions = exceptions.map(|it| document(&it));
    let counter = ExceptionCounter::new(
        &policies.each_ref().map(Document::value),
        &exceptions.each_ref().map(Document::value),
        Compat::default(),
    );
    let pods = ResourceType::guess("v1", "Pod");
    for (name, expected) in [("good", vec![3]), ("bad", vec![1, 3])] {
        let pod = document(&format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{containers: [{{image: app}}]}}}}"
        ));
        let arena = Arena::new();
        assert_eq!(
            counter
                .count(&arena, Request::new(pod.value(), &pods))
                .unwrap(),
            expected
        );
    }
}
