//! The `In` family of operators. Everything is compared as text.

use crate::classic::pattern::Leaf;
use crate::go::{self, wildcard};
use crate::{Arena, Value};

/// How many of the keys an `In` operator asks about.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quantifier {
    Any,
    All,
    /// The deprecated `In` and `NotIn`, which know no ranges, and no wildcards between lists.
    Unstated,
}

/// Whether any or all of the keys are among the values (`wanted`), or are not.
pub(super) fn holds<'a>(
    arena: &'a Arena,
    quantifier: Quantifier,
    wanted: bool,
    key: Value<'a>,
    value: Value<'a>,
) -> bool {
    let answer = match key {
        Value::Null | Value::Map(_) => None,
        Value::List(keys) => list_holds(arena, quantifier, wanted, keys, value),
        _ => contains(arena, quantifier, text(arena, key), value).map(|found| found == wanted),
    };
    answer.unwrap_or(false)
}

/// A value as the text that Go prints for it.
fn text<'a>(arena: &'a Arena, value: Value<'a>) -> &'a str {
    value
        .as_str()
        .unwrap_or_else(|| arena.str(&go::fmt::decoded_value(value)))
}

/// Whether either text, as a wildcard pattern, matches the other.
fn either_matches(a: &str, b: &str) -> bool {
    wildcard::matches(a, b) || wildcard::matches(b, a)
}

/// The values that a string stands for: a JSON list of strings, or else itself.
pub(crate) fn listed<'a>(
    arena: &'a Arena,
    quantifier: Quantifier,
    written: &'a str,
) -> Option<&'a [Value<'a>]> {
    let may_be_json = written
        .trim_start()
        .starts_with(|c: char| "[{\"-tfn".contains(c) || c.is_ascii_digit());
    match may_be_json
        .then(|| Value::from_json(arena, written).ok())
        .flatten()
    {
        Some(Value::Null) => Some(&[]),
        Some(Value::List(items))
            if items
                .iter()
                .all(|item| matches!(item, Value::Str(_) | Value::Null)) =>
        {
            Some(
                arena.collect(
                    items
                        .iter()
                        .map(|item| Value::Str(item.as_str().unwrap_or_default())),
                ),
            )
        }
        None if quantifier != Quantifier::Unstated => Some(arena.slice(&[Value::Str(written)])),
        _ => None,
    }
}

/// Whether a single key is among the values. Returns `None` if `value` has a type that holds none.
fn contains<'a>(
    arena: &'a Arena,
    quantifier: Quantifier,
    key: &str,
    value: Value<'a>,
) -> Option<bool> {
    match value {
        Value::List(values) => Some(
            values
                .iter()
                .any(|value| either_matches(text(arena, *value), key)),
        ),
        Value::Str(written) if wildcard::matches(written, key) => Some(true),
        Value::Str(range) if quantifier != Quantifier::Unstated && Leaf::is_range(range) => {
            Some(Leaf::new(value).matches(Value::Str(key)))
        }
        Value::Str(written) => Some(listed(arena, quantifier, written)?.contains(&Value::Str(key))),
        _ => None,
    }
}

/// Does the work of [`holds`] for a list of keys. Returns `None` if `value` has the wrong type.
fn list_holds<'a>(
    arena: &'a Arena,
    quantifier: Quantifier,
    wanted: bool,
    keys: &[Value<'a>],
    value: Value<'a>,
) -> Option<bool> {
    let needs_all = quantifier == Quantifier::All || (quantifier == Quantifier::Unstated && wanted);
    let quantify = |test: &dyn Fn(&str) -> bool| {
        let mut keys = keys.iter().map(|key| text(arena, *key));
        if needs_all {
            keys.all(test)
        } else {
            keys.any(test)
        }
    };
    let values = match (value, keys) {
        (Value::List(values), _) => values,
        (Value::Str(written), [only]) if text(arena, *only) == written => {
            return Some(wanted || quantifier == Quantifier::Unstated);
        }
        (Value::Str(range), _) if quantifier != Quantifier::Unstated && Leaf::is_range(range) => {
            // A key that is no amount is not in the range, but neither is it outside.
            let is_outside = quantifier == Quantifier::Any && !wanted;
            let range = Leaf::new(Value::Str(&if is_outside {
                range.replacen('-', "!-", 1)
            } else {
                range.to_owned()
            }));
            return Some(quantify(&|key| {
                range.matches(Value::Str(key)) == (wanted || is_outside)
            }));
        }
        (Value::Str(written), _) => listed(arena, quantifier, written)?,
        (Value::Int(_) | Value::Float(_) | Value::Bool(_), _) if quantifier == Quantifier::Any => {
            arena.slice(&[value])
        }
        _ => return None,
    };
    if quantifier == Quantifier::Unstated {
        let all_text = values.iter().all(|value| value.as_str().is_some());
        return all_text.then(|| quantify(&|key| values.contains(&Value::Str(key)) == wanted));
    }
    let values = arena.collect(values.iter().map(|value| text(arena, *value)));
    Some(quantify(&|key| {
        values.iter().any(|value| either_matches(key, value)) == wanted
    }))
}
