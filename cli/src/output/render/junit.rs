//! JUnit XML: a suite for each object with a case for each rule, after a suite that stands for the coverage.

use std::io::{self, Write};

use crate::model::finding::{Counts, Finding, Grade, Judged, rule_name};
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::markup::{XML_DECLARATION, xml_text};
use crate::output::position::Position;
use crate::output::{Renderer, Spool};

pub struct Junit;

impl Renderer for Junit {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        if !judged.findings.is_empty() {
            let _ = suite(body, judged);
        }
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut coverage = Counts::default();
        summary.gaps.iter().for_each(|_| coverage.add(Grade::Error));
        if summary.is_complete() {
            coverage.add(Grade::Pass);
        }
        let mut all = summary.counts;
        all += coverage;
        writeln!(out, "{XML_DECLARATION}")?;
        writeln!(out, r#"<testsuites name="kyverno" {}>"#, totals(all))?;
        writeln!(out, r#"  <testsuite name="coverage" {}>"#, totals(coverage))?;
        coverage_cases(out, summary)?;
        writeln!(out, "  </testsuite>")?;
        body.copy_to(out)?;
        writeln!(out, "</testsuites>")
    }
}

/// A gap is an error, so that a reader of this file alone does not take an incomplete scan for a clean one.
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

fn suite(out: &mut Vec<u8>, judged: &Judged<'_>) -> io::Result<()> {
    let mut counts = Counts::default();
    judged
        .findings
        .iter()
        .for_each(|finding| counts.add(finding.grade));
    let object = xml_text(&wording::object(judged));
    let file = match wording::file(judged) {
        "" => String::new(),
        path => format!(r#" file="{}""#, xml_text(path)),
    };
    writeln!(out, r#"  <testsuite name="{object}" {}>"#, totals(counts))?;
    for finding in judged.findings {
        let rule = xml_text(&rule_name(finding.rule));
        write!(
            out,
            r#"    <testcase classname="{object}" name="{rule}"{file} time="0""#
        )?;
        match outcome(judged, finding) {
            None => writeln!(out, "/>")?,
            Some(element) => writeln!(out, ">\n      {element}\n    </testcase>")?,
        }
    }
    writeln!(out, "  </testsuite>")
}

/// JUnit has no warnings. As they do not fail a scan, they are cases that pass with some output.
fn outcome(judged: &Judged<'_>, finding: &Finding<'_>) -> Option<String> {
    let element = |name: &str| {
        let (kind, message) = (finding.grade.name(), xml_text(finding.message));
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

fn details(judged: &Judged<'_>, finding: &Finding<'_>) -> String {
    let mut lines: Vec<_> = wording::message(finding).lines().map(xml_text).collect();
    lines.extend(
        finding
            .violations
            .iter()
            .map(|violation| format!("- {}", xml_text(&wording::violation(violation)))),
    );
    if let Some(Position { line, column }) = Position::of(judged, wording::field(finding)) {
        lines.push(format!(
            "at {}:{line}:{column}",
            xml_text(wording::file(judged))
        ));
    }
    lines.join("\n")
}

fn totals(counts: Counts) -> String {
    let [failures, errors, skipped] =
        [Grade::Fail, Grade::Error, Grade::Skip].map(|grade| counts.of(grade));
    format!(
        r#"tests="{}" failures="{failures}" errors="{errors}" skipped="{skipped}" time="0""#,
        counts.total()
    )
}
