//! One result, with its locations and fingerprints.

use std::hash::BuildHasher;
use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::FxBuildHasher;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::line_hash::Line;
use super::{message, rules};
use crate::base::printable;
use crate::model::finding::{Finding, Grade, Judged, rule_name};
use crate::model::severity::Severity;
use crate::model::wording;
use crate::output::position::{Location, Position};

/// The key of our own fingerprint. A change to what goes into it needs a new version here.
const FINGERPRINT: &str = "kyvernoFinding/v1";
/// The key of the fingerprint that GitHub reads.
const LINE_HASH: &str = "primaryLocationLineHash";
/// What stands for the path of manifests from standard input.
const STDIN_NAME: &str = "<stdin>";
/// The characters of a path that a relative URI must encode.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'.')
    .remove(b'-')
    .remove(b'_')
    .remove(b'~');

/// An object whose results are being written.
pub struct Subject<'a, 'object> {
    pub judged: &'a Judged<'object>,
    pub working_folder: &'a Path,
}

impl<'object> Subject<'_, 'object> {
    pub fn result(&self, finding: &Finding<'_>) -> Value {
        let name = wording::object(self.judged);
        let cause = if finding.grade == Grade::Error {
            " could not be evaluated"
        } else {
            ""
        };
        let in_file = self.in_file(wording::field(finding));
        let fingerprint = self.fingerprint(&rule_name(finding.rule));
        let mut result = json!({
            "ruleId": rules::id(finding.rule),
            "level": rules::level(finding.grade, Severity::of(&finding.rule.policy)),
            "message": message(&format!("{name}{cause}: {}", wording::message(finding))),
            "locations": [self.location(in_file)],
            "partialFingerprints": { FINGERPRINT: fingerprint },
            "properties": { "result": finding.grade.name() },
        });
        if let Some(line) = in_file.and_then(Line::at) {
            result["partialFingerprints"][LINE_HASH] = line.fingerprint().into();
        }
        if let Some(action) = finding.failure_action() {
            result["properties"]["failureAction"] = action.into();
        }
        if !self.judged.cluster.is_empty() {
            result["properties"]["cluster"] = self.judged.cluster.into();
        }
        if !finding.violations.is_empty() {
            let related = finding.violations.iter().zip(1..).map(|(violation, id)| {
                let mut location = self.location(self.in_file(violation.path));
                location["id"] = json!(id);
                location["message"] = message(&wording::violation(violation));
                location
            });
            result["relatedLocations"] = related.collect();
        }
        result
    }

    /// Finds a field in a local file. Code scanning takes no URL or standard input as a location.
    fn in_file(&self, field: &str) -> Option<Location<'object>> {
        Location::of(self.judged, field)
            .filter(|location| location.file != STDIN_NAME && download_url(location.file).is_none())
    }

    /// Makes a SARIF location, which names the object and, if it is `in_file`, its place.
    fn location(&self, in_file: Option<Location<'_>>) -> Value {
        let logical = json!({
            "kind": "resource",
            "name": printable::line(self.judged.resource.name),
            "fullyQualifiedName": printable::line(&wording::object(self.judged)),
        });
        let mut location = json!({ "logicalLocations": [logical] });
        if let Some(in_file) = in_file {
            let Position { line, column } = in_file.position;
            let end_column = Line::at(in_file).map_or(column, |line| column.max(line.length + 1));
            location["physicalLocation"] = json!({
                "artifactLocation": { "uri": file_uri(in_file.file, self.working_folder) },
                "region": { "startLine": line, "startColumn": column, "endLine": line, "endColumn": end_column },
            });
        }
        location
    }

    /// Returns our own fingerprint. It leaves out the line, the message and the API version, so that
    /// an edit does not make a finding new.
    fn fingerprint(&self, rule: &str) -> String {
        let resource = self.judged.resource;
        let mut name = resource.name.to_owned();
        // Only its position tells an object with no name from the next.
        if name.is_empty()
            && let Some(start) = Location::of(self.judged, "")
        {
            name = format!("{}:{}", start.position.line, start.position.column);
        }
        let parts = [
            rule,
            self.judged.cluster,
            &file_uri(wording::file(self.judged), self.working_folder),
            &self.judged.resource_type.group,
            resource.kind,
            resource.namespace,
            &name,
        ];
        hex::encode(&Sha256::digest(parts.join("\0"))[..16])
    }
}

/// Returns the URI of a file, which is relative if the file is below the working folder.
pub fn file_uri(file: &str, working_folder: &Path) -> String {
    let path = Path::new(file);
    let relative = path
        .strip_prefix(working_folder)
        .or_else(|_| path.strip_prefix("."))
        .unwrap_or(path);
    match download_url(file).or_else(|| Url::from_file_path(relative).ok()) {
        Some(absolute) => absolute.into(),
        None => utf8_percent_encode(&relative.to_string_lossy(), ENCODED).to_string(),
    }
}

/// Returns a hash of what makes GitHub take two results for one alert: the rule, the file and the
/// line's hash. Returns `None` for a result that has no file.
pub fn alert_key(result: &Value) -> Option<u64> {
    let line_hash = result["partialFingerprints"].get(LINE_HASH)?;
    let file = &result["locations"][0]["physicalLocation"]["artifactLocation"];
    Some(FxBuildHasher.hash_one((&result["ruleId"], file, line_hash)))
}

/// Makes a result an alert of its own, by putting our fingerprint in place of its line's hash.
pub fn set_apart(result: &mut Value) {
    let fingerprints = &mut result["partialFingerprints"];
    let own = fingerprints[FINGERPRINT].as_str().unwrap_or_default();
    fingerprints[LINE_HASH] = format!("{own:.16}:1").into();
}

/// Returns the URL that a manifest was downloaded from, if `file` is one.
fn download_url(file: &str) -> Option<Url> {
    Url::parse(file)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
}
