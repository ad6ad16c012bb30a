//! Which rules are worth asking about an object of some kind.

use rustc_hash::FxHashMap;

use crate::go::wildcard;
use crate::policy::RuleInfo;

/// For each kind, a flag for each rule of the set. A rule whose flag is false cannot match.
pub(super) struct KindIndex {
    named: FxHashMap<String, Box<[bool]>>,
    /// For the kinds that no rule spells out.
    other: Box<[bool]>,
}

impl KindIndex {
    pub(super) fn new(rules: &[RuleInfo]) -> Self {
        let is_open = |rule: &RuleInfo| {
            rule.targets
                .iter()
                .any(|target| wildcard::contains(&target.kind))
        };
        let mut index = KindIndex {
            named: FxHashMap::default(),
            other: rules.iter().map(is_open).collect(),
        };
        for rule in rules {
            for target in &rule.targets {
                index
                    .named
                    .entry(target.kind.clone())
                    .or_insert_with(|| index.other.clone())[rule.index] = true;
            }
        }
        index
    }

    pub(super) fn candidates(&self, kind: &str) -> &[bool] {
        self.named.get(kind).unwrap_or(&self.other)
    }
}
