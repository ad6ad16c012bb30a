//! Which flags the overview suggests next.

use super::FEW_FAILURES;
use crate::base::printable;
use crate::model::summary::Summary;
use crate::output::render::ranking::Ranked;

/// How many flags are suggested.
const HINTS_SHOWN: usize = 3;

/// What the scan was already asked for, and so need not be suggested.
#[derive(Clone, Copy)]
pub struct FlagsGiven {
    /// Whether policies were named.
    pub policies: bool,
    /// Whether the view of workloads is shown, which has each offending field once for each owner.
    pub workload_view: bool,
    pub by_owner: bool,
    pub all_violations: bool,
    pub baseline: bool,
    pub write_baseline: bool,
    pub report: bool,
}

pub struct Hint {
    pub flags: String,
    pub purpose: &'static str,
}

/// Returns the most useful flags that were not `given`, the best first. `policies` are those that
/// have failures.
pub fn choose(given: FlagsGiven, summary: &Summary<'_>, policies: &[Ranked]) -> Vec<Hint> {
    let failures: u64 = policies.iter().map(|policy| policy.failures.total()).sum();
    let has_many = failures > FEW_FAILURES;
    let has_fixed = summary
        .baseline
        .as_ref()
        .is_some_and(|counts| counts.fixed > 0);
    let can_record = summary.is_complete() && !given.write_baseline;

    let mut hints = Vec::new();
    let mut suggest = |flags: &str, purpose| {
        hints.push(Hint {
            flags: flags.into(),
            purpose,
        })
    };
    if can_record && has_fixed && failures == 0 {
        suggest("--write-baseline FILE", "drop the fixed from the baseline");
    }
    if failures > 0 && !given.workload_view && !(given.by_owner && given.all_violations) {
        suggest("--view workloads", "what to fix in each workload");
    }
    if has_many
        && let [worst, _, ..] = policies
        && !worst.is_managed()
    {
        suggest(
            &format!("--policy {}", printable::line(&worst.name)),
            "start with the worst",
        );
    }
    if has_many && can_record && !given.baseline {
        suggest("--write-baseline FILE", "then fail on new ones only");
    }
    if has_many && !given.report {
        suggest("--report html=FILE", "a page to browse and share");
    }
    if failures > 0 && given.workload_view {
        suggest("--view full", "each rule's whole message");
    }
    if !given.policies && failures == 0 && summary.is_complete() {
        suggest(
            "builtin:best-practices builtin:rbac",
            "more policies to try",
        );
    }
    hints.truncate(HINTS_SHOWN);
    hints
}
