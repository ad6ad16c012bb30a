//! The memory that values live in: an [`Arena`] for one piece of work, or a [`Document`] of their own.

use std::any::Any;
use std::cell::RefCell;
use std::convert::Infallible;
use std::fmt::{self, Write};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::{Arc, OnceLock};

use bumpalo::Bump;
use self_cell::{MutBorrow, self_cell};

use super::memo::{Memo, SHARED_DOCUMENT_BYTES, SHARED_LIST_ITEMS, SharedList};
use super::{Map, Trace, Value};

/// Among how many of the latest shared documents a value is looked for.
const SEARCHED_DOCUMENTS: usize = 32;

/// Memory for the values of one piece of work, freed all at once.
#[derive(Default)]
pub struct Arena {
    bump: Bump,
    kept: elsa::FrozenVec<Box<dyn Any + Send>>,
    /// The held documents that are large enough for results about them to be remembered.
    shared: elsa::FrozenVec<Arc<Document>>,
    /// The trace in progress, if one was started.
    trace: RefCell<Option<Box<Trace>>>,
}

impl Arena {
    /// An empty arena. It allocates on first use.
    pub fn new() -> Self {
        Self::default()
    }

    /// Frees every value, and keeps the memory for the next ones.
    pub fn reset(&mut self) {
        self.bump.reset();
        self.kept.as_mut().clear();
        self.shared.as_mut().clear();
        *self.trace.get_mut() = None;
    }

    /// Begins to record what the expressions that are evaluated in this arena do. It slows them.
    pub fn start_trace(&self) {
        self.trace.replace(Some(Box::default()));
    }

    /// Ends the recording, and returns it. It is empty if none was started.
    pub fn finish_trace(&self) -> Trace {
        self.trace.take().map(|trace| *trace).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn is_tracing(&self) -> bool {
        self.trace.borrow().is_some()
    }

    /// Calls `record` with the trace in progress, if there is one. It must evaluate nothing.
    #[inline]
    pub(crate) fn trace<T>(&self, record: impl FnOnce(&mut Trace) -> T) -> Option<T> {
        self.trace.borrow_mut().as_deref_mut().map(record)
    }

    /// A copy of `text` that lives as long as the arena.
    #[inline]
    pub fn str(&self, text: &str) -> &str {
        self.bump.alloc_str(text)
    }

    /// A list of `items`.
    #[inline]
    pub fn list<'a>(&'a self, items: &[Value<'a>]) -> Value<'a> {
        Value::List(self.slice(items))
    }

    /// A map of `entries`. Of two equal keys, the later one's value stands.
    #[inline]
    pub fn map<'a>(&'a self, entries: &[(&'a str, Value<'a>)]) -> Value<'a> {
        Value::Map(Map::new(self, entries))
    }

