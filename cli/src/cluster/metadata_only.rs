//! Decides whether a type's metadata is enough for a scan, so that the rest never leaves the server.
//!
//! In any doubt the objects are read whole.

use kyverno_engine::{Family, ResourceType, RuleInfo, Value};

use crate::model::activity::can_be_inactive;

/// The annotation in which kubectl keeps a copy of a whole object.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Whether `rules`, with their exceptions, give the same results without all but the metadata.
pub fn is_enough(resource_type: &ResourceType, rules: &[&RuleInfo]) -> bool {
    // Baselines and `--active-only` read the spec and status of these.
    if can_be_inactive(resource_type) {
        return false;
    }
    let mut matching = rules.iter().filter(|rule| rule.matches(resource_type));
    matching.all(|rule| is_enough_for(rule, resource_type))
}

fn is_enough_for(rule: &RuleInfo, resource_type: &ResourceType) -> bool {
    let reads = rule.reads_of(resource_type);
    if !reads.is_metadata_only() {
        return false;
    }
    // A classic rule expands `{{ }}` again in a variable's value, so an annotation can name any field.
    let may_expand_annotation = rule.policy.family != Family::Cel
        && rule.policy.family != Family::Kubernetes
        && reads.may_read(&["metadata", "annotations"])
        && has_variables(rule.policy.document().at(&["spec"]));
    // It takes a Secret's data to mask the copies of it in a message.
    let may_quote_secret = resource_type.kind == "Secret"
        && reads.may_read(&["metadata", "annotations", LAST_APPLIED]);
    !may_expand_annotation && !may_quote_secret
}

/// Whether any text in a part of a policy has a `{{ }}`.
fn has_variables(value: Value<'_>) -> bool {
    value.as_str().is_some_and(|text| text.contains("{{"))
        || value.items().iter().any(|item| has_variables(*item))
        || value
            .entries()
            .iter()
            .any(|(key, field)| key.contains("{{") || has_variables(*field))
}
