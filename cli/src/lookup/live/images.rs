//! Answers the queries about images. Each reference is resolved once, each digest's signatures are
//! fetched once, and they are verified once for each attestor.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kyverno_engine::verify::{ImageName, RegistryAccess, SignatureCheck, SignatureFormat, Signer};
use kyverno_engine::{Document, Lookup, LookupError, Query};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cache::Cache;
use super::{Answer, unavailable};
use crate::registry::signature::{self, SignatureError, Verification};
use crate::registry::{Attachment, Registries, SecretName, Wanted};

const NO_FLAG: &str = "the rule reads images from their registries; pass --registry to allow that";

/// What the answers about images come from.
pub struct Images<'a> {
    /// `None` without `--registry`.
    pub registries: Option<&'a Registries>,
    pub cache: &'a Cache,
    /// Where the Secrets that hold logins and keys are read.
    pub cluster: &'a dyn Lookup,
}

impl Images<'_> {
    pub fn answer(&self, query: &Query<'_>) -> Answer {
        match *query {
            Query::Image { reference } => self.describe(reference, &RegistryAccess::default()),
            Query::ImageWithAccess {
                reference, access, ..
            } => self.describe(reference, access),
            Query::ImageDigest {
                reference, access, ..
            } => self.resolve(&parse(reference)?, access),
            Query::ImageSignatures {
                image,
                attestation,
                check,
                ..
            } => self.cache.get_or_fetch(&format!("{query:?}"), || {
                self.verify_image(image, attestation, check)
            }),
            Query::Signature {
                message,
                signatures,
                key,
                hash,
                ..
            } => self.verify_message(message, signatures, key, hash),
            _ => Err(unavailable("this kind of lookup is not supported")),
        }
    }

    fn registries(&self) -> Result<&Registries, LookupError> {
        self.registries.ok_or_else(|| unavailable(NO_FLAG))
    }

    fn resolve(&self, name: &ImageName, access: &RegistryAccess) -> Answer {
        let registries = self.registries()?;
        let key = format!("manifest {name:?} {access:?}");
        self.cache.get_or_fetch(&key, || {
            let repository = registries.repository(name, access, self.cluster)?;
            to_answer(&repository.resolve()?)
        })
    }

    fn describe(&self, reference: &str, access: &RegistryAccess) -> Answer {
        let registries = self.registries()?;
        let key = format!("image {reference} {access:?}");
        self.cache.get_or_fetch(&key, || {
            let name = parse(reference)?;
            let top = from_answer(self.resolve(&name, access))?;
            let repository = registries.repository(&name, access, self.cluster)?;
            to_answer(&repository.describe(reference, top)?)
        })
    }

    fn verify_image(
        &self,
        image: &str,
        attestation: Option<&str>,
        check: &SignatureCheck,
    ) -> Answer {
        let registries = self.registries()?;
        let name = parse(image)?;
        let digest = name.identifier();
        let mut check = check.clone();
        if let Signer::Key(key) = &mut check.signer {
            *key = self.key_text(key)?;
        }
        let store = parse(check.repository.as_deref().unwrap_or(image))?;
        let mut attachments = Vec::new();
        for wanted in places_to_look(&check, attestation)? {
            attachments = self.attachments(&store, digest, wanted, &check.access)?;
            if !attachments.is_empty() {
                break;
            }
        }
        let verification = Verification {
            digest,
            attestation,
            check: &check,
            trust_roots: &registries.trust_roots,
        };
        let reports = attachments.iter().filter_map(|it| verification.report(it));
        to_answer(&reports.collect::<Vec<_>>())
    }

    /// Fetches what the repository of `store` holds about a digest.
    fn attachments(
        &self,
        store: &ImageName,
        digest: &str,
        wanted: Wanted<'_>,
        access: &RegistryAccess,
    ) -> Result<Vec<Attachment>, LookupError> {
        let key = format!("{wanted:?} {} {access:?}", store.with_digest(digest));
        from_answer(self.cache.get_or_fetch(&key, || {
            let repository = self.registries()?.repository(store, access, self.cluster)?;
            to_answer(&repository.attachments(digest, wanted)?)
        }))
    }

    fn verify_message(
        &self,
        message: &[u8],
        signatures: &[&str],
        key: &str,
        hash: Option<&str>,
    ) -> Answer {
        let key = self.key_text(key)?;
        for text in signatures {
            let signature = BASE64_STANDARD.decode(text).unwrap_or_default();
            match signature::verify_with_key(&key, hash, message, &signature) {
                Ok(true) => return to_answer(&true),
                Ok(false) => {}
                Err(SignatureError::Invalid(reason)) => return Err(LookupError::Rejected(reason)),
                Err(unknown) => return Err(unavailable(unknown)),
            }
        }
        to_answer(&false)
    }

    /// Returns the PEM of a key that a policy gives as text, or names by a URL.
    fn key_text(&self, key: &str) -> Result<String, LookupError> {
        let lacking = |what: &str| {
            unavailable(format!(
                "{what} is not supported; give the public key in PEM"
            ))
        };
        if key.contains("BEGIN PGP") {
            return Err(lacking("a PGP key"));
        }
        let secret = match key.split_once("://") {
            Some(("k8s", name)) => SecretName::of(name),
            Some(_) => return Err(lacking("a key in a KMS or at a URL")),
            None if key.contains("-----BEGIN") || key.is_empty() => return Ok(key.to_owned()),
            None => return Err(lacking("a key in a file")),
        };
        match secret.read("cosign.pub", self.cluster) {
            Ok(Some(pem)) => Ok(String::from_utf8_lossy(&pem).into_owned()),
            Ok(None) => Err(LookupError::NotFound(format!(
                "the Secret {secret} has no cosign.pub"
            ))),
            Err(LookupError::Offline) => Err(unavailable(format!(
                "the key is in the Secret {secret}, which is read only with --cluster"
            ))),
            Err(error) => Err(error),
        }
    }
}

