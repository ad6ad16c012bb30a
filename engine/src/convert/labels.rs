//! Label selectors and annotations, with the wildcards that Kyverno allows in them.

use super::expr::{EMPTY_MAP, Expr, Var, and, exists, is_in, not, text, texts};
use super::strings::fits;
use super::term::Case;
use crate::go::wildcard;
use crate::policy::{Node, Parsed};

/// Whether a label selector, with the wildcards that Kyverno allows, selects `labels`.
pub(super) fn selects(selector: &Node<'_>, labels: &Case) -> Parsed<Expr> {
    let pairs = selector.field("matchLabels").string_map()?;
    let requirements = selector.field("matchExpressions").each(|requirement| {
        let found = labels.entry(text(requirement.field("key").str()?));
        let is_listed = and([
            found.when.clone(),
            is_in(found.value, texts(requirement.field("values").strings()?)),
        ]);
        Ok(match requirement.field("operator").str()? {
            "In" => is_listed,
            "NotIn" => not(is_listed),
            "Exists" => found.when,
            _ => not(found.when),
        })
    })?;
    Ok(and(pairs
        .iter()
        .map(|(key, value)| has_entry(labels, key, value))
        .chain(requirements)))
}

/// Whether some entry of a map of strings matches both wildcard patterns.
pub(super) fn has_entry(map: &Case, key: &str, value: &str) -> Expr {
    if !wildcard::contains(key) {
        let found = map.entry(text(key));
        return and([found.when, fits(found.value, value)]);
    }
    let own = Var::new("key");
    exists(
        map.or_else(EMPTY_MAP),
        &own,
        and([
            fits(own.read(), key),
            fits(map.value.clone().at(own.read()), value),
        ]),
    )
}
