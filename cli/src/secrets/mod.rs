//! Keeps the data of Secrets out of everything that is shown.
//!
//! A policy can quote the Secret that it judges, or one that it looks up, changes or generates.
//! [`recording`] gathers those for each object afresh, so what is masked does not depend on the
//! order of the scan. [`find`] tells where the Secrets are, [`texts`] recognises their data, and
//! [`derived`] follows it through the policy's functions. Nothing is decoded or searched until
//! something that could hold data is about to be shown.

mod derived;
mod find;
mod recording;
mod source;
mod texts;

use std::ops::Range;
use std::sync::OnceLock;

use kyverno_engine::{Arena, Outcome, RuleInfo, Trace, TraceStep, Value};

use derived::Derived;
pub use find::{COPIES, DATA_FIELDS, holds_secret, is_secret, replace_data, text_may_hold_secret};
pub use recording::RecordingLookup;
use source::Source;

/// What is shown in place of a secret.
pub const MASK: &str = "***";
const CHANGED_MASK: &str = "*** (changed)";

/// The Secret data that the results of one object could give away, and the means to mask it.
#[derive(Debug, Default)]
pub struct Secrets {
    sources: Vec<Source>,
    /// What the policies did with texts while they judged the object.
    trace: Trace,
    /// The object's name and namespace. Every result shows them, so they are not secret even if
    /// the data repeats them.
    public: Vec<String>,
    /// Whether the judged object is a Secret, and the policies met no other.
    is_only_the_object: bool,
    /// What follows from `trace`, once it is needed.
    derived: OnceLock<Derived>,
}

