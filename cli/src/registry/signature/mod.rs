//! Verifies signatures. The cryptography is that of `sigstore-verify`, `webpki` and `aws-lc-rs`.
//!
//! What is decided here is whether a signature is sound and is about the image. Whose it must be
//! is for the engine, which is told what each certificate says.

mod certificates;
mod cosign;
mod notary;
mod sigstore;
mod trust;
mod tuf;

use kyverno_engine::verify::{SignatureCheck, SignatureFormat};
use serde::Serialize;
use serde_json::{Map, Value};

use super::Attachment;
pub use sigstore::verify_with_key;
pub use trust::TrustRoots;

/// Why a signature does not count.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum SignatureError {
    /// It is not sound, or is about something else.
    #[error("{0}")]
    Invalid(String),
    /// We cannot tell. The text names the cause and the remedy.
    #[error("{0}")]
    Unknown(String),
}

fn invalid(reason: impl ToString) -> SignatureError {
    SignatureError::Invalid(reason.to_string())
}

/// The error for a mechanism that we lack.
fn unsupported(what: &str) -> SignatureError {
    SignatureError::Unknown(format!(
        "{what} is not supported; check this rule with Kyverno itself, or leave its policy out"
    ))
}

/// One signature after verification, as [`Query::ImageSignatures`] describes it.
///
/// [`Query::ImageSignatures`]: kyverno_engine::Query::ImageSignatures
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    #[serde(flatten)]
    error: Option<SignatureError>,
    #[serde(flatten)]
    claims: Option<Claims>,
    annotations: Value,
    statement: Value,
    is_bundle: bool,
}

/// What a certificate says of the signer.
#[derive(Serialize)]
struct Claims {
    subject: Option<String>,
    issuer: Option<String>,
    /// Fulcio's extensions, by OID.
    extensions: Map<String, Value>,
}

/// What to verify attachments against.
pub struct Verification<'a> {
    /// The digest of the image.
    pub digest: &'a str,
    /// The type of attestation that is wanted, or `None` for signatures.
    pub attestation: Option<&'a str>,
    /// The check, in which a key is its text and no longer a URL.
    pub check: &'a SignatureCheck,
    pub trust_roots: &'a TrustRoots,
}

impl Verification<'_> {
    /// Verifies one attachment. Returns `None` for an attestation of another type.
    pub fn report(&self, attachment: &Attachment) -> Option<Report> {
        match self.check.format {
            SignatureFormat::Notary => Some(notary::report(self, attachment)),
            _ => cosign::report(self, attachment),
        }
    }
}
