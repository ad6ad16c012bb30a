//! From a policy's fields to compiled expressions.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::autogen::{MovedFields, Template};
use crate::cel::{Clause, CompileError, Dialect, Env, Error, Expression, Global, Scope, Type, Val};
use crate::policy::{Node, Parsed};
use crate::{Arena, Compat, FieldPath, Need, PolicyError, Value};

/// Compiles the expressions of one policy, and gathers what they look up.
pub(super) struct Compiler {
    env: Env,
    needs: BTreeSet<Need>,
    /// The Pod template to which expressions are redirected, while compiling for autogen's
    /// controllers.
    pub(super) template: Option<&'static Template>,
    /// The fields that are redirected to that template.
    pub(super) moved_fields: MovedFields,
}

/// A compiled expression, with the text that messages quote.
pub(super) struct Code {
    pub(super) expression: Expression,
    pub(super) source: String,
    /// Where it is written.
    pub(super) path: FieldPath,
    /// Its clauses, once something has asked why it has its value.
    pub(super) clause: OnceLock<Option<Box<Clause>>>,
}

impl Compiler {
    /// Makes a compiler whose expressions see the object, the old object, the request, the
    /// Namespace and the `extra` variables.
    pub(super) fn new(dialect: Dialect, extra: &[Global], compat: Compat) -> Self {
        let globals = [
            &[
                Global::Object,
                Global::OldObject,
                Global::Request,
                Global::NamespaceObject,
            ],
            extra,
        ]
        .concat();
        Compiler {
            env: Env::new(dialect, &globals).with_compat(compat),
            needs: BTreeSet::new(),
            template: None,
            moved_fields: MovedFields::SpecAndMetadata,
        }
    }

    /// Restricts `resource` and `generator` to the policy's own namespace.
    pub(super) fn confine(&mut self) {
        self.env.namespaced();
    }

    /// Lets list and map literals mix types without `dyn()`.
    pub(super) fn allow_mixed_literals(&mut self) {
        self.env.allow_mixed_literals();
    }

    /// Records lookups that the policy makes outside its expressions.
    pub(super) fn need(&mut self, needs: impl IntoIterator<Item = Need>) {
        self.needs.extend(needs);
    }

    /// Returns the environment to evaluate in, and every lookup that the policy may make.
    pub(super) fn finish(self) -> (Env, Vec<Need>) {
        (self.env, self.needs.into_iter().collect())
    }

    /// Reads a string field, rewritten for autogen's controller if there is one.
    pub(super) fn text(&self, node: &Node<'_>) -> Parsed<String> {
        let text = node.str()?;
        Ok(self.template.map_or_else(
            || text.to_owned(),
            |template| template.rewrite(text, self.moved_fields, node.compat),
        ))
    }

    /// Compiles a list of `variables`, which later expressions may then read.
    pub(super) fn define_variables(&mut self, list: &Node<'_>) -> Parsed<()> {
        for variable in list.items()? {
            variable.expect_fields("name expression")?;
            let name = variable.field("name").required_str()?;
            let expression = variable.field("expression");
            expression.required_str()?;
            let source = self.text(&expression)?;
            self.env
                .define(name, &source)
                .map_err(|error| located(&expression, error))?;
        }
        Ok(())
    }

    /// Compiles a field, which must be able to give one of the `wanted` types.
    pub(super) fn compile(&mut self, node: &Node<'_>, wanted: &[Type]) -> Parsed<Code> {
        self.compile_text(node, self.text(node)?, wanted)
    }

    /// Compiles `source` in place of the field's own text.
    pub(super) fn compile_text(
        &mut self,
        node: &Node<'_>,
        source: String,
        wanted: &[Type],
    ) -> Parsed<Code> {
        node.required_str()?;
        let expression = self
            .env
            .compile(&source)
            .map_err(|error| located(node, error))?;
        if let Some(first) = wanted.first()
            && !wanted.iter().any(|wanted| expression.may_be(*wanted))
        {
            return Err(node
                .error(format!("the expression must give {}", describe(*first)))
                .at_offset(0));
        }
        self.needs.extend(expression.needs().iter().cloned());
        Ok(Code {
            expression,
            source,
            path: node.path(),
            clause: OnceLock::new(),
        })
    }
}

/// Turns an error in an expression into one in the policy's field.
fn located(node: &Node<'_>, error: CompileError) -> PolicyError {
    node.error(error.message).at_offset(error.offset)
}

fn describe(wanted: Type) -> &'static str {
    match wanted {
        Type::Bool => "true or false",
        Type::String => "a string",
        Type::List => "a list",
        _ => "an object",
    }
}

impl Code {
    /// Evaluates an expression that must give true or false.
    pub(super) fn holds<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
    ) -> Result<bool, Error<'a>> {
        let holds = match scope.evaluate(&self.expression) {
            Ok(Val::Bool(answer)) => Ok(answer),
            Ok(other) => Err(not_convertible(arena, other, "bool")),
            Err(error) => Err(error),
        };
        if let Some(log) = scope.reasons() {
            self.log(log, scope, holds.ok());
        }
        holds
    }

    /// Evaluates an expression that must give a string.
    pub(super) fn string<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
    ) -> Result<&'a str, Error<'a>> {
        match scope.evaluate(&self.expression)? {
            Val::Str(text) => Ok(text),
            other => Err(not_convertible(arena, other, "string")),
        }
    }

    /// Evaluates an expression, and converts its value to JSON. An error quotes the expression.
    pub(super) fn json<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
    ) -> Result<Value<'a>, Error<'a>> {
        scope
            .evaluate(&self.expression)
            .and_then(|value| scope.json(value))
            .map_err(|error| self.blame(arena, error))
    }

    /// Adds the expression's text to an error, as Kubernetes does.
    pub(super) fn blame<'a>(&self, arena: &'a Arena, error: Error<'a>) -> Error<'a> {
        prefixed(
            arena,
            format_args!("expression '{}' resulted in error", self.source),
            error,
        )
    }
}

fn not_convertible<'a>(arena: &'a Arena, found: Val<'a>, wanted: &str) -> Error<'a> {
    Error::Failed(arena.format(format_args!(
        "type conversion error from '{}' to '{wanted}'",
        found.type_name()
    )))
}

/// Puts a prefix before an evaluation error's message. The cause of an unchecked rule is left as it
/// is, so that one cause is reported as one gap.
pub(super) fn prefixed<'a>(
    arena: &'a Arena,
    prefix: impl std::fmt::Display,
    error: Error<'a>,
) -> Error<'a> {
    match error {
        Error::Failed(cause) => Error::Failed(arena.format(format_args!("{prefix}: {cause}"))),
        Error::Unchecked(_) => error,
    }
}
