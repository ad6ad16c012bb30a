//! `validate.foreach`: a check for each element of a list.

use super::{Check, CheckContext};
use crate::classic::elements::Elements;
use crate::classic::error::{Attempt, RuleError, catch};
use crate::classic::template::is_unknown_key;
use crate::policy::{Node, Parsed};
use crate::select::ElementPath;
use crate::{Compat, Need, Outcome, Value, Verdict, Violation, go};

/// One item of a `foreach`: a list, and the check for each of its elements.
pub(super) struct Loop {
    elements: Elements,
    /// Whether patterns are held against the element. By default they are when it is a map.
    element_scope: Option<bool>,
    check: Check,
    compat: Compat,
}

/// The results of the elements checked so far.
#[derive(Default)]
struct Tally<'a> {
    passes: usize,
    /// The first failure. Later ones are looked for only to list their violations.
    failure: Option<Verdict<'a>>,
    violations: Vec<Violation<'a>>,
    /// Why the first list that failed did so, unless it was only missing.
    list_error: Option<&'a str>,
}

/// Runs the loops in order. Returns `None` if no element passed or failed.
pub(super) fn evaluate<'a>(
    loops: &'a [Loop],
    context: CheckContext<'a>,
) -> Attempt<'a, Option<Verdict<'a>>> {
    let mut tally = Tally::default();
    for each in loops {
        match each.evaluate(context, &mut tally) {
            Err(error) if tally.failure.is_none() => return Err(error),
            _ if tally.failure.is_some() && !context.scope.request().all_violations => break,
            _ => {}
        }
    }
    if tally.passes == 0
        && tally.failure.is_none()
        && let Some(cause) = tally.list_error
    {
        return Err(
            RuleError::Error(cause).during(context.scope.arena(), "failed to evaluate list")
        );
    }
    let failure = tally.failure.map(|verdict| Verdict {
        violations: context.scope.arena().slice(&tally.violations),
        ..verdict
    });
    Ok(failure
        .or((tally.passes > 0).then(|| Verdict::new(context.rule, Outcome::Pass, "rule passed"))))
}

impl Loop {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields(
            "list elementScope context preconditions pattern anyPattern deny foreach",
        )?;
        Ok(Loop {
            elements: Elements::read(node)?,
            element_scope: node.field("elementScope").bool()?,
            compat: node.compat,
            check: Check::read(node)?.ok_or_else(|| {
                node.error("a foreach needs one of pattern, anyPattern, deny and foreach")
            })?,
        })
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        self.elements.needs().chain(self.check.needs()).collect()
    }

    fn evaluate<'a>(&'a self, context: CheckContext<'a>, tally: &mut Tally<'a>) -> Attempt<'a, ()> {
        let arena = context.scope.arena();
        let elements = match catch(self.elements.list(context.scope))? {
            Ok(elements) => elements,
            Err(cause) => {
                // A list that is not there has no elements to object to.
                if self.compat.foreach_reports_failed_lists() && !is_unknown_key(cause) {
                    tally.list_error.get_or_insert(cause);
                }
                return Ok(());
            }
        };
        let every_error_counts = self.compat.foreach_reports_errors_of_every_element();
        for (index, element) in elements
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, element)| !element.is_null())
        {
            let is_map = element.as_map().is_some();
            if self.element_scope == Some(true) && !is_map {
                let cause = "cannot use elementScope=true foreach rules for elements that are not maps, expected type=map";
                let found = go::fmt::type_of(element);
                return Err(RuleError::error(
                    arena,
                    format_args!("failed to process foreach: {cause} got type={found}"),
                ));
            }
            let scoped = self.element_scope.unwrap_or(is_map).then_some(element);
            let checked = match self
                .elements
                .enter(context.scope, element, index, context.depth)
            {
                Ok(Some(scope)) => self.check.evaluate(CheckContext {
                    scope,
                    element: scoped.or(context.element),
                    depth: context.depth + 1,
                    ..context
                }),
                Ok(None) => continue,
                // The element's preconditions could not be evaluated.
                Err(RuleError::Error(_)) if every_error_counts => continue,
                Err(error) => Err(error),
            };
            // After a failure, later elements are checked only to list their violations.
            let error_counts =
                tally.failure.is_none() && (every_error_counts || index + 1 == elements.len());
            match catch(checked)? {
                Ok(Some(Verdict {
                    outcome: Outcome::Pass,
                    ..
                })) => tally.passes += 1,
                Ok(Some(
                    failure @ Verdict {
                        outcome: Outcome::Fail,
                        ..
                    },
                )) => {
                    tally.fail(failure, element, context);
                    if !context.scope.request().all_violations {
                        break;
                    }
                }
                Err(message)
                | Ok(Some(Verdict {
                    outcome: Outcome::Error,
                    message,
                    ..
                })) if error_counts => {
                    return Err(RuleError::Error(message).during(arena, "validation failure"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl<'a> Tally<'a> {
    /// Records an element's failure, with its paths made relative to the whole object.
    fn fail(&mut self, failure: Verdict<'a>, element: Value<'a>, context: CheckContext<'a>) {
        let arena = context.scope.arena();
        let object = context.element.unwrap_or(context.scope.object());
        let location = ElementPath::of(object, element);
        self.violations
            .extend(failure.violations.iter().map(|violation| Violation {
                path: location.pointer_to(arena, violation.path),
                container: if violation.container.is_empty() {
                    location.container
                } else {
                    violation.container
                },
                ..*violation
            }));
        self.failure.get_or_insert_with(|| Verdict {
            message: arena.format(format_args!("validation failure: {}", failure.message)),
            path: location.pointer_to(arena, failure.path),
            ..failure
        });
    }
}
