//! `mutate`: patching the judged object, or the targets that it triggers.

mod anchors;
mod foreach;
mod patch;
mod prune;
mod target;

use self::foreach::Loops;
use self::patch::Patch;
use self::target::Target;
use super::error::{Attempt, RuleError};
use super::template::{Scope, Template};
use crate::policy::{Node, Parsed};
use crate::{Effect, Need, Outcome, RuleInfo, Value, Verdict};

/// A rule's `mutate`: the change, and the objects to make it to if not the matched one.
pub(super) struct Mutation {
    change: Change,
    targets: Vec<Target>,
}

/// One patch, or loops of them.
enum Change {
    /// Kyverno substitutes in the whole rule before it patches, so a variable that does not
    /// resolve in `rest` is an error even where nothing reads it.
    Once {
        patch: Patch,
        rest: Vec<Template>,
    },
    Each(Loops),
}

/// The results of a mutation that do not fit in one verdict.
#[derive(Default)]
pub(super) struct MutationExtras<'a> {
    pub(super) per_target: Vec<Verdict<'a>>,
    /// Whether a patch failed, after which Kyverno runs none of the policy's other mutations.
    pub(super) ends_policy: bool,
}

impl Mutation {
    pub(super) fn read(rule: &Node<'_>) -> Parsed<Self> {
        let mutate = rule.field("mutate");
        mutate.expect_fields(
            "patchStrategicMerge patchesJson6902 foreach targets mutateExistingOnPolicyUpdate",
        )?;
        let change = match (Patch::read(&mutate, "/mutate")?, Loops::read(&mutate)?) {
            (Some(patch), None) => {
                let rest = [
                    Template::read_at(&rule.field("context"), "/context")?,
                    Template::read_at(&rule.field("preconditions"), "/preconditions")?,
                    Template::read_at(&mutate.field("targets"), "/mutate/targets")?,
                ];
                Change::Once {
                    patch,
                    rest: rest
                        .into_iter()
                        .filter(|part| part.constant().is_none())
                        .collect(),
                }
            }
            (None, Some(loops)) => Change::Each(loops),
            _ => {
                return Err(mutate.error(
                    "give exactly one of patchStrategicMerge, patchesJson6902 and foreach",
                ));
            }
        };
        Ok(Mutation {
            change,
            targets: mutate.field("targets").each(Target::read)?,
        })
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        let own = if let Change::Each(loops) = &self.change {
            loops.needs()
        } else {
            Vec::new()
        };
        self.targets
            .iter()
            .flat_map(Target::needs)
            .chain(own)
            .collect()
    }

    /// The verdict on the judged object. A rule with targets adds one for each to `extras` instead.
    pub(super) fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        scope: Scope<'a>,
        extras: &mut MutationExtras<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        if self.targets.is_empty() {
            let verdict = self.apply(rule, scope, scope.object());
            extras.ends_policy = matches!(verdict, Err(RuleError::Error(_)));
            return verdict.map(Some);
        }
        for (index, target) in self.targets.iter().enumerate() {
            match target.find(index, scope, &rule.policy.namespace) {
                Ok(objects) => extras.per_target.extend(objects.iter().map(|object| {
                    self.apply_to_target(rule, scope, target, *object)
                        .unwrap_or_else(|error| error.verdict(rule))
                })),
                Err(error) => extras.per_target.push(error.verdict(rule)),
            }
        }
        Ok(None)
    }

    fn apply_to_target<'a>(
        &'a self,
        rule: &'a RuleInfo,
        scope: Scope<'a>,
        target: &'a Target,
        object: Value<'a>,
    ) -> Attempt<'a, Verdict<'a>> {
        let scope = target.context.enter(scope.bind("target", object));
        match target.preconditions.unmet(scope)? {
            Some(message) => Ok(Verdict::new(rule, Outcome::Skip, message)),
            None => self.apply(rule, scope, object),
        }
    }

    /// Patches `before`. The verdict is a skip if that changes nothing.
    fn apply<'a>(
        &'a self,
        rule: &'a RuleInfo,
        scope: Scope<'a>,
        before: Value<'a>,
    ) -> Attempt<'a, Verdict<'a>> {
        let arena = scope.arena();
        let is_target = !self.targets.is_empty();
        let (changed, otherwise) = match &self.change {
            Change::Once { patch, rest } => {
                for part in rest {
                    patch::substitute(part, scope)?;
                }
                (
                    Some(patch.apply(scope, before)?).filter(|after| *after != before),
                    "no patches applied",
                )
            }
            Change::Each(loops) => {
                let variable = if is_target {
                    "target"
                } else {
                    "request.object"
                };
                (
                    loops.apply(scope, before, variable, 0)?,
                    "0 elements processed",
                )
            }
        };
        let Some(after) = changed else {
            return Ok(Verdict::new(rule, Outcome::Skip, otherwise));
        };
        let kind = after.str_at(&["kind"]);
        let name = after.str_at(&["metadata", "name"]);
        let message = match after.str_at(&["metadata", "namespace"]) {
            "" => arena.format(format_args!("mutated {kind}/{name}")),
            namespace => arena.format(format_args!(
                "mutated {kind}/{name} in namespace {namespace}"
            )),
        };
        let effect = if is_target {
            Effect::PatchTarget { before, after }
        } else {
            Effect::Patch { before, after }
        };
        Ok(Verdict {
            effects: arena.slice(&[effect]),
            ..Verdict::new(rule, Outcome::Pass, message)
        })
    }
}
