//! The policies of a scan. Each of several clusters may have a set of its own.

use std::sync::Arc;

use kyverno_engine::{PolicySet, RuleInfo};
use rustc_hash::FxHashMap;

/// The rules of every set, in one numbering.
#[derive(Default)]
pub struct Policies {
    rules: Vec<RuleInfo>,
}

impl Policies {
    /// Numbers the rules of `set`. One that an earlier set has too is counted and reported as that one.
    pub fn add(&mut self, mut set: PolicySet) -> Arc<PolicySet> {
        let identity = |rule: &RuleInfo| {
            let policy = &rule.policy;
            [&policy.kind, &policy.namespace, &policy.name, &rule.name].map(String::clone)
        };
        let earlier: FxHashMap<_, _> = self
            .rules
            .iter()
            .map(|rule| (identity(rule), rule.index))
            .collect();
        set.renumber(|rule| {
            earlier.get(&identity(rule)).copied().unwrap_or_else(|| {
                let mut numbered = rule.clone();
                numbered.index = self.rules.len();
                self.rules.push(numbered);
                self.rules.len() - 1
            })
        });
        Arc::new(set)
    }

    /// By [`RuleInfo::index`].
    pub fn rules(&self) -> &[RuleInfo] {
        &self.rules
    }
}
