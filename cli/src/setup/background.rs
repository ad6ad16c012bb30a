//! `--background`: chooses the policies that Kyverno's background scan runs.

use kyverno_engine::{Family, PolicyInfo, PolicySetBuilder};

use crate::model::coverage::Coverage;
use crate::model::finding::some_names;

/// With any value, this label turns off a policy's reports.
const DISABLED_LABEL: &str = "reports.kyverno.io/disabled";
/// Kubernetes' own policies are reported only if this label is `true`.
const ENABLED_LABEL: &str = "reports.kyverno.io/enabled";

/// Drops the policies that the background scan does not run. A notice names those that are dropped
/// for their labels.
pub fn keep_scanned_policies(builder: &mut PolicySetBuilder, coverage: &Coverage) {
    let mut disabled = Vec::new();
    let mut not_enabled = Vec::new();
    builder.retain(|policy| {
        let labels = policy.document().at(&["metadata", "labels"]);
        if labels.get(DISABLED_LABEL).is_some() {
            disabled.push(policy.clone());
            return false;
        }
        if policy.family == Family::Kubernetes && labels.str_at(&[ENABLED_LABEL]) != "true" {
            not_enabled.push(policy.clone());
            return false;
        }
        policy.background
    });
    let reason = format!("policies with the label {DISABLED_LABEL}");
    notice_of_dropped(&disabled, &reason, coverage);
    let reason = format!("Kubernetes' policies without the label {ENABLED_LABEL}=true");
    notice_of_dropped(&not_enabled, &reason, coverage);
}

fn notice_of_dropped(policies: &[PolicyInfo], which: &str, coverage: &Coverage) {
    if !policies.is_empty() {
        let names = some_names(policies);
        coverage.notice(format!("--background leaves out {which}: {names}"));
    }
}
