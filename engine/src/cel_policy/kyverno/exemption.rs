//! What a policy's exceptions amount to for one object.

use std::sync::Arc;

use crate::Value;
use crate::cel::Error;
use crate::cel_policy::exception::Exception;
use crate::cel_policy::subject::Subject;

/// How a family treats a partial exception: one that lists `images` or `allowedValues` for the
/// policy's expressions to allow. A whole exception lists neither, and exempts the object.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cel_policy) enum PartialExceptions {
    /// It exempts the object like a whole one.
    Exempt,
    /// If one matches, the policy is evaluated, even if a whole one matches too.
    OutrankWhole,
    /// The policy is evaluated only if no whole one matches.
    YieldToWhole,
}

/// The combined effect of the exceptions that match an object.
pub(super) enum Exemption<'a> {
    /// These exceptions match, and the policy is not evaluated.
    Whole(&'a [&'a Exception]),
    /// The policy is evaluated, and `exceptions` holds these lists, which may be empty.
    Partial {
        images: &'a [Value<'a>],
        values: &'a [Value<'a>],
    },
}

impl<'a> Exemption<'a> {
    /// Matches the subject against a policy's exceptions.
    pub(super) fn of(
        subject: &Subject<'_, 'a>,
        exceptions: &'a [Arc<Exception>],
        partial: PartialExceptions,
        ignore_errors: bool,
    ) -> Result<Self, Error<'a>> {
        let arena = subject.run.arena;
        let mut matched = arena.vec();
        let mut has_whole = false;
        for exception in exceptions {
            match exception.matches(subject, ignore_errors) {
                Ok(true) => {
                    has_whole |= !exception.is_partial();
                    matched.push(exception.as_ref());
                }
                Ok(false) => {}
                // The object is exempt already, whatever this exception would have said.
                Err(_) if has_whole && partial == PartialExceptions::YieldToWhole => {}
                Err(error) => return Err(error),
            }
        }
        let is_exempt = match partial {
            PartialExceptions::Exempt => !matched.is_empty(),
            PartialExceptions::OutrankWhole => {
                has_whole && !matched.iter().any(|exception| exception.is_partial())
            }
            PartialExceptions::YieldToWhole => has_whole,
        };
        if is_exempt {
            return Ok(Exemption::Whole(matched.into_bump_slice()));
        }
        let images = matched.iter().flat_map(|exception| &exception.images);
        let values = matched
            .iter()
            .flat_map(|exception| &exception.allowed_values);
        Ok(Exemption::Partial {
            images: arena.collect(images.map(|text| Value::Str(text))),
            values: arena.collect(values.map(|text| Value::Str(text))),
        })
    }
}
