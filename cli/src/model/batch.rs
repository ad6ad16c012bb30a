//! The form in which every source hands over its objects.

use std::sync::Arc;

use kyverno_engine::{Arena, FieldPath, ResourceType, Value};

use super::sources::{FileOffset, Sources};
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
        /// The same as [`ManifestFile::path`].
        path: &'a str,
        file: &'a Arc<ManifestFile>,
        place: ObjectPlace,
    },
}

/// A text that objects are read from.
#[derive(Debug)]
pub struct ManifestFile {
    /// The file, or the folder that `--render` built, as the user would write it.
    pub path: String,
    pub text: Arc<Text>,
    /// Whether `--render` made the text.
    pub is_rendered: bool,
    /// What the text was generated from, if that is known.
    pub sources: Option<Arc<Sources>>,
}

impl<'a> Origin<'a> {
    /// Finds where a person would change a field of the object: in what it was generated from, or
    /// else in its own file. Returns `None` for an object of a cluster.
    pub fn locate(self, object: Value<'_>, field: &FieldPath) -> Option<FileOffset<'a>> {
        let Origin::File { file, place, .. } = self else {
            return None;
        };
        let sources = file.sources.as_deref();
        let in_source = sources.and_then(|it| it.find(&file.text, place, object, field));
        in_source.or_else(|| {
            Some(FileOffset {
                text: &file.text,
                offset: file.text.locate(place, field, None),
            })
        })
    }

    /// The file in which a person would change the object as a whole.
    pub fn file_to_edit(self, object: Value<'_>) -> Option<&'a str> {
        match self {
            Origin::File { path, file, .. } if file.sources.is_none() => Some(path),
            _ => Some(&self.locate(object, &FieldPath::default())?.text.name),
        }
    }

    /// The folder that `--render` built the object from, if it did.
    pub fn rendered_folder(self) -> Option<&'a str> {
        match self {
            Origin::File { path, file, .. } if file.is_rendered => Some(path),
            _ => None,
        }
    }
}

/// An [`Origin::File`] that outlives its batch.
#[derive(Clone, Debug)]
pub struct SavedOrigin {
    file: Arc<ManifestFile>,
    place: ObjectPlace,
}

impl SavedOrigin {
    /// Returns `None` for an object of a cluster.
    pub fn of(origin: Origin<'_>) -> Option<Self> {
        let Origin::File { file, place, .. } = origin else {
            return None;
        };
        Some(SavedOrigin {
            file: Arc::clone(file),
            place,
        })
    }

    pub fn origin(&self) -> Origin<'_> {
        Origin::File {
            path: &self.file.path,
            file: &self.file,
            place: self.place,
        }
    }

    /// Whether it takes the object itself to tell which file the object comes from.
    pub fn is_generated(&self) -> bool {
        self.file.sources.is_some()
    }

    /// What sorts objects by their file, and then by their place in it.
    pub fn sort_key(&self) -> (&str, ObjectPlace) {
        (&self.file.path, self.place)
    }
}
