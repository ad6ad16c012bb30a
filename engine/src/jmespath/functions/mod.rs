//! The functions, a family a file, and the checks on their arguments.

mod arithmetic;
mod collections;
mod encoding;
mod matching;
mod references;
mod standard;
mod strings;
mod time;

use std::fmt;

use super::evaluate::{Evaluated, EvaluationError, Evaluator, Focus, ITEM_BYTES};
use super::node::Node;
use crate::value::trace::texts_of;
use crate::{Arena, Value, go};

const KYVERNO_FAMILIES: [&[Function]; 7] = [
    arithmetic::FUNCTIONS,
    collections::FUNCTIONS,
    encoding::FUNCTIONS,
    matching::FUNCTIONS,
    references::FUNCTIONS,
    strings::FUNCTIONS,
    time::FUNCTIONS,
];

/// The functions that Kyverno adds to those of the JMESPath specification.
pub fn functions() -> impl Iterator<Item = &'static Function> {
    KYVERNO_FAMILIES.into_iter().flatten()
}

/// The name of every function, those of the specification included.
pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
    functions().chain(standard::FUNCTIONS).map(Function::name)
}

pub(super) fn find(name: &str) -> Option<&'static Function> {
    functions()
        .chain(standard::FUNCTIONS)
        .find(|function| function.name == name)
}

/// A type that a parameter takes or a function gives.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Type {
    Any,
    Bool,
    Number,
    Text,
    List,
    Numbers,
    Texts,
    Map,
    Reference,
}

impl Type {
    fn name(self) -> &'static str {
        match self {
            Type::Any => "any",
            Type::Bool => "bool",
            Type::Number => "number",
            Type::Text => "string",
            Type::List => "array",
            Type::Numbers => "array[number]",
            Type::Texts => "array[string]",
            Type::Map => "object",
            Type::Reference => "expref",
        }
    }

    fn admits(self, node: &Node, value: Value<'_>) -> bool {
        match (self, value) {
            (Type::Numbers, Value::List(items)) => items.iter().all(|item| item.as_f64().is_some()),
            (Type::Texts, Value::List(items)) => items.iter().all(|item| item.as_str().is_some()),
            (Type::Reference, _) => matches!(node, Node::Reference(_)),
            (Type::Any, _)
            | (Type::Bool, Value::Bool(_))
            | (Type::Number, Value::Int(_) | Value::Float(_))
            | (Type::Text, Value::Str(_))
            | (Type::List, Value::List(_))
            | (Type::Map, Value::Map(_)) => true,
            _ => false,
        }
    }
}

/// The types that one parameter takes.
type Parameter = &'static [Type];
type Body = for<'c, 'a> fn(&Call<'c, 'a>) -> Evaluated<'a>;

const ANY: Parameter = &[Type::Any];
const LIST: Parameter = &[Type::List];
const MAP: Parameter = &[Type::Map];
const NUMBER: Parameter = &[Type::Number];
const TEXT: Parameter = &[Type::Text];
const TEXT_OR_NUMBER: Parameter = &[Type::Text, Type::Number];

/// A function that an expression can call.
pub struct Function {
    name: &'static str,
    parameters: &'static [Parameter],
    /// Whether the last parameter may be repeated.
    is_variadic: bool,
    returns: Type,
    description: &'static str,
    body: Body,
}

impl Function {
    const fn new(name: &'static str, parameters: &'static [Parameter], body: Body) -> Self {
        Function {
            name,
            parameters,
            is_variadic: false,
            returns: Type::Any,
            description: "",
            body,
        }
    }

    const fn variadic(self) -> Self {
        Function {
            is_variadic: true,
            ..self
        }
    }

    /// Sets the result's type and the description, which `jp function` prints.
    const fn gives(self, returns: Type, description: &'static str) -> Self {
        Function {
            returns,
            description,
            ..self
        }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its name and types, such as `split(string, string) array[string]`.
    pub fn signature(&self) -> String {
        let choices = |types: &Parameter| {
            types
                .iter()
                .map(|choice| choice.name())
                .collect::<Vec<_>>()
                .join("|")
        };
        let parameters: Vec<_> = self.parameters.iter().map(choices).collect();
        format!(
            "{}({}) {}",
            self.name,
            parameters.join(", "),
            self.returns.name()
        )
    }

    /// What it does, in a line.
    pub fn description(&self) -> &'static str {
        self.description
    }

