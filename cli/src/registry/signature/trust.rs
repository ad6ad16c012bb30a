//! Finds Sigstore's trust root for a check: the policy's own, else what `cosign initialize` left,
//! else the public one. Keys and certificates in the policy replace their part of it.

use std::path::PathBuf;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kyverno_engine::verify::{SignatureCheck, Signer, Trust};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::certificates::{self, Certificate};
use super::sigstore::PUBLIC_ROOT;
use super::{SignatureError, tuf};
use crate::registry::memo::Memo;
use crate::registry::repository::items;

const PUBLIC_MIRROR: &str = "https://tuf-repo-cdn.sigstore.dev";

/// The trust roots that were read so far.
#[derive(Default)]
pub struct TrustRoots {
    /// By the mirror and its `root.json`, so that each mirror is asked once.
    fetched: Memo<(String, Vec<u8>), Result<String, SignatureError>>,
    local: Memo<(), Result<Option<String>, SignatureError>>,
}

/// A `trusted_root.json`.
pub struct TrustRoot {
    pub json: Value,
    /// Whether its logs are those built into this program, of which there may be newer ones.
    pub logs_may_be_stale: bool,
}

impl TrustRoot {
    /// The certificates of every authority that issues signing certificates.
    pub fn authorities(&self) -> Vec<Certificate> {
        items(&self.json["certificateAuthorities"])
            .iter()
            .flat_map(|authority| items(&authority["certChain"]["certificates"]))
            .filter_map(|it| BASE64_STANDARD.decode(it["rawBytes"].as_str()?).ok())
            .map(Certificate::from)
            .collect()
    }
}

impl TrustRoots {
    /// Returns the trust root for a signature that came with the certificates of `chain`.
    pub(super) fn root_for(
        &self,
        check: &SignatureCheck,
        chain: &[Certificate],
    ) -> Result<TrustRoot, SignatureError> {
        let trust = &check.trust;
        let own = self.own_root(trust)?;
        let mut json: Value = serde_json::from_str(own.as_deref().unwrap_or(PUBLIC_ROOT))
            .ok()
            .filter(Value::is_object)
            .ok_or_else(|| unknown("the trust root is not a JSON object"))?;
        if let Some(key) = &trust.log_key {
            json["tlogs"] = log_with(key)?;
        }
        if let Some(key) = &trust.certificate_log_key {
            json["ctlogs"] = log_with(key)?;
        }
        if let Some(chain) = &trust.timestamp_chain {
            json["timestampAuthorities"] = authority_with(&certificates::read_all(chain)?);
        }
        if let Signer::IssuedBy(Some(roots)) = &check.signer {
            // `sigstore-verify` wants an intermediate to name code signing as its purpose, and
            // cosign does not. So those that the roots really issued become roots themselves.
            let roots = certificates::read_all(roots)?;
            let between = certificates::check_chain_when_issued(chain, &roots)?;
            json["certificateAuthorities"] = authority_with(&[between, roots].concat());
        }
        Ok(TrustRoot {
            json,
            logs_may_be_stale: own.is_none() && trust.log_key.is_none(),
        })
    }

    /// Returns the policy's trust root or the user's, if there is one.
    fn own_root(&self, trust: &Trust) -> Result<Option<String>, SignatureError> {
        if trust.trusted_root.is_some() {
            return Ok(trust.trusted_root.clone());
        }
        let mirror = trust.tuf_mirror.as_deref().unwrap_or(PUBLIC_MIRROR);
        let mirror = mirror.trim_end_matches('/');
        let first_root = match (&trust.tuf_root, &trust.tuf_root_file) {
            (Some(data), _) => {
                let data: String = data.split_whitespace().collect();
                let decoded = BASE64_STANDARD.decode(data);
                decoded.map_err(|_| unknown("`tuf.root.data` is not base64"))?
            }
            (None, Some(path)) => read_file(path).map_err(|error| {
                unknown(format!(
                    "`tuf.root.path` {path} cannot be read here: {error}"
                ))
            })?,
            (None, None) if mirror == PUBLIC_MIRROR => return self.local.get((), local_root),
            (None, None) => return Err(unknown("a TUF mirror needs `tuf.root.data`")),
        };
        let key = (mirror.to_owned(), first_root.clone());
        let fetched = self.fetched.get(key, || tuf::fetch(mirror, &first_root));
        fetched.map(Some)
    }
}

fn unknown(cause: impl Into<String>) -> SignatureError {
    SignatureError::Unknown(cause.into())
}

/// Reads a file that a policy names, unless it is a device or a pipe, which might never end.
fn read_file(path: &str) -> std::io::Result<Vec<u8>> {
    if !fs::metadata(path)?.is_file() {
        return Err(std::io::Error::other("it is not a file"));
    }
    fs::read(path)
}

/// Reads the trust root that `cosign initialize` left, if it was run.
fn local_root() -> Result<Option<String>, SignatureError> {
    let in_home = || Some(env::home_dir()?.join(".sigstore/root"));
    let Some(folder) = env::var_os("TUF_ROOT").map(PathBuf::from).or_else(in_home) else {
        return Ok(None);
    };
    let remote = fs::read(folder.join("remote.json")).unwrap_or_default();
    let remote: Value = serde_json::from_slice(&remote).unwrap_or_default();
    let mirror = remote["mirror"].as_str().unwrap_or(PUBLIC_MIRROR);
    // Newer releases of cosign have a folder for each mirror.
    let address = mirror.split_once("://").map_or(mirror, |(_, rest)| rest);
    let of_mirror = folder.join(address.replace(['/', ':'], "-").to_lowercase());
    for folder in [&of_mirror, &folder] {
        if let Ok(root) = fs::read_to_string(folder.join("targets/trusted_root.json")) {
            return Ok(Some(root));
        }
    }
    if mirror == PUBLIC_MIRROR {
        return Ok(None);
    }
    Err(unknown(format!(
        "{} names a private Sigstore and has no trusted_root.json; run `cosign initialize` again",
        folder.display()
    )))
}

/// Describes one log by its key.
fn log_with(pem: &str) -> Result<Value, SignatureError> {
    let key = certificates::read_key(pem)?;
    Ok(json!([{
        "baseUrl": "",
        "hashAlgorithm": "SHA2_256",
        "publicKey": {"rawBytes": BASE64_STANDARD.encode(&key), "keyDetails": ""},
        "logId": {"keyId": BASE64_STANDARD.encode(Sha256::digest(&key))},
    }]))
}

/// Describes one authority by its certificates.
fn authority_with(chain: &[Certificate]) -> Value {
    let certificates: Vec<Value> = chain
        .iter()
        .map(|certificate| json!({"rawBytes": BASE64_STANDARD.encode(certificate)}))
        .collect();
    json!([{"uri": "", "certChain": {"certificates": certificates}}])
}
