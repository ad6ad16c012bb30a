//! The passes that a report counts without listing them, in the form of one annotation.
//!
//! A scan of part of a namespace needs to know whose passes the count holds, or it could not keep
//! the others. Objects that pass the same rules share a row, so each costs about 20 bytes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::results::{ObjectKey, ObjectResults, Results};

pub const ANNOTATION: &str = "kyverno-rs/passes";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Ledger {
    version: u32,
    /// Each a policy and a rule.
    rules: Vec<(String, String)>,
    rows: Vec<Row>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    group: String,
    kind: String,
    /// Places in [`Ledger::rules`].
    passed: Vec<usize>,
    /// Hashes of names, in hexadecimal.
    objects: Vec<String>,
}

pub fn write(objects: &[(&ObjectKey, &ObjectResults)]) -> String {
    let said = objects.iter().flat_map(|(_, rules)| *rules);
    let rules: BTreeSet<_> = said
        .filter(|(_, said)| said.unlisted_passes > 0)
        .map(|(rule, _)| rule)
        .collect();
    let places: BTreeMap<_, _> = rules.iter().copied().zip(0..).collect();
    let mut rows = BTreeMap::<_, Vec<_>>::new();
    for (object, results) in objects {
        let passed = results
            .iter()
            .flat_map(|(rule, said)| std::iter::repeat_n(rule, said.unlisted_passes));
        let passed: Vec<usize> = passed
            .filter_map(|rule| places.get(rule).copied())
            .collect();
        if !passed.is_empty() {
            rows.entry((&object.group, &object.kind, passed))
                .or_default()
                .push(format!("{:x}", object.name_hash));
        }
    }
    let rows = rows
        .into_iter()
        .map(|((group, kind, passed), objects)| Row {
            group: group.clone(),
            kind: kind.clone(),
            passed,
            objects,
        });
    let rules = rules.into_iter().map(|rule| (**rule).clone()).collect();
    serde_json::to_string(&Ledger {
        version: VERSION,
        rules,
        rows: rows.collect(),
    })
    .unwrap_or_default()
}

/// None if the text is damaged, or of a later version.
pub fn read(text: &str) -> Option<Results> {
    let ledger = serde_json::from_str::<Ledger>(text)
        .ok()
        .filter(|ledger| ledger.version == VERSION)?;
    let rules: Vec<_> = ledger.rules.into_iter().map(std::sync::Arc::new).collect();
    let mut results = Results::default();
    for Row {
        group,
        kind,
        passed,
        objects,
    } in ledger.rows
    {
        for hash in objects {
            let name_hash = u64::from_str_radix(&hash, 16).ok()?;
            let object = results
                .0
                .entry(ObjectKey {
                    group: group.clone(),
                    kind: kind.clone(),
                    name_hash,
                })
                .or_default();
            for place in &passed {
                object
                    .entry(rules.get(*place)?.clone())
                    .or_default()
                    .unlisted_passes += 1;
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
