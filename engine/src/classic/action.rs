//! `failureAction` and its overrides by namespace.

use crate::Action;
use crate::go::wildcard;
use crate::policy::{Node, Parsed, Run};
use crate::select::LabelSelector;

pub(super) struct FailureAction {
    overrides: Vec<Override>,
    otherwise: Action,
}

struct Override {
    action: Action,
    namespaces: Vec<String>,
    selector: Option<LabelSelector>,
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
    /// What a rule says for itself outranks what its policy's `spec` says.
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

    pub(super) fn reads_namespace(&self) -> bool {
        self.overrides.iter().any(|entry| entry.selector.is_some())
    }

    /// The error is why the namespace's labels cannot be known.
    pub(super) fn resolve<'a>(&self, run: &Run<'a>) -> Result<Action, &'a str> {
        for Override {
            action,
            namespaces,
            selector,
        } in &self.overrides
        {
            let is_named = namespaces
                .iter()
                .any(|pattern| wildcard::matches(pattern, run.namespace));
            let applies = match selector {
                Some(selector) if is_named || namespaces.is_empty() => {
                    selector.matches_wildcards(run.namespace_object()?)
                }
                _ => is_named,
            };
            if applies {
                return Ok(*action);
            }
        }
        Ok(self.otherwise)
    }
}

impl Override {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("action namespaces namespaceSelector")?;
        Ok(Override {
            action: read_action(&node.field("action"))?
                .ok_or_else(|| node.error("an override needs an `action`"))?,
            namespaces: node.field("namespaces").strings()?,
            selector: node
                .optional("namespaceSelector")
                .as_ref()
                .map(LabelSelector::read)
                .transpose()?,
        })
    }
}
