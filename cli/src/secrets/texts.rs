//! The forms in which a Secret's data can be quoted, and where they stand in a text.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use kyverno_engine::{Document, Value};

use super::COPIES;

/// A shorter value, such as `1` or `on`, is masked only where it stands as a word of its own.
const DISTINCTIVE_LEN: usize = 6;
/// There can be very many texts up to this length, such as the lines of a bundle, but only a few longer ones.
const INDEXED_LEN: usize = 256;

#[derive(Debug, Default)]
pub struct Texts {
    /// Looked up at each place of a text, so that their number does not count.
    indexed: BTreeSet<Vec<u8>>,
    /// Searched for one by one.
    long: Vec<String>,
}

impl Texts {
    pub fn learn_secret(&mut self, secret: Value<'_>) {
        self.learn_data(secret);
        for copy in COPIES.map(|name| secret.str_at(&["metadata", "annotations", name])) {
            self.learn_text(copy);
            if let Ok(applied) = Document::from_json(copy) {
                self.learn_data(applied.value());
            }
        }
    }

    fn learn_data(&mut self, secret: Value<'_>) {
        for value in values(secret.at(&["data"])) {
            let encoded = scalar_text(value);
            self.learn_text(&encoded);
            if let Ok(decoded) = BASE64.decode(encoded.split_whitespace().collect::<String>()) {
                self.learn_content(&String::from_utf8_lossy(&decoded));
            }
        }
        for value in values(secret.at(&["stringData"])) {
            let text = scalar_text(value);
            self.learn_content(&text);
            self.learn_text(&BASE64.encode(&*text));
        }
    }

    /// Policies take apart what is JSON, such as a registry's credentials, so its strings count too.
    fn learn_content(&mut self, content: &str) {
        self.learn_text(content);
        let Ok(parsed) = Document::from_json(content) else {
            return;
        };
        let mut open = vec![parsed.value()];
        while let Some(value) = open.pop() {
            open.extend(
                value
                    .items()
                    .iter()
                    .chain(value.entries().iter().map(|(_, child)| child)),
            );
            self.learn_text(
                value
                    .as_str()
                    .filter(|text| text.len() >= DISTINCTIVE_LEN)
                    .unwrap_or_default(),
            );
        }
    }

    /// A message may hold the text, one of its lines, or the text as Go escapes it in JSON.
    pub fn learn_text(&mut self, text: &str) {
        let text = text.trim();
        if text.is_empty() {
            return;
        }
        let quoted = Value::Str(text).to_string();
        let escaped = quoted.get(1..quoted.len() - 1).unwrap_or_default();
        let html_escaped = escaped
            .replace('<', "\\u003c")
            .replace('>', "\\u003e")
            .replace('&', "\\u0026");
        let lines = text
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= DISTINCTIVE_LEN);
        let variants = lines
            .chain([escaped, &html_escaped])
            .filter(|variant| *variant != text);
        for variant in variants.chain([text]) {
            if variant.len() > INDEXED_LEN {
                self.long.push(variant.to_owned());
            } else {
                self.indexed.insert(variant.into());
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.indexed.is_empty() && self.long.is_empty()
    }

    /// Where they stand in `text`, in no order.
    pub fn find_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let long = self
            .long
            .iter()
            .filter(move |secret| secret.len() <= text.len());
        let long = long.flat_map(move |secret| text.match_indices(secret));
        let indexed =
            (0..text.len()).filter_map(move |start| self.longest_at(text.as_bytes(), start));
        long.map(|(start, secret)| start..start + secret.len())
            .chain(indexed)
    }

    /// The longest indexed secret that stands at `start`.
    fn longest_at(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        let in_word = |at: Option<usize>| {
            at.and_then(|at| text.get(at))
                .is_some_and(u8::is_ascii_alphanumeric)
        };
        let mut rest = text.get(start..)?;
        loop {
            // Every secret that `rest` starts with is also a prefix of the last one that sorts no later.
            let nearest = self
                .indexed
                .range::<[u8], _>((Bound::Unbounded, Bound::Included(rest)))
                .next_back()?;
            let shared = nearest.iter().zip(rest).take_while(|(a, b)| a == b).count();
            let stands_out = shared >= DISTINCTIVE_LEN
                || !(in_word(start.checked_sub(1)) || in_word(Some(start + shared)));
            if shared == nearest.len() && stands_out {
                return Some(start..start + shared);
            }
            rest = rest
                .get(..shared.min(nearest.len().saturating_sub(1)))
                .filter(|rest| !rest.is_empty())?;
        }
    }
}

/// The values of a data field. In a faulty manifest it may be a list, or one value.
fn values(field: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let alone = (!matches!(field, Value::Map(_) | Value::List(_))).then_some(field);
    field
        .entries()
        .iter()
        .map(|(_, value)| *value)
        .chain(field.items().iter().copied())
        .chain(alone)
}

fn scalar_text(value: Value<'_>) -> Cow<'_, str> {
    match value {
        Value::Null => "".into(),
        Value::Str(text) => text.into(),
        other => other.to_string().into(),
    }
}

#[cfg(test)]
mod tests {
    use kyverno_engine::Arena;

    use super::*;
    use crate::secrets::Secrets;

    #[test]
    fn secrets_that_start_alike_or_overlap_are_all_masked() {
        let (arena, mut secrets, long) =
            (Arena::new(), Secrets::default(), "é".repeat(INDEXED_LEN));
        for secret in [
            "a",
            "a-b",
            "hunter2",
            "hunter2-now",
            "hunter2-old",
            "nowhere",
            &long,
        ] {
            secrets.own.learn_text(secret);
        }
        for (text, masked) in [
            ("a a-b a-bc ab", "*** *** ***-bc ab"),
            ("hunter2-o hunter2-z hunter", "***-o ***-z hunter"),
            ("<hunter2-nowhere>", "<***>"),
            (&format!("é {long} é"), "é *** é"),
        ] {
            assert_eq!(secrets.mask(&arena, text), masked);
        }
    }
}
