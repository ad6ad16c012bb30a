//! Cutting files into pieces that can be parsed on different cores.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use kyverno_engine::{Arena, Document, Value, yaml};

use super::emptiness::EmptinessCheck;
use super::repository::Role;
use super::{Entry, Files, Manifest};
use crate::base::fault::Fault;
use crate::model::batch::ManifestFile;

/// About how much text goes into a batch: little enough that one file keeps every core busy.
pub const BATCH_BYTES: usize = 64 << 10;

/// What the documents of the files are taken to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    /// Kubernetes objects and Lists of them.
    Objects,
    AnyJson,
}

/// A file that has been read.
pub struct OpenFile {
    pub entry: Entry,
    pub manifests: Arc<ManifestFile>,
}

/// One document, or part of one.
#[derive(Clone)]
pub struct Piece {
    pub file: Arc<OpenFile>,
    pub document: Range<usize>,
    pub list_part: Option<ListPart>,
}

/// Some items of a List that is too long for one batch, and was therefore parsed ahead.
#[derive(Clone)]
pub struct ListPart {
    pub list: Arc<Document>,
    pub items: Range<usize>,
}

/// The pieces of some files, in order. Each file is read when its turn comes.
pub struct Pieces {
    files: Files,
    content: Content,
    entries: std::vec::IntoIter<Entry>,
    /// What is left of the current file.
    waiting: VecDeque<Piece>,
    /// `None` once it has reported.
    emptiness: Option<EmptinessCheck>,
}

impl Piece {
    /// The piece's document, which has been parsed into `value`.
    pub fn manifest<'a>(&'a self, value: Value<'a>) -> Manifest<'a> {
        Manifest::whole(value, &self.file.manifests.text, self.document.clone())
    }

    /// Parses the piece's document as a Kubernetes object or a List.
    pub fn read_objects<'a>(&'a self, arena: &'a Arena) -> Result<Manifest<'a>, Fault> {
        Manifest::read_objects(arena, &self.file.manifests.text, self.document.clone())
    }
}

impl Pieces {
    /// The pieces of the files, folders, `-` and URLs that the arguments name.
    pub fn new(files: &Files, arguments: &[String], content: Content) -> Self {
        let entries = match content {
            Content::Objects => files.object_files(arguments),
            Content::AnyJson => files.manifests(arguments),
        };
        Pieces {
            files: files.clone(),
            content,
            entries: entries.into_iter(),
            waiting: VecDeque::new(),
            emptiness: Some(EmptinessCheck::new(files, arguments)),
        }
    }

    /// Reads a file, and queues its documents.
    fn open(&mut self, entry: Entry) {
        let Some(manifests) = self.read(&entry).map(Arc::new) else {
            return;
        };
        let is_expected_to_have_objects = matches!(entry.role, Role::Plain | Role::Rendered(_));
        let file = Arc::new(OpenFile { entry, manifests });
        let documents = yaml::documents(&file.manifests.text.content);
        self.waiting.extend(documents.map(|document| Piece {
            file: Arc::clone(&file),
            document,
            list_part: None,
        }));
        if let Some(emptiness) = &mut self.emptiness
            && self.waiting.is_empty()
            && is_expected_to_have_objects
        {
            emptiness.note_empty_file(&file.manifests.path);
        }
    }

    fn read(&self, entry: &Entry) -> Option<ManifestFile> {
        let text = self.files.text(entry)?;
        if let Role::Rendered(rendered) = &entry.role {
            return Some(ManifestFile {
                path: self.files.folder_name(&entry.path),
                text,
                is_rendered: true,
                sources: Some(Arc::clone(&rendered.sources)),
            });
        }
        let sources = self
            .files
            .helm_sources(&text, self.files.is_pipe(&entry.path));
        Some(ManifestFile {
            path: text.name.clone(),
            text,
            is_rendered: false,
            sources: sources.map(Arc::new),
        })
    }

    /// Parses a piece ahead to see whether it has an object, as long as none has been found.
    fn look_for_object(&mut self, piece: &Piece) {
        let Some(emptiness) = self.emptiness.as_mut().filter(|it| !it.has_found()) else {
            return;
        };
        if self.content == Content::AnyJson || piece.document.len() > 2 * BATCH_BYTES {
            return emptiness.note_found();
        }
        let arena = Arena::new();
        match piece.read_objects(&arena) {
            Ok(document) => emptiness.look_in(&arena, &piece.file.entry, &document),
            Err(_) if piece.file.entry.may_be_no_yaml(&piece.file.manifests.text) => {}
            Err(_) => emptiness.note_found(),
        }
    }
}

impl Iterator for Pieces {
    type Item = Piece;

    fn next(&mut self) -> Option<Piece> {
        loop {
            let Some(piece) = self.waiting.pop_front() else {
                match self.entries.next() {
                    Some(entry) => self.open(entry),
                    None => break,
                }
                continue;
            };
            self.look_for_object(&piece);
            let is_short = piece.document.len() <= 2 * BATCH_BYTES;
            if is_short || piece.list_part.is_some() || self.content == Content::AnyJson {
                return Some(piece);
            }
            match split_list(&piece) {
                Ok(None) => return Some(piece),
                Ok(Some(parts)) => {
                    for part in parts.into_iter().rev() {
                        self.waiting.push_front(part);
                    }
                }
                Err(fault) => {
                    let OpenFile { entry, manifests } = &*piece.file;
                    self.files.report_in(entry, &manifests.text, fault);
                }
            }
        }
        self.emptiness.take()?.report(&self.files);
        None
    }
}

/// Cuts a long List into parts of about a batch each. Returns `None` for any other document.
fn split_list(piece: &Piece) -> Result<Option<Vec<Piece>>, Fault> {
    let text = &piece.file.manifests.text;
    let source = &text.content[piece.document.clone()];
    let list = Document::build(|arena| yaml::read_manifest(arena, arena.str(source)))
        .map_err(|error| Fault::at(text, piece.document.clone(), error.offset, error))?;
    let list = Arc::new(list);
    let Some(count) = piece.manifest(list.value()).items().map(<[_]>::len) else {
        return Ok(None);
    };
    let step = count.div_ceil(source.len() / BATCH_BYTES).max(1);
    let parts = (0..count).step_by(step).map(|start| Piece {
        list_part: Some(ListPart {
            list: Arc::clone(&list),
            items: start..count.min(start + step),
        }),
        ..piece.clone()
    });
    Ok(Some(parts.collect()))
}
