//! `auditAnnotations`: computed values that become properties of a result.

use super::compiler::{Code, Compiler, prefixed};
use crate::Arena;
use crate::cel::{Error, Scope, Type};
use crate::policy::{Node, Parsed};

/// A policy's `auditAnnotations`.
pub(super) struct AuditAnnotations(Vec<Annotation>);

struct Annotation {
    key: String,
    value: Code,
}

impl AuditAnnotations {
    pub(super) fn read(list: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        list.each(|node| Annotation::read(node, compiler))
            .map(AuditAnnotations)
    }

    /// Evaluates the annotations, and leaves out those that are empty.
    pub(super) fn evaluate<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
    ) -> Result<&'a [(&'a str, &'a str)], Error<'a>> {
        let mut properties = arena.vec();
        for Annotation { key, value } in &self.0 {
            let text = value.string(arena, scope).map_err(|error| {
                prefixed(
                    arena,
                    format_args!("failed to evaluate auditAnnotation '{key}'"),
                    error,
                )
            })?;
            if !text.is_empty() {
                properties.push((key.as_str(), text));
            }
        }
        Ok(properties.into_bump_slice())
    }
}

impl Annotation {
    fn read(node: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        node.expect_fields("key valueExpression")?;
        Ok(Annotation {
            value: compiler.compile(&node.field("valueExpression"), &[Type::String, Type::Null])?,
            key: node.field("key").required_str()?.to_owned(),
        })
    }
}
