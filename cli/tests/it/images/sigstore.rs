//! Plays a private Sigstore: it makes what Fulcio, a certificate log and Rekor would give cosign.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::SCAN;
use super::authority::{Authority, BRIEF, ISSUES, LASTING, SIGNING_TIME, SIGNS};
use super::registry::{Registry, digest_of};

pub const ISSUER: &str = "https://login.example.test";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const IN_TOTO: &str = "application/vnd.in-toto+json";

/// An authority with the parties `fulcio`, `rekor` and `ctlog`.
pub struct Sigstore(pub Authority);

/// One act of signing.
#[derive(Clone, Copy)]
pub struct Signing<'a> {
    pub signer: &'a str,
    /// The descriptor of the image that the signer names.
    pub image: &'a Value,
    /// Who signs the entry of the transparency log, which always claims to be Rekor's.
    pub log: &'a str,
    pub logged_at: u64,
}

impl<'a> Signing<'a> {
    pub fn new(signer: &'a str, image: &'a Value) -> Self {
        Signing {
            signer,
            image,
            log: "rekor",
            logged_at: SIGNING_TIME,
        }
    }
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

/// The name in the certificate of a party.
pub fn subject_of(name: &str) -> String {
    format!("https://ci.example.test/{name}")
}

fn hash_of(bytes: impl AsRef<[u8]>) -> Value {
    json!({"algorithm": "sha256", "value": hex::encode(Sha256::digest(bytes))})
}

/// Puts the length of `bytes` before them, in `width` bytes.
fn with_length(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_be_bytes()[8 - width..], bytes].concat()
}

impl Sigstore {
    pub fn new() -> Self {
        let authority = Authority::new();
        authority.certify("fulcio", "root", ISSUES, LASTING);
        Sigstore(authority)
    }

    /// Gives a party a certificate for ten minutes. `log` signs its SCT, as RFC 6962 describes.
    pub fn enrol(&self, name: &str, log: &str) {
        let authority = &self.0;
        let extensions = format!(
            "{SIGNS}subjectAltName=URI:{}\n1.3.6.1.4.1.57264.1.1=DER:{}\n\
             1.3.6.1.4.1.57264.1.2=DER:{}\n",
            subject_of(name),
            hex::encode(ISSUER),
            hex::encode("push"),
        );
        authority.certify(name, "fulcio", &extensions, BRIEF);
        let draft = authority.certificate_der(name);
        let (_, draft) = x509_parser::parse_x509_certificate(&draft).unwrap();
        let time = (SIGNING_TIME * 1000).to_be_bytes();
        let no_extensions = [0, 0];
        let signed: [&[u8]; 6] = [
            &[0, 0], // Version 1, and the type `certificate_timestamp`.
            &time,
            &[0, 1], // A precertificate.
            &Sha256::digest(authority.key_der("fulcio")),
            &with_length(3, draft.tbs_certificate.as_ref()),
            &no_extensions,
        ];
        let sct: [&[u8]; 6] = [
            &[0],
            &Sha256::digest(authority.key_der("ctlog")),
            &time,
            &no_extensions,
            &[4, 3], // SHA-256 and ECDSA.
            &with_length(2, &authority.sign(log, &signed.concat())),
        ];
        let list = hex::encode(with_length(2, &with_length(2, &sct.concat())));
        let embedded = format!("1.3.6.1.4.1.11129.2.4.2=ASN1:FORMAT:HEX,OCTETSTRING:{list}\n");
        authority.certify(name, "fulcio", &(extensions + &embedded), BRIEF);
    }

