//! The names and globs that flags take.

use std::sync::atomic::{AtomicBool, Ordering};

use kyverno_engine::wildcard_matches;

/// A name or a glob, which remembers whether anything has matched it.
#[derive(Debug)]
pub struct Pattern {
    pub text: String,
    has_matched: AtomicBool,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Pattern {
            text: text.into(),
            has_matched: AtomicBool::new(false),
        }
    }

    /// Makes a pattern of each value that a flag was [`given`].
    pub fn each(values: &[String]) -> Vec<Self> {
        given(values).map(Pattern::new).collect()
    }

    pub fn is_glob(&self) -> bool {
        is_glob(&self.text)
    }

    /// Whether `name` fits. This is not remembered.
    pub fn matches(&self, name: &str) -> bool {
        wildcard_matches(&self.text, name)
    }

    /// Whether a name has fitted in [`match_and_remember`].
    pub fn has_matched(&self) -> bool {
        self.has_matched.load(Ordering::Relaxed)
    }
}

/// Whether `text` has a wildcard.
pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?'])
}

/// Returns the values of a flag, without the empty ones that unset variables leave.
pub fn given(values: &[String]) -> impl Iterator<Item = &str> {
    values
        .iter()
        .map(|value| value.trim())
        .filter(|value| !value.is_empty())
}

/// Whether `name` fits one of the patterns, or there are none. Each one that it fits remembers that.
pub fn match_and_remember<'a>(patterns: impl IntoIterator<Item = &'a Pattern>, name: &str) -> bool {
    let mut has_patterns = false;
    let mut has_match = false;
    for pattern in patterns {
        has_patterns = true;
        if pattern.matches(name) {
            pattern.has_matched.store(true, Ordering::Relaxed);
            has_match = true;
        }
    }
    has_match || !has_patterns
}
