//! What an expression compiles to.

use regex::Regex;

use super::library::Function;
use super::{Global, Val};
use crate::Document;

#[derive(Debug)]
pub(super) enum Node {
    Constant(Constant),
    Global(Global),
    /// `variables.NAME`, by its place among the definitions.
    Variable(usize),
    /// A variable of a macro, by how many others were bound after it.
    Local(usize),
    Path(Box<Path>),
    /// `has(path.field)`.
    Has(Box<Path>, Box<str>),
    Not(Box<Node>),
    Negate(Box<Node>),
    /// `||` when `settled_by` is true, and `&&` when it is false.
    Logic {
        settled_by: bool,
        operands: Box<[Node]>,
    },
    Conditional(Box<[Node; 3]>),
    Binary(Operator, Box<[Node; 2]>),
    /// `a.orValue(b)` when `unwrap` is set, and otherwise `a.or(b)`.
    Fallback {
        unwrap: bool,
        operands: Box<[Node; 2]>,
    },
    /// `a.optMap(x, b)` when `wrap` is set, and otherwise `a.optFlatMap(x, b)`.
    MapOptional {
        wrap: bool,
        operands: Box<[Node; 2]>,
    },
    /// `cel.bind(x, a, b)`.
    Bind(Box<[Node; 2]>),
    List(Box<[Item<Node>]>),
    Map(Box<[(Node, Item<Node>)]>),
    Call(Box<Invocation>),
    Loop(Box<Loop>),
}

#[derive(Clone, Debug)]
pub(super) enum Constant {
    Scalar(Val<'static>),
    Str(Box<str>),
    Bytes(Box<[u8]>),
    /// A list or map of constants.
    Json(Document),
}

impl Constant {
    #[inline]
    pub(super) fn val(&self) -> Val<'_> {
        match self {
            Constant::Scalar(scalar) => *scalar,
            Constant::Str(text) => Val::Str(text),
            Constant::Bytes(bytes) => Val::Bytes(bytes),
            Constant::Json(document) => document.value().into(),
        }
    }
}

impl Node {
    pub(super) fn text(text: &str) -> Node {
        Node::Constant(Constant::Str(text.into()))
    }

    /// The string, if the node is a constant one.
    pub(super) fn as_text(&self) -> Option<&str> {
        match self {
            Node::Constant(Constant::Str(text)) => Some(text),
            _ => None,
        }
    }
}

/// Something that may have a `?` before it: an item of a list, a value of a map or a step of a path.
#[derive(Debug)]
pub(super) struct Item<T> {
    pub(super) value: T,
    pub(super) optional: bool,
}

/// A chain of fields and indexes, such as `a.b[0].?c`.
#[derive(Debug)]
pub(super) struct Path {
    pub(super) root: Node,
    pub(super) steps: Vec<Item<Node>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    Remainder,
}

impl Operator {
    pub(super) fn named(name: &str) -> Option<Operator> {
        use Operator::*;
        [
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
            Remainder,
        ]
        .into_iter()
        .find(|operator| operator.name() == name)
    }

    /// What the parser and error messages call it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Operator::Equal => "_==_",
            Operator::NotEqual => "_!=_",
            Operator::Less => "_<_",
            Operator::LessOrEqual => "_<=_",
            Operator::Greater => "_>_",
            Operator::GreaterOrEqual => "_>=_",
            Operator::In => "@in",
            Operator::Add => "_+_",
            Operator::Subtract => "_-_",
            Operator::Multiply => "_*_",
            Operator::Divide => "_/_",
            Operator::Remainder => "_%_",
        }
    }
}

/// A call of a library function.
#[derive(Debug)]
pub(super) struct Invocation {
    /// The overloads that the arguments may fit.
    pub(super) candidates: Vec<&'static Function>,
    /// A method's receiver comes first.
    pub(super) arguments: Vec<Node>,
    /// The function's pattern, where that is a constant.
    pub(super) regex: Option<Regex>,
}

/// A macro that visits every item of a list or entry of a map.
#[derive(Debug)]
pub(super) struct Loop {
    pub(super) fold: Fold,
    pub(super) range: Node,
    /// Whether it binds the index or key, and then the value.
    pub(super) two_variables: bool,
    pub(super) filter: Option<Node>,
    pub(super) body: Node,
    /// What one round costs.
    pub(super) cost: usize,
}

/// What a [`Loop`] makes of the values of its body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fold {
    All,
    Exists,
    ExistsOne,
    List,
    Map,
    MapEntries,
    SortBy,
}
