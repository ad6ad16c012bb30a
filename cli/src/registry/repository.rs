//! The manifests, blobs and referrers of one repository. All that has a digest is checked against it.

use std::sync::Arc;

use http::StatusCode;
use kyverno_engine::verify::ImageName;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256, Sha384, Sha512};

use super::host::{DOCUMENT_LIMIT, Host, Reply, Request};
use super::login::{self, Session};
use super::{Credentials, RegistryFailure};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
/// The most bytes of a configuration, a signature or an attestation. Layers are never fetched.
const BLOB_LIMIT: usize = 64 << 20;
const MAX_REFERRER_PAGES: usize = 16;

/// One repository of a registry.
pub struct Repository<'a> {
    pub(super) name: &'a ImageName,
    pub(super) host: Arc<Host>,
    pub(super) session: Arc<Session>,
    /// Finds the login. It is called only if the registry asks for one.
    pub(super) credentials: Box<dyn Fn() -> Arc<Credentials> + 'a>,
}

/// A manifest or an index, with its digest.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub digest: String,
    #[serde(rename = "manifest")]
    pub json: Value,
}

impl Repository<'_> {
    /// Fetches the manifest that has this tag or digest, if there is one.
    pub(super) fn manifest(&self, identifier: &str) -> Result<Option<Manifest>, RegistryFailure> {
        let reply = self.get(&format!("manifests/{identifier}"), DOCUMENT_LIMIT)?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let body = self.body_of(reply)?;
        let digest = if identifier.contains(':') {
            self.check_digest(identifier, &body)?;
            identifier.to_owned()
        } else {
            format!("sha256:{}", hex::encode(Sha256::digest(&body)))
        };
        let json = self.parse(&body)?;
        Ok(Some(Manifest { digest, json }))
    }

    /// Fetches the manifest that an entry of an index describes, if it still exists.
    pub(super) fn child(&self, descriptor: &Value) -> Result<Option<Manifest>, RegistryFailure> {
        self.manifest(self.digest_in(descriptor)?)
    }

    /// Fetches the blob that a manifest describes.
    pub(super) fn blob(&self, descriptor: &Value) -> Result<Vec<u8>, RegistryFailure> {
        let digest = self.digest_in(descriptor)?;
        let body = self.body_of(self.get(&format!("blobs/{digest}"), BLOB_LIMIT)?)?;
        self.check_digest(digest, &body)?;
        Ok(body)
    }

    /// Lists the descriptors of what refers to a digest. A registry without the API for that keeps
    /// them under a tag.
    pub(super) fn referrers(&self, digest: &str) -> Result<Vec<Value>, RegistryFailure> {
        let first_page = format!("referrers/{digest}");
        let mut reply = self.get(&first_page, DOCUMENT_LIMIT)?;
        if matches!(reply.status.as_u16(), 400 | 404 | 405 | 406) {
            let index = self.manifest(&digest.replace(':', "-"))?;
            return Ok(index.map_or_else(Vec::new, |it| items(&it.json["manifests"]).to_vec()));
        }
        let mut referrers = Vec::new();
        for _ in 0..MAX_REFERRER_PAGES {
            let link = reply.link.take();
            let page = self.parse(&self.body_of(reply)?)?;
            referrers.extend_from_slice(items(&page["manifests"]));
            let Some(link) = link else {
                return Ok(referrers);
            };
            // Only the query is taken, so that the login goes nowhere else.
            let query = link.split(['?', '>']).nth(1).unwrap_or_default();
            reply = self.get(&format!("{first_page}?{query}"), DOCUMENT_LIMIT)?;
        }
        Err(self.host.unusable("too many pages of referrers"))
    }

    pub(super) fn parse(&self, body: &[u8]) -> Result<Value, RegistryFailure> {
        let json = serde_json::from_slice(body).ok().filter(Value::is_object);
        json.ok_or_else(|| self.host.unusable("a document that is not a JSON object"))
    }

    /// Sends a GET for a path below the repository, and logs in if the registry asks.
    fn get(&self, path: &str, limit: usize) -> Result<Reply, RegistryFailure> {
        let host = &self.host;
        let repository = &self.name.repository;
        let url = format!("{}/v2/{repository}/{path}", host.origin);
        let send = |authorization: &Option<String>| {
            host.send(&Request {
                accept: MANIFEST_TYPES,
                authorization: authorization.as_deref(),
                limit,
                ..Request::get(&url)
            })
        };
        let answer = |challenge: &Option<String>| match challenge {
            Some(challenge) => login::log_in(host, challenge, repository, &(self.credentials)()),
            None => Ok(None),
        };
        let authorization = self.session.get(None, || answer(&host.challenge))?;
        let reply = send(&authorization)?;
        if reply.status != StatusCode::UNAUTHORIZED || reply.challenge.is_none() {
            return Ok(reply);
        }
        let renewed = self
            .session
            .get(Some(&authorization), || answer(&reply.challenge))?;
        if renewed == authorization {
            return Ok(reply);
        }
        send(&renewed)
    }

    fn body_of(&self, reply: Reply) -> Result<Vec<u8>, RegistryFailure> {
        match reply.status {
            StatusCode::OK => Ok(reply.body),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(login::refusal(&self.host, &(self.credentials)()))
            }
            status => Err(self.host.unexpected(status)),
        }
    }

    /// Returns a descriptor's digest, if it is one that can go in a URL.
    fn digest_in<'d>(&self, descriptor: &'d Value) -> Result<&'d str, RegistryFailure> {
        let digest = descriptor["digest"].as_str().unwrap_or_default();
        match ImageName::parse(&self.name.with_digest(digest)) {
            Some(_) => Ok(digest),
            None => Err(self.host.unusable("a digest that is not valid")),
        }
    }

    fn check_digest(&self, digest: &str, body: &[u8]) -> Result<(), RegistryFailure> {
        let (algorithm, wanted) = digest.split_once(':').unwrap_or_default();
        let found = match algorithm {
            "sha512" => hex::encode(Sha512::digest(body)),
            "sha384" => hex::encode(Sha384::digest(body)),
            _ => hex::encode(Sha256::digest(body)),
        };
        if found == wanted {
            return Ok(());
        }
        Err(self.host.unusable("content that does not have its digest"))
    }
}

/// The items of a JSON list, and none for anything else.
pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
