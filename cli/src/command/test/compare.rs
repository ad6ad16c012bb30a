//! Compares an object with the one that a test expects.

use kyverno_engine::{Arena, Document, Value};

use super::session::label;
use crate::output::diff;
use crate::output::style::Paint;
use crate::secrets::Secrets;

/// How an object compares with the expected ones.
pub enum Comparison {
    Same,
    /// Holds the diff from the expected object to the actual one, with Secret data masked.
    Differs(String),
    /// No expected object has the actual one's type, namespace and name.
    Absent,
}

/// Compares `actual` with the `expected` objects of its type, namespace and name.
pub fn compare(actual: Value<'_>, expected: &[Document]) -> Comparison {
    let arena = Arena::new();
    let actual = normalized(&arena, actual);
    let namesakes: Vec<_> = expected
        .iter()
        .map(|document| normalized(&arena, document.value()))
        .filter(|candidate| label(*candidate) == label(actual))
        .collect();
    if namesakes.contains(&actual) {
        return Comparison::Same;
    }
    let Some(&expected) = namesakes.first() else {
        return Comparison::Absent;
    };
    let mut secrets = Secrets::default();
    secrets.learn(expected);
    secrets.learn(actual);
    let before = secrets.mask_object(&arena, expected, expected);
    let after = secrets.mask_object(&arena, actual, expected);
    Comparison::Differs(diff::unified(before, after, Paint::default()))
}

/// Removes what a comparison ignores: empty fields, the labels that Kyverno's controller adds, and
/// the difference between no namespace and `default`.
fn normalized<'a>(arena: &'a Arena, object: Value<'a>) -> Value<'a> {
    let mut labels = object.at(&["metadata", "labels"]).entries().to_vec();
    labels.retain(|(key, _)| {
        *key != "app.kubernetes.io/managed-by" && !key.starts_with("generate.kyverno.io/")
    });
    let mut object = arena.with(object, &["metadata", "labels"], arena.map(&labels));
    if object.str_at(&["metadata", "namespace"]).is_empty() {
        object = arena.with(object, &["metadata", "namespace"], Value::Str("default"));
    }
    without_empties(arena, object).unwrap_or_default()
}

/// Removes nulls, and the lists and maps that hold nothing else. Returns `None` if nothing is left.
fn without_empties<'a>(arena: &'a Arena, value: Value<'a>) -> Option<Value<'a>> {
    match value {
        Value::Null => None,
        Value::List(items) => {
            let kept: Vec<_> = items
                .iter()
                .filter_map(|item| without_empties(arena, *item))
                .collect();
            (!kept.is_empty()).then(|| arena.list(&kept))
        }
        Value::Map(map) => {
            let entries = map.entries().iter();
            let kept: Vec<_> = entries
                .filter_map(|(key, value)| Some((*key, without_empties(arena, *value)?)))
                .collect();
            (!kept.is_empty()).then(|| arena.map(&kept))
        }
        scalar => Some(scalar),
    }
}
