//! SARIF 2.1.0, for code scanning. The results stream, so the rules and the coverage come after them.

use std::collections::BTreeMap;
use std::env;
use std::io::{self, Write};
use std::path::{MAIN_SEPARATOR, Path, PathBuf};

use kyverno_engine::RuleInfo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use crate::base::printable;
use crate::model::finding::{Finding, Grade, Judged, Resource, policy_name, rule_name};
use crate::model::severity::Severity;
use crate::model::summary::Summary;
use crate::model::wording;
use crate::output::position::Position;
use crate::output::{Renderer, Spool, Stream};

const HEAD: &str = concat!(
    r#"{"$schema":"https://json.schemastore.org/sarif-2.1.0.json","version":"2.1.0","#,
    r#""runs":[{"columnKind":"unicodeCodePoints","results":["#
);
/// A change to what goes into a fingerprint needs a new version here.
const FINGERPRINT: &str = "kyvernoFinding/v1";
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

pub struct Sarif {
    /// Files below it get relative URIs, which is how code scanning finds them in a repository.
    working_folder: PathBuf,
}

impl Sarif {
    pub fn new() -> Self {
        Sarif {
            working_folder: env::current_dir().unwrap_or_default(),
        }
    }

    fn uri(&self, file: &str) -> String {
        let path = Path::new(file);
        let relative = path
            .strip_prefix(&self.working_folder)
            .or_else(|_| path.strip_prefix("."))
            .unwrap_or(path);
        let download = Url::parse(file)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        download
            .or_else(|| Url::from_file_path(relative).ok())
            .map_or_else(
                || {
                    utf8_percent_encode(
                        &relative.to_string_lossy().replace(MAIN_SEPARATOR, "/"),
                        ENCODED,
                    )
                    .to_string()
                },
                String::from,
            )
    }
}

impl Renderer for Sarif {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let mut subject = None;
        for finding in judged
            .findings
            .iter()
            .filter(|finding| wording::is_problem(finding.grade))
        {
            let subject = subject.get_or_insert_with(|| Subject {
                judged,
                name: wording::object(judged),
                uri: self.uri(wording::file(judged)),
            });
            body.extend_from_slice(b",\n");
            let _ = serde_json::to_writer(&mut *body, &subject.result(finding));
        }
    }

    fn stream(&self) -> Option<Stream> {
        Some(Stream {
            head: HEAD,
            separator: ",",
        })
    }

    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let gaps = summary
            .gaps
            .iter()
            .map(|gap| notification("error", &gap.to_string()));
        let notices = summary
            .notices
            .iter()
            .map(|notice| notification("note", notice));
        let invocation = json!({
            "executionSuccessful": summary.is_complete(),
            "toolExecutionNotifications": gaps.chain(notices).collect::<Vec<_>>(),
        });
        let driver = json!({ "name": "kyverno", "version": env!("CARGO_PKG_VERSION"), "rules": rules(summary) });
        let counts: BTreeMap<_, _> = Grade::ALL
            .map(|grade| (grade.name(), summary.counts.of(grade)))
            .into();
        let properties = json!({ "objects": summary.tally.objects, "summary": counts });
        writeln!(out, "\n],\n\"tool\":{{\"driver\":{driver}}},")?;
        writeln!(
            out,
            "\"invocations\":[{invocation}],\n\"properties\":{properties}}}]}}"
        )
    }
}

/// An object that has results.
struct Subject<'a, 'object> {
    judged: &'a Judged<'object>,
    name: String,
    /// Empty for an object of a cluster.
    uri: String,
}

impl Subject<'_, '_> {
    fn result(&self, finding: &Finding<'_>) -> Value {
        let rule = rule_name(finding.rule);
        let cause = if finding.grade == Grade::Error {
            " could not be evaluated"
        } else {
            ""
        };
        let mut result = json!({
            "ruleId": printable::line(&rule),
            "level": level(finding.grade, Severity::of(&finding.rule.policy)),
            "message": message(&format!("{}{cause}: {}", self.name, wording::message(finding))),
            "locations": [self.location(wording::field(finding))],
            "partialFingerprints": { FINGERPRINT: self.fingerprint(&rule) },
            "properties": { "result": finding.grade.name() },
        });
        if !self.judged.cluster.is_empty() {
            result["properties"]["cluster"] = self.judged.cluster.into();
        }
        if !finding.violations.is_empty() {
            let related = finding.violations.iter().zip(1..).map(|(violation, id)| {
                let mut location = self.location(violation.path);
                location["id"] = json!(id);
                location["message"] = message(&wording::violation(violation));
                location
            });
            result["relatedLocations"] = related.collect();
        }
        result
    }

