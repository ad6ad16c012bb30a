//! Patterns: a sketch of an object, with anchors on its keys and operators in its values.

mod anchor;
pub(crate) mod leaf;
mod matcher;
mod metadata;
mod mismatch;
mod reference;

pub(crate) use anchor::Anchor;
pub(crate) use leaf::Leaf;
pub(crate) use matcher::Rejection;
pub(crate) use metadata::check_metadata;
pub(crate) use mismatch::Mismatch;
pub(crate) use reference::resolve_references;

use crate::Value;
use crate::go::wildcard;

/// A pattern whose variables have been substituted.
pub(crate) enum Pattern {
    Leaf(Leaf),
    /// The fields, in the order that Kyverno checks them, which decides the path in a message.
    Map(Vec<Field>),
    List(Vec<Pattern>),
}

/// One key of a pattern's map, with the pattern for its value.
pub(crate) struct Field {
    pub(crate) anchor: Option<Anchor>,
    pub(crate) key: String,
    /// Whether the key has wildcards that count, which only labels and annotations can.
    pub(crate) key_is_wildcard: bool,
    pub(crate) pattern: Pattern,
}

impl Field {
    /// Whether the field is checked before the plain ones, and can make its map not apply.
    pub(crate) fn is_guard(&self) -> bool {
        matches!(
            self.anchor,
            Some(Anchor::Condition | Anchor::Equality | Anchor::Existence | Anchor::Negation)
        )
    }
}

impl Pattern {
    pub(crate) fn new(source: Value<'_>) -> Self {
        Pattern::under(["", ""], source)
    }

    /// Compiles `source`, which stands under the two keys `parents`.
    fn under(parents: [&str; 2], source: Value<'_>) -> Self {
        match source {
            Value::List(items) => {
                Pattern::List(items.iter().map(|item| Pattern::new(*item)).collect())
            }
            Value::Map(map) => {
                let mut entries = map.entries().to_vec();
                let is_tags = metadata::is_tags(parents);
                entries.retain(|(_, value)| !is_tags || value.as_str().is_some());
                entries.sort_by_key(|(key, _)| *key);
                let fields = entries.into_iter().map(|(written, value)| {
                    let (anchor, key) = match Anchor::split(written) {
                        (Some(Anchor::AddIfAbsent), _) => (None, written),
                        split => split,
                    };
                    Field {
                        anchor,
                        key: key.to_owned(),
                        key_is_wildcard: is_tags && wildcard::contains(key),
                        pattern: Pattern::under([parents[1], key], value),
                    }
                });
                let (mut ordered, rest): (Vec<_>, Vec<_>) = fields.partition(Field::is_guard);
                let (anchored, plain): (Vec<_>, Vec<_>) = rest
                    .into_iter()
                    .partition(|field| field.anchor.is_some() || field.pattern.has_anchors());
                ordered.extend(anchored.into_iter().rev().chain(plain));
                Pattern::Map(ordered)
            }
            scalar => Pattern::Leaf(Leaf::new(scalar)),
        }
    }

    pub(crate) fn has_anchors(&self) -> bool {
        self.any_field(&|field| field.anchor.is_some())
    }

    /// Whether some anchor's key must be in the object for a mismatch to count as a failure.
    fn depends_on_keys(&self) -> bool {
        self.any_field(&|field| matches!(field.anchor, Some(Anchor::Condition | Anchor::Existence)))
    }

    fn any_field(&self, test: &impl Fn(&Field) -> bool) -> bool {
        match self {
            Pattern::Leaf(_) => false,
            Pattern::Map(fields) => fields
                .iter()
                .any(|field| test(field) || field.pattern.any_field(test)),
            Pattern::List(items) => items.iter().any(|item| item.any_field(test)),
        }
    }
}
