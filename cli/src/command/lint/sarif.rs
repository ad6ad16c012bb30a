//! Lint's report as SARIF 2.1.0, for code scanning.

use std::env;
use std::io::{self, Write};
use std::path::Path;

use kyverno_engine::lint::{Code, Level};
use serde_json::{Value, json};

use super::report::{Problem, Report};
use crate::base::printable;
use crate::model::coverage::Coverage;
use crate::output::render::sarif::{file_uri, message, notification};

pub fn write(report: &Report, coverage: &Coverage, out: &mut dyn Write) -> io::Result<()> {
    let working_folder = env::current_dir().unwrap_or_default();
    let results = report.problems.iter().map(|it| result(it, &working_folder));
    let gaps = coverage.gaps();
    let notifications = gaps
        .iter()
        .map(|gap| notification("error", &gap.to_string()));
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "columnKind": "unicodeCodePoints",
            "tool": {"driver": {
                "name": "kyverno lint",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": Code::all().map(descriptor).collect::<Vec<_>>(),
            }},
            "results": results.collect::<Vec<_>>(),
            "invocations": [{
                "executionSuccessful": report.is_complete(coverage),
                "toolExecutionNotifications": notifications.collect::<Vec<_>>(),
            }],
        }],
    });
    writeln!(out, "{}", printable::json(&format!("{log:#}")))
}

fn level(code: Code) -> &'static str {
    match code.level() {
        Level::Error => "error",
        Level::Warning => "warning",
        _ => "note",
    }
}

fn descriptor(code: Code) -> Value {
    json!({
        "id": code.name(),
        "shortDescription": message(code.summary()),
        "fullDescription": message(code.summary()),
        "help": message(code.summary()),
        "defaultConfiguration": {"level": level(code)},
    })
}

fn result(problem: &Problem, working_folder: &Path) -> Value {
    let diagnostic = &problem.diagnostic;
    let mut location = json!({});
    if let Some(subject) = &problem.subject {
        location["logicalLocations"] = json!([{
            "kind": "resource",
            "name": subject.title,
            "fullyQualifiedName": format!("{} {}", subject.title, diagnostic.path),
        }]);
    }
    if let Some(at) = &problem.location {
        location["physicalLocation"] = json!({
            "artifactLocation": {"uri": file_uri(&at.file, working_folder)},
            "region": {"startLine": at.line, "startColumn": at.column},
        });
    }
    json!({
        "ruleId": diagnostic.code.name(),
        "level": level(diagnostic.code),
        "message": message(&format!("{}; {}", diagnostic.message, diagnostic.remedy)),
        "locations": [location],
    })
}
