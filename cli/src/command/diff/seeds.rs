//! Chooses the objects that `--vary` starts from, in bounded memory.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash, Hasher};
use std::mem;
use std::sync::{Mutex, PoisonError};

use kyverno_engine::{Document, ResourceType};
use rustc_hash::FxBuildHasher;

use crate::compare::Seed;
use crate::model::finding::Judged;

/// How many different combinations of results are kept for each type of object.
const COMBINATIONS_PER_TYPE: usize = 32;
/// How many objects are kept of each combination.
const OBJECTS_PER_COMBINATION: usize = 8;

/// Objects by a hash of their names.
type Sample = BTreeMap<u64, Document>;

/// A sample of a scan's objects, with some of each combination of results, however rare it is.
///
/// Those with the lowest hashes stay, so the sample does not depend on the order of arrival.
#[derive(Default)]
pub struct Seeds(Mutex<BTreeMap<ResourceType, BTreeMap<u64, Sample>>>);

impl Seeds {
    /// Keeps the object if there is room for it, or if it displaces another.
    pub fn offer(&self, judged: &Judged<'_>) {
        if judged.resource.kind.is_empty() {
            return;
        }
        let mut results = FxBuildHasher.build_hasher();
        for finding in judged.findings {
            (finding.rule.index, finding.grade).hash(&mut results);
        }
        let name = FxBuildHasher.hash_one(judged.path());

        let mut by_type = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let combinations = by_type.entry(judged.resource_type.clone()).or_default();
        let sample = combinations.entry(results.finish()).or_default();
        let is_kept =
            sample.len() < OBJECTS_PER_COMBINATION || sample.keys().any(|other| name < *other);
        if is_kept {
            sample.insert(name, Document::new(judged.object));
        }
        if sample.len() > OBJECTS_PER_COMBINATION {
            sample.pop_last();
        }
        if combinations.len() > COMBINATIONS_PER_TYPE {
            combinations.pop_last();
        }
    }

    /// Returns the objects that were kept, and forgets them.
    pub fn take(&self) -> Vec<Seed> {
        let by_type = mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        let mut seeds = Vec::new();
        for (resource_type, combinations) in by_type {
            for object in combinations.into_values().flat_map(Sample::into_values) {
                seeds.push(Seed {
                    object,
                    resource_type: resource_type.clone(),
                });
            }
        }
        seeds
    }
}
