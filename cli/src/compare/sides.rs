//! The two sets of policies, and which policies of one are held against which of the other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kyverno_engine::{PolicyInfo, PolicySet, RuleInfo, Verdict};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Conclusion;
use crate::base::phrases::first_and_count;
use crate::model::finding::policy_name;

/// How many policies the name of a pair lists before it counts the rest.
const POLICIES_NAMED: usize = 3;

/// An old and a new set of policies, divided into pairs.
///
/// Policies pair by name, whatever their types, and a converted policy pairs with its source. A
/// policy that was only added, or only removed, is a pair with one empty side. If both sets have
/// policies left over, some may have been renamed, so all of those form one pair.
pub struct Sides {
    /// Both sets, joined.
    pub set: Arc<PolicySet>,
    /// The addresses of the old set's policies.
    old_policies: FxHashSet<usize>,
    /// The name of each pair. A pair is known by its index here.
    pair_names: Vec<String>,
    /// The pair of each policy, by the policy's address: names repeat between the sets.
    pair_of_policy: FxHashMap<usize, usize>,
}

impl Sides {
    /// Pairs the policies of a set that was made by [joining](PolicySet::join) an old and a new one.
    pub fn of_joined(set: Arc<PolicySet>) -> Self {
        let old = set.rules_by_part().next().unwrap_or_default();
        let new = &set.rules()[old.len()..];
        let old_policies = old.iter().map(|rule| address(&rule.policy)).collect();
        let sources = conversion_sources(set.rules());
        let mut old_groups = group_by_name(old, &sources);
        let mut new_groups = group_by_name(new, &sources);
        let old_names: BTreeSet<String> = old_groups.keys().cloned().collect();
        let new_names: BTreeSet<String> = new_groups.keys().cloned().collect();

        let mut pairs: Vec<Vec<&String>> = old_names
            .intersection(&new_names)
            .map(|name| vec![name])
            .collect();
        let left_over = old_names.symmetric_difference(&new_names);
        if old_names.is_subset(&new_names) || new_names.is_subset(&old_names) {
            pairs.extend(left_over.map(|name| vec![name]));
        } else {
            pairs.push(left_over.collect());
        }

        let mut pair_of_policy = FxHashMap::default();
        for (pair, names) in pairs.iter().enumerate() {
            for name in names {
                let policies = old_groups
                    .remove(*name)
                    .into_iter()
                    .chain(new_groups.remove(*name));
                pair_of_policy.extend(policies.flatten().map(|policy| (policy, pair)));
            }
        }
        let pair_names = pairs
            .iter()
            .map(|names| first_and_count(names, POLICIES_NAMED))
            .collect();
        Sides {
            set,
            old_policies,
            pair_names,
            pair_of_policy,
        }
    }

    /// Returns the name of each pair, in the order of their indexes.
    pub fn pair_names(&self) -> &[String] {
        &self.pair_names
    }

    /// Returns the index of the pair that a policy of either set belongs to.
    pub fn pair_of(&self, policy: &PolicyInfo) -> Option<usize> {
        self.pair_of_policy.get(&address(policy)).copied()
    }

    /// Returns the rules of both sides of one pair.
    pub fn rules_of(&self, pair: usize) -> Vec<&RuleInfo> {
        let all = self.set.rules().iter();
        all.filter(|rule| self.pair_of(&rule.policy) == Some(pair))
            .collect()
    }

    /// Sums up the verdicts on one object, for each pair in the order of their indexes.
    pub fn conclude<'a>(&self, verdicts: &'a [Verdict<'a>]) -> Vec<PairConclusions<'a>> {
        let mut pairs = vec![PairConclusions::default(); self.pair_names.len()];
        for verdict in verdicts {
            let policy = &verdict.rule.policy;
            let Some(pair) = self.pair_of(policy) else {
                continue;
            };
            if self.old_policies.contains(&address(policy)) {
                pairs[pair].old.add(verdict);
            } else {
                pairs[pair].new.add(verdict);
            }
        }
        pairs
    }
}

/// What each side of one pair concludes about an object.
#[derive(Clone, Default)]
pub struct PairConclusions<'a> {
    pub old: Conclusion<'a>,
    pub new: Conclusion<'a>,
}

impl<'a> PairConclusions<'a> {
    /// Returns a verdict that either side could not reach. With one, the sides cannot be compared.
    pub fn unchecked(&self) -> Option<&'a Verdict<'a>> {
        self.old.unchecked.or(self.new.unchecked)
    }
}

fn address(policy: &PolicyInfo) -> usize {
    std::ptr::from_ref(policy).addr()
}

/// Maps the name of each converted policy, in either set, to the name of its source.
fn conversion_sources(rules: &[RuleInfo]) -> FxHashMap<String, String> {
    let mut sources = FxHashMap::default();
    for rule in rules {
        if let Some(source) = &rule.policy.converted_from {
            sources.insert(policy_name(&rule.policy).into_owned(), source.clone());
        }
    }
    sources
}

/// Groups the addresses of one side's policies by the name that they pair under.
fn group_by_name(
    rules: &[RuleInfo],
    sources: &FxHashMap<String, String>,
) -> BTreeMap<String, BTreeSet<usize>> {
    let mut groups: BTreeMap<String, BTreeSet<usize>> = BTreeMap::new();
    for rule in rules {
        let name = policy_name(&rule.policy).into_owned();
        let name = sources.get(&name).cloned().unwrap_or(name);
        groups
            .entry(name)
            .or_default()
            .insert(address(&rule.policy));
    }
    groups
}
