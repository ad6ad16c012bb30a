//! The functions of an ImageValidatingPolicy. The policy itself does their work.

use super::call::count;
use super::{Call, Table, function};
use crate::Value;
use crate::cel::Type::{Dyn, Int, List, String as Str};
use crate::cel::error::Evaluated;
use crate::cel::{Error, Val};

pub(super) const FUNCTIONS: Table = &[
    function("verifyImageSignatures", &[Str, List], Int, |call| {
        verify(call, None, call.arg(1))
    }),
    function(
        "verifyAttestationSignatures",
        &[Str, Str, List],
        Int,
        |call| verify(call, Some(call.str(1)), call.arg(2)),
    ),
    function("extractPayload", &[Str, Str], Dyn, |call| {
        Ok(policy(call)?.payload(call.str(0), call.str(1))?.into())
    }),
    function("getImageData", &[Str], Dyn, |call| {
        Ok(policy(call)?.data(call.str(0))?.into())
    }),
];

/// What an ImageValidatingPolicy does for its expressions.
pub(crate) trait ImageFunctions<'a> {
    /// Counts the `attestors` that signed an image, or the named attestation of it.
    fn verify(
        &self,
        image: &'a str,
        attestation: Option<&'a str>,
        attestors: &[Value<'a>],
    ) -> Result<usize, Error<'a>>;

    /// Returns the content of the named attestation.
    fn payload(&self, image: &'a str, name: &'a str) -> Result<Value<'a>, Error<'a>>;

    /// Returns what the registry says of an image.
    fn data(&self, image: &'a str) -> Result<Value<'a>, Error<'a>>;
}

fn policy<'c, 'a>(call: &Call<'c, 'a>) -> Evaluated<'a, &'c dyn ImageFunctions<'a>> {
    call.charge(super::lookups::LOOKUP_COST)?;
    let functions = call.scope.host.image_functions();
    functions.ok_or(Error::Failed("images can be read only in `validations`"))
}

fn verify<'a>(
    call: &Call<'_, 'a>,
    attestation: Option<&'a str>,
    attestors: Val<'a>,
) -> Evaluated<'a> {
    let attestors = call.json(attestors)?.items();
    let verified = policy(call)?.verify(call.str(0), attestation, attestors)?;
    Ok(count(verified))
}
