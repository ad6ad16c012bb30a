//! Evaluation of nodes.

mod budget;
mod causes;
mod indexed;
mod loops;
mod operators;
mod path;
mod trace;

use std::cell::Cell;

pub(crate) use self::causes::Cause;
use super::error::{Evaluated, NO_OVERLOAD};
use super::library::{self, MAX_ARITY};
use super::node::{Invocation, Item, Node};
use super::{Dialect, Env, Error, Expression, Global, Type, Val};
use crate::explain::ReasonLog;
use crate::{Arena, LookupError, Query, Value};

/// Supplies expressions with their top-level variables and their lookups. Policies implement it.
pub(crate) trait Host<'a> {
    /// The value of a declared variable. It is asked for once, when an expression first reads it.
    fn global(&self, global: Global) -> Result<Value<'a>, Error<'a>>;

    /// Answers a lookup.
    fn fetch(&self, query: &Query<'_>) -> Result<Value<'a>, LookupError>;

    /// Receives the objects that `generator.Apply` creates in a namespace.
    fn generate(&self, _namespace: &'a str, _objects: &'a [Value<'a>]) {}

    /// Where to say what decided an expression, if the request is being explained.
    fn reasons(&self) -> Option<&'a ReasonLog> {
        None
    }

    /// What verifies images, if the policy is an ImageValidatingPolicy.
    fn image_functions(&self) -> Option<&dyn library::ImageFunctions<'a>> {
        None
    }

    /// The namespace of a policy whose [`Env`] is namespaced.
    fn namespace(&self) -> Option<&'a str> {
        None
    }
}

/// The result of a variable, once it has been evaluated.
type Memo<'a> = Cell<Option<Evaluated<'a>>>;

/// The evaluation of one policy's expressions on one object. They share variables and a cost limit.
pub(crate) struct Scope<'h, 'a> {
    pub(super) arena: &'a Arena,
    pub(super) host: &'h dyn Host<'a>,
    pub(super) env: &'a Env,
    globals: [Memo<'a>; Global::COUNT],
    variables: &'a [Memo<'a>],
    /// The cost so far.
    spent: Cell<usize>,
}

/// A macro's variable, linked to those of the enclosing macros. The chain lives on the stack.
/// `cel.bind` may bind an error, which counts only if the variable is read.
struct Local<'l, 'a> {
    value: Evaluated<'a>,
    outer: Locals<'l, 'a>,
}

type Locals<'l, 'a> = Option<&'l Local<'l, 'a>>;

impl<'h, 'a> Scope<'h, 'a> {
    pub(crate) fn new(env: &'a Env, arena: &'a Arena, host: &'h dyn Host<'a>) -> Self {
        let variables = arena.bump().alloc_slice_fill_default(env.variables.len());
        Scope {
            arena,
            host,
            env,
            globals: Default::default(),
            variables,
            spent: Cell::new(0),
        }
    }

    /// Evaluates one expression. Variables that earlier ones evaluated are not evaluated again.
    pub(crate) fn evaluate(&self, expression: &'a Expression) -> Result<Val<'a>, Error<'a>> {
        let within_limit = self.charge(0).is_ok();
        let value = self.eval(&expression.root, None);
        // `||` and `&&` absorb errors, but running past the limit must not go unnoticed.
        if within_limit {
            self.charge(0)?;
        }
        if let Ok(value) = value {
            self.trace_emitted(value);
        }
        value
    }

    /// Evaluates a node. Constants and macro variables are handled here, so that they are inlined.
    #[inline]
    fn eval(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Evaluated<'a> {
        match node {
            Node::Constant(constant) => Ok(constant.val()),
            Node::Local(distance) => {
                let local = std::iter::successors(locals, |local| local.outer).nth(*distance);
                local.map_or(Err(FOREIGN_EXPRESSION), |local| local.value)
            }
            _ => self.eval_compound(node, locals),
        }
    }

    fn eval_compound(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Evaluated<'a> {
        match node {
            Node::Constant(_) | Node::Local(_) => self.eval(node, locals),
            Node::Global(global) => self.global(*global),
            Node::Variable(index) => self.variable(*index),
            Node::Path(path) => self.path(path, locals),
            Node::Has(path, field) => self.has(path, field, locals),
            Node::Not(operand) => self.test(operand, locals).map(|flag| Val::Bool(!flag)),
            Node::Negate(operand) => self.eval(operand, locals).and_then(operators::negate),
            Node::Logic {
                settled_by,
                operands,
            } => settle(
                *settled_by,
                operands.iter().map(|operand| self.test(operand, locals)),
            ),
            Node::Conditional(parts) => self
                .test(&parts[0], locals)
                .and_then(|flag| self.eval(&parts[if flag { 1 } else { 2 }], locals)),
            Node::Binary(operator, operands) => self.binary(*operator, operands, locals),
            Node::Fallback { unwrap, operands } => self.fallback(*unwrap, operands, locals),
            Node::MapOptional { wrap, operands } => self.map_optional(*wrap, operands, locals),
            Node::Bind(parts) => self.eval(
                &parts[1],
                Some(&Local {
                    value: self.eval(&parts[0], locals),
                    outer: locals,
                }),
            ),
            Node::List(items) => self.list_literal(items, locals),
            Node::Map(entries) => self.map_literal(entries, locals),
            Node::Call(invocation) => self.invoke(invocation, locals),
            Node::Loop(comprehension) => self.comprehension(comprehension, locals),
        }
    }

