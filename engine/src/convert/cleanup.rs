//! Cleanup policies, as DeletingPolicies.

use super::expr::and;
use super::policy::{self, Draft, Family, Source};
use super::requests::{Condition, Rule};
use super::scope::{Role, RuleState};
use super::{Dialect, Unsupported, condition};
use crate::policy::Parsed;

/// Converts a cleanup policy, whose `spec` has the form of a rule.
pub(super) fn convert(source: &Source<'_>) -> Parsed<Draft> {
    let spec = &source.spec;
    if source.converter.dialect == Dialect::Kubernetes {
        return Err(Unsupported::needs_kyverno("a cleanup policy").at(spec));
    }
    let rule = Rule {
        node: spec.clone(),
        derived: Vec::new(),
    };
    let requests = rule.requests(source.home.as_deref(), Role::Stored, source.converter)?;
    let requests = requests
        .ok_or_else(|| Unsupported::new("no object can match this policy", "remove it").at(spec))?;
    let state = RuleState::new(source.converter, requests.subject);
    let scope = state.scope().with_context(&spec.field("context"))?;
    for kind in &state.subject.kinds {
        kind.note_guess(&scope);
    }
    let holds = condition::block(&spec.field("conditions"), &scope)?;
    // Nothing may be deleted on a condition that the classic policy could not evaluate.
    let holds =
        policy::with_variables_inline(and([holds.is_ok, holds.holds]), &state.variables.borrow());
    let mut draft = Draft::new(Family::Deleting, &source.name, requests.constraints);
    draft.rules.push(source.name.clone());
    draft.conditions = [requests.conditions, Condition::split("condition", holds)].concat();
    for key in ["schedule", "deletionPropagationPolicy"] {
        draft
            .settings
            .set_some(key, spec.optional(key).map(|field| field.value().into()));
    }
    draft.notices = state
        .notices
        .borrow()
        .iter()
        .map(|notice| spec.error(notice))
        .collect();
    Ok(draft)
}
