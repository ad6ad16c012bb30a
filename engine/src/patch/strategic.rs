//! Strategic merge: maps merge key by key, null removes, and `$patch` says otherwise.

use std::fmt;

use super::{keyed, without};
use crate::schema::strategic_merge::MergeSchema;
use crate::{Arena, Value, go};

const DIRECTIVE: &str = "$patch";
/// How many items a list may have when it is merged by key, which takes quadratic time.
pub(crate) const MAX_MERGED_ITEMS: usize = 4096;

/// Why a patch cannot be merged. Where Kyverno fails too, the words are its own.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("wrong node kind: expected {expected} but got {found}: node contents:\n{contents}\n")]
    WrongShape {
        expected: Shape,
        found: Shape,
        contents: String,
    },
    #[error("unknown patch strategy '{0}'")]
    UnknownDirective(String),
    #[error("filter cannot create or delete objects")]
    DeletesObject,
    #[error(
        "a strategic merge cannot take a list of more than {MAX_MERGED_ITEMS} items; use patchesJson6902"
    )]
    TooManyItems,
}

/// The three kinds of YAML node. They display under the names that Kyverno has for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Scalar,
    List,
    Map,
}

/// Merges `patch`, which has no anchors, into `object`.
pub(crate) fn apply<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    patch: Value<'a>,
) -> Result<Value<'a>, Error> {
    merge(arena, MergeSchema::of(object), Some(object), Some(patch))?.ok_or(Error::DeletesObject)
}

/// Merges `patch` into `old`. `None` stands for a field that is absent, or that the patch removes.
/// What the patch does not name is still visited where it has merged lists, since Kyverno drops
/// their duplicates.
pub(super) fn merge<'a>(
    arena: &'a Arena,
    schema: MergeSchema,
    old: Option<Value<'a>>,
    patch: Option<Value<'a>>,
) -> Result<Option<Value<'a>>, Error> {
    let (old, patch) = match (old, patch) {
        (_, Some(Value::Null)) => return Ok(None),
        (None | Some(Value::Null), None) => return Ok(old),
        _ => (old.filter(|old| !old.is_null()), patch),
    };
    let shape = Shape::of(old.or(patch).unwrap_or_default());
    patch.map_or(Ok(()), |patch| shape.expect(patch))?;
    let (directive, patch) = match (shape, schema.merge_keys, old, patch) {
        // Kyverno keeps the quotes of the old value.
        (Shape::Scalar, _, Some(Value::Str(_)), Some(patch)) => {
            return Ok(Some(Value::Str(text_of(arena, patch))));
        }
        (Shape::Scalar, ..) | (Shape::List, None, ..) => return Ok(patch.or(old)),
        (.., None) => ("merge", None),
        (.., Some(patch)) => {
            let (directive, rest) = take_directive(arena, patch);
            (directive, Some(rest))
        }
    };
    let old = match directive {
        "merge" => old,
        "replace" => None,
        "delete" => return Ok(None),
        unknown => return Err(Error::UnknownDirective(unknown.to_owned())),
    };
    let patch = patch.unwrap_or_default();
    match schema.merge_keys {
        Some(keys) if shape == Shape::List => keyed::merge(
            arena,
            keys,
            schema.item(),
            old.map(Value::items),
            patch.items(),
        )
        .map(Some),
        _ => merge_maps(arena, schema, old.unwrap_or_default(), patch).map(Some),
    }
}

fn merge_maps<'a>(
    arena: &'a Arena,
    schema: MergeSchema,
    old: Value<'a>,
    patch: Value<'a>,
) -> Result<Value<'a>, Error> {
    let added = patch
        .entries()
        .iter()
        .filter(|(key, _)| old.get(key).is_none());
    let mut entries = arena.vec();
    for (key, _) in old.entries().iter().chain(added) {
        let merged = match (schema.field(key), old.get(key), patch.get(key)) {
            (None, untouched, None) => untouched,
            (schema, old, patch) => {
                merge(arena, schema.unwrap_or(MergeSchema::UNKNOWN), old, patch)?
            }
        };
        entries.extend(merged.map(|value| (*key, value)));
    }
    Ok(arena.map(&entries))
}

/// Splits the `$patch` directive, `merge` by default, from the rest of a map or a list. A list has
/// it as an item of its own.
pub(super) fn take_directive<'a>(arena: &'a Arena, patch: Value<'a>) -> (&'a str, Value<'a>) {
    if let Some(directive) = patch.get(DIRECTIVE) {
        return (text_of(arena, directive), without(arena, patch, DIRECTIVE));
    }
    let items = patch.items();
    match items
        .iter()
        .position(|item| matches!(item.entries(), [(DIRECTIVE, _)]))
    {
        Some(at) => (
            text_of(arena, items[at].at(&[DIRECTIVE])),
            arena.list(&[&items[..at], &items[at + 1..]].concat()),
        ),
        None => ("merge", patch),
    }
}

/// A scalar as YAML spells it. Anything else is empty.
pub(super) fn text_of<'a>(arena: &'a Arena, value: Value<'a>) -> &'a str {
    match value {
        Value::Str(text) => text,
        Value::Null | Value::List(_) | Value::Map(_) => "",
        scalar => arena.str(&go::json::to_string(scalar)),
    }
}

impl Shape {
    fn of(value: Value<'_>) -> Shape {
        match value {
            Value::List(_) => Shape::List,
            Value::Map(_) => Shape::Map,
            _ => Shape::Scalar,
        }
    }

    /// Checks that `value` has this shape, or is null.
    pub(crate) fn expect(self, value: Value<'_>) -> Result<(), Error> {
        match Shape::of(value) {
            found if found == self || value.is_null() => Ok(()),
            found => Err(Error::WrongShape {
                expected: self,
                found,
                contents: one_line(value),
            }),
        }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Shape::Scalar => "ScalarNode",
            Shape::List => "SequenceNode",
            Shape::Map => "MappingNode",
        })
    }
}

/// Writes JSON with sorted keys, and a space after each comma and colon.
fn one_line(value: Value<'_>) -> String {
    match value {
        Value::List(items) => format!(
            "[{}]",
            items
                .iter()
                .map(|item| one_line(*item))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        Value::Map(map) => {
            let entry = |(key, value): &(&str, Value<'_>)| {
                format!("{}: {}", Value::Str(key), one_line(*value))
            };
            let mut entries: Vec<_> = map.entries().iter().map(entry).collect();
            entries.sort();
            format!("{{{}}}", entries.join(", "))
        }
        scalar => go::json::to_string(scalar),
    }
}
