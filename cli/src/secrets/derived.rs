//! Follows Secret data through what a policy does with it, as with `to_upper` or `split`.
//!
//! The result of such a function cannot be recognised by its looks. So the engine keeps a
//! [`Trace`] of its steps, and whatever a step made from something secret is secret too.

use std::ops::Range;

use kyverno_engine::{Trace, TraceStep};

use super::source::Source;
use super::texts::{DISTINCTIVE_LEN, Texts};

/// The longest emitted secret whose single words are secret too. An error may quote only a part of
/// what it was given, such as one segment of a path.
const WORDS_OF_LEN: usize = 1024;
/// A word that is shorter gives little away, and is too common to be masked everywhere.
const SHORTEST_WORD: usize = 3;

/// What the policies made of Secret data while they judged one object.
#[derive(Debug, Default)]
pub struct Derived {
    /// Every text that was made from Secret data, and those in `emitted`.
    computed: Texts,
    /// The secret texts that left an expression, and so can be in a message, a path or a name.
    emitted: Texts,
    /// Whether the trace lacks steps, so that any text may be secret.
    is_unknown: bool,
}

impl Derived {
    /// Goes through `trace`, starting from the data of `sources`. A text that equals one of
    /// `public` is not secret where a policy quotes it.
    pub fn follow(trace: &Trace, sources: &[Source], public: &[String]) -> Self {
        let mut derived = Derived {
            is_unknown: !trace.is_complete(),
            ..Derived::default()
        };
        if derived.is_unknown {
            return derived;
        }
        let mut follower = Follower {
            derived: &mut derived,
            sources,
            public,
        };
        for step in trace.steps() {
            match step {
                TraceStep::Computed {
                    inputs, outputs, ..
                } => follower.computed(inputs, outputs),
                TraceStep::Failed {
                    inputs, message, ..
                } => follower.failed(inputs, message),
                TraceStep::Joined(parts) => follower.joined(parts),
                TraceStep::Emitted(texts) => follower.emitted(texts),
                _ => follower.derived.is_unknown = true,
            }
        }
        derived
    }

    /// Returns where `text` has data of `sources`, or anything that was made from it.
    pub fn find_known(&self, sources: &[Source], text: &str) -> Vec<Range<usize>> {
        let sets = sources.iter().map(Source::texts).chain([&self.computed]);
        self.find(sets, text)
    }

    /// Returns where `text` has something secret that left an expression.
    pub fn find_emitted(&self, text: &str) -> Vec<Range<usize>> {
        self.find([&self.emitted].into_iter(), text)
    }

    fn find<'t>(
        &self,
        sets: impl Iterator<Item = &'t Texts> + Clone,
        text: &str,
    ) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if text.is_empty() {
            return found;
        }
        if self.is_unknown || sets.clone().any(|texts| texts.has_long(text)) {
            found.push(0..text.len());
            return found;
        }
        for texts in sets {
            texts.find_in(text, &mut found);
        }
        found
    }
}

/// Adds to a [`Derived`] what each step of a trace makes secret.
struct Follower<'a> {
    derived: &'a mut Derived,
    sources: &'a [Source],
    public: &'a [String],
}

impl Follower<'_> {
    fn computed(&mut self, inputs: &[String], outputs: &[String]) {
        if inputs.iter().any(|input| !self.find(input).is_empty()) {
            for output in outputs {
                self.derived.computed.learn(output);
            }
        }
    }

    /// An error can quote a secret argument whole, some words of it, or any piece of it between
    /// quotation marks, such as the one character that a parser stopped at.
    fn failed(&mut self, inputs: &[String], message: &str) {
        for input in inputs {
            if self.find(input).is_empty() {
                continue;
            }
            self.emit(input);
            for (index, stretch) in message.split(['"', '\'', '`']).enumerate() {
                let is_quoted = index % 2 == 1;
                if is_quoted && input.contains(stretch) {
                    self.emit(stretch);
                }
                for word in words(stretch) {
                    let is_copied = if is_quoted {
                        input.contains(word)
                    } else {
                        word.len() >= SHORTEST_WORD && words(input).any(|own| own == word)
                    };
                    if is_copied {
                        self.emit(word);
                    }
                }
            }
        }
    }

    /// A short secret is found only as a word of its own. Where it is joined to other letters, the
    /// word that they make together becomes secret.
    fn joined(&mut self, parts: &[String]) {
        let whole = parts.concat();
        let mut offset = 0;
        for part in parts {
            for range in self.find(part) {
                let range = offset + range.start..offset + range.end;
                let word = widen_to_words(&whole, range.clone());
                if word != range && range.len() < DISTINCTIVE_LEN {
                    self.emit(whole.get(word).unwrap_or_default());
                }
            }
            offset += part.len();
        }
    }

    fn emitted(&mut self, texts: &[String]) {
        for text in texts {
            for range in self.find(text) {
                self.emit(text.get(range).unwrap_or_default());
            }
        }
    }

    /// Notes a secret text that may be shown from here on.
    fn emit(&mut self, secret: &str) {
        self.derived.emitted.learn(secret);
        self.derived.computed.learn(secret);
        if secret.len() > WORDS_OF_LEN {
            return;
        }
        for word in words(secret) {
            if word.len() >= SHORTEST_WORD {
                self.derived.computed.learn(word);
            }
        }
    }

    /// Returns where `text` has something that is secret by now.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.public.iter().any(|public| public == text) {
            return Vec::new();
        }
        self.derived.find_known(self.sources, text)
    }
}

/// Returns the runs of letters and digits in `text`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// Extends `range` over the letters and digits on both sides of it.
fn widen_to_words(text: &str, range: Range<usize>) -> Range<usize> {
    let is_in_word = |byte: &&u8| byte.is_ascii_alphanumeric();
    let before = text.as_bytes().get(..range.start).unwrap_or_default();
    let after = text.as_bytes().get(range.end..).unwrap_or_default();
    let start = range.start - before.iter().rev().take_while(is_in_word).count();
    let end = range.end + after.iter().take_while(is_in_word).count();
    start..end
}
