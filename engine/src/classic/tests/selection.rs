use std::sync::Arc;

use super::{POD, Trial, compile, policy};
use crate::{Document, Lookup, LookupError, Query, User, Value, ValueScope};

struct Namespaces(Option<&'static str>);

impl Lookup for Namespaces {
    fn fetch(&self, _: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let labels = self
            .0
            .ok_or_else(|| LookupError::Unavailable("forbidden".into()))?;
        Ok(Arc::new(
            Document::from_yaml(&format!("metadata: {{labels: {labels}}}")).unwrap(),
        ))
    }
}

fn applies(trial: &Trial<'_>, selection: &str) -> bool {
    trial
        .run(
            &[&policy(&format!("{selection}, validate: {{deny: {{}}}}"))],
            POD,
        )
        .starts_with("Fail")
}

#[test]
fn each_part_of_a_filter_narrows_the_match() {
    let trial = Trial {
        lookup: &Namespaces(Some("{tier: prod}")),
        ..Trial::default()
    };
    for (matching, other) in [
        ("kinds: [v1/Pod]", "kinds: [apps/v1/Pod]"),
        ("kinds: ['*']", "kinds: [Pod/exec]"),
        ("names: [x, 'w?b']", "name: we"),
        ("namespaces: ['sh*']", "namespaces: [default]"),
        ("operations: [CREATE]", "operations: [UPDATE, DELETE]"),
        (
            "selector: {matchLabels: {'a*': '?*'}}",
            "selector: {matchExpressions: [{key: app, operator: DoesNotExist}]}",
        ),
        (
            "namespaceSelector: {matchLabels: {tier: prod}}",
            "namespaceSelector: {matchLabels: {tier: test}}",
        ),
        (
            "kinds: [Pod, ''], annotations: {}",
            "annotations: {'*': '*'}",
        ),
    ] {
        assert!(
            applies(&trial, &format!("match: {{resources: {{{matching}}}}}")),
            "{matching}"
        );
        assert!(
            !applies(&trial, &format!("match: {{resources: {{{other}}}}}")),
            "{other}"
        );
        let both = format!("[{{resources: {{{matching}}}}}, {{resources: {{{other}}}}}]");
        assert!(applies(
            &trial,
            &format!("match: {{any: {both}}}, exclude: {{all: {both}}}")
        ));
        assert!(
            !applies(&trial, &format!("match: {{all: {both}}}"))
                && !applies(&trial, &format!("exclude: {{any: {both}}}"))
        );
    }
}

#[test]
fn an_empty_list_excludes_nothing_and_an_empty_selector_everything() {
    let applies = |field| {
        applies(
            &Trial::default(),
            &format!("exclude: {{any: [{{resources: {{{field}}}}}]}}"),
        )
    };
    for field in [
        "namespaces: []",
        "kinds: []",
        "names: []",
        "operations: []",
        "annotations: {}",
    ] {
        assert!(applies(field), "{field}");
    }
    assert!(!applies("selector: {}") && !applies("namespaceSelector: {}"));
}

#[test]
fn a_policy_without_a_namespace_keeps_to_default() {
    let policy = policy("validate: {deny: {}}").replace("ClusterPolicy", "Policy");
    assert_eq!(Trial::default().run(&[&policy], POD), "");
    assert!(
        Trial::default()
            .run(&[&policy], &POD.replace("shop", "default"))
            .starts_with("Fail")
    );
}

#[test]
fn a_supplied_connect_is_matched_as_a_create() {
    let mut trial = Trial::default();
    trial.inputs.set(
        ValueScope::Global,
        "request.operation",
        Value::Str("CONNECT"),
    );
    assert!(!applies(
        &trial,
        "match: {resources: {operations: [CONNECT]}}"
    ));
    let connects =
        "preconditions: [{key: '{{request.operation}}', operator: Equals, value: CONNECT}]";
    assert!(applies(
        &trial,
        &format!("match: {{resources: {{operations: [CREATE]}}}}, {connects}")
    ));
}

#[test]
fn without_a_user_subjects_neither_narrow_a_match_nor_exclude() {
    let filter = "{resources: {kinds: [Pod]}, subjects: [{kind: ServiceAccount, namespace: ci, name: 'build*'}]}";
    let selections = [format!("match: {filter}"), format!("exclude: {filter}")];
    let mut trial = Trial::default();
    assert_eq!(
        selections
            .each_ref()
            .map(|selection| applies(&trial, selection)),
        [true, true]
    );
    for (username, expected) in [
        ("system:serviceaccount:ci:builder", [true, false]),
        ("someone", [false, true]),
        ("", [true, true]),
    ] {
        trial.inputs.set_user(User {
            username: username.into(),
            ..User::default()
        });
        assert_eq!(
            selections
                .each_ref()
                .map(|selection| applies(&trial, selection)),
            expected
        );
    }
}

#[test]
fn unreadable_namespace_labels_leave_the_rule_unchecked() {
    let rule =
        "exclude: {resources: {namespaceSelector: {matchLabels: {a: b}}}}, validate: {deny: {}}";
    assert_eq!(
        Trial {
            lookup: &Namespaces(None),
            ..Trial::default()
        }
        .run(&[&policy(rule)], POD),
        "Unchecked: forbidden"
    );
}

#[test]
fn autogen_moves_patterns_and_variables_to_the_pod_template() {
    let rule = policy(
        "validate: {message: '{{request.object.metadata.name}}', pattern: {spec: {hostPID: false}}}",
    );
    let job = "{apiVersion: batch/v1, kind: CronJob,
        spec: {jobTemplate: {spec: {template: {metadata: {name: inner}, spec: {hostPID: true}}}}}}";
    assert_eq!(
        Trial::default().run(&[&rule], job),
        "Fail: validation error: inner. rule autogen-cronjob-r failed at path /spec/jobTemplate/spec/template/spec/hostPID/"
    );
}

#[test]
fn autogen_follows_the_annotation_and_stops_at_names_and_selectors() {
    let names = |policy: &str| {
        compile(&[policy])
            .unwrap()
            .rules()
            .iter()
            .map(|rule| rule.name.clone())
            .collect::<Vec<_>>()
            .join(" ")
    };
    let plain = policy("validate: {deny: {}}");
    let annotated = |value| {
        plain.replace(
            "name: p",
            &format!(
                "name: p, annotations: {{pod-policies.kyverno.io/autogen-controllers: {value}}}"
            ),
        )
    };
    assert_eq!(names(&plain), "r autogen-r autogen-cronjob-r");
    assert_eq!(names(&annotated("Job")), "r autogen-r");
    assert_eq!(names(&annotated("none")), "r");
    for description in [
        "kinds: [Pod], names: [a]",
        "kinds: [Pod], selector: {}",
        "kinds: [Pod, Service]",
        "kinds: [v1/Pod]",
    ] {
        assert_eq!(names(&plain.replace("kinds: [Pod]", description)), "r");
    }
}
