//! Verifies what cosign makes: its bundles, and its older signatures and attestations, which are
//! first given the shape of a bundle.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kyverno_engine::verify::Signer;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::certificates::{self, Certificate, no_certificate};
use super::sigstore::{self, Holder, Subject};
use super::{Report, SignatureError, Verification, invalid, unsupported};
use crate::registry::Attachment;
use crate::registry::repository::items;

/// The version of bundle that asks only for a log's promise, which is all that the older form has.
const BUNDLE_WITH_PROMISE: &str = "application/vnd.dev.sigstore.bundle+json;version=0.1";
const BUNDLE_WITHOUT_PROMISE: &str = "application/vnd.dev.sigstore.bundle+json;version=0.2";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// The extension in which a certificate proves that a certificate log has it.
const SCT_OID: &str = "1.3.6.1.4.1.11129.2.4.2";

/// A signature of either form, taken apart.
struct Signed {
    /// What the signer says: cosign's claim about an image, or an in-toto statement.
    payload: Vec<u8>,
    /// The DSSE envelope around a statement.
    envelope: Option<Value>,
    signature: Vec<u8>,
    /// The signer's certificate, and then its issuers'. It is empty for a bare key.
    chain: Vec<Certificate>,
    log_entries: Vec<Value>,
    timestamps: Vec<Value>,
    /// The media type, if it came as a bundle.
    bundle_type: Option<Value>,
}

/// Verifies one attachment. Returns `None` for an attestation of another type.
pub fn report(verification: &Verification<'_>, attachment: &Attachment) -> Option<Report> {
    let signed = if attachment.is_bundle {
        Signed::of_bundle(attachment)
    } else {
        Signed::of_layer(attachment, verification.attestation.is_some())
    };
    let Some(signed) = signed else {
        return Some(Report {
            error: Some(invalid("the signature is malformed")),
            ..Report::default()
        });
    };
    let claim: Value = serde_json::from_slice(&signed.payload).unwrap_or_default();
    let wanted_type = verification.attestation;
    if wanted_type.is_some_and(|wanted| claim["predicateType"] != wanted) {
        return None;
    }
    let annotations = match signed.envelope {
        Some(_) => &claim["subject"][0]["annotations"],
        None => &claim["optional"],
    };
    let outcome = signed
        .check_subject(&claim, verification.digest)
        .and_then(|()| signed.verify(verification));
    let is_read = wanted_type.is_some() && outcome.is_ok();
    Some(Report {
        claims: signed.chain.first().and_then(|it| sigstore::claims_of(it)),
        annotations: annotations.clone(),
        statement: if is_read { claim } else { Value::Null },
        is_bundle: attachment.is_bundle,
        error: outcome.err(),
    })
}

fn decode(text: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.as_str()?).ok()
}

fn parse(text: &Value) -> Option<Value> {
    serde_json::from_str(text.as_str()?).ok()
}

/// Rewrites the log entry in an older signature's annotation as a bundle has it.
fn log_entry_of(annotation: &Value) -> Option<Value> {
    let entry = &annotation["Payload"];
    let body: Value = serde_json::from_slice(&decode(&entry["body"])?).ok()?;
    let log_id = hex::decode(entry["logID"].as_str()?).ok()?;
    Some(json!({
        "logIndex": entry["logIndex"].to_string(),
        "logId": {"keyId": BASE64_STANDARD.encode(log_id)},
        "kindVersion": {"kind": body["kind"], "version": body["apiVersion"]},
        "integratedTime": entry["integratedTime"].to_string(),
        "inclusionPromise": {"signedEntryTimestamp": annotation["SignedEntryTimestamp"]},
        "canonicalizedBody": entry["body"],
    }))
}

impl Signed {
    fn new(payload: Vec<u8>, signature: Vec<u8>) -> Self {
        Signed {
            payload,
            envelope: None,
            signature,
            chain: Vec::new(),
            log_entries: Vec::new(),
            timestamps: Vec::new(),
            bundle_type: None,
        }
    }

    fn of_envelope(envelope: &Value) -> Option<Self> {
        let payload = decode(&envelope["payload"])?;
        let signature = decode(&envelope["signatures"][0]["sig"])?;
        (envelope["payloadType"] == IN_TOTO).then(|| Signed {
            envelope: Some(envelope.clone()),
            ..Signed::new(payload, signature)
        })
    }

