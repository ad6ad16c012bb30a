//! What a finished scan comes to.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use kyverno_engine::{ResourceType, RuleInfo};

use super::checked::Listing;
use super::coverage::{Coverage, Gap};
use super::finding::{Counts, policy_name, rule_name, written_rule};
use super::tally::Tally;
use crate::base::interrupt;

/// How many rules a notice names before it counts the rest.
const RULES_NAMED: usize = 5;

/// The totals and the coverage. Every renderer ends with it, and the exit status follows from it.
#[derive(Clone)]
pub struct Summary<'a> {
    pub counts: Counts,
    pub rules: &'a [RuleInfo],
    pub tally: Tally,
    /// How many objects of each type were judged.
    pub kinds: BTreeMap<ResourceType, u64>,
    pub listings: Vec<Listing>,
    /// The indexes of the rules that each cluster was judged by. Installed policies differ between clusters.
    pub rules_by_cluster: BTreeMap<String, BTreeSet<usize>>,
    pub gaps: Vec<Gap>,
    pub notices: Vec<String>,
    pub interrupted: bool,
    /// Only with `--baseline`.
    pub baseline: Option<BaselineCounts>,
    /// Since the command began.
    pub elapsed: Duration,
}

/// How a scan compares with a baseline, in entries.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct BaselineCounts {
    pub new: usize,
    pub known: usize,
    pub fixed: usize,
    /// Those that this scan says nothing about.
    pub unchecked: usize,
}

impl fmt::Display for BaselineCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let BaselineCounts {
            new,
            known,
            fixed,
            unchecked,
        } = self;
        write!(
            formatter,
            "baseline, by rule and top owner: {new} new, {known} known, {fixed} fixed, {unchecked} not checked"
        )
    }
}

impl<'a> Summary<'a> {
    /// Adds to `coverage` what only the totals show.
    pub fn new(
        rules: &'a [RuleInfo],
        tally: Tally,
        coverage: &Coverage,
        elapsed: Duration,
    ) -> Self {
        tally
            .kinds
            .iter()
            .for_each(|(resource_type, objects)| coverage.scanned(resource_type, *objects));
        report_unchecked(rules, &tally, coverage);
        report_missing_variables(rules, &tally, coverage);
        if tally.interrupted {
            coverage.gap(Gap::new(interrupt::MESSAGE, ""));
        } else {
            report_idle_rules(rules, &tally, coverage);
        }
        Summary {
            counts: tally.counts(),
            rules,
            kinds: coverage.kinds(),
            listings: coverage.listings(),
            rules_by_cluster: BTreeMap::new(),
            gaps: coverage.gaps(),
            notices: coverage.notices(),
            interrupted: tally.interrupted,
            baseline: None,
            tally,
            elapsed,
        }
    }

    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    pub fn checked_something(&self) -> bool {
        self.tally.has_results()
    }

    /// The rules that matched no object, themselves or through a rule that autogen made of them.
    pub fn unmatched_rules(&self) -> Vec<String> {
        unmatched(self.rules, &self.tally).map(rule_name).collect()
    }
}

fn report_unchecked(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    for (rule, counted) in rules.iter().zip(&tally.rules) {
        for cause in counted.causes.iter() {
            let mut gap = Gap::new(format!("{} was not checked: {cause}", rule_name(rule)), "");
            gap.scope.policy = policy_name(&rule.policy).into();
            coverage.gap(gap);
        }
    }
}

fn report_missing_variables(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    for (rule, counted) in rules.iter().zip(&tally.rules) {
        for name in counted.missing_variables.iter() {
            let policy = policy_name(&rule.policy);
            coverage.notice(format!(
                "policy {policy} uses {name}, which has no value; {}",
                how_to_supply(name)
            ));
        }
    }
}

fn how_to_supply(variable: &str) -> String {
    const USER: [&str; 4] = [
        "request.userInfo",
        "request.roles",
        "request.clusterRoles",
        "serviceAccountName",
    ];
    if USER.iter().any(|known| variable.starts_with(known)) {
        "say who makes the request with --userinfo".into()
    } else {
        format!(
            "give it one with --set {variable}=VALUE or --values-file, or with --cluster if it is looked up"
        )
    }
}

fn report_idle_rules(rules: &[RuleInfo], tally: &Tally, coverage: &Coverage) {
    let mut idle: Vec<_> = unmatched(rules, tally)
        .filter(|rule| rule.admission_only)
        .map(rule_name)
        .collect();
    if idle.len() > RULES_NAMED {
        let rest = idle.split_off(RULES_NAMED).len();
        idle.push(format!("and {rest} more"));
    }
    if !idle.is_empty() {
        coverage.notice(format!(
            "these rules cannot apply outside admission: {}",
            idle.join(", ")
        ));
    }
    if !tally.has_results() && coverage.is_complete() {
        coverage.notice(match tally.objects {
            0 => "nothing matched: there is no object to check".into(),
            objects => {
                format!("nothing matched: no rule applies to any of the {objects} object(s)")
            }
        });
    }
}

fn unmatched<'a>(rules: &'a [RuleInfo], tally: &'a Tally) -> impl Iterator<Item = &'a RuleInfo> {
    rules
        .chunk_by(|a, b| std::ptr::eq(&*a.policy, &*b.policy))
        .flat_map(move |policy| {
            let matched = move |rule: &RuleInfo| {
                policy.iter().any(|other| {
                    tally.rules[other.index].matched()
                        && written_rule(policy, other).index == written_rule(policy, rule).index
                })
            };
            policy
                .iter()
                .filter(move |rule| !rule.autogen && !rule.targets.is_empty() && !matched(rule))
        })
}
