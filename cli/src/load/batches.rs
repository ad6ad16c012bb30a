//! Objects from files, in batches that workers parse.

use std::ops::Range;
use std::sync::Arc;

use kyverno_engine::{Arena, Document, ResourceType, Value, yaml};

use super::{Entry, Files, Manifest, Types};
use crate::base::fault::Fault;
use crate::base::text::Text;
use crate::model::batch::{Batch, Batches, Origin, Visit};

/// About how much text goes into a batch: little enough that one file keeps every core busy.
const BATCH_BYTES: usize = 64 << 10;

/// The Kubernetes objects in files, folders, `-` and URLs.
pub fn open(files: &Files, paths: &[String], types: Arc<Types>) -> Batches {
    let files = files.clone().with_types(Arc::clone(&types));
    batches(&files, paths, Content::Objects(types))
}

/// Each document of the files as it is, for policies that judge any JSON.
pub fn open_json(files: &Files, paths: &[String]) -> Batches {
    batches(files, paths, Content::AnyJson)
}

/// What the documents of the files are taken to be.
#[derive(Clone)]
enum Content {
    /// Kubernetes objects and Lists of them.
    Objects(Arc<Types>),
    AnyJson,
}

/// A file that has been read.
struct OpenFile {
    entry: Entry,
    text: Arc<Text>,
}

/// One document, or part of one.
#[derive(Clone)]
struct Piece {
    file: Arc<OpenFile>,
    document: Range<usize>,
    list_part: Option<ListPart>,
}

/// Some items of a List that is too long for one batch, and was therefore parsed ahead.
#[derive(Clone)]
struct ListPart {
    list: Arc<Document>,
    items: Range<usize>,
}

struct FileBatch {
    files: Files,
    content: Content,
    pieces: Vec<Piece>,
}

fn batches(files: &Files, paths: &[String], content: Content) -> Batches {
    let mut pieces = pieces(files.clone(), files.manifests(paths), content.clone());
    let files = files.clone();
    Box::new(std::iter::from_fn(move || {
        let batch = FileBatch {
            files: files.clone(),
            content: content.clone(),
            pieces: take_a_batch(&mut pieces)?,
        };
        Some(Box::new(batch) as Box<dyn Batch>)
    }))
}

/// Reads each file when its turn comes, and cuts it up.
fn pieces(files: Files, entries: Vec<Entry>, content: Content) -> impl Iterator<Item = Piece> {
    let reader = files.clone();
    let documents = entries.into_iter().flat_map(move |entry| {
        let text = reader.text(&entry);
        text.map_or_else(Vec::new, |text| documents(OpenFile { entry, text }))
    });
    documents.flat_map(move |piece| {
        if matches!(content, Content::AnyJson) || piece.document.len() <= 2 * BATCH_BYTES {
            return vec![piece];
        }
        split_list(piece).unwrap_or_else(|fault| {
            files.report(fault);
            Vec::new()
        })
    })
}

fn documents(file: OpenFile) -> Vec<Piece> {
    let file = Arc::new(file);
    let pieces = yaml::documents(&file.text.content).map(|document| Piece {
        file: Arc::clone(&file),
        document,
        list_part: None,
    });
    pieces.collect()
}

/// Cuts a long List into parts of about a batch each. Any other document stays whole.
fn split_list(piece: Piece) -> Result<Vec<Piece>, Fault> {
    let text = &piece.file.text;
    let list = Document::from_yaml(&text.content[piece.document.clone()])
        .map_err(|error| Fault::at(text, piece.document.clone(), error.offset, error))?;
    let list = Arc::new(list);
    let Some(count) = piece.manifest(list.value()).items().map(<[_]>::len) else {
        return Ok(vec![piece]);
    };
    let step = count.div_ceil(piece.document.len() / BATCH_BYTES).max(1);
    let parts = (0..count).step_by(step).map(|start| Piece {
        list_part: Some(ListPart {
            list: Arc::clone(&list),
            items: start..count.min(start + step),
        }),
        ..piece.clone()
    });
    Ok(parts.collect())
}

/// Takes about [`BATCH_BYTES`] of pieces. Returns `None` when none is left.
fn take_a_batch(pieces: &mut impl Iterator<Item = Piece>) -> Option<Vec<Piece>> {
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

impl Piece {
    fn manifest<'a>(&'a self, value: Value<'a>) -> Manifest<'a> {
        Manifest::whole(value, &self.file.text, self.document.clone())
    }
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
        match Manifest::read(arena, &piece.file.text, piece.document.clone()) {
            Ok(manifest) if matches!(self.content, Content::AnyJson) => visit(manifest),
            Ok(manifest) => manifest.flatten(arena, visit),
            Err(fault) => self.files.report(fault),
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
            path: &file.text.name,
            text: &file.text,
            place: manifest.place(),
        };
        let Content::Objects(types) = &self.content else {
            return visit(arena, manifest.value, &ResourceType::default(), origin);
        };
        if let Some(object) = self.files.resource(arena, &file.entry, manifest) {
            visit(arena, object, &types.of(object), origin);
        }
    }
}