impl Secrets {
    /// Learns the data of `object` if it is a Secret, and of the Secrets inside it.
    pub fn learn(&mut self, object: Value<'_>) {
        self.sources.extend(Source::copy_of(object));
        self.is_only_the_object = false;
        self.derived.take();
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// Whether `object` cannot be shown as it is.
    pub fn appear_in(&self, object: Value<'_>) -> bool {
        !self.is_empty() && self.mask_object(&Arena::new(), object, Value::Null) != object
    }

    /// Masks Secret data wherever it stands in `text`, and all that was made from it.
    pub fn mask<'a>(&self, arena: &'a Arena, text: &'a str) -> &'a str {
        cover(arena, text, self.find_known(text))
    }

    /// Masks a path, a key or a name. Only what a policy put there from Secret data is masked, so
    /// the key `password` stays readable even if that is also the password.
    pub fn mask_name<'a>(&self, arena: &'a Arena, name: &'a str) -> &'a str {
        cover(arena, name, self.find_emitted(name))
    }

    /// Masks what `rule` said with this `outcome`, and spares the words of the engine and the
    /// policy where it can.
    pub fn mask_message<'a>(
        &self,
        arena: &'a Arena,
        text: &'a str,
        rule: &RuleInfo,
        outcome: Outcome,
    ) -> &'a str {
        // The engine itself quotes the object in errors and skips. In a failure it does so only
        // between quotation marks, and in a pass never.
        let quoted_from = match outcome {
            Outcome::Pass => None,
            Outcome::Fail | Outcome::Warn => text.find(['\'', '"']),
            Outcome::Error | Outcome::Skip | Outcome::Unchecked => Some(0),
        };
        let mut found = self.find_emitted(text);
        if let Some(start) = quoted_from
            && self.may_be_read_by(rule)
        {
            let known = self.find_known(text);
            found.extend(known.into_iter().filter(|range| range.end > start));
        }
        cover(arena, text, found)
    }

    /// Masks every key, string and number inside `value`.
    pub fn mask_value<'a>(&self, arena: &'a Arena, value: Value<'a>) -> Value<'a> {
        match value {
            Value::Null | Value::Bool(_) => value,
            Value::Str(text) => Value::Str(self.mask(arena, text)),
            Value::Int(_) | Value::Float(_) if self.find_known(&value.to_string()).is_empty() => {
                value
            }
            Value::Int(_) | Value::Float(_) => Value::Str(MASK),
            Value::List(items) => {
                let masked = items.iter().map(|item| self.mask_value(arena, *item));
                arena.list(&masked.collect::<Vec<_>>())
            }
            Value::Map(map) => {
                let mut masked = Vec::new();
                for &(key, child) in map.entries() {
                    masked.push((self.mask_name(arena, key), self.mask_value(arena, child)));
                }
                arena.map(&masked)
            }
        }
    }

    /// Masks a whole object. If it is a Secret, data that differs from `earlier` is marked.
    pub fn mask_object<'a>(
        &self,
        arena: &'a Arena,
        object: Value<'a>,
        earlier: Value<'_>,
    ) -> Value<'a> {
        if self.is_empty() {
            return object;
        }
        let hidden = mark_changes(arena, self.hide_data(arena, object), object, earlier);
        let mut masked = self.mask_value(arena, hidden);
        for path in [
            &["apiVersion"][..],
            &["kind"],
            &["metadata", "name"],
            &["metadata", "namespace"],
        ] {
            if let Value::Str(name) = object.at(path) {
                masked = arena.with(masked, path, Value::Str(self.mask_name(arena, name)));
            }
        }
        masked
    }

    /// Masks the fields in which the Secrets in `object` keep their data, and looks nowhere else.
    /// It is cheap, and enough for an object that is not printed.
    pub fn hide_data<'a>(&self, arena: &'a Arena, object: Value<'a>) -> Value<'a> {
        if self.is_empty() {
            return object;
        }
        replace_data(arena, object, MASK)
    }

    /// Whether `rule` can get at any of the data.
    pub fn may_be_read_by(&self, rule: &RuleInfo) -> bool {
        if !self.is_only_the_object {
            return !self.is_empty();
        }
        let reads = rule.reads();
        DATA_FIELDS.iter().any(|field| reads.may_read(&[field]))
            || COPIES
                .iter()
                .any(|name| reads.may_read(&["metadata", "annotations", name]))
    }

    /// Finds the data of the Secrets in `text`, and whatever was computed from it.
    fn find_known(&self, text: &str) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        self.derived().find_known(&self.sources, text)
    }

    /// Finds the Secret data in `text` that an expression handed to its policy.
    fn find_emitted(&self, text: &str) -> Vec<Range<usize>> {
        let emits = |step: &TraceStep| !matches!(step, TraceStep::Computed { .. });
        if self.trace.is_complete() && !self.trace.steps().iter().any(emits) {
            return Vec::new();
        }
        self.derived().find_emitted(text)
    }

    fn derived(&self) -> &Derived {
        self.derived
            .get_or_init(|| Derived::follow(&self.trace, &self.sources, &self.public))
    }
}

/// Marks the values of the masked Secret `hidden` that were different in `earlier`.
fn mark_changes<'a>(
    arena: &'a Arena,
    mut hidden: Value<'a>,
    object: Value<'a>,
    earlier: Value<'_>,
) -> Value<'a> {
    if !is_secret(object) {
        return hidden;
    }
    for field in DATA_FIELDS {
        for &(key, value) in object.at(&[field]).entries() {
            let old = earlier.at(&[field]).get(key);
            if old.is_some_and(|old| old != value) {
                hidden = arena.with(hidden, &[field, key], Value::Str(CHANGED_MASK));
            }
        }
    }
    hidden
}

/// Returns `text` with one mask for each stretch of `ranges` that touch or overlap.
fn cover<'a>(arena: &'a Arena, text: &'a str, mut ranges: Vec<Range<usize>>) -> &'a str {
    if ranges.is_empty() || text == MASK || text == CHANGED_MASK {
        return text;
    }
    ranges.sort_unstable_by_key(|range| range.start);
    let mut masked = String::new();
    let mut copied = 0;
    for range in ranges {
        if range.start > copied || masked.is_empty() {
            masked.push_str(text.get(copied..range.start).unwrap_or_default());
            masked.push_str(MASK);
        }
        copied = copied.max(range.end);
    }
    masked.push_str(text.get(copied..).unwrap_or_default());
    arena.str(&masked)
}
