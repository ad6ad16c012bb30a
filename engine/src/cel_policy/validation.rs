//! `validations`, and the first one that an object breaks.

use super::compiler::{Code, Compiler};
use crate::cel::{Dialect, Error, Scope, Type};
use crate::policy::{Node, Parsed, Run};
use crate::{Action, Arena, Outcome, RuleInfo, Verdict, Violation};

/// Kubernetes passes over a computed message that is longer than this many bytes.
const KUBERNETES_MESSAGE_LIMIT: usize = 5 * 1024;

/// One item of `validations`.
struct Validation {
    test: Code,
    /// The message when there is no expression for it, with the family's default filled in.
    message: String,
    message_expression: Option<Code>,
}

/// A policy's `validations`, in order.
pub(super) struct Validations {
    all: Vec<Validation>,
    /// Whether messages and errors follow Kubernetes' rules or Kyverno's.
    dialect: Dialect,
}

/// The first validation that an object breaks.
#[derive(Clone, Copy)]
pub(super) struct BrokenValidation<'a> {
    /// Its position among the validations, counting from 0.
    pub(super) index: usize,
    message: &'a str,
    violations: &'a [Violation<'a>],
}

impl<'a> BrokenValidation<'a> {
    /// Makes the verdict: a failure, or a warning if the policy is not scored.
    pub(super) fn verdict(self, rule: &'a RuleInfo) -> Verdict<'a> {
        let outcome = if rule.policy.scored {
            Outcome::Fail
        } else {
            Outcome::Warn
        };
        Verdict {
            violations: self.violations,
            ..Verdict::new(rule, outcome, self.message)
        }
    }
}

impl Validations {
    /// Compiles a list of validations. Those without a message get `fallback`, unless that is empty
    /// too.
    pub(super) fn read(
        list: &Node<'_>,
        compiler: &mut Compiler,
        dialect: Dialect,
        fallback: &str,
    ) -> Parsed<Self> {
        let mut all = Vec::new();
        for (index, node) in list.items()?.iter().enumerate() {
            node.expect_fields("expression message messageExpression reason")?;
            let test = compiler.compile(&node.field("expression"), &[Type::Bool])?;
            let given =
                Some(compiler.text(&node.field("message"))?).filter(|message| !message.is_empty());
            let given = given.unwrap_or_else(|| fallback.to_owned());
            let message_expression =
                read_message_expression(&node.field("messageExpression"), compiler, dialect)?;
            let message = match dialect {
                Dialect::Kyverno if given.is_empty() || message_expression.is_some() => {
                    format!("CEL expression validation failed at index {index}")
                }
                Dialect::Kyverno => given,
                Dialect::Kubernetes if given.trim().is_empty() => {
                    format!("failed expression: {}", test.source.trim())
                }
                Dialect::Kubernetes => given.trim().to_owned(),
            };
            all.push(Validation {
                test,
                message,
                message_expression,
            });
        }
        Ok(Validations { all, dialect })
    }

    /// Runs the validations in order, and returns `None` if all are true. The first that is false
    /// or in error decides. Later ones run only if the request asks for every violation.
    pub(super) fn check<'a>(
        &'a self,
        run: &Run<'a>,
        scope: &Scope<'_, 'a>,
    ) -> Result<Option<BrokenValidation<'a>>, Error<'a>> {
        let arena = run.arena;
        let mut violations = arena.vec();
        let mut first_broken = None;
        for (index, validation) in self.all.iter().enumerate() {
            match validation.test.holds(arena, scope) {
                Ok(true) => {}
                Ok(false) => {
                    let message = match validation.message(arena, scope, self.dialect) {
                        // The verdict is settled, and listing more violations must not change it.
                        Err(_) if first_broken.is_some() => &validation.message,
                        message => message?,
                    };
                    if !run.request.all_violations {
                        return Ok(Some(BrokenValidation {
                            index,
                            message,
                            violations: &[],
                        }));
                    }
                    first_broken.get_or_insert(BrokenValidation {
                        index,
                        message,
                        violations: &[],
                    });
                    let checks = arena.slice(&[index]);
                    for violation in validation.test.violations(run, scope, message) {
                        violations.push(Violation {
                            checks,
                            ..violation
                        });
                    }
                }
                Err(_) if !violations.is_empty() => {}
                Err(error) if self.dialect == Dialect::Kubernetes => {
                    return Err(validation.test.blame(arena, error));
                }
                Err(error) => return Err(error),
            }
        }
        let violations = violations.into_bump_slice();
        Ok(first_broken.map(|first| BrokenValidation {
            violations,
            ..first
        }))
    }
}

/// Compiles a `messageExpression`, if there is one. Kubernetes tolerates one that does not compile,
/// and Kyverno does not.
fn read_message_expression(
    node: &Node<'_>,
    compiler: &mut Compiler,
    dialect: Dialect,
) -> Parsed<Option<Code>> {
    if node.str()?.is_empty() {
        return Ok(None);
    }
    match compiler.compile(node, &[Type::String]) {
        Err(error) if dialect == Dialect::Kubernetes => {
            node.warn(format!("{}; `message` is used instead", error.message));
            Ok(None)
        }
        compiled => compiled.map(Some),
    }
}

impl Validation {
    /// Computes the message for a broken validation. The fixed one stands in if the expression
    /// gives nothing usable.
    fn message<'a>(
        &'a self,
        arena: &'a Arena,
        scope: &Scope<'_, 'a>,
        dialect: Dialect,
    ) -> Result<&'a str, Error<'a>> {
        let Some(expression) = &self.message_expression else {
            return Ok(&self.message);
        };
        let computed = match (expression.string(arena, scope), dialect) {
            (Err(unchecked @ Error::Unchecked(_)), _) => return Err(unchecked),
            (Ok(text), Dialect::Kyverno) => text,
            (Err(error), Dialect::Kyverno) => arena.format(format_args!(
                "failed to evaluate message expression: {error}"
            )),
            (Ok(text), Dialect::Kubernetes) => Some(text.trim())
                .filter(|text| text.len() <= KUBERNETES_MESSAGE_LIMIT && !text.contains('\n'))
                .unwrap_or(""),
            (Err(_), Dialect::Kubernetes) => "",
        };
        Ok(if computed.is_empty() {
            &self.message
        } else {
            computed
        })
    }
}

/// Reads `validationActions`. `Deny`, or an empty list, means that a failing object is refused.
pub(super) fn read_action(list: &Node<'_>) -> Parsed<Action> {
    let denies =
        list.each(|action| action.one_of(&[("Deny", true), ("Audit", false), ("Warn", false)]))?;
    Ok(if denies.is_empty() || denies.contains(&Some(true)) {
        Action::Enforce
    } else {
        Action::Audit
    })
}
