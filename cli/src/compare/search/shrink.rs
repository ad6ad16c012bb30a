//! Cuts an object down to the fields that matter.

use kyverno_engine::schema::Schema;
use kyverno_engine::{Arena, Step, Value};

use super::minimal::{is_identity, is_needed};

/// Removes fields and list items from `object` for as long as `still_shows` says that what is left
/// shows the same thing. No single further part of the result can be removed.
pub fn shrink<'a>(
    arena: &'a Arena,
    schema: Option<Schema<'a>>,
    mut object: Value<'a>,
    still_shows: impl Fn(Value<'_>) -> bool,
) -> Value<'a> {
    // The parts before this index were tried in this round. Removing a part leaves their paths valid.
    let mut next = 0;
    let mut removed_any = false;
    let mut parts = removable_parts(object, schema);
    loop {
        let Some(path) = parts.get(next) else {
            if !removed_any {
                return object;
            }
            next = 0;
            removed_any = false;
            continue;
        };
        let smaller = without(arena, object, path);
        if still_shows(smaller) {
            object = smaller;
            parts = removable_parts(object, schema);
            removed_any = true;
        } else {
            next += 1;
        }
    }
}

/// Counts the values in `value`, itself included.
pub fn size(value: Value<'_>) -> usize {
    let children = value
        .entries()
        .iter()
        .map(|(_, child)| child)
        .chain(value.items());
    1 + children.map(|child| size(*child)).sum::<usize>()
}

/// Returns the path of each part that a valid object can do without, parents before their children.
fn removable_parts(object: Value<'_>, schema: Option<Schema<'_>>) -> Vec<Vec<Step>> {
    let mut parts = Vec::new();
    collect_parts(object, schema, true, &mut Vec::new(), &mut parts);
    parts
}

fn collect_parts(
    value: Value<'_>,
    schema: Option<Schema<'_>>,
    value_is_needed: bool,
    path: &mut Vec<Step>,
    parts: &mut Vec<Vec<Step>>,
) {
    if !value_is_needed {
        parts.push(path.clone());
    }
    for (key, child) in value.entries() {
        let identifies = match &path[..] {
            [] => is_identity(&[key]),
            [Step::Key(parent)] => is_identity(&[parent, key]),
            _ => false,
        };
        path.push(Step::Key((*key).to_owned()));
        let child_schema = schema.and_then(|schema| schema.field(key));
        collect_parts(
            *child,
            child_schema,
            identifies || is_needed(schema, key),
            path,
            parts,
        );
        path.pop();
    }
    let keeps_its_only_item = value_is_needed && value.items().len() == 1;
    for (index, item) in value.items().iter().enumerate() {
        path.push(Step::Index(index));
        collect_parts(
            *item,
            schema.and_then(|schema| schema.item()),
            keeps_its_only_item,
            path,
            parts,
        );
        path.pop();
    }
}

/// Returns `value` without the part at `path`.
fn without<'a>(arena: &'a Arena, value: Value<'a>, path: &[Step]) -> Value<'a> {
    match path {
        [] => value,
        [Step::Key(key), rest @ ..] => {
            let mut entries = Vec::new();
            for &(name, child) in value.entries() {
                if name != key {
                    entries.push((name, child));
                } else if !rest.is_empty() {
                    entries.push((name, without(arena, child, rest)));
                }
            }
            arena.map(&entries)
        }
        [Step::Index(index), rest @ ..] => {
            let mut items = Vec::new();
            for (position, &item) in value.items().iter().enumerate() {
                if position != *index {
                    items.push(item);
                } else if !rest.is_empty() {
                    items.push(without(arena, item, rest));
                }
            }
            arena.list(&items)
        }
    }
}
