//! Equality and order between a condition's key and value. `None` means that they do not compare.

use std::cmp::Ordering;

use crate::Value;
use crate::go::fmt::parse_float;
use crate::go::quantity::Quantity;
use crate::go::{duration, wildcard};

/// Whether `key` equals `value`, as numbers, durations, quantities or text. Wildcards count in
/// `value`.
pub(super) fn equality(key: Value<'_>, value: Value<'_>) -> Option<bool> {
    match (key, value) {
        (Value::Null, _) => None,
        (Value::Int(_) | Value::Float(_), Value::Str(text)) => {
            Some(key.as_f64() == parse_float(text))
        }
        (Value::Str(key_text), _) => {
            if let Some(order) = order_as_durations(key, value) {
                return Some(order.is_eq());
            }
            let Value::Str(text) = value else {
                return Some(false);
            };
            match Quantity::parse(key_text) {
                Some(quantity) if !text.is_empty() => {
                    Some(quantity.cmp(&Quantity::parse(text)?).is_eq())
                }
                _ => Some(wildcard::matches(text, key_text)),
            }
        }
        _ => Some(key == value),
    }
}

/// Orders the two as durations, else as quantities, else as numbers, else as semantic versions.
pub(super) fn order(key: Value<'_>, value: Value<'_>) -> Option<Ordering> {
    let number = |side: Value<'_>| side.as_f64().or_else(|| parse_float(side.as_str()?));
    let quantity = |side: Value<'_>| Quantity::parse(side.as_str()?);
    let version = |side: Value<'_>| semver::Version::parse(side.as_str()?).ok();
    // A number written as a string counts as seconds too, but only as the key.
    order_as_durations(key, value)
        .or_else(|| {
            order_as_durations(Value::Float(number(key)?), value)
                .filter(|_| quantity(value).is_none())
        })
        .or_else(|| Some(quantity(key)?.cmp(&quantity(value)?)))
        .or_else(|| number(key)?.partial_cmp(&number(value)?))
        .or_else(|| Some(version(key)?.cmp_precedence(&version(value)?)))
}

/// Orders the two if at least one is written as a duration. The other may be a number of seconds.
fn order_as_durations(key: Value<'_>, value: Value<'_>) -> Option<Ordering> {
    let written = |side: Value<'_>| duration::parse(side.as_str().filter(|text| *text != "0")?);
    match (written(key), written(value)) {
        (None, None) => None,
        (key_time, value_time) => Some(
            key_time
                .or_else(|| seconds(key))?
                .cmp(&value_time.or_else(|| seconds(value))?),
        ),
    }
}

/// Orders the two for the deprecated `Duration…` operators, to which any number is seconds.
pub(super) fn duration_order(key: Value<'_>, value: Value<'_>) -> Option<Ordering> {
    let time = |side: Value<'_>| side.as_str().map_or_else(|| seconds(side), duration::parse);
    Some(time(key)?.cmp(&time(value)?))
}

/// Converts a number of seconds to nanoseconds, without its fraction.
fn seconds(number: Value<'_>) -> Option<i64> {
    Some((number.as_f64()? as i64).wrapping_mul(duration::SECOND))
}
