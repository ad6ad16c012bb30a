//! Prints an expression, on one line if it fits and otherwise broken at its outermost operators.

use std::fmt;

use super::tokens::{is_identifier, quote};
use super::typing::common_type;
use super::{Expr, Loop, LoopKind, Operator, Step, TRUE, Var};

/// Words that cannot be a variable, because CEL reserves them or a policy has a global of that name.
const RESERVED: &str = "as break const continue else false for function http if image import in \
    json let list loop map math namespace null object package params request resource return \
    string time true type var variables void while yaml";

/// How tightly an expression holds together. One inside a tighter one needs parentheses.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Conditional,
    Logic,
    Comparison,
    Sum,
    Product,
    Unary,
    Member,
}

impl fmt::Display for Expr {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&Printer::default().print(self, None))
    }
}

impl Expr {
    /// The text, in lines of at most `width` characters where it can be broken.
    pub(in crate::convert) fn wrapped(&self, width: usize) -> String {
        Printer::default().print(self, Some(width))
    }

    fn binding(&self) -> Binding {
        match self {
            Expr::If(..) | Expr::Verbatim(_) => Binding::Conditional,
            Expr::And(_) | Expr::Or(_) => Binding::Logic,
            Expr::Binary(Operator::Add | Operator::Subtract, ..) => Binding::Sum,
            Expr::Binary(Operator::Multiply | Operator::Divide | Operator::Modulo, ..) => {
                Binding::Product
            }
            Expr::Binary(..) => Binding::Comparison,
            Expr::Has(path)
                if only_optional_step(path).is_some_and(|(_, step)| is_map_key(step)) =>
            {
                Binding::Comparison
            }
            Expr::Not(_) | Expr::Int(..0) | Expr::Float(_) => Binding::Unary,
            _ => Binding::Member,
        }
    }
}

/// The line width that is left, or `None` to print on one line.
type Width = Option<usize>;

fn narrower(width: Width) -> Width {
    width.map(|width| width.saturating_sub(2))
}

fn indent(lines: &str) -> String {
    lines.replace('\n', "\n  ")
}

#[derive(Default)]
struct Printer {
    /// The variables in scope, each with the name that it was given.
    names: Vec<(Var, String)>,
}

impl Printer {
    fn print(&mut self, expr: &Expr, width: Width) -> String {
        let line = self.node(expr, None);
        match width {
            Some(limit) if line.chars().count() > limit => self.node(expr, width),
            _ => line,
        }
    }

    /// Prints `expr`, in parentheses if it binds less tightly than `least`.
    fn operand(&mut self, expr: &Expr, least: Binding, width: Width) -> String {
        if expr.binding() >= least {
            return self.print(expr, width);
        }
        let inner = self.print(expr, narrower(width));
        // An author's text may end in a comment.
        if inner.contains('\n') || (matches!(expr, Expr::Verbatim(_)) && inner.contains("//")) {
            format!("(\n  {}\n)", indent(&inner))
        } else {
            format!("({inner})")
        }
    }

    fn node(&mut self, expr: &Expr, width: Width) -> String {
        let gap = if width.is_some() { "\n" } else { " " };
        match expr {
            Expr::Null => "null".to_owned(),
            Expr::Bool(flag) => flag.to_string(),
            Expr::Int(number) => number.to_string(),
            Expr::Float(number) => format!("{number:?}"),
            Expr::Text(text) => quote(text),
            Expr::Name(text) | Expr::Verbatim(text) => text.clone(),
            Expr::Var(var) => {
                let given = self.names.iter().rev().find(|(known, _)| known == var);
                given.map_or_else(
                    || format!("{}_{}", var.name, var.id),
                    |(_, name)| name.clone(),
                )
            }
            Expr::Select(base, step) => {
                self.operand(base, Binding::Member, width) + &self.key(&step.key, "")
            }
            Expr::Optional(base, key) => {
                self.operand(base, Binding::Member, width) + &self.key(key, "?")
            }
            Expr::Has(path) => self.has(path, width),
            Expr::OrValue(path, default) => {
                let path = self.optional_chain(path, width);
                self.call(
                    format!("{path}.orValue"),
                    std::slice::from_ref(default),
                    width,
                )
            }
            Expr::List(items) => self.list(items, width),
            Expr::Map(entries) => {
                let values = self.items(entries.iter().map(|(_, value)| value), width);
                let entries = entries.iter().zip(values);
                let entries: Vec<_> = entries
                    .map(|((key, _), value)| format!("{}: {value}", self.print(key, None)))
                    .collect();
                enclose("{", &entries, "}", width)
            }
            Expr::Struct(kind, fields) => {
                let fields = fields
                    .iter()
                    .map(|(key, value)| format!("{key}: {}", self.print(value, narrower(width))));
                enclose(
                    &format!("{kind}{{"),
                    &fields.collect::<Vec<_>>(),
                    "}",
                    width,
                )
            }
            Expr::Not(inner) => format!("!{}", self.operand(inner, Binding::Member, width)),
            Expr::And(items) => self
                .operands(items.iter(), Binding::Comparison, width)
                .join(&format!(" &&{gap}")),
            Expr::Or(items) => self
                .operands(items.iter(), Binding::Comparison, width)
                .join(&format!(" ||{gap}")),
            Expr::If(test, then, otherwise) => self.conditional(test, then, otherwise, width),
            Expr::Binary(Operator::Add, ..) => self
                .operands(expr.addends().into_iter(), Binding::Product, width)
                .join(&format!(" +{gap}")),
            Expr::Binary(operator, left, right) => self.binary(*operator, left, right, width),
            Expr::Call(function, arguments) => self.call(function.clone(), arguments, width),
            Expr::Method(target, function, arguments) => {
                let target = self.operand(target, Binding::Member, width);
                match &arguments[..] {
                    // An author's macro keeps its variable on the first line, as a `Loop` does.
                    [Expr::Name(variable), body] if width.is_some() => {
                        let body = indent(&self.print(body, narrower(width)));
                        format!("{target}.{function}({variable},\n  {body})")
                    }
                    _ => self.call(format!("{target}.{function}"), arguments, width),
                }
            }
            Expr::Loop(each) => self.each(each, width),
            Expr::Keys(map) => self.operand(map, Binding::Member, width) + ".map(key, key)",
        }
    }

