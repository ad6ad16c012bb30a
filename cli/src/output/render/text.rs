//! The full view, which is the default in a pipe: what failed on each object, then the totals.

use std::io::{self, Write};

use kyverno_engine::Stage;
use owo_colors::Style;

use crate::base::printable;
use crate::model::finding::{Finding, Grade, Judged};
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::style::{self, Paint};
use crate::output::{Renderer, Spool};

pub struct Text {
    pub paint: Paint,
    /// Whether to list failures. It is false when another output does that, and only errors are
    /// left to explain.
    pub failures: bool,
}

/// A heading, with the findings of one policy that go under it.
#[derive(Clone, Copy, PartialEq)]
enum Block {
    Failed,
    AuditWarning,
    Error,
}

impl Block {
    fn of(finding: &Finding<'_>) -> Option<Self> {
        match finding.grade {
            Grade::Warn if finding.audit_warning => Some(Block::AuditWarning),
            Grade::Fail | Grade::Warn => Some(Block::Failed),
            Grade::Error => Some(Block::Error),
            Grade::Pass | Grade::Skip => None,
        }
    }

    fn heading(self) -> (Style, &'static str) {
        match self {
            Block::Failed => (style::BAD, "failed"),
            Block::AuditWarning => (style::CAUTION, "failed as audit warning"),
            Block::Error => (style::BAD, "could not be evaluated"),
        }
    }
}

impl Renderer for Text {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let blocks = if self.failures {
            &[Block::Failed, Block::AuditWarning, Block::Error][..]
        } else {
            &[Block::Error]
        };
        let mut resource = None;
        for findings in judged
            .by_policy()
            .filter(|findings| findings.iter().any(is_mentioned))
        {
            let policy = self
                .paint
                .apply(style::NAME, printable::line(&findings[0].rule.policy.name));
            let resource =
                resource.get_or_insert_with(|| printable::line(&judged.path()).into_owned());
            let resource = self.paint.apply(style::STRONG, resource);
            if self.failures && findings.iter().all(is_skipped_mutation) {
                let _ = writeln!(
                    body,
                    "\nskipped mutate policy {policy} -> resource {resource}"
                );
            }
            for &block in blocks {
                let mut members = findings
                    .iter()
                    .filter(|finding| Block::of(finding) == Some(block))
                    .peekable();
                if members.peek().is_some() {
                    let (style, verb) = block.heading();
                    let _ = writeln!(
                        body,
                        "policy {policy} -> resource {resource} {}:",
                        self.paint.apply(style, verb)
                    );
                    for (finding, number) in members.zip(1..) {
                        entry(body, number, finding);
                    }
                    body.push(b'\n');
                }
            }
        }
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        body.copy_to(out)?;
        Totals { paint: self.paint }.finish(summary, body, out)
    }
}

/// The line of totals, which scripts look for in every view.
pub struct Totals {
    pub paint: Paint,
}

impl Renderer for Totals {
    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let totals = Grade::ALL.map(|grade| {
            let count = summary.counts.of(grade);
            let style = if count == 0 {
                Style::new()
            } else {
                style::of_grade(grade)
            };
            self.paint
                .apply(style, format_args!("{}: {count}", grade.name()))
                .to_string()
        });
        writeln!(out, "\n{} ", totals.join(", "))
    }
}

/// Whether the text says anything of this finding.
fn is_mentioned(finding: &Finding<'_>) -> bool {
    Block::of(finding).is_some() || is_skipped_mutation(finding)
}

fn is_skipped_mutation(finding: &Finding<'_>) -> bool {
    finding.grade == Grade::Skip && finding.rule.stage == Stage::Mutate
}

/// Writes one numbered finding. Further lines of its message are indented, so that none can pass
/// for a heading or the totals.
fn entry(body: &mut Vec<u8>, number: usize, finding: &Finding<'_>) {
    let _ = write!(body, "{number} - {} ", printable::line(&finding.rule.name));
    for (index, line) in finding.message.lines().enumerate() {
        // Some readers trim a line before they look for the totals, or for a CI system's command.
        let is_disguised = ["pass:", "::", "##"]
            .iter()
            .any(|start| line.trim_start().starts_with(start));
        if index > 0 {
            body.extend_from_slice(if is_disguised { b"\\n" } else { b"\n    " });
        }
        body.extend_from_slice(printable::line(line).as_bytes());
    }
    body.push(b'\n');
    for violation in wording::violations(finding) {
        let _ = writeln!(body, "    - {}", printable::line(&violation));
    }
    if let Some(folded) = finding.folded.filter(|folded| !folded.text.is_empty()) {
        let _ = writeln!(body, "    ({})", printable::line(folded.text));
    }
}
