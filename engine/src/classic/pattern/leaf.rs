//! The scalars of a pattern, such as `"?*"`, `"<=2Gi"` or `"<30000 | >32767"`.

use std::borrow::Cow;
use std::cmp::Ordering;

use crate::Value;
use crate::go::quantity::Quantity;
use crate::go::{self, duration, wildcard};

/// A scalar of a pattern, parsed into the tests that it makes of a value.
pub(crate) struct Leaf {
    /// The scalar as Go prints it.
    text: String,
    pub(crate) kind: Kind,
}

/// What a value is compared with.
pub(crate) enum Kind {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// Alternatives (`|`), each with tests that must all hold (`&`).
    Tests(Vec<Vec<Test>>),
}

/// One test in a string: a comparison such as `>=2`, a range `1-5`, or its opposite `1!-5`.
pub(crate) enum Test {
    Compare(Operator, Operand),
    Inside(Operand, Operand),
    Outside(Operand, Operand),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// The right side of a test, in each of the forms that it can be read as.
pub(crate) struct Operand {
    pub(crate) text: String,
    pub(crate) duration: Option<i64>,
    pub(crate) quantity: Option<Quantity>,
}

impl Leaf {
    pub(crate) fn new(scalar: Value<'_>) -> Self {
        let kind = match scalar {
            Value::Bool(flag) => Kind::Bool(flag),
            Value::Int(number) => Kind::Int(number),
            Value::Float(number) => Kind::Float(number),
            Value::Str(text) => Kind::Tests(
                text.split('|')
                    .map(|all| all.split('&').map(Test::parse).collect())
                    .collect(),
            ),
            _ => Kind::Null,
        };
        Leaf {
            text: go::fmt::value(scalar),
            kind,
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// Whether `text` is a range such as `1-5` or `100Mi-1Gi`.
    pub(crate) fn is_range(text: &str) -> bool {
        range_ends(text, "-").is_some()
    }

    pub(crate) fn matches(&self, value: Value<'_>) -> bool {
        match (&self.kind, value) {
            (Kind::Null, Value::Null | Value::Bool(false) | Value::Str("")) => true,
            (Kind::Null, _) => value.as_f64() == Some(0.0),
            (Kind::Bool(flag), _) => value.as_bool() == Some(*flag),
            (Kind::Int(number), Value::Str(text)) => text.parse() == Ok(*number),
            (Kind::Int(number), _) => value == Value::Int(*number),
            (Kind::Float(number), Value::Str(text)) => go::fmt::parse_float(text) == Some(*number),
            (Kind::Float(number), _) => value.as_f64() == Some(*number),
            (Kind::Tests(_), Value::Str(text)) if text == self.text => true,
            (Kind::Tests(any), _) => any
                .iter()
                .any(|all| all.iter().all(|test| test.holds(value))),
        }
    }
}

impl Test {
    fn parse(text: &str) -> Self {
        use Operator::{Equal, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual};
        let text = text.trim_matches(' ');
        let prefixes = [
            (">=", GreaterOrEqual),
            ("<=", LessOrEqual),
            (">", Greater),
            ("<", Less),
            ("!", NotEqual),
        ];
        let prefixed = prefixes
            .into_iter()
            .find_map(|(prefix, operator)| Some((operator, text.strip_prefix(prefix)?)));
        if let Some((operator, operand)) = prefixed.filter(|_| text.len() > 1) {
            Test::Compare(operator, Operand::new(operand))
        } else if let Some((low, high)) = range_ends(text, "!-") {
            Test::Outside(Operand::new(low), Operand::new(high))
        } else if let Some((low, high)) = range_ends(text, "-") {
            Test::Inside(Operand::new(low), Operand::new(high))
        } else {
            Test::Compare(Equal, Operand::new(text))
        }
    }

    fn holds(&self, value: Value<'_>) -> bool {
        match self {
            Test::Compare(operator, operand) => operand.compare(*operator, value),
            Test::Inside(low, high) => {
                low.compare(Operator::GreaterOrEqual, value)
                    && high.compare(Operator::LessOrEqual, value)
            }
            Test::Outside(low, high) => {
                low.compare(Operator::Less, value) || high.compare(Operator::Greater, value)
            }
        }
    }
}

/// Splits a range into its two ends, if both are numbers with optional units.
fn range_ends<'t>(text: &'t str, separator: &str) -> Option<(&'t str, &'t str)> {
    let is_end = |end: &str| {
        let number = end
            .strip_prefix(['-', '+'])
            .unwrap_or(end)
            .trim_end_matches(|c: char| c.is_ascii_alphabetic());
        number
            .splitn(2, '.')
            .all(|digits| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()))
    };
    // The low end's own sign is the only separator that can come earlier.
    let splits = text
        .match_indices(separator)
        .take(2)
        .map(|(at, _)| (&text[..at], &text[at + separator.len()..]));
    splits
        .into_iter()
        .find(|(low, high)| is_end(low) && is_end(high))
}

impl Operator {
    fn accepts(self, order: Ordering) -> bool {
        match self {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Less => order.is_lt(),
            Operator::LessOrEqual => order.is_le(),
            Operator::Greater => order.is_gt(),
            Operator::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl Operand {
    fn new(text: &str) -> Self {
        let text = text.trim();
        Operand {
            text: text.to_owned(),
            duration: duration::parse(text),
            quantity: Quantity::parse(text),
        }
    }

    /// Compares `value` with the operand: as durations if both are, else as quantities, else as
    /// text with wildcards.
    fn compare(&self, operator: Operator, value: Value<'_>) -> bool {
        if let Some(order) = self.order_as_amounts(value) {
            return operator.accepts(order);
        }
        let text = match value {
            Value::Str(text) => Cow::Borrowed(text),
            Value::Bool(flag) => Cow::Borrowed(if flag { "true" } else { "false" }),
            // The reference holds every number as a float, so `80*` does not match 8080.
            Value::Int(number) => Cow::Owned(go::fmt::scientific(number as f64, 'E', 2)),
            Value::Float(number) => Cow::Owned(go::fmt::scientific(number, 'E', 2)),
            _ => return false,
        };
        match operator {
            Operator::Equal => wildcard::matches(&self.text, &text),
            Operator::NotEqual => !wildcard::matches(&self.text, &text),
            _ => false,
        }
    }

    /// Orders `value` against the operand, if both are durations or both quantities. Null is zero.
    fn order_as_amounts(&self, value: Value<'_>) -> Option<Ordering> {
        let text = match value {
            _ if self.duration.is_none() && self.quantity.is_none() => return None,
            Value::Int(number) => return Some(Quantity::from(number).cmp(&self.quantity?)),
            Value::Null => Cow::Borrowed("0"),
            Value::Str(text) => Cow::Borrowed(text),
            Value::Float(number) => Cow::Owned(format!("{number:.6}")),
            _ => return None,
        };
        let as_durations = self
            .duration
            .and_then(|operand| Some(duration::parse(&text)?.cmp(&operand)));
        as_durations.or_else(|| {
            self.quantity
                .and_then(|operand| Some(Quantity::parse(&text)?.cmp(&operand)))
        })
    }
}
