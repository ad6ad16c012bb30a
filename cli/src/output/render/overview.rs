//! What ends a scan on a terminal, where the results have scrolled away: the worst of them, and what to try next.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use owo_colors::Style;
use unicode_width::UnicodeWidthStr;

use crate::base::printable;
use crate::model::finding::{Grade, Judged, policy_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::output::style::{self, Paint};
use crate::output::{Renderer, Spool};

/// With its other lines, two tables of this length fit a screen of 24.
const ROWS: usize = 5;
const NAME_WIDTH: usize = 40;
const LINE_WIDTH: usize = 79;
const BAR_WIDTH: usize = 20;
/// With no more failures than this, the results themselves are the best overview.
const FEW_FAILURES: u64 = 5;
const KINDS_NAMED: usize = 3;

pub struct Overview {
    paint: Paint,
    flags: FlagsGiven,
    found: Mutex<Found>,
}

/// What need not be suggested.
#[derive(Clone, Copy)]
pub struct FlagsGiven {
    pub by_owner: bool,
    pub all_violations: bool,
    pub baseline: bool,
    pub write_baseline: bool,
    pub report: bool,
}

#[derive(Default)]
struct Found {
    /// By cluster and namespace.
    namespaces: BTreeMap<(String, String), Failures>,
    objects: u64,
    /// Whether any of those has a controller.
    has_owned: bool,
}

/// How many failures and warnings there are of each severity, the worst first, and so the order to rank by.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Failures([u64; WORST_FIRST.len()]);

const WORST_FIRST: [Severity; 6] = [
    Severity::Critical,
    Severity::High,
    Severity::Medium,
    Severity::Low,
    Severity::Info,
    Severity::Unset,
];

impl Failures {
    fn add(&mut self, severity: Severity, count: u64) {
        self.0
            .iter_mut()
            .zip(WORST_FIRST)
            .filter(|(_, it)| *it == severity)
            .for_each(|(sum, _)| *sum += count);
    }

    fn total(&self) -> u64 {
        self.0.iter().sum()
    }

    fn each(&self) -> impl Iterator<Item = (Severity, u64)> {
        WORST_FIRST
            .into_iter()
            .zip(self.0)
            .filter(|(_, count)| *count > 0)
    }
}

impl Renderer for Overview {
    fn object(&self, judged: &Judged<'_>, _: &mut Vec<u8>) {
        let mut failed = judged
            .findings
            .iter()
            .filter(|it| matches!(it.grade, Grade::Fail | Grade::Warn))
            .peekable();
        if failed.peek().is_some() {
            let mut found = self.found();
            found.objects += 1;
            found.has_owned |= judged.resource.owner.is_some();
            let failures = found
                .namespaces
                .entry((judged.cluster.into(), judged.resource.namespace.into()))
                .or_default();
            failed.for_each(|finding| failures.add(Severity::of(&finding.rule.policy), 1));
        }
    }

    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        if !summary.checked_something() {
            return Ok(());
        }
        let (found, mut all, mut policies) = (
            self.found(),
            Failures::default(),
            BTreeMap::<_, Failures>::new(),
        );
        for (rule, counted) in summary.rules.iter().zip(&summary.tally.rules) {
            let count = counted.counts.of(Grade::Fail) + counted.counts.of(Grade::Warn);
            policies
                .entry(policy_name(&rule.policy))
                .or_default()
                .add(Severity::of(&rule.policy), count);
            all.add(Severity::of(&rule.policy), count);
        }
        let policies = ranked(
            policies
                .into_iter()
                .map(|(name, failures)| (name.into_owned(), failures)),
        );
        let namespaces = ranked(
            found
                .namespaces
                .iter()
                .map(|(place, failures)| (place_name(place), *failures)),
        );
        writeln!(
            out,
            "\n{}",
            self.paint.apply(style::FAINT, "─".repeat(LINE_WIDTH))
        )?;
        self.headline(out, summary, &found, all)?;
        if all.total() > FEW_FAILURES {
            let shown = policies
                .iter()
                .take(ROWS)
                .chain(namespaces.iter().take(ROWS));
            let width = shown
                .map(|(name, _)| name.width())
                .max()
                .unwrap_or_default()
                .clamp(24, NAME_WIDTH);
            self.table(out, "policies", &policies, width)?;
            if namespaces.len() > 1 {
                self.table(out, "namespaces", &namespaces, width)?;
            }
            writeln!(out)?;
        }
        self.coverage(out, summary)?;
        let hints = self.hints(summary, &found, &policies, all.total());
        let width = hints
            .iter()
            .map(|(flags, _)| flags.width())
            .max()
            .unwrap_or_default();
        hints
            .iter()
            .zip(["Next", "", ""])
            .try_for_each(|((flags, purpose), label)| {
                let (label, flags) = (format!("{label:9}"), format!("{flags:width$}"));
                writeln!(
                    out,
                    "{}{}  {purpose}",
                    self.paint.apply(style::STRONG, label),
                    self.paint.apply(style::NAME, flags)
                )
            })
    }
}

