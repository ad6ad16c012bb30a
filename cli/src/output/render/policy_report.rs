//! What the two spellings of the policy report share.

use kyverno_engine::{PolicyInfo, RuleInfo};
use serde_json::json;

use crate::model::finding::{Finding, Judged, is_classic};
use crate::model::summary::Summary;

/// The schema has no field for coverage, so it goes in annotations, which may hold 256 KiB in all.
const COMPLETE_ANNOTATION: &str = "kyverno-rs/complete";
const COVERAGE_ANNOTATION: &str = "kyverno-rs/coverage";
const LISTED_ENTRIES: usize = 100;

/// The policy's severity, or nothing if the schema would refuse it.
pub fn severity(policy: &PolicyInfo) -> &str {
    match policy.severity.as_str() {
        known @ ("critical" | "high" | "medium" | "low" | "info") => known,
        _ => "",
    }
}

/// The `process` property of a rule's results.
pub fn process(rule: &RuleInfo) -> &'static str {
    let policy = &rule.policy;
    match is_classic(policy) {
        true if !policy.background => "admission review",
        false if policy.source == "kyverno" => "",
        false if policy.kind == "GeneratingPolicy" => "admission review",
        _ => "background scan",
    }
}

/// Every property of a result, sorted by name. Empty if there is none but `process`, which is the usual case.
pub fn properties<'a>(judged: &Judged<'a>, finding: &Finding<'a>) -> Vec<(&'a str, &'a str)> {
    let cluster = Some(("cluster", judged.cluster)).filter(|(_, name)| !name.is_empty());
    let mut properties: Vec<_> = cluster
        .into_iter()
        .chain(finding.properties.iter().copied())
        .collect();
    if !properties.is_empty() {
        properties.push(("process", process(finding.rule)));
        properties.sort_by_key(|(name, _)| *name);
        properties.dedup_by_key(|(name, _)| *name);
    }
    properties
}

/// The annotations that say whether the scan was complete, and what it covered.
pub fn annotations(summary: &Summary<'_>) -> [(&'static str, String); 2] {
    let kinds = summary
        .kinds
        .iter()
        .filter(|(resource_type, _)| !resource_type.kind.is_empty());
    let scanned = kinds.map(|(resource_type, objects)| {
        json!({ "apiVersion": resource_type.api_version(), "kind": resource_type.kind, "objects": objects })
    });
    let mut coverage = json!({
        "scanned": scanned.collect::<Vec<_>>(),
        "gaps": shortened(summary.gaps.iter().map(ToString::to_string).collect()),
        "notices": shortened(summary.notices.clone()),
        "unmatchedRules": shortened(summary.unmatched_rules()),
    });
    if let Some(standing) = summary.baseline {
        coverage["baseline"] = json!(standing);
    }
    [
        (COMPLETE_ANNOTATION, summary.is_complete().to_string()),
        (COVERAGE_ANNOTATION, coverage.to_string()),
    ]
}

fn shortened(mut entries: Vec<String>) -> Vec<String> {
    if entries.len() > LISTED_ENTRIES {
        let rest = entries.split_off(LISTED_ENTRIES).len();
        entries.push(format!("and {rest} more"));
    }
    entries
}
