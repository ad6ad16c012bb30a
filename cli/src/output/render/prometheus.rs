//! Prometheus' text format, for a textfile collector or a Pushgateway.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::base::printable;
use crate::cluster::Shard;
use crate::model::finding::{Counts, Grade, Judged, policy_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

/// Counts results during the scan, and writes gauges at its end.
pub struct Prometheus {
    /// It labels every series, so that the files of several shards can be collected together.
    shard: Option<Shard>,
    counted: Mutex<CountsByNamespace>,
}

/// The counts by cluster and namespace, and then by the index of the rule.
type CountsByNamespace = BTreeMap<(String, String), BTreeMap<usize, ResultCounts>>;

#[derive(Default)]
struct ResultCounts {
    by_grade: Counts,
    /// The failures, by `Audit` or `Enforce`.
    by_action: BTreeMap<&'static str, u64>,
}

impl Renderer for Prometheus {
    fn object(&self, judged: &Judged<'_>, _: &mut Vec<u8>) {
        let key = (judged.cluster.into(), judged.resource.namespace.into());
        let mut counted = self.counted();
        let rules = counted.entry(key).or_default();
        for finding in judged.findings {
            let counts = rules.entry(finding.rule.index).or_default();
            counts.by_grade.add(finding.grade);
            if let Some(action) = finding
                .failure_action()
                .filter(|_| finding.grade == Grade::Fail)
            {
                *counts.by_action.entry(action).or_default() += 1;
            }
        }
    }

    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let mut gauges = Gauges {
            out,
            shard: self.shard,
        };
        gauges.of_scan(summary)?;
        gauges.of_policies(&self.by_labels(summary))
    }

    /// Always replaces the file, since an old one would go on saying that all is well.
    fn replaces_file(&self, _: &Summary<'_>) -> bool {
        true
    }
}

impl Prometheus {
    pub fn new(shard: Option<Shard>) -> Self {
        Prometheus {
            shard,
            counted: Mutex::default(),
        }
    }

    fn counted(&self) -> MutexGuard<'_, CountsByNamespace> {
        self.counted.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sums the counts by their labels as written, since a collector refuses a file that repeats a
    /// series.
    fn by_labels(&self, summary: &Summary<'_>) -> BTreeMap<String, ResultCounts> {
        let mut sums = BTreeMap::<_, ResultCounts>::new();
        for ((cluster, namespace), rules) in self.counted().iter() {
            for (index, counts) in rules {
                let policy = &summary.rules[*index].policy;
                let mut labels = Vec::new();
                if !cluster.is_empty() {
                    labels.push(label("cluster", cluster));
                }
                labels.push(label("policy", &policy_name(policy)));
                labels.push(label("severity", Severity::of(policy).name()));
                labels.push(label("namespace", namespace));
                let sum = sums.entry(labels.join(",")).or_default();
                sum.by_grade += counts.by_grade;
                for (action, count) in &counts.by_action {
                    *sum.by_action.entry(action).or_default() += count;
                }
            }
        }
        sums
    }
}

/// Writes gauges, each under the prefix `kyverno_scan_`.
struct Gauges<'a> {
    out: &'a mut dyn Write,
    shard: Option<Shard>,
}

impl Gauges<'_> {
    fn of_scan(&mut self, summary: &Summary<'_>) -> io::Result<()> {
        let complete = u8::from(summary.is_complete());
        let seconds = format!("{:.3}", summary.elapsed.as_secs_f64());
        let finished = jiff::Timestamp::now().as_second();
        self.single(
            "complete",
            "1 if everything asked for was checked, else 0.",
            complete,
        )?;
        self.single(
            "gaps",
            "Causes for which something was not checked.",
            summary.gaps.len(),
        )?;
        self.single(
            "notices",
            "Notices, which leave the scan complete.",
            summary.notices.len(),
        )?;
        self.single(
            "objects",
            "Objects that were judged.",
            summary.tally.objects,
        )?;
        self.single("duration_seconds", "How long the scan took.", seconds)?;
        self.single(
            "finish_timestamp_seconds",
            "When the scan finished, in Unix time.",
            finished,
        )?;
        self.describe("results", "Results of the whole scan.")?;
        for grade in Grade::ALL {
            self.sample(
                "results",
                &[&label("result", grade.name())],
                summary.counts.of(grade),
            )?;
        }
        Ok(())
    }

    fn of_policies(&mut self, by_labels: &BTreeMap<String, ResultCounts>) -> io::Result<()> {
        self.describe("policy_results", "Results by policy and namespace.")?;
        for (labels, counts) in by_labels {
            for grade in Grade::ALL {
                let count = counts.by_grade.of(grade);
                // Failures are given even when there are none, so that a graph of them falls to 0.
                if count > 0 || grade == Grade::Fail {
                    self.sample(
                        "policy_results",
                        &[labels, &label("result", grade.name())],
                        count,
                    )?;
                }
            }
        }
        self.describe(
            "policy_failures",
            "Failures by policy, namespace and action.",
        )?;
        for (labels, counts) in by_labels {
            for (action, count) in &counts.by_action {
                self.sample(
                    "policy_failures",
                    &[labels, &label("action", action)],
                    count,
                )?;
            }
        }
        Ok(())
    }

    /// Writes a gauge that has one series.
    fn single(&mut self, name: &str, help: &str, value: impl Display) -> io::Result<()> {
        self.describe(name, help)?;
        self.sample(name, &[], value)
    }

    fn describe(&mut self, name: &str, help: &str) -> io::Result<()> {
        writeln!(self.out, "# HELP kyverno_scan_{name} {help}")?;
        writeln!(self.out, "# TYPE kyverno_scan_{name} gauge")
    }

    fn sample(&mut self, name: &str, labels: &[&str], value: impl Display) -> io::Result<()> {
        let shard = self.shard.map(|shard| label("shard", &shard.to_string()));
        let labels: Vec<&str> = labels.iter().copied().chain(shard.as_deref()).collect();
        if labels.is_empty() {
            writeln!(self.out, "kyverno_scan_{name} {value}")
        } else {
            writeln!(
                self.out,
                "kyverno_scan_{name}{{{}}} {value}",
                labels.join(",")
            )
        }
    }
}

/// Returns `name="value"`, with the value escaped.
fn label(name: &str, value: &str) -> String {
    let escaped = printable::line(value)
        .replace('\\', r"\\")
        .replace('"', r#"\""#);
    format!(r#"{name}="{escaped}""#)
}
