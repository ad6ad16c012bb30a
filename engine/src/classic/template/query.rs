//! A JMESPath expression with the text that it came from.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::jmespath::{Expression, SyntaxError};
use crate::policy::{Node, Parsed};

/// How many expressions each thread remembers. Only those built from a resource's values add up.
const CACHE_ENTRIES: usize = 1024;

thread_local! {
    static CACHE: RefCell<FxHashMap<Box<str>, Arc<Query>>> = RefCell::default();
}

/// A compiled expression. Those with the same text are shared.
pub(crate) struct Query {
    pub(super) text: Box<str>,
    pub(crate) expression: Expression,
    /// Whether it names `request.object`, which a DELETE does not have.
    pub(super) names_object: bool,
}

impl Query {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Arc<Self>> {
        Query::compile(node.required_str()?).map_err(|error| {
            node.error(format!("invalid JMESPath expression: {}", error.message))
                .at_offset(error.offset)
        })
    }

    /// Compiles `text`, or takes it from this thread's cache.
    pub(super) fn compile(text: &str) -> Result<Arc<Self>, SyntaxError> {
        CACHE.with_borrow_mut(|cache| {
            if let Some(known) = cache.get(text) {
                return Ok(Arc::clone(known));
            }
            let expression = Expression::compile(text)?;
            let query = Arc::new(Query {
                text: text.into(),
                expression,
                names_object: text.contains("request.object"),
            });
            if cache.len() >= CACHE_ENTRIES {
                cache.clear();
            }
            cache.insert(text.into(), Arc::clone(&query));
            Ok(query)
        })
    }

    /// Whether `name` stands in the text as a word that no dot leads to. This, rather than what the
    /// expression really reads, is what makes Kyverno load a context entry.
    pub(super) fn mentions(&self, name: &str) -> bool {
        let bytes = self.text.as_bytes();
        self.text.match_indices(name).any(|(at, _)| {
            let before = at.checked_sub(1).and_then(|before| bytes.get(before));
            !before.is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'.')
                && !bytes
                    .get(at + name.len())
                    .is_some_and(u8::is_ascii_alphanumeric)
        })
    }
}
