//! Fetches the signatures and attestations of an image, wherever their format keeps them.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::repository::items;
use super::{Manifest, RegistryFailure, Repository};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
const COSIGN_TYPE: &str = "application/vnd.dev.cosign.artifact.sig.v1+json";
const NOTARY_TYPE: &str = "application/vnd.cncf.notary.signature";
/// What some registries list in place of a referrer's own type.
const EMPTY_TYPE: &str = "application/vnd.oci.empty.v1+json";
const MAX_ATTACHMENTS: usize = 256;
const MAX_TOTAL_BYTES: usize = 128 << 20;

/// Which attachments of an image to fetch.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    /// The layers under cosign's tag, `PREFIXsha256-HEX.SUFFIX`.
    CosignTag {
        prefix: &'a str,
        suffix: &'a str,
    },
    CosignReferrers,
    Bundles,
    NotarySignatures,
    /// The referrers of one type, each with its own Notary signatures.
    Artifacts(&'a str),
}

/// One signature, attestation or other artifact, not verified yet.
#[derive(Serialize, Deserialize)]
pub struct Attachment {
    /// The digest of the manifest that it is a layer of.
    pub manifest_digest: String,
    pub media_type: String,
    /// Whether it was found where bundles are kept. Its own media type is anybody's to write.
    pub is_bundle: bool,
    pub annotations: Value,
    /// Every format that we read is JSON. Other bytes are replaced, and so verify with nothing.
    pub content: String,
    /// The signatures of an artifact.
    pub signatures: Vec<Attachment>,
}

impl Repository<'_> {
    /// Fetches attachments of the manifest that has `digest`.
    pub fn attachments(
        &self,
        digest: &str,
        wanted: Wanted<'_>,
    ) -> Result<Vec<Attachment>, RegistryFailure> {
        let manifests = match wanted {
            Wanted::CosignTag { prefix, suffix } => {
                let tag = format!("{prefix}{}.{suffix}", digest.replace(':', "-"));
                let tag: String = url::form_urlencoded::byte_serialize(tag.as_bytes()).collect();
                self.manifest(&tag)?.into_iter().collect()
            }
            Wanted::CosignReferrers => self.referrers_of_type(digest, |it| it == COSIGN_TYPE)?,
            Wanted::Bundles => self.referrers_of_type(digest, |it| it.starts_with(BUNDLE_TYPE))?,
            Wanted::NotarySignatures => self.referrers_of_type(digest, |it| it == NOTARY_TYPE)?,
            Wanted::Artifacts(wanted) => self.referrers_of_type(digest, |it| it == wanted)?,
        };
        let mut attachments = Vec::new();
        let mut bytes = 0;
        for manifest in &manifests {
            for layer in items(&manifest.json["layers"]) {
                if attachments.len() >= MAX_ATTACHMENTS || bytes > MAX_TOTAL_BYTES {
                    return Err(self.too_many());
                }
                let content = self.blob(layer)?;
                bytes += content.len();
                let signatures = match wanted {
                    Wanted::Artifacts(_) => {
                        self.attachments(&manifest.digest, Wanted::NotarySignatures)?
                    }
                    _ => Vec::new(),
                };
                attachments.push(Attachment {
                    manifest_digest: manifest.digest.clone(),
                    media_type: layer["mediaType"].as_str().unwrap_or_default().to_owned(),
                    is_bundle: matches!(wanted, Wanted::Bundles),
                    annotations: layer["annotations"].clone(),
                    content: String::from_utf8_lossy(&content).into_owned(),
                    signatures,
                });
            }
        }
        Ok(attachments)
    }

    fn referrers_of_type(
        &self,
        digest: &str,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Manifest>, RegistryFailure> {
        let mut candidates = self.referrers(digest)?;
        candidates.retain(|descriptor| {
            let listed = descriptor["artifactType"].as_str();
            listed.is_none_or(|listed| listed == EMPTY_TYPE || is_wanted(listed))
        });
        if candidates.len() > MAX_ATTACHMENTS {
            return Err(self.too_many());
        }
        let mut manifests = Vec::new();
        for descriptor in &candidates {
            let Some(manifest) = self.child(descriptor)? else {
                continue;
            };
            let json = &manifest.json;
            let own_type = json["artifactType"].as_str();
            let own_type = own_type.or(json["config"]["mediaType"].as_str());
            // The list is not signed, so only the manifest can say what it is about.
            if own_type.is_some_and(&is_wanted) && json["subject"]["digest"] == digest {
                manifests.push(manifest);
            }
        }
        Ok(manifests)
    }

    fn too_many(&self) -> RegistryFailure {
        let what = "more than the limit of 256 signatures, or 128 MiB of them, for one image";
        self.host.unusable(what)
    }
}
