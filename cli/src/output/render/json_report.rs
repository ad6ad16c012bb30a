//! The policy report as JSON. It streams, so the totals and the coverage come after the results.

use std::io::{self, Write};

use kyverno_engine::RuleInfo;

use super::policy_report;
use crate::base::quote;
use crate::model::finding::{Grade, Judged, Resource, policy_name};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool, Stream};

const HEAD: &str =
    r#"{"kind":"ClusterReport","apiVersion":"openreports.io/v1alpha1","source":"","results":["#;

/// Writes each result from pieces that were prepared for its rule, since this format must keep up
/// with the scan.
pub struct JsonReport {
    rules: Vec<RuleText>,
}

/// The parts of a result that depend on the rule alone.
struct RuleText {
    /// For each grade, all that comes before the resource.
    openings: [Vec<u8>; Grade::ALL.len()],
    /// All that comes after the message, when the result has no properties of its own.
    closing: Vec<u8>,
}

impl RuleText {
    fn new(rule: &RuleInfo, seconds: i64) -> Self {
        let mut closing = Vec::new();
        close(&mut closing, &[("process", policy_report::process(rule))]);
        RuleText {
            openings: Grade::ALL.map(|grade| opening(rule, grade, seconds)),
            closing,
        }
    }
}

impl JsonReport {
    pub fn new(rules: &[RuleInfo]) -> Self {
        let seconds = jiff::Timestamp::now().as_second();
        JsonReport {
            rules: rules
                .iter()
                .map(|rule| RuleText::new(rule, seconds))
                .collect(),
        }
    }
}

impl Renderer for JsonReport {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        // Where in the body the reference was first written, to copy it from there.
        let mut resource = None;
        for finding in judged.findings {
            let rule = &self.rules[finding.rule.index];
            body.extend_from_slice(&rule.openings[finding.grade as usize]);
            match resource.clone() {
                Some(written) => body.extend_from_within(written),
                None => {
                    let start = body.len();
                    reference(body, &judged.resource);
                    resource = Some(start..body.len());
                }
            }
            if !finding.message.is_empty() {
                body.extend_from_slice(br#","message":"#);
                quote::json(body, finding.message);
            }
            match policy_report::properties(judged, finding).as_slice() {
                [] => body.extend_from_slice(&rule.closing),
                properties => close(body, properties),
            }
        }
    }

    fn stream(&self) -> Option<Stream> {
        Some(Stream {
            head: HEAD,
            separator: ",",
        })
    }

    fn finish(&self, summary: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        let totals = Grade::ALL
            .map(|grade| format!(r#""{}":{}"#, grade.name(), summary.counts.of(grade)))
            .join(",");
        let mut tail =
            format!(r#"],"summary":{{{totals}}},"metadata":{{"name":"merged","annotations":{{"#)
                .into_bytes();
        members(
            &mut tail,
            policy_report::annotations(summary)
                .iter()
                .map(|(name, value)| (*name, value.as_str())),
        );
        tail.extend_from_slice(b"}}}\n");
        out.write_all(&tail)
    }
}

/// Returns a result up to the fields of its object's reference.
fn opening(rule: &RuleInfo, grade: Grade, seconds: i64) -> Vec<u8> {
    let policy = &*rule.policy;
    let name = policy_name(policy);
    let fields = [
        ("source", policy.source),
        ("policy", &name),
        ("rule", &rule.name),
        ("category", &policy.category),
        ("severity", policy_report::severity(policy)),
    ];
    let mut text = b",{".to_vec();
    members(
        &mut text,
        fields.into_iter().filter(|(_, value)| !value.is_empty()),
    );
    let scored = if policy.scored {
        r#","scored":true"#
    } else {
        ""
    };
    let result = grade.name();
    let _ = write!(
        text,
        r#","timestamp":{{"seconds":{seconds},"nanos":0}},"result":"{result}"{scored},"resources":[{{"#
    );
    text
}

/// Appends the fields of an object's reference, and closes the list that holds it.
fn reference(out: &mut Vec<u8>, resource: &Resource<'_>) {
    let fields = [
        ("kind", resource.kind),
        ("namespace", resource.namespace),
        ("name", resource.name),
        ("uid", resource.uid),
        ("apiVersion", resource.api_version),
        ("resourceVersion", resource.resource_version),
    ];
    members(
        out,
        fields.into_iter().filter(|(_, value)| !value.is_empty()),
    );
    out.extend_from_slice(b"}]");
}

/// Appends a result's properties, and closes the result.
fn close(out: &mut Vec<u8>, properties: &[(&str, &str)]) {
    out.extend_from_slice(br#","properties":{"#);
    members(out, properties.iter().copied());
    out.extend_from_slice(b"}}");
}

/// Appends `"name":"value"` for each field, with commas between them.
fn members<'a>(out: &mut Vec<u8>, fields: impl Iterator<Item = (&'a str, &'a str)>) {
    for (index, (name, value)) in fields.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        quote::json(out, name);
        out.push(b':');
        quote::json(out, value);
    }
}
