//! An index of where every field of a document stands.

use granit_parser::{Event, ScalarStyle};
use rustc_hash::FxHashMap;

use super::read::Events;
use super::scalar;
use crate::{FieldPath, Step};

/// The places of all the fields of one document, from a single reading of it.
///
/// It gives the same answers as [`locate`](super::locate), which reads the document for each one.
#[derive(Debug, Default)]
pub struct Outline {
    /// Where the document's value starts.
    start: usize,
    /// The entries and items of every map and list, by the number of that map or list and then by
    /// the key or the index.
    children: FxHashMap<(usize, String), Child>,
}

/// An entry of a map, or an item of a list.
#[derive(Clone, Copy, Debug)]
struct Child {
    /// The number under which its own children stand.
    number: usize,
    /// Where its key starts, or the item itself.
    offset: usize,
}

/// A map or list whose end is yet to come.
struct Open {
    number: usize,
    next: Next,
}

/// What the next node in a map or list will be.
enum Next {
    Item {
        index: usize,
    },
    Key,
    /// The value of the key that was just read, which has been given this number.
    Value {
        number: usize,
    },
}

impl Outline {
    /// Reads the first document of `text`. Of a faulty one, it holds what comes before the fault.
    pub fn new(text: &str) -> Self {
        let mut outline = Outline::default();
        let mut events = Events::new(text);
        let mut open: Vec<Open> = Vec::new();
        let mut nodes_read = 0;
        while let Ok((event, offset)) = events.next() {
            if matches!(event, Event::MappingEnd { .. } | Event::SequenceEnd { .. }) {
                open.pop();
            } else {
                let child = Child {
                    number: nodes_read,
                    offset,
                };
                nodes_read += 2;
                let number = outline.add(open.last_mut(), &event, child);
                open.extend(Open::started_by(&event, number));
            }
            if open.is_empty() {
                break;
            }
        }
        outline
    }

    /// Where a field stands, in bytes. For an absent field it is the nearest ancestor, and for one
    /// that an alias brings in, the alias.
    pub fn locate(&self, path: &FieldPath) -> usize {
        let mut found = Child {
            number: 0,
            offset: self.start,
        };
        for step in &path.0 {
            let name = match step {
                Step::Key(key) => key.clone(),
                Step::Index(index) => index.to_string(),
            };
            match self.children.get(&(found.number, name)) {
                Some(child) => found = *child,
                None => break,
            }
        }
        found.offset
    }

    /// Records the node that `event` starts, and returns the number for its children.
    fn add(&mut self, parent: Option<&mut Open>, event: &Event<'_>, child: Child) -> usize {
        let Some(parent) = parent else {
            self.start = child.offset;
            return child.number;
        };
        match parent.next {
            Next::Item { index } => {
                parent.next = Next::Item { index: index + 1 };
                self.children
                    .insert((parent.number, index.to_string()), child);
                child.number
            }
            Next::Key => {
                // A key may itself be a map, so its value gets the number after its own.
                let number = child.number + 1;
                parent.next = Next::Value { number };
                for name in spellings(event) {
                    self.children
                        .insert((parent.number, name), Child { number, ..child });
                }
                child.number
            }
            Next::Value { number } => {
                parent.next = Next::Key;
                number
            }
        }
    }
}

impl Open {
    fn started_by(event: &Event<'_>, number: usize) -> Option<Self> {
        let next = match event {
            Event::MappingStart { .. } => Next::Key,
            Event::SequenceStart { .. } => Next::Item { index: 0 },
            _ => return None,
        };
        Some(Open { number, next })
    }
}

/// The names that a key goes by: as it is written and, if it is no string, as it is read.
fn spellings(key: &Event<'_>) -> impl Iterator<Item = String> {
    let written = key.scalar().map(|(text, _)| text.to_owned());
    let read = match key.scalar() {
        Some((text, ScalarStyle::Plain { .. })) => Some(scalar::resolve(text))
            .filter(|value| value.as_str().is_none())
            .map(|value| value.to_string()),
        _ => None,
    };
    written.into_iter().chain(read)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yaml::locate;

    #[test]
    fn it_agrees_with_a_search_for_each_field() {
        let documents = [
            "# note\na:\n  b: [1, {c: 2}]\n  yes: 3\nd:\n- b: 4\n- b: 5\n",
            "a: &x {b: [1, 2]}\nd: *x\n",
            "a: {b: 1}\na: {7: 2}\n",
            "? {a: 1}\n: {b: 2}\nd: [3]\n",
            r#"{"a": {"b": [0, {"c": null}]}}"#,
            "a:\n  b: 1\nd: [\n---\na: 2\n",
            "word",
            "",
        ];
        let pointers = [
            "", "/a", "/a/b", "/a/b/1/c", "/a/b/9", "/a/true", "/a/yes", "/a/7", "/d/1/b", "/d/b",
            "/b", "/z/a",
        ];
        for document in documents {
            let outline = Outline::new(document);
            for pointer in pointers {
                let path = FieldPath::from_pointer(pointer);
                let searched = locate(document, &path, None);
                assert_eq!(outline.locate(&path), searched, "{pointer} in {document}");
            }
        }
    }
}
