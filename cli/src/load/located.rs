//! Policies, exceptions and bindings that remember where they were written.

use std::ops::Range;
use std::sync::Arc;

use kyverno_engine::{Arena, Document, FieldPath, Value, yaml};
use serde::Serialize;

use super::policies::{Role, title};
use super::{Files, Manifest};
use crate::base::fault::Fault;
use crate::base::position::ObjectPlace;
use crate::base::text::Text;

/// A policy, an exception or a binding, from a file or from a cluster.
pub struct PolicyDocument {
    document: Document,
    /// `None` for one that is installed in a cluster.
    source: Option<Source>,
}

/// Where in a file a document stands.
struct Source {
    text: Arc<Text>,
    document: Range<usize>,
    place: ObjectPlace,
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// The line with a caret below it. Empty if it may hold a Secret.
    #[serde(skip)]
    pub excerpt: String,
}

/// A document that is no valid YAML, and so may have been a policy.
pub struct YamlFault {
    pub location: Location,
    pub message: String,
}

impl Location {
    /// The location of the byte at `offset` of `text`, which lies in `document`.
    fn new(text: &Text, document: &Range<usize>, offset: usize) -> Self {
        // The end of a document belongs to its last line that has anything on it.
        let length = text.content[document.clone()].trim_end().len();
        let within = offset.saturating_sub(document.start).min(length);
        let position = text.position(document.start + within);
        Location {
            file: text.name.clone(),
            line: position.line,
            column: position.column,
            excerpt: Fault::at(text, document.clone(), within, "").excerpt,
        }
    }
}

impl PolicyDocument {
    /// Wraps a document that came from a cluster.
    pub fn installed(document: Document) -> Self {
        PolicyDocument {
            document,
            source: None,
        }
    }

    pub fn value(&self) -> Value<'_> {
        self.document.value()
    }

    /// Its kind and name, as in `ClusterPolicy require-labels`.
    pub fn title(&self) -> String {
        title(self.value())
    }

    pub fn is_exception(&self) -> bool {
        Role::of(self.value()) == Role::Exception
    }

    /// Finds a field, or one byte of its string. Returns `None` if the document is in no file.
    pub fn locate(&self, path: &FieldPath, within: Option<usize>) -> Option<Location> {
        let source = self.source.as_ref()?;
        let offset = source.text.locate(source.place, path, within);
        Some(Location::new(&source.text, &source.document, offset))
    }
}

impl Files {
    /// Reads the policies, exceptions and bindings that the arguments name, without compiling them.
    /// A file that cannot be read is a gap.
    pub fn policy_documents(&self, arguments: &[String]) -> (Vec<PolicyDocument>, Vec<YamlFault>) {
        let mut documents = Vec::new();
        let mut faults = Vec::new();
        for text in self
            .manifests(arguments)
            .iter()
            .filter_map(|it| self.text(it))
        {
            for range in yaml::documents(&text.content) {
                let (found, error) = read_document(&text, &range);
                documents.extend(found);
                faults.extend(error.map(|error| YamlFault {
                    location: Location::new(&text, &range, range.start + error.offset),
                    message: error.message,
                }));
            }
        }
        (documents, faults)
    }
}

/// Returns the policies in one document, and its error if it is unreadable or has a key twice.
fn read_document(
    text: &Arc<Text>,
    range: &Range<usize>,
) -> (Vec<PolicyDocument>, Option<yaml::Error>) {
    let arena = Arena::new();
    let source = &text.content[range.clone()];
    let value = match yaml::read(&arena, source) {
        Ok(value) => value,
        Err(error) => return (Vec::new(), Some(error)),
    };
    let mut found = Vec::new();
    Manifest::whole(value, text, range.clone()).flatten(&arena, &mut |manifest| {
        if Role::of(manifest.value) != Role::Other {
            found.push(PolicyDocument {
                document: Document::new(manifest.value),
                source: Some(Source {
                    text: Arc::clone(text),
                    document: range.clone(),
                    place: manifest.place(),
                }),
            });
        }
    });
    let repeated_key = yaml::read_strict(&arena, source).err();
    let error = repeated_key.filter(|_| !found.is_empty());
    (found, error)
}
