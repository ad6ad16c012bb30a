//! Which fields of the judged object a rule can read, worked out from its syntax alone.
//!
//! Each language has a walker, in a file called `reads.rs`. It follows an expression as the
//! evaluator would, but with [`Origins`] in place of values: where in the object a value may have
//! come from. What it meets goes to a [`Recorder`], from which come the public [`Reads`] and the
//! facts that lint checks against a schema.

mod origins;
mod recorder;

use std::fmt;

pub(crate) use origins::Origins;
pub(crate) use recorder::{FieldAccess, NameKind, Recorder};

use crate::Document;

/// One step from a value to the values in it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ReadStep {
    /// This key of a map.
    Key(String),
    /// Any key of a map, or an index that is computed.
    AnyKey,
    /// Any item of a list. Syntax does not show what is a list, so after another field this stands
    /// for what a loop makes of it: the field itself in a `foreach`, and its entries in CEL.
    AnyItem,
}

/// The steps from the judged object to one of its fields.
pub(crate) type ObjectPath = Vec<ReadStep>;

/// Makes the path that follows these keys.
pub(crate) fn path_of(keys: &[&str]) -> ObjectPath {
    keys.iter()
        .map(|key| ReadStep::Key((*key).into()))
        .collect()
}

/// Writes a path as in `spec.containers[].resources.limits.*`.
pub(crate) fn show_path(path: &[ReadStep]) -> String {
    let mut text = String::new();
    for step in path {
        if !text.is_empty() && *step != ReadStep::AnyItem {
            text.push('.');
        }
        text.push_str(match step {
            ReadStep::Key(key) => key,
            ReadStep::AnyKey => "*",
            ReadStep::AnyItem => "[]",
        });
    }
    text
}

/// One field that a rule can read. It displays as its path, as in `spec.containers[].image`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FieldRead {
    /// The steps to the field. With none, it is the object itself.
    pub path: Vec<ReadStep>,
    /// Whether everything under the field counts. If not, only a scalar's value does, and whether a
    /// list or a map is there and is empty.
    pub whole: bool,
    /// The scalars that the rule compares the field with, as they are written: a wildcard, a range
    /// or a regular expression is not interpreted. Of a very long list, only the first are here.
    pub literals: Vec<Document>,
}

impl FieldRead {
    /// Whether this read touches the field at the end of `keys`, or anything under it.
    fn overlaps(&self, keys: &[&str]) -> bool {
        for (step, wanted) in self.path.iter().zip(keys) {
            match step {
                ReadStep::Key(key) if key == wanted => {}
                ReadStep::Key(_) => return false,
                ReadStep::AnyKey | ReadStep::AnyItem => return true,
            }
        }
        self.whole || self.path.len() >= keys.len()
    }
}

impl fmt::Display for FieldRead {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&show_path(&self.path))
    }
}

/// The fields of the judged object on which a rule's verdicts, messages and effects can depend.
///
/// In doubt it has too much, up to the whole object. It covers the policy and its exceptions as
/// they are written. A classic rule also substitutes `{{ }}` inside the values that it reads, and
/// what such a value names cannot be known ahead.
#[derive(Clone, Debug, Default)]
pub struct Reads {
    fields: Vec<FieldRead>,
}

impl Reads {
    /// The fields, sorted by path. Those on the way to another one are listed too.
    pub fn fields(&self) -> &[FieldRead] {
        &self.fields
    }

    /// Whether the rule can read the field at the end of `keys`, or anything under it.
    pub fn may_read(&self, keys: &[&str]) -> bool {
        self.fields.iter().any(|field| field.overlaps(keys))
    }

    /// Whether the rule reads nothing but `apiVersion`, `kind` and `metadata`.
    pub fn is_metadata_only(&self) -> bool {
        self.fields.iter().all(|field| match field.path.first() {
            Some(ReadStep::Key(key)) => matches!(key.as_str(), "apiVersion" | "kind" | "metadata"),
            Some(_) => false,
            None => !field.whole,
        })
    }
}