    fn operands<'e>(
        &mut self,
        items: impl Iterator<Item = &'e Expr>,
        least: Binding,
        width: Width,
    ) -> Vec<String> {
        items.map(|item| self.operand(item, least, width)).collect()
    }

    /// `.key` or `[key]`, with `mark` after the dot or the bracket.
    fn key(&mut self, key: &Expr, mark: &str) -> String {
        match key.as_text().filter(|key| is_identifier(key)) {
            Some(field) => format!(".{mark}{field}"),
            None => format!("[{mark}{}]", self.print(key, None)),
        }
    }

    fn optional_chain(&mut self, path: &Expr, width: Width) -> String {
        match path {
            Expr::Select(base, step) if is_optional(path) => {
                self.optional_chain(base, width) + &self.key(&step.key, "?")
            }
            _ => self.operand(path, Binding::Member, width),
        }
    }

    fn has(&mut self, path: &Expr, width: Width) -> String {
        match only_optional_step(path) {
            Some((base, step)) if is_map_key(step) => {
                format!(
                    "{} in {}",
                    self.print(&step.key, None),
                    self.operand(base, Binding::Sum, width)
                )
            }
            Some((_, step)) if step.key.as_text().is_some() => {
                format!("has({})", self.print(path, width))
            }
            _ => self.optional_chain(path, width) + ".hasValue()",
        }
    }

    /// The items of a list or the values of a map, as `dyn` unless they have one type.
    fn items<'e>(
        &mut self,
        items: impl Iterator<Item = &'e Expr> + Clone,
        width: Width,
    ) -> Vec<String> {
        let is_uniform = items.clone().count() < 2 || common_type(items.clone()).is_some();
        let print = |item| {
            let text = self.print(item, narrower(width));
            if is_uniform {
                text
            } else {
                format!("dyn({text})")
            }
        };
        items.map(print).collect()
    }

    fn list(&mut self, items: &[Expr], width: Width) -> String {
        let printed = self.items(items.iter(), width);
        let Some(limit) = width.filter(|_| items.iter().all(Expr::is_scalar)) else {
            return enclose("[", &printed, "]", width);
        };
        let mut rows: Vec<String> = Vec::new();
        for item in printed {
            match rows.last_mut() {
                Some(row) if row.len() + item.len() + 5 <= limit => row.extend([", ", &item]),
                _ => rows.push(item),
            }
        }
        enclose("[", &rows, "]", width)
    }

    fn conditional(&mut self, test: &Expr, then: &Expr, otherwise: &Expr, width: Width) -> String {
        let test = self.operand(test, Binding::Logic, width);
        let mut first = self.operand(then, Binding::Logic, narrower(width));
        let second = self.print(otherwise, narrower(width));
        let has_two_types =
            matches!((then.checked_type(), otherwise.checked_type()), (Some(a), Some(b)) if a != b);
        if has_two_types || *then == Expr::Null || *otherwise == Expr::Null {
            first = format!("dyn({first})");
        }
        match (width, otherwise) {
            (None, _) => format!("{test} ? {first} : {second}"),
            (_, Expr::If(..)) => format!("{test} ? {} :\n{second}", indent(&first)),
            _ => format!("{test}\n? {}\n: {}", indent(&first), indent(&second)),
        }
    }

    fn binary(&mut self, operator: Operator, left: &Expr, right: &Expr, width: Width) -> String {
        let (symbol, least) = match operator {
            Operator::Equal => ("==", Binding::Sum),
            Operator::NotEqual => ("!=", Binding::Sum),
            Operator::Less => ("<", Binding::Sum),
            Operator::LessOrEqual => ("<=", Binding::Sum),
            Operator::Greater => (">", Binding::Sum),
            Operator::GreaterOrEqual => (">=", Binding::Sum),
            Operator::In => ("in", Binding::Sum),
            Operator::Add => ("+", Binding::Product),
            Operator::Subtract => ("-", Binding::Product),
            Operator::Multiply => ("*", Binding::Unary),
            Operator::Divide => ("/", Binding::Unary),
            Operator::Modulo => ("%", Binding::Unary),
        };
        let first = self.operand(left, least, width);
        if width.is_none() || right.is_scalar() {
            return format!("{first} {symbol} {}", self.operand(right, least, None));
        }
        if let Expr::List(items) = right {
            return format!("{first} {symbol} {}", self.list(items, width));
        }
        format!(
            "{first} {symbol}\n  {}",
            indent(&self.operand(right, least, narrower(width)))
        )
    }

    fn call(&mut self, head: String, arguments: &[Expr], width: Width) -> String {
        let line = self
            .operands(arguments.iter(), Binding::Conditional, None)
            .join(", ");
        let is_short =
            line.len() < 12 || width.is_none_or(|limit| last_line(&head) + line.len() + 2 <= limit);
        if is_short {
            return format!("{head}({line})");
        }
        let arguments = self.operands(arguments.iter(), Binding::Conditional, narrower(width));
        format!("{head}(\n  {})", indent(&arguments.join(",\n")))
    }

    fn each(&mut self, each: &Loop, width: Width) -> String {
        let range = match &each.range {
            Expr::Keys(map) if each.index.is_none() => map,
            other => other,
        };
        let range = self.operand(range, Binding::Member, width);
        let function = match each.kind {
            LoopKind::All => "all",
            LoopKind::Exists => "exists",
            LoopKind::Map if each.is_filter() => "filter",
            LoopKind::Map if each.index.is_some() => "transformList",
            LoopKind::Map => "map",
            LoopKind::MapValues => "transformMap",
            LoopKind::MapEntries => "transformMapEntry",
        };
        let outer = self.names.len();
        let variables: Vec<_> = each
            .index
            .iter()
            .chain([&each.item])
            .map(|var| self.declare(var))
            .collect();
        let keep = Some(&each.keep).filter(|keep| **keep != TRUE);
        let body = Some(&each.body).filter(|_| !each.is_filter());
        let parts = self.operands(
            keep.into_iter().chain(body),
            Binding::Conditional,
            narrower(width),
        );
        self.names.truncate(outer);
        let head = format!("{range}.{function}({},", variables.join(", "));
        match width {
            None => format!("{head} {})", parts.join(", ")),
            Some(_) => format!("{head}\n  {})", indent(&parts.join(",\n"))),
        }
    }

    /// Names a variable so that it hides no other.
    fn declare(&mut self, var: &Var) -> String {
        let is_reserved = RESERVED.split_whitespace().any(|word| word == var.name);
        let stem = if is_reserved {
            format!("{}Name", var.name)
        } else {
            var.name.clone()
        };
        let mut name = stem.clone();
        for number in 2.. {
            if self.names.iter().all(|(_, taken)| *taken != name) {
                break;
            }
            name = format!("{stem}{number}");
        }
        self.names.push((var.clone(), name.clone()));
        name
    }
}

fn last_line(text: &str) -> usize {
    text.rsplit('\n').next().map_or(0, str::len)
}

fn enclose(open: &str, items: &[String], close: &str, width: Width) -> String {
    if width.is_none() || items.is_empty() {
        return format!("{open}{}{close}", items.join(", "));
    }
    format!("{open}\n  {}\n{close}", indent(&items.join(",\n")))
}

/// Whether some step of a chain may be absent.
fn is_optional(path: &Expr) -> bool {
    matches!(path, Expr::Select(base, step) if step.may_be_absent || is_optional(base))
}

/// The last step of a chain and what it applies to, if no earlier step may be absent.
fn only_optional_step(path: &Expr) -> Option<(&Expr, &Step)> {
    match path {
        Expr::Select(base, step) if !is_optional(base) => Some((base, step)),
        _ => None,
    }
}

/// Whether a step's key is a string that cannot follow a dot.
fn is_map_key(step: &Step) -> bool {
    step.key.as_text().is_some_and(|key| !is_identifier(key))
}
