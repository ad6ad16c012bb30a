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
    batches(files, paths, Some(types))
}

/// Each document of the files as it is, for policies that judge any JSON.
pub fn open_json(files: &Files, paths: &[String]) -> Batches {
    batches(files, paths, None)
}

fn batches(files: &Files, paths: &[String], types: Option<Arc<Types>>) -> Batches {
    let (reader, files, splits_lists) = (files.clone(), files.clone(), types.is_some());
    let entries = files.manifests(paths).into_iter();
    let mut pieces = entries.flat_map(move |entry| cut(&reader, entry, splits_lists));
    Box::new(std::iter::from_fn(move || {
        let (mut batch, mut bytes) = (
            FileBatch {
                files: files.clone(),
                types: types.clone(),
                pieces: Vec::new(),
            },
            0,
        );
        while bytes < BATCH_BYTES
            && let Some(piece) = pieces.next()
        {
            bytes += if piece.list.is_some() {
                BATCH_BYTES
            } else {
                piece.document.len()
            };
            batch.pieces.push(piece);
        }
        (!batch.pieces.is_empty()).then(|| Box::new(batch) as Box<dyn Batch>)
    }))
}

/// One document, or part of one.
#[derive(Clone)]
struct Piece {
    file: Arc<(Entry, Arc<Text>)>,
    document: Range<usize>,
    /// A document that is too long for one batch is parsed ahead. If it is a List, these are some of its items.
    list: Option<(Arc<Document>, Range<usize>)>,
}

fn cut(files: &Files, entry: Entry, splits_lists: bool) -> impl Iterator<Item = Piece> + use<> {
    let (files, file) = (
        files.clone(),
        files.text(&entry).map(|text| Arc::new((entry, text))),
    );
    let whole = file.iter().flat_map(|file| {
        yaml::documents(&file.1.content).map(|document| Piece {
            file: Arc::clone(file),
            document,
            list: None,
        })
    });
    whole
        .collect::<Vec<_>>()
        .into_iter()
        .flat_map(move |piece| {
            if splits_lists && piece.document.len() > 2 * BATCH_BYTES {
                split_list(piece)
                    .map_err(|fault| files.report(fault))
                    .unwrap_or_default()
            } else {
                vec![piece]
            }
        })
}

fn split_list(piece: Piece) -> Result<Vec<Piece>, Fault> {
    let (text, document) = (&piece.file.1, piece.document.clone());
    let parsed = Document::from_yaml(&text.content[document.clone()]);
    let list =
        Arc::new(parsed.map_err(|error| Fault::at(text, document.clone(), error.offset, error))?);
    let Some(count) = piece.manifest(list.value()).items().map(<[_]>::len) else {
        return Ok(vec![piece]);
    };
    let step = count.div_ceil(document.len() / BATCH_BYTES).max(1);
    let parts = (0..count)
        .step_by(step)
        .map(|start| start..count.min(start + step));
    Ok(parts
        .map(|part| Piece {
            list: Some((Arc::clone(&list), part)),
            ..piece.clone()
        })
        .collect())
}

impl Piece {
    fn manifest<'a>(&'a self, value: Value<'a>) -> Manifest<'a> {
        Manifest {
            value,
            text: &self.file.1,
            document: self.document.clone(),
            item: None,
        }
    }
}

struct FileBatch {
    files: Files,
    /// `None` when the documents are any JSON.
    types: Option<Arc<Types>>,
    pieces: Vec<Piece>,
}

impl Batch for FileBatch {
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>) {
        // The items of a List outlive each one's turn, so documents have an arena of their own.
        let mut documents = Arena::new();
        for piece in &self.pieces {
            documents.reset();
            let (entry, text) = &*piece.file;
            let mut judge = |manifest: Manifest<'_>| {
                arena.reset();
                self.visit_one(arena, entry, &manifest, visit);
            };
            if let Some((list, part)) = &piece.list {
                piece
                    .manifest(list.value())
                    .flatten_part(&documents, part.clone(), &mut judge);
                continue;
            }
            match Manifest::read(&documents, text, piece.document.clone()) {
                Ok(manifest) if self.types.is_none() => judge(manifest),
                Ok(manifest) => manifest.flatten(&documents, &mut judge),
                Err(fault) => self.files.report(fault),
            }
        }
    }
}

impl FileBatch {
    fn visit_one<'a>(
        &self,
        arena: &'a Arena,
        entry: &Entry,
        manifest: &Manifest<'a>,
        visit: &mut Visit<'_>,
    ) {
        let Manifest {
            text,
            document,
            item,
            ..
        } = manifest;
        let origin = Origin::File {
            path: &text.name,
            text: &text.content,
            document: document.start,
            item: *item,
        };
        let Some(types) = &self.types else {
            return visit(arena, manifest.value, &ResourceType::default(), origin);
        };
        if let Some(object) = self.files.resource(arena, entry, manifest) {
            visit(arena, object, &types.of(object), origin);
        }
    }
}
