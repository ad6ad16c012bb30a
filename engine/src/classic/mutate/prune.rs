//! Taking the conditions out of a patch, once they are known to hold.
//!
//! A map that is left empty goes too, and so does one that was written empty, such as `emptyDir:
//! {}`.

use super::anchors::NotApplied;
use crate::classic::pattern::Anchor;
use crate::{Arena, Value};

/// Whether `key` is a conditional or a global anchor.
pub(super) fn is_condition(key: &str) -> bool {
    matches!(
        Anchor::split(key).0,
        Some(Anchor::Condition | Anchor::Global)
    )
}

/// Whether `patch` has an anchor that means something in a mutation. The others are plain keys
/// here.
pub(super) fn has_anchors(patch: Value<'_>) -> bool {
    any_key(patch, &|key| {
        matches!(
            Anchor::split(key).0,
            Some(Anchor::Condition | Anchor::Global | Anchor::AddIfAbsent)
        )
    })
}

/// Whether `test` holds for some key at any depth of `value`.
pub(super) fn any_key(value: Value<'_>, test: &impl Fn(&str) -> bool) -> bool {
    value.items().iter().any(|item| any_key(*item, test))
        || value
            .entries()
            .iter()
            .any(|(key, child)| test(key) || any_key(*child, test))
}

/// Prunes a whole patch. At the top, a condition that leaves something keeps its brackets.
pub(super) fn patch<'a>(arena: &'a Arena, patch: Value<'a>) -> Result<Value<'a>, NotApplied> {
    let mut entries = arena.vec();
    for (key, child) in patch.entries() {
        entries.extend(entry(arena, key, *child)?.map(|child| (*key, child)));
    }
    Ok(arena.map(&entries))
}

/// What is left of `patch`, if anything is.
pub(super) fn value<'a>(
    arena: &'a Arena,
    patch: Value<'a>,
) -> Result<Option<Value<'a>>, NotApplied> {
    match patch {
        Value::Map(map) => {
            let mut entries = arena.vec();
            for (key, child) in map.entries() {
                let name = if is_condition(key) {
                    Anchor::split(key).1
                } else {
                    key
                };
                entries.extend(entry(arena, key, *child)?.map(|child| (name, child)));
            }
            Ok((!entries.is_empty()).then(|| arena.map(&entries)))
        }
        Value::List(items @ [_, ..]) => list(arena, items),
        other => Ok(Some(other)),
    }
}

/// Prunes one entry of a map. A condition on a scalar goes. The plain fields of a condition on a
/// map stay, and are merged.
fn entry<'a>(
    arena: &'a Arena,
    key: &str,
    child: Value<'a>,
) -> Result<Option<Value<'a>>, NotApplied> {
    match child {
        Value::Map(_) | Value::List(_) => value(arena, child),
        scalar => Ok((!is_condition(key)).then_some(scalar)),
    }
}

/// Drops the items that have anchors. Kyverno counts their places in the list as written, although
/// each removal shortens it: from the second on it takes out a later item, or runs off the end.
fn list<'a>(arena: &'a Arena, written: &[Value<'a>]) -> Result<Option<Value<'a>>, NotApplied> {
    let mut items = arena.vec();
    let mut unwanted = arena.vec();
    for (index, item) in written.iter().enumerate() {
        let pruned = if has_anchors(*item) {
            None
        } else {
            value(arena, *item)?
        };
        unwanted.extend(pruned.is_none().then_some(index));
        items.push(pruned.unwrap_or(*item));
    }
    for index in unwanted {
        if index >= items.len() {
            return Err(NotApplied::Crash);
        }
        items.remove(index);
    }
    Ok((!items.is_empty()).then(|| Value::List(items.into_bump_slice())))
}
