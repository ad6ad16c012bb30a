//! Keeps the answers to lookups for as long as they are in use.
//!
//! A cache of fixed size would drop a list that is larger than itself to make room for any small
//! answer, and then download it again for the next object. Here an answer's own size never counts
//! against it: it is dropped once [`CAPACITY`] bytes of other answers have been fetched since it
//! was last used.

use std::collections::{HashMap, HashSet};
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, PoisonError};

use kyverno_engine::Value;

use super::Answer;
use crate::base::log;

/// How many bytes of other answers may be fetched before an unused one is dropped.
pub const CAPACITY: usize = 256 << 20;

/// What an entry costs beside its key and its value, in bytes.
const ENTRY_OVERHEAD: usize = 512;

/// Answers by their request. Failures are kept too, since they have had their retries.
pub struct Cache {
    capacity: usize,
    state: Mutex<State>,
    refetch_notice: Once,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    /// The hashes of the keys that were dropped, by which a second fetch is recognised.
    dropped: HashSet<u64>,
    /// How many bytes have been fetched in all. The age of entries is measured by it.
    clock: usize,
    /// The clock at the last search for entries to drop.
    last_sweep: usize,
}

#[derive(Default)]
struct Entry {
    /// Empty while the answer is on its way.
    answer: Arc<OnceLock<Answer>>,
    /// The clock when it was last asked for, or seen to be held.
    last_used: usize,
    /// Whether it is never dropped, because it is large and had to be fetched twice.
    is_permanent: bool,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Cache {
            capacity,
            state: Mutex::default(),
            refetch_notice: Once::new(),
        }
    }

    /// Returns the answer for `key`, calling `fetch` if it is not kept. Threads that ask for a key
    /// while it is being fetched wait for that answer.
    pub fn get_or_fetch(&self, key: &str, fetch: impl FnOnce() -> Answer) -> Answer {
        let slot = self.state().slot(key);
        let answer = slot.get_or_init(|| {
            let answer = fetch();
            let value_bytes = answer.as_ref().map_or(0, |found| weight(found.value()));
            self.admit(key, ENTRY_OVERHEAD + key.len() + value_bytes);
            answer
        });
        answer.clone()
    }

    /// Counts an answer of `bytes` that has just arrived, and drops those that it makes too old.
    fn admit(&self, key: &str, bytes: usize) {
        let large = self.capacity / 8;
        let mut state = self.state();
        let hash = state.entries.hasher().hash_one(key);
        let is_refetch = state.dropped.remove(&hash);
        state.clock += bytes;
        if let Some(entry) = state.entries.get_mut(key) {
            entry.is_permanent = is_refetch && bytes >= large;
        }
        state.slot(key);
        // A sweep visits every entry, so it waits until it can free a fair amount.
        if state.clock - state.last_sweep >= large {
            state.sweep(self.capacity);
        }
        drop(state);
        if is_refetch {
            // Which answers are dropped depends on timing, so this is not among a report's notices.
            self.refetch_notice.call_once(|| {
                log::notice(&format!(
                    "the answers to lookups take more than {} MiB, so some are fetched again; \
                     narrow the lookups with selectors, or scan fewer namespaces at a time",
                    self.capacity >> 20
                ));
            });
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    /// Returns the place for the answer to `key`, and notes that it was used.
    fn slot(&mut self, key: &str) -> Arc<OnceLock<Answer>> {
        let entry = match self.entries.get_mut(key) {
            Some(entry) => entry,
            None => self.entries.entry(key.to_owned()).or_default(),
        };
        entry.last_used = self.clock;
        Arc::clone(&entry.answer)
    }

    /// Drops the entries that nothing has used while `capacity` bytes were fetched.
    fn sweep(&mut self, capacity: usize) {
        self.last_sweep = self.clock;
        let hasher = self.entries.hasher().clone();
        self.entries.retain(|key, entry| {
            if entry.is_permanent || entry.is_held() {
                entry.last_used = self.clock;
            }
            let is_kept = self.clock - entry.last_used <= capacity;
            if !is_kept {
                self.dropped.insert(hasher.hash_one(key.as_str()));
            }
            is_kept
        });
    }
}

impl Entry {
    /// Whether a thread is fetching the answer, waiting for it or reading it. Dropping it would
    /// then free nothing.
    fn is_held(&self) -> bool {
        let is_read = matches!(self.answer.get(), Some(Ok(found)) if Arc::strong_count(found) > 1);
        is_read || Arc::strong_count(&self.answer) > 1
    }
}

/// Estimates how many bytes a value takes.
pub fn weight(value: Value<'_>) -> usize {
    let mut bytes = size_of::<Value<'_>>() + value.as_str().map_or(0, str::len);
    for item in value.items() {
        bytes += weight(*item);
    }
    for (key, child) in value.entries() {
        bytes += size_of::<&str>() + key.len() + weight(*child);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use kyverno_engine::Document;

    use super::*;

    fn answer_of(bytes: usize) -> Answer {
        Ok(Arc::new(Document::new(Value::Str(&"x".repeat(bytes)))))
    }

    /// Asks for `key`, and says whether it had to be fetched.
    fn misses(cache: &Cache, key: &str, bytes: usize) -> bool {
        let mut missed = false;
        let answer = cache.get_or_fetch(key, || {
            missed = true;
            answer_of(bytes)
        });
        assert_eq!(answer.unwrap().value().as_str().unwrap().len(), bytes);
        missed
    }

    #[test]
    fn threads_that_ask_at_once_share_one_fetch() {
        let cache = Cache::new(CAPACITY);
        let fetches = AtomicUsize::new(0);
        let fetch = || {
            fetches.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(50));
            answer_of(0)
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| cache.get_or_fetch("key", fetch));
            }
        });
        assert_eq!(fetches.into_inner(), 1);
    }

    #[test]
    fn an_answer_in_use_stays_whatever_its_size_and_unused_ones_go() {
        let cache = Cache::new(100_000);
        assert!(misses(&cache, "large", 1_000_000));
        for small in 0..100 {
            assert!(misses(&cache, &small.to_string(), 10_000));
            assert!(!misses(&cache, "large", 1_000_000));
            assert!(cache.state().entries.len() <= 13);
        }
        assert!(!cache.refetch_notice.is_completed());
        assert!(misses(&cache, "0", 10_000));
        assert!(cache.refetch_notice.is_completed());
    }

    #[test]
    fn an_answer_that_is_being_read_stays() {
        let cache = Cache::new(1000);
        let held = cache.get_or_fetch("first", || answer_of(10_000));
        assert!(misses(&cache, "second", 10_000));
        drop(held);
        assert!(!misses(&cache, "first", 10_000));
        assert!(!misses(&cache, "second", 10_000));
    }

    #[test]
    fn large_answers_that_take_turns_are_fetched_at_most_twice() {
        let cache = Cache::new(1000);
        let turns = ["a", "b"].into_iter().cycle().take(20);
        assert!(turns.filter(|key| misses(&cache, key, 10_000)).count() <= 4);
    }
}
