//! Merging two lists whose items have keys.
//!
//! The order and the losses are Kyverno's, which are not kubectl's:
//!
//! - The items that the patch names come first, in its order. Where two keys are in use, as with
//!   ports that give a protocol, the new items come first and the old ones keep their order.
//! - Of two old items with one key, the later stands, unpatched, in the place of the earlier.
//! - A patch item without the key removes every old item that the patch has not yet named, and an
//!   old item without it removes all the others that have it.

use rustc_hash::FxHashSet;

use super::strategic::{self, Error, MAX_MERGED_ITEMS, Shape, text_of};
use crate::schema::strategic_merge::MergeSchema;
use crate::{Arena, Value};

/// What an item has under each merge key, of which there are at most two. A missing part is empty.
type Identity<'a> = [&'a str; 2];

/// An item with its identity.
type Item<'a> = (Identity<'a>, Value<'a>);

/// Merges the items of `patch` into `old`, matching them by `keys`. `old` is `None` when the patch
/// brings the whole list.
pub(super) fn merge<'a>(
    arena: &'a Arena,
    keys: &[&str],
    schema: MergeSchema,
    old: Option<&[Value<'a>]>,
    patch: &[Value<'a>],
) -> Result<Value<'a>, Error> {
    if old.map_or(0, <[_]>::len) + patch.len() > MAX_MERGED_ITEMS {
        return Err(Error::TooManyItems);
    }
    if keys.is_empty() {
        return Ok(union(arena, patch, old.unwrap_or_default()));
    }
    let mut kept = identify(arena, keys, old.unwrap_or(patch))?;
    let patch = identify(arena, keys, patch)?;
    let bystanders = take_bystanders(&mut kept, &patch);
    let identities = identities(patch.iter().chain(&kept), keys.len() > 1);
    let has_two_keys =
        (0..2).all(|part| identities.iter().any(|identity| !identity[part].is_empty()));
    let mut result: Vec<Item<'a>> = Vec::new();
    for identity in identities {
        let is_meant = |(own, _): &Item<'a>| identity != [""; 2] && selects(identity, *own);
        let old_index = kept.iter().position(is_meant);
        let before = old_index.filter(|_| old.is_some()).map(|at| kept[at].1);
        let change = patch
            .iter()
            .find(|item| is_meant(item))
            .map(|(_, item)| *item);
        let Some(merged) = strategic::merge(arena, schema, before, change)? else {
            let lacks_a_key =
                |own: &Identity<'a>| *own == [""; 2] || (has_two_keys && own.contains(&""));
            kept.retain(|(own, _)| lacks_a_key(own) || !selects(identity, *own));
            continue;
        };
        // `$patch: replace` on an old item only moves it.
        let is_replacement =
            |change| old.is_some() && strategic::take_directive(arena, change).0 == "replace";
        if let Some(at) = old_index.filter(|_| !change.is_some_and(is_replacement)) {
            kept[at].1 = merged;
        }
        put(&mut result, (identity, merged));
    }
    for item @ (identity, _) in kept {
        if has_two_keys || identity == [""; 2] {
            result.retain(|(own, _)| !selects(identity, *own));
        }
        put(&mut result, item);
    }
    let mut items = arena.vec();
    items.reserve_exact(result.len() + bystanders.len());
    items.extend(result.into_iter().map(|(_, item)| item));
    for (_, item) in bystanders {
        items.extend(strategic::merge(arena, schema, Some(item), None)?);
    }
    Ok(Value::List(items.into_bump_slice()))
}

/// Removes and returns the old items that the patch does not name, so that they stay out of the
/// quadratic searches. It does so only in the usual case that every item has one key and no two old
/// ones share it, since they then simply follow the others.
fn take_bystanders<'a>(old: &mut Vec<Item<'a>>, patch: &[Item<'a>]) -> Vec<Item<'a>> {
    let has_one_key = |([first, second], _): &Item<'a>| !first.is_empty() && second.is_empty();
    let keys = |items: &[Item<'a>]| {
        items
            .iter()
            .map(|([key, _], _)| *key)
            .collect::<FxHashSet<_>>()
    };
    if !old.iter().chain(patch).all(has_one_key) || keys(old).len() < old.len() {
        return Vec::new();
    }
    let named = keys(patch);
    old.extract_if(.., |([key, _], _)| !named.contains(key))
        .collect()
}

/// Joins two lists of scalars, leaving out nulls and repeats.
fn union<'a>(arena: &'a Arena, first: &[Value<'a>], second: &[Value<'a>]) -> Value<'a> {
    let mut items = arena.vec();
    for item in first.iter().chain(second) {
        if !item.is_null() && !items.contains(item) {
            items.push(*item);
        }
    }
    Value::List(items.into_bump_slice())
}

/// Pairs each item with its identity. Empty items are dropped, and one that is no map is an error.
fn identify<'a>(
    arena: &'a Arena,
    keys: &[&str],
    items: &[Value<'a>],
) -> Result<Vec<Item<'a>>, Error> {
    items.iter().try_for_each(|item| Shape::Map.expect(*item))?;
    let part = |item: Value<'a>, at: usize| {
        keys.get(at)
            .map_or("", |key| text_of(arena, item.at(&[key])))
    };
    let filled = items.iter().filter(|item| !item.entries().is_empty());
    Ok(filled
        .map(|item| ([part(*item, 0), part(*item, 1)], *item))
        .collect())
}

/// Returns each distinct identity once. With `complete`, one that lacks a part takes it from
/// another that agrees on the rest.
fn identities<'i, 'a: 'i>(
    items: impl Iterator<Item = &'i Item<'a>>,
    complete: bool,
) -> Vec<Identity<'a>> {
    let mut distinct = Vec::new();
    for (identity, _) in items {
        if !distinct.contains(identity) {
            distinct.push(*identity);
        }
    }
    for first in (0..distinct.len()).filter(|_| complete) {
        let own = distinct[first];
        for second in 0..distinct.len() {
            if let Some(whole) = combine(own, distinct[second]) {
                (distinct[first], distinct[second]) = (whole, whole);
            }
        }
    }
    distinct
}

/// Joins two identities that share a part and contradict each other in none.
fn combine<'a>(one: Identity<'a>, other: Identity<'a>) -> Option<Identity<'a>> {
    let part = |at: usize| match (one[at], other[at]) {
        ("", given) | (given, "") => Some(given),
        (one, other) => (one == other).then_some(one),
    };
    (one[0] == other[0] || one[1] == other[1]).then_some([part(0)?, part(1)?])
}

/// Whether `own` has every part that `wanted` gives.
fn selects(wanted: Identity<'_>, own: Identity<'_>) -> bool {
    wanted
        .iter()
        .zip(own)
        .all(|(wanted, own)| wanted.is_empty() || *wanted == own)
}

/// Replaces the first item that has the identity of `item`, or else appends it.
fn put<'a>(items: &mut Vec<Item<'a>>, item: Item<'a>) {
    match items.iter_mut().find(|(own, _)| selects(item.0, *own)) {
        Some(namesake) => *namesake = item,
        None => items.push(item),
    }
}
