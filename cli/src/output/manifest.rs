//! Objects as YAML documents for standard output, which a CI runner may read as well as kubectl.

use kyverno_engine::{Document, Value, yaml};

use crate::base::printable;

/// Returns `object` as a document that starts with `---`.
///
/// If a line of its YAML could be a [runner's command](printable::command_marks), the document is
/// JSON instead. That is YAML too, and can escape the command without changing the object.
pub fn document(object: Value<'_>) -> String {
    let text = yaml::to_string(object);
    if text
        .lines()
        .all(|line| printable::command_marks(line).is_empty())
    {
        return format!("---\n{text}");
    }
    let json = serde_json::to_string(&object).unwrap_or_default();
    format!("---\n{}\n", printable::json(&json))
}

/// Returns an object that was built as JSON as a [`document`].
pub fn document_of_json(object: &serde_json::Value) -> String {
    let json = object.to_string();
    match Document::from_json(&json) {
        Ok(read) => document(read.value()),
        Err(_) => format!("---\n{}\n", printable::json(&json)),
    }
}
