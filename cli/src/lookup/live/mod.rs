//! Answers the queries of policies from a live cluster and, when allowed, from other servers.

mod api;
pub mod cache;
pub mod global_context;
mod guard;
mod images;
mod objects;
mod web;

use std::sync::Arc;

use kyverno_engine::{Document, Lookup, LookupError, Query};

use crate::cluster::Cluster;
use crate::registry::Registries;
use cache::Cache;
use images::Images;
use objects::Objects;
pub use objects::type_not_served;
use web::Web;

/// The outcome of one lookup.
pub type Answer = Result<Arc<Document>, LookupError>;

/// The most bytes of JSON that the answer to one query may hold.
pub const ANSWER_LIMIT: usize = 256 << 20;

/// Answers queries over the network. It fetches each distinct request once, however many threads
/// ask for it.
pub struct LiveLookup {
    /// Reads from the cluster. `None` without one.
    objects: Option<Objects>,
    /// Calls other servers. `None` without `--allow-http`.
    web: Option<Web>,
    /// Reads images. `None` without `--registry`.
    registries: Option<Registries>,
    cache: Cache,
}

impl LiveLookup {
    /// Makes a lookup with an empty cache. Without a cluster, the queries that need one are
    /// [`LookupError::Offline`].
    pub fn new(cluster: Option<Cluster>, allow_http: bool) -> Self {
        LiveLookup {
            objects: cluster.map(Objects::new),
            web: allow_http.then(Web::default),
            registries: None,
            cache: Cache::new(cache::CAPACITY),
        }
    }

    /// Lets images be read from their registries, if `is_allowed`.
    pub fn with_registries(self, is_allowed: bool) -> Self {
        LiveLookup {
            registries: is_allowed.then(Registries::default),
            ..self
        }
    }

    fn objects(&self) -> Result<&Objects, LookupError> {
        self.objects.as_ref().ok_or(LookupError::Offline)
    }
}

impl Lookup for LiveLookup {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        match *query {
            Query::Get {
                api_version,
                resource,
                namespace,
                name,
            } => self
                .objects()?
                .get(&self.cache, api_version, resource, namespace, name),
            Query::List {
                api_version,
                resource,
                namespace,
                selector,
            } => self
                .objects()?
                .list(&self.cache, api_version, resource, namespace, selector),
            Query::Api { path, body } => {
                let cluster = &self.objects()?.cluster;
                let path = guard::safe_path(path, body.is_some())?;
                let key = body.map_or_else(|| path.clone(), |body| format!("{path} {body}"));
                self.cache
                    .get_or_fetch(&key, || api::send(cluster, &path, body))
            }
            Query::GlobalContext { name, projection } => {
                let cluster = &self.objects()?.cluster;
                self.cache.get_or_fetch(&format!("{query:?}"), || {
                    global_context::read(self, cluster, name, projection)
                })
            }
            Query::Http {
                url,
                headers,
                body,
                ca_bundle,
            } => {
                let web = self.web.as_ref().ok_or_else(|| {
                    unavailable("the policy calls a URL; pass --allow-http if you trust it")
                })?;
                self.cache.get_or_fetch(&format!("{query:?}"), || {
                    web.send(url, headers, body, ca_bundle)
                })
            }
            _ => {
                let images = Images {
                    registries: self.registries.as_ref(),
                    cache: &self.cache,
                    cluster: self,
                };
                images.answer(query)
            }
        }
    }
}

/// Returns the error that leaves a rule unchecked, because the answer is unknown.
pub fn unavailable(cause: impl ToString) -> LookupError {
    LookupError::Unavailable(cause.to_string())
}
