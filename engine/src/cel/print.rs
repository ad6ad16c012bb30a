//! Writes a part of an expression as source text. The parser keeps no spans to quote it by.

use super::Val;
use super::node::{Constant, Item, Operator};
use super::syntax::{Kind, Syntax};

/// How tightly an operator binds, from the loosest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Conditional,
    Or,
    And,
    Relation,
    Sum,
    Product,
    Unary,
    Member,
}

impl Syntax {
    /// The expression on one line. It parses to the same tree.
    pub(super) fn to_source(&self) -> String {
        self.written().0
    }

    /// The text of `!self`.
    pub(super) fn negated_source(&self) -> String {
        format!("!{}", self.operand(Binding::Member))
    }

    /// The text, in parentheses if it binds less tightly than `least`.
    fn operand(&self, least: Binding) -> String {
        match self.written() {
            (text, binding) if binding < least => format!("({text})"),
            (text, _) => text,
        }
    }

    fn written(&self) -> (String, Binding) {
        let text = match &self.kind {
            Kind::Literal(constant) => return literal(constant),
            Kind::Name(name) => name.clone(),
            Kind::Select(owner, key) => {
                format!("{}.{}", owner.operand(Binding::Member), field(key))
            }
            Kind::Has(owner, key) => {
                format!("has({}.{})", owner.operand(Binding::Member), field(key))
            }
            Kind::Call {
                target: None,
                name,
                arguments,
            } => return operator_or_call(name, arguments),
            Kind::Call {
                target: Some(target),
                name,
                arguments,
            } => {
                format!(
                    "{}.{}",
                    target.operand(Binding::Member),
                    method(name, arguments)
                )
            }
            Kind::List(items) => {
                let items = items
                    .iter()
                    .map(|it| format!("{}{}", mark(it), it.value.to_source()));
                format!("[{}]", joined(items))
            }
            Kind::Map(entries) => braces(entries, Syntax::to_source),
            Kind::Struct(name, fields) => {
                format!(
                    "{name}{}",
                    braces(fields, |key| field(key.as_text().unwrap_or_default()))
                )
            }
        };
        (text, Binding::Member)
    }
}

fn operator_or_call(name: &str, arguments: &[Syntax]) -> (String, Binding) {
    use Binding::{And, Conditional, Member, Or, Product, Relation, Sum, Unary};
    let chain = |separator: &str, least| {
        let operands: Vec<_> = arguments.iter().map(|it| it.operand(least)).collect();
        operands.join(separator)
    };
    match (name, arguments) {
        // Parentheses around `&&` inside `||` are not needed, but read better.
        ("_||_", _) => (chain(" || ", Relation), Or),
        ("_&&_", _) => (chain(" && ", Relation), And),
        ("!_" | "-_", [operand]) => (format!("{}{}", &name[..1], operand.operand(Member)), Unary),
        ("_?_:_", [test, yes, no]) => (
            format!(
                "{} ? {} : {}",
                test.operand(Or),
                yes.operand(Or),
                no.to_source()
            ),
            Conditional,
        ),
        ("_[_]", [owner, key]) => (
            format!("{}[{}]", owner.operand(Member), key.to_source()),
            Member,
        ),
        ("_[?_]", [owner, key]) => (
            format!("{}[?{}]", owner.operand(Member), key.to_source()),
            Member,
        ),
        ("_?._", [owner, key]) => (
            format!(
                "{}.?{}",
                owner.operand(Member),
                field(key.as_text().unwrap_or_default())
            ),
            Member,
        ),
        (_, [left, right]) if let Some(operator) = Operator::named(name) => {
            let (binding, tighter) = match operator {
                Operator::Add | Operator::Subtract => (Sum, Product),
                Operator::Multiply | Operator::Divide | Operator::Remainder => (Product, Unary),
                _ => (Relation, Sum),
            };
            let symbol = name.trim_matches(['_', '@']);
            (
                format!(
                    "{} {symbol} {}",
                    left.operand(binding),
                    right.operand(tighter)
                ),
                binding,
            )
        }
        _ => (call(name, arguments), Member),
    }
}

/// Writes a method's call. The parser turns `filter(x, p)` into `map(x, p, x)`, which is undone.
fn method(name: &str, arguments: &[Syntax]) -> String {
    match (name, arguments) {
        ("map", [local, _, result]) if local.qualified_name() == result.qualified_name() => {
            call("filter", &arguments[..2])
        }
        _ => call(name, arguments),
    }
}

fn call(name: &str, arguments: &[Syntax]) -> String {
    format!(
        "{name}({})",
        joined(arguments.iter().map(Syntax::to_source))
    )
}

fn braces(entries: &[(Syntax, Item<Syntax>)], write_key: impl Fn(&Syntax) -> String) -> String {
    let entries = entries.iter().map(|(key, item)| {
        format!(
            "{}{}: {}",
            mark(item),
            write_key(key),
            item.value.to_source()
        )
    });
    format!("{{{}}}", joined(entries))
}

fn joined(parts: impl Iterator<Item = String>) -> String {
    parts.collect::<Vec<_>>().join(", ")
}

fn mark(item: &Item<Syntax>) -> &'static str {
    if item.optional { "?" } else { "" }
}

/// A field's name, in backticks unless it is an identifier.
fn field(name: &str) -> String {
    if name
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || it == '_')
    {
        name.to_owned()
    } else {
        format!("`{name}`")
    }
}

fn literal(constant: &Constant) -> (String, Binding) {
    let text = match constant.val() {
        Val::Str(text) => quoted(text),
        Val::Bytes(bytes) => format!("b'{}'", bytes.escape_ascii()),
        Val::Uint(number) => format!("{number}u"),
        Val::Double(number) => format!("{number:?}"),
        other => other.to_string(),
    };
    let binding = if text.starts_with('-') {
        Binding::Unary
    } else {
        Binding::Member
    };
    (text, binding)
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('\'');
    for character in text.chars() {
        match character {
            '\'' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            _ if character.is_control() => {
                quoted.push_str(&format!("\\u{:04x}", u32::from(character)))
            }
            _ => quoted.push(character),
        }
    }
    quoted + "'"
}

#[cfg(test)]
mod tests {
    use crate::cel::syntax::parse;

    #[test]
    fn an_expression_is_written_as_it_was_read() {
        for source in [
            "!has(a.b) || (a.b.?c.orValue(1) >= -2 && a['x'][?0] != null)",
            "(a + b) * -(c % 2u) - (d - 1.5)",
            "(a ? b : c) ? 'it\\'s\\n' in [?x, b'\\xff'] : {'k': 1, ?y: z}.k",
            "a.filter(x, x.ok).all(i, x, !(i < x.`a-b`))",
            "Object.spec{replicas: size(a.map(x, x.y))}",
        ] {
            assert_eq!(parse(source).unwrap().to_source(), source);
        }
    }
}
