//! `mutate.targets`: the existing objects that a rule changes when it matches another.

use crate::classic::condition::Conditions;
use crate::classic::error::{Attempt, RuleError};
use crate::classic::related::Related;
use crate::classic::template::{Context, Scope};
use crate::go::wildcard;
use crate::policy::{Node, Parsed};
use crate::{LookupError, Need, Value};

/// Subresources that are the whole of their parent object.
const WHOLE_SUBRESOURCES: [&str; 3] = ["status", "resize", "ephemeralcontainers"];

/// One item of `targets`: which objects to change, and on what conditions.
pub(super) struct Target {
    objects: Related,
    pub(super) context: Context,
    pub(super) preconditions: Conditions,
}

impl Target {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("apiVersion kind namespace name uid selector context preconditions")?;
        node.field("kind").required_str()?;
        Ok(Target {
            objects: Related::read(
                node,
                node.field("apiVersion").str()?,
                node.field("kind").str()?,
            )?,
            context: Context::read(&node.field("context"))?,
            preconditions: Conditions::read(&node.field("preconditions"))?,
        })
    }

    pub(super) fn needs(&self) -> impl Iterator<Item = Need> {
        self.context.needs().chain([self.objects.need_to_find()])
    }

    /// The objects that the target at `index` in the list selects. A namespaced policy, whose
    /// namespace is `home`, reaches no others. Kyverno's errors here begin with a colon.
    pub(super) fn find<'a>(
        &'a self,
        index: usize,
        scope: Scope<'a>,
        home: &'a str,
    ) -> Attempt<'a, &'a [Value<'a>]> {
        let arena = scope.arena();
        let mut wanted = self.objects.resolve(scope).map_err(|error| {
            error.during(
                arena,
                format_args!(": failed to substitute variables in target[{index}]"),
            )
        })?;
        if !home.is_empty() {
            wanted.namespace = home;
        }
        wanted.kind = match wanted.kind.split_once('/') {
            Some((kind, subresource)) if WHOLE_SUBRESOURCES.contains(&subresource) => kind,
            None if !wildcard::contains(wanted.kind) && !wildcard::contains(wanted.api_version) => {
                wanted.kind
            }
            _ => {
                return Err(RuleError::Unchecked(arena.format(format_args!(
                    "a target of kind `{}` in `{}` is not supported; name one kind and version, and no subresource but {}",
                    wanted.kind,
                    wanted.api_version,
                    WHOLE_SUBRESOURCES.join(", ")
                ))));
            }
        };
        wanted.find(scope).map_err(|error| match error {
            LookupError::Unavailable(cause) => RuleError::Unchecked(arena.str(&cause)),
            LookupError::Offline => RuleError::error(
                arena,
                format_args!(
                    "failed to load targets: there is no cluster, and no target resource is a {}",
                    wanted.kind
                ),
            ),
            error => RuleError::error(arena, format_args!(": {error}")),
        })
    }
}
