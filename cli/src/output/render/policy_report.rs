//! What the YAML, the JSON and the published forms of a policy report share.

use kyverno_engine::{PolicyInfo, RuleInfo};
use serde_json::json;

use crate::base::phrases::first_and_rest;
use crate::model::finding::{Finding, Judged, is_classic};
use crate::model::summary::Summary;

/// Says whether the scan was complete. The report's schema has no field for that.
pub const COMPLETE_ANNOTATION: &str = "kyverno-rs/complete";
/// Says what was scanned and what was not, as JSON.
const COVERAGE_ANNOTATION: &str = "kyverno-rs/coverage";
/// How many entries of each list the coverage holds, since annotations may take only 256 KiB.
const LISTED_ENTRIES: usize = 100;

/// Returns the policy's severity, or nothing if the report's schema would refuse it.
pub fn severity(policy: &PolicyInfo) -> &str {
    match policy.severity.as_str() {
        known @ ("critical" | "high" | "medium" | "low" | "info") => known,
        _ => "",
    }
}

/// Returns the `process` property of a rule's results, as the Kyverno CLI gives it.
pub fn process(rule: &RuleInfo) -> &'static str {
    let policy = &rule.policy;
    if !is_classic(policy) && policy.source == "kyverno" {
        ""
    } else if (is_classic(policy) && !policy.background) || policy.kind == "GeneratingPolicy" {
        "admission review"
    } else {
        "background scan"
    }
}

/// Returns the property that says whether a failure is Audit or Enforce.
pub fn action_property(finding: &Finding<'_>) -> Option<(&'static str, &'static str)> {
    Some(("failureAction", finding.failure_action()?))
}

/// Returns every property of a result, sorted by name. The list is empty if there is none but
/// `process`, as for most passes, so that the renderers can use text that they prepared.
pub fn properties<'a>(judged: &Judged<'a>, finding: &Finding<'a>) -> Vec<(&'a str, &'a str)> {
    let mut properties = Vec::new();
    if !judged.cluster.is_empty() {
        properties.push(("cluster", judged.cluster));
    }
    properties.extend(finding.properties.iter());
    properties.extend(action_property(finding));
    if !properties.is_empty() {
        properties.push(("process", process(finding.rule)));
        properties.sort_by_key(|(name, _)| *name);
        properties.dedup_by_key(|(name, _)| *name);
    }
    properties
}

/// Returns the annotations that say whether the scan was complete, and what it covered.
pub fn annotations(summary: &Summary<'_>) -> [(&'static str, String); 2] {
    let mut scanned = Vec::new();
    for (resource_type, objects) in &summary.kinds {
        if !resource_type.kind.is_empty() {
            scanned.push(json!({
                "apiVersion": resource_type.api_version(),
                "kind": resource_type.kind,
                "objects": objects,
            }));
        }
    }
    let mut coverage = json!({
        "scanned": scanned,
        "gaps": first_and_rest(summary.gaps.iter().map(ToString::to_string), LISTED_ENTRIES),
        "notices": first_and_rest(summary.notices.iter().cloned(), LISTED_ENTRIES),
        "unmatchedRules": first_and_rest(summary.unmatched_rules(), LISTED_ENTRIES),
    });
    if let Some(counts) = &summary.baseline {
        coverage["baseline"] = json!(counts);
    }
    [
        (COMPLETE_ANNOTATION, summary.is_complete().to_string()),
        (COVERAGE_ANNOTATION, coverage.to_string()),
    ]
}
