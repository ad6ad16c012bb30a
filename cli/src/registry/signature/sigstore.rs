//! The calls into `sigstore-verify`. They are all here, since its API changes with each release.

use rustls::pki_types::SignatureVerificationAlgorithm;
use serde_json::{Map, Value};
use sigstore_verify::crypto::{self, KeyAlgorithm};
use sigstore_verify::trust_root::{self, TrustedRoot};
use sigstore_verify::types::{
    self, Artifact, Bundle, DerCertificate, DerPublicKey, HashAlgorithm, Sha256Hash, SignatureBytes,
};
use sigstore_verify::{
    Error, PublicKeyVerificationPolicy, TransparencyLogError, VerificationPolicy,
};

use super::certificates::read_key;
use super::trust::TrustRoot;
use super::{Claims, SignatureError, invalid, unsupported};

/// The public Sigstore's `trusted_root.json`, as it was when the crate was released.
pub const PUBLIC_ROOT: &str = trust_root::SIGSTORE_PRODUCTION_TRUSTED_ROOT;

/// The algorithms with which an authority may sign a certificate.
pub static CHAIN_ALGORITHMS: &[&dyn SignatureVerificationAlgorithm] =
    crypto::WEBPKI_VERIFICATION_ALGS;

/// Returns the bytes that are signed for a DSSE envelope.
pub fn envelope_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    types::pae(payload_type, payload)
}

/// Whether a key in PEM made `signature`.
pub fn verify_with_key(
    pem: &str,
    hash: Option<&str>,
    message: &[u8],
    signature: &[u8],
) -> Result<bool, SignatureError> {
    is_signed_by(&read_key(pem)?, hash, message, signature)
}

/// Whether a key in DER made `signature`. Without a `hash`, SHA-256 and the key's usual one count.
pub fn is_signed_by(
    key: &[u8],
    hash: Option<&str>,
    message: &[u8],
    signature: &[u8],
) -> Result<bool, SignatureError> {
    let key = DerPublicKey::from_bytes(key);
    let algorithm = KeyAlgorithm::from_spki(&key).map_err(|_| unsupported("this kind of key"))?;
    let named = match hash {
        None => HashAlgorithm::Sha2256,
        Some("sha384") => HashAlgorithm::Sha2384,
        Some("sha512") => HashAlgorithm::Sha2512,
        Some(other) => return Err(unsupported(&format!("the hash {other}"))),
    };
    let named = algorithm.resolve_signing_scheme(named).ok();
    let usual = hash.is_none().then(|| algorithm.default_signing_scheme());
    if named.or(usual).is_none() {
        return Err(unsupported("this kind of key with this hash"));
    }
    let signature = SignatureBytes::from_bytes(signature);
    let mut schemes = named.into_iter().chain(usual);
    Ok(schemes.any(|scheme| crypto::verify_signature(&key, message, &signature, scheme).is_ok()))
}

/// Reads what a certificate says of its holder.
pub fn claims_of(certificate: &[u8]) -> Option<Claims> {
    let info = crypto::parse_certificate_info(&DerCertificate::from_bytes(certificate)).ok()?;
    let github = info.ci_claims.deprecated_github;
    let values = [
        info.issuer.clone(),
        github.workflow_trigger,
        github.workflow_sha,
        github.workflow_name,
        github.workflow_repository,
        github.workflow_ref,
    ];
    let mut extensions = Map::new();
    for (number, value) in (1..).zip(values) {
        extensions.insert(format!("1.3.6.1.4.1.57264.1.{number}"), value.into());
    }
    Some(Claims {
        subject: info.identity.map(|name| name.to_string()),
        issuer: info.issuer,
        extensions,
    })
}

/// What a bundle is about.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The bytes that were signed.
    Payload(&'a [u8]),
    /// The digest that an in-toto statement must name.
    Image(&'a str),
}

/// Whose bundle it must be.
pub enum Holder<'a> {
    /// That of this key, in DER.
    Key(&'a [u8]),
    /// That of its own certificate, which is known to be the right one.
    KnownCertificate,
    /// That of its own certificate, which the trust root must have issued.
    Certificate { needs_sct: bool },
}

/// Verifies a bundle whole: its signature, its log entries, its timestamps and its certificate.
pub fn verify_bundle(
    bundle: &Value,
    subject: Subject<'_>,
    holder: &Holder<'_>,
    needs_log: bool,
    root: &TrustRoot,
) -> Result<(), SignatureError> {
    let bundle = Bundle::from_json(&bundle.to_string()).map_err(|error| {
        if error.to_string().contains("unsupported Rekor entry") {
            return unsupported("this kind of transparency log entry, such as intoto 0.0.1,");
        }
        invalid(format!("the bundle is not valid: {error}"))
    })?;
    let unusable = |error: &dyn std::fmt::Display| {
        SignatureError::Unknown(format!("the trust root is not valid: {error}"))
    };
    let trusted = TrustedRoot::from_json(&root.json.to_string()).map_err(|it| unusable(&it))?;
    let verifier = sigstore_verify::Verifier::new(&trusted).map_err(|it| unusable(&it))?;
    let artifact = match subject {
        Subject::Payload(bytes) => Artifact::from_blob(bytes),
        Subject::Image(digest) => {
            let hash = Sha256Hash::from_hex(digest.trim_start_matches("sha256:"));
            Artifact::from(hash.map_err(|_| unsupported("an image digest other than SHA-256"))?)
        }
    };
    let outcome = if let Holder::Key(key) = holder {
        let mut policy = PublicKeyVerificationPolicy::new(DerPublicKey::from_bytes(key));
        if !needs_log {
            policy = policy.skip_tlog_unsafe();
        }
        verifier.verify(artifact, &bundle, &policy)
    } else {
        let mut policy = VerificationPolicy::any_identity();
        if !needs_log {
            policy = policy.skip_tlog_unsafe();
        }
        policy = match holder {
            Holder::Certificate { needs_sct: true } => policy,
            Holder::Certificate { needs_sct: false } => policy.skip_sct(),
            _ => policy.skip_certificate_chain(),
        };
        verifier.verify(artifact, &bundle, &policy)
    };
    outcome.map(drop).map_err(|error| match error {
        Error::TransparencyLog(TransparencyLogError::UnknownLog { .. })
            if root.logs_may_be_stale =>
        {
            SignatureError::Unknown(
                "a signature is in a transparency log that the built-in trust root lacks; \
                 run `cosign initialize`, or give the log's key in the policy"
                    .into(),
            )
        }
        Error::UnsupportedArtifact(_) | Error::UnsupportedBundle(_) => {
            unsupported(&format!("this kind of signature ({error})"))
        }
        other => invalid(other),
    })
}
