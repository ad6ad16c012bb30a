//! CEL expressions as trees: how they are built, simplified and printed.

mod absorb;
mod build;
mod facts;
mod loops;
mod print;
mod tokens;
mod typing;
mod walk;

use std::sync::atomic::{AtomicU32, Ordering};

pub(super) use build::{add, and, binary, call, choose, equal, has, is_in, not, or, or_value};
pub(super) use loops::{all, exists, filter, flatten, keys, map};

use super::types::Class;
use crate::{Arena, Value};

/// One node of a CEL expression. The functions of this module fold constants as they build it.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Expr {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(String),
    /// A global such as `object`, or the name of a type.
    Name(String),
    Var(Var),
    /// Reads a field or an item, and is an error if that is absent.
    Select(Box<Expr>, Box<Step>),
    /// Whether every step of a chain of `Select`s is present.
    Has(Box<Expr>),
    /// A chain of `Select`s, or a default if some step of it is absent.
    OrValue(Box<Expr>, Box<Expr>),
    /// `a.?b` or `a[?b]`, as an author wrote it.
    Optional(Box<Expr>, Box<Expr>),
    List(Vec<Expr>),
    Map(Vec<(Expr, Expr)>),
    /// `JSONPatch{op: …}`
    Struct(&'static str, Vec<(&'static str, Expr)>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    /// `test ? then : otherwise`
    If(Box<Expr>, Box<Expr>, Box<Expr>),
    Binary(Operator, Box<Expr>, Box<Expr>),
    Call(String, Vec<Expr>),
    Method(Box<Expr>, String, Vec<Expr>),
    Loop(Box<Loop>),
    /// The list of a map's keys. A loop over it is written as a loop over the map.
    Keys(Box<Expr>),
    /// An author's own text, which is printed as it is.
    Verbatim(String),
}

/// One step of a chain such as `a.b[0]`.
#[derive(Clone, Debug)]
pub(super) struct Step {
    pub(super) key: Expr,
    pub(super) may_be_absent: bool,
    /// What the step leads to, which decides the default that reads best.
    pub(super) class: Class,
}

/// Two steps with one key lead to the same value, whatever else is known about them.
impl PartialEq for Step {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

/// An operator between two operands, other than `&&` and `||`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    In,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
}

/// The variable of a loop. It gets its final name when it is printed.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Var {
    id: u32,
    name: String,
}

impl Var {
    /// A variable that differs from every other, so that no substitution can capture it.
    pub(super) fn new(name: &str) -> Self {
        static NEXT_ID: AtomicU32 = AtomicU32::new(0);
        Var {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name: name.to_owned(),
        }
    }

    pub(super) fn read(&self) -> Expr {
        Expr::Var(self.clone())
    }
}

/// A macro such as `range.all(item, body)`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Loop {
    pub(super) kind: LoopKind,
    pub(super) range: Expr,
    /// The item's index, or its key in a map, for the macros that take two variables.
    pub(super) index: Option<Var>,
    pub(super) item: Var,
    /// Which items a `Map` keeps. It is `true` for the other kinds.
    pub(super) keep: Expr,
    pub(super) body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum LoopKind {
    All,
    Exists,
    /// Makes a list. One whose body is its item is a filter.
    Map,
    /// Makes a map with the same keys.
    MapValues,
    /// Makes one map of the maps that its body gives.
    MapEntries,
}

pub(super) const TRUE: Expr = Expr::Bool(true);
pub(super) const FALSE: Expr = Expr::Bool(false);
pub(super) const EMPTY_LIST: Expr = Expr::List(Vec::new());
pub(super) const EMPTY_MAP: Expr = Expr::Map(Vec::new());

pub(super) fn text(text: impl Into<String>) -> Expr {
    Expr::Text(text.into())
}

/// A list of constant strings.
pub(super) fn texts<T: Into<String>>(items: impl IntoIterator<Item = T>) -> Expr {
    Expr::List(items.into_iter().map(text).collect())
}

pub(super) fn name(name: &str) -> Expr {
    Expr::Name(name.to_owned())
}

impl Expr {
    /// The literal that stands for `value`.
    pub(super) fn literal(value: Value<'_>) -> Expr {
        match value {
            Value::Null => Expr::Null,
            Value::Bool(flag) => Expr::Bool(flag),
            Value::Int(number) => Expr::Int(number),
            Value::Float(number) => Expr::Float(number),
            Value::Str(found) => text(found),
            Value::List(items) => Expr::List(items.iter().copied().map(Expr::literal).collect()),
            Value::Map(map) => {
                let entries = map.entries().iter();
                Expr::Map(
                    entries
                        .map(|(key, value)| (text(*key), Expr::literal(*value)))
                        .collect(),
                )
            }
        }
    }