    fn of_bundle(attachment: &Attachment) -> Option<Self> {
        let bundle: Value = serde_json::from_str(&attachment.content).ok()?;
        let material = &bundle["verificationMaterial"];
        let listed = items(&material["x509CertificateChain"]["certificates"]);
        let chain = [&material["certificate"]].into_iter().chain(listed);
        let timestamps = &material["timestampVerificationData"]["rfc3161Timestamps"];
        Some(Signed {
            chain: chain
                .filter_map(|it| decode(&it["rawBytes"]).map(Certificate::from))
                .collect(),
            log_entries: items(&material["tlogEntries"]).to_vec(),
            timestamps: items(timestamps).to_vec(),
            bundle_type: Some(bundle["mediaType"].clone()),
            ..Signed::of_envelope(&bundle["dsseEnvelope"])?
        })
    }

    /// Reads a layer under the tag `.sig` or `.att`. The tag says what it must be, or else anyone
    /// could copy an attestation to where it counts as a signature.
    fn of_layer(layer: &Attachment, is_attestation: bool) -> Option<Self> {
        let annotations = &layer.annotations;
        let mut signed = if is_attestation {
            Signed::of_envelope(&serde_json::from_str(&layer.content).ok()?)?
        } else {
            let signature = decode(&annotations["dev.cosignproject.cosign/signature"])?;
            Signed::new(layer.content.clone().into_bytes(), signature)
        };
        for key in [
            "dev.sigstore.cosign/certificate",
            "dev.sigstore.cosign/chain",
        ] {
            let pem = annotations[key].as_str().unwrap_or_default();
            let Ok(certificates) = certificates::read_all(pem) else {
                break;
            };
            signed.chain.extend(certificates);
        }
        if let Some(entry) = parse(&annotations["dev.sigstore.cosign/bundle"]) {
            signed.log_entries.push(log_entry_of(&entry)?);
        }
        if let Some(stamp) = parse(&annotations["dev.sigstore.cosign/rfc3161timestamp"]) {
            let stamp = json!({"signedTimestamp": stamp["SignedRFC3161Timestamp"]});
            signed.timestamps.push(stamp);
        }
        Some(signed)
    }

    /// Checks that what was signed names this image. Anyone can copy a signature to another.
    fn check_subject(&self, claim: &Value, digest: &str) -> Result<(), SignatureError> {
        let (algorithm, hash) = digest.split_once(':').unwrap_or_default();
        let names_image = match self.envelope {
            Some(_) => items(&claim["subject"])
                .iter()
                .any(|subject| subject["digest"][algorithm] == hash),
            None => claim["critical"]["image"]["docker-manifest-digest"] == digest,
        };
        if names_image {
            return Ok(());
        }
        Err(invalid("the signature is for another image"))
    }

    fn verify(&self, verification: &Verification<'_>) -> Result<(), SignatureError> {
        let check = verification.check;
        let key = match &check.signer {
            Signer::Key(pem) => certificates::read_key(pem)?,
            Signer::Certificate { certificate, .. } => {
                key_in(&certificates::read_all(certificate)?)?
            }
            Signer::IssuedBy(_) => key_in(&self.chain)?,
            _ => return Err(unsupported("this kind of attestor")),
        };
        // This comes first, so that another signer's signature is a failure and never a gap.
        let message = match self.envelope {
            Some(_) => sigstore::envelope_bytes(IN_TOTO, &self.payload),
            None => self.payload.clone(),
        };
        if !sigstore::is_signed_by(&key, check.hash.as_deref(), &message, &self.signature)? {
            return Err(invalid("invalid signature"));
        }
        if let Signer::Certificate {
            certificate,
            chain: Some(chain),
        } = &check.signer
        {
            let own = certificates::read_all(certificate)?;
            certificates::check_chain_when_issued(&own, &certificates::read_all(chain)?)?;
            check_no_sct_is_needed(verification, &own)?;
        }
        self.verify_time(verification, &key)
    }

