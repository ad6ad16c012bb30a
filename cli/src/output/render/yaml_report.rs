//! The policy report as YAML. It streams, so the totals and the coverage come after the results.

use std::io::{self, Write};

use kyverno_engine::RuleInfo;

use super::policy_report;
use crate::base::quote;
use crate::model::finding::{Grade, Judged, Resource, policy_name};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool, Stream};

const HEAD: &str = "apiVersion: openreports.io/v1alpha1\nkind: ClusterReport\nresults:";

/// Writes each result from pieces that were prepared for its rule. Each line is written with the
/// line break before it, so that an empty list can close on the line that opens it.
pub struct YamlReport {
    rules: Vec<RuleText>,
}

/// The parts of a result that depend on the rule alone. Fields are in the order of the alphabet.
struct RuleText {
    category: Vec<u8>,
    policy: Vec<u8>,
    /// The properties of a result that has none of its own.
    process: Vec<u8>,
    /// For each grade, all that comes after the resource.
    closings: [Vec<u8>; Grade::ALL.len()],
}

impl RuleText {
    fn new(rule: &RuleInfo, seconds: i64) -> Self {
        let mut policy = lines("  ", [("policy", &*policy_name(&rule.policy))]);
        policy.extend_from_slice(b"\n  properties:");
        let mut process = Vec::new();
        line(
            &mut process,
            "    ",
            "process",
            policy_report::process(rule),
        );
        RuleText {
            category: lines("  ", [("category", &*rule.policy.category)]),
            policy,
            process,
            closings: Grade::ALL.map(|grade| closing(rule, grade, seconds)),
        }
    }
}

impl YamlReport {
    pub fn new(rules: &[RuleInfo]) -> Self {
        let seconds = jiff::Timestamp::now().as_second();
        YamlReport {
            rules: rules
                .iter()
                .map(|rule| RuleText::new(rule, seconds))
                .collect(),
        }
    }
}

impl Renderer for YamlReport {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let resource = reference(&judged.resource);
        for finding in judged.findings {
            let rule = &self.rules[finding.rule.index];
            let start = body.len();
            body.extend_from_slice(&rule.category);
            if !finding.message.is_empty() {
                body.extend_from_slice(b"\n  message: ");
                quote::yaml(body, finding.message);
            }
            body.extend_from_slice(&rule.policy);
            match policy_report::properties(judged, finding).as_slice() {
                [] => body.extend_from_slice(&rule.process),
                properties => {
                    for (name, value) in properties {
                        line(body, "    ", name, value);
                    }
                }
            }
            body.extend_from_slice(&resource);
            body.extend_from_slice(&rule.closings[finding.grade as usize]);
            // Whichever field came first opens the item.
            body[start + 1] = b'-';
        }
    }

    fn stream(&self) -> Option<Stream> {
        Some(Stream {
            head: HEAD,
            separator: "",
        })
    }

    fn finish(
        &self,
        summary: &Summary<'_>,
        body: &mut Spool,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        write!(
            out,
            "{}\nsource: \"\"\nmetadata:\n  annotations:",
            if body.is_empty() { " []" } else { "" }
        )?;
        let annotations = policy_report::annotations(summary);
        out.write_all(&lines(
            "    ",
            annotations
                .each_ref()
                .map(|(name, value)| (*name, value.as_str())),
        ))?;
        writeln!(out, "\n  name: merged\nsummary:")?;
        let grades = [
            Grade::Error,
            Grade::Fail,
            Grade::Pass,
            Grade::Skip,
            Grade::Warn,
        ];
        for grade in grades {
            writeln!(out, "  {}: {}", grade.name(), summary.counts.of(grade))?;
        }
        Ok(())
    }
}

/// Returns the fields of a result that follow its object's reference.
fn closing(rule: &RuleInfo, grade: Grade, seconds: i64) -> Vec<u8> {
    let mut text = lines("  ", [("result", grade.name()), ("rule", &rule.name)]);
    if rule.policy.scored {
        text.extend_from_slice(b"\n  scored: true");
    }
    text.extend(lines(
        "  ",
        [
            ("severity", policy_report::severity(&rule.policy)),
            ("source", rule.policy.source),
        ],
    ));
    let _ = write!(text, "\n  timestamp:\n    nanos: 0\n    seconds: {seconds}");
    text
}

/// Returns the field `resources` of an object's results.
fn reference(resource: &Resource<'_>) -> Vec<u8> {
    let fields = lines(
        "    ",
        [
            ("apiVersion", resource.api_version),
            ("kind", resource.kind),
            ("name", resource.name),
            ("namespace", resource.namespace),
            ("resourceVersion", resource.resource_version),
            ("uid", resource.uid),
        ],
    );
    [
        b"\n  resources:\n  - ",
        fields.strip_prefix(b"\n    ").unwrap_or(b"{}"),
    ]
    .concat()
}

/// Returns a line for each field that is not empty.
fn lines<const N: usize>(indent: &str, fields: [(&str, &str); N]) -> Vec<u8> {
    let mut text = Vec::new();
    for (name, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        line(&mut text, indent, name, value);
    }
    text
}

fn line(out: &mut Vec<u8>, indent: &str, name: &str, value: &str) {
    out.push(b'\n');
    out.extend_from_slice(indent.as_bytes());
    quote::yaml(out, name);
    out.extend_from_slice(b": ");
    quote::yaml(out, value);
}
