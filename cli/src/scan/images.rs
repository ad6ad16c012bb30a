//! Tells the objects that bring new images from those that repeat earlier ones.

use std::hash::{Hash, Hasher};

use kyverno_engine::Value;
use rustc_hash::{FxHashSet, FxHasher};

/// The combinations of images that one worker has met. It only decides in which order objects are
/// judged, so a wrong answer costs time and changes no result.
#[derive(Default)]
pub struct SeenImages(FxHashSet<u64>);

impl SeenImages {
    /// Notes the images of `object`, and returns whether an earlier object had the same.
    pub fn repeats(&mut self, object: Value<'_>) -> bool {
        let mut hasher = FxHasher::default();
        hash_images(object.at(&["spec"]), &mut hasher);
        !self.0.insert(hasher.finish())
    }
}

/// Adds every field that is called `image` to the hash.
fn hash_images(value: Value<'_>, hasher: &mut FxHasher) {
    if let Some(image) = value.at(&["image"]).as_str() {
        image.hash(hasher);
    }
    let fields = value.entries().iter().map(|(_, field)| field);
    for child in fields.chain(value.items()) {
        hash_images(*child, hasher);
    }
}
