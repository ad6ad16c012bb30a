//! The files that a generated manifest was made from, which are the ones that a person would edit.

mod helm;
mod kustomize;

use kyverno_engine::{FieldPath, Value};

use crate::base::position::ObjectPlace;
use crate::base::text::Text;
pub use helm::{HelmTemplates, Template, source_comments};
pub use kustomize::{KustomizeFiles, SourceObject};

/// What the objects of one text were generated from.
#[derive(Debug)]
pub enum Sources {
    Helm(HelmTemplates),
    Kustomize(KustomizeFiles),
}

/// A byte of a file.
#[derive(Clone, Copy)]
pub struct FileOffset<'a> {
    pub text: &'a Text,
    pub offset: usize,
}

impl Sources {
    /// Finds what a field of a generated object comes from. The object stands at `place` in
    /// `generated`. Returns `None` if its source is unknown.
    pub fn find(
        &self,
        generated: &Text,
        place: ObjectPlace,
        object: Value<'_>,
        field: &FieldPath,
    ) -> Option<FileOffset<'_>> {
        match self {
            Sources::Helm(templates) => {
                let kind = object.str_at(&["kind"]);
                let above = generated.content.get(..place.document)?;
                Some(templates.of_document(above, kind)?.find(kind, field))
            }
            Sources::Kustomize(files) => Some(files.find(object, field)),
        }
    }
}
