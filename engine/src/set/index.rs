//! Finds the rules that may match an object, by its kind alone.

use rustc_hash::FxHashMap;

use crate::go::wildcard;
use crate::policy::RuleInfo;

/// For each kind, a flag for each rule of the set. A rule whose flag is false cannot match.
pub(super) struct KindIndex {
    /// The flags for each kind that some rule names.
    named: FxHashMap<String, Box<[bool]>>,
    /// The flags for every other kind, which only a wildcard can match.
    other: Box<[bool]>,
}

impl KindIndex {
    pub(super) fn new(rules: &[RuleInfo]) -> Self {
        let mut index = KindIndex {
            named: FxHashMap::default(),
            other: rules.iter().map(has_wildcard_kind).collect(),
        };
        for rule in rules {
            for target in &rule.targets {
                let flags = index
                    .named
                    .entry(target.kind.clone())
                    .or_insert_with(|| index.other.clone());
                flags[rule.index] = true;
            }
        }
        index
    }

    /// Returns a flag for each rule of the set, which says whether it may match this kind.
    pub(super) fn candidates(&self, kind: &str) -> &[bool] {
        self.named.get(kind).unwrap_or(&self.other)
    }
}

fn has_wildcard_kind(rule: &RuleInfo) -> bool {
    let mut targets = rule.targets.iter();
    targets.any(|target| wildcard::contains(&target.kind))
}
