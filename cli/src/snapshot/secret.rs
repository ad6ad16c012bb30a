//! Leaves the data of Secrets out of a snapshot, and keeps rules from judging what is left in its
//! place.

use std::sync::Arc;

use kyverno_engine::{
    Arena, Document, Family, Lookup, LookupError, Query, ResourceType, RuleInfo, Value, Verdict,
};

use crate::secrets::{COPIES, DATA_FIELDS, RecordingLookup, holds_secret, is_secret, replace_data};

/// Why a rule that needs Secret data is not checked.
pub const LEFT_OUT: &str = "the snapshot has no Secret data; take one with --include-secret-data";

/// What is saved in the place of each value that is left out.
const PLACEHOLDER: &str = "";

/// Returns `object` without the data of any Secret that it is or holds. The keys stay.
pub fn strip<'a>(arena: &'a Arena, object: Value<'a>) -> Value<'a> {
    replace_data(arena, object, PLACEHOLDER)
}

/// Fetches the answer to `query`, but refuses one with Secrets in it, since nothing tells what a
/// rule does with an answer.
pub fn fetch_unless_secret(
    lookup: &dyn Lookup,
    query: &Query<'_>,
) -> Result<Arc<Document>, LookupError> {
    let recording = RecordingLookup::new(lookup);
    let answer = recording.fetch(query)?;
    if recording.has_seen_secrets() {
        Err(LookupError::Unavailable(LEFT_OUT.into()))
    } else {
        Ok(answer)
    }
}

/// Tells which rules may have read what [`strip`] takes away.
pub struct Withheld {
    rules: Vec<RuleInfo>,
}

impl Withheld {
    pub const CAUSE: &str = LEFT_OUT;

    pub fn new(rules: &[RuleInfo]) -> Self {
        Withheld {
            rules: rules.to_vec(),
        }
    }

    /// Returns the rules whose verdict on `object`, or whose lack of one, may come from data that
    /// was left out.
    pub fn rules_needing_data(
        &self,
        object: Value<'_>,
        resource_type: &ResourceType,
        verdicts: &[Verdict<'_>],
    ) -> Vec<&RuleInfo> {
        let fields = stripped_fields(object);
        if fields.is_empty() {
            return Vec::new();
        }
        self.rules
            .iter()
            .filter(|rule| took_part(rule, resource_type, verdicts))
            .filter(|rule| fields.iter().any(|keys| rule.reads().may_read(keys)))
            .collect()
    }
}

/// Whether `rule` looked at the object. A CEL policy can do so without a verdict, if its match
/// conditions do not hold.
fn took_part(rule: &RuleInfo, resource_type: &ResourceType, verdicts: &[Verdict<'_>]) -> bool {
    let has_verdict = verdicts
        .iter()
        .any(|verdict| verdict.rule.index == rule.index);
    let may_be_silent = rule.policy.family != Family::Classic && !rule.admission_only;
    has_verdict || (may_be_silent && rule.matches(resource_type))
}

/// Returns the keys that lead to each field of `value` from which data was left out. For a Secret
/// inside a list, they lead to the list.
fn stripped_fields(value: Value<'_>) -> Vec<Vec<&str>> {
    let mut fields = Vec::new();
    if !holds_secret(value) {
        return fields;
    }
    let mut items = value.items().iter();
    if items.any(|item| !stripped_fields(*item).is_empty()) {
        fields.push(Vec::new());
    }
    for name in COPIES {
        let keys = vec!["metadata", "annotations", name];
        if value.at(&keys) == Value::Str(PLACEHOLDER) {
            fields.push(keys);
        }
    }
    for &(key, child) in value.entries() {
        let is_data = is_secret(value) && DATA_FIELDS.contains(&key);
        let mut values = child.entries().iter();
        if is_data && values.any(|(_, value)| *value == Value::Str(PLACEHOLDER)) {
            fields.push(vec![key]);
        }
        for mut keys in stripped_fields(child) {
            keys.insert(0, key);
            fields.push(keys);
        }
    }
    fields
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_inside_another_object_is_stripped_and_found_again() {
        let secret = "{apiVersion: v1, kind: Secret, data: {password: aHVudGVyMg==}}";
        let template = format!("{{kind: Template, objects: [{secret}], spec: {{one: {secret}}}}}");
        let template = Document::from_yaml(&template).unwrap();
        let arena = Arena::new();
        let stripped = strip(&arena, template.value());
        assert!(!stripped.to_string().contains("aHVu"));
        assert_eq!(
            stripped_fields(stripped),
            [vec!["objects"], vec!["spec", "one", "data"]]
        );
        assert!(stripped_fields(template.value()).is_empty());
    }
}
