//! The labels by which Kyverno traces a generated object to its rule, its trigger and its source.

use crate::{Arena, RuleInfo, Value, split_api_version};

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// How long a label's value can be.
const MAX_VALUE: usize = 63;

/// Adds the labels that say that `rule` made `object` for `trigger`.
pub(super) fn managed<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    rule: &'a RuleInfo,
    trigger: Value<'a>,
) -> Value<'a> {
    let object = arena.with(
        with_string_labels(arena, object),
        &["metadata", "labels", MANAGED_BY],
        Value::Str("kyverno"),
    );
    let own = [
        ("name", rule.policy.name.as_str()),
        ("namespace", &rule.policy.namespace),
    ];
    let object = add(
        arena,
        add(arena, object, "policy", &own),
        "rule",
        &[("name", &rule.name)],
    );
    add(arena, object, "trigger", &describe(trigger))
}

/// Reads an object's labels as Kubernetes' client does. A null becomes the empty string, and one
/// value of any other type than string loses them all.
fn with_string_labels<'a>(arena: &'a Arena, object: Value<'a>) -> Value<'a> {
    let mut labels = arena.vec();
    for (key, value) in object.at(&["metadata", "labels"]).entries() {
        match value {
            Value::Str(_) => labels.push((*key, *value)),
            Value::Null => labels.push((*key, Value::Str(""))),
            _ => return arena.with(object, &["metadata", "labels"], arena.map(&[])),
        }
    }
    arena.with(object, &["metadata", "labels"], arena.map(&labels))
}

/// `source` with the labels that its clone carries.
pub(super) fn cloned<'a>(arena: &'a Arena, source: Value<'a>) -> Value<'a> {
    let object = add(arena, source, "source", &describe(source));
    add(
        arena,
        object,
        "source",
        &[("name", source.str_at(&["metadata", "name"]))],
    )
}

/// The facts that identify an object, each with the last word of its label.
fn describe(object: Value<'_>) -> [(&'static str, &str); 5] {
    let (group, version) = split_api_version(object.str_at(&["apiVersion"]));
    [
        ("group", group),
        ("version", version),
        ("kind", object.str_at(&["kind"])),
        ("namespace", object.str_at(&["metadata", "namespace"])),
        ("uid", object.str_at(&["metadata", "uid"])),
    ]
}

/// Adds a label `generate.kyverno.io/SUBJECT-FACT` for each fact.
fn add<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    subject: &str,
    facts: &[(&str, &'a str)],
) -> Value<'a> {
    facts.iter().fold(object, |object, (fact, value)| {
        let key = arena.format(format_args!("generate.kyverno.io/{subject}-{fact}"));
        arena.with(
            object,
            &["metadata", "labels", key],
            Value::Str(&value[..value.floor_char_boundary(MAX_VALUE)]),
        )
    })
}
