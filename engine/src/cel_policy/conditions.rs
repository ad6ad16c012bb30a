//! `matchConditions`, `celPreconditions` and a DeletingPolicy's `conditions`.

use super::compiler::{Code, Compiler};
use crate::Arena;
use crate::cel::{Dialect, Error, Scope, Type};
use crate::policy::{Node, Parsed};

/// Expressions that must all be true.
pub(super) struct Conditions {
    all: Vec<Code>,
    /// Whether errors are worded as by Kubernetes or as by Kyverno.
    wording: Dialect,
}

impl Conditions {
    pub(super) fn read(list: &Node<'_>, compiler: &mut Compiler, wording: Dialect) -> Parsed<Self> {
        let all = list.each(|condition| {
            condition.expect_fields("name expression")?;
            compiler.compile(&condition.field("expression"), &[Type::Bool])
        })?;
        Ok(Conditions { all, wording })
    }

    /// Whether every condition is true. One that is false settles it, whatever errors the others
    /// have. With `ignore_errors`, an error counts as false.
    pub(super) fn hold<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
        ignore_errors: bool,
    ) -> Result<bool, Error<'a>> {
        let mut causes = arena.vec();
        let mut unchecked = None;
        for condition in &self.all {
            let answer = condition
                .holds(arena, scope)
                .map_err(|error| match self.wording {
                    Dialect::Kubernetes => condition.blame(arena, error),
                    Dialect::Kyverno => error,
                });
            match answer {
                Ok(true) => {}
                Ok(false) => return Ok(false),
                Err(Error::Failed(cause)) => causes.push(cause),
                Err(error) => unchecked = unchecked.or(Some(error)),
            }
        }
        match (unchecked, causes.as_slice(), self.wording) {
            (Some(error), ..) => Err(error),
            (_, [], _) => Ok(true),
            _ if ignore_errors => Ok(false),
            (_, [cause], _) => Err(Error::Failed(cause)),
            (_, many, Dialect::Kubernetes) => Err(Error::Failed(
                arena.format(format_args!("[{}]", many.join(", "))),
            )),
            (_, many, Dialect::Kyverno) => Err(Error::Failed(arena.str(&many.join("; ")))),
        }
    }
}
