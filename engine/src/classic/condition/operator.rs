//! The operators of conditions, by name.

use std::cmp::Ordering;

use super::compare;
use super::membership::{self, Quantifier};
use crate::policy::{Node, Parsed};
use crate::{Arena, Value};

/// How a condition compares its key with its value.
#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Equals,
    NotEquals,
    Order(Comparison),
    DurationOrder(Comparison),
    In(Quantifier),
    NotIn(Quantifier),
}

/// The order that a condition asks for between its key and its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    fn accepts(self, order: Ordering) -> bool {
        match self {
            Comparison::Less => order.is_lt(),
            Comparison::LessOrEqual => order.is_le(),
            Comparison::Greater => order.is_gt(),
            Comparison::GreaterOrEqual => order.is_ge(),
        }
    }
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
    ("GreaterThan", Operator::Order(Comparison::Greater)),
    (
        "GreaterThanOrEquals",
        Operator::Order(Comparison::GreaterOrEqual),
    ),
    ("LessThan", Operator::Order(Comparison::Less)),
    ("LessThanOrEquals", Operator::Order(Comparison::LessOrEqual)),
    (
        "DurationGreaterThan",
        Operator::DurationOrder(Comparison::Greater),
    ),
    (
        "DurationGreaterThanOrEquals",
        Operator::DurationOrder(Comparison::GreaterOrEqual),
    ),
    (
        "DurationLessThan",
        Operator::DurationOrder(Comparison::Less),
    ),
    (
        "DurationLessThanOrEquals",
        Operator::DurationOrder(Comparison::LessOrEqual),
    ),
];

impl Operator {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.one_of(&OPERATORS)?
            .ok_or_else(|| node.error("a condition needs an `operator`"))
    }

    /// Applies the operator. Operands of types that it does not take make it false, also when it is
    /// a negation.
    pub(crate) fn holds<'a>(self, arena: &'a Arena, key: Value<'a>, value: Value<'a>) -> bool {
        match self {
            Operator::Equals => compare::equality(key, value) == Some(true),
            Operator::NotEquals => compare::equality(key, value) == Some(false),
            Operator::Order(comparison) => {
                compare::order(key, value).is_some_and(|order| comparison.accepts(order))
            }
            Operator::DurationOrder(comparison) => {
                compare::duration_order(key, value).is_some_and(|order| comparison.accepts(order))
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
