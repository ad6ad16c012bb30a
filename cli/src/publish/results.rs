//! The results of one namespace, and how a new scan's are merged with those that were published.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::model::finding::{Counts, Finding, Grade, Resource, policy_name};
use crate::output::render::policy_report;

/// A message or a property is cut to this many characters.
const TEXT_LIMIT: usize = 1024;

/// One item of a report's `results`. It has no `resourceVersion`, which would make every report look changed.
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
    pub fn new(resource: &Resource<'_>, finding: &Finding<'_>, seconds: i64) -> Self {
        let policy = &*finding.rule.policy;
        let cut = |text: &str| text.chars().take(TEXT_LIMIT).collect();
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
                .map(|(name, value)| ((*name).into(), cut(value)))
                .collect(),
            timestamp: Timestamp { seconds, nanos: 0 },
        }
    }

    fn says_the_same(&self, other: &Entry) -> bool {
        *self
            == Entry {
                timestamp: self.timestamp,
                ..other.clone()
            }
    }
}

/// An object of the namespace. Reports hold only the hash of a name that has nothing but passes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectKey {
    pub group: String,
    pub kind: String,
    pub name_hash: u64,
}

impl ObjectKey {
    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        let name_hash = Sha256::digest(name)
            .iter()
            .take(8)
            .fold(0, |hash, byte| hash << 8 | u64::from(*byte));
        ObjectKey {
            group: group.into(),
            kind: kind.into(),
            name_hash,
        }
    }
}

impl Reference {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.api_version, &self.kind, &self.name)
    }
}

/// A policy, and one of its rules.
pub type RuleKey = std::sync::Arc<(String, String)>;

/// What one rule said of one object. A rule with targets, or two policies of one name, can say several things.
#[derive(Debug, Default)]
pub struct RuleResults {
    pub listed: Vec<Entry>,
    pub unlisted_passes: usize,
}

pub type ObjectResults = BTreeMap<RuleKey, RuleResults>;

/// An object that a scan judged is here even if no rule had anything to say.
#[derive(Debug, Default)]
pub struct Results(pub BTreeMap<ObjectKey, ObjectResults>);

/// An earlier result that the new scan did not give again.
pub struct Missing<'a> {
    pub object: &'a ObjectKey,
    pub rule: &'a RuleKey,
    pub name: Option<&'a str>,
    pub was_judged: bool,
}

impl Results {
    pub fn said(&mut self, object: ObjectKey, rule: RuleKey) -> &mut RuleResults {
        self.0.entry(object).or_default().entry(rule).or_default()
    }

    pub fn list(&mut self, object: ObjectKey, entry: Entry) {
        self.said(
            object,
            RuleKey::new((entry.policy.clone(), entry.rule.clone())),
        )
        .listed
        .push(entry);
    }

    /// Takes over from `earlier` the times of the results that stand, and the results that are not known to be gone.
    pub fn merge(&mut self, earlier: Results, is_gone: impl Fn(&Missing<'_>) -> bool) {
        for (object, rules) in earlier.0 {
            let was_judged = self.0.contains_key(&object);
            let references = rules
                .values()
                .flat_map(|said| &said.listed)
                .flat_map(|entry| &entry.resources);
            let name = references.map(|reference| reference.name.clone()).next();
            let now = self.0.entry(object.clone()).or_default();
            for (rule, before) in rules {
                if let Some(said) = now.get_mut(&rule) {
                    said.keep_times(&before);
                } else if !is_gone(&Missing {
                    object: &object,
                    rule: &rule,
                    name: name.as_deref(),
                    was_judged,
                }) {
                    now.insert(rule, before);
                }
            }
        }
        self.0.retain(|_, rules| !rules.is_empty());
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for said in self.0.values().flat_map(BTreeMap::values) {
            let grade = |entry: &Entry| {
                Grade::ALL
                    .into_iter()
                    .find(|grade| grade.name() == entry.result)
            };
            let unlisted = std::iter::repeat_n(Grade::Pass, said.unlisted_passes);
            said.listed
                .iter()
                .filter_map(grade)
                .chain(unlisted)
                .for_each(|grade| counts.add(grade));
        }
        counts
    }
}

impl RuleResults {
    fn keep_times(&mut self, before: &RuleResults) {
        for entry in &mut self.listed {
            if let Some(same) = before
                .listed
                .iter()
                .find(|earlier| earlier.says_the_same(entry))
            {
                entry.timestamp = same.timestamp;
            }
        }
    }
}