    /// The value of a literal, or `None` for any other expression.
    pub(super) fn constant<'a>(&'a self, arena: &'a Arena) -> Option<Value<'a>> {
        Some(match self {
            Expr::Null => Value::Null,
            Expr::Bool(flag) => Value::Bool(*flag),
            Expr::Int(number) => Value::Int(*number),
            Expr::Float(number) => Value::Float(*number),
            Expr::Text(found) => Value::Str(found),
            Expr::List(items) => {
                let items = items.iter().map(|item| item.constant(arena));
                arena.list(&items.collect::<Option<Vec<_>>>()?)
            }
            Expr::Map(entries) => {
                let entries = entries
                    .iter()
                    .map(|(key, value)| Some((key.as_text()?, value.constant(arena)?)));
                arena.map(&entries.collect::<Option<Vec<_>>>()?)
            }
            _ => return None,
        })
    }

    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Expr::Text(found) => Some(found),
            _ => None,
        }
    }

    /// Reads a field that is always there.
    pub(super) fn field(self, key: &str) -> Expr {
        self.select(Step {
            key: text(key),
            may_be_absent: false,
            class: Class::Any,
        })
    }

    /// Reads a field or an item that may be absent.
    pub(super) fn optional(self, key: Expr, class: Class) -> Expr {
        self.select(Step {
            key,
            may_be_absent: true,
            class,
        })
    }

    /// Reads an item that is always there.
    pub(super) fn at(self, key: Expr) -> Expr {
        self.select(Step {
            key,
            may_be_absent: false,
            class: Class::Any,
        })
    }

    /// Whether the two are the same apart from the identity of their loops' variables.
    pub(super) fn is_like(&self, other: &Expr) -> bool {
        self.to_string() == other.to_string()
    }

    /// Whether this is the chain of `Select`s `prefix`, or continues it.
    pub(super) fn extends(&self, prefix: &Expr) -> bool {
        self == prefix || matches!(self, Expr::Select(base, _) if base.extends(prefix))
    }

    /// The last field that this reads, which suggests a name for it.
    pub(super) fn last_field(&self) -> Option<&str> {
        match self {
            Expr::Select(base, step) => step.key.as_text().or_else(|| base.last_field()),
            Expr::OrValue(path, _) => path.last_field(),
            Expr::Binary(Operator::Add, left, _) => left.last_field(),
            Expr::Method(target, ..) => target.last_field(),
            Expr::Loop(each) => each.body.last_field().or_else(|| each.range.last_field()),
            _ => None,
        }
    }

    /// The operands of a chain of `+`, or else this alone.
    pub(super) fn addends(&self) -> Vec<&Expr> {
        match self {
            Expr::Binary(Operator::Add, left, right) => [left.addends(), right.addends()].concat(),
            _ => vec![self],
        }
    }

    /// The operands of `&&`, or else this alone. `true` has none.
    pub(super) fn conjuncts(self) -> Vec<Expr> {
        match self {
            Expr::And(items) => items,
            Expr::Bool(true) => Vec::new(),
            other => vec![other],
        }
    }

    /// The same conjunction without the tests of presence that a test of a longer chain includes.
    pub(super) fn without_implied_presence(self) -> Expr {
        let tests = self.conjuncts();
        let is_implied = |test: &Expr| {
            let Expr::Has(short) = test else { return false };
            tests.iter().any(
                |other| matches!(other, Expr::Has(long) if long != short && long.extends(short)),
            )
        };
        and(tests.iter().filter(|test| !is_implied(test)).cloned())
    }

    /// Simplifies this expression for a place where `fact` is known to hold.
    pub(super) fn given(&self, fact: &Expr) -> Expr {
        facts::given(self, fact)
    }

    /// An equal expression without the tests that others imply.
    pub(super) fn reduced(&self) -> Expr {
        self.given(&TRUE)
    }

    /// The final form, with tests of presence turned into optional chaining where that is shorter.
    pub(super) fn simplified(&self) -> Expr {
        let absorbed = absorb::absorb(&self.reduced());
        facts::drop_needless_optionals(&absorb::absorb(&absorbed.reduced()))
    }
}
