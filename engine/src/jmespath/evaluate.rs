//! Evaluates an expression's tree. Nothing but an error allocates outside the arena.

use std::cell::Cell;

use super::node::{Callee, Node, Operator, Projection, Spread};
use super::{Error, Scope};
use crate::{Arena, Map, Value};

/// How many bytes of lists and strings one evaluation may build.
pub(crate) const MAX_BUILT_BYTES: usize = 128 << 20;
pub(super) const ITEM_BYTES: usize = size_of::<Value<'_>>();
/// The limit up to which a float holds every whole number exactly.
const EXACT_INTEGERS: u64 = 1 << 53;

/// An [`Error`] inside the evaluator. A missing key is routine, and so has a variant that does not
/// allocate.
pub(super) enum EvaluationError<'a> {
    Missing(&'a str),
    Other(Box<Error>),
}

impl From<Error> for EvaluationError<'_> {
    #[cold]
    fn from(error: Error) -> Self {
        EvaluationError::Other(Box::new(error))
    }
}

impl EvaluationError<'_> {
    pub(super) fn invalid(message: impl ToString) -> Self {
        Error::Invalid(message.to_string()).into()
    }
}

pub(super) type Evaluated<'a, T = Value<'a>> = Result<T, EvaluationError<'a>>;

/// What `@` stands for.
#[derive(Clone, Copy)]
pub(super) enum Focus<'s, 'a> {
    Value(Value<'a>),
    Scope(&'s dyn Scope<'a>),
}

impl<'a> Focus<'_, 'a> {
    fn value(self) -> Value<'a> {
        match self {
            Focus::Value(value) => value,
            Focus::Scope(scope) => scope.whole(),
        }
    }

    #[inline]
    fn field(self, name: &'a str) -> Evaluated<'a> {
        let found = match self {
            Focus::Value(Value::Map(map)) => map.get(name),
            Focus::Value(_) => Some(Value::Null),
            Focus::Scope(scope) => scope.get(name)?,
        };
        found.ok_or(EvaluationError::Missing(name))
    }
}

