//! Reads an author's CEL into a tree, as it is written.

use crate::cel::Val;
use crate::cel::node::{Constant, Item};
use crate::cel::syntax::{Kind, Syntax, parse};
use crate::convert::expr::{Expr, Operator, Step, text};
use crate::convert::types::Class;

/// The tree of `source`, in which a macro is a call like any other. `None` if it uses syntax that
/// [`Expr`] lacks.
pub(super) fn read(source: &str) -> Option<Expr> {
    node(&parse(source).ok()?)
}

fn node(syntax: &Syntax) -> Option<Expr> {
    let plain = |item: &Item<Syntax>| node(&item.value).filter(|_| !item.optional);
    Some(match &syntax.kind {
        Kind::Literal(Constant::Str(written)) => text(&**written),
        Kind::Literal(Constant::Scalar(Val::Null)) => Expr::Null,
        Kind::Literal(Constant::Scalar(Val::Bool(flag))) => Expr::Bool(*flag),
        Kind::Literal(Constant::Scalar(Val::Int(number))) => Expr::Int(*number),
        Kind::Literal(Constant::Scalar(Val::Double(number))) => Expr::Float(*number),
        Kind::Literal(_) | Kind::Struct(..) => return None,
        Kind::Name(name) => Expr::Name(name.clone()),
        Kind::Select(base, field) => select(node(base)?, text(field), false),
        Kind::Has(base, field) => Expr::Has(select(node(base)?, text(field), true).into()),
        Kind::List(items) => Expr::List(items.iter().map(plain).collect::<Option<_>>()?),
        Kind::Map(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| Some((node(key)?, plain(value)?)));
            Expr::Map(entries.collect::<Option<_>>()?)
        }
        Kind::Call {
            target,
            name,
            arguments,
        } => {
            let arguments = arguments.iter().map(node).collect::<Option<Vec<_>>>()?;
            match target {
                Some(target) => method(node(target)?, name, arguments),
                None => operation(name, arguments)?,
            }
        }
    })
}

fn select(base: Expr, key: Expr, may_be_absent: bool) -> Expr {
    Expr::Select(
        base.into(),
        Step {
            key,
            may_be_absent,
            class: Class::Any,
        }
        .into(),
    )
}

/// The parser gives `filter(x, p)` as `map(x, p, x)`.
fn method(target: Expr, name: &str, mut arguments: Vec<Expr>) -> Expr {
    let is_filter = name == "map" && matches!(&arguments[..], [item, _, result] if item == result);
    if is_filter {
        arguments.pop();
    }
    Expr::Method(
        target.into(),
        if is_filter { "filter" } else { name }.to_owned(),
        arguments,
    )
}

fn operation(name: &str, arguments: Vec<Expr>) -> Option<Expr> {
    let operator = match name {
        "_&&_" => return Some(Expr::And(arguments)),
        "_||_" => return Some(Expr::Or(arguments)),
        "_==_" => Some(Operator::Equal),
        "_!=_" => Some(Operator::NotEqual),
        "_<_" => Some(Operator::Less),
        "_<=_" => Some(Operator::LessOrEqual),
        "_>_" => Some(Operator::Greater),
        "_>=_" => Some(Operator::GreaterOrEqual),
        "@in" => Some(Operator::In),
        "_+_" => Some(Operator::Add),
        "_-_" => Some(Operator::Subtract),
        "_*_" => Some(Operator::Multiply),
        "_/_" => Some(Operator::Divide),
        "_%_" => Some(Operator::Modulo),
        _ if name.starts_with(|c: char| c.is_ascii_alphabetic()) => {
            return Some(Expr::Call(name.to_owned(), arguments));
        }
        _ => None,
    };
    let mut operands = arguments.into_iter().map(Box::new);
    Some(match (operator, name) {
        (Some(operator), _) => Expr::Binary(operator, operands.next()?, operands.next()?),
        (_, "!_") => Expr::Not(operands.next()?),
        (_, "_?_:_") => Expr::If(operands.next()?, operands.next()?, operands.next()?),
        (_, "_[_]") => select(*operands.next()?, *operands.next()?, false),
        (_, "_?._" | "_[?_]") => Expr::Optional(operands.next()?, operands.next()?),
        _ => return None,
    })
}
