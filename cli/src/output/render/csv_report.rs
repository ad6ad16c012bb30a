//! CSV for spreadsheets: a row for each result, then one for each gap and notice. A row is one line.

use std::borrow::Cow;
use std::io::{self, Write};

use crate::base::printable;
use crate::model::finding::{Judged, policy_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::position::Location;
use crate::output::{Listed, Renderer, Spool, Stream};

const HEAD: &str = "result,severity,policy,rule,cluster,namespace,kind,name,file,line,field,message,violations,action\n";
/// The characters that make a spreadsheet run a cell as a formula.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

pub struct CsvReport {
    pub listed: Listed,
}

/// The cells of one row, in the order of [`HEAD`].
#[derive(Default)]
struct Row<'a> {
    result: &'a str,
    severity: &'a str,
    policy: &'a str,
    rule: &'a str,
    cluster: &'a str,
    namespace: &'a str,
    kind: &'a str,
    name: &'a str,
    file: &'a str,
    line: &'a str,
    field: &'a str,
    message: &'a str,
    violations: &'a str,
    action: &'a str,
}

impl Renderer for CsvReport {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let mut writer = csv::Writer::from_writer(body);
        for finding in self.listed.of(judged) {
            let location = Location::of_problem(judged, finding);
            let row = Row {
                result: finding.grade.name(),
                severity: Severity::of(&finding.rule.policy).name(),
                policy: &policy_name(&finding.rule.policy),
                rule: &finding.rule.name,
                cluster: judged.cluster,
                namespace: judged.resource.namespace,
                kind: judged.resource.kind,
                name: judged.resource.name,
                file: location.map_or(wording::file(judged), |location| location.file),
                line: &location
                    .map(|location| location.position.line.to_string())
                    .unwrap_or_default(),
                field: wording::field(finding),
                message: &wording::message(finding),
                violations: &finding
                    .violations
                    .iter()
                    .map(wording::violation)
                    .collect::<Vec<_>>()
                    .join(" | "),
                action: finding.failure_action().unwrap_or_default(),
            };
            let _ = row.write(&mut writer);
        }
    }

    fn stream(&self) -> Option<Stream> {
        Some(Stream {
            head: HEAD,
            separator: "",
        })
    }

    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let mut writer = csv::Writer::from_writer(out);
        for gap in &summary.gaps {
            let row = Row {
                result: "incomplete",
                policy: &gap.scope.policy,
                cluster: &gap.scope.cluster,
                namespace: &gap.scope.namespace,
                kind: &gap.scope.kind,
                message: &gap.to_string(),
                ..Row::default()
            };
            row.write(&mut writer)?;
        }
        for notice in &summary.notices {
            Row {
                result: "notice",
                message: notice,
                ..Row::default()
            }
            .write(&mut writer)?;
        }
        writer.flush()
    }
}

impl Row<'_> {
    fn write(&self, writer: &mut csv::Writer<impl Write>) -> csv::Result<()> {
        let cells = [
            self.result,
            self.severity,
            self.policy,
            self.rule,
            self.cluster,
            self.namespace,
            self.kind,
            self.name,
            self.file,
            self.line,
            self.field,
            self.message,
            self.violations,
            self.action,
        ];
        writer.write_record(cells.map(as_text).iter().map(|cell| cell.as_bytes()))
    }
}

/// Puts an apostrophe before what could be run as a formula. In many locales a semicolon starts a cell too.
fn as_text(cell: &str) -> Cow<'_, str> {
    let cell = printable::line(cell);
    if !cell.split(';').any(is_formula) {
        return cell;
    }
    let parts = cell.split(';').map(|part| {
        if is_formula(part) {
            format!("'{part}")
        } else {
            part.to_owned()
        }
    });
    Cow::Owned(parts.collect::<Vec<_>>().join(";"))
}

fn is_formula(text: &str) -> bool {
    text.trim_start()
        .trim_start_matches(['"', ' '])
        .starts_with(FORMULA_STARTS)
}
