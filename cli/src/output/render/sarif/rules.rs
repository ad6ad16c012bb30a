//! The descriptions of the rules, and how severities become SARIF's levels.

use std::collections::BTreeMap;

use kyverno_engine::{PolicyInfo, RuleInfo};
use serde_json::{Value, json};

use super::message;
use crate::base::printable;
use crate::model::finding::{Grade, policy_name, rule_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;

/// The most characters that GitHub allows a rule's title or description.
const DESCRIPTION_CHARS: usize = 1000;
/// The tag without which GitHub ignores `security-severity`.
const SECURITY_TAG: &str = "security";

/// Returns the id by which results refer to a rule.
pub fn id(rule: &RuleInfo) -> String {
    printable::line(&rule_name(rule)).into_owned()
}

/// Describes the rules that matched something. Policies of different kinds may share a name, and get
/// one descriptor then, since ids must be unique.
pub fn descriptors(summary: &Summary<'_>) -> Vec<Value> {
    let by_id: BTreeMap<_, _> = summary
        .rules
        .iter()
        .filter(|rule| summary.tally.rules[rule.index].matched())
        .map(|rule| (id(rule), rule))
        .collect();
    by_id
        .into_iter()
        .map(|(id, rule)| descriptor(&id, &rule.policy))
        .collect()
}

fn descriptor(id: &str, policy: &PolicyInfo) -> Value {
    let severity = Severity::of(policy);
    let title = if policy.title.is_empty() {
        id
    } else {
        &policy.title
    };
    let description = match policy.description.trim() {
        "" => title,
        description => description,
    };
    let mut tags: Vec<_> = policy.category.split(',').map(str::trim).collect();
    tags.retain(|tag| !tag.is_empty());
    tags.sort_unstable();
    tags.dedup();
    let mut properties = json!({ "policy": policy_name(policy), "policyKind": policy.kind });
    if let Some(score) = security_score(severity) {
        properties["severity"] = severity.name().into();
        properties["security-severity"] = score.into();
        if !tags.contains(&SECURITY_TAG) {
            tags.push(SECURITY_TAG);
        }
    }
    properties["tags"] = tags.into();
    let failure = if policy.scored {
        Grade::Fail
    } else {
        Grade::Warn
    };
    json!({
        "id": id,
        "shortDescription": short_message(title),
        "fullDescription": short_message(description),
        "help": message(description),
        "defaultConfiguration": { "level": level(failure, severity) },
        "properties": properties,
    })
}

/// Makes a [`message`] that, with its escapes, has at most [`DESCRIPTION_CHARS`].
fn short_message(text: &str) -> Value {
    let mut kept: String = text.chars().take(DESCRIPTION_CHARS).collect();
    loop {
        let shortened = message(&kept);
        let length = shortened["text"]
            .as_str()
            .unwrap_or_default()
            .chars()
            .count();
        if length <= DESCRIPTION_CHARS {
            return shortened;
        }
        kept.pop();
    }
}

/// Returns the level of a result with this grade, under a policy of this severity.
pub fn level(grade: Grade, severity: Severity) -> &'static str {
    match (grade, severity) {
        (Grade::Error, _) => "error",
        (_, Severity::Info | Severity::Low) => "note",
        (Grade::Warn, _) | (_, Severity::Medium) => "warning",
        _ => "error",
    }
}

/// Returns a score that GitHub's code scanning shows as this severity.
fn security_score(severity: Severity) -> Option<&'static str> {
    match severity {
        Severity::Critical => Some("9.5"),
        Severity::High => Some("8.0"),
        Severity::Medium => Some("5.5"),
        Severity::Low => Some("2.0"),
        Severity::Info => Some("0.0"),
        Severity::Unset => None,
    }
}