    /// Returns a copy of `target` that has `value` at the end of `keys`. Missing maps are made on
    /// the way.
    pub fn with<'a>(&'a self, target: Value<'a>, keys: &[&'a str], value: Value<'a>) -> Value<'a> {
        let Some((key, rest)) = keys.split_first() else {
            return value;
        };
        let child = self.with(target.get(key).unwrap_or_default(), rest, value);
        let mut entries =
            bumpalo::collections::Vec::with_capacity_in(target.entries().len() + 1, &self.bump);
        entries.extend_from_slice(target.entries());
        entries.push((*key, child));
        self.map(&entries)
    }

    /// A deep copy of `value` that borrows from nothing but this arena.
    pub fn copy<'a>(&'a self, value: Value<'_>) -> Value<'a> {
        match value {
            Value::Null => Value::Null,
            Value::Bool(flag) => Value::Bool(flag),
            Value::Int(number) => Value::Int(number),
            Value::Float(number) => Value::Float(number),
            Value::Str(text) => Value::Str(self.str(text)),
            Value::List(items) => {
                Value::List(self.collect(items.iter().map(|item| self.copy(*item))))
            }
            Value::Map(map) => {
                let copied = map
                    .entries()
                    .iter()
                    .map(|(key, value)| (self.str(key), self.copy(*value)));
                Value::Map(Map::of_copied(self.collect(copied)))
            }
        }
    }

    /// Keeps a shared document alive until the arena is reset, and returns its value.
    pub fn hold(&self, document: Arc<Document>) -> Value<'_> {
        if document.bytes() >= SHARED_DOCUMENT_BYTES {
            return self.shared.push_get(document).value();
        }
        self.keep(document)
            .map_or(Value::Null, |document| document.value())
    }

    /// Whether any large document is held.
    #[inline]
    pub(crate) fn has_shared_documents(&self) -> bool {
        !self.shared.is_empty()
    }

    /// Returns the large held document whose whole value is the list or map `root`.
    pub(crate) fn shared_document(&self, root: Value<'_>) -> Option<&Document> {
        self.shared_documents()
            .find(|document| match (document.value(), root) {
                (Value::List(own), Value::List(other)) => std::ptr::eq(own, other),
                (Value::Map(own), Value::Map(other)) => {
                    std::ptr::eq(own.entries(), other.entries())
                }
                _ => false,
            })
    }

    /// Returns `items` as a shared list, if they are a long list near the top of a held document.
    #[inline]
    pub(crate) fn shared_list<'a>(&'a self, items: &'a [Value<'a>]) -> Option<SharedList<'a>> {
        if items.len() < SHARED_LIST_ITEMS {
            return None;
        }
        self.shared_documents()
            .find_map(|document| SharedList::within(document, items))
    }

    fn shared_documents(&self) -> impl Iterator<Item = &Document> {
        let latest = (0..self.shared.len()).rev().take(SEARCHED_DOCUMENTS);
        latest.filter_map(|position| self.shared.get(position))
    }

    /// Keeps something that has a destructor until the arena is reset, and returns a reference to
    /// it. The result is never `None`: the `Option` only spares an `unwrap` of the downcast.
    pub(crate) fn keep<T: Any + Send>(&self, owned: T) -> Option<&T> {
        self.kept.push_get(Box::new(owned)).downcast_ref()
    }

    /// Formats text as `format!` does, and keeps it in the arena.
    pub(crate) fn format(&self, arguments: fmt::Arguments<'_>) -> &str {
        let mut text = bumpalo::collections::String::with_capacity_in(128, &self.bump);
        // Writing to a string fails only if a `Display` does, and then a short message will do.
        let _ = text.write_fmt(arguments);
        text.into_bump_str()
    }

    /// Copies `items` into the arena.
    #[inline]
    pub(crate) fn slice<T: Copy>(&self, items: &[T]) -> &[T] {
        self.bump.alloc_slice_copy(items)
    }

    /// Collects `items` into a slice in the arena.
    pub(crate) fn collect<T: Copy>(&self, items: impl IntoIterator<Item = T>) -> &[T] {
        bumpalo::collections::Vec::from_iter_in(items, &self.bump).into_bump_slice()
    }

    /// Makes an empty vector that grows in the arena.
    #[inline]
    pub(crate) fn vec<T>(&self) -> bumpalo::collections::Vec<'_, T> {
        bumpalo::collections::Vec::new_in(&self.bump)
    }

    /// How many bytes are taken.
    #[inline]
    pub(crate) fn used_bytes(&self) -> usize {
        self.bump
            .allocated_bytes()
            .saturating_sub(self.bump.chunk_capacity())
    }

    #[inline]
    pub(crate) fn bump(&self) -> &Bump {
        &self.bump
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Arena({} bytes)", self.bump.allocated_bytes())
    }
}

self_cell!(
    struct Cell {
        owner: MutBorrow<Arena>,
        #[covariant]
        dependent: Value,
    }
);

/// A value that owns its memory, and so can be stored and shared between threads.
pub struct Document {
    cell: Cell,
    /// How much memory the value takes.
    bytes: usize,
    memo: OnceLock<Box<Memo>>,
}

impl Document {
    /// A deep copy of `value`.
    pub fn new(value: Value<'_>) -> Self {
        let Ok(document) = Document::build(|arena| Ok::<_, Infallible>(arena.copy(value)));
        document
    }

    /// Makes a document of the value that `build` allocates in its arena, with no copy.
    pub fn build<E>(
        build: impl for<'a> FnOnce(&'a Arena) -> Result<Value<'a>, E>,
    ) -> Result<Self, E> {
        let mut bytes = 0;
        let cell = Cell::try_new(MutBorrow::new(Arena::new()), |arena| {
            let arena: &Arena = arena.borrow_mut();
            let value = build(arena);
            bytes = arena.used_bytes();
            value
        })?;
        Ok(Document {
            cell,
            bytes,
            memo: OnceLock::new(),
        })
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn memo(&self) -> &Memo {
        self.memo.get_or_init(Box::default)
    }

    /// The value.
    #[inline]
    pub fn value(&self) -> Value<'_> {
        *self.cell.borrow_dependent()
    }
}

// A document never changes once it is built, so a panic cannot leave it half changed.
impl UnwindSafe for Document {}
impl RefUnwindSafe for Document {}

impl Clone for Document {
    fn clone(&self) -> Self {
        Document::new(self.value())
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value().fmt(formatter)
    }
}
