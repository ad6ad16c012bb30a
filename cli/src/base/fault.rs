//! Faults in files, shown with their line.

use std::fmt;
use std::ops::Range;

use super::text::Text;

/// How many characters of a long line are shown on each side of the fault.
const EXCERPT_REACH: usize = 80;

/// Something wrong with an input. It displays as one line, then the excerpt.
#[derive(Clone, Debug)]
pub struct Fault {
    /// It starts with `file:line:column` where there is one.
    pub message: String,
    /// The offending line with a caret below it, or empty.
    pub excerpt: String,
}

impl Fault {
    pub fn unreadable(name: &str, cause: impl fmt::Display) -> Self {
        Fault {
            message: format!("cannot read {name}: {cause}"),
            excerpt: String::new(),
        }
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
        let (line, column) = line_and_column(&text.content, offset);
        let excerpt = if may_hold_secret(source) {
            String::new()
        } else {
            excerpt(&text.content, offset, line)
        };
        Fault {
            message: format!("{}:{line}:{column}: {message}", text.name),
            excerpt,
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

fn line_and_column(content: &str, offset: usize) -> (usize, usize) {
    let (before, _) = content.split_at(content.floor_char_boundary(offset));
    let column = before
        .chars()
        .rev()
        .take_while(|character| *character != '\n')
        .count();
    (
        memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1,
        column + 1,
    )
}

fn excerpt(content: &str, offset: usize, line: usize) -> String {
    let (before, after) = content.split_at(content.floor_char_boundary(offset));
    let in_line = |character: &char| !matches!(character, '\n' | '\r');
    let mut left: Vec<_> = before
        .chars()
        .rev()
        .take_while(in_line)
        .take(EXCERPT_REACH)
        .collect();
    left.reverse();
    let indent = " ".repeat(left.len());
    let shown: String = left
        .into_iter()
        .chain(after.chars().take_while(in_line).take(EXCERPT_REACH))
        .collect();
    let gutter = " ".repeat(line.to_string().len());
    format!(
        "{line} | {}\n{gutter} | {indent}^",
        shown.replace('\t', "→")
    )
}

/// Goes by the text, since the document may be one that cannot be parsed.
fn may_hold_secret(document: &str) -> bool {
    let punctuation = |character: char| character.is_whitespace() || "\"':=".contains(character);
    let mut after_kind = document.split("kind").skip(1);
    document.contains("stringData")
        || after_kind.any(|rest| rest.trim_start_matches(punctuation).starts_with("Secret"))
}
