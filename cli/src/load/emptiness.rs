//! Input without objects, which is what a renderer leaves behind when it fails in a pipe.

use kyverno_engine::{Arena, Value};

use super::{Entry, Files, Manifest};
use crate::base::phrases::first_and_count;
use crate::model::coverage::Gap;

/// A message names this many files, and counts the rest.
const FILES_NAMED: usize = 3;

/// Watches the files of one flag go by, and reports at their end if they had nothing to judge.
pub struct EmptinessCheck {
    /// What the user named.
    arguments: Vec<String>,
    /// Whether there has been an object, or a fault that may have hidden one.
    has_found: bool,
    /// The files that have no document.
    empty_files: Vec<String>,
}

impl EmptinessCheck {
    pub fn new(files: &Files, arguments: &[String]) -> Self {
        EmptinessCheck {
            arguments: arguments.iter().map(|it| files.name(it.as_ref())).collect(),
            has_found: false,
            empty_files: Vec::new(),
        }
    }

    pub fn has_found(&self) -> bool {
        self.has_found
    }

    pub fn note_found(&mut self) {
        self.has_found = true;
    }

    pub fn note_empty_file(&mut self, name: &str) {
        self.empty_files.push(name.to_owned());
    }

    /// Looks for an object in a document of `entry`.
    pub fn look_in<'a>(&mut self, arena: &'a Arena, entry: &Entry, document: &Manifest<'a>) {
        document.flatten(arena, &mut |manifest| {
            self.has_found |= entry.named || is_meant_as_object(manifest.value);
        });
    }

    pub fn report(self, files: &Files) {
        if self.has_found && !self.empty_files.is_empty() {
            let names = first_and_count(self.empty_files, FILES_NAMED);
            files.coverage.notice(format!("no object in {names}"));
        }
        // A file that could not be read or rendered has a gap of its own, which says more.
        let is_excused =
            self.arguments.is_empty() || files.options.allow_empty || !files.coverage.is_complete();
        if !self.has_found && !is_excused {
            let names = first_and_count(self.arguments, FILES_NAMED);
            files.coverage.gap(Gap::new(
                format!("there is no object in {names}"),
                "if that is to be expected, give --allow-empty",
            ));
        }
    }
}

/// Whether a document has either of the fields that every Kubernetes object has.
pub fn is_meant_as_object(document: Value<'_>) -> bool {
    document.get("apiVersion").is_some() || document.get("kind").is_some()
}
