//! What the verdicts of some policies on one object come to.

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

/// The verdicts of one side of a pair on one object, without the names of their rules.
#[derive(Clone, Default)]
pub struct Conclusion<'a> {
    /// The gravest of the results.
    pub gravity: Gravity,
    /// The first verdict with that result. A failure that is enforced goes before one that is not.
    pub gravest: Option<&'a Verdict<'a>>,
    /// A verdict that could not be reached. If there is one, the rest may be incomplete.
    pub unchecked: Option<&'a Verdict<'a>>,
    pub effects: Effects<'a>,
}

impl<'a> Conclusion<'a> {
    pub(super) fn add(&mut self, verdict: &'a Verdict<'a>) {
        self.effects.add(verdict);
        let validates = verdict.rule.stage == Stage::Validate;
        let gravity = match verdict.outcome {
            Outcome::Unchecked => {
                self.unchecked.get_or_insert(verdict);
                return;
            }
            Outcome::Error => Gravity::Error,
            // The policy types word the other stages' results differently. Their effects count.
            _ if !validates => return,
            Outcome::Fail | Outcome::Warn => Gravity::Fail,
            Outcome::Pass => Gravity::Pass,
            Outcome::Skip => Gravity::Skip,
        };
        let is_first_enforced =
            gravity == self.gravity && is_enforced(verdict) && !self.is_enforced();
        if gravity > self.gravity || is_first_enforced {
            self.gravity = gravity;
            self.gravest = Some(verdict);
        }
    }

    /// Whether the object fails a rule that makes a cluster refuse it.
    pub fn is_enforced(&self) -> bool {
        self.gravest.is_some_and(is_enforced)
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
