//! Why an object does not match a pattern. The words are put together only when they are shown.

use std::fmt;

use crate::{Value, go};

/// A value that does not fit a pattern, or an anchor that leaves it out.
#[derive(Clone, Copy)]
pub(crate) struct Mismatch<'a> {
    /// Such as `/spec/containers/0/`. It is empty where Kyverno calls the mismatch an error.
    pub(crate) path: &'a str,
    pub(super) cause: Cause<'a>,
}

/// The way in which a value does not fit.
#[derive(Clone, Copy)]
pub(super) enum Cause<'a> {
    Differs {
        found: Value<'a>,
        expected: &'a str,
    },
    NotAMap(Value<'a>),
    NotAList(Value<'a>),
    /// A key whose pattern is `*`.
    Absent(&'a str),
    Forbidden(Value<'a>),
    ExistenceNeedsList(Value<'a>),
    ExistenceNeedsMaps,
    NoItemMatches,
    EmptyPatternList,
    TooFewItems {
        found: usize,
        expected: usize,
    },
    ConditionKeyAbsent,
    ConditionUnmet(&'a Mismatch<'a>),
    GlobalUnmet(&'a Mismatch<'a>),
    /// Every guard of a map, or every item of a list, was left out by an anchor.
    NothingApplies(&'a [Mismatch<'a>]),
}

impl Mismatch<'_> {
    /// Whether an anchor says that the pattern does not apply, which is no failure.
    pub(crate) fn is_skip(&self) -> bool {
        matches!(
            self.cause,
            Cause::ConditionKeyAbsent
                | Cause::ConditionUnmet(_)
                | Cause::GlobalUnmet(_)
                | Cause::NothingApplies(_)
        )
    }
}

impl fmt::Display for Mismatch<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path;
        match self.cause {
            Cause::Differs { found, expected } => {
                write!(
                    out,
                    "resource value '{}' does not match '{expected}' at path {path}",
                    go::fmt::decoded_value(found)
                )
            }
            Cause::NotAMap(found) => write!(
                out,
                "pattern and resource have different structures. Path: {path}. Expected map[string]interface {{}}, found {}",
                go_type(found)
            ),
            Cause::NotAList(_) => {
                write!(
                    out,
                    "validation rule failed at path {path}, resource does not satisfy the expected overlay pattern"
                )
            }
            Cause::Absent(key) => write!(out, "{path}/{key} not found"),
            Cause::Forbidden(_) => write!(
                out,
                "negation anchor matched in resource: {path} is not allowed"
            ),
            Cause::ExistenceNeedsList(found) => write!(
                out,
                "invalid resource type {}: Existence ^ () anchor can be used only on list/array type resource",
                go_type(found)
            ),
            Cause::ExistenceNeedsMaps => {
                out.write_str("invalid pattern type: an existence anchor needs a list of maps")
            }
            Cause::NoItemMatches => {
                write!(out, "existence anchor validation failed at path {path}")
            }
            Cause::EmptyPatternList => out.write_str("pattern Array empty"),
            Cause::TooFewItems { found, expected } => write!(
                out,
                "validate Array failed, array length mismatch, resource Array len is {found} and pattern Array len is {expected}"
            ),
            Cause::ConditionKeyAbsent => out.write_str(
                "conditional anchor mismatch: conditional anchor key doesn't exist in the resource",
            ),
            Cause::ConditionUnmet(inner) => write!(out, "conditional anchor mismatch: {inner}"),
            Cause::GlobalUnmet(inner) => write!(out, "global anchor mismatch: {inner}"),
            Cause::NothingApplies(reasons) => {
                reasons.iter().enumerate().try_for_each(|(at, reason)| {
                    write!(out, "{}{reason}", if at == 0 { "" } else { "; " })
                })
            }
        }
    }
}

/// The name of a value's type in Kyverno's messages, where every number is a float.
fn go_type(value: Value<'_>) -> &'static str {
    go::fmt::type_of(value.as_f64().map_or(value, Value::Float))
}
