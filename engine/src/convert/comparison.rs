//! How a condition compares two values, whose types Kyverno works out as it goes.

use super::expr::{
    Expr, FALSE, Operator as Op, TRUE, add, and, binary, call, choose, equal, name, not, text,
};
use super::strings::{
    compare_as, fits_value, is_duration, is_number, is_quantity, may_fit_quantity, number,
};
use super::term::Case;
use super::types::Class;
use crate::Compat;
use crate::classic::condition::operator::Comparison;
use crate::go::fmt::parse_float;

impl From<Comparison> for Op {
    fn from(comparison: Comparison) -> Self {
        match comparison {
            Comparison::Less => Op::Less,
            Comparison::LessOrEqual => Op::LessOrEqual,
            Comparison::Greater => Op::Greater,
            Comparison::GreaterOrEqual => Op::GreaterOrEqual,
        }
    }
}

fn may_be_text(side: &Case) -> bool {
    matches!(
        side.of.class,
        Class::Text | Class::Quantity | Class::IntOrString | Class::Any
    )
}

/// Whether the value is a string.
fn is_text(side: &Case) -> Expr {
    match side.of.class {
        Class::Text | Class::Quantity => TRUE,
        Class::Any | Class::IntOrString => {
            equal(call("type", [side.value.clone()]), name("string"))
        }
        _ => FALSE,
    }
}

/// The same value, for use where it is known to be a string.
fn as_known_text(side: &Case) -> Case {
    let mut known = side.clone();
    if known.of.class != Class::Quantity {
        known.of.class = Class::Text;
    }
    known
}

/// The value as the text of a duration. A number is seconds.
pub(super) fn as_duration(side: &Case) -> Expr {
    match side.of.class {
        Class::Number => add(side.as_text(), text("s")),
        _ => side.as_text(),
    }
}

pub(super) fn equality(key: &Case, value: &Case) -> Expr {
    let same = equal(key.value.clone(), value.value.clone());
    match (key.of.class, value.of.class) {
        (Class::Number, Class::Text) => number_equals_text(key, value),
        (Class::Text, Class::Number) => and([
            is_duration(key),
            compare_as("duration", Op::Equal, key.as_text(), as_duration(value)),
        ]),
        _ if may_be_text(key) && may_be_text(value) => {
            let as_texts = text_equality(&as_known_text(key), &as_known_text(value));
            let otherwise = match value.value.as_text() {
                Some(_) => number_equals_text(key, value),
                None => same.clone(),
            };
            if as_texts == same && (otherwise == FALSE || otherwise == same) {
                return same;
            }
            choose(and([is_text(key), is_text(value)]), as_texts, otherwise)
        }
        (Class::Any | Class::IntOrString, _) | (_, Class::Any | Class::IntOrString) => same,
        (own, other) if own == other => same,
        _ => FALSE,
    }
}

fn number_equals_text(key: &Case, value: &Case) -> Expr {
    match value.value.as_text() {
        Some(written) => {
            parse_float(written).map_or(FALSE, |found| equal(key.value.clone(), number(found)))
        }
        None => and([
            is_number(value.as_text()),
            equal(
                call("double", [value.as_text()]),
                call("double", [key.value.clone()]),
            ),
        ]),
    }
}

/// Whether two strings are equal: as durations, else as quantities, else with wildcards in `value`.
fn text_equality(key: &Case, value: &Case) -> Expr {
    let as_text = fits_value(key.as_text(), value);
    let are_names = [key, value].iter().all(|side| {
        side.of.is_plain && side.of.class == Class::Text && side.value.as_text().is_none()
    });
    if are_names {
        return as_text;
    }
    let as_amounts = |reader| compare_as(reader, Op::Equal, key.as_text(), value.as_text());
    let otherwise = match value.value.as_text() {
        // A quantity is never matched against a wildcard.
        Some(pattern) if may_fit_quantity(pattern) => and([as_text, not(is_quantity(key))]),
        _ => as_text,
    };
    let as_quantities = choose(
        and([is_quantity(value), is_quantity(key)]),
        as_amounts("quantity"),
        otherwise,
    );
    choose(
        and([is_duration(value), is_duration(key)]),
        as_amounts("duration"),
        as_quantities,
    )
}

/// Whether `NotEquals` can hold. Before Kyverno 1.19, it cannot between a quantity and other text.
pub(super) fn are_comparable(key: &Case, value: &Case, compat: Compat) -> Expr {
    if compat.quantities_differ_from_other_text() || !may_be_text(key) || !may_be_text(value) {
        return TRUE;
    }
    let key_text = as_known_text(key);
    let value_text = as_known_text(value);
    not(and([
        is_text(key),
        is_text(value),
        not(equal(value.value.clone(), text(""))),
        not(is_quantity(&value_text)),
        is_quantity(&key_text),
        not(and([is_duration(&value_text), is_duration(&key_text)])),
    ]))
}

/// Compares as durations, else as quantities, else as numbers, else as semantic versions.
pub(super) fn order(operator: Op, key: &Case, value: &Case) -> Expr {
    let as_durations = |left| compare_as("duration", operator, left, as_duration(value));
    match (key.of.class, value.of.class) {
        (Class::Number, Class::Number) => binary(operator, key.value.clone(), value.value.clone()),
        (_, Class::Number) if may_be_text(key) => {
            let as_numbers = binary(
                operator,
                call("double", [key.value.clone()]),
                call("double", [value.value.clone()]),
            );
            let may_be_time = matches!(key.of.class, Class::Text | Class::Any);
            let is_time = and([Expr::Bool(may_be_time), is_duration(key)]);
            choose(
                is_time,
                as_durations(key.as_text()),
                and([is_number(key.as_text()), as_numbers]),
            )
        }
        (Class::Number, _) if may_be_text(value) => {
            let as_numbers = binary(
                operator,
                call("double", [key.value.clone()]),
                call("double", [value.value.clone()]),
            );
            choose(
                is_duration(value),
                as_durations(as_duration(key)),
                and([is_number(value.as_text()), as_numbers]),
            )
        }
        _ if may_be_text(key) && may_be_text(value) => {
            let read_as = |reader| compare_as(reader, operator, key.as_text(), value.as_text());
            let is_version = |side: &Case| {
                and([
                    Expr::Bool(side.of.class != Class::Quantity),
                    call("isSemver", [side.as_text()]),
                ])
            };
            let as_versions = and([is_version(value), is_version(key), read_as("semver")]);
            let as_quantities = choose(
                and([is_quantity(value), is_quantity(key)]),
                read_as("quantity"),
                as_versions,
            );
            let key_is_seconds = and([
                is_duration(value),
                not(is_quantity(value)),
                is_number(key.as_text()),
            ]);
            let as_seconds = choose(
                key_is_seconds,
                as_durations(add(key.as_text(), text("s"))),
                as_quantities,
            );
            choose(
                and([is_duration(value), is_duration(key)]),
                read_as("duration"),
                as_seconds,
            )
        }
        _ => FALSE,
    }
}
