//! From a field of a judged object to its line and column in a file.

use std::cell::RefCell;
use std::ops::Range;

use kyverno_engine::{FieldPath, Step, Value, yaml};

use crate::model::batch::Origin;
use crate::model::finding::Judged;

/// Both count from 1, and the column counts characters.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// How far a worker has got in a file. It takes objects in order, so a long file is read once, not once a field.
#[derive(Default)]
struct Bookmark {
    /// Its path and length.
    file: (String, usize),
    /// The start of the last object.
    last: Option<(usize, Position)>,
    /// Where the last List starts.
    list: Option<usize>,
    /// Its items, unless they cannot be read one by one.
    items: Vec<Range<usize>>,
}

thread_local! {
    static BOOKMARK: RefCell<Bookmark> = RefCell::default();
}

impl Position {
    const START: Position = Position { line: 1, column: 1 };

    /// Where the field at `pointer` stands, or else its nearest ancestor. None for an object of a cluster.
    pub fn of(judged: &Judged<'_>, pointer: &str) -> Option<Self> {
        let Origin::File {
            path,
            text,
            document,
            item,
        } = judged.origin
        else {
            return None;
        };
        BOOKMARK.with_borrow_mut(|bookmark| {
            if bookmark.file.0 != path || bookmark.file.1 != text.len() {
                *bookmark = Bookmark {
                    file: (path.to_owned(), text.len()),
                    ..Bookmark::default()
                };
            }
            bookmark.find(text, document, item, steps(judged.object, pointer))
        })
    }

    fn after(self, text: &str) -> Self {
        match text.rsplit_once('\n') {
            None => Position {
                column: self.column + text.chars().count(),
                ..self
            },
            Some((lines, last)) => Position {
                line: self.line + 1 + memchr::memchr_iter(b'\n', lines.as_bytes()).count(),
                column: 1 + last.chars().count(),
            },
        }
    }
}

impl Bookmark {
    fn find(
        &mut self,
        text: &str,
        document: usize,
        item: Option<usize>,
        mut steps: Vec<Step>,
    ) -> Option<Position> {
        let rest = text.get(document..)?;
        if let Some(index) = item {
            if self.list.replace(document) != Some(document) {
                self.items = yaml::list_items(rest).unwrap_or_default();
            }
            if let Some(range) = self.items.get(index).cloned() {
                let start = self.move_to(text, document + range.start)?;
                return in_item(rest.get(range)?, start, &FieldPath(steps));
            }
            steps.splice(..0, [Step::Key("items".into()), Step::Index(index)]);
        }
        let offset = yaml::locate(rest, &FieldPath(steps), None);
        Some(self.move_to(text, document)?.after(rest.get(..offset)?))
    }

    fn move_to(&mut self, text: &str, offset: usize) -> Option<Position> {
        let (from, place) = self
            .last
            .filter(|(last, _)| *last <= offset)
            .unwrap_or((0, Position::START));
        let place = place.after(text.get(from..offset)?);
        self.last = Some((offset, place));
        Some(place)
    }
}

fn in_item(item: &str, start: Position, path: &FieldPath) -> Option<Position> {
    // The first key of a block map has to line up with the others.
    let indent = if item.starts_with('{') {
        0
    } else {
        start.column - 1
    };
    let offset = yaml::locate(&(" ".repeat(indent) + item), path, None);
    Some(start.after(item.get(..offset.saturating_sub(indent))?))
}

/// Kyverno's paths do not escape the slash in a key such as `example.com/team`, so the object decides.
fn steps(mut value: Value<'_>, pointer: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    let mut parts = FieldPath::from_pointer(pointer).0.into_iter().peekable();
    while let Some(mut step) = parts.next() {
        if let (Step::Key(prefix), Some(Step::Key(name))) = (&step, parts.peek())
            && value.get(prefix).is_none()
        {
            step = Step::Key(format!("{prefix}/{name}"));
            parts.next();
        }
        value = match &step {
            Step::Key(key) => value.at(&[key]),
            Step::Index(index) => value.items().get(*index).copied().unwrap_or(Value::Null),
        };
        steps.push(step);
    }
    steps
}
