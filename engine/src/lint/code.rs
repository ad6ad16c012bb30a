//! The kinds of problem that lint reports.

use std::fmt;
use std::str::FromStr;

use crate::nearest_name;

/// How much a problem matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Level {
    /// The policy is refused, or cannot do what it says.
    Error,
    /// The policy runs, but probably not as its author meant.
    Warning,
    /// Part of the policy could not be checked.
    Unchecked,
}

/// A kind of problem. Its name, such as `unknown-field`, never changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Code {
    name: &'static str,
    level: Level,
    summary: &'static str,
}

/// A text that names no [`Code`].
#[derive(Clone, Debug, thiserror::Error)]
#[error("there is no code `{name}`; {remedy}")]
pub struct CodeError {
    name: String,
    pub(super) remedy: String,
}

impl Code {
    /// Every code, the errors first.
    pub fn all() -> impl Iterator<Item = Code> {
        ALL.iter().copied()
    }

    /// The name that reports show, and that silences it.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The level of every problem that has this code.
    pub fn level(self) -> Level {
        self.level
    }

    /// What the code means, in one sentence without a full stop.
    pub fn summary(self) -> &'static str {
        self.summary
    }
}

impl fmt::Display for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name)
    }
}

impl FromStr for Code {
    type Err = CodeError;

    fn from_str(name: &str) -> Result<Self, CodeError> {
        Code::all()
            .find(|code| code.name == name)
            .ok_or_else(|| CodeError {
                name: name.to_owned(),
                remedy: match nearest_name(name, Code::all().map(Code::name)) {
                    Some(nearest) => format!("did you mean `{nearest}`?"),
                    None => "`kyverno lint --list-codes` names them".to_owned(),
                },
            })
    }
}

/// Defines a constant for each code, and `ALL`, so that none can be left out of the list.
macro_rules! codes {
    ($($constant:ident: $level:ident, $name:literal, $summary:literal;)*) => {
        $(pub(super) const $constant: Code = Code {
            name: $name,
            level: Level::$level,
            summary: $summary,
        };)*
        const ALL: &[Code] = &[$($constant),*];
    };
}

codes! {
    INVALID_POLICY: Error, "invalid-policy",
        "The document is no valid YAML, or a field is missing, misspelt or of the wrong type";
    INVALID_EXPRESSION: Error, "invalid-expression",
        "A JMESPath or CEL expression does not compile, or calls an unknown function";
    REFUSED: Error, "refused",
        "Kyverno's admission checks, or the API server's, refuse the policy";
    UNKNOWN_VARIABLE: Error, "unknown-variable",
        "A variable names something that the rule does not define";
    UNKNOWN_KIND: Error, "unknown-kind",
        "A classic rule names a kind that the cluster does not serve";
    UNKNOWN_FIELD: Error, "unknown-field",
        "A pattern or an expression names a field that no matched kind has";
    UNGUARDED_FIELD: Warning, "unguarded-field",
        "CEL reads an optional field without testing for it";
    NULL_VARIABLE: Warning, "null-variable",
        "A name inside a JMESPath expression is null, or only a values file can define it";
    NEVER_MATCHES: Warning, "never-matches",
        "A rule, or one of its kinds or filters, can match nothing";
    INIT_CONTAINERS: Warning, "init-containers",
        "A policy checks containers but not init containers";
    NO_AUTOGEN: Warning, "no-autogen",
        "Autogen does not extend a rule for Pods to their controllers";
    AUTOGEN_REWRITE: Warning, "autogen-rewrite",
        "On controllers, autogen makes an expression read the wrong field";
    HIDDEN_ERROR: Warning, "hidden-error",
        "A missing field makes a loop pass over an element in silence";
    RESUBSTITUTION: Warning, "resubstitution",
        "Whoever writes the object can put variables into a deny condition";
    ODDITY: Warning, "oddity",
        "Kyverno does not read this as it seems to say";
    IGNORED_FIELD: Warning, "ignored-field",
        "The policy has a field or an annotation's value that means nothing";
    UNBOUND_POLICY: Warning, "unbound-policy",
        "One of Kubernetes' admission policies has no binding, and so does nothing";
    DEPRECATED_TYPE: Warning, "deprecated-type",
        "Kyverno is removing this type of policy";
    UNKNOWN_POLICY: Warning, "unknown-policy",
        "An exception or a binding names a policy that does not exist";
    UNKNOWN_RULE: Warning, "unknown-rule",
        "An exception names a rule that its policy does not have";
    UNKNOWN_NAMESPACE: Warning, "unknown-namespace",
        "An exception names a namespace that the cluster does not have";
    EXPIRED_EXCEPTION: Warning, "expired-exception",
        "An exception's time has passed";
    UNUSED_EXCEPTION: Warning, "unused-exception",
        "An exception excuses no failure of the judged objects";
    NO_SCHEMA: Unchecked, "no-schema",
        "The fields of a matched kind are not known";
    NO_POLICIES: Unchecked, "no-policies",
        "There is no policy to hold an exception against";
}