impl Overview {
    pub fn new(paint: Paint, flags: FlagsGiven) -> Self {
        Overview {
            paint,
            flags,
            found: Mutex::default(),
        }
    }

    fn found(&self) -> MutexGuard<'_, Found> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn headline(
        &self,
        out: &mut dyn Write,
        summary: &Summary<'_>,
        found: &Found,
        all: Failures,
    ) -> io::Result<()> {
        let new = if self.flags.baseline { "new " } else { "" };
        let parts = [(Grade::Fail, "failure"), (Grade::Warn, "warning")].into_iter();
        let parts = parts
            .map(|(grade, noun)| (summary.counts.of(grade), noun))
            .filter(|(count, _)| *count > 0);
        let parts: Vec<_> = parts
            .map(|(count, noun)| counted(count, &format!("{new}{noun}")))
            .collect();
        let errors = summary.counts.of(Grade::Error);
        if parts.is_empty() {
            let style = if errors == 0 && summary.is_complete() {
                style::GOOD.bold()
            } else {
                style::STRONG
            };
            write!(
                out,
                "{}",
                self.paint.apply(style, format!("No {new}failures"))
            )?;
        } else {
            let objects = counted(
                found.objects,
                if self.flags.by_owner {
                    "top owner"
                } else {
                    "object"
                },
            );
            let severities: Vec<_> = all
                .each()
                .map(|(severity, count)| self.severity(severity, Some(count)))
                .collect();
            let headline = self.paint.apply(
                style::STRONG,
                format!("{} on {objects}", parts.join(" and ")),
            );
            write!(out, "{headline}: {}", severities.join(", "))?;
        }
        if errors > 0 {
            write!(
                out,
                "; {}",
                self.paint.apply(style::BAD, counted(errors, "error"))
            )?;
        }
        writeln!(out)
    }

    fn severity(&self, severity: Severity, count: Option<u64>) -> String {
        let name = if severity == Severity::Unset {
            "unrated"
        } else {
            severity.name()
        };
        let text = count.map_or_else(
            || format!("{name:8}"),
            |count| format!("{} {name}", number(count)),
        );
        self.paint.apply(colour(severity), text).to_string()
    }

    /// Rows of one severity each, as policies are, get bars. Others get the counts of their worst two.
    fn table(
        &self,
        out: &mut dyn Write,
        noun: &str,
        rows: &[(String, Failures)],
        width: usize,
    ) -> io::Result<()> {
        let title = if rows.len() > ROWS {
            format!("Worst {ROWS} of {} {noun}", rows.len())
        } else {
            format!("Failing {noun}")
        };
        writeln!(out, "\n{}", self.paint.apply(style::STRONG, title))?;
        let most = rows
            .iter()
            .take(ROWS)
            .map(|(_, failures)| failures.total())
            .max()
            .unwrap_or(1);
        let has_bars = rows
            .iter()
            .take(ROWS)
            .all(|(_, failures)| failures.each().count() == 1);
        for (name, failures) in rows.iter().take(ROWS) {
            let detail = match failures.each().next() {
                Some((severity, count)) if has_bars => {
                    let bar = "■".repeat((count * BAR_WIDTH as u64).div_ceil(most) as usize);
                    format!(
                        "{} {}",
                        self.severity(severity, None),
                        self.paint.apply(colour(severity), bar)
                    )
                }
                _ => {
                    let worst = failures
                        .each()
                        .take(2)
                        .map(|(severity, count)| self.severity(severity, Some(count)));
                    worst.collect::<Vec<_>>().join(", ")
                        + if failures.each().count() > 2 {
                            ", …"
                        } else {
                            ""
                        }
                }
            };
            writeln!(
                out,
                "  {} {:>6}  {detail}",
                fitted(name, width),
                number(failures.total())
            )?;
        }
        Ok(())
    }

    fn coverage(&self, out: &mut dyn Write, summary: &Summary<'_>) -> io::Result<()> {
        let mut kinds: Vec<_> = summary
            .kinds
            .iter()
            .filter(|(it, count)| **count > 0 && !it.kind.is_empty())
            .collect();
        kinds.sort_by_key(|(_, count)| Reverse(**count));
        let kinds = match kinds.len() {
            0 => String::new(),
            1..=KINDS_NAMED => format!(
                " ({})",
                kinds
                    .iter()
                    .map(|(it, _)| &*it.kind)
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            many => format!(" of {many} kinds"),
        };
        let state = match summary.gaps.len() {
            0 => self.paint.apply(style::GOOD, "complete".to_owned()),
            gaps => self.paint.apply(
                style::BAD,
                format!("incomplete, {} below", counted(gaps as u64, "gap")),
            ),
        };
        let (label, objects) = (
            self.paint.apply(style::STRONG, "Scanned"),
            counted(summary.tally.objects, "object"),
        );
        writeln!(
            out,
            "{label}  {objects}{} in {:.2} s: {state}",
            printable::line(&kinds),
            summary.elapsed.as_secs_f64()
        )
    }

    /// The most useful flags that were not given, the best first.
    fn hints(
        &self,
        summary: &Summary<'_>,
        found: &Found,
        policies: &[(String, Failures)],
        failures: u64,
    ) -> Vec<(String, &'static str)> {
        let (given, many) = (self.flags, failures > FEW_FAILURES);
        let worst = policies
            .first()
            .map(|(name, _)| format!("--policy {}", printable::line(name)))
            .unwrap_or_default();
        let has_fixed = summary.baseline.is_some_and(|standing| standing.fixed > 0);
        let can_record = summary.is_complete() && !given.write_baseline;
        let hints = [
            (
                can_record && has_fixed && failures == 0,
                "--write-baseline FILE",
                "drop the fixed from the baseline",
            ),
            (
                many && found.has_owned,
                "--by-owner",
                "one result per workload",
            ),
            (many && policies.len() > 1, &worst, "start with the worst"),
            (
                failures > 0 && policies.len() == 1 && !given.all_violations,
                "--all-violations",
                "every offending field",
            ),
            (
                many && can_record && !given.baseline,
                "--write-baseline FILE",
                "then fail on new ones only",
            ),
            (
                failures > 0 && policies.len() > 1 && !given.all_violations,
                "--all-violations",
                "every offending field",
            ),
            (
                many && !given.report,
                "--report html=FILE",
                "a page to browse and share",
            ),
        ];
        let useful = hints
            .into_iter()
            .filter(|(is_useful, ..)| *is_useful)
            .take(3);
        useful
            .map(|(_, flags, purpose)| (flags.to_owned(), purpose))
            .collect()
    }
}

