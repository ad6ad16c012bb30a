//! The conditions of `preconditions`, `deny` and exceptions.

use super::comparison::{are_comparable, as_duration, equality, order};
use super::expr::{Expr, TRUE, and, equal, is_in, not, or, texts};
use super::scope::{OPERATIONS, Scope, request_operation};
use super::strings::{compare_as, is_duration};
use super::term::{Case, Term, Test};
use super::types::Class;
use super::{Unsupported, membership, time_span};
use crate::classic::condition::Operator;
use crate::policy::{Node, Parsed};
use crate::{Arena, Compat, Value};

/// Converts a block of `any` and `all`, or a plain list. An absent block holds.
pub(super) fn block(node: &Node<'_>, scope: &Scope<'_>) -> Parsed<Test> {
    let is_list = matches!(node.value(), Value::List(_));
    let all = if is_list {
        node.clone()
    } else {
        node.field("all")
    };
    let all = in_turn(all.each(|item| condition(item, scope))?, true);
    let Some(any) = node.optional("any") else {
        return Ok(all);
    };
    let any = in_turn(any.each(|item| condition(item, scope))?, false);
    Ok(Test {
        holds: and([any.holds, all.holds]),
        is_ok: and([any.is_ok, all.is_ok]),
    })
}

/// Joins tests that are evaluated in order, for as long as each gives `goes_on`.
pub(super) fn in_turn(tests: Vec<Test>, goes_on: bool) -> Test {
    let start = Test {
        holds: Expr::Bool(goes_on),
        is_ok: TRUE,
    };
    tests.into_iter().rev().fold(start, |rest, test| {
        let stops = if goes_on {
            not(test.holds.clone())
        } else {
            test.holds.clone()
        };
        let both = [test.holds, rest.holds];
        Test {
            holds: if goes_on { and(both) } else { or(both) },
            is_ok: and([test.is_ok, or([stops, rest.is_ok])]),
        }
    })
}

/// Converts one comparison of a key with a value.
pub(super) fn condition(node: &Node<'_>, scope: &Scope<'_>) -> Parsed<Test> {
    let operator = Operator::read(&node.field("operator"))?;
    let key = scope.template(&node.field("key"))?;
    let value = scope.template(&node.field("value"))?;
    let holds = compare(operator, &key, &value, scope.compat()).map_err(|error| error.at(node))?;
    Ok(Test {
        holds,
        is_ok: and([key.is_ok, value.is_ok]),
    })
}

fn compare(
    operator: Operator,
    key: &Term,
    value: &Term,
    compat: Compat,
) -> Result<Expr, Unsupported> {
    let mut alternatives = Vec::new();
    for left in &key.cases {
        for right in &value.cases {
            let holds = compare_cases(operator, left, right, compat)?;
            alternatives.push(and([left.when.clone(), right.when.clone(), holds]));
        }
    }
    // A null key makes every operator false. A null value does too, except for this one.
    if matches!(operator, Operator::NotEquals) {
        alternatives.push(and([key.is_present(), not(value.is_present())]));
    }
    Ok(or(alternatives))
}

fn compare_cases(
    operator: Operator,
    key: &Case,
    value: &Case,
    compat: Compat,
) -> Result<Expr, Unsupported> {
    if [key, value].iter().any(|side| {
        matches!(
            side.of.class,
            Class::Images | Class::ImageList | Class::Image
        )
    }) {
        return Err(Unsupported::new(
            "`images` is compared as a whole",
            "compare one part, such as `registry`",
        ));
    }
    if let Some(known) = by_trying_each_key(operator, key, value, compat) {
        return Ok(known);
    }
    let unwrapped = [key, value].map(time_span::unwrapped);
    let [key, value] = match operator {
        Operator::Order(_) | Operator::DurationOrder(_) => unwrapped.each_ref(),
        _ => [key, value],
    };
    Ok(match operator {
        Operator::Equals => equality(key, value),
        Operator::NotEquals => and([
            not(equality(key, value)),
            are_comparable(key, value, compat),
        ]),
        Operator::Order(comparison) => order(comparison.into(), key, value),
        Operator::DurationOrder(comparison) => {
            let is_time = |side: &Case| {
                or([
                    Expr::Bool(side.of.class == Class::Number),
                    is_duration(side),
                ])
            };
            and([
                is_time(key),
                is_time(value),
                compare_as(
                    "duration",
                    comparison.into(),
                    as_duration(key),
                    as_duration(value),
                ),
            ])
        }
        Operator::In(quantifier) => membership::holds(quantifier, true, key, value)?,
        Operator::NotIn(quantifier) => membership::holds(quantifier, false, key, value)?,
    })
}

/// Asks the classic engine itself, when the value is constant and the key has few possible values.
fn by_trying_each_key(
    operator: Operator,
    key: &Case,
    value: &Case,
    compat: Compat,
) -> Option<Expr> {
    let arena = Arena::new();
    let constant = value.value.constant(&arena)?;
    let holds = |key: Value<'_>| match operator {
        Operator::NotEquals
            if compat.quantities_differ_from_other_text() && key.as_str().is_some() =>
        {
            !Operator::Equals.holds(&arena, key, constant)
        }
        _ => operator.holds(&arena, key, constant),
    };
    if let Some(known) = key.value.constant(&arena) {
        return Some(Expr::Bool(holds(known)));
    }
    if key.value == request_operation() {
        let accepted = OPERATIONS
            .into_iter()
            .filter(|operation| holds(Value::Str(operation)));
        return Some(is_in(request_operation(), texts(accepted)));
    }
    (key.of.class == Class::Bool)
        .then(|| for_each_flag(&key.value, |flag| holds(Value::Bool(flag))))
}

/// The test on a boolean that gives the answers of `holds`.
pub(super) fn for_each_flag(flag: &Expr, holds: impl Fn(bool) -> bool) -> Expr {
    match (holds(true), holds(false)) {
        (if_true, if_false) if if_true == if_false => Expr::Bool(if_true),
        (wanted, _) => equal(flag.clone(), Expr::Bool(wanted)),
    }
}
