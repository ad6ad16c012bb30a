//! `--table`. Each row waits in the body as a line of JSON until the widths of the columns are known.

use std::io::{self, BufRead, Write};

use crate::model::finding::{Finding, Grade, Judged, Resource, policy_name};
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::style::Paint;
use crate::output::{Listed, Renderer, Spool, grid};

const HEADINGS: [&str; 6] = ["POLICY", "RULE", "RESOURCE", "RESULT", "REASON", "MESSAGE"];

pub struct Table {
    pub paint: Paint,
    /// Whether there is a column for messages. Without it, the cause of an error is its reason.
    pub detailed: bool,
    pub listed: Listed,
}

impl Renderer for Table {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let Resource {
            namespace,
            kind,
            name,
            ..
        } = judged.resource;
        let resource = if namespace.is_empty() {
            format!("{}{kind}/{name}", judged.cluster_prefix())
        } else {
            judged.path()
        };
        for finding in self.listed.of(judged) {
            let (reason, message) = match finding.grade {
                _ if self.detailed => ("", finding.message),
                Grade::Error => (finding.message, ""),
                _ => ("", ""),
            };
            let reason = with_details(reason, finding);
            let policy = policy_name(&finding.rule.policy);
            let row = [
                &policy,
                &*finding.rule.name,
                &resource,
                title(finding.grade),
                &reason,
                message,
            ];
            let _ = serde_json::to_writer(&mut *body, &row);
            body.push(b'\n');
        }
    }

    fn finish(&self, _: &Summary<'_>, body: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let columns = if self.detailed {
            HEADINGS.len()
        } else {
            HEADINGS.len() - 1
        };
        grid::draw(out, self.paint, &HEADINGS[..columns], |add_row| {
            for line in body.reader()?.lines() {
                let row: [String; HEADINGS.len()] = serde_json::from_str(&line?)?;
                add_row(&row.each_ref().map(String::as_str))?;
            }
            Ok(())
        })
    }
}

/// Returns the reason, and below it the violations and the objects that were folded into a problem.
fn with_details(reason: &str, finding: &Finding<'_>) -> String {
    let folded = finding
        .folded
        .filter(|_| wording::is_problem(finding.grade))
        .map(|folded| folded.text.to_owned());
    let violations = finding.violations.iter().map(wording::violation);
    let lines = [reason.to_owned()]
        .into_iter()
        .chain(violations)
        .chain(folded);
    lines
        .filter(|line| !line.is_empty())
        .collect::<Vec<_>>()
        .join("\n")
}

fn title(grade: Grade) -> &'static str {
    match grade {
        Grade::Pass => "Pass",
        Grade::Fail => "Fail",
        Grade::Warn => "Warn",
        Grade::Error => "Error",
        Grade::Skip => "Skip",
    }
}
