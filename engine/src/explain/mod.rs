//! Why a rule came to its verdict on one object, or to none.
//!
//! [`PolicySet::explain`](crate::PolicySet::explain) runs the ordinary evaluation with a log in its
//! request. Each step that can decide something writes to that log, if there is one.

mod log;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub(crate) use log::{Entry, ReasonLog};

use crate::{Document, FieldPath, RuleInfo, Value, Verdict};

/// What one rule made of an object, and why.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation<'a> {
    /// The rule. Of a rule for Pods and those derived from it, it is the one for the object's kind.
    pub rule: &'a RuleInfo,
    /// Where the rule is written in its policy.
    pub path: FieldPath,
    /// Its verdicts. There are none if it did not match, and one for each target of a mutation.
    pub verdicts: Vec<Verdict<'a>>,
    /// The checks that led there, in the order in which they were made.
    pub reasons: Vec<Reason>,
}

/// One check of an object against a part of a policy, an exception or a binding.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reason {
    /// What kind of check it is.
    pub check: Check,
    /// The exception or binding in which it is written, or `None` for the rule's own policy.
    pub attachment: Option<Arc<Document>>,
    /// Where it is written there.
    pub path: FieldPath,
    /// What it asks for, in the policy's words. Of a CEL expression, it is the clause that decided.
    pub text: String,
    /// Whether that is so, or `None` if it could not be evaluated.
    pub holds: Option<bool>,
    /// The values that it saw. They may be a Secret's data.
    pub seen: Vec<Observation>,
}

/// The kinds of check that a rule makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// `match`, `matchConstraints` or a binding's `matchResources`, with their selectors.
    Match,
    /// `exclude` or `excludeResourceRules`.
    Exclude,
    /// One of the `preconditions` or `celPreconditions`.
    Precondition,
    /// One of the `matchConditions`.
    MatchCondition,
    /// Any part of an exception.
    Exception,
    /// A condition of a `deny`, which fails the object if it holds.
    Deny,
    /// A condition for deleting the object.
    Condition,
    /// A pattern, a Pod Security control or a CEL validation.
    Validation,
}

/// One value that a check saw.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Observation {
    /// What it is the value of: an expression, a field's path, or a word such as `namespace`.
    pub label: String,
    /// The value, or `None` if there is no such field.
    pub value: Option<Document>,
}

impl Observation {
    pub(crate) fn new(label: impl Into<String>, value: Option<Value<'_>>) -> Self {
        Observation {
            label: label.into(),
            value: value.map(Document::new),
        }
    }

    /// Observes a string, which is absent if it is empty.
    pub(crate) fn text(label: &str, text: &str) -> Self {
        Observation::new(label, (!text.is_empty()).then_some(Value::Str(text)))
    }

    /// Observes a map of an object's `metadata`, such as its `labels`.
    pub(crate) fn metadata(label: &str, object: Value<'_>, key: &str) -> Self {
        Observation::new(label, object.at(&["metadata"]).get(key))
    }
}
