//! One HTML file that needs no network. The page is in `web/`, and `web/src/scan.js` describes the data.

use std::collections::BTreeMap;
use std::io::{self, Write};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kyverno_engine::RuleInfo;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::base::printable::{self, lines};
use crate::model::finding::{Finding, Grade, Judged, Resource, policy_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::position::Location;
use crate::output::{Renderer, Spool};

const PAGE: &str = include_str!("../../../web/page.html");
const STYLES: [&str; 3] = [
    include_str!("../../../web/src/page.css"),
    include_str!("../../../web/src/overview.css"),
    include_str!("../../../web/src/findings.css"),
];
/// The parts of the page's one script. They share a scope, and `main.js` runs last.
const SCRIPTS: [&str; 8] = [
    include_str!("../../../web/src/dom.js"),
    include_str!("../../../web/src/scan.js"),
    include_str!("../../../web/src/filter.js"),
    include_str!("../../../web/src/address.js"),
    include_str!("../../../web/src/coverage.js"),
    include_str!("../../../web/src/charts.js"),
    include_str!("../../../web/src/findings.js"),
    include_str!("../../../web/src/main.js"),
];

pub struct Html;

impl Renderer for Html {
    /// Writes the object's line of data. One with no results is written too, as it may link a Pod
    /// to its top owner.
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let Resource {
            namespace,
            kind,
            name,
            uid,
            owner,
            ..
        } = judged.resource;
        let names = [
            judged.cluster,
            namespace,
            kind,
            name,
            uid,
            wording::file(judged),
        ]
        .map(printable::line);
        let owner = judged
            .top_owner
            .or(owner)
            .map(|owner| [owner.kind, owner.name, owner.uid].map(printable::line));
        let (passes, others): (Vec<_>, Vec<_>) = judged
            .findings
            .iter()
            .partition(|finding| finding.grade == Grade::Pass);
        let passes: Vec<_> = passes.iter().map(|finding| finding.rule.index).collect();
        let others: Vec<_> = others
            .iter()
            .map(|finding| result(judged, finding))
            .collect();
        let record = serde_json::to_string(&(names, owner, passes, others)).unwrap_or_default();
        let _ = writeln!(body, "{}", for_script(&record));
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        // A browser drops carriage returns before it checks the hashes.
        let style = STYLES.concat().replace('\r', "");
        let script = SCRIPTS.concat().replace('\r', "");
        // The page names each slot between two `@@`, so every second piece is one.
        for (index, piece) in PAGE.split("@@").enumerate() {
            match piece {
                _ if index % 2 == 0 => write!(out, "{piece}"),
                "allowed" => write!(
                    out,
                    "style-src '{}'; script-src '{}'",
                    digest(&style),
                    digest(&script)
                ),
                "style" => write!(out, "<style>{style}</style>"),
                "script" => write!(out, r#"<script type="module">{script}</script>"#),
                "totals" => write!(out, "{}", totals(summary)),
                "summary" => write!(out, "{}", for_script(&summary_json(summary).to_string())),
                "objects" => body.copy_to(out),
                unknown => Err(io::Error::other(format!(
                    "the page has an unknown slot, {unknown}"
                ))),
            }?;
        }
        Ok(())
    }
}

/// Returns a result other than a pass, as an item of the `others` of an object's line.
fn result(judged: &Judged<'_>, finding: &Finding<'_>) -> Value {
    let location = Location::of_problem(judged, finding);
    let violations: Vec<_> = finding
        .violations
        .iter()
        .map(|violation| lines(&wording::violation(violation)))
        .collect();
    let line = location.map_or(0, |location| location.position.line);
    json!([
        finding.rule.index,
        finding.grade.name(),
        lines(&wording::message(finding)),
        line,
        violations,
        finding.failure_action().unwrap_or_default()
    ])
}

fn summary_json(summary: &Summary<'_>) -> Value {
    let mut kinds = BTreeMap::<_, u64>::new();
    for (resource_type, objects) in summary
        .kinds
        .iter()
        .filter(|(resource_type, _)| !resource_type.kind.is_empty())
    {
        *kinds
            .entry(printable::line(&resource_type.kind))
            .or_default() += objects;
    }
    let gaps = summary
        .gaps
        .iter()
        .map(|gap| json!({ "cause": lines(&gap.cause), "remedy": lines(&gap.remedy) }));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "timestamp": jiff::Timestamp::now().as_second(),
        "objects": summary.tally.objects,
        "hasBaseline": summary.baseline.is_some(),
        "checkedSomething": summary.checked_something(),
        "kinds": kinds.into_iter().collect::<Vec<_>>(),
        "gaps": gaps.collect::<Vec<_>>(),
        "notices": summary.notices.iter().map(|notice| lines(notice)).collect::<Vec<_>>(),
        "unmatchedRules": summary.unmatched_rules().iter().map(|rule| lines(rule)).collect::<Vec<_>>(),
        "rules": summary.rules.iter().map(rule_json).collect::<Vec<_>>(),
    })
}

fn rule_json(rule: &RuleInfo) -> Value {
    let policy = &rule.policy;
    json!({
        "name": printable::line(&rule.name),
        "policy": printable::line(&policy_name(policy)),
        "title": lines(&policy.title),
        "description": lines(&policy.description),
        "category": lines(&policy.category),
        "severity": Severity::of(policy).name(),
    })
}

/// Returns what a reader sees where scripts are blocked, or the file is cut short.
fn totals(summary: &Summary<'_>) -> String {
    let counts = Grade::ALL
        .map(|grade| format!("{}: {}", grade.name(), summary.counts.of(grade)))
        .join(", ");
    let state = if summary.is_complete() {
        "complete"
    } else {
        "incomplete"
    };
    let entries = summary
        .gaps
        .iter()
        .map(ToString::to_string)
        .chain(summary.notices.iter().cloned());
    let items: String = entries
        .map(|entry| format!("<li>{}</li>", quick_xml::escape::escape(lines(&entry))))
        .collect();
    format!("<h1>The scan is {state}</h1><p>{counts}</p><ul>{items}</ul>")
}

/// Returns the hash by which a content security policy allows one script or style sheet.
fn digest(source: &str) -> String {
    format!("sha256-{}", BASE64_STANDARD.encode(Sha256::digest(source)))
}

/// Escapes JSON so that it can neither end its `script` element nor pass for markup.
fn for_script(json: &str) -> String {
    json.replace('<', r"\u003c").replace('>', r"\u003e")
}
