//! What lint found, and its form in JSON.

use std::io::{self, Write};

use kyverno_engine::lint::{Diagnostic, Level};
use serde::Serialize;
use serde_json::{Value, json};

use crate::base::printable;
use crate::load::{Location, PolicyDocument};
use crate::model::coverage::Coverage;

#[derive(Default)]
pub struct Report {
    /// How many policies, exceptions and bindings were checked.
    pub documents: usize,
    pub problems: Vec<Problem>,
    /// Empty unless there were objects to judge.
    pub exceptions: Vec<ExceptionUse>,
}

pub struct Problem {
    /// `None` if the document is no valid YAML.
    pub subject: Option<Subject>,
    /// `None` if the document came from a cluster.
    pub location: Option<Location>,
    pub diagnostic: Diagnostic,
}

/// The policy, exception or binding that something is about.
#[derive(Serialize)]
pub struct Subject {
    kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    name: String,
    /// All three, for people.
    #[serde(skip)]
    pub title: String,
}

/// How many failures one exception excuses.
#[derive(Serialize)]
pub struct ExceptionUse {
    #[serde(flatten)]
    pub exception: Subject,
    pub excused: u64,
}

impl Subject {
    pub fn of(document: &PolicyDocument) -> Self {
        let value = document.value();
        Subject {
            kind: value.str_at(&["kind"]).to_owned(),
            namespace: value.str_at(&["metadata", "namespace"]).to_owned(),
            name: value.str_at(&["metadata", "name"]).to_owned(),
            title: document.title(),
        }
    }
}

pub fn level_name(level: Level) -> &'static str {
    match level {
        Level::Error => "error",
        Level::Warning => "warning",
        _ => "unchecked",
    }
}

impl Report {
    /// Counts a document as checked, with what was found in it.
    pub fn add_document(&mut self, document: &PolicyDocument, found: Vec<Diagnostic>) {
        self.documents += 1;
        self.add_problems(document, found);
    }

    pub fn add_problems(
        &mut self,
        document: &PolicyDocument,
        found: impl IntoIterator<Item = Diagnostic>,
    ) {
        self.problems
            .extend(found.into_iter().map(|diagnostic| Problem {
                subject: Some(Subject::of(document)),
                location: document.locate(&diagnostic.path, diagnostic.offset),
                diagnostic,
            }));
    }

    /// How many problems have this level.
    pub fn count(&self, level: Level) -> usize {
        let problems = self.problems.iter();
        problems
            .filter(|it| it.diagnostic.code.level() == level)
            .count()
    }

    /// Whether everything was checked.
    pub fn is_complete(&self, coverage: &Coverage) -> bool {
        coverage.is_complete() && self.count(Level::Unchecked) == 0
    }

    pub fn write_json(&self, coverage: &Coverage, out: &mut dyn Write) -> io::Result<()> {
        let gaps: Vec<_> = coverage.gaps().iter().map(ToString::to_string).collect();
        let report = json!({
            "complete": self.is_complete(coverage),
            "problems": self.problems.iter().map(Problem::to_json).collect::<Vec<_>>(),
            "exceptions": self.exceptions,
            "gaps": gaps,
            "summary": {
                "documents": self.documents,
                "errors": self.count(Level::Error),
                "warnings": self.count(Level::Warning),
                "unchecked": self.count(Level::Unchecked),
            },
        });
        writeln!(out, "{}", printable::json(&format!("{report:#}")))
    }
}

impl Problem {
    fn to_json(&self) -> Value {
        let diagnostic = &self.diagnostic;
        json!({
            "code": diagnostic.code.name(),
            "level": level_name(diagnostic.code.level()),
            "message": diagnostic.message,
            "remedy": diagnostic.remedy,
            "document": self.subject,
            "field": diagnostic.path.to_string(),
            "location": self.location,
        })
    }
}
