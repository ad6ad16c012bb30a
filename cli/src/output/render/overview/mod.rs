//! The end of a scan on a terminal: the failures by severity, the worst policies, namespaces and
//! workloads, the coverage, and what to try next.

mod hints;
mod table;

use std::cmp::Reverse;
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::{PolicyInfo, RuleInfo};
use unicode_width::UnicodeWidthStr;

use super::Workloads;
use super::ranking::{Failures, FailuresByName, MANAGED, Ranked, namespace_name, rank};
use crate::base::phrases::{counted, number};
use crate::base::printable;
use crate::model::finding::{Grade, Judged, policy_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::output::style::{self, Paint};
use crate::output::{Renderer, Spool, terminal};
pub use hints::FlagsGiven;
use hints::Hint;
use table::Table;

const RULE_WIDTH: usize = 79;
const LABEL_WIDTH: usize = 9;
/// With no more failures than this there are no tables, since the results themselves say enough.
const FEW_FAILURES: u64 = 5;
/// With more kinds than this, they are counted and not named.
const KINDS_NAMED: usize = 3;

pub struct Overview {
    paint: Paint,
    flags: FlagsGiven,
    workloads: Arc<Workloads>,
    failing: Mutex<Failing>,
}

/// What the scan's tally does not count. Warnings count as failures here.
#[derive(Default)]
struct Failing {
    objects: u64,
    namespaces: FailuresByName,
}

/// The failures of the workloads that Kubernetes manages.
#[derive(Default)]
struct Managed {
    total: u64,
    policies: FailuresByName,
    namespaces: FailuresByName,
}

impl Managed {
    fn add(&mut self, policy: &PolicyInfo, namespace: &str, count: u64) {
        let severity = Severity::of(policy);
        self.total += count;
        let of_policy = self.policies.entry(policy_name(policy).into());
        of_policy.or_default().add(severity, count);
        let of_namespace = self.namespaces.entry(namespace.into());
        of_namespace.or_default().add(severity, count);
    }
}

impl Renderer for Overview {
    fn object(&self, judged: &Judged<'_>, _: &mut Vec<u8>) {
        let mut failures = judged
            .findings
            .iter()
            .filter(|finding| matches!(finding.grade, Grade::Fail | Grade::Warn))
            .peekable();
        if failures.peek().is_none() {
            return;
        }
        let mut failing = self.failing();
        failing.objects += 1;
        let counts = failing
            .namespaces
            .entry(namespace_name(judged))
            .or_default();
        for finding in failures {
            counts.add(Severity::of(&finding.rule.policy), 1);
        }
    }

    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        if !summary.checked_something() {
            let hints = hints::choose(self.flags, summary, &[]);
            if !hints.is_empty() {
                writeln!(out)?;
            }
            return self.write_hints(out, &hints);
        }
        let mut all = Failures::default();
        let mut by_policy = FailuresByName::new();
        for (rule, tally) in summary.rules.iter().zip(&summary.tally.rules) {
            let severity = Severity::of(&rule.policy);
            let count = tally.counts.of(Grade::Fail) + tally.counts.of(Grade::Warn);
            by_policy
                .entry(policy_name(&rule.policy).into())
                .or_default()
                .add(severity, count);
            all.add(severity, count);
        }
        let managed = self.managed(summary.rules);
        let policies = rank(by_policy, &managed.policies);
        let hints = hints::choose(self.flags, summary, &policies);

        let rule = "─".repeat(RULE_WIDTH.min(terminal::columns()));
        writeln!(out, "\n{}", self.paint.apply(style::FAINT, rule))?;
        self.write_headline(out, summary, all)?;
        if managed.total > 0 {
            let text = format!(
                "{} of them on objects {MANAGED}, ranked last",
                number(managed.total)
            );
            writeln!(out, "{}", self.paint.apply(style::FAINT, text))?;
        }
        // Tables would only push the blocks of a few workloads off the screen.
        let is_all_in_view = self.flags.workload_view && self.workloads.count() <= table::ROWS;
        if all.total() > FEW_FAILURES && !is_all_in_view {
            table::write_all(out, &self.tables(policies, &managed), self.paint)?;
        }
        self.write_coverage(out, summary)?;
        self.write_hints(out, &hints)
    }
}

impl Overview {
    pub fn new(paint: Paint, flags: FlagsGiven, workloads: Arc<Workloads>) -> Self {
        Overview {
            paint,
            flags,
            workloads,
            failing: Mutex::default(),
        }
    }

    fn failing(&self) -> MutexGuard<'_, Failing> {
        self.failing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes a line such as `12 failures on 4 objects: 3 high, 9 low; 1 error`, or two if it is long.
    fn write_headline(
        &self,
        out: &mut dyn Write,
        summary: &Summary<'_>,
        all: Failures,
    ) -> io::Result<()> {
        let plain = self.headline(summary, all, Paint::default(), " ");
        let separator = if plain.width() > terminal::columns() {
            "\n  "
        } else {
            " "
        };
        writeln!(
            out,
            "{}",
            self.headline(summary, all, self.paint, separator)
        )
    }

