//! Builds the nodes of an expression, and folds those whose result is already known.

use std::cmp::Ordering;

use super::{EMPTY_LIST, Expr, FALSE, Loop, LoopKind, Operator, Step, TRUE, loops, text};
use crate::convert::types::Class;
use crate::go::quantity::Quantity;
use crate::{Arena, go};

pub(in crate::convert) fn and(items: impl IntoIterator<Item = Expr>) -> Expr {
    join(items, true)
}

pub(in crate::convert) fn or(items: impl IntoIterator<Item = Expr>) -> Expr {
    join(items, false)
}

/// Joins with `&&` if `is_and`, and otherwise with `||`.
fn join(items: impl IntoIterator<Item = Expr>, is_and: bool) -> Expr {
    let mut operands = Vec::new();
    for item in items {
        let parts = match item {
            Expr::Bool(flag) if flag == is_and => continue,
            Expr::Bool(flag) => return Expr::Bool(flag),
            Expr::And(parts) if is_and => parts,
            Expr::Or(parts) if !is_and => parts,
            other => vec![other],
        };
        for part in parts {
            if !operands.contains(&part) {
                operands.push(part);
            }
        }
    }
    match operands.len() {
        0 => Expr::Bool(is_and),
        1 => operands.remove(0),
        _ if is_and => Expr::And(operands),
        _ => Expr::Or(operands),
    }
}

/// Negates, and moves the negation inward.
pub(in crate::convert) fn not(expr: Expr) -> Expr {
    match expr {
        Expr::Bool(flag) => Expr::Bool(!flag),
        Expr::Not(inner) => *inner,
        Expr::And(items) => or(items.into_iter().map(not)),
        Expr::Or(items) => and(items.into_iter().map(not)),
        Expr::If(test, then, otherwise) => choose(*test, not(*then), not(*otherwise)),
        Expr::Binary(operator, left, right) => match operator.opposite() {
            Some(opposite) => binary(opposite, *left, *right),
            None => Expr::Not(Expr::Binary(operator, left, right).into()),
        },
        Expr::Loop(each) => {
            let kind = if each.kind == LoopKind::All {
                LoopKind::Exists
            } else {
                LoopKind::All
            };
            loops::build(Loop {
                kind,
                body: not(each.body),
                ..*each
            })
        }
        other => Expr::Not(other.into()),
    }
}

/// `test ? then : otherwise`
pub(in crate::convert) fn choose(test: Expr, then: Expr, otherwise: Expr) -> Expr {
    match (test, then, otherwise) {
        (TRUE, then, _) => then,
        (FALSE, _, otherwise) => otherwise,
        (_, then, otherwise) if then == otherwise => then,
        (Expr::Has(path), then, otherwise) if *path == then => or_value(then, otherwise),
        (Expr::Has(path), then, otherwise)
            if otherwise == EMPTY_LIST
                && path.is_list_field()
                && loops::is_made_from(&then, &path) =>
        {
            loops::with_source(&then, or_value(*path, EMPTY_LIST))
        }
        (test, TRUE, otherwise) if otherwise.is_test() => or([test, otherwise]),
        (test, FALSE, otherwise) if otherwise.is_test() => and([not(test), otherwise]),
        (test, then, TRUE) if then.is_test() => or([not(test), then]),
        (test, then, FALSE) if then.is_test() => and([test, then]),
        (Expr::Not(test), then, otherwise) => choose(*test, otherwise, then),
        (test, then, otherwise) => Expr::If(test.into(), then.into(), otherwise.into()),
    }
}

/// Whether a chain of fields is present.
pub(in crate::convert) fn has(path: Expr) -> Expr {
    match path {
        Expr::Select(base, step) if !step.may_be_absent => has(*base),
        Expr::Select(base, _) if matches!(*base, Expr::Null) || *base == EMPTY_LIST => FALSE,
        Expr::Select(base, step) if base.lacks(&step.key) => FALSE,
        Expr::Select(base, _) if has((*base).clone()) == FALSE => FALSE,
        Expr::Select(..) => Expr::Has(path.into()),
        _ => TRUE,
    }
}

/// A chain of fields, or `default` if it is absent.
pub(in crate::convert) fn or_value(path: Expr, default: Expr) -> Expr {
    match has(path.clone()) {
        TRUE => path,
        FALSE => default,
        _ => Expr::OrValue(path.into(), default.into()),
    }
}

pub(in crate::convert) fn equal(left: Expr, right: Expr) -> Expr {
    binary(Operator::Equal, left, right)
}

