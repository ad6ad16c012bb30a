//! The path to one field of a document.

use std::fmt;

use super::Value;

/// One step down into a value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Into a map.
    Key(String),
    /// Into a list.
    Index(usize),
}

/// Where a field stands in a document. It displays as `spec.rules[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(pub Vec<Step>);

impl FieldPath {
    /// The steps of a slash-separated path such as `/spec/containers/0/`.
    pub fn from_pointer(pointer: &str) -> Self {
        let step = |part: &str| match part.parse() {
            Ok(index) => Step::Index(index),
            Err(_) => Step::Key(part.replace("~1", "/").replace("~0", "~")),
        };
        FieldPath(
            pointer
                .split('/')
                .filter(|part| !part.is_empty())
                .map(step)
                .collect(),
        )
    }

    /// The path to a field of what this one leads to.
    pub(crate) fn join(&self, key: &str) -> Self {
        let mut path = self.clone();
        path.0.push(Step::Key(key.to_owned()));
        path
    }

    /// Whether the path passes through, or ends in, this key.
    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.0
            .iter()
            .any(|step| matches!(step, Step::Key(own) if own == key))
    }

    /// The value that the path leads to in `document`, or null.
    pub(crate) fn follow<'a>(&self, document: Value<'a>) -> Value<'a> {
        document.follow(&self.0)
    }
}

impl Value<'_> {
    /// The value at the end of `steps`, or null.
    pub(crate) fn follow(self, steps: &[Step]) -> Self {
        steps.iter().fold(self, |value, step| match step {
            Step::Key(key) => value.at(&[key]),
            Step::Index(index) => value.items().get(*index).copied().unwrap_or_default(),
        })
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, step) in self.0.iter().enumerate() {
            match step {
                Step::Key(key) if position == 0 => write!(formatter, "{key}")?,
                Step::Key(key) => write!(formatter, ".{key}")?,
                Step::Index(index) => write!(formatter, "[{index}]")?,
            }
        }
        Ok(())
    }
}
