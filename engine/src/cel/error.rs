//! What can go wrong, before an expression runs and while it does.

use super::Val;

/// Why an expression does not compile.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub(crate) struct CompileError {
    pub(crate) message: String,
    /// The byte of the source to point at.
    pub(crate) offset: usize,
}

/// Why an expression has no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Error<'a> {
    /// Evaluation failed, as it does in Kyverno. The text is Kyverno's message.
    #[error("{0}")]
    Failed(&'a str),
    /// The value depends on a lookup whose answer is unknown.
    #[error("{0}")]
    Unchecked(&'a str),
}

impl<'a> Error<'a> {
    /// Chooses which error to report when this operand of `&&` or `||` fails after an `earlier` one
    /// did. The earlier one wins, unless only this one is unchecked: its unknown value might have
    /// settled the answer and hidden the other's failure.
    pub(super) fn after(self, earlier: Option<Error<'a>>) -> Error<'a> {
        match (earlier, self) {
            (None, _) | (Some(Error::Failed(_)), Error::Unchecked(_)) => self,
            (Some(earlier), _) => earlier,
        }
    }
}

pub(super) const NO_OVERLOAD: Error<'static> = Error::Failed("no such overload");

/// The result of evaluating something, by default to a value.
pub(super) type Evaluated<'a, T = Val<'a>> = Result<T, Error<'a>>;
