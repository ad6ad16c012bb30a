//! How the reports that are made for sharing word an object and a finding.

#[cfg(test)]
mod tests;
use std::borrow::Cow;

use kyverno_engine::{Value, Violation};

use super::batch::Origin;
use super::finding::{Finding, Grade, Judged, Resource};

/// Whether a result asks for someone's attention.
pub fn is_problem(grade: Grade) -> bool {
    matches!(grade, Grade::Fail | Grade::Warn | Grade::Error)
}

/// `namespace/Kind/name`, after `cluster/` if the scan has several, and without the parts that it lacks.
pub fn object(judged: &Judged<'_>) -> String {
    let Resource {
        namespace,
        kind,
        name,
        ..
    } = judged.resource;
    let parts: Vec<_> = [judged.cluster, namespace, kind, name]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect();
    if parts.is_empty() {
        judged.resource.path()
    } else {
        parts.join("/")
    }
}

/// The file that an object came from, or nothing.
pub fn file<'a>(judged: &Judged<'a>) -> &'a str {
    match judged.origin {
        Origin::File { path, .. } => path,
        Origin::Cluster => "",
    }
}

/// The message, and with `--by-owner` the objects behind it.
pub fn message<'a>(finding: &Finding<'a>) -> Cow<'a, str> {
    match finding.behind.filter(|behind| !behind.text.is_empty()) {
        Some(behind) => format!("{} ({})", finding.message, behind.text).into(),
        None => finding.message.into(),
    }
}

/// The first offending field, or nothing.
pub fn field<'a>(finding: &Finding<'a>) -> &'a str {
    match (finding.path, finding.violations.first()) {
        ("", Some(violation)) => violation.path,
        (path, _) => path,
    }
}

/// Such as `/spec/containers/0/image/ (container app): found "app", expected *:*`.
pub fn violation(violation: &Violation<'_>) -> String {
    let Violation {
        path,
        container,
        found,
        expected,
        ..
    } = *violation;
    let subject = match (path, container) {
        ("", "") => String::new(),
        (path, "") => format!("{path}: "),
        ("", container) => format!("container {container}: "),
        (path, container) => format!("{path} (container {container}): "),
    };
    // A deny rule expects what its message says, and the true or false of its condition adds nothing.
    let is_sentence = expected.contains(' ')
        && (expected.starts_with(char::is_uppercase) || expected.ends_with('.'));
    let is_sentence = is_sentence && !expected.contains(['|', '&']);
    match found {
        None | Some(Value::Bool(_)) if is_sentence => format!("{subject}{expected}"),
        Some(found) if is_sentence => format!("{subject}{expected} (found {found})"),
        Some(found) => format!("{subject}found {found}, expected {expected}"),
        None if path.is_empty() => format!("{subject}{expected}"),
        None => format!("{subject}expected {expected}"),
    }
}

/// The violations of a finding, but for one that would only repeat its message.
pub fn violations<'a>(finding: &'a Finding<'_>) -> impl Iterator<Item = String> + 'a {
    let is_alone = finding.violations.len() == 1;
    finding
        .violations
        .iter()
        .map(violation)
        .filter(move |text| !(is_alone && finding.message.contains(text)))
}
