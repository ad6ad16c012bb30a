//! Faults in files, shown with their line.

use std::fmt;
use std::ops::Range;
use std::sync::PoisonError;

use super::position::Position;
use super::text::Text;
use crate::secrets::text_may_hold_secret;

/// How many characters of a long line are shown on each side of the fault.
const EXCERPT_CHARACTERS: usize = 80;

/// A mistake in one of the user's files. It displays as one line, then the excerpt.
#[derive(Clone, Debug)]
pub struct Fault {
    /// What is wrong, after `file:line:column` where there is one.
    pub message: String,
    /// The offending line with a caret below it. Empty if it is unknown or may hold a Secret.
    pub excerpt: String,
    pub place: Option<FaultPlace>,
}

/// Where a fault is, for putting those of one file in order.
#[derive(Clone, Debug)]
pub struct FaultPlace {
    pub file: String,
    pub offset: usize,
}

impl Fault {
    /// A fault that belongs to no one place in a file.
    pub fn unplaced(message: String) -> Self {
        Fault {
            message,
            excerpt: String::new(),
            place: None,
        }
    }

    /// The fault of a file that cannot be read at all.
    pub fn unreadable(name: &str, cause: impl fmt::Display) -> Self {
        Fault::unplaced(format!("cannot read {name}: {cause}"))
    }

    /// A fault `offset` bytes into one document of a file.
    pub fn at(
        text: &Text,
        document: Range<usize>,
        offset: usize,
        message: impl fmt::Display,
    ) -> Self {
        let source = text.content.get(document.clone()).unwrap_or_default();
        // A fault at the very end belongs to the last line that has anything on it.
        let offset = document.start + offset.min(source.trim_end().len());
        let Position { line, column } = text.position(offset);
        let excerpt = if may_hold_secret(text, &document) {
            String::new()
        } else {
            excerpt(&text.content, offset, line)
        };
        Fault {
            message: format!("{}:{line}:{column}: {message}", text.name),
            excerpt,
            place: Some(FaultPlace {
                file: text.name.clone(),
                offset,
            }),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.excerpt.as_str() {
            "" => formatter.write_str(&self.message),
            excerpt => write!(formatter, "{}\n{excerpt}", self.message),
        }
    }
}

impl std::error::Error for Fault {}

/// The line around `offset`, after its number, with a caret on the line below.
fn excerpt(content: &str, offset: usize, line: usize) -> String {
    let (before, after) = content.split_at(content.floor_char_boundary(offset));
    let mut left = up_to_line_break(before.chars().rev());
    left.reverse();
    let right = up_to_line_break(after.chars());
    let shown: String = left.iter().chain(&right).collect();
    let gutter = " ".repeat(line.to_string().len());
    let indent = " ".repeat(left.len());
    format!(
        "{line} | {}\n{gutter} | {indent}^",
        shown.replace('\t', "→")
    )
}

fn up_to_line_break(characters: impl Iterator<Item = char>) -> Vec<char> {
    characters
        .take_while(|character| !matches!(character, '\n' | '\r'))
        .take(EXCERPT_CHARACTERS)
        .collect()
}

/// Whether a document of `text` may hold a Secret. The answer is kept, since one long document can
/// have many faults.
fn may_hold_secret(text: &Text, document: &Range<usize>) -> bool {
    let known = text.index.secret_documents.lock();
    let mut known = known.unwrap_or_else(PoisonError::into_inner);
    let source = text.content.get(document.clone()).unwrap_or_default();
    *known
        .entry(document.clone())
        .or_insert_with(|| text_may_hold_secret(source))
}
