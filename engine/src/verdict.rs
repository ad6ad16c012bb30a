//! What the engine answers.

use crate::{RuleInfo, Value};

/// The result of one rule on one object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// The object complies, or the rule changed or made something.
    Pass,
    /// The object breaks the rule.
    Fail,
    /// The object breaks a rule of a policy that is not scored.
    Warn,
    /// The rule could not be evaluated, and Kyverno could not either.
    Error,
    /// A precondition, an anchor or an exception left the object out.
    Skip,
    /// No verdict: the rule needs a feature that the engine lacks, or a lookup was unavailable.
    /// The message names the cause, and does not depend on the object where it need not.
    Unchecked,
}

/// What a cluster would do with an object that fails a rule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Admit the object and report it.
    #[default]
    Audit,
    /// Refuse the object.
    Enforce,
}

/// A change that a rule would make to a cluster.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Effect<'a> {
    /// It changes the judged object.
    Patch {
        /// The object as the rule found it.
        before: Value<'a>,
        /// The object as the rule left it.
        after: Value<'a>,
    },
    /// It changes another object, one of its targets.
    PatchTarget {
        /// The target as the rule found it.
        before: Value<'a>,
        /// The target as the rule left it.
        after: Value<'a>,
    },
    /// It creates this object.
    Generate(Value<'a>),
    /// It deletes the judged object.
    Delete,
}

/// One offending field, or one failing CEL validation.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Violation<'a> {
    /// The field, such as `/spec/containers/0/image/`, or empty when the rule names none.
    pub path: &'a str,
    /// The name of the container that the field is in, or empty.
    pub container: &'a str,
    /// The field's value, unless the field is absent or unknown.
    pub found: Option<Value<'a>>,
    /// What the rule wants: a pattern, or the message of a condition or validation.
    pub expected: &'a str,
    /// Which of the rule's checks it breaks, counting from 0: a CEL validation, or the conditions
    /// of a `deny` under `any` that hold. Empty for other rules.
    pub checks: &'a [usize],
}

/// The outcome of one rule on one object, with its message and details.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Verdict<'a> {
    /// The rule, and through it the policy.
    pub rule: &'a RuleInfo,
    /// Whether the rule passed, failed or gave no answer.
    pub outcome: Outcome,
    /// Kyverno's message. It may quote the object, and so a Secret's data.
    pub message: &'a str,
    /// What a cluster would do if the outcome is a failure.
    pub action: Action,
    /// The first offending field, in the form of [`Violation::path`], or empty.
    pub path: &'a str,
    /// Extra properties of the result in a policy report, such as the exceptions that applied.
    pub properties: &'a [(&'a str, &'a str)],
    /// The policy exceptions that decided the outcome, each as `namespace/name`.
    pub exceptions: &'a [&'a str],
    /// What the rule would change, create or delete.
    pub effects: &'a [Effect<'a>],
    /// Every offence, if [`Request::all_violations`](crate::Request::all_violations) asked for
    /// them.
    pub violations: &'a [Violation<'a>],
}

impl<'a> Verdict<'a> {
    /// Makes a verdict with nothing but its outcome and message.
    pub(crate) fn new(rule: &'a RuleInfo, outcome: Outcome, message: &'a str) -> Self {
        Verdict {
            rule,
            outcome,
            message,
            action: Action::Audit,
            path: "",
            properties: &[],
            exceptions: &[],
            effects: &[],
            violations: &[],
        }
    }
}

/// The verdicts of a whole policy set on one object.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Evaluation<'a> {
    /// The object after every mutation.
    pub object: Value<'a>,
    /// The verdicts, ordered by stage, then by when their policies were added, then by rule.
    pub verdicts: &'a [Verdict<'a>],
    /// Each variable that a rule used and nothing gave a value, with that rule, whether or not it
    /// reached a verdict. [`Inputs`](crate::Inputs) can supply the value.
    pub missing_variables: &'a [(&'a RuleInfo, &'a str)],
}
