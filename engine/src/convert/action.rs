//! `failureAction` and its overrides. A CEL policy has one action, so each gets a policy.

use super::expr::{Expr, FALSE, TRUE, and, not, or};
use super::labels::selects;
use super::scope::{Scope, namespace_labels};
use super::strings::fits;
use crate::Action;
use crate::policy::{Node, Parsed};

/// Each action that a rule can have, with the test for the namespaces in which it does.
pub(super) fn by_namespace(
    validate: &Node<'_>,
    spec: &Node<'_>,
    scope: &Scope<'_>,
) -> Parsed<Vec<(Action, Expr)>> {
    let own = validate.field("failureAction").str()?;
    let mut overrides = validate.field("failureActionOverrides").items()?;
    if own.is_empty() {
        overrides.extend(spec.field("validationFailureActionOverrides").items()?);
    }
    let default = if own.is_empty() {
        spec.field("validationFailureAction").str()?
    } else {
        own
    };
    let mut enforces = Expr::Bool(default.eq_ignore_ascii_case("enforce"));
    // The first override that applies decides.
    for entry in overrides.iter().rev() {
        let applies = applies(entry, scope)?;
        enforces = if entry.field("action").str()?.eq_ignore_ascii_case("enforce") {
            or([applies, enforces])
        } else {
            and([not(applies), enforces])
        };
    }
    let both = [
        (Action::Enforce, enforces.clone()),
        (Action::Audit, not(enforces)),
    ];
    Ok(both
        .into_iter()
        .filter(|(_, test)| *test != FALSE)
        .collect())
}

fn applies(entry: &Node<'_>, scope: &Scope<'_>) -> Parsed<Expr> {
    let patterns = entry.field("namespaces").strings()?;
    let is_named = or(patterns
        .iter()
        .map(|pattern| fits(scope.subject().namespace(), pattern)));
    let (Some(selector), Some(kind)) = (
        entry.optional("namespaceSelector"),
        scope.subject().kinds.first(),
    ) else {
        let is_everywhere = patterns.is_empty() && scope.compat().bare_overrides_apply_everywhere();
        return Ok(or([Expr::Bool(is_everywhere), is_named]));
    };
    let kind = scope
        .subject()
        .kinds
        .iter()
        .find(|kind| !kind.is_cluster_scoped())
        .unwrap_or(kind);
    Ok(and([
        if patterns.is_empty() { TRUE } else { is_named },
        selects(&selector, &namespace_labels(kind))?,
    ]))
}
