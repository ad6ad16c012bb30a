//! Tests on strings: wildcards, and strings that are read as numbers, quantities or durations.

use super::expr::{Expr, FALSE, Operator, TRUE, add, binary, call, equal, not, text};
use super::term::Case;
use super::types::Class;
use crate::go::{duration, wildcard};

const NUMBER: &str = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$";
const DURATION: &str = r"^[-+]?((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+$";

/// Whether the wildcard pattern `pattern` matches all of `subject`.
pub(super) fn fits(subject: Expr, pattern: &str) -> Expr {
    let inner = pattern.trim_matches('*');
    if let Some(known) = subject.as_text() {
        return Expr::Bool(wildcard::matches(pattern, known));
    }
    match (pattern.starts_with('*'), inner, pattern.ends_with('*')) {
        _ if !wildcard::contains(pattern) => equal(subject, text(pattern)),
        (_, "", _) => TRUE,
        (true, "?", _) | (_, "?", true) => not(equal(subject, text(""))),
        _ if wildcard::contains(inner) => subject.matches(&as_regex(pattern)),
        (true, _, true) => subject.method("contains", [text(inner)]),
        (true, _, false) => subject.method("endsWith", [text(inner)]),
        (false, ..) => subject.method("startsWith", [text(inner)]),
    }
}

pub(super) fn as_regex(pattern: &str) -> String {
    let mut regex = String::from("(?s)^");
    for c in pattern.chars() {
        match c {
            '*' => regex.push_str(".*"),
            '?' => regex.push('.'),
            _ if r"\.+()|[]{}^$".contains(c) => regex.extend(['\\', c]),
            _ => regex.push(c),
        }
    }
    regex + "$"
}

/// Whether `pattern`, which may come from an object and have wildcards, matches all of `subject`.
pub(super) fn fits_value(subject: Expr, pattern: &Case) -> Expr {
    let written = pattern.as_text();
    if let Some(known) = written.as_text() {
        return fits(subject, known);
    }
    if pattern.of.is_plain {
        return equal(subject, written);
    }
    // `\Q…\E` quotes everything between the wildcards.
    let stars = written.method("replace", [text("*"), text(r"\E.*\Q")]);
    let marks = stars.method("replace", [text("?"), text(r"\E.\Q")]);
    subject.method("matches", [add(add(text(r"(?s)^\Q"), marks), text(r"\E$"))])
}

/// Whether the wildcard pattern could match some quantity.
pub(super) fn may_fit_quantity(pattern: &str) -> bool {
    wildcard::contains(pattern)
        && pattern
            .chars()
            .all(|c| c.is_ascii_digit() || "*?+-.eEinumkKMGTP".contains(c))
}

pub(super) fn is_number(subject: Expr) -> Expr {
    subject.matches(NUMBER)
}

pub(super) fn is_quantity(subject: &Case) -> Expr {
    match subject.of.class {
        Class::Quantity | Class::Number => TRUE,
        _ => call("isQuantity", [subject.as_text()]),
    }
}

/// Whether the value is written as a duration with a unit. Two quantities that look like one,
/// such as `100m`, have the same order either way.
pub(super) fn is_duration(subject: &Case) -> Expr {
    match (subject.of.class, subject.value.as_text()) {
        (Class::Quantity | Class::Number, _) => FALSE,
        (_, Some(known)) => Expr::Bool(known != "0" && duration::parse(known).is_some()),
        _ => subject.as_text().matches(DURATION),
    }
}

/// Compares two strings after reading each with the CEL function `reader`, such as `quantity`.
pub(super) fn compare_as(reader: &str, operator: Operator, left: Expr, right: Expr) -> Expr {
    let left = call(reader, [left]);
    let right = call(reader, [right]);
    match reader {
        "quantity" | "semver" => binary(operator, left.method("compareTo", [right]), Expr::Int(0)),
        _ => binary(operator, left, right),
    }
}

/// A number, as an integer if it is one.
pub(super) fn number(value: f64) -> Expr {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        Expr::Int(value as i64)
    } else {
        Expr::Float(value)
    }
}