pub(in crate::convert) fn is_in(item: Expr, list: Expr) -> Expr {
    binary(Operator::In, item, list)
}

/// Adds numbers, or joins strings or lists.
pub(in crate::convert) fn add(left: Expr, right: Expr) -> Expr {
    match (left, right) {
        (Expr::Text(left), Expr::Text(right)) => text(left + &right),
        (Expr::List(left), Expr::List(right)) => Expr::List([left, right].concat()),
        (empty, other) | (other, empty) if empty == EMPTY_LIST || empty.as_text() == Some("") => {
            other
        }
        (left, Expr::Binary(Operator::Add, first, second)) => add(add(left, *first), *second),
        (Expr::Binary(Operator::Add, first, second), right)
            if matches!(
                (&*second, &right),
                (Expr::Text(_), Expr::Text(_)) | (Expr::List(_), Expr::List(_))
            ) =>
        {
            add(*first, add(*second, right))
        }
        (left, right) => Expr::Binary(Operator::Add, left.into(), right.into()),
    }
}

pub(in crate::convert) fn binary(operator: Operator, left: Expr, right: Expr) -> Expr {
    use Operator::{Add, Equal, In, NotEqual};
    if let Some(answer) = compare_constants(operator, &left, &right) {
        return Expr::Bool(answer);
    }
    if let Some(test) = loops::compare_size(operator, &left, &right) {
        return test;
    }
    match (operator, left, right) {
        (Add, left, right) => add(left, right),
        (Equal | NotEqual, left, Expr::Bool(flag)) if left.is_test() => {
            if flag == (operator == Equal) {
                left
            } else {
                not(left)
            }
        }
        (Equal | NotEqual, left, right) if left.is_scalar() && !right.is_scalar() => {
            binary(operator, right, left)
        }
        (In, _, Expr::List(items)) if items.is_empty() => FALSE,
        (In, item, Expr::List(mut items)) if items.len() == 1 => equal(item, items.remove(0)),
        (In, item, Expr::If(test, then, otherwise))
            if item.is_scalar() && matches!(*otherwise, Expr::List(_)) =>
        {
            choose(*test, is_in(item.clone(), *then), is_in(item, *otherwise))
        }
        // CEL's checker does not let a double equal an integer.
        (Equal | NotEqual, left, right) if left.is_double() && right.is_integer() => {
            binary(operator, left, call("double", [right]))
        }
        (Equal | NotEqual, left, right) if left.is_integer() && right.is_double() => {
            binary(operator, call("double", [left]), right)
        }
        (In, key @ Expr::Text(_), Expr::Keys(map)) => has(map.optional(key, Class::Any)),
        (In, key, Expr::Keys(map)) => is_in(key, *map),
        (In, item, list) if loops::is_computed(&list) => {
            let other = list.item_variable();
            loops::exists(list, &other, equal(other.read(), item))
        }
        (operator, left, right) => Expr::Binary(operator, left.into(), right.into()),
    }
}

fn compare_constants(operator: Operator, left: &Expr, right: &Expr) -> Option<bool> {
    let arena = Arena::new();
    let left = left.constant(&arena)?;
    let right = right.constant(&arena)?;
    match operator {
        Operator::Equal => Some(left == right),
        Operator::NotEqual => Some(left != right),
        Operator::In => Some(
            right.items().contains(&left)
                || left.as_str().is_some_and(|key| right.get(key).is_some()),
        ),
        _ => operator.accepts(left.as_f64()?.partial_cmp(&right.as_f64()?)?),
    }
}

/// Calls a global function.
pub(in crate::convert) fn call(function: &str, arguments: impl IntoIterator<Item = Expr>) -> Expr {
    let mut arguments: Vec<_> = arguments.into_iter().collect();
    match (function, &arguments[..]) {
        ("string", [only]) if only.is_string() => arguments.remove(0),
        ("string", [Expr::Int(number)]) => text(number.to_string()),
        ("string", [Expr::Bool(flag)]) => text(flag.to_string()),
        ("double", [Expr::Int(number)]) => Expr::Float(*number as f64),
        ("double", [Expr::Float(_)]) => arguments.remove(0),
        ("double", [Expr::Call(inner, _)]) if inner == "double" => arguments.remove(0),
        ("type", [Expr::Text(_)]) => super::name("string"),
        ("isQuantity", [Expr::Text(found)]) => Expr::Bool(Quantity::parse(found).is_some()),
        ("isSemver", [Expr::Text(found)]) => Expr::Bool(semver::Version::parse(found).is_ok()),
        _ => Expr::Call(function.to_owned(), arguments),
    }
}