    /// `separator` goes between the totals and the severities.
    fn headline(
        &self,
        summary: &Summary<'_>,
        all: Failures,
        paint: Paint,
        separator: &str,
    ) -> String {
        let new = if self.flags.baseline { "new " } else { "" };
        let mut totals = Vec::new();
        for (grade, noun) in [(Grade::Fail, "failure"), (Grade::Warn, "warning")] {
            let count = summary.counts.of(grade);
            if count > 0 {
                totals.push(counted(count, &format!("{new}{noun}")));
            }
        }
        let errors = summary.counts.of(Grade::Error);
        let mut headline = if totals.is_empty() {
            let is_clean = errors == 0 && summary.is_complete();
            let style = if is_clean {
                style::GOOD.bold()
            } else {
                style::STRONG
            };
            paint.apply(style, format!("No {new}failures")).to_string()
        } else {
            let noun = if self.flags.by_owner {
                "top owner"
            } else {
                "object"
            };
            let objects = counted(self.failing().objects, noun);
            let start = paint.apply(
                style::STRONG,
                format!("{} on {objects}", totals.join(" and ")),
            );
            format!("{start}:{separator}{}", all.list_worst(usize::MAX, paint))
        };
        if errors > 0 {
            headline += &format!("; {}", paint.apply(style::BAD, counted(errors, "error")));
        }
        headline
    }

    /// Counts the failures of the workloads that Kubernetes manages, as the totals count them.
    fn managed(&self, rules: &[RuleInfo]) -> Managed {
        let mut managed = Managed::default();
        self.workloads.read_ranked(|workloads| {
            for workload in workloads.iter().filter(|workload| workload.is_managed) {
                for (rule, count) in &workload.failures_by_rule {
                    let count = if self.flags.by_owner {
                        1.min(*count)
                    } else {
                        *count
                    };
                    managed.add(&rules[*rule].policy, &workload.namespace, count);
                }
            }
        });
        managed
    }

    /// Returns the table of policies, and those of namespaces and workloads if there are several.
    fn tables(&self, policies: Vec<Ranked>, managed: &Managed) -> Vec<Table> {
        let namespaces = rank(self.failing().namespaces.clone(), &managed.namespaces);
        let mut tables = vec![Table {
            noun: "policies",
            rows: policies,
        }];
        for (noun, rows) in [
            ("namespaces", namespaces),
            ("workloads", self.workloads.ranked()),
        ] {
            if rows.len() > 1 {
                tables.push(Table { noun, rows });
            }
        }
        tables
    }

    /// Writes a line such as `Scanned  12 objects (Pod, Job) in 0.20 s: complete`.
    fn write_coverage(&self, out: &mut dyn Write, summary: &Summary<'_>) -> io::Result<()> {
        let mut kinds: Vec<_> = summary.kinds.iter().collect();
        kinds.retain(|(resource_type, count)| **count > 0 && !resource_type.kind.is_empty());
        kinds.sort_by_key(|(_, count)| Reverse(**count));
        let names: Vec<&str> = kinds
            .iter()
            .map(|(resource_type, _)| &*resource_type.kind)
            .collect();
        let kinds = match names.len() {
            0 => String::new(),
            1..=KINDS_NAMED => format!(" ({})", printable::line(&names.join(", "))),
            many => format!(" of {many} kinds"),
        };
        let state = match summary.gaps.len() {
            0 => self.paint.apply(style::GOOD, "complete".to_owned()),
            gaps => self.paint.apply(
                style::BAD,
                format!("incomplete, {} below", counted(gaps as u64, "gap")),
            ),
        };
        let label = self.paint.apply(style::STRONG, "Scanned");
        let objects = counted(summary.tally.objects, "object");
        let seconds = summary.elapsed.as_secs_f64();
        writeln!(out, "{label}  {objects}{kinds} in {seconds:.2} s: {state}")
    }

    fn write_hints(&self, out: &mut dyn Write, hints: &[Hint]) -> io::Result<()> {
        let width = hints
            .iter()
            .map(|hint| hint.flags.width())
            .max()
            .unwrap_or_default();
        for (index, Hint { flags, purpose }) in hints.iter().enumerate() {
            let label = if index == 0 { "Next" } else { "" };
            let label = self
                .paint
                .apply(style::STRONG, format!("{label:LABEL_WIDTH$}"));
            let room = terminal::columns().saturating_sub(LABEL_WIDTH + width + 2);
            let flags = self.paint.apply(style::NAME, terminal::cell(flags, width));
            writeln!(out, "{label}{flags}  {}", terminal::cut_end(purpose, room))?;
        }
        Ok(())
    }
}
