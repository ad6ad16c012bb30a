//! Reads images and their signatures from registries, and verifies the signatures.
//!
//! Nothing about an image is remembered here: `lookup` does that. What is kept is how to reach each
//! registry, the logins, and the trust roots.

mod attachments;
mod credentials;
mod failure;
mod host;
mod image;
mod login;
mod memo;
mod repository;
pub mod signature;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use kyverno_engine::Lookup;
use kyverno_engine::verify::{ImageName, RegistryAccess};

pub use attachments::{Attachment, Wanted};
use credentials::Credentials;
pub use credentials::SecretName;
pub use failure::RegistryFailure;
use host::Host;
use login::Session;
use memo::Memo;
pub use repository::{Manifest, Repository};

/// How many requests registries have answered in this process.
static REQUESTS_ANSWERED: AtomicUsize = AtomicUsize::new(0);

/// Returns how many requests registries have answered so far, for the progress bar.
pub fn requests_answered() -> usize {
    REQUESTS_ANSWERED.load(Ordering::Relaxed)
}

/// The client for every registry.
#[derive(Default)]
pub struct Registries {
    /// By name, and by whether plain HTTP is allowed.
    hosts: Memo<(String, bool), Result<Arc<Host>, RegistryFailure>>,
    /// By registry and pull Secrets, so that a credential helper runs once.
    credentials: Memo<(String, Vec<String>), Arc<Credentials>>,
    /// By repository and access, since a token is good for one repository.
    sessions: Memo<(String, RegistryAccess), Arc<Session>>,
    pub trust_roots: signature::TrustRoots,
}

impl Registries {
    /// Opens the repository of an image. `cluster` is asked for pull Secrets, if a login is needed.
    pub fn repository<'a>(
        &'a self,
        name: &'a ImageName,
        access: &'a RegistryAccess,
        cluster: &'a dyn Lookup,
    ) -> Result<Repository<'a>, RegistryFailure> {
        let registry = &name.registry;
        let host = self
            .hosts
            .get((registry.clone(), access.allow_insecure), || {
                Host::connect(registry, access.allow_insecure).map(Arc::new)
            })?;
        let session_key = (format!("{registry}/{}", name.repository), access.clone());
        Ok(Repository {
            name,
            host,
            session: self.sessions.get(session_key, Arc::default),
            credentials: Box::new(move || {
                let key = (registry.clone(), access.secrets.clone());
                self.credentials.get(key, || {
                    Arc::new(Credentials::find(registry, &access.secrets, cluster))
                })
            }),
        })
    }
}
