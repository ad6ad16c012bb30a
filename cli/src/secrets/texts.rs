//! A set of secret texts, and a search for them in what is to be shown.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use kyverno_engine::Value;

/// A shorter secret, such as `1` or `on`, is found only where it stands as a word of its own.
pub const DISTINCTIVE_LEN: usize = 6;
/// The longest secret that goes into the index. There can be very many short ones, such as the
/// lines of a bundle of certificates, but only a few longer ones.
const INDEXED_LEN: usize = 256;
/// The longest secret whose lines are secrets of their own.
const SPLIT_LEN: usize = 64 << 10;

/// Texts that must not be shown.
#[derive(Debug, Default)]
pub struct Texts {
    /// The short ones. They are looked up at each offset of a text, so their number does not count.
    indexed: BTreeSet<Vec<u8>>,
    /// The long ones, which are searched for one by one.
    long: Vec<String>,
}

impl Texts {
    /// Adds a text and its lines. It is also found as JSON or a path escapes it.
    pub fn learn(&mut self, text: &str) {
        let text = text.trim();
        self.add(text);
        if text.len() <= SPLIT_LEN && text.contains('\n') {
            for line in text.lines().map(str::trim) {
                if line.len() >= DISTINCTIVE_LEN {
                    self.add(line);
                }
            }
        }
    }

    fn add(&mut self, text: &str) {
        if text.len() > INDEXED_LEN {
            self.long.push(text.to_owned());
        } else if !text.is_empty() && self.indexed.insert(text.into()) {
            let escaped = escaped_forms(text).into_iter().map(String::into_bytes);
            self.indexed.extend(escaped);
        }
    }

    /// Whether all of `text` is one long secret. That is far quicker to tell than to search it.
    pub fn has_long(&self, text: &str) -> bool {
        self.long.iter().any(|secret| secret == text.trim())
    }

    /// Adds the byte ranges at which the secrets stand in `text` to `found`, in no order.
    pub fn find_in(&self, text: &str, found: &mut Vec<Range<usize>>) {
        for secret in self.long.iter().filter(|secret| secret.len() <= text.len()) {
            for form in escaped_forms(secret).iter().chain([secret]) {
                let starts = text.match_indices(form).map(|(start, _)| start);
                found.extend(starts.map(|start| start..start + form.len()));
            }
        }
        if !self.indexed.is_empty() {
            found.extend((0..text.len()).filter_map(|at| self.longest_at(text.as_bytes(), at)));
        }
    }

    /// Returns the range of the longest indexed secret that stands at `start`.
    fn longest_at(&self, text: &[u8], start: usize) -> Option<Range<usize>> {
        let in_word = |at: Option<usize>| {
            at.and_then(|at| text.get(at))
                .is_some_and(u8::is_ascii_alphanumeric)
        };
        let mut rest = text.get(start..)?;
        loop {
            // Every secret that `rest` starts with is also a prefix of the last one that sorts no
            // later than `rest`.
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

/// Returns the other ways in which messages write `text`: inside a string of JSON, as Go writes
/// such a string, and as a step of a path.
fn escaped_forms(text: &str) -> Vec<String> {
    let quoted = Value::Str(text).to_string();
    let in_json = quoted.get(1..quoted.len() - 1).unwrap_or_default();
    let in_go_json = in_json
        .replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026");
    let mut forms = vec![
        in_json.to_owned(),
        in_go_json,
        text.replace('/', "\\/"),
        text.replace('~', "~0").replace('/', "~1"),
    ];
    forms.retain(|form| form != text);
    forms.dedup();
    forms
}

#[cfg(test)]
mod tests {
    use kyverno_engine::Arena;

    use super::*;

    #[test]
    fn secrets_that_start_alike_or_overlap_are_all_masked() {
        let arena = Arena::new();
        let long = "é".repeat(INDEXED_LEN);
        let mut texts = Texts::default();
        for secret in [
            "a",
            "a-b",
            "hunter2",
            "hunter2-now",
            "hunter2-old",
            "nowhere",
            &long,
        ] {
            texts.learn(secret);
        }
        for (text, masked) in [
            ("a a-b a-bc ab", "*** *** ***-bc ab"),
            ("hunter2-o hunter2-z hunter", "***-o ***-z hunter"),
            ("<hunter2-nowhere>", "<***>"),
            (&format!("é {long} é"), "é *** é"),
        ] {
            let mut found = Vec::new();
            texts.find_in(text, &mut found);
            assert_eq!(crate::secrets::cover(&arena, text, found), masked);
        }
    }
}
