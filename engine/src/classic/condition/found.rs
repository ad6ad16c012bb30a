//! What a violation shows as the value that a condition found.

use crate::Value;
use crate::classic::template::Template;

/// Returns what the first side with a variable came to, given each side with its value. That is
/// null if it is only a literal of the condition's own.
pub(super) fn among<'a>(sides: [(&Template, Value<'a>); 2]) -> Value<'a> {
    let mut sides = sides.into_iter();
    match sides.find(|(template, _)| template.constant().is_none()) {
        Some((Template::Text(text), value)) if is_fallback(text.source(), value) => Value::Null,
        Some((_, value)) => value,
        None => Value::Null,
    }
}

/// Whether `value` is the literal that a variable such as `{{ a || 'none' }}` falls back on.
fn is_fallback(source: &str, value: Value<'_>) -> bool {
    let Some((_, last)) = source.rsplit_once("||") else {
        return false;
    };
    let literal = last.trim().trim_end_matches("}}").trim();
    let text = literal.trim_matches(['\'', '`']);
    text.len() < literal.len() && (value.as_str() == Some(text) || value.to_string() == text)
}