    fn location(&self, field: &str) -> Value {
        let (name, full_name) = (
            printable::line(self.judged.resource.name),
            printable::line(&self.name),
        );
        let mut location = json!({ "logicalLocations": [{ "kind": "resource", "name": name, "fullyQualifiedName": full_name }] });
        if let Some(Position { line, column }) = Position::of(self.judged, field) {
            location["physicalLocation"] = json!({
                "artifactLocation": { "uri": self.uri },
                "region": { "startLine": line, "startColumn": column },
            });
        }
        location
    }

    /// It leaves out the line, the message and the API version, so that an edit does not make a finding new.
    fn fingerprint(&self, rule: &str) -> String {
        let Resource {
            namespace,
            kind,
            name,
            ..
        } = self.judged.resource;
        // Only its place tells an object with no name from the next.
        let start = name
            .is_empty()
            .then(|| Position::of(self.judged, ""))
            .flatten();
        let name = start.map_or_else(
            || name.to_owned(),
            |place| format!("{}:{}", place.line, place.column),
        );
        let parts = [
            rule,
            self.judged.cluster,
            &self.uri,
            &self.judged.resource_type.group,
            kind,
            namespace,
            &name,
        ];
        hex::encode(&Sha256::digest(parts.join("\0"))[..16])
    }
}

/// The rules that matched something. Policies of different kinds may share a name, and ids must be unique.
fn rules(summary: &Summary<'_>) -> Vec<Value> {
    let matched = summary
        .rules
        .iter()
        .filter(|rule| summary.tally.rules[rule.index].matched());
    let by_id: BTreeMap<_, _> = matched
        .map(|rule| (printable::line(&rule_name(rule)).into_owned(), rule))
        .collect();
    by_id
        .into_iter()
        .map(|(id, rule)| descriptor(&id, rule))
        .collect()
}

fn descriptor(id: &str, rule: &RuleInfo) -> Value {
    let policy = &rule.policy;
    let severity = Severity::of(policy);
    let title = if policy.title.is_empty() {
        id
    } else {
        &policy.title
    };
    let description = Some(policy.description.trim())
        .filter(|text| !text.is_empty())
        .unwrap_or(title);
    let mut tags: Vec<_> = policy
        .category
        .split(',')
        .map(str::trim)
        .filter(|tag| !tag.is_empty())
        .collect();
    tags.sort_unstable();
    tags.dedup();
    let mut properties =
        json!({ "policy": policy_name(policy), "policyKind": policy.kind, "tags": tags });
    if let Some(score) = security_score(severity) {
        properties["severity"] = severity.name().into();
        properties["security-severity"] = score.into();
    }
    json!({
        "id": id,
        "shortDescription": message(title),
        "fullDescription": message(description),
        "help": message(description),
        "defaultConfiguration": { "level": level(if policy.scored { Grade::Fail } else { Grade::Warn }, severity) },
        "properties": properties,
    })
}

fn level(grade: Grade, severity: Severity) -> &'static str {
    match (grade, severity) {
        (Grade::Error, _) => "error",
        (_, Severity::Info | Severity::Low) => "note",
        (Grade::Warn, _) | (_, Severity::Medium) => "warning",
        _ => "error",
    }
}

/// A score that GitHub's code scanning shows as this severity.
fn security_score(severity: Severity) -> Option<&'static str> {
    match severity {
        Severity::Critical => Some("9.5"),
        Severity::High => Some("8.0"),
        Severity::Medium => Some("5.5"),
        Severity::Low => Some("2.0"),
        Severity::Info => Some("0.0"),
        Severity::Unset => None,
    }
}

fn notification(level: &str, text: &str) -> Value {
    json!({ "level": level, "message": message(text) })
}

/// In a message, `{0}` is a placeholder and `[text](target)` a link, unless they are escaped.
fn message(text: &str) -> Value {
    let mut text = text
        .lines()
        .map(printable::line)
        .collect::<Vec<_>>()
        .join("\n");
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