/// The state of one evaluation: where to allocate, and how much more it may build.
pub(super) struct Evaluator<'a> {
    pub arena: &'a Arena,
    bytes_left: Cell<usize>,
    /// Whether the results of multiselects are counted against the limit in full.
    measures_selections: bool,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(arena: &'a Arena, measures_selections: bool) -> Self {
        Evaluator {
            arena,
            bytes_left: Cell::new(MAX_BUILT_BYTES),
            measures_selections,
        }
    }

    pub(super) fn run(&self, node: &'a Node, focus: Focus<'_, 'a>) -> Result<Value<'a>, Error> {
        match self.strict(node, focus) {
            Ok(value) => Ok(rounded(value)),
            Err(EvaluationError::Missing(key)) => Err(Error::UnknownKey(key.to_owned())),
            Err(EvaluationError::Other(error)) => Err(*error),
        }
    }

    /// Counts `bytes` against the limit.
    pub(super) fn charge(&self, bytes: usize) -> Evaluated<'a, ()> {
        let left = self.bytes_left.get().checked_sub(bytes).ok_or_else(|| {
            Error::Unsupported(format!(
                "the expression builds more than the limit of {} MiB",
                MAX_BUILT_BYTES >> 20
            ))
        })?;
        self.bytes_left.set(left);
        Ok(())
    }

    /// Runs `work` within the limit, and then gives back what it was charged.
    pub(super) fn without_charge<T>(&self, work: impl FnOnce() -> T) -> T {
        let left = self.bytes_left.get();
        let result = work();
        self.bytes_left.set(left);
        result
    }

    /// Charges what `value` would take if nothing in it were shared.
    pub(super) fn measured(&self, value: Value<'a>) -> Evaluated<'a> {
        self.charge(ITEM_BYTES + value.as_str().map_or(0, str::len))?;
        for item in value.items() {
            self.measured(*item)?;
        }
        for (key, item) in value.entries() {
            self.charge(key.len())?;
            self.measured(*item)?;
        }
        Ok(value)
    }

    /// The node's value, where a missing key is null.
    #[inline]
    pub(super) fn lenient(&self, node: &'a Node, focus: Focus<'_, 'a>) -> Evaluated<'a> {
        match self.strict(node, focus) {
            Err(EvaluationError::Missing(_)) => Ok(Value::Null),
            result => result,
        }
    }

    /// The node's value, where a missing key is an error.
    #[inline]
    fn strict(&self, node: &'a Node, focus: Focus<'_, 'a>) -> Evaluated<'a> {
        match node {
            Node::Field(name) => focus.field(name),
            Node::Text(text) => Ok(Value::Str(text)),
            _ => self.compound(node, focus),
        }
    }

    fn compound(&self, node: &'a Node, focus: Focus<'_, 'a>) -> Evaluated<'a> {
        match node {
            Node::Field(_) | Node::Text(_) => self.strict(node, focus),
            Node::Current => Ok(focus.value()),
            Node::Index(index) => Ok(item_at(focus.value().items(), *index)),
            Node::Literal(document) => Ok(document.value()),
            Node::Chain(steps) => steps
                .iter()
                .try_fold(focus, |focus, step| {
                    self.strict(step, focus).map(Focus::Value)
                })
                .map(Focus::value),
            Node::Binary(operator, sides) => self.binary(*operator, sides, focus),
            Node::Not(operand) => Ok(Value::Bool(!is_truthy(self.lenient(operand, focus)?))),
            Node::Project(projection) => self.project(projection, focus),
            Node::List(_) | Node::Map(_) if matches!(focus, Focus::Value(Value::Null)) => {
                Ok(Value::Null)
            }
            Node::List(items) => self.selected(Value::List(self.each(items, focus)?)),
            Node::Map(entries) => self.select_map(entries, focus),
            Node::Call(Callee::Known(function), arguments) => {
                function.call(self, arguments, self.each(arguments, focus)?)
            }
            Node::Call(Callee::Unknown(name), _) => Err(EvaluationError::invalid(format!(
                "unknown function: {name}"
            ))),
            // A function reads the reference from the tree. Anywhere else Kyverno shows one as
            // `{}`.
            Node::Reference(_) => Ok(Value::Map(Map::default())),
        }
    }

    fn binary(
        &self,
        operator: Operator,
        [left, right]: &'a [Node; 2],
        focus: Focus<'_, 'a>,
    ) -> Evaluated<'a> {
        let left = self.lenient(left, focus)?;
        let right = |focus| self.lenient(right, focus);
        let order = |holds: fn(&f64, &f64) -> bool| {
            let numbers = left.as_f64().zip(right(focus)?.as_f64());
            Ok(numbers.map_or(Value::Null, |(left, right)| {
                Value::Bool(holds(&left, &right))
            }))
        };
        match operator {
            Operator::Pipe => right(Focus::Value(left)),
            Operator::Or if is_truthy(left) => Ok(left),
            Operator::And if !is_truthy(left) => Ok(left),
            Operator::Or | Operator::And => right(focus),
            Operator::Equal => Ok(Value::Bool(rounded(left) == rounded(right(focus)?))),
            Operator::NotEqual => Ok(Value::Bool(rounded(left) != rounded(right(focus)?))),
            Operator::Less => order(f64::lt),
            Operator::LessOrEqual => order(f64::le),
            Operator::Greater => order(f64::gt),
            Operator::GreaterOrEqual => order(f64::ge),
        }
    }

    fn each(&self, nodes: &'a [Node], focus: Focus<'_, 'a>) -> Evaluated<'a, &'a [Value<'a>]> {
        self.charge(nodes.len() * ITEM_BYTES)?;
        Ok(self
            .arena
            .bump()
            .alloc_slice_try_fill_iter(nodes.iter().map(|node| self.lenient(node, focus)))?)
    }

    fn select_map(&self, entries: &'a [(Box<str>, Node)], focus: Focus<'_, 'a>) -> Evaluated<'a> {
        self.charge(entries.len() * 4 * ITEM_BYTES)?;
        let entries = entries
            .iter()
            .map(|(key, node)| self.lenient(node, focus).map(|value| (&**key, value)));
        self.selected(
            self.arena
                .map(self.arena.bump().alloc_slice_try_fill_iter(entries)?),
        )
    }

    /// Returns the result of a multiselect, after counting it against the limit if it could be
    /// huge.
    fn selected(&self, selection: Value<'a>) -> Evaluated<'a> {
        if self.measures_selections {
            self.measured(selection)
        } else {
            Ok(selection)
        }
    }

    fn project(&self, projection: &'a Projection, focus: Focus<'_, 'a>) -> Evaluated<'a> {
        if self.arena.has_shared_documents()
            && let Some(results) = self.project_shared(projection, focus)
        {
            return Ok(results);
        }
        let Projection {
            source,
            spread,
            each,
        } = projection;
        let source = match self.lenient(source, focus) {
            // Kyverno lets these three hide an error in what they spread.
            Err(EvaluationError::Other(error))
                if matches!(spread, Spread::Flatten | Spread::Values | Spread::Filter(_))
                    && matches!(*error, Error::Invalid(_)) =>
            {
                return Ok(Value::Null);
            }
            source => source?,
        };
        self.spread(source, spread, each)
    }

    /// Evaluates `each` on the items that `spread` takes from `source`, and keeps what is not null.
    #[inline]
    pub(super) fn spread(
        &self,
        source: Value<'a>,
        spread: &'a Spread,
        each: &'a Node,
    ) -> Evaluated<'a> {
        let mut results = self.arena.vec();
        let mut visit = |item: Value<'a>| -> Evaluated<'a, ()> {
            self.charge(ITEM_BYTES)?;
            let result = if matches!(each, Node::Current) {
                item
            } else {
                self.lenient(each, Focus::Value(item))?
            };
            if !result.is_null() {
                results.push(result);
            }
            Ok(())
        };
        match (spread, source) {
            (Spread::Items, Value::List(items)) => items.iter().copied().try_for_each(visit)?,
            (Spread::Flatten, Value::List(items)) => {
                items.iter().try_for_each(|item| match item {
                    Value::List(inner) => inner.iter().copied().try_for_each(&mut visit),
                    _ => visit(*item),
                })?
            }
            (Spread::Filter(condition), Value::List(items)) => {
                items.iter().try_for_each(|item| {
                    if is_truthy(self.lenient(condition, Focus::Value(*item))?) {
                        visit(*item)
                    } else {
                        Ok(())
                    }
                })?
            }
            (Spread::Slice { start, stop, step }, Value::List(items)) => {
                slice(items, *start, *stop, *step)?.try_for_each(visit)?;
            }
            // Kyverno visits a null for each entry first, which shows only if a function makes
            // something of it.
            (Spread::Values, Value::Map(map)) => std::iter::repeat_n(Value::Null, map.len())
                .chain(map.entries().iter().map(|(_, value)| *value))
                .try_for_each(visit)?,
            _ => return Ok(Value::Null),
        }
        Ok(Value::List(results.into_bump_slice()))
    }
}

/// Whether JMESPath counts a value as true: anything but null, false and what is empty.
pub(super) fn is_truthy(value: Value<'_>) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => flag,
        Value::Int(_) | Value::Float(_) => true,
        Value::Str(text) => !text.is_empty(),
        Value::List(items) => !items.is_empty(),
        Value::Map(map) => !map.is_empty(),
    }
}

/// A computed number, as an integer where it is one.
pub(super) fn number<'a>(number: f64) -> Value<'a> {
    if number.fract() == 0.0 && number.abs() <= EXACT_INTEGERS as f64 {
        Value::Int(number as i64)
    } else {
        Value::Float(number)
    }
}

/// `value`, or what a float makes of it if it is too large an integer.
#[inline]
pub(super) fn rounded(value: Value<'_>) -> Value<'_> {
    match value {
        Value::Int(whole) if whole.unsigned_abs() > EXACT_INTEGERS => {
            Value::Int(whole as f64 as i64)
        }
        _ => value,
    }
}

/// The item at `index`, which counts from the end if it is negative, or null.
fn item_at<'a>(items: &[Value<'a>], index: i32) -> Value<'a> {
    let at = if index < 0 {
        items.len().checked_sub(index.unsigned_abs() as usize)
    } else {
        Some(index as usize)
    };
    at.and_then(|at| items.get(at)).copied().unwrap_or_default()
}

fn slice<'a>(
    items: &'a [Value<'a>],
    start: Option<i32>,
    stop: Option<i32>,
    step: i32,
) -> Evaluated<'a, impl Iterator<Item = Value<'a>>> {
    let len = items.len() as i64;
    let step = i64::from(step);
    let (first, end) = match step {
        0 => return Err(EvaluationError::invalid("Invalid slice, step cannot be 0")),
        1.. => (0, len),
        _ => (len - 1, -1),
    };
    let resolve = |bound: i32| {
        (i64::from(bound) + if bound < 0 { len } else { 0 }).clamp(first.min(end), first.max(end))
    };
    let start = start.map_or(first, resolve);
    let stop = stop.map_or(end, resolve);
    let indexes = (0..)
        .map(move |count| start + count * step)
        .take_while(move |at| (stop - at) * step.signum() > 0);
    Ok(indexes.filter_map(|at| items.get(at as usize).copied()))
}
