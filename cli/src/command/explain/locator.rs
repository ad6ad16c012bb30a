//! Finds the file and line of a part of a compiled policy.

use std::collections::HashMap;

use kyverno_engine::{FieldPath, Value};

use super::report::Place;
use crate::load::{Files, Location, PolicyDocument};
use crate::setup::policies::PolicySources;

pub struct Locator {
    documents: Vec<PolicyDocument>,
    /// The answers so far, by the document's position and the field. Each costs a parse.
    found: HashMap<(usize, String), Option<Location>>,
}

impl Locator {
    /// Reads the files of `sources` once more. The scan has already reported their faults.
    pub fn new(files: &Files, sources: &PolicySources) -> Self {
        let arguments = [
            &sources.named[..],
            &sources.exceptions,
            &sources.exceptions_among,
        ]
        .concat();
        let (documents, _) = files.policy_documents(&arguments);
        Locator {
            documents,
            found: HashMap::new(),
        }
    }

    /// Says where `path` is in `document`. One that is installed in a cluster has no file.
    pub fn place(&mut self, document: Value<'_>, path: &FieldPath) -> Place {
        let field = path.to_string();
        let position = self.documents.iter().position(|it| it.value() == document);
        let location = position.and_then(|position| {
            let answer = self.found.entry((position, field.clone()));
            answer
                .or_insert_with(|| self.documents[position].locate(path, None))
                .clone()
        });
        Place { field, location }
    }
}
