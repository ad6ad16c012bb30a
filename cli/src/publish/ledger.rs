//! The passes that a report counts without listing them, in the form of one annotation.
//!
//! A scan of part of a namespace needs to know whose passes the count holds, or it could not keep
//! the others. Objects that pass the same rules share a row, so each costs about 20 bytes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::iter;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::results::{ObjectKey, ObjectResults, Results, RuleKey};

pub const ANNOTATION: &str = "kyverno-rs/passes";
const VERSION: u32 = 1;

/// The annotation's JSON.
#[derive(Serialize, Deserialize)]
struct Ledger<'a> {
    version: u32,
    /// The rules that have passes, each as the names of a policy and a rule.
    rules: Vec<[Cow<'a, str>; 2]>,
    rows: Vec<Row>,
}

/// The objects of one kind that pass the same rules.
#[derive(Serialize, Deserialize)]
struct Row {
    group: String,
    kind: String,
    /// Indexes into [`Ledger::rules`], one for each pass.
    passed: Vec<usize>,
    /// The hashes of the objects' names, in hexadecimal.
    objects: Vec<String>,
}

/// Returns the annotation that records the unlisted passes of `objects`.
pub fn write(objects: &[(&ObjectKey, &ObjectResults)]) -> String {
    let rules: BTreeSet<&RuleKey> = objects
        .iter()
        .flat_map(|(_, rules)| *rules)
        .filter(|(_, results)| results.unlisted_passes > 0)
        .map(|(rule, _)| &**rule)
        .collect();
    let indexes: BTreeMap<&RuleKey, usize> = rules.iter().copied().zip(0..).collect();
    let mut hashes_by_row = BTreeMap::<_, Vec<String>>::new();
    for (object, rules) in objects {
        let mut passed = Vec::new();
        for (rule, results) in *rules {
            if let Some(index) = indexes.get(&**rule) {
                passed.extend(iter::repeat_n(*index, results.unlisted_passes));
            }
        }
        if !passed.is_empty() {
            hashes_by_row
                .entry((&object.group, &object.kind, passed))
                .or_default()
                .push(format!("{:x}", object.name_hash));
        }
    }
    let rows = hashes_by_row
        .into_iter()
        .map(|((group, kind, passed), objects)| Row {
            group: group.clone(),
            kind: kind.clone(),
            passed,
            objects,
        });
    let names = rules
        .into_iter()
        .map(|key| [Cow::from(&key.policy), Cow::from(&key.rule)]);
    let ledger = Ledger {
        version: VERSION,
        rules: names.collect(),
        rows: rows.collect(),
    };
    serde_json::to_string(&ledger).unwrap_or_default()
}

/// Reads the annotation back. Returns `None` if it is damaged, or of a later version.
pub fn read(text: &str) -> Option<Results> {
    let ledger: Ledger<'_> = serde_json::from_str(text).ok()?;
    if ledger.version != VERSION {
        return None;
    }
    let rules: Vec<_> = ledger
        .rules
        .iter()
        .map(|[policy, rule]| RuleKey::new(policy, rule))
        .collect();
    let mut results = Results::default();
    for row in ledger.rows {
        for hash in &row.objects {
            let key = ObjectKey {
                group: row.group.clone(),
                kind: row.kind.clone(),
                name_hash: u64::from_str_radix(hash, 16).ok()?,
            };
            let object = results.0.entry(key).or_default();
            for index in &row.passed {
                let rule = Arc::clone(rules.get(*index)?);
                object.entry(rule).or_default().unlisted_passes += 1;
            }
        }
    }
    Some(results)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clusters hold reports in this form. The object is the Pod `web`.
    const VERSION_1: &str = r#"{"version":1,"rules":[["a","x"],["b",""]],"rows":[{"group":"","kind":"Pod","passed":[0,1,1],"objects":["4b5e57f6eb2f42b9"]}]}"#;

    #[test]
    fn version_1_is_read_and_written() {
        let results = read(VERSION_1).unwrap();
        assert_eq!(
            results.0.keys().collect::<Vec<_>>(),
            [&ObjectKey::new("v1", "Pod", "web")]
        );
        assert_eq!(results.counts().total(), 3);
        assert_eq!(write(&results.0.iter().collect::<Vec<_>>()), VERSION_1);
    }

    #[test]
    fn damage_and_later_versions_are_refused() {
        for (part, damaged) in [
            (r#""version":1"#, r#""version":2"#),
            ("[0,1,1]", "[2]"),
            (r#"cts":[""#, r#"cts":["z"#),
        ] {
            assert!(
                read(&VERSION_1.replace(part, damaged)).is_none(),
                "{damaged}"
            );
        }
    }
}
