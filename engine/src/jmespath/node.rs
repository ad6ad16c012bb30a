//! The tree that the evaluator walks.

use super::functions::Function;
use crate::Document;

/// One node of an expression.
#[derive(Clone, Debug)]
pub(crate) enum Node {
    /// `@`
    Current,
    Field(Box<str>),
    Index(i32),
    Text(Box<str>),
    Literal(Document),
    /// `a.b[0]`: each step works on the value of the one before.
    Chain(Box<[Node]>),
    Binary(Operator, Box<[Node; 2]>),
    Not(Box<Node>),
    Project(Box<Projection>),
    /// `[a, b]`
    List(Box<[Node]>),
    /// `{a: a, b: b}`
    Map(Box<[(Box<str>, Node)]>),
    Call(Callee, Box<[Node]>),
    /// `&a`
    Reference(Box<Node>),
}

/// An operator with two operands.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Operator {
    Pipe,
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// The function that a call names. An unknown one is an error only when it is called.
#[derive(Clone, Debug)]
pub(crate) enum Callee {
    Known(&'static Function),
    Unknown(Box<str>),
}

/// Evaluates `each` on the items that `spread` takes from `source`, and keeps what is not null.
#[derive(Clone, Debug)]
pub(crate) struct Projection {
    pub source: Node,
    pub spread: Spread,
    pub each: Node,
}

/// How a projection takes items from its source.
#[derive(Clone, Debug)]
pub(crate) enum Spread {
    /// `[*]`
    Items,
    /// `[]`
    Flatten,
    /// `*`
    Values,
    /// `[?condition]`
    Filter(Node),
    /// `[start:stop:step]`
    Slice {
        start: Option<i32>,
        stop: Option<i32>,
        step: i32,
    },
}
