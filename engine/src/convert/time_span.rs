//! The results of `time_diff` and `time_since`.
//!
//! The classic functions give text such as `25h0m0s`, where CEL gives `90000s`. The two are equal
//! only as durations. So such a result is wrapped in a call that CEL does not have. A comparison of
//! durations takes the wrapper off, and a policy in which one is left is refused.

use super::expr::{Expr, call};
use super::term::Case;

/// The name of the wrapping call.
pub(super) const WRAPPER: &str = "classicTimeSpan";

/// Stands for the classic text of a CEL duration.
pub(super) fn wrap(duration: Expr) -> Expr {
    call(WRAPPER, [duration])
}

pub(super) fn is_wrapped(value: &Expr) -> bool {
    matches!(value, Expr::Call(function, _) if function == WRAPPER)
}

/// Gives a wrapped value CEL's text, for a use in which the form of that text does not matter.
pub(super) fn unwrapped(case: &Case) -> Case {
    let mut case = case.clone();
    if let Expr::Call(function, _) = &mut case.value
        && function == WRAPPER
    {
        *function = "string".to_owned();
    }
    case
}
