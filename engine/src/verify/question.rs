//! The parts of a query about an image.

use serde::Serialize;

use super::is_set;
use crate::{Query, Value};

/// How a policy wants a registry to be reached.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct RegistryAccess {
    /// The pull Secrets to log in with: `NAMESPACE/NAME`, or a name in Kyverno's own namespace.
    pub secrets: Vec<String>,
    /// Whether any certificate is accepted, and plain HTTP may be used if HTTPS fails.
    pub allow_insecure: bool,
}

impl RegistryAccess {
    /// Reads `imageRegistryCredentials`, or an ImageValidatingPolicy's `credentials`.
    pub(crate) fn read(credentials: Value<'_>) -> Self {
        let names = credentials.at(&["secrets"]).items().iter();
        RegistryAccess {
            secrets: names
                .filter_map(|name| Some(name.as_str()?.to_owned()))
                .collect(),
            allow_insecure: is_set(credentials, "allowInsecureRegistry"),
        }
    }

    /// Makes the query for what the registry says of an image.
    pub(crate) fn data_query<'a>(&'a self, reference: &'a str) -> Query<'a> {
        if *self == RegistryAccess::default() {
            return Query::Image { reference };
        }
        Query::ImageWithAccess {
            reference,
            access: self,
        }
    }
}

/// Where an image's signatures are, and what they must be verified against.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct SignatureCheck {
    /// How the signatures are stored.
    pub format: SignatureFormat,
    /// Who must have made them.
    pub signer: Signer,
    /// The hash that a key signs with, such as `sha512`, if it is not SHA-256.
    pub hash: Option<String>,
    /// The repository that holds them, if it is not the image's own.
    pub repository: Option<String>,
    /// What comes before `sha256-` in their tags.
    pub tag_prefix: Option<String>,
    /// The logs and authorities that vouch for them.
    pub trust: Trust,
    /// How to reach the registry.
    pub access: RegistryAccess,
}

impl SignatureCheck {
    /// Makes a check with every setting at its default.
    pub(crate) fn new(format: SignatureFormat, signer: Signer, access: RegistryAccess) -> Self {
        SignatureCheck {
            format,
            signer,
            hash: None,
            repository: None,
            tag_prefix: None,
            trust: Trust::default(),
            access,
        }
    }
}

/// How signatures are stored in a registry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub enum SignatureFormat {
    /// Cosign's older form, under the tags `sha256-HEX.sig` and `sha256-HEX.att`.
    Cosign,
    /// Cosign's older form, as referrers of the image, or else under those tags.
    CosignReferrers,
    /// Sigstore bundles, as referrers.
    Bundle,
    /// Bundles if the image has any, and otherwise cosign's older form.
    BundleOrCosign,
    /// Notary's signatures, as referrers.
    Notary,
}

/// Who must have made a signature. Keys and certificates are in PEM.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub enum Signer {
    /// The holder of a public key. It may also be named by a URL, such as `k8s://NAMESPACE/NAME`.
    Key(String),
    /// The holder of this certificate.
    Certificate {
        /// The certificate.
        certificate: String,
        /// The authorities that must have issued it.
        chain: Option<String>,
    },
    /// Anyone with a certificate from these authorities, or with `None` from the trust root's.
    IssuedBy(Option<String>),
    /// Nobody: the referrers of a type are wanted, whether or not they are signed.
    Unsigned,
}

impl Signer {
    /// Makes the signer that a certificate, a chain or both describe. With neither it is the
    /// holder of an empty certificate, who has signed nothing.
    pub(crate) fn of_certificates(certificate: Option<String>, chain: Option<String>) -> Self {
        if certificate.is_none() && chain.is_some() {
            return Signer::IssuedBy(chain);
        }
        Signer::Certificate {
            certificate: certificate.unwrap_or_default(),
            chain,
        }
    }
}

/// A policy's changes to Sigstore's trust root. Keys and certificates are in PEM.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Trust {
    /// Whether a signature needs no entry in the transparency log.
    pub ignore_log: bool,
    /// Whether a certificate needs no proof that a certificate log has it.
    pub ignore_sct: bool,
    /// The transparency log's key.
    pub log_key: Option<String>,
    /// The certificate log's key.
    pub certificate_log_key: Option<String>,
    /// The certificates of a timestamp authority, from the leaf to the root.
    pub timestamp_chain: Option<String>,
    /// A whole `trusted_root.json`.
    pub trusted_root: Option<String>,
    /// The URL of a TUF repository that has the trust root.
    pub tuf_mirror: Option<String>,
    /// That repository's `root.json`, in base64.
    pub tuf_root: Option<String>,
    /// A file that holds that `root.json`.
    pub tuf_root_file: Option<String>,
}
