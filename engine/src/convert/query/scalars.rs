//! JMESPath's functions on strings and numbers.

use crate::convert::expr::{self, Expr, Operator, and, binary, call, choose, equal, not, or, text};
use crate::convert::strings::{compare_as, fits_value, is_quantity};
use crate::convert::term::{Case, Term};
use crate::convert::types::{Class, Type};

/// The functions on strings.
pub(super) fn of_text(function: &str, first: &Case, rest: &[Case]) -> Option<Term> {
    let value = first.value.clone();
    let same_type = if first.of.is_plain {
        Type::name()
    } else {
        Class::Text.into()
    };
    let flag = |test| Term::new(test, Class::Bool);
    let result = match (function, rest) {
        ("starts_with", [part]) => flag(value.method("startsWith", [part.value.clone()])),
        ("ends_with", [part]) => flag(value.method("endsWith", [part.value.clone()])),
        // CEL changes the case of ASCII letters only, so the text must be a name or a label.
        ("to_upper" | "to_lower" | "equal_fold", _) if !is_any_ascii(first, rest) => return None,
        ("to_upper", []) => Term::new(value.method("upperAscii", []), same_type),
        ("to_lower", []) => Term::new(value.method("lowerAscii", []), same_type),
        ("equal_fold", [other]) => flag(equal(
            value.method("lowerAscii", []),
            other.value.clone().method("lowerAscii", []),
        )),
        ("to_boolean", []) => {
            let lower = value.method("lowerAscii", []);
            flag(call("bool", [lower.clone()]))
                .requiring(expr::is_in(lower, expr::texts(["true", "false"])))
        }
        ("split", [separator]) => Term::new(
            value.method("split", [separator.value.clone()]),
            Type::list_of(same_type),
        ),
        ("replace_all", [old, new]) => Term::new(
            value.method("replace", [old.value.clone(), new.value.clone()]),
            same_type.either(&new.of),
        ),
        ("replace", [old, new, count]) if matches!(count.value, Expr::Int(_)) => Term::new(
            value.method("replace", [old, new, count].map(|case| case.value.clone())),
            same_type.either(&new.of),
        ),
        ("trim_prefix", [prefix]) => {
            let has_prefix = value.clone().method("startsWith", [prefix.value.clone()]);
            Term::new(
                choose(
                    has_prefix,
                    value
                        .clone()
                        .method("substring", [prefix.value.clone().size()]),
                    value,
                ),
                same_type,
            )
        }
        ("truncate", [length]) if matches!(length.value, Expr::Int(0..)) => {
            let is_longer = binary(
                Operator::Greater,
                value.clone().size(),
                length.value.clone(),
            );
            Term::new(
                choose(
                    is_longer,
                    value
                        .clone()
                        .method("substring", [Expr::Int(0), length.value.clone()]),
                    value,
                ),
                same_type,
            )
        }
        ("regex_match", [subject]) => flag(subject.as_text().method("matches", [value])),
        ("pattern_match", [subject]) => flag(fits_value(subject.as_text(), first)),
        ("semver_compare", [range]) => flag(in_version_range(first, range.value.as_text()?)?),
        _ => return None,
    };
    let is_text = matches!(
        first.of.class,
        Class::Text | Class::Quantity | Class::IntOrString | Class::Any
    );
    Some(if is_text { result } else { Term::ERROR })
}

/// Whether one of these strings is known to have only ASCII.
fn is_any_ascii(first: &Case, rest: &[Case]) -> bool {
    let is_ascii = |case: &Case| case.value.as_text().map_or(case.of.is_plain, str::is_ascii);
    is_ascii(first) || rest.iter().any(is_ascii)
}

/// Whether a version is in a range such as `>=1.2.0 <2.0.0 || 3.0.0`. `None` for one with an `x`.
fn in_version_range(version: &Case, range: &str) -> Option<Expr> {
    // To Kyverno, whatever is no version is 0.0.0.
    let version = choose(
        call("isSemver", [version.value.clone()]),
        version.value.clone(),
        text("0.0.0"),
    );
    let mut any = Vec::new();
    for alternative in range.split("||") {
        let mut bounds = Vec::new();
        for bound in alternative.split_whitespace() {
            let (symbol, limit) = bound.split_at(bound.find(|c: char| c.is_ascii_digit())?);
            semver::Version::parse(limit).ok()?;
            let operator = match symbol {
                "" | "=" | "==" => Operator::Equal,
                "!" | "!=" => Operator::NotEqual,
                "<" => Operator::Less,
                "<=" => Operator::LessOrEqual,
                ">" => Operator::Greater,
                ">=" => Operator::GreaterOrEqual,
                _ => return None,
            };
            bounds.push(compare_as("semver", operator, version.clone(), text(limit)));
        }
        any.push(and(bounds));
    }
    Some(or(any))
}

/// Arithmetic. Every number is a double, as it is in JMESPath.
pub(super) fn of_numbers(function: &str, first: &Case, rest: &[Case]) -> Option<Term> {
    let is_number = |case: &Case| matches!(case.of.class, Class::Number | Class::Any);
    let is_text = |case: &Case| matches!(case.of.class, Class::Text | Class::Quantity);
    let double = |case: &Case| call("double", [case.value.clone()]);
    let number = |value| Term::new(value, Class::Number);
    let ratio = |left, right: Expr| {
        number(binary(Operator::Divide, left, right.clone()))
            .requiring(not(equal(right, Expr::Float(0.0))))
    };
    Some(match (function, rest) {
        ("divide", [other]) if is_text(first) && is_text(other) => {
            let amount =
                |case: &Case| call("quantity", [case.as_text()]).method("asApproximateFloat", []);
            ratio(amount(first), amount(other))
                .requiring(and([is_quantity(first), is_quantity(other)]))
        }
        _ if !is_number(first) || !rest.iter().all(is_number) => return None,
        ("add", [other]) => number(binary(Operator::Add, double(first), double(other))),
        ("subtract", [other]) => number(binary(Operator::Subtract, double(first), double(other))),
        ("multiply", [other]) => number(binary(Operator::Multiply, double(first), double(other))),
        ("divide", [other]) => ratio(double(first), double(other)),
        ("modulo", [other]) => number(binary(
            Operator::Modulo,
            call("int", [first.value.clone()]),
            call("int", [other.value.clone()]),
        )),
        ("abs", []) => {
            let negated = binary(Operator::Subtract, Expr::Float(0.0), double(first));
            number(choose(
                binary(Operator::Less, double(first), Expr::Float(0.0)),
                negated,
                double(first),
            ))
        }
        _ => return None,
    })
}
