//! The totals and the coverage of a finished scan.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use kyverno_engine::{ResourceType, RuleInfo};

use super::checked::Listing;
use super::coverage::{Coverage, Gap};
use super::finding::{Counts, rule_name};
use super::tally::Tally;

/// What is known when a scan has ended. Every renderer finishes with it, and the exit status
/// follows from it.
#[derive(Clone)]
pub struct Summary<'a> {
    /// How many results there are of each grade.
    pub counts: Counts,
    pub rules: &'a [RuleInfo],
    pub tally: Tally,
    /// How many objects of each type were judged.
    pub kinds: BTreeMap<ResourceType, u64>,
    /// The lists that the sources set out to read.
    pub listings: Vec<Listing>,
    /// The indexes of the rules that each cluster was judged by, since clusters may have different
    /// policies installed.
    pub rules_by_cluster: BTreeMap<String, BTreeSet<usize>>,
    pub gaps: Vec<Gap>,
    pub notices: Vec<String>,
    pub interrupted: bool,
    /// How the scan compares with `--baseline`, if that was given.
    pub baseline: Option<BaselineCounts>,
    /// The time since the command began.
    pub elapsed: Duration,
}

/// How a scan compares with a baseline, in entries.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct BaselineCounts {
    pub new: usize,
    pub known: usize,
    pub fixed: usize,
    /// The entries that this scan did not look for.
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
    /// Copies what `coverage` holds now, so call [`Tally::report_to`] first.
    pub fn new(
        rules: &'a [RuleInfo],
        tally: Tally,
        coverage: &Coverage,
        elapsed: Duration,
    ) -> Self {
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

    /// Whether everything that was asked for was checked.
    pub fn is_complete(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Whether any rule gave a result.
    pub fn checked_something(&self) -> bool {
        self.tally.has_results()
    }

    /// Names the rules that matched no object, either themselves or through a rule that autogen
    /// derived.
    pub fn unmatched_rules(&self) -> Vec<String> {
        let unmatched = self.tally.unmatched(self.rules);
        unmatched.into_iter().map(rule_name).collect()
    }
}
