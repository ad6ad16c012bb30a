//! The map of a JSON value.

use super::{Arena, Value};

type Entry<'a> = (&'a str, Value<'a>);

/// Up to this size a linear search is the faster one. Larger maps are sorted and bisected.
const LINEAR_SEARCH_LIMIT: usize = 32;

/// A JSON object with unique keys. Small maps keep their order; large ones are sorted by key.
#[derive(Clone, Copy, Debug, Default)]
pub struct Map<'a>(&'a [Entry<'a>]);

impl<'a> Map<'a> {
    /// Copies `entries` into the arena. Of two equal keys, the later one's value stands.
    pub(super) fn new(arena: &'a Arena, entries: &[Entry<'a>]) -> Self {
        if entries.len() > LINEAR_SEARCH_LIMIT {
            let mut sorted: Vec<_> = entries.iter().rev().copied().collect();
            sorted.sort_by_key(|(key, _)| *key);
            sorted.dedup_by_key(|(key, _)| *key);
            return Map(arena.slice(&sorted));
        }
        let unique = arena.bump().alloc_slice_copy(entries);
        if !may_repeat(entries) {
            return Map(unique);
        }
        let mut len = 0;
        for entry in entries {
            let at = unique[..len]
                .iter()
                .position(|(key, _)| same_key(key, entry.0))
                .unwrap_or(len);
            unique[at] = *entry;
            len = len.max(at + 1);
        }
        Map(&unique[..len])
    }

    /// Wraps entries that were copied from another map in order, and so need no sorting or
    /// deduplication.
    pub(super) fn of_copied(entries: &'a [Entry<'a>]) -> Self {
        Map(entries)
    }

    /// The value under `key`.
    #[inline]
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        if self.0.len() > LINEAR_SEARCH_LIMIT {
            return self
                .0
                .binary_search_by_key(&key, |(key, _)| key)
                .ok()
                .map(|at| self.0[at].1);
        }
        self.0
            .iter()
            .find(|(candidate, _)| same_key(candidate, key))
            .map(|(_, value)| *value)
    }

    /// The keys with their values.
    #[inline]
    pub fn entries(self) -> &'a [(&'a str, Value<'a>)] {
        self.0
    }

    /// The number of keys.
    pub fn len(self) -> usize {
        self.0.len()
    }

    /// Whether there are no keys.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

/// Whether two keys are equal. Keys of one length nearly always differ in their first byte, so
/// testing that first spares a call of `memcmp`.
#[inline]
fn same_key(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.as_bytes().first() == b.as_bytes().first() && a == b
}

/// Whether two of the keys may be equal. It is a quick test by their lengths and last bytes, which
/// lets most maps skip the search for duplicates.
fn may_repeat(entries: &[Entry<'_>]) -> bool {
    let mut seen = 0u128;
    entries.iter().any(|(key, _)| {
        let last_byte = key.bytes().next_back().map_or(0, usize::from);
        let hash = key.len().wrapping_mul(29).wrapping_add(last_byte);
        let bit = 1 << (hash % 128);
        let was_seen = seen & bit != 0;
        seen |= bit;
        was_seen
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_duplicate_wins_at_every_size() {
        for size in [1, 5, 31, 32, 33, 500] {
            let arena = Arena::new();
            let keys: Vec<_> = (0..size).map(|n| format!("k{n}")).collect();
            let mut entries: Vec<_> = keys
                .iter()
                .map(|key| (key.as_str(), Value::Int(1)))
                .collect();
            entries.push(("k0", Value::Int(2)));
            let map = Map::new(&arena, &entries);
            assert_eq!(map.len(), size);
            assert_eq!(map.get("k0"), Some(Value::Int(2)));
            assert!(
                keys[1..]
                    .iter()
                    .all(|key| map.get(key) == Some(Value::Int(1)))
            );
        }
    }
}
