//! What has been worked out about a [`Document`], for the next object that asks.
//!
//! Many objects query the same answer to a lookup, such as the list of all Pods. Results and
//! indexes are kept with that answer, so all threads share them and they are freed with it.

use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Document, Value};

/// The smallest document, in bytes, about which anything is kept.
pub(super) const SHARED_DOCUMENT_BYTES: usize = 16 << 10;
/// The fewest items of a list that is worth an index.
pub(super) const SHARED_LIST_ITEMS: usize = 32;
/// How many indexes, and how many tables, one document may have.
const TABLE_LIMIT: usize = 32;
/// What a kept result costs beside its key and its value, in bytes.
const RESULT_OVERHEAD: usize = 512;

/// A place that the first thread to ask fills, while any others wait. `None` means that there is
/// nothing worth keeping, and is remembered too.
type Slot<T> = Arc<OnceLock<Option<Arc<T>>>>;

/// The results and indexes of one document.
#[derive(Default)]
pub(super) struct Memo {
    values: Mutex<Recent<Document>>,
    selections: Mutex<Recent<Vec<usize>>>,
    tables: Mutex<FxHashMap<String, Slot<Document>>>,
    indexes: Mutex<FxHashMap<String, Slot<ListIndex>>>,
}

/// Results within a budget of bytes. When the newer half is full, the older one is dropped.
struct Recent<T> {
    newer: FxHashMap<String, Slot<T>>,
    older: FxHashMap<String, Slot<T>>,
    newer_bytes: usize,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Recent {
            newer: FxHashMap::default(),
            older: FxHashMap::default(),
            newer_bytes: 0,
        }
    }
}

/// Something that a [`Recent`] can count the bytes of.
trait Weighed {
    fn weight(&self) -> usize;
}

impl Weighed for Document {
    fn weight(&self) -> usize {
        self.bytes()
    }
}

impl Weighed for Vec<usize> {
    fn weight(&self) -> usize {
        size_of_val(self.as_slice())
    }
}

/// Returns the result for `key`, which `compute` gives unless it is still kept.
fn remember<T: Weighed>(
    recent: &Mutex<Recent<T>>,
    budget: usize,
    key: &str,
    compute: impl FnOnce() -> Option<T>,
) -> Option<Arc<T>> {
    let mut state = lock(recent);
    let known = state.newer.get(key).cloned();
    let is_counted = known.is_some();
    let slot = known.unwrap_or_else(|| {
        let slot = state.older.remove(key).unwrap_or_default();
        state.newer.insert(key.to_owned(), Arc::clone(&slot));
        slot
    });
    drop(state);
    let result = slot.get_or_init(|| compute().map(Arc::new)).clone();
    if !is_counted {
        let mut state = lock(recent);
        state.newer_bytes += RESULT_OVERHEAD + key.len() + result.as_deref().map_or(0, T::weight);
        if state.newer_bytes > budget {
            state.older = std::mem::take(&mut state.newer);
            state.newer_bytes = 0;
        }
    }
    result
}

/// Returns the table for `key`, which `build` gives the first time, or `None` if there are too many.
fn build_once<T>(
    tables: &Mutex<FxHashMap<String, Slot<T>>>,
    key: String,
    build: impl FnOnce() -> Option<T>,
) -> Option<Arc<T>> {
    let mut tables = lock(tables);
    if tables.len() >= TABLE_LIMIT && !tables.contains_key(&key) {
        return None;
    }
    let slot = Arc::clone(tables.entry(key).or_default());
    drop(tables);
    slot.get_or_init(|| build().map(Arc::new)).clone()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Document {
    /// Returns a copy of what `evaluate` gives for the query `text`, which is evaluated only if no
    /// copy is kept. Returns `None` if it gave nothing, or too much to be worth a copy.
    pub(crate) fn remember<'v>(
        &self,
        text: &str,
        evaluate: impl FnOnce() -> Option<Value<'v>>,
    ) -> Option<Arc<Document>> {
        remember(&self.memo().values, self.budget(), text, || {
            self.copy_if_small(evaluate()?)
        })
    }

    /// How many bytes each kind of result about this document may take.
    fn budget(&self) -> usize {
        (self.bytes() / 8).max(SHARED_DOCUMENT_BYTES)
    }

    fn copy_if_small(&self, value: Value<'_>) -> Option<Document> {
        bytes_left_after(value, self.budget() / 2).map(|_| Document::new(value))
    }
}

