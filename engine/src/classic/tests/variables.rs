use std::sync::{Arc, Mutex};

use super::{POD, Trial, compile, judge, policy};
use crate::{Document, Lookup, LookupError, Query, Value, ValueScope};

fn say(message: &str) -> String {
    format!("validate: {{message: {}, deny: {{}}}}", Value::Str(message))
}

fn annotated(annotations: &str) -> String {
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: web, annotations: {annotations}}}}}")
}

#[test]
fn variables_nest_escape_and_stay_shallow() {
    let pod = annotated("{field: name, again: '{{request.operation}}'}");
    for (message, expected) in [
        (
            "{{request.object.metadata.{{request.object.metadata.annotations.field}}}}!",
            "web!",
        ),
        ("{{request.operation}}{{request.type}}", "CREATECREATE"),
        (r"\{{request.operation}}", "{{request.operation}}"),
        (
            "{{request.object.metadata.annotations.again}} .",
            "CREATE .",
        ),
        (
            "{{request.object.metadata.annotations.again}}",
            "{{request.operation}}",
        ),
        (
            "{{- request.object.metadata.annotations.again}} .",
            "{{request.operation}} .",
        ),
        (
            "= {{ request.object.metadata.{n: name} }}",
            r#"= {"n":"web"}"#,
        ),
        (
            "{{ request.object.metadata }}",
            "the produced message didn't resolve to a string, check your policy definition.",
        ),
    ] {
        assert_eq!(
            judge(&say(message), &pod),
            format!("Fail: {expected}"),
            "{message}"
        );
    }
}

#[test]
fn values_that_name_themselves_leave_the_rule_unchecked() {
    let rule = "validate: {deny: {conditions: [{key: '{{request.object.metadata.annotations.a}} ', operator: Equals, value: x}]}}";
    let own = "{{request.object.metadata.annotations.a}} ";
    assert!(
        judge(rule, &annotated(&format!("{{a: '{own}'}}")))
            .ends_with("nested more than 16 deep at path ")
    );
    assert!(
        judge(rule, &annotated(&format!("{{a: '{}'}}", own.repeat(50))))
            .ends_with("expand to more than 64 MiB")
    );
    // A loop passes over an error in any element but its last, and must not pass over a limit.
    let deny = "{conditions: [{key: '{{element}} ', operator: Equals, value: x}]}";
    let each = format!(
        "validate: {{foreach: [{{list: 'request.object.metadata.annotations.[a, b]', deny: {deny}}}]}}"
    );
    assert!(
        judge(&each, &annotated(&format!("{{a: '{own}', b: fine}}"))).starts_with("Unchecked: ")
    );
}

#[test]
fn text_without_braces_comes_through_whatever_surrounds_it() {
    let mut dice = fastrand::Rng::with_seed(3);
    for _ in 0..300 {
        let mut noise = || {
            (0..dice.usize(1..8))
                .map(|_| ['a', ' ', '}', 'é', '$', '"', '@'][dice.usize(..7)])
                .collect::<String>()
        };
        let before = noise();
        let after = noise();
        let message = format!("{before}{{{{request.object.metadata.name}}}}{after}");
        assert_eq!(
            judge(&say(&message), POD),
            format!("Fail: {before}web{after}")
        );
    }
}

#[test]
fn a_missing_key_is_an_error_but_a_missing_container_is_null() {
    let deny = |key| {
        judge(
            &format!(
                "validate: {{deny: {{conditions: [{{key: '{{{{{key}}}}}', operator: Equals, value: latest}}]}}}}"
            ),
            POD,
        )
    };
    assert!(deny("images.containers.b.tag").starts_with("Fail"));
    assert!(deny("images.containers.other.tag").starts_with("Pass"));
    assert!(deny("images.initContainers.b.tag").starts_with("Pass"));
    assert_eq!(
        deny("images.containers.b.tga"),
        "Error: failed to check deny conditions: failed to substitute variables in condition key: \
         failed to resolve images.containers.b.tga at path : JMESPath query failed: Unknown key \"tga\" in path"
    );
}

#[test]
fn context_variables_build_on_each_other_and_fall_back() {
    let context = "context: [{name: a.x, variable: {value: 1}}, {name: a.z, variable: {jmesPath: request.nope, default: 2}},
        {name: b, variable: {value: '{{a}}', jmesPath: 'sum([x, z])'}}, {name: unused, variable: {jmesPath: request.nope}}]";
    assert_eq!(
        judge(&format!("{context}, {}", say("{{a}} {{b}}")), POD),
        r#"Fail: {"x":1,"z":2} 3"#
    );
}

struct Cluster(Result<&'static str, LookupError>, Mutex<Vec<String>>);

impl Lookup for Cluster {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        let Query::Api { path, .. } = query else {
            panic!("{query:?}")
        };
        self.1.lock().unwrap().push((*path).to_owned());
        self.0
            .clone()
            .map(|text| Arc::new(Document::from_yaml(text).unwrap()))
    }
}

const LOOKING_UP: &str = "context: [{name: idle, configMap: {name: idle}},
        {name: count, apiCall: {urlPath: '/api/v1/namespaces/{{request.namespace}}/pods', jmesPath: 'length(items)', default: {items: []}}}],
    validate: {message: '{{count}} pods', deny: {conditions: [{key: '{{count || `9`}}', operator: LessThan, value: 3}]}}";

#[test]
fn lookups_are_lazy_and_a_default_never_hides_an_outage() {
    for (answer, expected) in [
        (Ok("items: [a, b]"), "Fail: 2 pods"),
        (Err(LookupError::NotFound("gone".into())), "Fail: 0 pods"),
        (
            Err(LookupError::Unavailable("forbidden".into())),
            "Unchecked: forbidden",
        ),
    ] {
        let cluster = Cluster(answer, Mutex::default());
        assert_eq!(
            Trial {
                lookup: &cluster,
                ..Trial::default()
            }
            .run(&[&policy(LOOKING_UP)], POD),
            expected
        );
        assert_eq!(*cluster.1.lock().unwrap(), ["/api/v1/namespaces/shop/pods"]);
    }
}

#[test]
fn offline_a_lookup_is_named_as_missing_until_a_value_stands_in() {
    let mut trial = Trial {
        shows_missing: true,
        ..Trial::default()
    };
    assert_eq!(
        trial.run(&[&policy(LOOKING_UP)], POD),
        "Pass: validation rule 'r' passed.\nno count"
    );
    let looping = "context: [{name: teams, configMap: {name: teams}}], validate: {foreach: [{list: teams.data.*, deny: {}}]}";
    assert_eq!(trial.run(&[&policy(looping)], POD), "no teams");
    trial.inputs.set(
        ValueScope::Rule {
            policy: "p".into(),
            rule: "r".into(),
        },
        "count",
        Value::Int(1),
    );
    assert_eq!(trial.run(&[&policy(LOOKING_UP)], POD), "Fail: 1 pods");
}

#[test]
fn a_bad_expression_is_refused_with_its_field() {
    let error = compile(&[&policy(&say("see {{ a..b }}"))]).err().unwrap();
    assert_eq!(error.path.to_string(), "spec.rules[0].validate.message");
    assert!((7..=11).contains(&error.offset.unwrap()));
}