/// Returns where a format keeps its signatures. The first place that has any is the one that counts.
fn places_to_look<'a>(
    check: &'a SignatureCheck,
    attestation: Option<&'a str>,
) -> Result<Vec<Wanted<'a>>, LookupError> {
    let tag = Wanted::CosignTag {
        prefix: check.tag_prefix.as_deref().unwrap_or_default(),
        suffix: if attestation.is_some() { "att" } else { "sig" },
    };
    Ok(match (check.format, attestation) {
        (SignatureFormat::CosignReferrers, None) => vec![Wanted::CosignReferrers, tag],
        (SignatureFormat::Cosign | SignatureFormat::CosignReferrers, _) => vec![tag],
        (SignatureFormat::Bundle, _) => vec![Wanted::Bundles],
        (SignatureFormat::BundleOrCosign, _) => vec![Wanted::Bundles, tag],
        (SignatureFormat::Notary, None) => vec![Wanted::NotarySignatures],
        (SignatureFormat::Notary, Some(artifact_type)) => vec![Wanted::Artifacts(artifact_type)],
        _ => return Err(unavailable("this format of signature is not supported")),
    })
}

fn parse(reference: &str) -> Result<ImageName, LookupError> {
    ImageName::parse(reference)
        .ok_or_else(|| LookupError::Rejected(format!("invalid image '{reference}'")))
}

fn to_answer(value: &impl Serialize) -> Answer {
    let json = serde_json::to_string(value).map_err(unavailable)?;
    Document::from_json(&json)
        .map(Arc::new)
        .map_err(unavailable)
}

fn from_answer<T: DeserializeOwned>(answer: Answer) -> Result<T, LookupError> {
    let json = serde_json::to_value(&*answer?).map_err(unavailable)?;
    serde_json::from_value(json).map_err(unavailable)
}
