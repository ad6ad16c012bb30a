//! What an expression compiles to.

use regex::Regex;

use super::library::Function;
use super::{Global, Val};
use crate::Document;

/// One operation of a compiled expression, with its operands.
#[derive(Debug)]
pub(super) enum Node {
    Constant(Constant),
    Global(Global),
    /// `variables.NAME`, by its index among the definitions.
    Variable(usize),
    /// A variable that a macro binds. The number counts outwards: 0 is the innermost.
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
    /// `a ? b : c`.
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

/// A value that is known at compile time.
#[derive(Clone, Debug)]
pub(crate) enum Constant {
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
    /// Makes a constant string.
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

/// An item of a list, a value of a map or a step of a path, with whether a `?` marks it as
/// optional.
#[derive(Debug)]
pub(crate) struct Item<T> {
    pub(crate) value: T,
    pub(crate) optional: bool,
}

/// A chain of fields and indexes, such as `a.b[0].?c`.
#[derive(Debug)]
pub(super) struct Path {
    pub(super) root: Node,
    pub(super) steps: Vec<Item<Node>>,
}

/// An operator that evaluates both of its two operands.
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
    /// Finds the operator by the parser's name for it, such as `_+_`.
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

    /// The operator's name in the parser and in error messages, such as `_+_`.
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
    /// The compiled regular expression, if the function takes one and it is a constant.
    pub(super) regex: Option<Regex>,
}

/// A macro that visits every item of a list or entry of a map.
#[derive(Debug)]
pub(super) struct Loop {
    pub(super) fold: Fold,
    /// The list or map to visit.
    pub(super) range: Node,
    /// Whether it binds the index or key, and then the value.
    pub(super) two_variables: bool,
    /// A test that decides which items the body sees.
    pub(super) filter: Option<Node>,
    pub(super) body: Node,
    /// What each item costs, in the units of the cost limit.
    pub(super) cost: usize,
}

/// How a [`Loop`] combines the values of its body into one result.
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
