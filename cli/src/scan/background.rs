//! `--background`: amends verdicts to what Kyverno's background scan reports.

use kyverno_engine::{Compat, Family, Outcome, Stage, Verdict};

use crate::model::finding::changes_something;

/// Kyverno's message for an object that a policy would still change.
const NOT_APPLIED: &str = "mutation is not applied";
/// The message of a CEL policy whose match conditions do not hold. An exception gives another.
const CONDITIONS_UNMET: &str = "skip";

/// Fails each CEL mutation that would still change an object, and drops the results that the
/// background scan of this release does not report.
pub fn amend(verdicts: &mut Vec<Verdict<'_>>, compat: Compat) {
    if compat.background_scan_omits_unmet_conditions() {
        verdicts.retain(|verdict| !has_unmet_conditions(verdict));
    }
    for verdict in verdicts {
        let policy = &verdict.rule.policy;
        let is_scanned_mutation = verdict.rule.stage == Stage::Mutate
            && matches!(policy.family, Family::Cel | Family::Kubernetes);
        if is_scanned_mutation
            && verdict.outcome == Outcome::Pass
            && changes_something(verdict.effects)
        {
            verdict.message = NOT_APPLIED;
            verdict.outcome = if policy.scored {
                Outcome::Fail
            } else {
                Outcome::Warn
            };
        }
    }
}

/// Whether this is the `skip` of a ValidatingPolicy whose match conditions leave the object out.
fn has_unmet_conditions(verdict: &Verdict<'_>) -> bool {
    verdict.outcome == Outcome::Skip
        && verdict.message == CONDITIONS_UNMET
        && matches!(
            verdict.rule.policy.kind.as_str(),
            "ValidatingPolicy" | "NamespacedValidatingPolicy"
        )
}
