//! Finds where a field is written in the text of a document.

use granit_parser::{Event, ScalarStyle};

use super::read::Events;
use super::scalar;
use crate::{FieldPath, Step};

/// Returns the byte offset of a field in a document. For an absent field it is that of the nearest
/// ancestor, and for one that an alias brings in, that of the alias. With `within`, it is the
/// offset of that byte of the field's string.
pub fn locate(document: &str, path: &FieldPath, within: Option<usize>) -> usize {
    let mut search = Search {
        document,
        events: Events::new(document),
        within,
        best: 0,
    };
    if let Ok((root, at)) = search.events.next() {
        search.best = at;
        search.descend(root, at, &path.0);
    }
    search.best
}

struct Search<'a> {
    document: &'a str,
    events: Events<'a>,
    within: Option<usize>,
    /// The offset of the deepest part of the path that has been found so far.
    best: usize,
}

impl<'a> Search<'a> {
    /// Looks for `path` in the node that `event` starts. It reads to the end of the node, since of
    /// two equal keys the later one counts.
    fn descend(&mut self, event: Event<'a>, at: usize, path: &[Step]) -> Option<()> {
        match (&event, path.split_first()) {
            (Event::MappingStart { .. }, Some((step, rest))) => loop {
                let (key, key_at) = self.events.next().ok()?;
                if matches!(key, Event::MappingEnd { .. }) {
                    return Some(());
                }
                let wanted = is_key(&key, step);
                self.skip(&key)?;
                let (value, value_at) = self.events.next().ok()?;
                if wanted {
                    self.best = key_at;
                    self.descend(value, value_at, rest)?;
                } else {
                    self.skip(&value)?;
                }
            },
            (Event::SequenceStart { .. }, Some((Step::Index(wanted), rest))) => {
                for index in 0.. {
                    match self.events.next().ok()? {
                        (Event::SequenceEnd { .. }, _) => break,
                        (item, item_at) if index == *wanted => {
                            self.best = item_at;
                            self.descend(item, item_at, rest)?;
                        }
                        (item, _) => self.skip(&item)?,
                    }
                }
                Some(())
            }
            (Event::Scalar { value, .. }, None) => {
                if let Some(within) = self.within {
                    self.best = at + align(self.document.get(at..)?, value, within);
                }
                Some(())
            }
            _ => self.skip(&event),
        }
    }

    /// Reads to the end of the node that `event` starts.
    fn skip(&mut self, event: &Event<'a>) -> Option<()> {
        let mut open = nesting(event);
        while open > 0 {
            open += nesting(&self.events.next().ok()?.0);
        }
        Some(())
    }
}

/// How many levels of lists and maps an event opens, or closes if it is negative.
fn nesting(event: &Event<'_>) -> i32 {
    match event {
        Event::MappingStart { .. } | Event::SequenceStart { .. } => 1,
        Event::MappingEnd { .. } | Event::SequenceEnd { .. } => -1,
        _ => 0,
    }
}

fn is_key(key: &Event<'_>, step: &Step) -> bool {
    match (key.scalar(), step) {
        (Some((text, _)), Step::Key(name)) if text == name => true,
        (Some((text, ScalarStyle::Plain { .. })), Step::Key(name)) => {
            scalar::resolve(text).to_string() == *name
        }
        (Some((text, _)), Step::Index(index)) => text.parse() == Ok(*index),
        _ => false,
    }
}

/// Where byte `within` of a scalar's `value` stands in its `source`. Quoting and folding only add
/// characters and change white space, so the other characters come in the same order in both.
fn align(source: &str, value: &str, within: usize) -> usize {
    let mut unread = source.char_indices();
    let mut found = 0;
    for (at, wanted) in value
        .char_indices()
        .filter(|(_, character)| !character.is_whitespace())
    {
        let Some((offset, _)) = unread.find(|(_, character)| *character == wanted) else {
            return 0;
        };
        if at >= within {
            return offset;
        }
        found = offset + wanted.len_utf8();
    }
    found
}
