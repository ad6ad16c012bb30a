//! SARIF 2.1.0, for code scanning: each [`result`], then the [`rules`] and the coverage.
//!
//! GitHub asks for more than the standard does: a [`line_hash`] for each result, and [`limits`].

mod limits;
mod line_hash;
mod result;
mod rules;

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::base::printable;
use crate::model::coverage::Coverage;
use crate::model::finding::{Grade, Judged};
use crate::model::summary::Summary;
use crate::output::{Listed, Renderer, Spool};
use limits::Usage;
use result::Subject;
pub use result::file_uri;

const HEAD: &str = concat!(
    r#"{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","#,
    r#""runs":[{"columnKind":"unicodeCodePoints","results":["#
);

pub struct Sarif {
    /// Files below it get relative URIs, which is how code scanning finds them in a repository.
    working_folder: PathBuf,
    usage: Usage,
    coverage: Coverage,
}

impl Sarif {
    pub fn new(coverage: &Coverage) -> Self {
        Sarif {
            working_folder: env::current_dir().unwrap_or_default(),
            usage: Usage::default(),
            coverage: coverage.clone(),
        }
    }
}

impl Renderer for Sarif {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let subject = Subject {
            judged,
            working_folder: &self.working_folder,
        };
        for finding in Listed::Problems.of(judged) {
            let result = subject.result(finding);
            self.usage.count(&result, judged.origin);
            let key = result::alert_key(&result).map(|key| key.to_string());
            let json = printable::json(&result.to_string());
            let _ = writeln!(body, "{} {json}", key.unwrap_or_default());
        }
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        out.write_all(HEAD.as_bytes())?;
        write_results(body, out)?;
        let rules = rules::descriptors(summary);
        let own_notices = self.usage.notices(&rules);
        for notice in &own_notices {
            self.coverage.notice(notice);
        }
        let gaps = summary
            .gaps
            .iter()
            .map(|gap| notification("error", &gap.to_string()));
        let notices = summary.notices.iter().chain(&own_notices);
        let notices = notices.map(|notice| notification("note", notice));
        let invocation = json!({
            "executionSuccessful": summary.is_complete(),
            "toolExecutionNotifications": gaps.chain(notices).collect::<Vec<_>>(),
        });
        let driver =
            json!({ "name": "kyverno", "version": env!("CARGO_PKG_VERSION"), "rules": rules });
        let driver = printable::json(&driver.to_string());
        let counts =
            BTreeMap::from(Grade::ALL.map(|grade| (grade.name(), summary.counts.of(grade))));
        let properties = json!({ "objects": summary.tally.objects, "summary": counts });
        writeln!(out, "\n],\n\"tool\":{{\"driver\":{driver}}},")?;
        writeln!(
            out,
            "\"invocations\":[{invocation}],\n\"properties\":{properties}}}]}}"
        )
    }
}

/// Writes the results, each of which waits in `body` on a line after its [`result::alert_key`].
///
/// Several objects can come from one line, of a template or of a List on one line. GitHub would show
/// only the first, so the others are set apart.
fn write_results(body: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
    let mut alerts = HashSet::<u64>::new();
    let mut separator = "";
    for line in body.reader()?.lines() {
        let line = line?;
        let (key, json) = line.split_once(' ').unwrap_or_default();
        if key.parse().is_ok_and(|key| !alerts.insert(key)) {
            let mut result = serde_json::from_str(json)?;
            result::set_apart(&mut result);
            write!(out, "{separator}\n{}", printable::json(&result.to_string()))?;
        } else {
            write!(out, "{separator}\n{json}")?;
        }
        separator = ",";
    }
    Ok(())
}

pub fn notification(level: &str, text: &str) -> Value {
    json!({ "level": level, "message": message(text) })
}

/// Makes a SARIF message that shows `text` as it is. Unless they are escaped, `{0}` is a placeholder
/// there and `[text](target)` a link.
pub fn message(text: &str) -> Value {
    let mut text = printable::lines(text);
    if text.contains(['{', '}']) {
        text = text.replace('{', "{{").replace('}', "}}");
    }
    if text.contains("](") {
        text = text
            .replace('\\', r"\\")
            .replace('[', r"\[")
            .replace(']', r"\]");
    }
    json!({ "text": text })
}
