//! The conditions of `preconditions`, `deny` and exceptions.

mod compare;
mod explain;
pub(crate) mod found;
pub(crate) mod membership;
pub(crate) mod operator;
mod written_numbers;

pub(crate) use self::operator::Operator;
use super::error::Attempt;
use super::template::{Scope, Template};
use crate::policy::{Node, Parsed};
use crate::{Compat, FieldPath, Value};

/// A block of conditions: `any` and `all`, or the older plain list, which means `all`.
pub(crate) struct Conditions {
    any: Option<Vec<Condition>>,
    all: Vec<Condition>,
    is_plain_list: bool,
}

/// One comparison of a key with a value.
struct Condition {
    /// Where it is written.
    path: FieldPath,
    key: Template,
    operator: Operator,
    value: Template,
    message: String,
    /// See [`written_numbers::never_equal`].
    mixes_numbers: bool,
    compat: Compat,
}

/// Whether conditions hold, with the messages of those that decided it.
#[derive(Clone, Copy)]
pub(crate) struct Decision<'a> {
    pub(crate) holds: bool,
    pub(crate) message: &'a str,
    /// What the last condition that was evaluated found in the object. Null unless every violation
    /// is asked for.
    pub(crate) found: Value<'a>,
}

impl Conditions {
    /// Reads a block. An absent one always holds.
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        if let Value::List(_) = node.value() {
            return Ok(Conditions {
                any: None,
                all: node.each(Condition::read)?,
                is_plain_list: true,
            });
        }
        if node.value().get("operator").is_some() {
            node.warn("this always holds: a condition counts only in a list, under `all` or `any`");
        } else {
            node.expect_fields("any all")?;
        }
        let any = node
            .optional("any")
            .map(|any| any.each(Condition::read))
            .transpose()?;
        Ok(Conditions {
            any,
            all: node.field("all").each(Condition::read)?,
            is_plain_list: false,
        })
    }

    /// Drops an empty `any`, which an exception ignores. Anywhere else an empty `any` never holds.
    pub(crate) fn without_empty_any(self) -> Self {
        Conditions {
            any: self.any.filter(|any| !any.is_empty()),
            ..self
        }
    }

    pub(crate) fn evaluate<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Decision<'a>> {
        // The messages of the conditions that did not hold, and of those that did.
        let mut messages = [scope.arena().vec(), scope.arena().vec()];
        let mut found = Value::Null;
        let mut some_gives = |conditions: &'a [Condition], wanted: bool| {
            for condition in conditions {
                let holds = condition.holds(scope, &mut found);
                if let Some(log) = scope.request().reasons {
                    condition.log(log, scope, holds.as_ref().ok().copied());
                }
                let holds = holds?;
                messages[usize::from(holds)]
                    .extend(Some(condition.message.as_str()).filter(|message| !message.is_empty()));
                if holds == wanted {
                    return Ok(true);
                }
            }
            Ok(false)
        };
        let any_holds = self
            .any
            .as_ref()
            .map_or(Ok(true), |any| some_gives(any, true))?;
        let holds = !some_gives(&self.all, false)? && any_holds;
        let message = match &messages[usize::from(holds)][..] {
            [] => "",
            several => {
                scope
                    .arena()
                    .str(&several.join(if self.is_plain_list { ";" } else { "; " }))
            }
        };
        Ok(Decision {
            holds,
            message,
            found,
        })
    }

    /// Returns the positions of the conditions under `any` that hold, if there are several to choose
    /// from. One that gives an error does not hold.
    pub(crate) fn holding_alternatives<'a>(&'a self, scope: Scope<'a>) -> &'a [usize] {
        let Some(any @ [_, _, ..]) = self.any.as_deref() else {
            return &[];
        };
        let holds = |index: &usize| matches!(any[*index].holds(scope, &mut Value::Null), Ok(true));
        scope.arena().collect((0..any.len()).filter(holds))
    }

    /// Evaluates the block as `preconditions`. Returns the message of the skip if they do not hold.
    pub(crate) fn unmet<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Option<&'a str>> {
        if self.any.is_none() && self.all.is_empty() {
            return Ok(None);
        }
        let arena = scope.arena();
        let decision = self
            .evaluate(scope)
            .map_err(|error| error.during(arena, "failed to evaluate preconditions"))?;
        Ok((!decision.holds).then(|| match decision.message {
            "" => "preconditions not met",
            message => arena.format(format_args!("preconditions not met; {message}")),
        }))
    }
}

impl Condition {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("key operator value message")?;
        let operator = Operator::read(&node.field("operator"))?;
        let key = written_numbers::read(&node.field("key"), operator)?;
        let value = written_numbers::read(&node.field("value"), operator)?;
        let mixes_numbers = written_numbers::never_equal(node, operator, [&key, &value]);
        Ok(Condition {
            path: node.path(),
            key,
            operator,
            value,
            message: node.field("message").str()?.to_owned(),
            mixes_numbers,
            compat: node.compat,
        })
    }

    /// Evaluates the condition, and leaves what it found in `found`.
    fn holds<'a>(&'a self, scope: Scope<'a>, found: &mut Value<'a>) -> Attempt<'a, bool> {
        let render = |template: &'a Template, part: &str| {
            template.render(scope).map_err(|error| {
                error.during(
                    scope.arena(),
                    format_args!("failed to substitute variables in condition {part}"),
                )
            })
        };
        let earlier_steps = scope.arena().trace(|trace| trace.steps().len());
        let key = render(&self.key, "key")?;
        let value = render(&self.value, "value")?;
        if let Some(count) = earlier_steps {
            scope
                .arena()
                .trace(|trace| trace.forget_emitted_after(count));
        }
        if scope.request().all_violations {
            *found = found::among([(&self.key, key), (&self.value, value)]);
        }
        if self.mixes_numbers && key == value {
            return Ok(matches!(self.operator, Operator::NotEquals));
        }
        if matches!(self.operator, Operator::NotEquals)
            && self.compat.quantities_differ_from_other_text()
            && key.as_str().is_some()
        {
            // A string fails to compare only when it is a quantity and the value is not.
            return Ok(compare::equality(key, value) != Some(true));
        }
        Ok(self.operator.holds(scope.arena(), key, value))
    }
}
