//! Conditions on whole numbers that are written inside a list or a map.
//!
//! To Kyverno, a whole number that is written in a list or map is an integer, and any other number
//! a float.

use super::operator::Operator;
use crate::classic::template::Template;
use crate::policy::{Node, Parsed};
use crate::{Arena, Value};

/// The smallest number that Go prints with an exponent as a float, though not as an integer.
const EXPONENT_FROM: u64 = 1_000_000;

/// Reads the key or the value of a condition. The `In` operators compare texts, so for them a large
/// integer becomes its digits.
pub(super) fn read(side: &Node<'_>, operator: Operator) -> Parsed<Template> {
    let is_large = |item: &Value<'_>| matches!(item, Value::Int(number) if number.unsigned_abs() >= EXPONENT_FROM);
    let items = side.value().items();
    if !matches!(operator, Operator::In(_) | Operator::NotIn(_)) || !items.iter().any(is_large) {
        return Template::read(side);
    }
    side.warn("as in Kyverno, a number of seven digits or more in a list matches only a string; use to_string()");
    let arena = Arena::new();
    let spelt = |item: &Value<'_>| Value::Str(arena.format(format_args!("{item}")));
    let items = arena.collect(
        items
            .iter()
            .map(|item| if is_large(item) { spelt(item) } else { *item }),
    );
    Template::read(&side.with_value(Value::List(items)))
}

/// Whether the condition compares a variable with a list or map that has an integer in it. Kyverno
/// never finds those equal, since the variable's numbers are floats.
pub(super) fn never_equal(condition: &Node<'_>, operator: Operator, sides: [&Template; 2]) -> bool {
    let ([Template::Text(_), Template::Constant(written)]
    | [Template::Constant(written), Template::Text(_)]) = sides
    else {
        return false;
    };
    let is_mixed = matches!(operator, Operator::Equals | Operator::NotEquals)
        && holds_integer(written.value());
    if is_mixed {
        condition.warn("as in Kyverno, a list or map with a whole number never equals a variable; compare in `{{ }}`");
    }
    is_mixed
}

fn holds_integer(value: Value<'_>) -> bool {
    let mut children = value
        .items()
        .iter()
        .chain(value.entries().iter().map(|(_, child)| child));
    children.any(|child| matches!(child, Value::Int(_)) || holds_integer(*child))
}
