//! The paths by which results name the fields of an object.

use kyverno_engine::{FieldPath, Step, Value};

/// Splits a result's path, such as `/spec/containers/0/image/`, into its steps.
///
/// Kyverno's paths do not escape the slash in a key such as `example.com/team`, so two parts are
/// taken as one key where `object` has such a key.
pub fn field_path(object: Value<'_>, pointer: &str) -> FieldPath {
    let mut steps = Vec::new();
    let mut value = object;
    let mut parts = FieldPath::from_pointer(pointer).0.into_iter().peekable();
    while let Some(mut step) = parts.next() {
        if let (Step::Key(prefix), Some(Step::Key(name))) = (&step, parts.peek()) {
            let joined = format!("{prefix}/{name}");
            if value.get(prefix).is_none() && value.get(&joined).is_some() {
                step = Step::Key(joined);
                parts.next();
            }
        }
        value = child(value, &step);
        steps.push(step);
    }
    FieldPath(steps)
}

/// What one step leads to from `value`, or null.
pub fn child<'a>(value: Value<'a>, step: &Step) -> Value<'a> {
    match step {
        Step::Key(key) => value.at(&[key]),
        Step::Index(index) => value.items().get(*index).copied().unwrap_or_default(),
    }
}
