//! What the verdicts of some policies on one object come to.

use std::borrow::Cow;

use kyverno_engine::{Action, Outcome, Stage, Verdict};

use super::effects::Effects;

/// How an object came out, from the mildest result to the gravest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Gravity {
    /// No validation matched it.
    #[default]
    NoResult,
    Skip,
    Pass,
    Fail,
    /// An error outranks a failure, because a CEL policy stops at its first error, and may never
    /// reach the validation that fails.
    Error,
}

impl Gravity {
    fn of(verdict: &Verdict<'_>) -> Self {
        match verdict.outcome {
            Outcome::Unchecked => Gravity::NoResult,
            Outcome::Skip => Gravity::Skip,
            Outcome::Pass => Gravity::Pass,
            Outcome::Fail | Outcome::Warn => Gravity::Fail,
            Outcome::Error => Gravity::Error,
        }
    }
}

/// The verdicts of one side of a pair on one object, without the names of their rules.
#[derive(Clone, Default)]
pub struct Conclusion<'a> {
    /// The gravest of the results.
    pub gravity: Gravity,
    /// The first verdict with that result. A failure that is enforced goes before one that is not.
    pub gravest: Option<&'a Verdict<'a>>,
    /// What `gravest` would be if the errors were left out.
    pub gravest_but_errors: Option<&'a Verdict<'a>>,
    /// A verdict that could not be reached. If there is one, the rest may be incomplete.
    pub unchecked: Option<&'a Verdict<'a>>,
    pub effects: Effects<'a>,
}

impl<'a> Conclusion<'a> {
    pub(super) fn add(&mut self, verdict: &'a Verdict<'a>) {
        self.effects.add(verdict);
        let gravity = Gravity::of(verdict);
        if verdict.outcome == Outcome::Unchecked {
            self.unchecked.get_or_insert(verdict);
        } else if gravity == Gravity::Error {
            if self.gravity != Gravity::Error {
                self.gravity = gravity;
                self.gravest = Some(verdict);
            }
        } else if verdict.rule.stage == Stage::Validate {
            // The policy types word the other stages' results differently. Their effects count.
            let rank = |verdict: &Verdict<'_>| (Gravity::of(verdict), is_enforced(verdict));
            if Some(rank(verdict)) > self.gravest_but_errors.map(rank) {
                self.gravest_but_errors = Some(verdict);
                if self.gravity != Gravity::Error {
                    self.gravity = gravity;
                    self.gravest = Some(verdict);
                }
            }
        }
    }

    /// Returns what to compare with `other`. Errors on both sides say nothing of a difference, so
    /// they are left out if a rule beside them fails.
    pub fn against(&self, other: &Conclusion<'_>) -> Cow<'_, Self> {
        let both_err = self.gravity == Gravity::Error && other.gravity == Gravity::Error;
        if !both_err || self.gravity_but_errors().max(other.gravity_but_errors()) != Gravity::Fail {
            return Cow::Borrowed(self);
        }
        Cow::Owned(Conclusion {
            gravity: self.gravity_but_errors(),
            gravest: self.gravest_but_errors,
            ..self.clone()
        })
    }

    fn gravity_but_errors(&self) -> Gravity {
        self.gravest_but_errors
            .map_or(Gravity::NoResult, Gravity::of)
    }

    /// Whether the object fails a rule that makes a cluster refuse it.
    pub fn is_enforced(&self) -> bool {
        self.gravest_but_errors.is_some_and(is_enforced)
    }

    /// Names the result as reports do, or says `none`.
    pub fn result_name(&self) -> &'static str {
        match self.gravity {
            Gravity::NoResult => "none",
            Gravity::Skip => "skip",
            Gravity::Pass => "pass",
            Gravity::Fail => "fail",
            Gravity::Error => "error",
        }
    }

    /// Returns the message of the gravest verdict. It may quote a Secret's data.
    pub fn message(&self) -> &'a str {
        self.gravest.map_or("", |verdict| verdict.message)
    }
}

fn is_enforced(verdict: &Verdict<'_>) -> bool {
    verdict.outcome == Outcome::Fail && verdict.action == Action::Enforce
}
