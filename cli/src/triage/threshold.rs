//! `--fail-on-severity`: which failures fail the run.

use kyverno_engine::RuleInfo;

use crate::model::coverage::Coverage;
use crate::model::finding::{Grade, some_names};
use crate::model::severity::Severity;
use crate::model::summary::Summary;

/// Counts the failures of policies whose severity is below `least`. One without a severity is never
/// below: nobody has said that it does not matter.
pub fn tolerated(summary: &Summary<'_>, least: Option<Severity>) -> u64 {
    let is_below = |severity| severity != Severity::Unset && Some(severity) < least;
    let rules = summary
        .rules
        .iter()
        .filter(|rule| is_below(Severity::of(&rule.policy)));
    rules.map(|rule| failures(summary, rule)).sum()
}

/// Gives the notices that say which failures leave the exit status alone, and which policies fail
/// the run only because they have no severity.
pub fn explain(summary: &Summary<'_>, least: Severity, coverage: &Coverage) {
    let count = tolerated(summary, Some(least));
    if count > 0 {
        coverage.notice(format!(
            "{count} failure(s) below severity {} do not fail the run",
            least.name()
        ));
    }
    let failing = summary
        .rules
        .iter()
        .filter(|rule| failures(summary, rule) > 0)
        .map(|rule| &*rule.policy);
    let unrated = some_names(failing.filter(|policy| Severity::of(policy) == Severity::Unset));
    if !unrated.is_empty() {
        coverage.notice(format!(
            "policies without a severity always fail the run: {unrated}; annotate them with policies.kyverno.io/severity"
        ));
    }
}

fn failures(summary: &Summary<'_>, rule: &RuleInfo) -> u64 {
    summary.tally.rules[rule.index].counts.of(Grade::Fail)
}
