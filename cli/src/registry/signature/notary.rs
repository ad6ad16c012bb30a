//! Verifies Notary's signatures in their JWS envelope.

use aws_lc_rs::signature::{self as algorithms, UnparsedPublicKey, VerificationAlgorithm};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use kyverno_engine::verify::Signer;
use serde_json::{Value, json};

use super::certificates::{self, Certificate};
use super::{Report, SignatureError, Verification, invalid, unsupported};
use crate::registry::Attachment;
use crate::registry::repository::items;

const ENVELOPE_TYPE: &str = "application/jose+json";
const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";
const SCHEME: &str = "io.cncf.notary.signingScheme";
const EXPIRY: &str = "io.cncf.notary.expiry";
/// The extensions that say where to learn whether a certificate was revoked: a list, and OCSP.
const REVOCATION_OIDS: [&str; 2] = ["2.5.29.31", "1.3.6.1.5.5.7.1.1"];

/// Verifies a signature of the image, or the signatures of an artifact that refers to it.
pub fn report(verification: &Verification<'_>, attachment: &Attachment) -> Report {
    let Some(artifact_type) = verification.attestation else {
        let payload = Envelope::read(&attachment.content).map(|envelope| envelope.payload);
        return Report {
            error: verify(verification, attachment, verification.digest).err(),
            annotations: payload.unwrap_or_default()["targetArtifact"]["annotations"].clone(),
            ..Report::default()
        };
    };
    let content: Value = serde_json::from_str(&attachment.content).unwrap_or_default();
    Report {
        error: verify_artifact(verification, attachment).err(),
        statement: json!({"predicateType": artifact_type, "predicate": content}),
        ..Report::default()
    }
}

fn verify_artifact(
    verification: &Verification<'_>,
    artifact: &Attachment,
) -> Result<(), SignatureError> {
    if verification.check.signer == Signer::Unsigned {
        return Ok(());
    }
    let mut error = invalid("no signature is associated with the artifact");
    for signature in &artifact.signatures {
        match verify(verification, signature, &artifact.manifest_digest) {
            Ok(()) => return Ok(()),
            Err(_) if matches!(error, SignatureError::Unknown(_)) => {}
            Err(other) => error = other,
        }
    }
    Err(error)
}

/// Verifies one signature of the manifest that has `digest`.
fn verify(
    verification: &Verification<'_>,
    signature: &Attachment,
    digest: &str,
) -> Result<(), SignatureError> {
    let trusted = trusted_certificates(&verification.check.signer)?;
    if signature.media_type != ENVELOPE_TYPE {
        return Err(unsupported("a Notary signature in COSE"));
    }
    let envelope = Envelope::read(&signature.content);
    let envelope = envelope.ok_or_else(|| invalid("the signature is malformed"))?;
    envelope.check_signature()?;
    if envelope.protected["cty"] != PAYLOAD_TYPE
        || envelope.payload["targetArtifact"]["digest"] != digest
    {
        return Err(invalid("the signature is for another image"));
    }
    let now = certificates::now();
    if let Some(expiry) = envelope.protected[EXPIRY].as_str() {
        let expiry: jiff::Timestamp = expiry.parse().map_err(invalid)?;
        if expiry.as_second() <= now {
            return Err(invalid("the signature has expired"));
        }
    }
    let is_current = certificates::check_chain(&envelope.chain, &trusted, now);
    // Only a signer that was trusted at some time can leave the answer unknown.
    if is_current.is_ok()
        || certificates::check_chain_when_issued(&envelope.chain, &trusted).is_ok()
    {
        envelope.check_support(verification)?;
    }
    is_current.map(drop)
}

fn trusted_certificates(signer: &Signer) -> Result<Vec<Certificate>, SignatureError> {
    match signer {
        Signer::IssuedBy(Some(pem)) => certificates::read_all(pem),
        Signer::Certificate { certificate, chain } => {
            let chain = chain.as_deref().unwrap_or_default();
            certificates::read_all(&format!("{certificate}\n{chain}"))
        }
        _ => Err(invalid("Notary needs `certificates`")),
    }
}

/// A JWS, taken apart.
struct Envelope {
    protected: Value,
    payload: Value,
    /// The two above as they were encoded, which is what is signed.
    signed_text: String,
    signature: Vec<u8>,
    chain: Vec<Certificate>,
}

impl Envelope {
    fn read(text: &str) -> Option<Self> {
        let jws: Value = serde_json::from_str(text).ok()?;
        let decode = |key: &str| BASE64_URL_SAFE_NO_PAD.decode(jws[key].as_str()?).ok();
        let mut chain = Vec::new();
        for certificate in items(&jws["header"]["x5c"]) {
            chain.push(BASE64_STANDARD.decode(certificate.as_str()?).ok()?.into());
        }
        Some(Envelope {
            protected: serde_json::from_slice(&decode("protected")?).ok()?,
            payload: serde_json::from_slice(&decode("payload")?).ok()?,
            signed_text: format!(
                "{}.{}",
                jws["protected"].as_str()?,
                jws["payload"].as_str()?
            ),
            signature: decode("signature")?,
            chain,
        })
    }

    fn leaf(&self) -> Result<x509_parser::prelude::X509Certificate<'_>, SignatureError> {
        certificates::parse(
            self.chain
                .first()
                .ok_or_else(certificates::no_certificate)?,
        )
    }

    fn check_signature(&self) -> Result<(), SignatureError> {
        let algorithm: &'static dyn VerificationAlgorithm = match self.protected["alg"].as_str() {
            Some("PS256") => &algorithms::RSA_PSS_2048_8192_SHA256,
            Some("PS384") => &algorithms::RSA_PSS_2048_8192_SHA384,
            Some("PS512") => &algorithms::RSA_PSS_2048_8192_SHA512,
            Some("ES256") => &algorithms::ECDSA_P256_SHA256_FIXED,
            Some("ES384") => &algorithms::ECDSA_P384_SHA384_FIXED,
            Some("ES512") => &algorithms::ECDSA_P521_SHA512_FIXED,
            _ => return Err(invalid("Notary does not allow the signature's algorithm")),
        };
        let leaf = self.leaf()?;
        let key = UnparsedPublicKey::new(algorithm, &leaf.public_key().subject_public_key.data);
        key.verify(self.signed_text.as_bytes(), &self.signature)
            .map_err(|_| invalid("invalid signature"))
    }

    /// Fails if Notary would make a check that we cannot.
    fn check_support(&self, verification: &Verification<'_>) -> Result<(), SignatureError> {
        let is_known = |header: &Value| header == SCHEME || header == EXPIRY;
        if self.protected[SCHEME] != "notary.x509"
            || !items(&self.protected["crit"]).iter().all(is_known)
        {
            return Err(unsupported(
                "a Notary signature that needs a plugin or a signing authority",
            ));
        }
        if verification.check.trust.timestamp_chain.is_some() {
            return Err(unsupported("checking the timestamp of a Notary signature"));
        }
        for certificate in &self.chain {
            let certificate = certificates::parse(certificate)?;
            let mut oids = certificate
                .extensions()
                .iter()
                .map(|it| it.oid.to_id_string());
            if oids.any(|oid| REVOCATION_OIDS.contains(&oid.as_str())) {
                return Err(unsupported(
                    "checking whether a Notary certificate was revoked",
                ));
            }
        }
        Ok(())
    }
}
