//! Keeps the data of Secrets out of everything that is shown.
//!
//! A policy can quote the Secret that it judges, or one that it looks up. The data of both is
//! gathered for each object afresh, so what is masked does not depend on the order of the scan.
//! [`texts`] finds data that is quoted as it is, and [`derived`] what a policy has made of it.

mod derived;
mod recording;
mod texts;

use std::sync::Arc;

use kyverno_engine::{Arena, Effect, Value};

pub use recording::RecordingLookup;
use texts::Texts;

/// What is shown in place of a secret.
pub const MASK: &str = "***";
const CHANGED_MASK: &str = "*** (changed)";
pub const DATA_FIELDS: [&str; 2] = ["data", "stringData"];
/// Annotations in which tools keep a copy of the data.
pub const COPIES: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "openshift.io/token-secret.value",
];

/// The texts that must not be shown.
#[derive(Debug, Default)]
pub struct Secrets {
    own: Texts,
    /// Those of lookups, which many objects share.
    looked_up: Vec<Arc<Texts>>,
}

impl Secrets {
    /// Learns the data of `object`, if it is a Secret.
    pub fn learn(&mut self, object: Value<'_>) {
        if is_secret(object) {
            self.own.learn_secret(object);
        }
    }

    /// Learns the data of the Secrets that a rule changes or creates.
    fn learn_effect(&mut self, effect: Effect<'_>) {
        match effect {
            Effect::Patch { before, after } | Effect::PatchTarget { before, after } => {
                self.learn(before);
                self.learn(after);
            }
            Effect::Generate(object) => self.learn(object),
            _ => {}
        }
    }

    fn texts(&self) -> impl Iterator<Item = &Texts> {
        self.looked_up
            .iter()
            .map(|texts| &**texts)
            .chain([&self.own])
    }

    /// Whether there is nothing to mask.
    pub fn is_empty(&self) -> bool {
        self.texts().all(Texts::is_empty)
    }

    /// Whether `object` cannot be shown as it is.
    pub fn appear_in(&self, object: Value<'_>) -> bool {
        !self.is_empty() && self.mask_object(&Arena::new(), object, Value::Null) != object
    }

    /// Masks a whole object but for what identifies it. Data that differs from `earlier` is marked.
    pub fn mask_object<'a>(
        &self,
        arena: &'a Arena,
        object: Value<'a>,
        earlier: Value<'_>,
    ) -> Value<'a> {
        if self.is_empty() {
            return object;
        }
        let mut masked = self.mask_value(arena, object);
        for path in [
            &["apiVersion"][..],
            &["kind"],
            &["metadata", "name"],
            &["metadata", "namespace"],
        ] {
            if !object.at(path).is_null() {
                masked = arena.with(masked, path, object.at(path));
            }
        }
        for field in DATA_FIELDS
            .into_iter()
            .filter(|field| is_secret(object) && object.get(field).is_some())
        {
            let hide = |&(key, value): &(&'a str, Value<'a>)| {
                let changed = earlier
                    .at(&[field])
                    .get(key)
                    .is_some_and(|old| old != value);
                (key, Value::Str(if changed { CHANGED_MASK } else { MASK }))
            };
            let hidden = match object.at(&[field]) {
                Value::Map(map) => arena.map(&map.entries().iter().map(hide).collect::<Vec<_>>()),
                Value::Null => Value::Null,
                _ => Value::Str(MASK),
            };
            masked = arena.with(masked, &[field], hidden);
        }
        masked
    }

    /// Masks every string inside `value`.
    pub fn mask_value<'a>(&self, arena: &'a Arena, value: Value<'a>) -> Value<'a> {
        let child = |value| self.mask_value(arena, value);
        match value {
            Value::Str(text) => Value::Str(self.mask(arena, text)),
            Value::List(items) => arena.list(&items.iter().copied().map(child).collect::<Vec<_>>()),
            Value::Map(map) => arena.map(
                &map.entries()
                    .iter()
                    .map(|&(key, value)| (key, child(value)))
                    .collect::<Vec<_>>(),
            ),
            _ => value,
        }
    }

    /// `text`, with one mask for each stretch of secrets that touch or overlap.
    pub fn mask<'a>(&self, arena: &'a Arena, text: &'a str) -> &'a str {
        let mut found: Vec<_> = self.texts().flat_map(|texts| texts.find_in(text)).collect();
        if found.is_empty() {
            return text;
        }
        found.sort_unstable_by_key(|range| range.start);
        let (mut masked, mut copied) = (String::new(), 0);
        for range in found {
            if range.start > copied || masked.is_empty() {
                masked.push_str(text.get(copied..range.start).unwrap_or_default());
                masked.push_str(MASK);
            }
            copied = copied.max(range.end);
        }
        arena.str(&(masked + text.get(copied..).unwrap_or_default()))
    }
}

pub fn is_secret(object: Value<'_>) -> bool {
    object.str_at(&["kind"]) == "Secret" && !object.str_at(&["apiVersion"]).contains('/')
}
