//! The problems of one document.

use std::cell::RefCell;

use super::Code;
use crate::policy::Node;
use crate::{FieldPath, Value};

/// One problem in a policy, an exception or a binding.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The kind of problem, which also gives its level.
    pub code: Code,
    /// The field that has it. If the document lacks that, show its nearest ancestor.
    pub path: FieldPath,
    /// For a problem inside a string, its byte offset there.
    pub offset: Option<usize>,
    /// What is wrong, without a full stop.
    pub message: String,
    /// What to do about it.
    pub remedy: String,
}

/// Gathers diagnostics. Equal ones count once.
pub(super) struct Report<'a> {
    document: Value<'a>,
    diagnostics: RefCell<Vec<Diagnostic>>,
}

impl<'a> Report<'a> {
    pub(super) fn new(document: Value<'a>) -> Self {
        Report {
            document,
            diagnostics: RefCell::default(),
        }
    }

    /// Reports a problem with a whole field.
    pub(super) fn add(
        &self,
        code: Code,
        field: &Node<'_>,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        self.add_at_word(code, &field.path(), None, message, remedy);
    }

    /// Reports a problem at the first place where `word` stands in a field's string.
    pub(super) fn add_at_word(
        &self,
        code: Code,
        path: &FieldPath,
        word: Option<&str>,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) {
        let diagnostic = Diagnostic {
            code,
            path: path.clone(),
            offset: word.and_then(|word| find_word(self.text_at(path), word)),
            message: message.into(),
            remedy: remedy.into(),
        };
        let mut diagnostics = self.diagnostics.borrow_mut();
        if !diagnostics.contains(&diagnostic) {
            diagnostics.push(diagnostic);
        }
    }

    /// The string in a field of the document, or the empty string.
    pub(super) fn text_at(&self, path: &FieldPath) -> &'a str {
        path.follow(self.document).as_str().unwrap_or_default()
    }

    pub(super) fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.diagnostics.into_inner()
    }
}

/// Returns where `word` first stands in `text`, other than as part of a longer name.
pub(super) fn find_word(text: &str, word: &str) -> Option<usize> {
    let is_name_part = |character: char| character.is_alphanumeric() || character == '_';
    let mut starts = text.match_indices(word).map(|(start, _)| start);
    starts.find(|&start| {
        !text[..start].ends_with(is_name_part)
            && !text[start + word.len()..].starts_with(is_name_part)
    })
}

/// Asks "did you mean …?" if one of the candidates is close to `name`.
pub(super) fn did_you_mean<'a>(
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<String> {
    crate::nearest_name(name, candidates).map(|nearest| format!("did you mean `{nearest}`?"))
}
