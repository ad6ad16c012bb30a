//! The `primaryLocationLineHash`, by which GitHub follows an alert from one commit to the next.
//!
//! It must equal what GitHub's upload action computes, or the action warns of every result. That is
//! a polynomial hash of the 100 UTF-16 units from the start of the line on, without spaces and tabs,
//! then a colon and how many lines so far have had that hash.

use std::cell::RefCell;
use std::iter;

use rustc_hash::FxHashMap;

use crate::output::position::Location;

/// How many units a hash covers.
const WINDOW: usize = 100;
const BASE: u64 = 37;
/// Follows the last line, before the zeros that fill its window.
const END_OF_FILE: u16 = 0xffff;

/// One line of a file.
#[derive(Clone, Copy)]
pub struct Line {
    /// In characters, without the line break.
    pub length: usize,
    hash: u64,
    /// How many lines up to and including this one have the same hash.
    occurrence: u32,
}

/// The lines of one file.
#[derive(Default)]
struct HashedFile {
    name: String,
    bytes: usize,
    lines: Vec<Line>,
}

thread_local! {
    /// The file that this worker hashed last. A worker takes objects in order, so a long file is
    /// hashed once, and not once for each result.
    static LAST_FILE: RefCell<HashedFile> = RefCell::default();
}

impl Line {
    /// Returns the line that `location` is on.
    pub fn at(location: Location<'_>) -> Option<Line> {
        LAST_FILE.with_borrow_mut(|file| {
            if file.name != location.file || file.bytes != location.text.len() {
                *file = HashedFile {
                    name: location.file.into(),
                    bytes: location.text.len(),
                    lines: hash_lines(location.text),
                };
            }
            file.lines
                .get(location.position.line.checked_sub(1)?)
                .copied()
        })
    }

    /// Returns the value of `primaryLocationLineHash`.
    pub fn fingerprint(self) -> String {
        format!("{:x}:{}", self.hash, self.occurrence)
    }
}

fn hash_lines(text: &str) -> Vec<Line> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let significant = text.replace([' ', '\t'], "");
    let mut occurrences = FxHashMap::<u64, u32>::default();
    let mut lines = Vec::new();
    let mut rest = significant.as_str();
    for line in text.split('\n') {
        let hash = hash_start(rest);
        let occurrence = occurrences.entry(hash).or_default();
        *occurrence += 1;
        lines.push(Line {
            length: line.chars().count(),
            hash,
            occurrence: *occurrence,
        });
        rest = rest.split_once('\n').map_or("", |(_, rest)| rest);
    }
    lines
}

/// Hashes the first [`WINDOW`] units of `rest`, which runs to the end of the file.
fn hash_start(rest: &str) -> u64 {
    let units = rest
        .encode_utf16()
        .chain([END_OF_FILE])
        .chain(iter::repeat(0));
    units.take(WINDOW).fold(0, |hash: u64, unit| {
        hash.wrapping_mul(BASE).wrapping_add(unit.into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprints(text: &str) -> Vec<String> {
        hash_lines(text)
            .into_iter()
            .map(Line::fingerprint)
            .collect()
    }

    /// The expected values are those in the tests of GitHub's upload action.
    #[test]
    fn the_hashes_are_githubs() {
        assert_eq!(fingerprints(""), ["c129715d7a2bc9a3:1"]);
        let expected = [
            "271789c17abda88f:1",
            "54703d4cd895b18:1",
            "180aee12dab6264:1",
            "a23a3dc5e078b07b:1",
        ];
        for line_break in ["\n", "\r\n", "\r"] {
            assert_eq!(
                fingerprints(&" a\nb\n  \t\tc\n d".replace('\n', line_break)),
                expected
            );
        }
    }

    #[test]
    fn equal_lines_are_counted() {
        let lines = fingerprints(&"image: app\n".repeat(30));
        assert_eq!(lines[1], lines[0].replace(":1", ":2"));
    }
}
