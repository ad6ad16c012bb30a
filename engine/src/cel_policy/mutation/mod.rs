//! `mutations`: ApplyConfigurations and JSON Patches that expressions compute.

mod merge;

pub(super) use merge::AtomicFields;

use super::autogen::Template;
use super::compiler::{Code, Compiler, prefixed};
use super::subject::Subject;
use crate::cel::{Env, Error, Scope, Type};
use crate::patch::json;
use crate::policy::{Node, Parsed};
use crate::{Arena, Compat, Value};

/// One item of `mutations`.
enum Mutation {
    JsonPatch(Code),
    /// An ApplyConfiguration, with the Pod template into which autogen moves it, if any.
    ApplyConfiguration(Code, Option<&'static Template>),
}

/// A policy's `mutations`, in order.
pub(super) struct Mutations {
    all: Vec<Mutation>,
    atomic_fields: AtomicFields,
}

impl Mutations {
    pub(super) fn read(
        list: &Node<'_>,
        compiler: &mut Compiler,
        atomic_fields: AtomicFields,
    ) -> Parsed<Self> {
        Ok(Mutations {
            all: list.each(|node| Mutation::read(node, compiler))?,
            atomic_fields,
        })
    }

    /// Applies every mutation to the subject's object, and returns the result. Each sees the work
    /// of those before it, also through its variables.
    pub(super) fn apply<'a>(
        &'a self,
        env: &'a Env,
        subject: Subject<'_, 'a>,
    ) -> Result<Value<'a>, Error<'a>> {
        let arena = subject.run.arena;
        self.all
            .iter()
            .try_fold(subject.object, |object, mutation| {
                let (Mutation::JsonPatch(code) | Mutation::ApplyConfiguration(code, _)) = mutation;
                let subject = Subject { object, ..subject };
                let patch = Scope::new(env, arena, &subject)
                    .evaluate(&code.expression)
                    .and_then(|patch| patch.to_value(arena));
                let patch = patch.map_err(|error| code.blame(arena, error))?;
                match mutation {
                    Mutation::JsonPatch(_) => apply_json_patch(arena, object, patch),
                    Mutation::ApplyConfiguration(_, template) => {
                        let patch = template.map_or(Ok(patch), |template| {
                            move_into_template(arena, template, code, patch, env.compat())
                        })?;
                        let merged = merge::apply(arena, object, patch, self.atomic_fields);
                        merged.map_err(|error| prefixed(arena, "error applying patch", error))
                    }
                }
            })
    }
}

impl Mutation {
    fn read(node: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        node.expect_fields("patchType applyConfiguration jsonPatch")?;
        let patch_type = node.field("patchType");
        let field = patch_type.one_of(&[
            ("ApplyConfiguration", "applyConfiguration"),
            ("JSONPatch", "jsonPatch"),
        ])?;
        let field = field.ok_or_else(|| {
            patch_type.error("a value is required: ApplyConfiguration or JSONPatch")
        })?;
        node.field(field).expect_fields("expression")?;
        let expression = node.field(field).field("expression");
        let source = expression.str()?;
        if field == "jsonPatch" {
            // Kyverno's autogen runs a JSON Patch on controllers as it is written.
            return compiler
                .compile_text(&expression, source.to_owned(), &[Type::List])
                .map(Mutation::JsonPatch);
        }
        Ok(Mutation::ApplyConfiguration(
            compiler.compile(&expression, &[Type::Map])?,
            compiler.template,
        ))
    }
}

/// Moves an ApplyConfiguration for a Pod into a controller's template. Kyverno manages that only
/// for a plain `Object{…}` that sets `spec`, and where it fails, so do we.
fn move_into_template<'a>(
    arena: &'a Arena,
    template: &Template,
    code: &Code,
    patch: Value<'a>,
    compat: Compat,
) -> Result<Value<'a>, Error<'a>> {
    let path = template.keys.join(".");
    if starts_with_object(&code.source, compat) {
        if patch.get("metadata").is_some() {
            return Err(type_mismatch(
                arena,
                "metadata",
                &format!("{path}.metadata"),
            ));
        }
        return Ok(arena.with(Value::Null, template.keys, patch));
    }
    if patch.get("spec").is_some() {
        return Err(type_mismatch(arena, &format!("{path}.spec"), "spec"));
    }
    Ok(patch)
}

/// Whether autogen sees that an expression starts with the literal `Object{…}`.
fn starts_with_object(source: &str, compat: Compat) -> bool {
    let Some(rest) = source.trim_start().strip_prefix("Object") else {
        return false;
    };
    if compat.cel_autogen_takes_space_after_object() {
        rest.trim_start().starts_with('{')
    } else {
        rest.starts_with('{')
    }
}

/// Makes Kubernetes' error for an `Object.…{}` whose name is not the path at which it stands.
fn type_mismatch<'a>(arena: &'a Arena, found: &str, expected: &str) -> Error<'a> {
    Error::Failed(arena.format(format_args!(
        "type mismatch: unexpected type name \"Object.{found}\", expected \"Object.{expected}\", \
         which matches field name path from root Object type"
    )))
}

/// Applies a list of JSON Patch operations. A `test` that does not hold leaves the object as it
/// was.
fn apply_json_patch<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    operations: Value<'a>,
) -> Result<Value<'a>, Error<'a>> {
    let Value::List(operations) = operations else {
        return Err(Error::Failed(arena.format(format_args!(
            "expected a list of JSONPatch, found {}",
            operations.type_name()
        ))));
    };
    match json::apply(arena, object, operations, json::Dialect::Cel) {
        Ok(patched) => Ok(patched),
        Err(json::Error::TestFailed(_)) => Ok(object),
        Err(error) => Err(Error::Failed(
            arena.format(format_args!("JSON Patch: {error}")),
        )),
    }
}
