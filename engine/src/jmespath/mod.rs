//! JMESPath, in Kyverno's dialect.
//!
//! It differs from the specification in three ways. A missing key is an error along a plain chain
//! of dots and indexes, and null anywhere else. Every number is a 64-bit float, though whole ones
//! come back as [`Value::Int`]. And there are more [`functions()`].
//!
//! ```
//! use kyverno_engine::{Arena, Value, jmespath::Expression};
//!
//! let arena = Arena::new();
//! let pod = Value::from_json(&arena, r#"{"containers": [{"name": "web"}, {"name": "log"}]}"#)?;
//! let names = Expression::compile("join(', ', containers[].name)")?;
//! assert_eq!(names.search(&arena, pod)?, Value::Str("web, log"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod evaluate;
mod functions;
mod lower;
pub(crate) mod node;
mod outline;
mod prepare;
pub(crate) mod reads;
mod shared;
#[cfg(test)]
mod tests;

pub(crate) use evaluate::MAX_BUILT_BYTES;
use evaluate::{Evaluator, Focus};
pub(crate) use functions::function_names;
pub use functions::{Function, functions};
use node::Node;

use crate::{Arena, Value};

/// Multiselects that could repeat a value more often than this have their results measured.
const HARMLESS_REPEATS: usize = 256;
/// How deep a value may be that one expression hands to the next.
pub(crate) const MAX_VALUE_DEPTH: usize = 512;

/// An expression that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct SyntaxError {
    /// What is wrong.
    pub message: String,
    /// Where, in bytes from the start of the expression.
    pub offset: usize,
}

/// Why an expression has no value. Where Kyverno fails too, the text is Kyverno's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A plain chain of dots and indexes names a key that is not there.
    #[error("Unknown key \"{0}\" in path")]
    UnknownKey(String),
    /// A variable could not be loaded, for this reason.
    #[error("{0}")]
    Scope(String),
    /// A function or a slice was given something that it does not take.
    #[error("{0}")]
    Invalid(String),
    /// Kyverno might have an answer, but this engine has none: it lacks a feature, or hit a limit.
    #[error("{0}")]
    Unsupported(String),
}

/// A root map whose entries load when they are first read.
pub(crate) trait Scope<'a> {
    fn get(&self, name: &str) -> Result<Option<Value<'a>>, Error>;
    /// The entries loaded so far, for `@` and `*` at the root.
    fn whole(&self) -> Value<'a>;
}

/// A compiled expression.
#[derive(Clone, Debug)]
pub struct Expression {
    pub(crate) root: Node,
    /// How often its multiselects could repeat one value.
    repeats: usize,
    has_calls: bool,
}

impl Expression {
    /// Reads `source`. As in Kyverno, an unknown function is an error only when it is called.
    pub fn compile(source: &str) -> Result<Expression, SyntaxError> {
        lower::compile(source)
    }

    /// The expression's value on `root`.
    pub fn search<'a>(&'a self, arena: &'a Arena, root: Value<'a>) -> Result<Value<'a>, Error> {
        Evaluator::new(arena, self.repeats > HARMLESS_REPEATS).run(&self.root, Focus::Value(root))
    }

    /// The expression's tree, a node a line, for people to read.
    pub fn outline(&self) -> String {
        outline::Outline::of(&self.root).to_string()
    }

    /// Whether its result can repeat or wrap a value, and so grow by more than the memory that it
    /// takes.
    pub(crate) fn may_repeat(&self) -> bool {
        self.repeats > 1 || self.has_calls
    }

    /// The expression's value on the variables of `scope`.
    pub(crate) fn search_in<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &dyn Scope<'a>,
    ) -> Result<Value<'a>, Error> {
        Evaluator::new(arena, self.repeats > HARMLESS_REPEATS).run(&self.root, Focus::Scope(scope))
    }
}

/// Whether `value`, with nothing in it shared, is no larger than one expression may build, nor too
/// deep to walk.
pub(crate) fn is_within_limit(arena: &Arena, value: Value<'_>) -> bool {
    Evaluator::new(arena, true).measured(value).is_ok() && height(value) <= MAX_VALUE_DEPTH
}

/// How many levels of lists and maps `value` has.
fn height(value: Value<'_>) -> usize {
    let children = value
        .items()
        .iter()
        .chain(value.entries().iter().map(|(_, child)| child));
    children
        .map(|child| height(*child) + 1)
        .max()
        .unwrap_or_default()
}

/// A result as Kyverno prints it: compact JSON with sorted keys.
pub fn to_json(result: Value<'_>) -> String {
    crate::go::json::to_string(result)
}

/// Like [`to_json`], indented by two spaces.
pub fn to_json_pretty(result: Value<'_>) -> String {
    crate::go::json::to_string_pretty(result)
}
