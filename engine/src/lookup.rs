//! How a policy reads anything beyond the object that it judges.

use std::sync::Arc;

use crate::Document;
use crate::verify::{RegistryAccess, SignatureCheck};

/// A request by a policy for data beyond the object that it judges.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Query<'a> {
    /// One object.
    Get {
        /// Such as `v1` or `apps/v1`.
        api_version: &'a str,
        /// The plural (`configmaps`) or the kind (`ConfigMap`).
        resource: &'a str,
        /// Empty for a cluster-scoped object.
        namespace: &'a str,
        /// The object's name.
        name: &'a str,
    },
    /// Many objects. The answer has them under `items`, each with its `apiVersion` and `kind`.
    List {
        /// Such as `v1` or `apps/v1`.
        api_version: &'a str,
        /// The plural (`configmaps`) or the kind (`ConfigMap`).
        resource: &'a str,
        /// Empty for every namespace.
        namespace: &'a str,
        /// A label selector as kubectl takes it, or empty.
        selector: &'a str,
    },
    /// A request to the API server by path. The path may hold text from the judged object.
    Api {
        /// The path, with its query string.
        path: &'a str,
        /// JSON to POST. Without it the request is a GET.
        body: Option<&'a str>,
    },
    /// A request to any URL, whose answer is JSON.
    Http {
        /// The whole URL.
        url: &'a str,
        /// Extra request headers.
        headers: &'a [(&'a str, &'a str)],
        /// JSON to POST. Without it the request is a GET.
        body: Option<&'a str>,
        /// PEM certificates to trust instead of the system's, or empty.
        ca_bundle: &'a str,
    },
    /// The data of a GlobalContextEntry.
    GlobalContext {
        /// The entry's name.
        name: &'a str,
        /// The name of one of its projections, or empty.
        projection: &'a str,
    },
    /// What a registry says of an image.
    Image {
        /// The image, as a container names it.
        reference: &'a str,
    },
    /// What a registry says of an image, for a policy that says how to reach the registry.
    #[non_exhaustive]
    ImageWithAccess {
        /// The image, as a container names it.
        reference: &'a str,
        /// How to reach the registry.
        access: &'a RegistryAccess,
    },
    /// What an image's tag names. The answer has the `digest`, and the `manifest` or index.
    #[non_exhaustive]
    ImageDigest {
        /// The image, as a container names it.
        reference: &'a str,
        /// How to reach the registry.
        access: &'a RegistryAccess,
        /// The digest that the judged Pod runs for it. The answer does not depend on this.
        running: Option<&'a str>,
    },
    /// An image's signatures, or its attestations of one type, verified.
    ///
    /// The answer is a list with a map for each. One that is not sound, or is for another image,
    /// has the reason under `invalid`. One that could not be verified has the cause under
    /// `unknown`. The engine reads the certificate's `subject`, `issuer` and `extensions` (by OID),
    /// the signed `annotations`, an attestation's `statement`, and `isBundle`.
    #[non_exhaustive]
    ImageSignatures {
        /// The image, as `REGISTRY/REPOSITORY@DIGEST`.
        image: &'a str,
        /// A predicate type or, for Notary, a referrer's artifact type.
        attestation: Option<&'a str>,
        /// What to verify them against.
        check: &'a SignatureCheck,
    },
    /// Whether a key made any of some signatures. The answer is true or false.
    #[non_exhaustive]
    Signature {
        /// What was signed.
        message: &'a [u8],
        /// The signatures, in base64.
        signatures: &'a [&'a str],
        /// The key, as in [`Signer::Key`](crate::verify::Signer::Key).
        key: &'a str,
        /// The hash that it signs with, if that is not SHA-256.
        hash: Option<&'a str>,
    },
}

impl<'a> Query<'a> {
    /// Makes the query for one Namespace object.
    pub fn namespace(name: &'a str) -> Self {
        Query::Get {
            api_version: "v1",
            resource: "namespaces",
            namespace: "",
            name,
        }
    }
}

/// Why a [`Query`] has no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LookupError {
    /// The thing does not exist. Policies may handle that.
    #[error("{0}")]
    NotFound(String),
    /// The request itself is wrong, and Kyverno's would fail too. The rule's result is an error.
    #[error("{0}")]
    Rejected(String),
    /// There is no cluster, and no file stands in for it.
    #[error("there is no cluster to ask")]
    Offline,
    /// The answer is unknown, so the rule is [`Unchecked`](crate::Outcome::Unchecked), whatever
    /// default the policy has. The text names the cause and the remedy.
    #[error("{0}")]
    Unavailable(String),
}

/// Answers the queries of policies. The engine does not cache, so an implementation should.
pub trait Lookup: Sync {
    /// Answers one query, blocking the calling thread until it can.
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError>;
}

/// A [`Lookup`] that answers every query with [`LookupError::Offline`].
#[derive(Clone, Copy, Debug)]
pub struct NoLookup;

impl Lookup for NoLookup {
    fn fetch(&self, _: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        Err(LookupError::Offline)
    }
}
