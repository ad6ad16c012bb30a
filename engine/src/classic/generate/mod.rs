//! `generate`: the objects that a rule creates when it matches another, its trigger.
//!
//! Kyverno's verdict only says that the rule applies. The objects are made later, in the
//! background, so a rule passes even when they cannot be made. Its message then says why.

mod blueprint;
mod labels;

use self::blueprint::Blueprint;
use super::condition::Conditions;
use super::elements::Elements;
use super::error::{Attempt, RuleError, catch};
use super::loops_of;
use super::template::Scope;
use crate::policy::{Node, Parsed};
use crate::{Effect, Need, Outcome, RuleInfo, Verdict};

const BLUEPRINT_FIELDS: &str = "apiVersion kind namespace name uid data clone cloneList";

/// A rule's `generate`: one blueprint, or one for each of its loops.
pub(super) enum Generation {
    Once(Box<Blueprint>),
    Each(Vec<(Elements, Blueprint)>),
}

/// What a rule has made so far, and why it could not make the rest.
#[derive(Default)]
struct Made<'a> {
    effects: Vec<Effect<'a>>,
    first_error: Option<&'a str>,
}

impl Generation {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields(&format!(
            "{BLUEPRINT_FIELDS} foreach synchronize generateExisting orphanDownstreamOnPolicyDelete"
        ))?;
        let loops = loops_of(node)?;
        if loops.is_empty() {
            return Ok(Generation::Once(Box::new(Blueprint::read(node)?)));
        }
        let read_loop = |node: &Node<'_>| {
            node.expect_fields(&format!("{BLUEPRINT_FIELDS} list context preconditions"))?;
            Ok((Elements::read(node)?, Blueprint::read(node)?))
        };
        loops
            .iter()
            .map(read_loop)
            .collect::<Parsed<_>>()
            .map(Generation::Each)
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        match self {
            Generation::Once(blueprint) => blueprint.needs(),
            Generation::Each(loops) => loops
                .iter()
                .flat_map(|(elements, blueprint)| elements.needs().chain(blueprint.needs()))
                .collect(),
        }
    }

    pub(super) fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        scope: Scope<'a>,
    ) -> Attempt<'a, Verdict<'a>> {
        let arena = scope.arena();
        let mut made = Made::default();
        match self {
            Generation::Once(blueprint) => made.build(blueprint, rule, scope)?,
            Generation::Each(loops) => {
                for (elements, blueprint) in loops {
                    let list = made.note(elements.list(scope))?.unwrap_or_default();
                    for (index, element) in list
                        .iter()
                        .enumerate()
                        .filter(|(_, element)| !element.is_null())
                    {
                        if let Some(scope) = made
                            .note(elements.enter(scope, *element, index, 0))?
                            .flatten()
                        {
                            made.build(blueprint, rule, scope)?;
                        }
                    }
                }
            }
        }
        let message = made.first_error.map_or("", |cause| {
            arena.format(format_args!("failed to generate: {cause}"))
        });
        Ok(Verdict {
            effects: arena.slice(&made.effects),
            ..Verdict::new(rule, Outcome::Pass, message)
        })
    }
}

/// Evaluates a generate rule's preconditions, as [`Conditions::unmet`] does. Kyverno gives this
/// skip an empty message.
pub(super) fn unmet<'a>(
    preconditions: &'a Conditions,
    scope: Scope<'a>,
) -> Attempt<'a, Option<&'a str>> {
    let decision = preconditions
        .evaluate(scope)
        .map_err(|error| error.during(scope.arena(), "failed to evaluate conditions"))?;
    Ok((!decision.holds).then_some(""))
}

impl<'a> Made<'a> {
    fn build(
        &mut self,
        blueprint: &'a Blueprint,
        rule: &'a RuleInfo,
        scope: Scope<'a>,
    ) -> Result<(), RuleError<'a>> {
        let objects = self.note(blueprint.build(scope))?.unwrap_or_default();
        let managed = objects
            .into_iter()
            .map(|object| labels::managed(scope.arena(), object, rule, scope.object()));
        self.effects.extend(managed.map(Effect::Generate));
        Ok(())
    }

    /// Returns the attempt's value, or records its error and returns `None`.
    fn note<T>(&mut self, attempt: Attempt<'a, T>) -> Attempt<'a, Option<T>> {
        match catch(attempt)? {
            Ok(value) => Ok(Some(value)),
            Err(cause) => {
                self.first_error.get_or_insert(cause);
                Ok(None)
            }
        }
    }
}
