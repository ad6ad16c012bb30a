//! Prometheus' text format, for a textfile collector or a Pushgateway.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::base::printable;
use crate::model::finding::{Counts, Grade, Judged, policy_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};

/// By cluster and namespace, then by the index of the rule.
type Results = BTreeMap<(String, String), BTreeMap<usize, Counts>>;

#[derive(Default)]
pub struct Prometheus(Mutex<Results>);

impl Renderer for Prometheus {
    fn object(&self, judged: &Judged<'_>, _: &mut Vec<u8>) {
        let key = (
            judged.cluster.to_owned(),
            judged.resource.namespace.to_owned(),
        );
        let mut results = self.results();
        let rules = results.entry(key).or_default();
        judged.findings.iter().for_each(|finding| {
            rules
                .entry(finding.rule.index)
                .or_default()
                .add(finding.grade)
        });
    }

    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let seconds = format!("{:.3}", summary.elapsed.as_secs_f64());
        let finished = jiff::Timestamp::now().as_second();
        single(
            out,
            "complete",
            "1 if everything asked for was checked, else 0.",
            u8::from(summary.is_complete()),
        )?;
        single(
            out,
            "gaps",
            "Causes for which something was not checked.",
            summary.gaps.len(),
        )?;
        single(
            out,
            "notices",
            "Notices, which leave the scan complete.",
            summary.notices.len(),
        )?;
        single(
            out,
            "objects",
            "Objects that were judged.",
            summary.tally.objects,
        )?;
        single(out, "duration_seconds", "How long the scan took.", seconds)?;
        single(
            out,
            "finish_timestamp_seconds",
            "When the scan finished, in Unix time.",
            finished,
        )?;
        describe(out, "results", "Results of the whole scan.")?;
        for grade in Grade::ALL {
            writeln!(
                out,
                r#"kyverno_scan_results{{result="{}"}} {}"#,
                grade.name(),
                summary.counts.of(grade)
            )?;
        }
        describe(out, "policy_results", "Results by policy and namespace.")?;
        for (labels, counts) in self.series(summary) {
            // Failures are given even when there are none, so that a graph of them falls to 0.
            for grade in Grade::ALL
                .into_iter()
                .filter(|grade| *grade == Grade::Fail || counts.of(*grade) > 0)
            {
                let (result, count) = (grade.name(), counts.of(grade));
                writeln!(
                    out,
                    r#"kyverno_scan_policy_results{{{labels},result="{result}"}} {count}"#
                )?;
            }
        }
        Ok(())
    }

    /// An old file would go on saying that all is well.
    fn replaces_file(&self, _: &Summary<'_>) -> bool {
        true
    }
}

impl Prometheus {
    fn results(&self) -> MutexGuard<'_, Results> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The counts by their labels as written, since a collector refuses a file that repeats a series.
    fn series(&self, summary: &Summary<'_>) -> BTreeMap<String, Counts> {
        let mut series = BTreeMap::<_, Counts>::new();
        for ((cluster, namespace), rules) in self.results().iter() {
            let cluster = if cluster.is_empty() {
                String::new()
            } else {
                label("cluster", cluster) + ","
            };
            for (index, counts) in rules {
                let policy = &summary.rules[*index].policy;
                let labels = [
                    label("policy", &policy_name(policy)),
                    label("severity", Severity::of(policy).name()),
                    label("namespace", namespace),
                ];
                *series
                    .entry(format!("{cluster}{}", labels.join(",")))
                    .or_default() += *counts;
            }
        }
        series
    }
}

fn single(out: &mut dyn Write, name: &str, help: &str, value: impl Display) -> io::Result<()> {
    describe(out, name, help)?;
    writeln!(out, "kyverno_scan_{name} {value}")
}

fn describe(out: &mut dyn Write, name: &str, help: &str) -> io::Result<()> {
    writeln!(
        out,
        "# HELP kyverno_scan_{name} {help}\n# TYPE kyverno_scan_{name} gauge"
    )
}

fn label(name: &str, value: &str) -> String {
    format!(
        r#"{name}="{}""#,
        printable::line(value)
            .replace('\\', r"\\")
            .replace('"', r#"\""#)
    )
}