    /// Returns the text of its `trusted_root.json`.
    pub fn trusted_root(&self) -> String {
        let period = json!({"start": "2024-01-01T00:00:00Z"});
        let log = |name| {
            let key = self.0.key_der(name);
            json!([{
                "baseUrl": "https://log.example.test", "hashAlgorithm": "SHA2_256",
                "logId": {"keyId": base64(Sha256::digest(&key))},
                "publicKey": {"rawBytes": base64(&key), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": period},
            }])
        };
        let chain =
            ["fulcio", "root"].map(|it| json!({"rawBytes": base64(self.0.certificate_der(it))}));
        let root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{"uri": "", "certChain": {"certificates": chain}, "validFor": period}],
            "tlogs": log("rekor"), "ctlogs": log("ctlog"),
        });
        root.to_string()
    }

    /// Stores a logged signature in cosign's older form, and returns its layer.
    pub fn signature(&self, registry: &Registry, name: &str, signing: Signing<'_>) -> Value {
        let image = json!({"docker-manifest-digest": digest_of(signing.image)});
        let claim =
            json!({"critical": {"image": image, "type": "cosign container image signature"}});
        let claim = claim.to_string();
        let signature = base64(self.0.sign(signing.signer, claim.as_bytes()));
        let body = json!({"apiVersion": "0.0.1", "kind": "hashedrekord", "spec": {
            "data": {"hash": hash_of(&claim)},
            "signature": {"content": signature, "publicKey": {"content": self.verifier(signing)}},
        }});
        let media_type = "application/vnd.dev.cosign.simplesigning.v1+json";
        let mut layer = registry.put_blob(name, media_type, claim.as_bytes());
        layer["annotations"] = self.annotations(signing, &body);
        layer["annotations"]["dev.cosignproject.cosign/signature"] = json!(signature);
        layer
    }

    /// Stores a logged attestation in cosign's older form, and returns its layer.
    pub fn attestation(&self, registry: &Registry, name: &str, signing: Signing<'_>) -> Value {
        let (envelope, body) = self.envelope(signing);
        let media_type = "application/vnd.dsse.envelope.v1+json";
        let mut layer = registry.put_blob(name, media_type, envelope.to_string().as_bytes());
        layer["annotations"] = self.annotations(signing, &body);
        layer
    }

    /// Stores a logged bundle as a referrer of `image`. Its entry is the only one of its log.
    pub fn refer_bundle(
        &self,
        registry: &Registry,
        name: &str,
        image: &Value,
        signing: Signing<'_>,
    ) {
        let (envelope, body) = self.envelope(signing);
        let log_id = Sha256::digest(self.0.key_der("rekor"));
        let root_hash = base64(Sha256::digest(format!("\0{body}")));
        let note = format!("log - 1\n1\n{root_hash}\n");
        let note_signature = [&log_id[..4], &self.0.sign(signing.log, note.as_bytes())].concat();
        let checkpoint = format!("{note}\n\u{2014} log {}\n", base64(note_signature));
        let entry = json!({
            "logIndex": "0", "logId": {"keyId": base64(log_id)},
            "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": signing.logged_at.to_string(),
            "canonicalizedBody": base64(body.to_string()),
            "inclusionPromise": {"signedEntryTimestamp": self.promise(signing, &body)["SignedEntryTimestamp"]},
            "inclusionProof": {
                "logIndex": "0", "treeSize": "1", "rootHash": root_hash, "hashes": [],
                "checkpoint": {"envelope": checkpoint},
            },
        });
        let certificate = json!({"rawBytes": base64(self.0.certificate_der(signing.signer))});
        let material = json!({"certificate": certificate, "tlogEntries": [entry]});
        let bundle = json!({"mediaType": BUNDLE, "verificationMaterial": material, "dsseEnvelope": envelope});
        let layer = registry.put_blob(name, BUNDLE, bundle.to_string().as_bytes());
        registry.refer(name, image, BUNDLE, layer);
    }

    /// Returns a signed statement that a scan found nothing, and the body of its log entry.
    fn envelope(&self, signing: Signing<'_>) -> (Value, Value) {
        let hash = digest_of(signing.image).trim_start_matches("sha256:");
        let statement = json!({
            "_type": "https://in-toto.io/Statement/v1", "predicateType": SCAN,
            "subject": [{"name": "image", "digest": {"sha256": hash}}], "predicate": {"findings": 0},
        });
        let statement = statement.to_string();
        let signed = format!(
            "DSSEv1 {} {IN_TOTO} {} {statement}",
            IN_TOTO.len(),
            statement.len()
        );
        let signature = base64(self.0.sign(signing.signer, signed.as_bytes()));
        let envelope = json!({"payload": base64(&statement), "payloadType": IN_TOTO, "signatures": [{"sig": signature}]});
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": hash_of(envelope.to_string()), "payloadHash": hash_of(&statement),
            "signatures": [{"signature": signature, "verifier": self.verifier(signing)}],
        }});
        (envelope, body)
    }

    /// The signer's certificate, or else its key, as the log has them.
    fn verifier(&self, signing: Signing<'_>) -> String {
        if self.0.has_certificate(signing.signer) {
            return base64(self.0.certificate(signing.signer));
        }
        base64(self.0.key(signing.signer))
    }

    /// The log's promise to keep an entry. It signs the fields in the order of their names.
    fn promise(&self, signing: Signing<'_>, body: &Value) -> Value {
        let entry = json!({
            "body": base64(body.to_string()), "integratedTime": signing.logged_at,
            "logID": hex::encode(Sha256::digest(self.0.key_der("rekor"))), "logIndex": 0,
        });
        let signature = self.0.sign(signing.log, entry.to_string().as_bytes());
        json!({"SignedEntryTimestamp": base64(signature), "Payload": entry})
    }

    fn annotations(&self, signing: Signing<'_>, body: &Value) -> Value {
        let promise = self.promise(signing, body).to_string();
        let mut annotations = json!({"dev.sigstore.cosign/bundle": promise});
        if self.0.has_certificate(signing.signer) {
            let chain = self.0.certificate("fulcio") + &self.0.certificate("root");
            annotations["dev.sigstore.cosign/certificate"] =
                json!(self.0.certificate(signing.signer));
            annotations["dev.sigstore.cosign/chain"] = json!(chain);
        }
        annotations
    }
}
