//! The errors that stop a rule before it passes or fails.

use std::fmt::Display;

use crate::{Arena, Outcome, RuleInfo, Verdict};

/// Why a rule could not be evaluated on an object.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RuleError<'a> {
    /// Kyverno would give an error too, in these words.
    Error(&'a str),
    /// We lack a feature or an answer. No default and no later element may hide that.
    Unchecked(&'a str),
}

/// The result of one step of evaluating a rule.
pub(crate) type Attempt<'a, T> = Result<T, RuleError<'a>>;

impl<'a> RuleError<'a> {
    pub(crate) fn error(arena: &'a Arena, message: impl Display) -> Self {
        RuleError::Error(arena.format(format_args!("{message}")))
    }

    /// Puts what was being done in front of an error, as Go wraps errors.
    pub(crate) fn during(self, arena: &'a Arena, activity: impl Display) -> Self {
        match self {
            RuleError::Error(cause) => RuleError::error(arena, format_args!("{activity}: {cause}")),
            unchecked => unchecked,
        }
    }

    /// The verdict that reports this error.
    pub(crate) fn verdict(self, rule: &'a RuleInfo) -> Verdict<'a> {
        match self {
            RuleError::Error(message) => Verdict::new(rule, Outcome::Error, message),
            RuleError::Unchecked(cause) => Verdict::new(rule, Outcome::Unchecked, cause),
        }
    }
}

/// Moves an error that Kyverno would have too into the inner result, for the caller to handle. An
/// `Unchecked` stays in the outer one, so that nothing can hide it.
pub(crate) fn catch<'a, T>(attempt: Attempt<'a, T>) -> Attempt<'a, Result<T, &'a str>> {
    match attempt {
        Err(RuleError::Error(message)) => Ok(Err(message)),
        other => other.map(Ok),
    }
}
