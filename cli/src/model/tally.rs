//! Counting. A part of the output carries its own counts, so the totals agree with what was written.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::Duration;

use kyverno_engine::{ResourceType, RuleInfo};

use super::finding::{Counts, Judged};

/// A cause that quotes the object would otherwise give a line for each object.
const KEPT_PER_RULE: usize = 5;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub objects: u64,
    pub kinds: BTreeMap<ResourceType, u64>,
    /// By [`RuleInfo::index`].
    pub rules: Vec<RuleTally>,
    pub timings: Timings,
    pub interrupted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct RuleTally {
    pub counts: Counts,
    /// Failures that the baseline knows, which are not in `counts`.
    pub known: u64,
    /// How many objects the rule matched and could not judge.
    pub unchecked: u64,
    /// The first few reasons for that.
    pub causes: FirstFew,
    /// The first few variables that it used and nothing supplied.
    pub missing_variables: FirstFew,
}

/// The first [`KEPT_PER_RULE`] texts in the order of the alphabet, whatever the order of their arrival.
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
    pub fn new(rules: usize) -> Self {
        Tally {
            rules: vec![RuleTally::default(); rules],
            ..Tally::default()
        }
    }

    pub fn add(&mut self, judged: &Judged<'_>) {
        self.objects += 1;
        match self.kinds.get_mut(judged.resource_type) {
            Some(count) => *count += 1,
            None => self.kinds.extend([(judged.resource_type.clone(), 1)]),
        }
        for finding in judged.findings {
            self.rules[finding.rule.index].counts.add(finding.grade);
        }
        judged
            .known
            .iter()
            .for_each(|finding| self.rules[finding.rule.index].known += 1);
    }

    pub fn add_unchecked(&mut self, rule: &RuleInfo, cause: &str) {
        let rule = &mut self.rules[rule.index];
        rule.unchecked += 1;
        rule.causes.add(cause);
    }

    pub fn counts(&self) -> Counts {
        let mut total = Counts::default();
        self.rules.iter().for_each(|rule| total += rule.counts);
        total
    }

    pub fn has_results(&self) -> bool {
        self.rules
            .iter()
            .any(|rule| rule.counts.total() + rule.known > 0)
    }

    /// Moves the counts of a worker's part here, and leaves it empty.
    pub fn take_from(&mut self, part: &mut Tally) {
        self.objects += mem::take(&mut part.objects);
        for (resource_type, count) in mem::take(&mut part.kinds) {
            *self.kinds.entry(resource_type).or_default() += count;
        }
        for (rule, more) in self
            .rules
            .iter_mut()
            .zip(part.rules.iter_mut().map(mem::take))
        {
            rule.counts += more.counts;
            rule.known += more.known;
            rule.unchecked += more.unchecked;
            more.causes.iter().for_each(|cause| rule.causes.add(cause));
            more.missing_variables
                .iter()
                .for_each(|name| rule.missing_variables.add(name));
        }
        let timings = mem::take(&mut part.timings);
        self.timings.waiting += timings.waiting;
        self.timings.parsing += timings.parsing;
        self.timings.judging += timings.judging;
        self.timings.rendering += timings.rendering;
    }
}

impl RuleTally {
    pub fn matched(&self) -> bool {
        self.counts.total() + self.known + self.unchecked > 0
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
