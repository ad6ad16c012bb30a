//! One thing to fix: the parts of a line of the view.

use std::collections::BTreeSet;

use kyverno_engine::{Arena, Step, Violation, schema};

use super::complaint::{Complaint, one_line};
use crate::model::field::field_path;
use crate::model::finding::{Finding, Grade, Judged, policy_name};
use crate::model::severity::Severity;
use crate::output::position::Location;

/// One offending field or failed condition. Its texts are safe to print. The container and the field
/// are empty if the rule names none.
pub struct Line {
    pub grade: Grade,
    pub severity: Severity,
    pub policy: String,
    pub container: String,
    /// The field within the container, the Pod or the object, such as `securityContext.privileged`.
    pub field: String,
    pub complaint: Complaint,
    /// `None` if it is in the top owner itself, in a cluster.
    pub source: Option<Source>,
}

/// Where a line was found.
pub enum Source {
    File {
        path: String,
        line: usize,
    },
    /// In this object below the top owner, and not in the top owner itself.
    Member {
        kind: String,
        name: String,
    },
}

impl Line {
    /// Returns a line for each offending field of a finding, or one for its message if it names none.
    pub fn all_of(judged: &Judged<'_>, finding: &Finding<'_>) -> Vec<Line> {
        let arena = Arena::new();
        let mut lines = Vec::new();
        let mut worded = BTreeSet::new();
        for violation in violations_of(judged, finding, &arena) {
            let complaint = Complaint::of_violation(judged.object, finding, &violation);
            let Violation {
                path, container, ..
            } = violation;
            let line = Line::new(judged, finding, path, container, complaint);
            // Several clauses of one CEL validation may be false of one element.
            if worded.insert((container, line.complaint.about(&line.field))) {
                lines.push(line);
            }
        }
        if lines.is_empty() {
            let complaint = Complaint::of_message(finding.message);
            lines.push(Line::new(judged, finding, finding.path, "", complaint));
        }
        lines
    }

    fn new(
        judged: &Judged<'_>,
        finding: &Finding<'_>,
        path: &str,
        container: &str,
        complaint: Complaint,
    ) -> Self {
        let mut field = short_field(judged, path, container);
        // A message is about a whole element, such as `rules[0]`, whichever part of it was read.
        if complaint.is_message()
            && let Some(bracket) = field.find(']')
        {
            field.truncate(bracket + 1);
        }
        Line {
            grade: finding.grade,
            severity: Severity::of(&finding.rule.policy),
            policy: one_line(&policy_name(&finding.rule.policy)),
            container: one_line(container),
            field: one_line(&field),
            complaint,
            source: Source::of(judged, path),
        }
    }

    /// Returns the file that it was found in, if any.
    pub fn file(&self) -> Option<&str> {
        match &self.source {
            Some(Source::File { path, .. }) => Some(path),
            _ => None,
        }
    }
}

impl Source {
    fn of(judged: &Judged<'_>, path: &str) -> Option<Self> {
        if let Some(location) = Location::of(judged, path) {
            return Some(Source::File {
                path: one_line(location.file),
                line: location.position.line,
            });
        }
        judged.top_owner.map(|_| Source::Member {
            kind: one_line(judged.resource.kind),
            name: one_line(judged.resource.name),
        })
    }
}

/// Returns the masked violations of a finding. It has them itself only with `--all-violations`, or if
/// a baseline knows the others, so they are otherwise taken from its verdict.
fn violations_of<'a>(
    judged: &'a Judged<'_>,
    finding: &'a Finding<'_>,
    arena: &'a Arena,
) -> Vec<Violation<'a>> {
    if !finding.violations.is_empty() || finding.grade == Grade::Error {
        return finding.violations.to_vec();
    }
    let mut verdicts = judged.unmasked.verdicts.iter();
    let verdict = verdicts
        .find(|verdict| verdict.rule.index == finding.rule.index && !verdict.violations.is_empty());
    let Some(mut whole) = verdict.and_then(|verdict| Finding::of(verdict, false)) else {
        return Vec::new();
    };
    whole.mask(arena, judged.secrets);
    whole.violations.into_owned()
}

/// Writes a result's path with dots, and without the steps that lead to the Pod template or to a named
/// `container`. So it reads the same for a controller and for its Pods.
fn short_field(judged: &Judged<'_>, path: &str, container: &str) -> String {
    let steps = field_path(judged.object, path).0;
    let mut steps = steps.as_slice();
    if let Some(template) = schema::pod_template(judged.resource.kind) {
        let template: Vec<_> = template
            .iter()
            .map(|key| Step::Key((*key).into()))
            .collect();
        steps = steps.strip_prefix(template.as_slice()).unwrap_or(steps);
    }
    if !container.is_empty()
        && let Some(index) = steps.iter().position(|step| matches!(step, Step::Index(_)))
    {
        steps = &steps[index + 1..];
    }
    let mut field = String::new();
    for step in steps {
        match step {
            Step::Key(key) if field.is_empty() => field += key,
            Step::Key(key) => field += &format!(".{key}"),
            Step::Index(index) => field += &format!("[{index}]"),
        }
    }
    field
}
