//! How the reports that are made for sharing word an object and a finding.

use std::borrow::Cow;

use kyverno_engine::{Value, Violation};

use super::finding::{Finding, Grade, Judged, Resource};

/// Whether a result asks for someone's attention: a failure, a warning or an error.
pub fn is_problem(grade: Grade) -> bool {
    matches!(grade, Grade::Fail | Grade::Warn | Grade::Error)
}

/// Names an object as `namespace/Kind/name`, after `cluster/` if the scan has several. Parts that
/// it lacks are left out.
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

/// Returns the path of the file that an object came from, which is empty for a cluster's object.
pub fn file<'a>(judged: &Judged<'a>) -> &'a str {
    judged
        .origin
        .file_to_edit(judged.object)
        .unwrap_or_default()
}

/// Returns a result's message, followed under `--by-owner` by the objects that it stands for.
pub fn message<'a>(finding: &Finding<'a>) -> Cow<'a, str> {
    match finding.folded.filter(|folded| !folded.text.is_empty()) {
        Some(folded) => format!("{} ({})", finding.message, folded.text).into(),
        None => finding.message.into(),
    }
}

/// Returns the path of a result's first offending field, which is empty if the rule names none.
pub fn field<'a>(finding: &Finding<'a>) -> &'a str {
    match (finding.path, finding.violations.first()) {
        ("", Some(violation)) => violation.path,
        (path, _) => path,
    }
}

/// Describes a violation, as in `/spec/containers/0/image/ (container app): found "app", expected
/// *:*`.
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
    let is_message = is_message(expected);
    match found {
        // The true or false of a condition adds nothing to the rule's message.
        None | Some(Value::Bool(_)) if is_message => format!("{subject}{expected}"),
        Some(found) if is_message => format!("{subject}{expected} (found {found})"),
        Some(found) => format!("{subject}found {found}, expected {expected}"),
        None if path.is_empty() => format!("{subject}{expected}"),
        None => format!("{subject}expected {expected}"),
    }
}

/// Whether what a violation expects reads as a rule's message, and not as a pattern.
pub fn is_message(expected: &str) -> bool {
    expected.contains(' ')
        && (expected.starts_with(char::is_uppercase) || expected.ends_with('.'))
        && !expected.contains(['|', '&'])
}

/// Describes each violation of a result, unless there is only one and it would repeat the message.
pub fn violations<'a>(finding: &'a Finding<'_>) -> impl Iterator<Item = String> + 'a {
    let is_alone = finding.violations.len() == 1;
    finding
        .violations
        .iter()
        .map(violation)
        .filter(move |text| !(is_alone && finding.message.contains(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_violation_reads_well_whichever_parts_it_has() {
        for (path, container, found, line) in [
            (
                "/image/",
                "app",
                Some(Value::Int(1)),
                "/image/ (container app): found 1, expected a tag",
            ),
            ("/image/", "", None, "/image/: expected a tag"),
            ("", "app", None, "container app: a tag"),
            ("", "", None, "a tag"),
        ] {
            let mut given = Violation::default();
            given.path = path;
            given.container = container;
            given.found = found;
            given.expected = "a tag";
            assert_eq!(violation(&given), line);
        }
    }
}
