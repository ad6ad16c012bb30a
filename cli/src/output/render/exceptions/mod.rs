//! `--generate-exceptions`: PolicyExceptions that excuse the failures of a scan.
//!
//! There is one for each failure of an [`object`], or with `--by-owner` one for each [`workload`].

mod object;
mod workload;

use std::io::{self, Write};

use jiff::SignedDuration;
use kyverno_engine::{Family, RuleInfo, Stage};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::base::printable;
use crate::model::coverage::Coverage;
use crate::model::finding::{is_classic, rule_name};
use crate::output::{Stream, manifest};
pub use object::ObjectExceptions;
pub use workload::WorkloadExceptions;

const TTL_LABEL: &str = "cleanup.kyverno.io/ttl";
/// The version of the exceptions for CEL policies.
const CEL_API_VERSION: &str = "policies.kyverno.io/v1";
/// The longest that a name is before its hash. An object's name may have 253 characters.
const MAX_STEM_LEN: usize = 240;

/// How exceptions are written, whatever they excuse.
pub struct ExceptionWriter {
    /// Whether to write one JSON List, rather than YAML documents.
    pub json: bool,
    /// How long Kyverno's cleanup controller leaves them in a cluster. Zero is for ever.
    pub ttl: SignedDuration,
    /// The namespace that they go into. Without one, kubectl chooses.
    pub namespace: Option<String>,
    pub coverage: Coverage,
}

/// The parts of a PolicyException that depend on what it excuses.
struct Exception {
    api_version: &'static str,
    name: String,
    spec: Value,
}

impl ExceptionWriter {
    fn stream(&self) -> Stream {
        if self.json {
            Stream {
                head: r#"{"apiVersion":"v1","kind":"List","items":["#,
                separator: ",",
            }
        } else {
            Stream::default()
        }
    }

    /// Returns an exception as an entry of the [`stream`](Self::stream).
    fn entry(&self, exception: Exception) -> String {
        let mut metadata = json!({ "name": exception.name });
        if let Some(namespace) = &self.namespace {
            metadata["namespace"] = json!(namespace);
        }
        if self.ttl.is_positive() {
            let hours = self.ttl.as_hours();
            let minutes = self.ttl.as_mins() % 60;
            let seconds = self.ttl.as_secs() % 60;
            metadata["labels"] = json!({ TTL_LABEL: format!("{hours}h{minutes}m{seconds}s") });
        }
        let object = json!({
            "apiVersion": exception.api_version,
            "kind": "PolicyException",
            "metadata": metadata,
            "spec": exception.spec,
        });
        if self.json {
            format!(",{}", printable::json(&object.to_string()))
        } else {
            manifest::document_of_json(&object)
        }
    }

    /// Writes what follows the last exception.
    fn close(&self, out: &mut dyn Write) -> io::Result<()> {
        if self.json {
            writeln!(out, "]}}")?;
        }
        Ok(())
    }

    /// Whether an exception can excuse exactly the object called `name` from `rule`. If not, a notice
    /// says why.
    fn can_excuse(&self, rule: &RuleInfo, name: &str) -> bool {
        let kind = &rule.policy.kind;
        let obstacle = if name.is_empty() {
            "an object without a name cannot be singled out".into()
        } else if is_classic(&rule.policy) && name.contains(['*', '?']) {
            format!("the name {name} would be read as a wildcard")
        } else if rule.policy.family == Family::Kubernetes || rule.stage == Stage::Delete {
            format!("a {kind} takes none")
        } else {
            return true;
        };
        self.coverage
            .notice(format!("no exception for {}: {obstacle}", rule_name(rule)));
        false
    }
}

/// Makes a valid name of the `readable` parts. It ends in a hash of those and of the `hidden` ones,
/// which keeps apart what reads alike, such as `team/a-api` and `team-a/api`.
fn exception_name(readable: &[&str], hidden: &[&str]) -> String {
    let hash = Sha256::digest([readable, hidden].concat().join("\0"));
    let mut stem: String = readable
        .iter()
        .flat_map(|part| part.split(|letter: char| !letter.is_ascii_alphanumeric()))
        .filter(|word| !word.is_empty())
        .map(|word| word.to_lowercase() + "-")
        .collect();
    stem.truncate(MAX_STEM_LEN);
    stem + &hex::encode(&hash[..4])
}
