//! `--policy` and `--severity`: which of the loaded policies run.

use std::collections::BTreeSet;

use kyverno_engine::{PolicyInfo, PolicySetBuilder, wildcard_matches};

use super::ChoiceArgs;
use crate::coverage::{Coverage, Gap};
use crate::finding::policy_name;
use crate::severity::Severity;
use crate::source::cluster::catalog::did_you_mean;

/// How many policies a message names before it counts the rest.
const POLICIES_NAMED: usize = 5;

/// Drops the policies that were not chosen. A choice that leaves nothing to run is a gap.
pub fn choose_policies(builder: &mut PolicySetBuilder, args: &ChoiceArgs, coverage: &Coverage) {
    if args.is_everything() {
        return;
    }
    let is_named = |policy: &PolicyInfo| {
        args.policies.is_empty() || args.policies.iter().any(|glob| matches(glob, policy))
    };
    let is_severe = |policy: &PolicyInfo| {
        args.severity.is_empty() || args.severity.contains(&Severity::of(policy))
    };
    let mut loaded = Vec::new();
    builder.retain(|policy| {
        loaded.push(policy.clone());
        is_named(policy) && is_severe(policy)
    });
    if loaded.is_empty() {
        return;
    }
    for glob in args
        .policies
        .iter()
        .filter(|glob| !loaded.iter().any(|policy| matches(glob, policy)))
    {
        let nearest = did_you_mean(glob, loaded.iter().map(|policy| policy.name.as_str()));
        let remedy =
            nearest.unwrap_or_else(|| format!("the loaded ones are {}", some_names(&loaded)));
        let mut gap = Gap::new(format!("no policy matches --policy {glob}"), remedy);
        gap.scope.policy.clone_from(glob);
        coverage.gap(gap);
    }
    let (chosen, left_out): (Vec<_>, Vec<_>) = loaded
        .iter()
        .filter(|policy| is_named(policy))
        .partition(|p| is_severe(p));
    if chosen.is_empty() && !left_out.is_empty() {
        let present: BTreeSet<_> = left_out.iter().map(|policy| Severity::of(policy)).collect();
        let present: Vec<_> = present.into_iter().map(Severity::label).collect();
        coverage.gap(Gap::new(
            "no policy matches --severity",
            format!("theirs are {}", present.join(", ")),
        ));
    }
    let unrated = some_names(
        left_out
            .into_iter()
            .filter(|policy| Severity::of(policy) == Severity::Unset),
    );
    if !chosen.is_empty() && !unrated.is_empty() {
        coverage.notice(format!(
            "--severity leaves out policies that have none: {unrated}; put `none` in its list to run them"
        ));
    }
}

fn matches(glob: &str, policy: &PolicyInfo) -> bool {
    wildcard_matches(glob.trim(), &policy.name)
        || wildcard_matches(glob.trim(), &policy_name(policy))
}

/// The first few names, and the number of the others.
pub fn some_names<'a>(policies: impl IntoIterator<Item = &'a PolicyInfo>) -> String {
    let names: BTreeSet<_> = policies.into_iter().map(policy_name).collect();
    let shown = names
        .iter()
        .take(POLICIES_NAMED)
        .cloned()
        .collect::<Vec<_>>()
        .join(", ");
    match names.len().saturating_sub(POLICIES_NAMED) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}
