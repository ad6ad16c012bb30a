//! The two ways in which policies describe a change to an object.

pub(crate) mod json;
mod keyed;
pub(crate) mod strategic;

use crate::{Arena, Value};

/// How many values a patched object may have. A patch that copies can double it each time.
const MAX_VALUES: usize = 1 << 20;
/// How deep a patched object may be.
const MAX_DEPTH: usize = 256;

/// A patched object is past the limits on its size or depth.
#[derive(Debug, thiserror::Error)]
#[error("the patched object has more than {MAX_VALUES} values or {MAX_DEPTH} levels")]
pub(crate) struct TooLarge;

/// Returns `object` if it is within the limits on size and depth.
pub(crate) fn within_limits(object: Value<'_>) -> Result<Value<'_>, TooLarge> {
    let mut values_left = MAX_VALUES;
    if fits(object, MAX_DEPTH, &mut values_left) {
        Ok(object)
    } else {
        Err(TooLarge)
    }
}

/// Whether `value` is at most `depth` deep and has no more values than are `left`.
fn fits(value: Value<'_>, depth: usize, left: &mut usize) -> bool {
    if depth == 0 || *left == 0 {
        return false;
    }
    *left -= 1;
    let mut children = value
        .items()
        .iter()
        .chain(value.entries().iter().map(|(_, child)| child));
    children.all(|child| fits(*child, depth - 1, left))
}

/// Returns a copy of `map` that lacks `key`.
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
