//! Why a registry gave no answer.

use kyverno_engine::LookupError;

/// A request to a registry that did not succeed. No text here comes from a server's answer or from
/// a credential helper, either of which could repeat a password.
#[derive(Clone, Debug, thiserror::Error)]
pub enum RegistryFailure {
    #[error("image not found: {0}")]
    NoSuchImage(String),
    #[error("{0} has no image for linux/amd64")]
    NoSuchPlatform(String),
    #[error("the registry {registry} cannot be reached: {cause}")]
    Unreachable { registry: String, cause: String },
    #[error("the registry {registry} refused access: {remedy}")]
    Refused { registry: String, remedy: String },
    #[error("the registry {0} still limits our requests after several tries; log in, or try later")]
    RateLimited(String),
    #[error("the registry {registry} answered with status {status}")]
    Status { registry: String, status: u16 },
    #[error("the registry {registry} sent more than the limit of {} MiB", limit >> 20)]
    TooLarge { registry: String, limit: usize },
    #[error("the registry {registry} sent {what}")]
    Unusable {
        registry: String,
        what: &'static str,
    },
}

/// Only a missing image is a verdict. Anything else leaves the answer unknown.
impl From<RegistryFailure> for LookupError {
    fn from(failure: RegistryFailure) -> Self {
        match failure {
            RegistryFailure::NoSuchImage(_) | RegistryFailure::NoSuchPlatform(_) => {
                LookupError::NotFound(failure.to_string())
            }
            _ => LookupError::Unavailable(failure.to_string()),
        }
    }
}
