//! Field selectors, such as `spec.nodeName=worker,status.phase!=Failed`.
//!
//! A live server applies them itself. They are evaluated here for objects in files and snapshots.

use std::str::FromStr;

use kyverno_engine::{ResourceType, Value};

/// Comparisons of fields with texts, which must all hold.
#[derive(Clone, Debug, PartialEq)]
pub struct FieldSelector {
    text: String,
    terms: Vec<Term>,
}

#[derive(Clone, Debug, PartialEq)]
struct Term {
    field: String,
    value: String,
    /// Whether the operator is `!=`.
    is_negated: bool,
}

/// A part of a field selector that is not a comparison.
#[derive(Debug, thiserror::Error)]
#[error("cannot read `{0}`: expected field=value or field!=value")]
pub struct FieldSelectorError(String);

impl FieldSelector {
    /// Returns the selector as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether the API server would select this object.
    pub fn matches(&self, object: Value<'_>, resource_type: &ResourceType) -> bool {
        self.terms.iter().all(|term| {
            let is_equal = field_text(object, resource_type, &term.field) == term.value;
            is_equal != term.is_negated
        })
    }

    /// Returns the first field by which Kubernetes cannot select objects of this type. A custom
    /// resource's definition may declare more fields than are known here.
    pub fn unknown_field(&self, resource_type: &ResourceType) -> Option<&str> {
        let own = selectable_fields(resource_type);
        self.terms
            .iter()
            .map(|term| term.field.as_str())
            .find(|field| {
                !matches!(*field, "metadata.name" | "metadata.namespace") && !own.contains(field)
            })
    }
}

/// Returns the fields, beside the name and namespace, by which a built-in type can be selected.
fn selectable_fields(resource_type: &ResourceType) -> &'static [&'static str] {
    match (resource_type.group.as_str(), resource_type.kind.as_str()) {
        ("", "Pod") => &[
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "spec.hostNetwork",
            "status.phase",
            "status.podIP",
            "status.nominatedNodeName",
        ],
        ("", "Event") => &[
            "involvedObject.kind",
            "involvedObject.namespace",
            "involvedObject.name",
            "involvedObject.uid",
            "involvedObject.apiVersion",
            "involvedObject.resourceVersion",
            "involvedObject.fieldPath",
            "reason",
            "reportingComponent",
            "source",
            "type",
        ],
        ("", "Namespace") => &["status.phase"],
        ("", "Node") => &["spec.unschedulable"],
        ("", "ReplicationController") => &["status.replicas"],
        ("", "Secret") => &["type"],
        ("", "Service") => &["spec.clusterIP", "spec.type"],
        ("batch", "Job") => &["status.successful"],
        ("certificates.k8s.io", "CertificateSigningRequest") => &["spec.signerName"],
        _ => &[],
    }
}

/// Returns a field's value as the server compares it. An absent field has its type's zero value.
fn field_text(object: Value<'_>, resource_type: &ResourceType, field: &str) -> String {
    let (path, when_absent) = match (resource_type.kind.as_str(), field) {
        ("Pod", "spec.hostNetwork") | ("Node", "spec.unschedulable") => (field, "false"),
        ("ReplicationController", "status.replicas") => (field, "0"),
        ("Job", "status.successful") => ("status.succeeded", "0"),
        ("Event", "source") => ("source.component", object.str_at(&["reportingComponent"])),
        _ => (field, ""),
    };
    let path: Vec<_> = path.split('.').collect();
    match object.at(&path) {
        Value::Null => when_absent.to_owned(),
        Value::Str(text) => text.to_owned(),
        other => serde_json::to_string(&other).unwrap_or_default(),
    }
}

impl FromStr for FieldSelector {
    type Err = FieldSelectorError;

    fn from_str(text: &str) -> Result<Self, FieldSelectorError> {
        let mut terms = Vec::new();
        for part in split_terms(text) {
            terms.push(Term::parse(part).ok_or_else(|| FieldSelectorError(part.into()))?);
        }
        Ok(FieldSelector {
            text: text.into(),
            terms,
        })
    }
}

/// Splits at each comma that no backslash escapes, and leaves out empty parts.
fn split_terms(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut characters = text.char_indices();
    while let Some((offset, character)) = characters.next() {
        if character == '\\' {
            characters.next();
        } else if character == ',' {
            parts.push(&text[start..offset]);
            start = offset + 1;
        }
    }
    parts.push(&text[start..]);
    parts.retain(|part| !part.is_empty());
    parts
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let (left, right) = text.split_once('=')?;
        let (field, value) = match left.strip_suffix('!') {
            Some(field) => (field, right),
            None => (left, right.strip_prefix('=').unwrap_or(right)),
        };
        Some(Term {
            field: field.into(),
            value: unescape(value)?,
            is_negated: left.ends_with('!'),
        })
    }
}

/// Reads a value, in which `\`, `,` and `=` must each follow a backslash.
fn unescape(value: &str) -> Option<String> {
    let is_special = |character: &char| matches!(character, '\\' | ',' | '=');
    let mut plain = String::new();
    let mut characters = value.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => plain.push(characters.next().filter(is_special)?),
            special if is_special(&special) => return None,
            other => plain.push(other),
        }
    }
    Some(plain)
}

#[cfg(test)]
mod tests {
    use kyverno_engine::Document;

    use super::*;

    #[test]
    fn fields_are_compared_as_text_and_absent_ones_have_their_zero_value() {
        let pod = r#"{"metadata": {"name": "a,b"}, "spec": {"nodeName": "n"}}"#;
        let pod = Document::from_json(pod).unwrap();
        let pods = ResourceType::guess("v1", "Pod");
        for (text, expected) in [
            ("", true),
            (r"metadata.name=a\,b,spec.nodeName==n,", true),
            ("spec.hostNetwork=false,status.podIP=", true),
            ("status.phase!=Failed", true),
            ("spec.nodeName!=n", false),
            ("spec.nodeName=n,status.phase=Running", false),
        ] {
            let selector: FieldSelector = text.parse().unwrap();
            assert_eq!(selector.matches(pod.value(), &pods), expected, "{text}");
            assert_eq!(selector.unknown_field(&pods), None);
        }
        let misspelt: FieldSelector = "spec.node=n".parse().unwrap();
        assert_eq!(misspelt.unknown_field(&pods), Some("spec.node"));
    }

    #[test]
    fn what_is_no_comparison_is_refused() {
        for text in ["a", "a=b=c", r"a=\b", r"a=b\", "a in (b)"] {
            assert!(text.parse::<FieldSelector>().is_err(), "{text}");
        }
    }
}
