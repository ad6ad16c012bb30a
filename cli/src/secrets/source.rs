//! A document that holds Secrets, and the texts that its data can be recognised by.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kyverno_engine::{Document, Value};
use rustc_hash::FxHashSet;

use super::find::{COPIES, DATA_FIELDS, holds_secret, is_secret, secrets_in};
use super::texts::{DISTINCTIVE_LEN, Texts};

/// A Secret with more data than this is known only by its values as they are stored. A policy gets
/// at their other forms through functions, which [`derived`](super::derived) follows.
const DECODED_BYTES_LIMIT: usize = 64 << 10;

/// A document with Secrets in it. Their data is taken apart only when it is first searched for.
#[derive(Clone, Debug)]
pub struct Source {
    pub document: Arc<Document>,
    /// A GlobalContextEntry's projection of `document`. What it computed counts as Secret data.
    pub projection: Option<Arc<Document>>,
    /// Shared by all objects that look up the same answer.
    pub texts: Arc<OnceLock<Texts>>,
}

impl Source {
    /// Copies the Secrets in `object`. Returns `None` if it has none.
    pub fn copy_of(object: Value<'_>) -> Option<Self> {
        if !holds_secret(object) {
            return None;
        }
        Some(Source {
            document: Arc::new(Document::new(object)),
            projection: None,
            texts: Arc::default(),
        })
    }

    /// Returns the data of the Secrets, in each form in which it may be quoted.
    pub fn texts(&self) -> &Texts {
        self.texts.get_or_init(|| {
            let mut texts = Texts::default();
            let whole = self.document.value();
            for secret in secrets_in(whole) {
                learn_secret(&mut texts, secret);
            }
            if let Some(projection) = &self.projection {
                let original: FxHashSet<_> = scalars(whole).into_iter().collect();
                for text in scalars(projection.value()) {
                    if !original.contains(&text) {
                        texts.learn(&text);
                    }
                }
            }
            texts
        })
    }
}

/// Learns the data of one Secret, and the earlier data in its copies of itself.
fn learn_secret(texts: &mut Texts, secret: Value<'_>) {
    // An object around a Secret is here only for its copies. An item of a list has no kind.
    if is_secret(secret) || secret.get("kind").is_none() {
        learn_data(texts, secret);
    }
    for name in COPIES {
        let copy = secret.str_at(&["metadata", "annotations", name]);
        texts.learn(copy);
        if let Ok(applied) = Document::from_json(copy) {
            learn_data(texts, applied.value());
            for inner in secrets_in(applied.value()) {
                learn_data(texts, inner);
            }
        }
    }
}

fn learn_data(texts: &mut Texts, secret: Value<'_>) {
    let [encoded, plain] = DATA_FIELDS.map(|field| scalars(secret.at(&[field])));
    let bytes: usize = encoded.iter().chain(&plain).map(|value| value.len()).sum();
    for value in encoded.iter().chain(&plain) {
        texts.learn(value);
    }
    if bytes > DECODED_BYTES_LIMIT {
        return;
    }
    for value in &encoded {
        if let Ok(decoded) = BASE64.decode(value.split_whitespace().collect::<String>()) {
            let decoded = String::from_utf8_lossy(&decoded);
            texts.learn(&decoded);
            learn_json_strings(texts, &decoded);
        }
    }
    for value in &plain {
        texts.learn(&BASE64.encode(&**value));
        learn_json_strings(texts, value);
    }
}

/// Learns the values inside data that is JSON, such as the credentials of a registry.
fn learn_json_strings(texts: &mut Texts, data: &str) {
    if let Ok(parsed) = Document::from_json(data) {
        for text in scalars(parsed.value()) {
            if text.len() >= DISTINCTIVE_LEN {
                texts.learn(&text);
            }
        }
    }
}

/// Returns the strings and numbers inside `value`, without the keys.
fn scalars(value: Value<'_>) -> Vec<Cow<'_, str>> {
    let mut found = Vec::new();
    let mut open = vec![value];
    while let Some(value) = open.pop() {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Int(_) | Value::Float(_) => found.push(value.to_string().into()),
            Value::Str(text) => found.push(text.into()),
            Value::List(items) => open.extend(items),
            Value::Map(map) => open.extend(map.entries().iter().map(|(_, child)| *child)),
        }
    }
    found
}
