//! Generate rules and cleanup policies.

use super::store::Store;
use super::{POD, Trial, judge, policy};
use crate::patch::without;
use crate::{Arena, Document, Effect, LookupError, Verdict, go};

/// The verdict, then each generated object without its labels.
fn show(verdict: &Verdict<'_>) -> String {
    let arena = Arena::new();
    let objects = verdict.effects.iter().map(|effect| match *effect {
        Effect::Generate(object) => {
            let metadata = without(&arena, object.at(&["metadata"]), "labels");
            format!(
                " {} {}",
                go::json::to_string(metadata),
                object.at(&["data"])
            )
            .replace('"', "")
        }
        other => format!(" {other:?}"),
    });
    format!(
        "{:?} [{}]{}",
        verdict.outcome,
        verdict.message,
        objects.collect::<String>()
    )
}

fn generate(fields: &str) -> String {
    let rule = policy(&format!("generate: {{{fields}}}"));
    Trial {
        show,
        lookup: &Store(None),
        ..Trial::default()
    }
    .run(&[&rule], POD)
}

const COPY: &str =
    "apiVersion: v1, kind: ConfigMap, name: copy, namespace: '{{request.namespace}}'";

#[test]
fn data_is_named_and_labelled() {
    let data = "{metadata: {name: ignored, labels: {own: x}}, data: {pod: '{{request.object.metadata.name}}', none: {}}}";
    let show = |verdict: &Verdict<'_>| match verdict.effects {
        [Effect::Generate(object)] => object.to_string(),
        _ => String::new(),
    };
    let found = Trial {
        show,
        ..Trial::default()
    }
    .run(
        &[&policy(&format!("generate: {{{COPY}, data: {data}}}"))],
        POD,
    );
    let expected = "{apiVersion: v1, kind: ConfigMap, data: {pod: web, none: {}}, metadata: {name: copy, namespace: shop,
        labels: {own: x, app.kubernetes.io/managed-by: kyverno, ~policy-name: p, ~policy-namespace: '', ~rule-name: r,
            ~trigger-group: '', ~trigger-version: v1, ~trigger-kind: Pod, ~trigger-namespace: shop, ~trigger-uid: ''}}}";
    let expected = Document::from_yaml(&expected.replace('~', "generate.kyverno.io/")).unwrap();
    assert!(
        Document::from_yaml(&found).unwrap().value() == expected.value(),
        "{found}"
    );
}

#[test]
fn a_clone_loses_what_ties_it_to_its_source() {
    let source = "clone: {namespace: base, name: one}";
    assert_eq!(
        generate(&format!("{COPY}, {source}")),
        "Pass [] {name:copy,namespace:shop} {k:c}"
    );
    assert_eq!(
        generate(&format!("{COPY}, namespace: base, {source}")),
        "Pass [] {name:copy,namespace:base,ownerReferences:[{name:o}]} {k:c}"
    );
    assert_eq!(
        generate(&format!("{COPY}, namespace: base, name: one, {source}")),
        "Pass []"
    );
    assert_eq!(
        generate(
            "namespace: new, cloneList: {namespace: shop, kinds: [v1/ConfigMap], selector: {matchLabels: {app: web}}}"
        ),
        "Pass [] {name:one,namespace:new} {k:a}"
    );
}

#[test]
fn foreach_generates_for_each_element_that_its_preconditions_admit() {
    let each = "list: '`[1, null, 2, 3]`', preconditions: [{key: '{{element}}', operator: NotEquals, value: 2}],
        apiVersion: v1, kind: ConfigMap, name: 'c{{element}}', data: {data: {at: '{{elementIndex}}'}}";
    assert_eq!(
        generate(&format!("foreach: [{{{each}}}]")),
        "Pass [] {name:c1} {at:0} {name:c3} {at:3}"
    );
}

#[test]
fn a_rule_that_cannot_generate_passes_and_says_why_unless_the_cluster_did_not_answer() {
    let clone = format!("{COPY}, clone: {{namespace: base, name: none}}");
    assert_eq!(generate(&clone), "Pass [failed to generate: not found]");
    assert!(
        generate(&format!("{COPY}, data: {{a: '{{{{nope}}}}'}}"))
            .starts_with("Pass [failed to generate: failed to resolve nope")
    );
    let rule = format!("generate: {{{clone}}}");
    assert_eq!(judge(&rule, POD), "Pass: ");
    let forbidden = Store(Some(LookupError::Unavailable("forbidden".into())));
    assert_eq!(
        Trial {
            lookup: &forbidden,
            ..Trial::default()
        }
        .run(&[&policy(&rule)], POD),
        "Unchecked: forbidden"
    );
}

#[test]
fn preconditions_and_exceptions_stop_a_rule_from_acting() {
    let trial = Trial {
        show,
        ..Trial::default()
    };
    let generation = format!("generate: {{{COPY}}}");
    let unmet = policy(&format!(
        "preconditions: [{{key: 1, operator: Equals, value: 2}}], {generation}"
    ));
    assert_eq!(trial.run(&[&unmet], POD), "Skip []");
    let exception = "{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e},
        spec: {match: {any: [{resources: {kinds: [Pod]}}]}, exceptions: [{policyName: p, ruleNames: [r]}]}}";
    for body in [generation.as_str(), "mutate: {patchStrategicMerge: {a: 1}}"] {
        assert_eq!(
            trial.run(&[&policy(body), exception], POD),
            "Skip [rule is skipped due to policy exceptionse]"
        );
    }
}

#[test]
fn a_cleanup_policy_says_what_it_would_delete() {
    let condition = |app| {
        format!(
            "context: [{{name: app, variable: {{jmesPath: target.metadata.labels.app}}}}],
        conditions: {{all: [{{key: '{{{{app}}}}', operator: Equals, value: {app}}}]}}"
        )
    };
    for (kind, namespace, fields, expected) in [
        (
            "ClusterCleanupPolicy",
            "",
            condition("web"),
            "Pass [resource matched] Delete",
        ),
        (
            "ClusterCleanupPolicy",
            "",
            condition("db"),
            "Skip [conditions not met]",
        ),
        (
            "ClusterCleanupPolicy",
            "",
            "exclude: {any: [{resources: {names: [web]}}]}".into(),
            "",
        ),
        (
            "CleanupPolicy",
            "shop",
            String::new(),
            "Pass [resource matched] Delete",
        ),
        ("CleanupPolicy", "base", String::new(), ""),
    ] {
        let cleanup = format!(
            "{{apiVersion: kyverno.io/v2, kind: {kind}, metadata: {{name: c, namespace: '{namespace}'}},
                spec: {{schedule: '* * * * *', match: {{any: [{{resources: {{kinds: [Pod]}}}}]}}, {fields}}}}}"
        );
        assert_eq!(
            Trial {
                show,
                ..Trial::default()
            }
            .run(&[&cleanup], POD),
            expected,
            "{cleanup}"
        );
    }
}