impl Expr {
    pub(in crate::convert) fn select(self, step: Step) -> Expr {
        let found = match (&self, &step.key) {
            (Expr::Map(entries), Expr::Text(_)) => entries
                .iter()
                .find(|(key, _)| *key == step.key)
                .map(|(_, value)| value),
            (Expr::List(items), Expr::Int(index)) => usize::try_from(*index)
                .ok()
                .and_then(|index| items.get(index)),
            _ => None,
        };
        match found {
            Some(value) => value.clone(),
            None => Expr::Select(self.into(), step.into()),
        }
    }

    /// Calls a function on this.
    pub(in crate::convert) fn method(
        self,
        function: &str,
        arguments: impl IntoIterator<Item = Expr>,
    ) -> Expr {
        let arguments: Vec<_> = arguments.into_iter().collect();
        self.fold_method(function, &arguments)
            .unwrap_or_else(|| Expr::Method(self.into(), function.to_owned(), arguments))
    }

    pub(in crate::convert) fn size(self) -> Expr {
        self.method("size", [])
    }

    /// Whether this string has a match for a regular expression.
    pub(in crate::convert) fn matches(self, pattern: &str) -> Expr {
        self.method("matches", [text(pattern)])
    }

    fn fold_method(&self, function: &str, arguments: &[Expr]) -> Option<Expr> {
        Some(match (self, function, arguments) {
            (Expr::Text(whole), "startsWith", [Expr::Text(part)]) => {
                Expr::Bool(whole.starts_with(part))
            }
            (Expr::Text(whole), "endsWith", [Expr::Text(part)]) => {
                Expr::Bool(whole.ends_with(part))
            }
            (Expr::Text(whole), "contains", [Expr::Text(part)]) => Expr::Bool(whole.contains(part)),
            (Expr::Text(whole), "matches", [Expr::Text(pattern)]) => {
                Expr::Bool(go::regex::cached(pattern).ok()?.is_match(whole))
            }
            (Expr::Text(whole), "replace", [Expr::Text(old), Expr::Text(new)]) => {
                text(whole.replace(old, new))
            }
            (Expr::Text(whole), "size", []) => Expr::Int(whole.chars().count() as i64),
            (Expr::Keys(map), "size", []) => (**map).clone().size(),
            (Expr::List(items), "size", []) => Expr::Int(items.len() as i64),
            (Expr::Map(entries), "size", []) if entries.is_empty() => Expr::Int(0),
            (Expr::Loop(each), "size", [])
                if each.kind == LoopKind::Map && each.index.is_none() && !each.is_filter() =>
            {
                loops::filter(each.range.clone(), &each.item, each.keep.clone()).size()
            }
            (Expr::List(items), "flatten" | "reverse", []) if items.is_empty() => EMPTY_LIST,
            (_, "compareTo", [other]) => Expr::Int(self.quantity()?.cmp(&other.quantity()?) as i64),
            _ => return None,
        })
    }

    /// The value of `quantity('…')`.
    fn quantity(&self) -> Option<Quantity> {
        match self {
            Expr::Call(function, arguments) if function == "quantity" => {
                Quantity::parse(arguments.first()?.as_text()?)
            }
            _ => None,
        }
    }

    /// Whether this is a literal map that cannot have `key`.
    fn lacks(&self, key: &Expr) -> bool {
        let Expr::Map(entries) = self else {
            return false;
        };
        entries
            .iter()
            .all(|(own, _)| own.is_scalar() && key.is_scalar() && own != key)
    }
}

impl Operator {
    /// The comparison that holds exactly when this one does not.
    pub(super) fn opposite(self) -> Option<Operator> {
        Some(match self {
            Operator::Equal => Operator::NotEqual,
            Operator::NotEqual => Operator::Equal,
            Operator::Less => Operator::GreaterOrEqual,
            Operator::LessOrEqual => Operator::Greater,
            Operator::Greater => Operator::LessOrEqual,
            Operator::GreaterOrEqual => Operator::Less,
            _ => return None,
        })
    }

    /// Whether a comparison holds between operands in this order. `None` for other operators.
    pub(super) fn accepts(self, order: Ordering) -> Option<bool> {
        Some(match self {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Less => order.is_lt(),
            Operator::LessOrEqual => order.is_le(),
            Operator::Greater => order.is_gt(),
            Operator::GreaterOrEqual => order.is_ge(),
            _ => return None,
        })
    }
}
