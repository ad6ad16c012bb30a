//! `failureAction` and its overrides by namespace.

use crate::Action;
use crate::go::wildcard;
use crate::policy::{Node, Parsed, Run};
use crate::select::LabelSelector;

/// Decides whether a rule's failure is audited or enforced, in each namespace.
pub(super) struct FailureAction {
    overrides: Vec<Override>,
    otherwise: Action,
}

/// An action for the namespaces that it names or selects.
struct Override {
    action: Action,
    namespaces: Vec<String>,
    selector: Option<LabelSelector>,
    /// Whether it applies in every namespace, because it names and selects none.
    everywhere: bool,
}

fn read_action(node: &Node<'_>) -> Parsed<Option<Action>> {
    node.one_of(&[
        ("Audit", Action::Audit),
        ("Enforce", Action::Enforce),
        ("audit", Action::Audit),
        ("enforce", Action::Enforce),
    ])
}

impl FailureAction {
    /// Reads the action and its overrides. The rule's own outrank those in the policy's `spec`.
    pub(super) fn read(validate: &Node<'_>, spec: &Node<'_>) -> Parsed<Self> {
        let mut overrides = validate
            .field("failureActionOverrides")
            .each(Override::read)?;
        let own = read_action(&validate.field("failureAction"))?;
        if own.is_none() {
            overrides.extend(
                spec.field("validationFailureActionOverrides")
                    .each(Override::read)?,
            );
        }
        let otherwise = own
            .or(read_action(&spec.field("validationFailureAction"))?)
            .unwrap_or_default();
        Ok(FailureAction {
            overrides,
            otherwise,
        })
    }

    /// Whether the rule enforces where no override applies.
    pub(super) fn enforces_by_default(&self) -> bool {
        self.otherwise == Action::Enforce
    }

    /// Whether an override selects by the labels of the object's Namespace.
    pub(super) fn reads_namespace(&self) -> bool {
        self.overrides.iter().any(|entry| entry.selector.is_some())
    }

    /// Returns the action in the object's namespace, or the reason that its labels cannot be known.
    pub(super) fn resolve<'a>(&self, run: &Run<'a>) -> Result<Action, &'a str> {
        for entry in &self.overrides {
            let is_named = entry
                .namespaces
                .iter()
                .any(|pattern| wildcard::matches(pattern, run.namespace));
            let applies = match &entry.selector {
                Some(selector) if is_named || entry.namespaces.is_empty() => {
                    selector.matches_wildcards(run.namespace_object()?)
                }
                _ => is_named || entry.everywhere,
            };
            if applies {
                return Ok(entry.action);
            }
        }
        Ok(self.otherwise)
    }
}

impl Override {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("action namespaces namespaceSelector")?;
        let namespaces = node.field("namespaces").strings()?;
        let is_bare = namespaces.is_empty() && node.optional("namespaceSelector").is_none();
        Ok(Override {
            action: read_action(&node.field("action"))?
                .ok_or_else(|| node.error("an override needs an `action`"))?,
            namespaces,
            everywhere: is_bare && node.compat.bare_overrides_apply_everywhere(),
            selector: node
                .optional("namespaceSelector")
                .as_ref()
                .map(LabelSelector::read)
                .transpose()?,
        })
    }
}
