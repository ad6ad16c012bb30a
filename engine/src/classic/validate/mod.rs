//! The checks of a validate rule: patterns, deny conditions, and loops over either.

mod foreach;
mod patterns;

use self::foreach::Loop;
use self::patterns::Patterns;
use super::condition::Conditions;
use super::error::{Attempt, catch};
use super::template::{Scope, Text};
use crate::policy::{Node, Parsed};
use crate::{Need, Outcome, RuleInfo, Value, Verdict, Violation};

/// A check, with the words for its results.
pub(super) struct Validation {
    check: Check,
    wording: Wording,
}

/// The messages of a rule's failure and of its pass.
struct Wording {
    message: Text,
    passed: String,
}

/// What a validate rule, or one of its loops, tests.
enum Check {
    Patterns(Patterns),
    Deny(Conditions),
    ForEach(Vec<Loop>),
}

/// Where a check runs: on the whole object, or on an element of a loop.
#[derive(Clone, Copy)]
struct CheckContext<'a> {
    rule: &'a RuleInfo,
    wording: &'a Wording,
    scope: Scope<'a>,
    /// What patterns are held against, when that is not the object.
    element: Option<Value<'a>>,
    depth: usize,
}

impl Validation {
    /// Reads a pattern, `deny` or `foreach`. Returns `None` when `validate` has none of them.
    pub(super) fn read(validate: &Node<'_>, rule_name: &str) -> Parsed<Option<Self>> {
        let wording = Wording {
            message: Text::read(&validate.field("message"))?,
            passed: format!("validation rule '{rule_name}' passed."),
        };
        Ok(Check::read(validate)?.map(|check| Validation { check, wording }))
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        self.check.needs()
    }

    /// Checks the object. Returns `None` when there was nothing to check, such as a loop without
    /// elements.
    pub(super) fn evaluate<'a>(
        &'a self,
        rule: &'a RuleInfo,
        scope: Scope<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        self.check.evaluate(CheckContext {
            rule,
            wording: &self.wording,
            scope,
            element: None,
            depth: 0,
        })
    }
}

impl Check {
    fn read(node: &Node<'_>) -> Parsed<Option<Self>> {
        let mut given = ["pattern", "anyPattern", "deny", "foreach"]
            .into_iter()
            .filter_map(|key| Some((key, node.optional(key)?)));
        let Some((key, check)) = given.next() else {
            return Ok(None);
        };
        if let Some((other, second)) = given.next() {
            return Err(second.error(format!(
                "`{key}` and `{other}` cannot stand together; give each its own rule"
            )));
        }
        Ok(Some(match key {
            "deny" => {
                check.expect_fields("conditions")?;
                if let Some(misplaced) = check.optional("any").or_else(|| check.optional("all")) {
                    misplaced.warn(
                        "this belongs under `conditions`; as it stands the rule denies everything",
                    );
                }
                Check::Deny(Conditions::read(&check.field("conditions"))?)
            }
            "foreach" if check.value().as_map().is_some() => {
                Check::ForEach(vec![Loop::read(&check)?])
            }
            "foreach" => Check::ForEach(check.each(Loop::read)?),
            _ => Check::Patterns(Patterns::read(&check, key == "anyPattern")?),
        }))
    }

    fn needs(&self) -> Vec<Need> {
        match self {
            Check::ForEach(loops) => loops.iter().flat_map(Loop::needs).collect(),
            _ => Vec::new(),
        }
    }

    fn evaluate<'a>(&'a self, context: CheckContext<'a>) -> Attempt<'a, Option<Verdict<'a>>> {
        match self {
            Check::Patterns(patterns) => patterns.evaluate(context),
            Check::Deny(conditions) => deny(conditions, context).map(Some),
            Check::ForEach(loops) => foreach::evaluate(loops, context),
        }
    }
}

/// Fails the object if the conditions hold.
fn deny<'a>(conditions: &'a Conditions, context: CheckContext<'a>) -> Attempt<'a, Verdict<'a>> {
    let CheckContext {
        rule,
        wording,
        scope,
        ..
    } = context;
    let arena = scope.arena();
    let decision = conditions
        .evaluate(scope)
        .map_err(|error| error.during(arena, "failed to check deny conditions"))?;
    if !decision.holds {
        return Ok(Verdict::new(rule, Outcome::Pass, &wording.passed));
    }
    let rendered = match (wording.message.source(), decision.message) {
        ("", "") => Ok(Value::Str(
            arena.format(format_args!("validation error: rule {} failed", rule.name)),
        )),
        (_, "") => wording.message.render(scope),
        ("", reason) => Text::render_late(reason, scope),
        (message, reason) => {
            Text::render_late(arena.format(format_args!("{message}; {reason}")), scope)
        }
    };
    let message = match catch(rendered)? {
        Ok(Value::Str(message)) => message,
        Ok(_) => "the produced message didn't resolve to a string, check your policy definition.",
        Err(_) => decision.message,
    };
    let mut verdict = Verdict::new(rule, Outcome::Fail, message);
    if scope.request().all_violations {
        let found = Some(decision.found).filter(|found| !found.is_null());
        verdict.violations = arena.slice(&[Violation {
            found,
            expected: message,
            checks: conditions.holding_alternatives(scope),
            ..Violation::default()
        }]);
    }
    Ok(verdict)
}
