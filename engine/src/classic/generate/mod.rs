//! `generate`: the objects that a rule creates when it matches another, its trigger.
//!
//! Kyverno's verdict only says that the rule applies. The objects are made later, in the
//! background, so a rule passes even when they cannot be made. Its message then says why.

mod blueprint;
mod labels;

use self::blueprint::Blueprint;
use super::condition::Conditions;
use super::elements::Elements;
use super::loops_of;
use super::problem::{Attempt, Problem, catch};
use super::template::Scope;
use crate::policy::{Node, Parsed};
use crate::{Effect, Need, Outcome, RuleInfo, Verdict};

const BLUEPRINT_FIELDS: &str = "apiVersion kind namespace name uid data clone cloneList";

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
        let (arena, mut made) = (scope.arena(), Made::default());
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

/// As [`Conditions::unmet`], in the words that Kyverno has for a generate rule: none for a skip.
pub(super) fn unmet<'a>(
    preconditions: &'a Conditions,
    scope: Scope<'a>,
) -> Attempt<'a, Option<&'a str>> {
    let decision = preconditions.evaluate(scope);
    Ok((!decision
        .map_err(|problem| problem.during(scope.arena(), "failed to evaluate conditions"))?
        .holds)
        .then_some(""))
}

impl<'a> Made<'a> {
    fn build(
        &mut self,
        blueprint: &'a Blueprint,
        rule: &'a RuleInfo,
        scope: Scope<'a>,
    ) -> Result<(), Problem<'a>> {
        let objects = self.note(blueprint.build(scope))?.unwrap_or_default();
        let managed = objects
            .into_iter()
            .map(|object| labels::managed(scope.arena(), object, rule, scope.object()));
        self.effects.extend(managed.map(Effect::Generate));
        Ok(())
    }

    fn note<T>(&mut self, attempt: Attempt<'a, T>) -> Attempt<'a, Option<T>> {
        Ok(catch(attempt)?
            .map_err(|cause| self.first_error.get_or_insert(cause))
            .ok())
    }
}
