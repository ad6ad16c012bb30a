//! Answers lookups from the files that stand in for a cluster, such as `--context-file`.

use std::sync::Arc;

use kyverno_engine::{Document, Lookup, LookupError, Query};

use super::live::Answer;
use super::store::{Collection, Store};
use crate::cluster::api::address::Address;
use crate::model::coverage::Coverage;

/// Asks the files first, and then another lookup.
pub struct OfflineLookup {
    pub store: Arc<Store>,
    /// Whether the files stand for a whole cluster, so that any other object does not exist.
    pub is_whole_cluster: bool,
    /// What registries would say of images. Each document names its own under `image`.
    pub images: Vec<Arc<Document>>,
    pub fallback: Arc<dyn Lookup + Send>,
    pub coverage: Coverage,
}

impl Lookup for OfflineLookup {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        let from_files = match *query {
            Query::Get {
                api_version,
                resource,
                namespace,
                name,
            } => {
                let collection = Collection {
                    api_version,
                    resource,
                    namespace,
                };
                return self.get(query, collection, name);
            }
            Query::List {
                api_version,
                resource,
                namespace,
                selector,
            } => {
                let collection = Collection {
                    api_version,
                    resource,
                    namespace,
                };
                self.list(collection, selector)
            }
            Query::Api { path, body: None } => self.by_path(&Address::of(path)),
            Query::Image { reference } | Query::ImageWithAccess { reference, .. } => {
                self.image(reference).map(Ok)
            }
            Query::ImageDigest {
                reference,
                running: Some(running),
                ..
            } => {
                let resolved = self.fallback.fetch(query)?;
                self.notice_of_moved_tag(reference, running, &resolved);
                return Ok(resolved);
            }
            _ => None,
        };
        from_files.unwrap_or_else(|| self.fallback.fetch(query))
    }
}

impl OfflineLookup {
    /// Finds one object in the files, or else asks the fallback.
    fn get(&self, query: &Query<'_>, collection: Collection<'_>, name: &str) -> Answer {
        if let Some(found) = self.store.get(collection, name) {
            return Ok(found);
        }
        match self.fallback.fetch(query) {
            Err(LookupError::Offline) if *query == Query::namespace(name) => {
                self.coverage.notice(
                    "a policy reads a namespace's labels, which count as none unless --values-file gives them",
                );
                Err(LookupError::Offline)
            }
            Err(LookupError::Offline) if self.is_whole_cluster => {
                Err(self.store.not_found(collection, name))
            }
            answer => answer,
        }
    }

    /// Lists objects, if the files speak for their type.
    fn list(&self, collection: Collection<'_>, selector: &str) -> Option<Answer> {
        let is_known = self.is_whole_cluster || self.store.has_type(collection);
        is_known.then(|| self.store.list(collection, selector, ""))
    }

    /// Answers a GET by path, if the files are a whole cluster or hold the ConfigMap that it names.
    /// A `configMap` context entry asks by path.
    fn by_path(&self, address: &Address<'_>) -> Option<Answer> {
        if self.is_whole_cluster {
            return self.store.answer_path(address);
        }
        let target = address.target?;
        if target.plural != "configmaps" || target.name.is_none() {
            return None;
        }
        self.store.answer_path(address).filter(Result::is_ok)
    }

    /// Gives a notice if a Pod runs neither what its tag names, nor one platform of that. It is
    /// given here so that a snapshot has it too.
    fn notice_of_moved_tag(&self, reference: &str, running: &str, resolved: &Document) {
        let top = resolved.value();
        let platforms = top.at(&["manifest", "manifests"]).items();
        let mut current = platforms.iter().chain([&top]);
        if !current.any(|manifest| manifest.str_at(&["digest"]) == running) {
            self.coverage.notice(format!(
                "a Pod runs {running} as {reference}, but the tag now names {}, which is what was checked",
                top.str_at(&["digest"])
            ));
        }
    }

    fn image(&self, reference: &str) -> Option<Arc<Document>> {
        let mut images = self.images.iter();
        let found = images.find(|image| image.value().str_at(&["image"]) == reference);
        found.cloned()
    }
}
