//! What CEL's type checker can tell of an expression without running it.

use super::{Expr, LoopKind, Operator};
use crate::convert::types::Class;

impl Expr {
    pub(in crate::convert) fn is_scalar(&self) -> bool {
        matches!(
            self,
            Expr::Null | Expr::Bool(_) | Expr::Int(_) | Expr::Float(_) | Expr::Text(_)
        )
    }

    /// Whether this reads a field that is known to hold a list, or that a loop treats as one.
    pub(super) fn is_list_field(&self) -> bool {
        matches!(self, Expr::Select(_, step) if matches!(step.class, Class::List | Class::Any))
    }

    /// Whether CEL's type checker knows this to be a boolean.
    pub(in crate::convert) fn is_test(&self) -> bool {
        match self {
            Expr::Bool(_) | Expr::Has(_) | Expr::Not(_) | Expr::And(_) | Expr::Or(_) => true,
            Expr::Binary(operator, ..) => {
                *operator == Operator::In || operator.opposite().is_some()
            }
            Expr::Loop(each) => matches!(each.kind, LoopKind::All | LoopKind::Exists),
            Expr::Method(_, function, _) => matches!(
                function.as_str(),
                "startsWith" | "endsWith" | "contains" | "matches"
            ),
            Expr::Call(function, _) => matches!(function.as_str(), "isQuantity" | "isSemver"),
            Expr::If(_, then, otherwise) => then.is_test() && otherwise.is_test(),
            _ => false,
        }
    }

    /// Whether CEL's type checker knows this to be a double.
    pub(super) fn is_double(&self) -> bool {
        match self {
            Expr::Float(_) => true,
            Expr::Call(function, _) => function == "double",
            Expr::Method(_, function, _) => matches!(
                function.as_str(),
                "asApproximateFloat" | "sum" | "min" | "max"
            ),
            Expr::Binary(_, left, _) => !self.is_test() && left.is_double(),
            Expr::If(_, then, otherwise) => then.is_double() && otherwise.is_double(),
            _ => false,
        }
    }

    /// Whether CEL's type checker knows this to be an integer.
    pub(super) fn is_integer(&self) -> bool {
        match self {
            Expr::Int(_) | Expr::Binary(Operator::Modulo, ..) => true,
            Expr::Method(_, function, _) => function == "size",
            _ => false,
        }
    }

    /// Whether CEL's type checker knows this to be a string.
    pub(in crate::convert) fn is_string(&self) -> bool {
        match self {
            Expr::Text(_) => true,
            Expr::Call(function, _) => function == "string",
            Expr::Binary(Operator::Add, left, right) => left.is_string() || right.is_string(),
            _ => false,
        }
    }

    /// The type that CEL's checker gives this, if it is plain to see.
    pub(super) fn checked_type(&self) -> Option<String> {
        Some(match self {
            _ if self.is_string() => "string".to_owned(),
            _ if self.is_test() => "bool".to_owned(),
            _ if self.is_integer() => "int".to_owned(),
            _ if self.is_double() => "double".to_owned(),
            Expr::Select(base, _) if matches!(&**base, Expr::Name(global) if global == "attestors") => {
                "attestor".to_owned()
            }
            Expr::Struct(kind, _) => (*kind).to_owned(),
            Expr::List(items) if !items.is_empty() => {
                format!("list({})", common_type(items.iter())?)
            }
            Expr::Map(entries) if !entries.is_empty() => format!(
                "map({})",
                common_type(entries.iter().map(|(_, value)| value))?
            ),
            _ => return None,
        })
    }
}

/// The one type of all of `items`. Kyverno refuses a literal whose items have several.
pub(super) fn common_type<'e>(mut items: impl Iterator<Item = &'e Expr>) -> Option<String> {
    let first = items.next()?.checked_type()?;
    items
        .all(|item| item.checked_type().as_ref() == Some(&first))
        .then_some(first)
}
