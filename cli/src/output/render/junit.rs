//! JUnit XML: a suite for each object with a case for each rule, after a suite that stands for the
//! coverage.
//!
//! CI systems show only one of the cases that share a class and a name. So each suite waits in the
//! body as a line of JSON, until it is known which objects share a name.

use std::collections::BTreeSet;
use std::io::{self, BufRead, Write};

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::finding::{Counts, Finding, Grade, Judged, rule_name};
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::markup::{XML_DECLARATION, xml_text};
use crate::output::position::{Location, Position};
use crate::output::{Listed, Renderer, Spool};

pub struct Junit {
    pub listed: Listed,
}

/// The results of one object. Every text in it is already escaped for XML.
#[derive(Serialize, Deserialize)]
struct Suite {
    name: String,
    /// `None` for an object of a cluster.
    file: Option<String>,
    counts: Counts,
    cases: Vec<Case>,
}

#[derive(Serialize, Deserialize)]
struct Case {
    rule: String,
    /// The element that says how it came out, unless it passed.
    outcome: Option<String>,
}

/// Numbers the names that come more than once.
#[derive(Default)]
struct UniqueNames(FxHashMap<String, usize>);

impl UniqueNames {
    /// Returns `name` the first time, then `name #2` and so on.
    fn take(&mut self, name: String) -> String {
        let count = self.0.entry(name.clone()).or_default();
        *count += 1;
        match *count {
            1 => name,
            count => format!("{name} #{count}"),
        }
    }
}

impl Renderer for Junit {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let mut counts = Counts::default();
        let mut cases = Vec::new();
        let mut names = UniqueNames::default();
        for finding in self.listed.of(judged) {
            counts.add(finding.grade);
            cases.push(Case {
                rule: names.take(xml_text(&rule_name(finding.rule))),
                outcome: outcome(judged, finding),
            });
        }
        if cases.is_empty() {
            return;
        }
        let file = wording::file(judged);
        let suite = Suite {
            name: xml_text(&wording::object(judged)),
            file: (!file.is_empty()).then(|| xml_text(file)),
            counts,
            cases,
        };
        let _ = serde_json::to_writer(&mut *body, &suite);
        body.push(b'\n');
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let coverage = coverage_counts(summary);
        let mut all = coverage;
        let mut seen = BTreeSet::new();
        let mut repeated = BTreeSet::new();
        for line in body.reader()?.lines() {
            let suite: Suite = serde_json::from_str(&line?)?;
            all += suite.counts;
            repeated.extend(seen.replace(suite.name));
        }
        drop(seen);

        writeln!(out, "{XML_DECLARATION}")?;
        writeln!(out, r#"<testsuites name="kyverno" {}>"#, totals(all))?;
        writeln!(out, r#"  <testsuite name="coverage" {}>"#, totals(coverage))?;
        coverage_cases(out, summary)?;
        writeln!(out, "  </testsuite>")?;
        let mut names = UniqueNames::default();
        for line in body.reader()?.lines() {
            let mut suite: Suite = serde_json::from_str(&line?)?;
            if repeated.contains(&suite.name) {
                suite.name = names.take(suite.name_with_file());
            }
            suite.write(out)?;
        }
        writeln!(out, "</testsuites>")
    }
}

impl Suite {
    fn name_with_file(&self) -> String {
        match &self.file {
            Some(file) => format!("{} in {file}", self.name),
            None => self.name.clone(),
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let name = &self.name;
        let file = self
            .file
            .as_ref()
            .map(|file| format!(r#" file="{file}""#))
            .unwrap_or_default();
        writeln!(
            out,
            r#"  <testsuite name="{name}" {}>"#,
            totals(self.counts)
        )?;
        for Case { rule, outcome } in &self.cases {
            write!(
                out,
                r#"    <testcase classname="{name}" name="{rule}"{file} time="0""#
            )?;
            match outcome {
                None => writeln!(out, "/>")?,
                Some(element) => writeln!(out, ">\n      {element}\n    </testcase>")?,
            }
        }
        writeln!(out, "  </testsuite>")
    }
}

/// Counts the [`coverage_cases`].
fn coverage_counts(summary: &Summary<'_>) -> Counts {
    let mut counts = Counts::default();
    if summary.is_complete() {
        counts.add(Grade::Pass);
    }
    for _ in &summary.gaps {
        counts.add(Grade::Error);
    }
    counts
}

/// Writes the cases of the suite `coverage`. A gap is an error, so that a reader of this file alone
/// does not take an incomplete scan for a clean one.
fn coverage_cases(out: &mut dyn Write, summary: &Summary<'_>) -> io::Result<()> {
    if summary.is_complete() {
        writeln!(
            out,
            r#"    <testcase classname="coverage" name="the scan is complete" time="0"/>"#
        )?;
    }
    for gap in &summary.gaps {
        let text = xml_text(&gap.to_string());
        writeln!(
            out,
            r#"    <testcase classname="coverage" name="{}" time="0">"#,
            xml_text(&gap.cause)
        )?;
        writeln!(
            out,
            r#"      <error type="incomplete" message="{text}">{text}</error>"#
        )?;
        writeln!(out, "    </testcase>")?;
    }
    if !summary.notices.is_empty() {
        let notices: Vec<_> = summary
            .notices
            .iter()
            .map(|notice| format!("notice: {}", xml_text(notice)))
            .collect();
        writeln!(out, "    <system-out>{}</system-out>", notices.join("\n"))?;
    }
    Ok(())
}

/// Returns the element that says how a case came out, or `None` for a pass. JUnit has no warnings,
/// and as they do not fail a scan they are cases that pass with some output.
fn outcome(judged: &Judged<'_>, finding: &Finding<'_>) -> Option<String> {
    let element = |name: &str| {
        let kind = finding.grade.name();
        let message = xml_text(finding.message);
        format!(
            r#"<{name} type="{kind}" message="{message}">{}</{name}>"#,
            details(judged, finding)
        )
    };
    match finding.grade {
        Grade::Pass => None,
        Grade::Fail => Some(element("failure")),
        Grade::Error => Some(element("error")),
        Grade::Warn => Some(format!(
            "<system-out>warning: {}</system-out>",
            details(judged, finding)
        )),
        Grade::Skip => Some(format!(
            r#"<skipped message="{}"/>"#,
            xml_text(finding.message)
        )),
    }
}

/// Returns the text of a failure: its message, its violations, its place and its action.
fn details(judged: &Judged<'_>, finding: &Finding<'_>) -> String {
    let mut lines: Vec<_> = wording::message(finding).lines().map(xml_text).collect();
    for violation in finding.violations.iter() {
        lines.push(format!("- {}", xml_text(&wording::violation(violation))));
    }
    if let Some(location) = Location::of_problem(judged, finding) {
        let Position { line, column } = location.position;
        lines.push(format!("at {}:{line}:{column}", xml_text(location.file)));
    }
    lines.extend(
        finding
            .failure_action()
            .map(|action| format!("action: {action}")),
    );
    lines.join("\n")
}

/// Returns the attributes that count the cases of a suite.
fn totals(counts: Counts) -> String {
    let [failures, errors, skipped] =
        [Grade::Fail, Grade::Error, Grade::Skip].map(|grade| counts.of(grade));
    format!(
        r#"tests="{}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="0""#,
        counts.total()
    )
}
