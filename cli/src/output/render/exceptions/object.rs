//! For each failure, an exception that excuses it and nothing else.

use std::io::{self, Write};

use kyverno_engine::RuleInfo;
use serde_json::{Value, json};

use super::{CEL_API_VERSION, Exception, ExceptionWriter, exception_name};
use crate::base::quote;
use crate::model::finding::{Grade, Judged, is_classic, policy_name, rule_name};
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool, Stream};

/// The version that the Kyverno CLI generates for classic policies.
const CLASSIC_API_VERSION: &str = "kyverno.io/v2beta1";

pub struct ObjectExceptions(pub ExceptionWriter);

impl Renderer for ObjectExceptions {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        let subject = Subject::of(judged);
        let failures = judged
            .findings
            .iter()
            .filter(|finding| finding.grade == Grade::Fail);
        let mut rules: Vec<_> = failures.map(|finding| finding.rule).collect();
        rules.dedup_by_key(|rule| rule_name(rule));
        for rule in rules {
            if self.0.can_excuse(rule, &subject.name) {
                body.extend(self.0.entry(exception(rule, &subject)).bytes());
            }
        }
    }

    fn stream(&self) -> Option<Stream> {
        Some(self.0.stream())
    }

    fn finish(&self, _: &Summary<'_>, _: &mut Spool, out: &mut dyn Write) -> io::Result<()> {
        self.0.close(out)
    }
}

fn exception(rule: &RuleInfo, subject: &Subject) -> Exception {
    let policy = &rule.policy;
    let name = exception_name(
        &[&policy.name, &rule.name, &subject.namespace, &subject.name],
        &[
            &policy.kind,
            &policy.namespace,
            &subject.api_version,
            &subject.kind,
        ],
    );
    if is_classic(policy) {
        let spec = json!({
            "exceptions": [{ "policyName": policy_name(policy), "ruleNames": [rule.name] }],
            "match": { "all": [{ "resources": subject.filter() }] },
        });
        Exception {
            api_version: CLASSIC_API_VERSION,
            name,
            spec,
        }
    } else {
        let spec = json!({
            "policyRefs": [{ "kind": policy.kind, "name": policy.name }],
            "matchConditions": [{ "name": "excused-object", "expression": subject.cel_test() }],
        });
        Exception {
            api_version: CEL_API_VERSION,
            name,
            spec,
        }
    }
}

/// An object to excuse.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Subject {
    /// As in its metadata, so empty for a cluster-scoped object.
    pub namespace: String,
    pub kind: String,
    pub name: String,
    /// The field that holds `name`: `name`, or `generateName` for an object that has no name yet.
    pub name_field: &'static str,
    pub api_version: String,
}

impl Subject {
    pub fn of(judged: &Judged<'_>) -> Self {
        let resource = judged.resource;
        let name_field = if resource.name.is_empty() {
            "generateName"
        } else {
            "name"
        };
        let namespace = if judged.resource_type.namespaced {
            resource.namespace
        } else {
            ""
        };
        // A mutation may have made the name from Secret data.
        let object = if judged.secrets.is_empty() {
            judged.unmasked.object
        } else {
            judged.object
        };
        Subject {
            namespace: namespace.into(),
            kind: resource.kind.into(),
            name: object.str_at(&["metadata", name_field]).into(),
            name_field,
            api_version: resource.api_version.into(),
        }
    }

    /// Returns the `resources` filter of a classic exception that matches only this object.
    pub fn filter(&self) -> Value {
        let kind = if self.api_version.contains('/') {
            format!("{}/{}", self.api_version, self.kind)
        } else {
            self.kind.clone()
        };
        let mut filter = json!({ "kinds": [kind], "names": [self.name] });
        if !self.namespace.is_empty() {
            filter["namespaces"] = json!([self.namespace]);
        }
        filter
    }

    /// Returns a CEL expression that is true only of this object.
    pub fn cel_test(&self) -> String {
        let name_field = format!("metadata.?{}.orValue('')", self.name_field);
        let fields = [
            ("apiVersion", &self.api_version),
            ("kind", &self.kind),
            ("metadata.?namespace.orValue('')", &self.namespace),
            (&name_field, &self.name),
        ];
        let tests: Vec<_> = fields
            .into_iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(field, value)| format!("object.{field} == {}", cel_string(value)))
            .collect();
        tests.join(" && ")
    }
}

/// Quotes `text` as a CEL string.
pub(super) fn cel_string(text: &str) -> String {
    let mut literal = Vec::new();
    quote::json(&mut literal, text);
    String::from_utf8_lossy(&literal).into_owned()
}
