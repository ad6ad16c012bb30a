//! The running counts of a scan.
//!
//! Each part of the output carries its own counts, so the totals agree with what was written.

mod excused;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use kyverno_engine::{Outcome, ResourceType, RuleInfo, Verdict};

use self::excused::Excused;
use super::finding::{Counts, Judged, changes_something, written_rule};

/// How many different causes are kept for a rule. A cause that quotes the object would otherwise
/// give a line for each object.
const KEPT_PER_RULE: usize = 5;

/// The counts of a whole scan, or of the part that one worker has just done.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// How many objects were judged.
    pub objects: u64,
    /// How many of them there were of each type.
    pub kinds: BTreeMap<ResourceType, u64>,
    /// The counts of each rule, at its [`RuleInfo::index`].
    pub rules: Vec<RuleTally>,
    /// The results that policy exceptions excused.
    pub excused: Excused,
    pub timings: Timings,
    /// Whether a signal stopped the scan.
    pub interrupted: bool,
}

/// The counts of one rule.
#[derive(Clone, Debug, Default)]
pub struct RuleTally {
    pub counts: Counts,
    /// Failures that the baseline knows, which are not in `counts`.
    pub known: u64,
    /// For how many of a cluster's objects the rule passed, and would patch or generate something.
    pub pending_changes: u64,
    /// How many objects the rule matched and could not judge.
    pub unchecked: u64,
    /// The first few reasons for that.
    pub causes: FirstFew,
    /// The first few variables that it used and nothing supplied.
    pub missing_variables: FirstFew,
}

/// A set that keeps only its first [`KEPT_PER_RULE`] texts in alphabetical order, so that what it
/// keeps does not depend on the order of the threads.
#[derive(Clone, Debug, Default)]
pub struct FirstFew(BTreeSet<String>);

/// Where the time went, summed over the threads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timings {
    pub threads: usize,
    pub waiting: Duration,
    pub parsing: Duration,
    pub judging: Duration,
    pub rendering: Duration,
    pub writing: Duration,
}

impl Tally {
    /// Starts a tally for this number of rules.
    pub fn new(rules: usize) -> Self {
        Tally {
            rules: vec![RuleTally::default(); rules],
            ..Tally::default()
        }
    }

    /// Counts an object and its results.
    pub fn add(&mut self, judged: &Judged<'_>) {
        self.objects += 1;
        self.excused.add(judged);
        match self.kinds.get_mut(judged.resource_type) {
            Some(count) => *count += 1,
            None => self.kinds.extend([(judged.resource_type.clone(), 1)]),
        }
        for finding in judged.findings {
            self.rules[finding.rule.index].counts.add(finding.grade);
        }
        for finding in judged.known {
            self.rules[finding.rule.index].known += 1;
        }
    }

    /// Counts, for one of a cluster's objects, the rules whose `pass` stands for a change that has
    /// not been made.
    pub fn add_pending_changes(&mut self, verdicts: &[Verdict<'_>]) {
        for verdict in verdicts {
            if verdict.outcome == Outcome::Pass && changes_something(verdict.effects) {
                self.rules[verdict.rule.index].pending_changes += 1;
            }
        }
    }

    /// Counts an object that `rule` matched and could not judge.
    pub fn add_unchecked(&mut self, rule: &RuleInfo, cause: &str) {
        let rule = &mut self.rules[rule.index];
        rule.unchecked += 1;
        rule.causes.add(cause);
    }

    /// Sums the results of all the rules.
    pub fn counts(&self) -> Counts {
        let mut total = Counts::default();
        for rule in &self.rules {
            total += rule.counts;
        }
        total
    }

    /// Whether any rule gave a result, even one that the baseline knows.
    pub fn has_results(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.counts.total() + rule.known > 0)
    }

    /// Returns the rules, as their authors wrote them, that matched no object either themselves or
    /// through a rule that autogen derived.
    pub fn unmatched<'a>(&self, rules: &'a [RuleInfo]) -> Vec<&'a RuleInfo> {
        let mut unmatched = Vec::new();
        for siblings in rules.chunk_by(|a, b| Arc::ptr_eq(&a.policy, &b.policy)) {
            let matched: BTreeSet<usize> = siblings
                .iter()
                .filter(|rule| self.rules[rule.index].matched())
                .map(|rule| written_rule(siblings, rule).index)
                .collect();
            unmatched.extend(siblings.iter().filter(|rule| {
                !rule.autogen
                    && !rule.targets.is_empty()
                    && !matched.contains(&written_rule(siblings, rule).index)
            }));
        }
        unmatched
    }

    /// Adds the counts of a worker's `part` to these, and leaves `part` empty.
    pub fn take_from(&mut self, part: &mut Tally) {
        self.objects += mem::take(&mut part.objects);
        for (resource_type, count) in mem::take(&mut part.kinds) {
            *self.kinds.entry(resource_type).or_default() += count;
        }
        for (rule, more) in self.rules.iter_mut().zip(&mut part.rules) {
            rule.add(mem::take(more));
        }
        self.excused.take_from(&mut part.excused);
        let timings = mem::take(&mut part.timings);
        self.timings.waiting += timings.waiting;
        self.timings.parsing += timings.parsing;
        self.timings.judging += timings.judging;
        self.timings.rendering += timings.rendering;
    }
}

impl RuleTally {
    /// Whether the rule matched any object.
    pub fn matched(&self) -> bool {
        self.counts.total() + self.known + self.unchecked > 0
    }

    fn add(&mut self, more: RuleTally) {
        self.counts += more.counts;
        self.known += more.known;
        self.pending_changes += more.pending_changes;
        self.unchecked += more.unchecked;
        for cause in more.causes.iter() {
            self.causes.add(cause);
        }
        for name in more.missing_variables.iter() {
            self.missing_variables.add(name);
        }
    }
}

impl FirstFew {
    pub fn add(&mut self, text: &str) {
        if !self.0.contains(text) {
            self.0.insert(text.to_owned());
        }
        if self.0.len() > KEPT_PER_RULE {
            self.0.pop_last();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}
