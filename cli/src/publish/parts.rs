//! Dividing a namespace's results among reports, and putting them together again.
//!
//! A part is one report. An object's part follows from the hash of its name, so a change to one
//! object rewrites its own part, and the first for the totals. The number of parts is a power of
//! two: when it changes, results move only into new parts or out of obsolete ones, so a run that is
//! cut short loses none.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::ledger;
use super::results::{Entry, ObjectKey, ObjectResults, Results};
use crate::model::finding::{Counts, Grade};

/// The most that a part may take: a sixth of what etcd allows by default, and all that an object's
/// annotations may hold.
const PART_BYTES: usize = 256 << 10;
/// How much of a part is left for its metadata.
const RESERVED_BYTES: usize = 2 << 10;
/// The most parts that a namespace gets. Beyond that, the parts grow.
const PART_LIMIT: u64 = 4096;

/// The content of one report.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    /// The totals of the whole namespace in the first part, and zeros in the others.
    pub summary: BTreeMap<String, u64>,
    pub results: Vec<Entry>,
    /// The annotation that records its unlisted passes.
    #[serde(skip)]
    pub ledger: String,
}

/// Returns the name of a namespace's report with this index, or for `None` of the cluster's.
pub fn name(namespace: Option<&str>, index: u64) -> String {
    let first = match namespace {
        Some(namespace) => format!("polr-ns-{namespace}"),
        None => "polr-cluster".into(),
    };
    if index == 0 {
        first
    } else {
        format!("{first}-{}", index.saturating_add(1))
    }
}

/// Returns the index that gives a report its [`name`], or `None` if no index does.
pub fn index(namespace: Option<&str>, report: &str) -> Option<u64> {
    let numbered = report
        .rsplit_once('-')
        .and_then(|(_, number)| number.parse::<u64>().ok()?.checked_sub(1));
    [Some(0), numbered]
        .into_iter()
        .flatten()
        .find(|index| name(namespace, *index) == report)
}

/// The objects of one part, with their results.
type Share<'a> = Vec<(&'a ObjectKey, &'a ObjectResults)>;

/// Which objects go into which part. The parts are made from it one at a time, to save memory.
pub struct Division<'a> {
    shares: BTreeMap<u64, Share<'a>>,
    totals: Counts,
}

impl<'a> Division<'a> {
    /// Divides the results into the fewest parts that are small enough. No results make no parts.
    pub fn of(results: &'a Results) -> Self {
        let mut count = 1;
        loop {
            let mut shares = BTreeMap::<_, Share<'_>>::new();
            for (object, rules) in &results.0 {
                // The first part holds the totals, even if no object falls into it.
                shares.entry(0).or_default();
                shares
                    .entry(object.name_hash % count)
                    .or_default()
                    .push((object, rules));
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

    /// Whether there is a part with this index.
    pub fn has(&self, index: u64) -> bool {
        self.shares.contains_key(&index)
    }

    /// Makes the parts, with their indexes, in the order in which they are safe to write: from the
    /// last to the first.
    pub fn parts(&self) -> impl Iterator<Item = (u64, Part)> {
        self.shares.iter().rev().map(|(index, share)| {
            let counts = if *index == 0 {
                self.totals
            } else {
                Counts::default()
            };
            let part = Part {
                summary: summary(counts),
                results: listed(share).cloned().collect(),
                ledger: ledger::write(share),
            };
            (*index, part)
        })
    }
}

/// Returns the `summary` field of a report.
pub fn summary(counts: Counts) -> BTreeMap<String, u64> {
    Grade::ALL
        .map(|grade| (grade.name().into(), counts.of(grade)))
        .into()
}

fn listed<'a>(share: &Share<'a>) -> impl Iterator<Item = &'a Entry> {
    share
        .iter()
        .flat_map(|(_, rules)| rules.values())
        .flat_map(|results| &results.listed)
}

/// Whether the results of `share` make a part that is small enough.
fn fits(share: &Share<'_>) -> bool {
    let mut bytes = RESERVED_BYTES;
    for entry in listed(share) {
        bytes += serde_json::to_vec(entry).unwrap_or_default().len() + ",".len();
        if bytes > PART_BYTES {
            return false;
        }
    }
    bytes + ledger::write(share).len() <= PART_BYTES
}

impl Part {
    /// Reads the results back out of a published part. Returns `None` if it is damaged.
    pub fn to_results(&self) -> Option<Results> {
        let mut results = ledger::read(&self.ledger)?;
        for entry in &self.results {
            results.list(entry.resources.first()?.key(), entry.clone());
        }
        Some(results)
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
            assert_eq!(index(Some("a-2"), report), expected);
        }
        for report in [
            "polr-ns-a-1",
            "polr-ns-a-0",
            "polr-ns-a-02",
            "polr-ns-a-copy",
            "polr-ns-b-2",
        ] {
            assert_eq!(index(Some("a"), report), None, "{report}");
        }
    }

    #[test]
    fn passes_alone_can_need_several_parts() {
        let mut results = Results::default();
        let rule = RuleKey::new("policy", "rule");
        for number in 0..20_000 {
            results
                .of_rule(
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
        for (_, part) in parts.iter().chain(&parts) {
            again.add_missing_objects(part.to_results().unwrap());
        }
        assert_eq!(again.counts(), results.counts());
    }
}
