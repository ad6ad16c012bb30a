//! The form in which every source hands over its objects.

use std::sync::Arc;

use kyverno_engine::{Arena, ResourceType, Value};

use crate::base::position::ObjectPlace;
use crate::base::text::Text;

/// A source of objects: batches in a fixed order. It does its own bounded read-ahead, and tells
/// [`Coverage`](crate::model::coverage::Coverage) what it could not read. `next` may block.
pub type Batches = Box<dyn Iterator<Item = Box<dyn Batch>> + Send>;

/// Objects that are not parsed yet, such as one page of a list. One worker takes a whole batch.
pub trait Batch: Send {
    /// Parses each object into `arena`, completes its `apiVersion` and `kind`, and visits it if the
    /// filters select it. The arena is reset between objects.
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>);
}

/// The function that a [`Batch`] calls for each of its objects.
pub type Visit<'v> = dyn for<'a> FnMut(&'a Arena, Value<'a>, &'a ResourceType, Origin<'a>) + 'v;

/// Where one object was found.
#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    Cluster,
    File {
        /// The file, as the user would write it.
        path: &'a str,
        /// The text that the object was read from.
        text: &'a Arc<Text>,
        place: ObjectPlace,
    },
}

/// An [`Origin::File`] that outlives its batch.
#[derive(Clone, Debug)]
pub struct SavedOrigin {
    text: Arc<Text>,
    place: ObjectPlace,
}

impl SavedOrigin {
    /// Returns `None` for an object of a cluster.
    pub fn of(origin: Origin<'_>) -> Option<Self> {
        let Origin::File { text, place, .. } = origin else {
            return None;
        };
        Some(SavedOrigin {
            text: Arc::clone(text),
            place,
        })
    }

    pub fn origin(&self) -> Origin<'_> {
        Origin::File {
            path: &self.text.name,
            text: &self.text,
            place: self.place,
        }
    }

    /// What sorts objects by their file, and then by their place in it.
    pub fn sort_key(&self) -> (&str, ObjectPlace) {
        (&self.text.name, self.place)
    }
}
