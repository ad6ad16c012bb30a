//! Cutting a stream into documents.

use std::ops::Range;

use serde::de::IgnoredAny;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Returns the byte range of each document of a stream. Those with nothing but comments are left
/// out. JSON objects that follow one another, as `jq` prints them, are a document each.
pub fn documents(stream: &str) -> impl Iterator<Item = Range<usize>> {
    let mut at = 0;
    let yaml = std::iter::from_fn(move || {
        let range = next_document(stream, at)?;
        at = range.end;
        Some(range)
    });
    yaml.flat_map(|range| json_objects(stream, range.clone()).unwrap_or_else(|| vec![range]))
}

/// The first document at or after the start of the line `from`.
fn next_document(stream: &str, from: usize) -> Option<Range<usize>> {
    let mut start = None;
    let mut at = from;
    for line in stream.get(from..)?.split_inclusive('\n') {
        // Files that were joined with `cat` keep their byte order marks.
        let bare = line.trim_start_matches(BYTE_ORDER_MARK);
        match (start, after_marker(bare)) {
            (Some(start), Some(_)) => return Some(start..at),
            (None, rest) if !bare.starts_with('%') && has_content(rest.unwrap_or(bare)) => {
                start = Some(at + line.len() - bare.len());
            }
            _ => {}
        }
        at += line.len();
    }
    Some(start?..at)
}

/// What follows `---` or `...`, if the line starts or ends a document.
fn after_marker(line: &str) -> Option<&str> {
    let rest = line
        .strip_prefix("---")
        .or_else(|| line.strip_prefix("..."))?;
    (rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n', '#'])).then_some(rest)
}

fn has_content(line: &str) -> bool {
    line.trim_start()
        .chars()
        .next()
        .is_some_and(|first| first != '#')
}

/// The objects of a document that is a series of JSON objects. If the series breaks off, the rest
/// is one last document, which will fail to read.
fn json_objects(stream: &str, document: Range<usize>) -> Option<Vec<Range<usize>>> {
    let text = stream.get(document.clone())?;
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    let starts_object = |at: usize| {
        text.get(at..)
            .is_some_and(|rest| rest.trim_start().starts_with('{'))
    };
    let mut ranges = Vec::new();
    let mut start = 0;
    while starts_object(start)
        && matches!(objects.next(), Some(Ok(_)))
        && starts_object(objects.byte_offset())
    {
        ranges.push(document.start + start..document.start + objects.byte_offset());
        start = objects.byte_offset();
    }
    (start > 0).then(|| {
        ranges.push(document.start + start..document.end);
        ranges
    })
}
