//! Labels and annotations in a pattern. Kyverno leaves out those whose value is not a string.

use super::Anchor;
use crate::Value;
use crate::policy::{Node, Parsed};

/// Whether a map under these two keys holds labels or annotations.
pub(super) fn is_tags(parents: [&str; 2]) -> bool {
    matches!(parents, ["metadata", "labels" | "annotations"])
}

/// Checks a pattern for labels and annotations that are not strings. As in Kyverno, one in the
/// object's own metadata is an error; one elsewhere gets a warning.
pub(crate) fn check_metadata(pattern: &Node<'_>) -> Parsed<()> {
    for tags in ["labels", "annotations"].map(|key| pattern.field("metadata").field(key)) {
        if let Some(key) = first_ignored(tags.value()) {
            return Err(tags
                .field(key)
                .error("a label or an annotation must be a string; put it in quotes"));
        }
    }
    if let Some(key) = find_ignored(["", ""], pattern.value()) {
        pattern.warn(format!(
            "as in Kyverno, `{key}` is not checked, since its value is no string; put it in quotes"
        ));
    }
    Ok(())
}

/// The first key whose value is not a string.
fn first_ignored(tags: Value<'_>) -> Option<&str> {
    tags.entries()
        .iter()
        .find(|(_, value)| value.as_str().is_none())
        .map(|(key, _)| *key)
}

/// Searches a pattern, which stands under the keys `parents`, for such a label or annotation.
fn find_ignored<'a>(parents: [&str; 2], pattern: Value<'a>) -> Option<&'a str> {
    if is_tags(parents) {
        return first_ignored(pattern);
    }
    let in_entry =
        |(key, child): &(&str, Value<'a>)| find_ignored([parents[1], Anchor::split(key).1], *child);
    let in_items = || {
        pattern
            .items()
            .iter()
            .find_map(|item| find_ignored(["", ""], *item))
    };
    pattern
        .entries()
        .iter()
        .find_map(in_entry)
        .or_else(in_items)
}