    pub(super) fn call<'a>(
        &self,
        evaluator: &Evaluator<'a>,
        nodes: &'a [Node],
        arguments: &'a [Value<'a>],
    ) -> Evaluated<'a> {
        let result = self.check(nodes, arguments).and_then(|()| {
            (self.body)(&Call {
                name: self.name,
                evaluator,
                arena: evaluator.arena,
                nodes,
                arguments,
            })
        });
        if evaluator.arena.is_tracing() {
            self.trace(evaluator.arena, arguments, &result);
        }
        result
    }

    /// Whether its results are recorded in a trace. A length shows nothing of what was measured.
    pub(super) fn is_traced(&self) -> bool {
        self.name != "length"
    }

    /// Records one call in the arena's trace.
    #[cold]
    fn trace(&self, arena: &Arena, arguments: &[Value<'_>], result: &Evaluated<'_>) {
        arena.trace(|trace| match result {
            Ok(Value::Null | Value::Bool(_)) | Err(EvaluationError::Missing(_)) => {}
            Ok(_) if !self.is_traced() => {}
            Ok(value) => trace.computed(texts_of(arguments), texts_of(&[*value])),
            Err(EvaluationError::Other(error)) => {
                trace.failed(texts_of(arguments), error.to_string())
            }
        });
    }

    /// Checks the number and the types of the arguments.
    fn check<'a>(&self, nodes: &[Node], arguments: &[Value<'a>]) -> Evaluated<'a, ()> {
        if self.is_variadic && arguments.is_empty() {
            return Err(EvaluationError::invalid("Invalid arity."));
        }
        // Kyverno does not count the arguments of a function that takes none.
        if !self.is_variadic
            && !self.parameters.is_empty()
            && arguments.len() != self.parameters.len()
        {
            return Err(EvaluationError::invalid("incorrect number of args"));
        }
        for ((types, node), value) in self.parameters.iter().cycle().zip(nodes).zip(arguments) {
            if !types.iter().any(|choice| choice.admits(node, *value)) {
                return Err(wrong_type(*value, types));
            }
        }
        Ok(())
    }
}

#[cold]
fn wrong_type<'a>(value: Value<'_>, types: Parameter) -> EvaluationError<'a> {
    let names: Vec<_> = types
        .iter()
        .map(|choice| format!("\"{}\"", choice.name()))
        .collect();
    let found = go::fmt::decoded_value(value);
    EvaluationError::invalid(format!(
        "Invalid type for: {found}, expected: []jmespath.JpType{{{}}}",
        names.join(", ")
    ))
}

impl fmt::Debug for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

/// One call, whose arguments are known to have the right types.
struct Call<'c, 'a> {
    name: &'static str,
    evaluator: &'c Evaluator<'a>,
    arena: &'a Arena,
    nodes: &'a [Node],
    arguments: &'a [Value<'a>],
}

impl<'a> Call<'_, 'a> {
    fn value(&self, at: usize) -> Value<'a> {
        self.arguments.get(at).copied().unwrap_or_default()
    }

    fn text(&self, at: usize) -> &'a str {
        self.value(at).as_str().unwrap_or_default()
    }

    fn number(&self, at: usize) -> f64 {
        self.value(at).as_f64().unwrap_or_default()
    }

    fn items(&self, at: usize) -> &'a [Value<'a>] {
        self.value(at).items()
    }

    /// A string, number or boolean as a string. Kyverno gives a number the digits of a 32-bit
    /// float.
    fn spelling(&self, value: Value<'a>) -> Option<&'a str> {
        match value {
            Value::Str(text) => Some(text),
            Value::Bool(flag) => Some(if flag { "true" } else { "false" }),
            _ => value
                .as_f64()
                .map(|number| self.arena.format(format_args!("{}", number as f32))),
        }
    }

    /// Evaluates the `&expression` that is argument `at` on each of `items`.
    fn apply(&self, at: usize, items: &'a [Value<'a>]) -> Evaluated<'a, &'a [Value<'a>]> {
        let Some(Node::Reference(node)) = self.nodes.get(at) else {
            return Ok(&[]);
        };
        self.evaluator.charge(items.len() * ITEM_BYTES)?;
        let results = items
            .iter()
            .map(|item| self.evaluator.lenient(node, Focus::Value(*item)));
        Ok(self.arena.bump().alloc_slice_try_fill_iter(results)?)
    }

    /// A new string.
    fn string(&self, text: &str) -> Evaluated<'a> {
        self.concatenate([text])
    }

    /// A new string, refused before it is built if it would pass the limit.
    fn concatenate<'p>(
        &self,
        parts: impl IntoIterator<Item = &'p str, IntoIter: Clone>,
    ) -> Evaluated<'a> {
        let parts = parts.into_iter();
        let length = parts.clone().map(str::len).fold(0, usize::saturating_add);
        self.evaluator.charge(length)?;
        let mut text = bumpalo::collections::String::with_capacity_in(length, self.arena.bump());
        for part in parts {
            text.push_str(part);
        }
        Ok(Value::Str(text.into_bump_str()))
    }

    /// A new list, refused as soon as it passes the limit.
    fn list(&self, items: impl IntoIterator<Item = Value<'a>>) -> Evaluated<'a> {
        let mut list = self.arena.vec();
        for item in items {
            self.evaluator.charge(ITEM_BYTES)?;
            list.push(item);
        }
        Ok(Value::List(list.into_bump_slice()))
    }

    /// A new map. Of two equal keys, the later one's value stands.
    fn map(&self, entries: impl IntoIterator<Item = (&'a str, Value<'a>)>) -> Evaluated<'a> {
        let mut map = self.arena.vec();
        for entry in entries {
            self.evaluator.charge(4 * ITEM_BYTES)?;
            map.push(entry);
        }
        Ok(self.arena.map(&map))
    }

    /// An error that names the function.
    fn error(&self, problem: impl fmt::Display) -> EvaluationError<'a> {
        EvaluationError::invalid(format!("JMESPath function '{}': {problem}", self.name))
    }
}