    /// Verifies what says when the signature was made, and that its certificate was good then.
    fn verify_time(
        &self,
        verification: &Verification<'_>,
        key: &[u8],
    ) -> Result<(), SignatureError> {
        let check = verification.check;
        let trust = &check.trust;
        let needs_log = !trust.ignore_log;
        let needs_timestamp = trust.timestamp_chain.is_some();
        let is_issued = matches!(check.signer, Signer::IssuedBy(_));
        let is_bundle = self.bundle_type.is_some();
        if needs_log && self.log_entries.is_empty() {
            if is_bundle {
                return Err(invalid("the bundle has no entry in the transparency log"));
            }
            // No log entry would make up for a certificate from another authority.
            if let Signer::IssuedBy(Some(roots)) = &check.signer {
                certificates::check_chain_when_issued(
                    &self.chain,
                    &certificates::read_all(roots)?,
                )?;
            }
            return Err(SignatureError::Unknown(
                "a signature carries no transparency log entry, and searching the log is not \
                 supported; if it was never logged, have the policy ignore the log"
                    .into(),
            ));
        }
        if needs_timestamp && self.timestamps.is_empty() {
            return Err(invalid("the signature has no timestamp"));
        }
        if needs_timestamp && !is_bundle && self.envelope.is_some() {
            return Err(unsupported(
                "a timestamp on an attestation that is no bundle",
            ));
        }
        if !needs_log && !needs_timestamp && !is_issued {
            // Cosign holds the older form to its certificate's dates, even where a key verified it.
            return match self.chain.first().filter(|_| !is_bundle) {
                Some(own) => certificates::check_dates(own, certificates::now()),
                None => Ok(()),
            };
        }

        let root = verification.trust_roots.root_for(check, &self.chain)?;
        let has_authority = !items(&root.json["timestampAuthorities"]).is_empty();
        let has_promise = |entry: &Value| !entry["inclusionPromise"].is_null();
        let has_logged_time = needs_log && self.log_entries.iter().any(has_promise);
        // A timestamp that nothing needs must not fail a bundle for being from an unknown authority.
        let uses_timestamps = needs_timestamp || (is_bundle && has_authority && !has_logged_time);
        let timestamps = if uses_timestamps {
            &self.timestamps[..]
        } else {
            &[]
        };
        let log_entries = if needs_log {
            &self.log_entries[..]
        } else {
            &[]
        };
        if log_entries.is_empty() && timestamps.is_empty() {
            certificates::check_chain(&self.chain, &root.authorities(), certificates::now())?;
            return check_no_sct_is_needed(verification, &self.chain);
        }
        let holder = if is_issued {
            let needs_sct = !trust.ignore_sct;
            Holder::Certificate { needs_sct }
        } else if key_in(&self.chain).is_ok_and(|own| own == key) {
            Holder::KnownCertificate
        } else {
            Holder::Key(key)
        };
        let subject = match self.envelope {
            Some(_) => Subject::Image(verification.digest),
            None => Subject::Payload(&self.payload),
        };
        if check.hash.is_some() {
            return Err(unsupported(
                "a logged signature with a hash other than SHA-256",
            ));
        }
        let bundle = self.as_bundle(&holder, log_entries, timestamps);
        sigstore::verify_bundle(&bundle, subject, &holder, needs_log, &root)
    }

    /// Puts the signature together as a bundle with this evidence of its time.
    fn as_bundle(&self, holder: &Holder<'_>, log_entries: &[Value], timestamps: &[Value]) -> Value {
        let chain = self.chain.iter();
        let chain: Vec<Value> = chain
            .map(|certificate| json!({"rawBytes": BASE64_STANDARD.encode(certificate)}))
            .collect();
        let mut material = match (holder, chain.as_slice()) {
            (Holder::Key(_), _) => json!({"publicKey": {}}),
            (_, [only]) => json!({"certificate": only}),
            _ => json!({"x509CertificateChain": {"certificates": chain}}),
        };
        material["tlogEntries"] = json!(log_entries);
        material["timestampVerificationData"] = json!({"rfc3161Timestamps": timestamps});
        let media_type = match &self.bundle_type {
            _ if log_entries.is_empty() => json!(BUNDLE_WITHOUT_PROMISE),
            Some(own) => own.clone(),
            None => json!(BUNDLE_WITH_PROMISE),
        };
        let mut bundle = json!({"mediaType": media_type, "verificationMaterial": material});
        match &self.envelope {
            Some(envelope) => bundle["dsseEnvelope"] = envelope.clone(),
            None => {
                let digest = BASE64_STANDARD.encode(Sha256::digest(&self.payload));
                bundle["messageSignature"] = json!({
                    "messageDigest": {"algorithm": "SHA2_256", "digest": digest},
                    "signature": BASE64_STANDARD.encode(&self.signature),
                });
            }
        }
        bundle
    }
}

/// Returns the key of the first certificate, in DER.
fn key_in(chain: &[Certificate]) -> Result<Vec<u8>, SignatureError> {
    let leaf = chain.first().ok_or_else(no_certificate)?;
    Ok(certificates::parse(leaf)?.public_key().raw.to_vec())
}

/// Fails if the policy wants an SCT. One can be verified only in the certificate that a logged
/// signature carries.
fn check_no_sct_is_needed(
    verification: &Verification<'_>,
    chain: &[Certificate],
) -> Result<(), SignatureError> {
    if verification.check.trust.ignore_sct {
        return Ok(());
    }
    let leaf = certificates::parse(chain.first().ok_or_else(no_certificate)?)?;
    let mut extensions = leaf.extensions().iter();
    if extensions.any(|extension| extension.oid.to_id_string() == SCT_OID) {
        return Err(unsupported(
            "checking an SCT without the transparency log, or that of a policy's `cert`,",
        ));
    }
    Err(invalid(
        "certificate does not include required embedded SCT",
    ))
}
