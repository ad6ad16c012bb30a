//! `mutate.foreach`: a patch for each element of a list.

use super::patch::Patch;
use crate::classic::elements::Elements;
use crate::classic::error::{Attempt, RuleError, catch};
use crate::classic::loops_of;
use crate::classic::template::Scope;
use crate::policy::{Node, Parsed};
use crate::{Need, Value};

/// The loops of one `foreach`, which run one after another.
pub(super) struct Loops(Vec<Loop>);

/// One item of a `foreach`: a list, and what to do for each of its elements.
struct Loop {
    elements: Elements,
    /// The expression of the list, for messages.
    list: String,
    is_descending: bool,
    step: Step,
}

/// What a loop does for one element.
enum Step {
    Patch(Patch),
    Nested(Loops),
}

impl Loops {
    /// The `foreach` of `parent`, if it has one.
    pub(super) fn read(parent: &Node<'_>) -> Parsed<Option<Self>> {
        let loops = loops_of(parent)?
            .iter()
            .map(Loop::read)
            .collect::<Parsed<Vec<_>>>()?;
        Ok((!loops.is_empty()).then_some(Loops(loops)))
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        let nested = |each: &Loop| {
            if let Step::Nested(loops) = &each.step {
                loops.needs()
            } else {
                Vec::new()
            }
        };
        self.0
            .iter()
            .flat_map(|each| each.elements.needs().chain(nested(each)))
            .collect()
    }

    /// The patched object, if a loop changed it. `variable`, the object's name in expressions,
    /// shows a loop what the loops before it did, but not what its own earlier elements did.
    pub(super) fn apply<'a>(
        &'a self,
        mut scope: Scope<'a>,
        object: Value<'a>,
        variable: &'a str,
        depth: usize,
    ) -> Attempt<'a, Option<Value<'a>>> {
        let arena = scope.arena();
        let mut changed = None;
        for each in &self.0 {
            let elements = catch(each.elements.list(scope))?.map_err(|cause| {
                RuleError::error(
                    arena,
                    format_args!("failed to evaluate list {}: {cause}: {cause}", each.list),
                )
            })?;
            let before = changed.unwrap_or(object);
            let after = each
                .apply(elements, scope, before, variable, depth)
                .map_err(|error| error.during(arena, "failed to mutate elements"))?;
            if after != before {
                changed = Some(after);
                scope = scope.rebind(variable, after);
            }
        }
        Ok(changed)
    }
}

impl Loop {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields(
            "list order context preconditions patchStrategicMerge patchesJson6902 foreach",
        )?;
        let step = match (Patch::read(node, "")?, Loops::read(node)?) {
            (Some(patch), None) => Step::Patch(patch),
            (None, Some(loops)) => Step::Nested(loops),
            _ => {
                return Err(node.error(
                    "a foreach needs one of patchStrategicMerge, patchesJson6902 and foreach",
                ));
            }
        };
        let order = node
            .field("order")
            .one_of(&[("Ascending", false), ("Descending", true)])?;
        Ok(Loop {
            elements: Elements::read(node)?,
            list: node.field("list").str()?.to_owned(),
            // A merge moves the item that it names to the front, so going backwards keeps the
            // order.
            is_descending: order.unwrap_or(matches!(step, Step::Patch(Patch::Strategic(_)))),
            step,
        })
    }

    fn apply<'a>(
        &'a self,
        elements: &'a [Value<'a>],
        scope: Scope<'a>,
        mut object: Value<'a>,
        variable: &'a str,
        depth: usize,
    ) -> Attempt<'a, Value<'a>> {
        let in_order = (0..elements.len()).map(|turn| {
            if self.is_descending {
                elements.len() - 1 - turn
            } else {
                turn
            }
        });
        for index in in_order.filter(|index| !elements[*index].is_null()) {
            let entered = catch(self.elements.enter(scope, elements[index], index, depth))?
                .map_err(|cause| {
                    let field = format!("mutate.foreach[{index}].preconditions");
                    RuleError::error(scope.arena(), cause.replacen("preconditions", &field, 1))
                });
            let Some(scope) = entered? else { continue };
            object = match &self.step {
                Step::Patch(patch) => patch.apply(scope, object)?,
                Step::Nested(loops) => loops
                    .apply(scope, object, variable, depth + 1)?
                    .unwrap_or(object),
            };
        }
        Ok(object)
    }
}
