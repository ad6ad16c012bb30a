//! The results of one namespace, and how a new scan's are merged with those that were published.

use std::collections::BTreeMap;
use std::sync::Arc;

use kyverno_engine::split_api_version;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::finding::{Counts, Finding, Grade, Resource, policy_name};
use crate::output::render::policy_report;

/// A message or a property is cut to this many characters.
const TEXT_LIMIT: usize = 1024;
/// The property that Policy Reporter takes as a result's identity.
const ID_PROPERTY: &str = "resultID";

/// One item of a report's `results`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    pub policy: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub rule: String,
    result: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    pub resources: Vec<Reference>,
    source: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    category: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    severity: String,
    scored: bool,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    properties: BTreeMap<String, String>,
    /// When this result was first published.
    timestamp: Timestamp,
}

/// The object that a result is about. It has no `resourceVersion`, which would make every report
/// look changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    api_version: String,
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    uid: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Timestamp {
    seconds: i64,
    nanos: i32,
}

impl Entry {
    /// Makes the entry for a finding that was made at this Unix time.
    pub fn new(resource: &Resource<'_>, finding: &Finding<'_>, seconds: i64) -> Self {
        let policy = &*finding.rule.policy;
        Entry {
            policy: policy_name(policy).into(),
            rule: finding.rule.name.clone(),
            result: finding.grade.name().into(),
            message: cut(finding.message),
            resources: vec![Reference {
                api_version: resource.api_version.into(),
                kind: resource.kind.into(),
                namespace: resource.namespace.into(),
                name: resource.name.into(),
                uid: resource.uid.into(),
            }],
            source: policy.source.into(),
            category: policy.category.clone(),
            severity: policy_report::severity(policy).into(),
            scored: policy.scored,
            properties: finding
                .properties
                .iter()
                .copied()
                .chain(policy_report::action_property(finding))
                .map(|(name, value)| (name.into(), cut(value)))
                .collect(),
            timestamp: Timestamp { seconds, nanos: 0 },
        }
    }

    /// Whether both have the same outcome and message for the same object.
    fn says_the_same(&self, other: &Entry) -> bool {
        self.result == other.result
            && self.message == other.message
            && self.resources == other.resources
    }

    /// Returns an identity that lasts for as long as the result says the same. `repeat` counts the
    /// equal results before it.
    fn id(&self, repeat: usize) -> String {
        let identity = (
            &self.resources,
            &self.policy,
            &self.rule,
            &self.result,
            &self.message,
            repeat,
        );
        let hash = Sha256::digest(serde_json::to_vec(&identity).unwrap_or_default());
        hex::encode(&hash[..10])
    }
}

/// Cuts a text to the length that a report may hold.
pub fn cut(text: &str) -> String {
    text.chars().take(TEXT_LIMIT).collect()
}

/// Identifies an object within its namespace. The name is hashed, since that is all that a report
/// holds of an object that has nothing but passes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    pub name_hash: u64,
}

impl ObjectKey {
    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        let mut first_bytes = [0; 8];
        first_bytes.copy_from_slice(&Sha256::digest(name)[..8]);
        ObjectKey {
            group: split_api_version(api_version).0.into(),
            kind: kind.into(),
            name_hash: u64::from_be_bytes(first_bytes),
        }
    }
}

impl Reference {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.api_version, &self.kind, &self.name)
    }
}

/// The names of a policy and one of its rules, as reports give them.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RuleKey {
    pub policy: String,
    pub rule: String,
}

impl RuleKey {
    /// Makes a key that the results of many objects can share.
    pub fn new(policy: &str, rule: &str) -> Arc<Self> {
        Arc::new(RuleKey {
            policy: policy.into(),
            rule: rule.into(),
        })
    }
}

/// The results of one rule on one object. There can be several, if the rule has targets or two
/// policies share a name.
#[derive(Debug, Default)]
pub struct RuleResults {
    pub listed: Vec<Entry>,
    /// How many passes are counted and not listed.
    pub unlisted_passes: usize,
}

/// The results of one object, by rule.
pub type ObjectResults = BTreeMap<Arc<RuleKey>, RuleResults>;