/// Subtracts the size of a copy of `value` from `bytes`. Gives up as soon as they run out.
fn bytes_left_after(value: Value<'_>, bytes: usize) -> Option<usize> {
    let own = size_of::<Value<'_>>() + value.as_str().map_or(0, str::len);
    let mut left = bytes.checked_sub(own)?;
    for item in value.items() {
        left = bytes_left_after(*item, left)?;
    }
    for (key, child) in value.entries() {
        left = bytes_left_after(*child, left.checked_sub(size_of::<&str>() + key.len())?)?;
    }
    Some(left)
}

/// A long list in a shared document. Each `key` below must describe all that its result depends on,
/// apart from the list.
#[derive(Clone, Copy)]
pub(crate) struct SharedList<'a> {
    document: &'a Document,
    pub items: &'a [Value<'a>],
}

impl<'a> SharedList<'a> {
    /// Returns `items` as a shared list, if they are the document or lie within two keys of it.
    pub(super) fn within(document: &'a Document, items: &'a [Value<'a>]) -> Option<Self> {
        is_at_or_below(document.value(), items, 2).then_some(SharedList { document, items })
    }

    /// Returns the positions of the items that `select` chooses, from memory if possible.
    pub fn selection(
        self,
        key: &str,
        select: impl FnOnce() -> Option<Vec<usize>>,
    ) -> Option<Arc<Vec<usize>>> {
        let selections = &self.document.memo().selections;
        remember(selections, self.document.budget(), &self.key(key), select)
    }

    /// Returns a list with a row for each item, which `build` makes once. Returns `None` if it
    /// makes none, or one that is too large to be worth a copy.
    pub fn table<'v>(
        self,
        key: &str,
        build: impl FnOnce() -> Option<Value<'v>>,
    ) -> Option<Arc<Document>> {
        build_once(&self.document.memo().tables, self.key(key), || {
            self.document.copy_if_small(build()?)
        })
    }

    /// Returns an index of the items, which is built once from what `classify` says of each.
    pub fn index(
        self,
        key: &str,
        mut classify: impl FnMut(Value<'a>) -> IndexEntry,
    ) -> Option<Arc<ListIndex>> {
        build_once(&self.document.memo().indexes, self.key(key), || {
            let mut index = ListIndex::default();
            for (position, item) in self.items.iter().enumerate() {
                match classify(*item) {
                    IndexEntry::Key(key) => index.by_key.push((key, position)),
                    IndexEntry::Always => index.always.push(position),
                    IndexEntry::Never => {}
                }
            }
            index.by_key.sort_unstable();
            Some(index)
        })
    }

    /// Tells this list's results from those of the document's other lists.
    fn key(self, key: &str) -> String {
        format!("{:p} {key}", self.items.as_ptr())
    }
}

fn is_at_or_below(value: Value<'_>, items: &[Value<'_>], depth: usize) -> bool {
    let own = value.items();
    if own.len() == items.len() && std::ptr::addr_eq(own.as_ptr(), items.as_ptr()) {
        return true;
    }
    let mut children = value.entries().iter();
    depth > 0 && children.any(|(_, child)| is_at_or_below(*child, items, depth - 1))
}

/// The hash of a string, number or boolean. Equal values have equal keys.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct IndexKey(u64);

impl IndexKey {
    /// Returns `None` for null, a list or a map, none of which equals a value that has a key.
    pub fn of(value: Value<'_>) -> Option<Self> {
        let hash = match value {
            Value::Str(text) => FxBuildHasher.hash_one(text),
            Value::Bool(flag) => u64::from(flag),
            // Adding zero turns -0 into 0.
            _ => (value.as_f64()? + 0.0).to_bits(),
        };
        Some(IndexKey(hash))
    }
}

/// Which searches of an index must find an item.
pub(crate) enum IndexEntry {
    Key(IndexKey),
    /// Its key could not be evaluated, and the search must meet that error.
    Always,
    Never,
}

/// The positions of a list's items, by a key that is computed from each.
#[derive(Default)]
pub(crate) struct ListIndex {
    /// In ascending order.
    by_key: Vec<(IndexKey, usize)>,
    always: Vec<usize>,
}

impl ListIndex {
    /// Returns the positions of the items that may have `key`, in ascending order. Different values
    /// can share a key, so the caller must still test each item.
    pub fn candidates(&self, key: IndexKey) -> Vec<usize> {
        let first = self.by_key.partition_point(|(own, _)| *own < key);
        let equal = self.by_key[first..]
            .iter()
            .take_while(|(own, _)| *own == key);
        let mut positions: Vec<usize> = equal.map(|(_, position)| *position).collect();
        if !self.always.is_empty() {
            positions.extend(&self.always);
            positions.sort();
        }
        positions
    }
}
