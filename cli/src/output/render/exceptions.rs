//! `--generate-exceptions`: for each failure, a PolicyException that excuses it and nothing else.

use std::io::{self, Write};

use jiff::SignedDuration;
use kyverno_engine::{Document, RuleInfo, Stage, yaml};
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use crate::base::{printable, quote};
use crate::model::coverage::Coverage;
use crate::model::finding::{Grade, Judged, is_classic, policy_name, rule_name};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool, Stream};

const TTL_LABEL: &str = "cleanup.kyverno.io/ttl";
/// An object's name may have 253 characters, and the hash needs some.
const MAX_STEM_LEN: usize = 240;

pub struct Exceptions {
    /// Whether to write one JSON List, rather than YAML documents.
    pub json: bool,
    /// How long Kyverno's cleanup controller leaves them in a cluster. Zero is for ever.
    pub ttl: SignedDuration,
    pub coverage: Coverage,
}

/// The object to excuse.
struct Subject<'a> {
    api_version: &'a str,
    kind: &'a str,
    /// Empty for a cluster-scoped object.
    namespace: &'a str,
    /// `name`, or `generateName` for an object that has no name yet.
    name_field: &'static str,
    name: &'a str,
}

impl Renderer for Exceptions {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let subject = Subject::of(judged);
        let mut failed: Vec<_> = judged
            .findings
            .iter()
            .filter(|finding| finding.grade == Grade::Fail)
            .collect();
        failed.dedup_by(|a, b| rule_name(a.rule) == rule_name(b.rule));
        for rule in failed.into_iter().map(|finding| finding.rule) {
            match self.exception(rule, &subject) {
                Ok(exception) if self.json => {
                    drop(write!(body, ",{}", printable::json(&exception.to_string())))
                }
                Ok(exception) => {
                    let text = Document::from_json(&exception.to_string())
                        .map(|read| yaml::to_string(read.value()));
                    let _ = write!(
                        body,
                        "---\n{}",
                        text.unwrap_or_else(|_| format!("{exception}\n"))
                    );
                }
                Err(reason) => self
                    .coverage
                    .notice(format!("no exception for {}: {reason}", rule_name(rule))),
            }
        }
    }

    fn stream(&self) -> Option<Stream> {
        let list = Stream {
            head: r#"{"apiVersion":"v1","kind":"List","items":["#,
            separator: ",",
        };
        Some(if self.json { list } else { Stream::default() })
    }

    fn finish(&self, _: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        if self.json {
            writeln!(out, "]}}")
        } else {
            Ok(())
        }
    }
}

impl Exceptions {
    fn exception(&self, rule: &RuleInfo, subject: &Subject<'_>) -> Result<Json, String> {
        let kind = rule.policy.kind.as_str();
        let (api_version, spec) = if subject.name.is_empty() {
            return Err("an object without a name cannot be singled out".into());
        } else if is_classic(&rule.policy) {
            ("kyverno.io/v2beta1", classic_spec(rule, subject)?)
        } else if kind.ends_with("AdmissionPolicy") || rule.stage == Stage::Delete {
            return Err(format!("a {kind} takes none"));
        } else {
            ("policies.kyverno.io/v1", cel_spec(rule, subject))
        };
        let mut metadata = json!({ "name": exception_name(rule, subject) });
        if self.ttl.is_positive() {
            let (hours, minutes, seconds) = (
                self.ttl.as_hours(),
                self.ttl.as_mins() % 60,
                self.ttl.as_secs() % 60,
            );
            metadata["labels"] = json!({ TTL_LABEL: format!("{hours}h{minutes}m{seconds}s") });
        }
        Ok(
            json!({ "apiVersion": api_version, "kind": "PolicyException", "metadata": metadata, "spec": spec }),
        )
    }
}

impl<'a> Subject<'a> {
    fn of(judged: &Judged<'a>) -> Self {
        let resource = judged.resource;
        let name_field = if resource.name.is_empty() {
            "generateName"
        } else {
            "name"
        };
        Subject {
            api_version: resource.api_version,
            kind: resource.kind,
            namespace: if judged.resource_type.namespaced {
                resource.namespace
            } else {
                ""
            },
            name_field,
            name: judged.unmasked.object.str_at(&["metadata", name_field]),
        }
    }
}

fn classic_spec(rule: &RuleInfo, subject: &Subject<'_>) -> Result<Json, String> {
    if subject.name.contains(['*', '?']) {
        return Err(format!(
            "the name {} would be read as a wildcard",
            subject.name
        ));
    }
    let kind = match subject.api_version {
        grouped if grouped.contains('/') => format!("{grouped}/{}", subject.kind),
        _ => subject.kind.to_owned(),
    };
    let mut resources = json!({ "kinds": [kind], "names": [subject.name] });
    if !subject.namespace.is_empty() {
        resources["namespaces"] = json!([subject.namespace]);
    }
    Ok(json!({
        "exceptions": [{ "policyName": policy_name(&rule.policy), "ruleNames": [rule.name] }],
        "match": { "all": [{ "resources": resources }] },
    }))
}

fn cel_spec(rule: &RuleInfo, subject: &Subject<'_>) -> Json {
    let name_field = format!("metadata.?{}.orValue('')", subject.name_field);
    let fields = [
        ("apiVersion", subject.api_version),
        ("kind", subject.kind),
        ("metadata.?namespace.orValue('')", subject.namespace),
        (&name_field, subject.name),
    ];
    let tests = fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(field, value)| {
            let mut literal = Vec::new();
            quote::json(&mut literal, value);
            format!("object.{field} == {}", String::from_utf8_lossy(&literal))
        });
    json!({
        "policyRefs": [{ "kind": rule.policy.kind, "name": rule.policy.name }],
        "matchConditions": [{ "name": "excused-object", "expression": tests.collect::<Vec<_>>().join(" && ") }],
    })
}

/// A valid name. Its hash keeps apart what reads alike, such as `team/a-api` and `team-a/api`.
fn exception_name(rule: &RuleInfo, subject: &Subject<'_>) -> String {
    let readable = [
        &*rule.policy.name,
        &rule.name,
        subject.namespace,
        subject.name,
    ];
    let identity = [
        &readable[..],
        &[
            &rule.policy.kind,
            &rule.policy.namespace,
            subject.api_version,
            subject.kind,
        ],
    ];
    let hash = Sha256::digest(identity.concat().join("\0"));
    let words = readable
        .iter()
        .flat_map(|part| part.split(|letter: char| !letter.is_ascii_alphanumeric()));
    let mut stem: String = words
        .filter(|word| !word.is_empty())
        .map(|word| word.to_lowercase() + "-")
        .collect();
    stem.truncate(MAX_STEM_LEN);
    stem + &hex::encode(&hash[..4])
}
