//! From a field of a judged object to its place in a file.

pub use crate::base::position::Position;
use crate::model::field::field_path;
use crate::model::finding::{Finding, Judged};
use crate::model::sources::FileOffset;
use crate::model::wording;

/// Where a person would go to change a field.
#[derive(Clone, Copy, Debug)]
pub struct Location<'a> {
    /// The file, as the user would write it.
    pub file: &'a str,
    /// All that the file holds.
    pub text: &'a str,
    pub position: Position,
}

impl<'a> Location<'a> {
    /// Finds the field at `pointer`, or else its nearest ancestor. Returns `None` for an object of
    /// a cluster.
    pub fn of(judged: &Judged<'a>, pointer: &str) -> Option<Self> {
        let field = field_path(judged.object, pointer);
        let FileOffset { text, offset } = judged.origin.locate(judged.object, &field)?;
        Some(Location {
            file: &text.name,
            text: &text.content,
            position: text.position(offset),
        })
    }

    /// Finds the first offending field of a failure, a warning or an error.
    pub fn of_problem(judged: &Judged<'a>, finding: &Finding<'_>) -> Option<Self> {
        if !wording::is_problem(finding.grade) {
            return None;
        }
        Location::of(judged, wording::field(finding))
    }
}
