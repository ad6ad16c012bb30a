//! Comparing an object with the one that a test expects.

use kyverno_engine::{Arena, Document, Value};

use crate::output::diff;
use crate::output::style::Paint;
use crate::secrets::Secrets;

pub enum Comparison {
    Same,
    /// With the diff from the expected object to the actual one.
    Differs(String),
    /// No expected object has the actual one's type, namespace and name.
    Absent,
}

pub fn compare(actual: Value<'_>, expected: &[Document]) -> Comparison {
    let arena = Arena::new();
    let actual = normalized(&arena, actual);
    let mut candidates = expected
        .iter()
        .map(|document| normalized(&arena, document.value()));
    match candidates
        .find(|candidate| super::session::label(*candidate) == super::session::label(actual))
    {
        None => Comparison::Absent,
        Some(expected) if expected == actual => Comparison::Same,
        Some(expected) => {
            let mut secrets = Secrets::default();
            [expected, actual]
                .into_iter()
                .for_each(|object| secrets.learn(object));
            let [before, after] =
                [expected, actual].map(|object| secrets.mask_object(&arena, object, expected));
            Comparison::Differs(diff::unified(before, after, Paint::default()))
        }
    }
}

/// Without what does not count: empty fields, and the labels that Kyverno's controller adds.
fn normalized<'a>(arena: &'a Arena, object: Value<'a>) -> Value<'a> {
    let mut labels = object.at(&["metadata", "labels"]).entries().to_vec();
    labels.retain(|(key, _)| {
        *key != "app.kubernetes.io/managed-by" && !key.starts_with("generate.kyverno.io/")
    });
    let object = arena.with(object, &["metadata", "labels"], arena.map(&labels));
    let namespace = Some(object.str_at(&["metadata", "namespace"]))
        .filter(|it| !it.is_empty())
        .unwrap_or("default");
    without_empties(
        arena,
        arena.with(object, &["metadata", "namespace"], Value::Str(namespace)),
    )
    .unwrap_or_default()
}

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
