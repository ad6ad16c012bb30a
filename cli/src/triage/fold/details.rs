//! Findings that outlive their object, and that equal findings share.

use std::collections::VecDeque;
use std::sync::Arc;

use kyverno_engine::{Action, Arena, Document, RuleInfo, Violation};

use crate::model::finding::{Finding, FoldedObjects, Grade};

/// How many distinct results of one rule are remembered. Most rules have only a few: one message
/// for each kind of object and each offending field.
const REMEMBERED: usize = 32;

/// The parts of a [`Finding`] that its rule does not give.
pub struct Details {
    pub grade: Grade,
    audit_warning: bool,
    action: Action,
    message: Box<str>,
    path: Box<str>,
    properties: Box<[Property]>,
    violations: Box<[SavedViolation]>,
}

struct Property {
    name: String,
    value: String,
}

struct SavedViolation {
    path: String,
    container: String,
    found: Option<Document>,
    expected: String,
}

/// The details that one rule gave last, the latest first.
#[derive(Clone, Default)]
pub struct RecentDetails(VecDeque<Arc<Details>>);

impl RecentDetails {
    /// Returns the details of a finding: those of a recent one that says the same, or new ones.
    pub fn share(&mut self, finding: &Finding<'_>) -> Arc<Details> {
        let position = self
            .0
            .iter()
            .position(|recent| recent.are_those_of(finding));
        let details = position
            .and_then(|position| self.0.remove(position))
            .unwrap_or_else(|| Arc::new(Details::of(finding)));
        self.0.push_front(Arc::clone(&details));
        self.0.truncate(REMEMBERED);
        details
    }
}

impl Details {
    fn of(finding: &Finding<'_>) -> Self {
        let properties = finding.properties.iter().map(|(name, value)| Property {
            name: (*name).into(),
            value: (*value).into(),
        });
        Details {
            grade: finding.grade,
            audit_warning: finding.audit_warning,
            action: finding.action,
            message: finding.message.into(),
            path: finding.path.into(),
            properties: properties.collect(),
            violations: finding.violations.iter().map(SavedViolation::of).collect(),
        }
    }

    fn are_those_of(&self, finding: &Finding<'_>) -> bool {
        let mut violations = self.violations.iter().zip(finding.violations.iter());
        self.grade == finding.grade
            && self.audit_warning == finding.audit_warning
            && self.action == finding.action
            && *self.message == *finding.message
            && *self.path == *finding.path
            && self.properties().eq(finding.properties.iter().copied())
            && self.violations.len() == finding.violations.len()
            && violations.all(|(saved, violation)| saved.is(violation))
    }

    fn properties(&self) -> impl Iterator<Item = (&str, &str)> {
        let properties = self.properties.iter();
        properties.map(|property| (property.name.as_str(), property.value.as_str()))
    }

    /// Makes the finding of a top owner, with the properties that say which objects it stands for.
    pub fn finding<'a>(
        &'a self,
        arena: &'a Arena,
        rule: &'a RuleInfo,
        folded: FoldedObjects<'a>,
    ) -> Finding<'a> {
        let mut properties = vec![("objects", arena.str(&folded.objects.to_string()))];
        if !folded.text.is_empty() {
            properties.push(("foldedFrom", folded.text));
        }
        properties.extend(self.properties());
        let violations = self.violations.iter().map(SavedViolation::violation);
        Finding {
            rule,
            grade: self.grade,
            audit_warning: self.audit_warning,
            action: self.action,
            message: &self.message,
            path: &self.path,
            properties: properties.into(),
            effects: Vec::new().into(),
            violations: violations.collect(),
            folded: Some(folded),
        }
    }
}

impl SavedViolation {
    fn of(violation: &Violation<'_>) -> Self {
        SavedViolation {
            path: violation.path.into(),
            container: violation.container.into(),
            found: violation.found.map(Document::new),
            expected: violation.expected.into(),
        }
    }

    /// Whether the two would be printed the same. Equal maps may differ in the order of their keys.
    fn is(&self, violation: &Violation<'_>) -> bool {
        let found = self.found.as_ref().map(|found| found.value().to_string());
        self.path == violation.path
            && self.container == violation.container
            && self.expected == violation.expected
            && found == violation.found.map(|found| found.to_string())
    }

    fn violation(&self) -> Violation<'_> {
        let mut violation = Violation::default();
        violation.path = &self.path;
        violation.container = &self.container;
        violation.found = self.found.as_ref().map(Document::value);
        violation.expected = &self.expected;
        violation
    }
}
