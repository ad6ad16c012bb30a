//! From a field of a document to its line and column in a file.
//!
//! A file may have thousands of faults or violations. What is learned about it is kept, so that
//! placing them all takes time in proportion to the file's length.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock, PoisonError};

use kyverno_engine::yaml::{self, Outline};
use kyverno_engine::{FieldPath, Step};
use rustc_hash::FxHashMap;

use super::text::Text;

/// How many bytes lie between two remembered positions.
const CHECKPOINT_BYTES: usize = 1024;

/// A line and a column. Both count from 1, and the column counts characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// Where an object stands in a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectPlace {
    /// Where its document starts, in bytes.
    pub document: usize,
    /// Which item it is, if the document is a List.
    pub item: Option<usize>,
}

/// What has been learned about one text. Each part is made when it is first needed.
#[derive(Debug)]
pub(super) struct TextIndex {
    /// Tells this text from every other.
    id: u64,
    /// The position of every [`CHECKPOINT_BYTES`]th byte.
    checkpoints: OnceLock<Vec<Position>>,
    /// The items of each List, by the start of its document. There are none if they cannot be read
    /// one by one.
    list_items: Mutex<FxHashMap<usize, Vec<Range<usize>>>>,
    /// Whether each document with a fault may hold a Secret, by its range.
    pub(super) secret_documents: Mutex<FxHashMap<Range<usize>, bool>>,
}

/// The outline that a thread made last. A thread deals with one object at a time, so one is enough.
struct LastOutline {
    text_id: u64,
    start: usize,
    outline: Outline,
}

thread_local! {
    static LAST_OUTLINE: RefCell<Option<LastOutline>> = const { RefCell::new(None) };
}

impl Position {
    const START: Position = Position { line: 1, column: 1 };

    /// The position that follows `bytes`, which may start or end within a character.
    fn after(self, bytes: &[u8]) -> Self {
        match memchr::memrchr(b'\n', bytes) {
            None => Position {
                column: self.column + count_characters(bytes),
                ..self
            },
            Some(last_break) => Position {
                line: self.line + memchr::memchr_iter(b'\n', bytes).count(),
                column: 1 + count_characters(&bytes[last_break + 1..]),
            },
        }
    }
}

/// Counts the characters that start in `bytes`. In UTF-8, only their later bytes are `10xxxxxx`.
fn count_characters(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte >> 6 != 0b10).count()
}

impl TextIndex {
    pub(super) fn new() -> Self {
        static TEXTS_MADE: AtomicU64 = AtomicU64::new(0);
        TextIndex {
            id: TEXTS_MADE.fetch_add(1, Ordering::Relaxed),
            checkpoints: OnceLock::new(),
            list_items: Mutex::default(),
            secret_documents: Mutex::default(),
        }
    }
}

impl Text {
    /// The line and column of the character at a byte offset.
    pub fn position(&self, offset: usize) -> Position {
        let bytes = self.content.as_bytes();
        let offset = self.content.floor_char_boundary(offset);
        let checkpoints = self.index.checkpoints.get_or_init(|| checkpoints(bytes));
        let nearest = offset / CHECKPOINT_BYTES;
        checkpoints[nearest].after(&bytes[nearest * CHECKPOINT_BYTES..offset])
    }

    /// The byte offset of an object's field, or else of its nearest ancestor. `within` asks for a
    /// byte of the field's string instead.
    pub fn locate(&self, object: ObjectPlace, path: &FieldPath, within: Option<usize>) -> usize {
        let document = object.document..self.content.len();
        let Some(index) = object.item else {
            return self.locate_in(document, 0, path, within);
        };
        if let Some(item) = self.list_item(object.document, index) {
            // Read by itself, the first key of a block map has to line up with the others.
            let is_flow = self.content[item.clone()].starts_with('{');
            let indent = if is_flow {
                0
            } else {
                self.position(item.start).column - 1
            };
            return self.locate_in(item, indent, path, within);
        }
        let mut steps = vec![Step::Key("items".into()), Step::Index(index)];
        steps.extend_from_slice(&path.0);
        self.locate_in(document, 0, &FieldPath(steps), within)
    }

    /// Finds a field in the first document of `part`, read as if `indent` spaces came before it.
    fn locate_in(
        &self,
        part: Range<usize>,
        indent: usize,
        path: &FieldPath,
        within: Option<usize>,
    ) -> usize {
        let start = part.start;
        let mut source = self.content.get(part).unwrap_or_default();
        let indented;
        if indent > 0 {
            indented = " ".repeat(indent) + source;
            source = &indented;
        }
        let offset = match within {
            Some(_) => yaml::locate(source, path, within),
            None => self.locate_by_outline(start, source, path),
        };
        start + offset.saturating_sub(indent)
    }

    fn locate_by_outline(&self, start: usize, source: &str, path: &FieldPath) -> usize {
        let text_id = self.index.id;
        LAST_OUTLINE.with_borrow_mut(|last| {
            last.take_if(|last| last.text_id != text_id || last.start != start);
            let last = last.get_or_insert_with(|| LastOutline {
                text_id,
                start,
                outline: Outline::new(source),
            });
            last.outline.locate(path)
        })
    }

    /// The bytes of one item of the List that starts at `document`.
    fn list_item(&self, document: usize, index: usize) -> Option<Range<usize>> {
        let list = self.content.get(document..)?;
        let lists = &self.index.list_items;
        let mut lists = lists.lock().unwrap_or_else(PoisonError::into_inner);
        let items = lists
            .entry(document)
            .or_insert_with(|| yaml::list_items(list).unwrap_or_default());
        let item = items.get(index)?;
        Some(document + item.start..document + item.end)
    }
}

fn checkpoints(bytes: &[u8]) -> Vec<Position> {
    let mut position = Position::START;
    let mut checkpoints = vec![position];
    for chunk in bytes.chunks(CHECKPOINT_BYTES) {
        position = position.after(chunk);
        checkpoints.push(position);
    }
    checkpoints
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_has_its_line_and_column() {
        let content = format!("a\n{}\n\n{}", "é€x".repeat(900), "ab\n".repeat(700));
        let text = Text::new("file", content);
        let mut expected = Position::START;
        for (offset, character) in text.content.char_indices() {
            assert_eq!(text.position(offset), expected);
            expected.column += 1;
            if character == '\n' {
                expected.line += 1;
                expected.column = 1;
            }
        }
        assert_eq!(text.position(usize::MAX), expected);
    }
}
