//! What the views for people share: ranking by severity.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::base::phrases::number;
use crate::model::finding::Judged;
use crate::model::severity::Severity;
use crate::output::style::{self, Paint};

/// The mark of what Kubernetes itself makes and restores.
pub const MANAGED: &str = "managed by Kubernetes";

const WORST_FIRST: [Severity; 6] = [
    Severity::Critical,
    Severity::High,
    Severity::Medium,
    Severity::Low,
    Severity::Info,
    Severity::Unset,
];

/// How many failures there are of each severity, the worst first. Of two, the greater is the one
/// with more failures of the highest severity at which they differ.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Failures([u64; WORST_FIRST.len()]);

pub type FailuresByName = BTreeMap<String, Failures>;

impl Failures {
    pub fn add(&mut self, severity: Severity, count: u64) {
        if let Some(index) = WORST_FIRST.iter().position(|other| *other == severity) {
            self.0[index] += count;
        }
    }

    pub fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    /// Returns the severities that have failures, with their counts, the worst first.
    pub fn each(&self) -> impl Iterator<Item = (Severity, u64)> {
        WORST_FIRST
            .into_iter()
            .zip(self.0)
            .filter(|(_, count)| *count > 0)
    }

    /// Returns a list such as `3 high, 9 low`, of at most `shown` severities.
    pub fn list_worst(&self, shown: usize, paint: Paint) -> String {
        let parts = self.each().take(shown).map(|(severity, count)| {
            let text = format!("{} {}", number(count), severity_word(severity));
            paint.apply(style::of_severity(severity), text).to_string()
        });
        parts.collect::<Vec<_>>().join(", ")
    }

    fn without(mut self, others: Failures) -> Self {
        for (count, other) in self.0.iter_mut().zip(others.0) {
            *count = count.saturating_sub(other);
        }
        self
    }
}

/// A policy, a namespace or a workload, with its failures.
pub struct Ranked {
    pub name: String,
    pub failures: Failures,
    /// Those of the failures that are on objects which Kubernetes itself manages.
    pub managed: Failures,
}

impl Ranked {
    /// Whether none of its failures is the user's to mend.
    pub fn is_managed(&self) -> bool {
        self.managed == self.failures
    }
}

/// Returns those that have failures, the worst first. The failures that are also in `managed` only
/// decide between those that are otherwise equal.
pub fn rank(all: FailuresByName, managed: &FailuresByName) -> Vec<Ranked> {
    let mut ranked = Vec::new();
    for (name, failures) in all {
        if failures.total() > 0 {
            ranked.push(Ranked {
                managed: managed.get(&name).copied().unwrap_or_default(),
                name,
                failures,
            });
        }
    }
    ranked.sort_by_key(|row| Reverse((row.failures.without(row.managed), row.failures)));
    ranked
}

/// Returns the name by which an object's namespace is ranked.
pub fn namespace_name(judged: &Judged<'_>) -> String {
    let namespace = match judged.resource.namespace {
        "" => "(cluster-scoped)",
        name => name,
    };
    judged.cluster_prefix() + namespace
}

/// Returns the word for a severity, which is `unrated` if there is none.
pub fn severity_word(severity: Severity) -> &'static str {
    match severity {
        Severity::Unset => "unrated",
        rated => rated.name(),
    }
}
