//! Answers that have been fetched, within a budget of memory.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use kyverno_engine::Value;

use super::Answer;

/// Past this many bytes, the answers that were used longest ago are dropped.
pub const CAPACITY: usize = 256 << 20;

/// What an entry costs beside its key and its value.
const ENTRY_OVERHEAD: usize = 512;

/// Failures are kept too: they have had their retries.
pub struct Cache {
    capacity: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: HashMap<String, Entry>,
    bytes: usize,
    clock: u64,
}

#[derive(Default)]
struct Entry {
    answer: Arc<OnceLock<Answer>>,
    /// 0 while the answer is on its way.
    bytes: usize,
    last_used: u64,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Cache {
            capacity,
            state: Mutex::default(),
        }
    }

    /// Threads that ask for a key while it is being fetched wait for that answer.
    pub fn get_or_fetch(&self, key: &str, fetch: impl FnOnce() -> Answer) -> Answer {
        let slot = self.state().slot(key);
        let answer = slot.get_or_init(|| {
            let answer = fetch();
            let bytes = answer
                .as_ref()
                .map_or(0, |document| weight(document.value()));
            self.state()
                .charge(key, ENTRY_OVERHEAD + key.len() + bytes, self.capacity);
            answer
        });
        answer.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn slot(&mut self, key: &str) -> Arc<OnceLock<Answer>> {
        self.clock += 1;
        let entry = match self.entries.get_mut(key) {
            Some(entry) => entry,
            None => self.entries.entry(key.to_owned()).or_default(),
        };
        entry.last_used = self.clock;
        Arc::clone(&entry.answer)
    }

    /// The newest answer always stays, or one that is larger than the cache would be fetched for every object.
    fn charge(&mut self, key: &str, bytes: usize, capacity: usize) {
        if self.bytes + bytes > capacity {
            // Making more room than is needed keeps the sorting rare.
            self.shrink_to((capacity - capacity / 4).saturating_sub(bytes));
        }
        if let Some(entry) = self.entries.get_mut(key) {
            entry.bytes = bytes;
            self.bytes += bytes;
        }
    }

    fn shrink_to(&mut self, target: usize) {
        let mut by_age: Vec<_> = self
            .entries
            .values()
            .map(|entry| (entry.last_used, entry.bytes))
            .collect();
        by_age.sort_unstable();
        let mut dropped_through = 0;
        for (last_used, bytes) in by_age {
            if self.bytes <= target {
                break;
            }
            self.bytes -= bytes;
            dropped_through = last_used;
        }
        self.entries
            .retain(|_, entry| entry.bytes == 0 || entry.last_used > dropped_through);
    }
}

/// About how many bytes a value takes.
fn weight(value: Value<'_>) -> usize {
    let entry = |(key, value): &(&str, Value<'_>)| size_of::<&str>() + key.len() + weight(*value);
    size_of::<Value<'_>>()
        + value.as_str().map_or(0, str::len)
        + value
            .items()
            .iter()
            .map(|item| weight(*item))
            .sum::<usize>()
        + value.entries().iter().map(entry).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use kyverno_engine::Document;

    use super::*;

    /// Whether `key` had to be fetched.
    fn misses(cache: &Cache, key: &str, bytes: usize) -> bool {
        let mut missed = false;
        let answer = cache.get_or_fetch(key, || {
            missed = true;
            Ok(Arc::new(Document::new(Value::Str(&"x".repeat(bytes)))))
        });
        assert_eq!(answer.unwrap().value().as_str().unwrap().len(), bytes);
        missed
    }

    #[test]
    fn threads_that_ask_at_once_share_one_fetch() {
        let (cache, fetches) = (Cache::new(CAPACITY), AtomicUsize::new(0));
        let fetch = || {
            fetches.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(50));
            Ok(Arc::new(Document::new(Value::Null)))
        };
        std::thread::scope(|scope| {
            (0..8).for_each(|_| drop(scope.spawn(|| cache.get_or_fetch("key", fetch))))
        });
        assert_eq!(fetches.into_inner(), 1);
    }

    #[test]
    fn a_full_cache_keeps_what_is_in_use() {
        let cache = Cache::new(100_000);
        assert!(misses(&cache, "hot", 10_000));
        for cold in 0..100 {
            assert!(misses(&cache, &cold.to_string(), 10_000));
            assert!(!misses(&cache, "hot", 10_000));
            assert!(cache.state().bytes <= 100_000);
        }
        assert!(misses(&cache, "0", 10_000));
    }

    #[test]
    fn an_answer_larger_than_the_cache_is_still_fetched_once() {
        let cache = Cache::new(1000);
        assert!(misses(&cache, "large", 10_000));
        assert!(!misses(&cache, "large", 10_000));
    }
}
