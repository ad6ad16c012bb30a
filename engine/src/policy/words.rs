//! The words that are written in a policy, which are its runs of letters and digits.

use std::sync::OnceLock;

use rustc_hash::FxHashSet;

use crate::Value;

/// The words of one policy. Few scans ask for them, so they are gathered on the first question.
#[derive(Clone, Debug, Default)]
pub(crate) struct Words(OnceLock<FxHashSet<Box<str>>>);

impl Words {
    /// Whether `policy`, which must be the same on every call, has this word.
    pub(super) fn contains(&self, policy: Value<'_>, word: &str) -> bool {
        self.0.get_or_init(|| words_of(policy)).contains(word)
    }
}

/// Gathers the words of every key, string and whole number in `policy`.
fn words_of(policy: Value<'_>) -> FxHashSet<Box<str>> {
    let mut words = FxHashSet::default();
    let mut unread = vec![policy];
    while let Some(value) = unread.pop() {
        match value {
            Value::Str(text) => words.extend(split(text)),
            Value::Int(number) => words.extend(split(itoa::Buffer::new().format(number))),
            _ => unread.extend(value.items()),
        }
        for &(key, child) in value.entries() {
            unread.extend([Value::Str(key), child]);
        }
    }
    words
}

fn split(text: &str) -> impl Iterator<Item = Box<str>> {
    text.split(|it: char| !it.is_alphanumeric()).map(Box::from)
}
