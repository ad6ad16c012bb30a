//! Reading a null field as an absent one, for the policies that ask for it.
//!
//! Helm renders a field without a value as null, and the API server drops it. Kyverno holds
//! patterns against the null all the same, so this is done only under our annotation
//! `kyverno-rs/null-is-absent`.

use crate::policy::Run;
use crate::{Arena, Family, Mode, RuleInfo, Stage, Value};

/// Whether these rules, which are those of one classic policy, ask for it, and are about to validate
/// an object that no API server has stored yet.
pub(super) fn are_dropped_for(stage: Stage, rules: &[RuleInfo], run: &Run<'_>) -> bool {
    let policy = &rules[0].policy;
    policy.null_is_absent
        && policy.family == Family::Classic
        && stage == Stage::Validate
        && run.request.mode == Mode::Admission
        && rules.iter().any(|rule| run.may_match(rule))
}

/// Returns `value` without the entries of its maps that are null. What has none is not copied.
pub(super) fn without_nulls<'a>(arena: &'a Arena, value: Value<'a>) -> Value<'a> {
    match value {
        _ if !has_null_entry(value) => value,
        Value::List(items) => {
            let items = items.iter().map(|item| without_nulls(arena, *item));
            arena.list(&items.collect::<Vec<_>>())
        }
        _ => {
            let kept = value.entries().iter().filter(|(_, it)| !it.is_null());
            let entries = kept.map(|(key, child)| (*key, without_nulls(arena, *child)));
            arena.map(&entries.collect::<Vec<_>>())
        }
    }
}

fn has_null_entry(value: Value<'_>) -> bool {
    let mut children = value.entries().iter().map(|(_, child)| *child);
    children.any(|child| child.is_null() || has_null_entry(child))
        || value.items().iter().copied().any(has_null_entry)
}
