//! `generate[].template` in a GeneratingPolicy.

use super::*;
use crate::{Effect, Outcome};

fn with_template(kind: &str, interpolate: &str, text: &str) -> String {
    let template = format!(
        "{{interpolate: {interpolate}, value: {}}}",
        Value::Str(text)
    );
    policy(kind, &format!("generate: [{{template: {template}}}]"))
}

/// The objects that a policy makes for the ConfigMap, as JSON, or else its message.
fn generated(policy: &str) -> Vec<String> {
    Bench::new(&[policy]).inspect(CONFIG_MAP, |evaluation| {
        let verdict = evaluation.verdicts[0];
        if verdict.outcome != Outcome::Pass {
            return vec![verdict.message.to_owned()];
        }
        let objects = verdict.effects.iter().map(|effect| match effect {
            Effect::Generate(object) => object.to_string(),
            other => panic!("{other:?}"),
        });
        objects.collect()
    })
}

fn interpolated(text: &str) -> Vec<String> {
    generated(&with_template("GeneratingPolicy", "cel", text))
}

#[test]
fn a_whole_placeholder_gives_any_value_and_one_in_a_string_gives_text() {
    let text = r"
metadata:
  labels: (( object.metadata.labels ))
list:
- (( size(object.data) ))
- (( object.metadata.name ))-(( 1 + 1 ))-(( 0.5 ))-(( true ))
- echo $\((1 + 2))
";
    assert_eq!(
        interpolated(text),
        [r#"{"metadata":{"labels":{"tier":"web"}},"list":[1,"a-2-0.5-true","echo $((1 + 2))"]}"#]
    );
}

#[test]
fn a_value_from_the_object_is_not_read_as_a_placeholder() {
    assert_eq!(
        interpolated("metadata: {}\na: (( '((' + ' 1 ))' ))"),
        [r#"{"metadata":{},"a":"(( 1 ))"}"#]
    );
}

#[test]
fn without_interpolation_each_document_is_taken_as_written() {
    let text = "---\nmetadata: {namespace: a}\non: yes\nb: true\n---\n# nothing\n---\nmetadata: {}\nc: (( d\n";
    assert_eq!(
        generated(&with_template("GeneratingPolicy", "none", text)),
        [
            r#"{"metadata":{"namespace":"a"},"on":"yes","b":true}"#,
            r#"{"metadata":{},"c":"(( d"}"#
        ]
    );
}

#[test]
fn a_namespaced_policy_fills_in_its_namespace_and_may_use_no_other() {
    let made = |text| generated(&with_template("NamespacedGeneratingPolicy", "none", text));
    assert_eq!(
        made("metadata: {}"),
        [r#"{"metadata":{"namespace":"shop"}}"#]
    );
    assert_eq!(
        made("metadata: {namespace: lab}"),
        ["failed to evaluate policy: a policy in namespace shop cannot generate resources in lab"]
    );
}

#[test]
fn a_placeholder_that_fails_or_has_the_wrong_type_is_an_error() {
    for (text, cause) in [
        (
            "a: (( object.none ))",
            "expression 'object.none' resulted in error: no such key: none",
        ),
        (
            "a: x(( object.data ))",
            "`(( object.data ))` is part of a string",
        ),
        ("(( 1 ))", "expected a map that describes an object"),
    ] {
        let message = interpolated(text).join("");
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_faulty_template_is_refused_at_the_fault() {
    for (text, cause, offset) in [
        (
            "a: b\nc: (( 1 + objekt ))",
            "undeclared reference to 'objekt'",
            Some(15),
        ),
        ("a: b\n(( 1 )): c", "a key cannot hold", Some(5)),
        ("a: (( 1", "has no matching `))`", Some(3)),
        ("- a", "each document must be a map", Some(0)),
        ("# nothing", "holds no YAML document", None),
    ] {
        let error = refusal(&with_template("GeneratingPolicy", "cel", text));
        assert_eq!(error.path.to_string(), "spec.generate[0].template.value");
        assert!(error.message.contains(cause), "{error}");
        assert_eq!(error.offset, offset, "{text}");
    }
    let both = policy(
        "GeneratingPolicy",
        "generate: [{expression: 'true', template: {value: 'a: b'}}]",
    );
    assert!(refusal(&both).message.contains("not both"));
}
