//! The two ways in which policies describe a change to an object.

pub(crate) mod json;
mod keyed;
mod schema;
pub(crate) mod strategic;

use crate::{Arena, Value};

/// How many values a patched object may have. A patch that copies can double it each time.
const MAX_VALUES: usize = 1 << 20;
/// How deep a patched object may be.
const MAX_DEPTH: usize = 256;

#[derive(Debug, thiserror::Error)]
#[error("the patched object has more than {MAX_VALUES} values or {MAX_DEPTH} levels")]
pub(crate) struct TooLarge;

pub(crate) fn within_limits(object: Value<'_>) -> Result<Value<'_>, TooLarge> {
    fits(object, MAX_DEPTH, &mut { MAX_VALUES })
        .then_some(object)
        .ok_or(TooLarge)
}

/// Whether `value` is at most `depth` deep and has no more values than are `left`.
fn fits(value: Value<'_>, depth: usize, left: &mut usize) -> bool {
    let (Some(depth), Some(fewer)) = (depth.checked_sub(1), left.checked_sub(1)) else {
        return false;
    };
    *left = fewer;
    let mut children = value
        .items()
        .iter()
        .chain(value.entries().iter().map(|(_, child)| child));
    children.all(|child| fits(*child, depth, left))
}

/// A map without one of its keys.
pub(crate) fn without<'a>(arena: &'a Arena, map: Value<'a>, key: &str) -> Value<'a> {
    arena.map(
        arena.collect(
            map.entries()
                .iter()
                .copied()
                .filter(|(other, _)| *other != key),
        ),
    )
}
