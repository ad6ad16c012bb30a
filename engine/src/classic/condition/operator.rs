//! The operators of conditions, by name.

use std::cmp::Ordering;

use super::compare;
use super::membership::{self, Quantifier};
use crate::policy::{Node, Parsed};
use crate::{Arena, Value};

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Equals,
    NotEquals,
    Order(fn(Ordering) -> bool),
    DurationOrder(fn(Ordering) -> bool),
    In(Quantifier),
    NotIn(Quantifier),
}

const OPERATORS: [(&str, Operator); 18] = [
    ("Equal", Operator::Equals),
    ("Equals", Operator::Equals),
    ("NotEqual", Operator::NotEquals),
    ("NotEquals", Operator::NotEquals),
    ("In", Operator::In(Quantifier::Unstated)),
    ("AnyIn", Operator::In(Quantifier::Any)),
    ("AllIn", Operator::In(Quantifier::All)),
    ("NotIn", Operator::NotIn(Quantifier::Unstated)),
    ("AnyNotIn", Operator::NotIn(Quantifier::Any)),
    ("AllNotIn", Operator::NotIn(Quantifier::All)),
    ("GreaterThan", Operator::Order(Ordering::is_gt)),
    ("GreaterThanOrEquals", Operator::Order(Ordering::is_ge)),
    ("LessThan", Operator::Order(Ordering::is_lt)),
    ("LessThanOrEquals", Operator::Order(Ordering::is_le)),
    (
        "DurationGreaterThan",
        Operator::DurationOrder(Ordering::is_gt),
    ),
    (
        "DurationGreaterThanOrEquals",
        Operator::DurationOrder(Ordering::is_ge),
    ),
    ("DurationLessThan", Operator::DurationOrder(Ordering::is_lt)),
    (
        "DurationLessThanOrEquals",
        Operator::DurationOrder(Ordering::is_le),
    ),
];

impl Operator {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.one_of(&OPERATORS)?
            .ok_or_else(|| node.error("a condition needs an `operator`"))
    }

    /// Operands of types that an operator does not take make it false, also when it is a negation.
    pub(super) fn holds<'a>(self, arena: &'a Arena, key: Value<'a>, value: Value<'a>) -> bool {
        match self {
            Operator::Equals => compare::equality(key, value) == Some(true),
            Operator::NotEquals => compare::equality(key, value) == Some(false),
            Operator::Order(accepts) => compare::order(key, value).is_some_and(accepts),
            Operator::DurationOrder(accepts) => {
                compare::duration_order(key, value).is_some_and(accepts)
            }
            Operator::In(quantifier) => membership::holds(arena, quantifier, true, key, value),
            Operator::NotIn(quantifier) => membership::holds(arena, quantifier, false, key, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operator_agrees_with_the_reference_on_every_pair_of_operands() {
        let arena = Arena::new();
        let mut lines = include_str!("reference_answers.txt").lines().skip(2);
        let operands = Value::from_json(
            &arena,
            lines.next().unwrap().strip_prefix("operands ").unwrap(),
        )
        .unwrap();
        let mut covered = std::collections::BTreeSet::new();
        for line in lines {
            let [marks, name, key] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let (_, operator) = OPERATORS.iter().find(|(known, _)| *known == name).unwrap();
            let key = Value::from_json(&arena, key).unwrap();
            for (value, mark) in operands.items().iter().zip(marks.chars()) {
                assert_eq!(
                    operator.holds(&arena, key, *value),
                    mark == '#',
                    "{key} {name} {value}"
                );
            }
            covered.insert(name);
        }
        assert_eq!(covered.len(), OPERATORS.len());
    }
}