    /// Evaluates a node that must give true or false.
    #[inline]
    fn test(&self, node: &'a Node, locals: Locals<'_, 'a>) -> Evaluated<'a, bool> {
        match self.eval(node, locals)? {
            Val::Bool(flag) => Ok(flag),
            _ => Err(NO_OVERLOAD),
        }
    }

    fn global(&self, global: Global) -> Evaluated<'a> {
        remember(&self.globals[global as usize], || {
            match (global, self.host.global(global)?) {
                (Global::Authorizer, request) => self.opaque(Type::Authorizer, request),
                (_, value) => Ok(value.into()),
            }
        })
    }

    /// Evaluates `variables.NAME`, at most once.
    fn variable(&self, index: usize) -> Evaluated<'a> {
        let (memo, (name, expression)) = self
            .variables
            .get(index)
            .zip(self.env.variables.get(index))
            .ok_or(FOREIGN_EXPRESSION)?;
        remember(memo, || match self.eval(&expression.root, None) {
            Err(Error::Failed(cause)) if self.env.dialect == Dialect::Kubernetes => Err(self.fail(
                format_args!("composited variable {name:?} fails to evaluate: {cause}"),
            )),
            value => value,
        })
    }

    fn map_optional(
        &self,
        wrap: bool,
        [target, body]: &'a [Node; 2],
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        match self.eval(target, locals)? {
            Val::Optional(Some(inner)) => {
                let value = self.eval(
                    body,
                    Some(&Local {
                        value: Ok(*inner),
                        outer: locals,
                    }),
                )?;
                if wrap {
                    self.optional(Some(value))
                } else {
                    Ok(value)
                }
            }
            Val::Optional(None) => Ok(Val::Optional(None)),
            other => Err(self.fail(format_args!(
                "no such overload: hasValue({})",
                other.type_name()
            ))),
        }
    }

    /// Evaluates an item of a literal. Returns `None` for an optional item that has no value.
    fn item(&self, item: &'a Item<Node>, locals: Locals<'_, 'a>) -> Evaluated<'a, Option<Val<'a>>> {
        match self.eval(&item.value, locals)? {
            value if !item.optional => Ok(Some(value)),
            Val::Optional(inner) => Ok(inner.copied()),
            other => Err(self.fail(format_args!(
                "cannot initialize optional entry from non-optional value {other}"
            ))),
        }
    }

    fn list_literal(&self, items: &'a [Item<Node>], locals: Locals<'_, 'a>) -> Evaluated<'a> {
        self.try_list(
            items
                .iter()
                .filter_map(|item| self.item(item, locals).transpose()),
        )
    }

    fn map_literal(
        &self,
        entries: &'a [(Node, Item<Node>)],
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        let entry = |(key, item): &'a (Node, _)| {
            Ok(Some(self.eval(key, locals)?).zip(self.item(item, locals)?))
        };
        self.try_map(
            entries.iter().filter_map(|pair| entry(pair).transpose()),
            false,
        )
    }

    /// Evaluates the arguments of a call, then runs the function.
    fn invoke(&self, invocation: &'a Invocation, locals: Locals<'_, 'a>) -> Evaluated<'a> {
        let mut values = [Val::Null; MAX_ARITY];
        for (value, argument) in values.iter_mut().zip(&invocation.arguments) {
            *value = self.eval(argument, locals)?;
        }
        let arguments = &values[..invocation.arguments.len().min(MAX_ARITY)];
        let result = library::dispatch(self, invocation, arguments);
        if self.arena.is_tracing() {
            self.trace_call(invocation, arguments, result);
        }
        result
    }
}

const FOREIGN_EXPRESSION: Error<'static> =
    Error::Failed("the expression was compiled for other variables");

/// Returns the result in `memo`, after computing it if this is the first time.
#[inline]
fn remember<'a>(memo: &Memo<'a>, compute: impl FnOnce() -> Evaluated<'a>) -> Evaluated<'a> {
    memo.get().unwrap_or_else(|| {
        let value = compute();
        memo.set(Some(value));
        value
    })
}

/// Combines operands with `||` if `settled_by` is true, and otherwise with `&&`. An operand that
/// settles the answer does so whatever errors the others have.
#[inline]
fn settle<'a>(
    settled_by: bool,
    operands: impl Iterator<Item = Evaluated<'a, bool>>,
) -> Evaluated<'a> {
    let mut failure = None;
    for operand in operands {
        match operand {
            Ok(flag) if flag == settled_by => return Ok(Val::Bool(flag)),
            Ok(_) => {}
            Err(error) => failure = Some(error.after(failure)),
        }
    }
    failure.map_or(Ok(Val::Bool(!settled_by)), Err)
}