/// The results of one namespace, by object. An object that a scan judged is here even if it has none.
#[derive(Debug, Default)]
pub struct Results(pub BTreeMap<ObjectKey, ObjectResults>);

/// An earlier result that the new scan did not give again.
pub struct Missing<'a> {
    pub object: &'a ObjectKey,
    pub rule: &'a RuleKey,
    /// The object's name, unless the report had only its hash.
    pub name: Option<&'a str>,
    /// Whether the new scan judged the object.
    pub was_judged: bool,
}

impl Results {
    /// Returns the results of one rule on one object, which start empty.
    pub fn of_rule(&mut self, object: ObjectKey, rule: Arc<RuleKey>) -> &mut RuleResults {
        self.0.entry(object).or_default().entry(rule).or_default()
    }

    /// Adds a result that reports list.
    pub fn list(&mut self, object: ObjectKey, entry: Entry) {
        let rule = RuleKey::new(&entry.policy, &entry.rule);
        self.of_rule(object, rule).listed.push(entry);
    }

    /// Adds the objects of `other` that are not here yet. An interrupted run can leave one object
    /// in two parts, and it must count once.
    pub fn add_missing_objects(&mut self, other: Results) {
        for (object, rules) in other.0 {
            self.0.entry(object).or_insert(rules);
        }
    }

    /// Merges the `earlier` results into these new ones. A result that still stands keeps its time,
    /// and one that the scan did not give again stays unless `is_gone` says otherwise.
    pub fn merge(&mut self, earlier: Results, is_gone: impl Fn(&Missing<'_>) -> bool) {
        for (object, rules) in earlier.0 {
            let was_judged = self.0.contains_key(&object);
            let name = listed_name(&rules);
            let current = self.0.entry(object.clone()).or_default();
            for (rule, before) in rules {
                if let Some(results) = current.get_mut(&rule) {
                    results.keep_times(&before);
                    continue;
                }
                let missing = Missing {
                    object: &object,
                    rule: &rule,
                    name: name.as_deref(),
                    was_judged,
                };
                if !is_gone(&missing) {
                    current.insert(rule, before);
                }
            }
        }
        self.0.retain(|_, rules| !rules.is_empty());
    }

    /// Gives each listed result an identity of its own. Without one, Policy Reporter hashes the
    /// report's scope in place of the result's object, and takes a namespace's failures for one.
    pub fn assign_ids(&mut self) {
        for results in self.0.values_mut().flat_map(BTreeMap::values_mut) {
            let mut repeats = BTreeMap::<String, usize>::new();
            for entry in &mut results.listed {
                let repeat = repeats.entry(entry.id(0)).or_default();
                entry
                    .properties
                    .insert(ID_PROPERTY.into(), entry.id(*repeat));
                *repeat += 1;
            }
        }
    }

    /// Counts the results, listed or not.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for results in self.0.values().flat_map(BTreeMap::values) {
            let listed = results
                .listed
                .iter()
                .filter_map(|entry| Grade::named(&entry.result));
            let unlisted = std::iter::repeat_n(Grade::Pass, results.unlisted_passes);
            for grade in listed.chain(unlisted) {
                counts.add(grade);
            }
        }
        counts
    }
}

/// Returns an object's name, if any of its results is listed.
fn listed_name(rules: &ObjectResults) -> Option<String> {
    let entry = rules.values().flat_map(|results| &results.listed).next()?;
    Some(entry.resources.first()?.name.clone())
}

impl RuleResults {
    /// Gives each result the time of the one in `before` that says the same, if there is one.
    fn keep_times(&mut self, before: &RuleResults) {
        for entry in &mut self.listed {
            let same = before
                .listed
                .iter()
                .find(|earlier| earlier.says_the_same(entry));
            if let Some(same) = same {
                entry.timestamp = same.timestamp;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_results_of_one_rule_get_different_ids() {
        let object = ObjectKey::new("v1", "Pod", "web");
        let mut results = Results::default();
        results.list(object.clone(), Entry::default());
        results.list(object.clone(), Entry::default());
        results.assign_ids();
        let listed = &results.of_rule(object, RuleKey::new("", "")).listed;
        assert_ne!(
            listed[0].properties[ID_PROPERTY],
            listed[1].properties[ID_PROPERTY]
        );
    }
}
