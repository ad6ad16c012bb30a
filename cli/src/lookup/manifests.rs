//! Answers `apiCall` and global context from the manifests that are judged, in a run without a
//! cluster.

use std::sync::{Arc, OnceLock};

use kyverno_engine::{Lookup, LookupError, Need, PolicySet, Query, wildcard_matches};

use super::live::cache::{self, Cache};
use super::live::{Answer, global_context};
use super::store::{Collection, Store};
use crate::cluster::api::address::Address;
use crate::load::Files;

/// Every version of Kyverno's GlobalContextEntry.
const CONTEXT_ENTRIES: Collection<'static> = Collection {
    api_version: "",
    resource: "GlobalContextEntry",
    namespace: "",
};

/// The annotation by which a CEL policy asks that its `resource.List` calls be answered from the
/// manifests. Kyverno would give an error, so it is not the default.
const LISTS_MANIFESTS: &str = "kyverno-rs/lists-manifests";

/// Asks the stand-in files first, and then the manifests. It reads the manifests into memory only
/// when a policy first needs them.
pub struct ManifestLookup {
    stand_ins: Arc<dyn Lookup + Send>,
    /// The objects of the stand-in files, which an `apiCall` finds beside the manifests.
    stand_in_objects: Arc<Store>,
    files: Files,
    manifests: Vec<String>,
    /// The paths that the policies call, with `*` for what is known only at run time.
    called_paths: Vec<String>,
    /// The resources that policies with [`LISTS_MANIFESTS`] list, such as `pods`.
    listed_resources: Vec<String>,
    store: OnceLock<Store>,
    cache: Cache,
}

impl ManifestLookup {
    /// Makes the lookup for `policies`. `manifests` are files, folders and URLs.
    pub fn new(
        stand_ins: Arc<dyn Lookup + Send>,
        stand_in_objects: Arc<Store>,
        files: &Files,
        manifests: &[String],
        policies: &PolicySet,
    ) -> Self {
        let mut called_paths = Vec::new();
        for need in policies.rules().iter().flat_map(|rule| &rule.needs) {
            if let Need::Api { path, post: false } = need {
                called_paths.push(path.clone());
            }
        }
        ManifestLookup {
            stand_ins,
            stand_in_objects,
            files: files.clone(),
            manifests: manifests.to_vec(),
            called_paths,
            listed_resources: listed_resources(policies),
            store: OnceLock::new(),
            cache: Cache::new(cache::CAPACITY),
        }
    }

    fn store(&self) -> &Store {
        self.store.get_or_init(|| {
            let entries = self.files.object_files(&self.manifests);
            let mut objects = self.files.resources_in(&entries);
            objects.extend(self.stand_in_objects.documents().cloned());
            Store::new(objects, self.files.types())
        })
    }

    /// Whether an `apiCall` can have this path. A `configMap` entry also asks by path, but as in
    /// Kyverno it does not take a ConfigMap that is being judged for the cluster's.
    fn is_called(&self, path: &str) -> bool {
        let mut patterns = self.called_paths.iter();
        patterns.any(|pattern| wildcard_matches(pattern, path))
    }

    /// Answers a GET by path. A list of a type that no file has gets no answer, since an empty one
    /// would be a guess.
    fn get_path(&self, path: &str) -> Answer {
        let address = Address::of(path);
        let target = address.target.ok_or(LookupError::Offline)?;
        let api_version = target.api_version();
        let has_type = self.store().has_type(Collection::at(&target, &api_version));
        match self.store().answer_path(&address) {
            Some(Ok(found)) if has_type => Ok(found),
            Some(Err(LookupError::NotFound(message))) => {
                if !self
                    .files
                    .compat()
                    .api_calls_take_manifests_for_the_cluster()
                {
                    return Err(LookupError::Offline);
                }
                if !has_type {
                    self.notice_of_absent(&address.resource());
                }
                Err(LookupError::NotFound(message))
            }
            Some(Err(error)) => Err(error),
            Some(Ok(_)) | None => Err(LookupError::Offline),
        }
    }

    fn global_context(&self, name: &str, projection: &str) -> Answer {
        let entry = self.store().get(CONTEXT_ENTRIES, name);
        let entry = entry.ok_or(LookupError::Offline)?;
        global_context::data_of(&EntrySource(self), entry.value(), projection)
    }

    fn notice_of_absent(&self, resource: &str) {
        self.files.coverage.notice(format!(
            "a policy looks up {resource}, and the files have none; add them with --context-file, or use --cluster"
        ));
    }
}

fn listed_resources(policies: &PolicySet) -> Vec<String> {
    let mut resources = Vec::new();
    for rule in policies.rules() {
        let annotation = ["metadata", "annotations", LISTS_MANIFESTS];
        if rule.policy.document().str_at(&annotation) != "true" {
            continue;
        }
        for need in &rule.needs {
            if let Need::Objects { resource, .. } = need {
                resources.push(resource.clone());
            }
        }
    }
    resources
}

impl Lookup for ManifestLookup {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        let answer = self.stand_ins.fetch(query);
        if !matches!(answer, Err(LookupError::Offline)) {
            return answer;
        }
        match *query {
            Query::Api { path, body: None } if self.is_called(path) => self
                .cache
                .get_or_fetch(&format!("path {path}"), || self.get_path(path)),
            Query::GlobalContext { name, projection } => {
                let key = format!("context {name} {projection}");
                self.cache
                    .get_or_fetch(&key, || self.global_context(name, projection))
            }
            Query::List {
                api_version,
                resource,
                namespace,
                selector,
            } if self
                .listed_resources
                .iter()
                .any(|listed| listed == resource) =>
            {
                let collection = Collection {
                    api_version,
                    resource,
                    namespace,
                };
                let key = format!("list {api_version} {resource} {namespace} {selector}");
                self.cache
                    .get_or_fetch(&key, || self.store().list(collection, selector, ""))
            }
            _ => answer,
        }
    }
}

/// Answers the queries that fill a GlobalContextEntry. Unlike a policy's own, they may list the
/// manifests.
struct EntrySource<'a>(&'a ManifestLookup);

impl Lookup for EntrySource<'_> {
    fn fetch(&self, query: &Query<'_>) -> Answer {
        let EntrySource(lookup) = self;
        match *query {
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
                if !lookup.store().has_type(collection) {
                    lookup.notice_of_absent(resource);
                }
                lookup.store().list(collection, selector, "")
            }
            Query::Api { path, body: None } => lookup.get_path(path),
            _ => lookup.fetch(query),
        }
    }
}
