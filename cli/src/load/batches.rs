//! Objects from files, in batches that workers parse.

use std::sync::Arc;

use kyverno_engine::{Arena, ResourceType};

use super::pieces::{BATCH_BYTES, Content, ListPart, OpenFile, Piece, Pieces};
use super::{Files, Manifest, Types};
use crate::model::batch::{Batch, Batches, Origin, Visit};

/// The Kubernetes objects in files, folders, `-` and URLs. To find none is a gap.
pub fn open(files: &Files, paths: &[String], types: Arc<Types>) -> Batches {
    let files = &files.clone().with_types(Arc::clone(&types));
    batches(
        files,
        Pieces::new(files, paths, Content::Objects),
        Some(types),
    )
}

/// Each document of the files as it is, for policies that judge any JSON.
pub fn open_json(files: &Files, paths: &[String]) -> Batches {
    batches(files, Pieces::new(files, paths, Content::AnyJson), None)
}

struct FileBatch {
    files: Files,
    /// The types of Kubernetes objects. `None` when the documents are any JSON.
    types: Option<Arc<Types>>,
    pieces: Vec<Piece>,
}

fn batches(files: &Files, mut pieces: Pieces, types: Option<Arc<Types>>) -> Batches {
    let files = files.clone();
    Box::new(std::iter::from_fn(move || {
        let batch = FileBatch {
            files: files.clone(),
            types: types.clone(),
            pieces: take_a_batch(&mut pieces)?,
        };
        Some(Box::new(batch) as Box<dyn Batch>)
    }))
}

/// Takes about [`BATCH_BYTES`] of pieces. Returns `None` when none is left.
fn take_a_batch(pieces: &mut Pieces) -> Option<Vec<Piece>> {
    let mut taken = Vec::new();
    let mut bytes = 0;
    while bytes < BATCH_BYTES
        && let Some(piece) = pieces.next()
    {
        // A part of a List has the length of the whole, and so fills the batch.
        bytes += piece.document.len();
        taken.push(piece);
    }
    (!taken.is_empty()).then_some(taken)
}

impl Batch for FileBatch {
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>) {
        // The items of a List outlive each one's turn, so documents have an arena of their own.
        let mut documents = Arena::new();
        for piece in &self.pieces {
            documents.reset();
            self.each_manifest(&documents, piece, &mut |manifest| {
                arena.reset();
                self.visit_one(arena, &piece.file, &manifest, visit);
            });
        }
    }
}

impl FileBatch {
    fn each_manifest<'a>(
        &self,
        arena: &'a Arena,
        piece: &'a Piece,
        visit: &mut dyn FnMut(Manifest<'a>),
    ) {
        if let Some(ListPart { list, items }) = &piece.list_part {
            let list = piece.manifest(list.value());
            return list.flatten_part(arena, items.clone(), visit);
        }
        let text = &piece.file.manifests.text;
        let visited = match self.types {
            Some(_) => piece.read_objects(arena).map(|it| it.flatten(arena, visit)),
            None => Manifest::read(arena, text, piece.document.clone()).map(visit),
        };
        if let Err(fault) = visited {
            self.files.report_in(&piece.file.entry, text, fault);
        }
    }

    fn visit_one<'a>(
        &self,
        arena: &'a Arena,
        file: &OpenFile,
        manifest: &Manifest<'a>,
        visit: &mut Visit<'_>,
    ) {
        let origin = Origin::File {
            path: &file.manifests.path,
            file: &file.manifests,
            place: manifest.place(),
        };
        let Some(types) = &self.types else {
            return visit(arena, manifest.value, &ResourceType::default(), origin);
        };
        if let Some(object) = self.files.resource(arena, &file.entry, manifest) {
            visit(arena, object, &types.of(object), origin);
        }
    }
}
