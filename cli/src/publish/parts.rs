//! Dividing a namespace's results among reports, and putting them together again.
//!
//! An object's part follows from the hash of its name, so a change to one object rewrites one part,
//! and the first for its totals. The number of parts is a power of two: when it changes, results move
//! only into new parts or out of obsolete ones, and a run that is cut short loses none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ledger;
use super::results::{Entry, ObjectKey, ObjectResults, Results};
use crate::model::finding::{Counts, Grade};

/// A sixth of what etcd takes by default. It is also all that an object's annotations may hold.
const PART_BYTES: usize = 256 << 10;
/// Left for the metadata.
const RESERVED_BYTES: usize = 2 << 10;
/// Beyond this many, parts grow instead.
const PART_LIMIT: u64 = 4096;

/// What we own of one report.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// The totals of the whole namespace in the first part, and zeros in the others.
    pub summary: BTreeMap<String, u64>,
    pub results: Vec<Entry>,
    #[serde(skip)]
    pub ledger: String,
}

/// The name of a namespace's report with this index, or of the cluster's if `namespace` is empty.
pub fn name(namespace: &str, index: u64) -> String {
    let first = if namespace.is_empty() {
        "polr-cluster".into()
    } else {
        format!("polr-ns-{namespace}")
    };
    if index == 0 {
        first
    } else {
        format!("{first}-{}", index.saturating_add(1))
    }
}

/// The reverse of [`name`].
pub fn index(namespace: &str, report: &str) -> Option<u64> {
    let numbered = report
        .rsplit_once('-')
        .and_then(|(_, number)| number.parse::<u64>().ok()?.checked_sub(1));
    [Some(0), numbered]
        .into_iter()
        .flatten()
        .find(|index| name(namespace, *index) == report)
}

type Share<'a> = Vec<(&'a ObjectKey, &'a ObjectResults)>;

/// A division of the results, from which the parts are made one at a time.
pub struct Division<'a> {
    shares: BTreeMap<u64, Share<'a>>,
    totals: Counts,
}

impl<'a> Division<'a> {
    /// The fewest parts that are small enough. No results make no parts.
    pub fn of(results: &'a Results) -> Self {
        let mut count = 1;
        loop {
            let mut shares = BTreeMap::<_, Share<'_>>::new();
            for (object, said) in &results.0 {
                shares.entry(0).or_default();
                shares
                    .entry(object.name_hash % count)
                    .or_default()
                    .push((object, said));
            }
            if count == PART_LIMIT || shares.values().all(|share| share.len() == 1 || fits(share)) {
                return Division {
                    shares,
                    totals: results.counts(),
                };
            }
            count *= 2;
        }
    }

    pub fn has(&self, index: u64) -> bool {
        self.shares.contains_key(&index)
    }

    /// The parts by index, in the order in which they are safe to write: the first comes last.
    pub fn parts(&self) -> impl Iterator<Item = (u64, Part)> {
        self.shares.iter().rev().map(|(index, share)| {
            let counts = if *index == 0 {
                self.totals
            } else {
                Counts::default()
            };
            let summary = Grade::ALL
                .map(|grade| (grade.name().into(), counts.of(grade)))
                .into();
            (
                *index,
                Part {
                    summary,
                    results: listed(share).cloned().collect(),
                    ledger: ledger::write(share),
                },
            )
        })
    }
}

fn listed<'a>(share: &Share<'a>) -> impl Iterator<Item = &'a Entry> {
    share
        .iter()
        .flat_map(|(_, results)| results.values())
        .flat_map(|said| &said.listed)
}

fn fits(share: &Share<'_>) -> bool {
    let spend = |room: usize, entry| room.checked_sub(serde_json::to_vec(entry).ok()?.len() + 1);
    let room = listed(share).try_fold(PART_BYTES - RESERVED_BYTES, spend);
    room.is_some_and(|room| ledger::write(share).len() <= room)
}

impl Part {
    /// Adds this part to `whole`, which keeps an object that an interrupted run left in two parts. None if it is damaged.
    pub fn add_to(&self, whole: &mut Results) -> Option<()> {
        let mut results = ledger::read(&self.ledger)?;
        for entry in &self.results {
            results.list(entry.resources.first()?.key(), entry.clone());
        }
        for (object, said) in results.0 {
            whole.0.entry(object).or_insert(said);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::publish::results::RuleKey;

    #[test]
    fn only_our_names_have_an_index() {
        for (report, expected) in [
            ("polr-ns-a-2", Some(0)),
            ("polr-ns-a-2-2", Some(1)),
            ("polr-ns-a-2-17", Some(16)),
        ] {
            assert_eq!(index("a-2", report), expected);
        }
        for report in [
            "polr-ns-a-1",
            "polr-ns-a-0",
            "polr-ns-a-02",
            "polr-ns-a-copy",
            "polr-ns-b-2",
        ] {
            assert_eq!(index("a", report), None, "{report}");
        }
    }

    #[test]
    fn passes_alone_can_need_several_parts() {
        let (mut results, rule) = (
            Results::default(),
            RuleKey::new(("policy".into(), "rule".into())),
        );
        for number in 0..20_000 {
            results
                .said(
                    ObjectKey::new("v1", "Pod", &format!("pod-{number}")),
                    rule.clone(),
                )
                .unlisted_passes = 1;
        }
        let parts: Vec<_> = Division::of(&results).parts().collect();
        let passes: Vec<_> = parts
            .iter()
            .map(|(index, part)| (*index, part.summary["pass"]))
            .collect();
        assert_eq!(passes, [(1, 0), (0, 20_000)]);
        let mut again = Results::default();
        parts
            .iter()
            .chain(&parts)
            .for_each(|(_, part)| part.add_to(&mut again).unwrap());
        assert_eq!(again.counts(), results.counts());
    }
}