/// Those with failures, the worst first.
fn ranked(rows: impl Iterator<Item = (String, Failures)>) -> Vec<(String, Failures)> {
    let mut rows: Vec<_> = rows.filter(|(_, failures)| failures.total() > 0).collect();
    rows.sort_by_key(|(_, failures)| Reverse(*failures));
    rows
}

fn place_name((cluster, namespace): &(String, String)) -> String {
    let namespace = if namespace.is_empty() {
        "(cluster-scoped)"
    } else {
        namespace
    };
    if cluster.is_empty() {
        namespace.into()
    } else {
        format!("{cluster}/{namespace}")
    }
}

fn colour(severity: Severity) -> Style {
    match severity {
        Severity::Critical => style::BAD.bold(),
        Severity::High => style::BAD,
        Severity::Medium => style::CAUTION,
        Severity::Low | Severity::Info | Severity::Unset => Style::new(),
    }
}

/// Cut or padded to `width` columns.
fn fitted(name: &str, width: usize) -> String {
    let mut text = printable::line(name).into_owned();
    if text.width() > width {
        text.truncate(text.floor_char_boundary(width - 1));
        text.push('…');
    }
    let padding = width.saturating_sub(text.width());
    text + &" ".repeat(padding)
}

fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        number(count),
        if count == 1 { "" } else { "s" }
    )
}

fn number(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}
