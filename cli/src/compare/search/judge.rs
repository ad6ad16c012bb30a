//! Judges one object by both sides of one pair of policies.

use std::hash::BuildHasher;

use kyverno_engine::{Arena, Document, PolicyInfo, Request, ResourceType, Stage, Value};
use rustc_hash::FxBuildHasher;

use super::{Search, Witness};
use crate::compare::conclusion::Gravity;
use crate::compare::sides::PairConclusions;
use crate::compare::{Change, Difference};
use crate::secrets::{RecordingLookup, Secrets};

/// What the two sides made of an object, roughly. Each class gets the same share of the edits, so a
/// rare result, such as the only object that passes, is looked at as closely as a common one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Class {
    pub old: Gravity,
    pub new: Gravity,
    pub has_effects: bool,
}

/// What was learned from judging one object.
pub struct Judgement {
    pub class: Class,
    /// A hash of the messages. An object with a new one has reached another part of a policy.
    pub messages: u64,
    pub changes: Vec<Change>,
    pub unchecked: Option<String>,
}

/// Judges objects of one type by one pair of policies.
pub struct PairJudge<'a> {
    pub search: &'a Search<'a>,
    pub pair: usize,
    pub resource_type: &'a ResourceType,
}

impl PairJudge<'_> {
    /// Judges `object` by both sides, and says how they differ.
    pub fn judge(&self, object: Value<'_>) -> Judgement {
        self.with_conclusions(object, |pair, secrets, arena| {
            let PairConclusions { old, new } = pair;
            let unchecked = pair
                .unchecked()
                .map(|verdict| secrets.mask(arena, verdict.message).to_owned());
            let is_passed_over = unchecked.is_some()
                || (self.search.ignore_old_errors && old.gravity == Gravity::Error);
            let mut changes = if is_passed_over {
                Vec::new()
            } else {
                Change::between(old, new)
            };
            // Whether an object that breaks nothing passes or is skipped is a matter of wording.
            changes.retain(|change| {
                *change != Change::NoLongerChecked || old.gravity == Gravity::Fail
            });
            let mutated: Vec<String> = old
                .effects
                .mutated_fields()
                .into_keys()
                .map(|field| field.path)
                .collect();
            Judgement {
                class: Class {
                    old: old.gravity,
                    new: new.gravity,
                    has_effects: old.effects.does_something(),
                },
                messages: FxBuildHasher.hash_one((old.message(), new.message(), mutated)),
                changes,
                unchecked,
            }
        })
    }

    /// Describes an object that is known to show `change`.
    pub fn witness(&self, change: Change, object: Value<'_>) -> Witness {
        self.with_conclusions(object, |pair, secrets, arena| Witness {
            object: Document::new(secrets.mask_object(arena, object, Value::Null)),
            difference: Difference::new(change, &pair.old, &pair.new, secrets),
        })
    }

    /// Runs only this pair's policies on `object`, and hands `read` the outcome, which lives no
    /// longer than this call.
    fn with_conclusions<T>(
        &self,
        object: Value<'_>,
        read: impl FnOnce(&PairConclusions<'_>, &Secrets, &Arena) -> T,
    ) -> T {
        let sides = self.search.sides;
        let is_in_pair = |policy: &PolicyInfo| sides.pair_of(policy) == Some(self.pair);
        let arena = Arena::new();
        let lookup = RecordingLookup::new(self.search.lookup);
        let mut request = Request::new(object, self.resource_type);
        request.inputs = self.search.inputs;
        request.policy_filter = Some(&is_in_pair);
        let (evaluation, secrets) = lookup.evaluate(&sides.set, &arena, request);
        read(
            &sides.conclude(evaluation.verdicts)[self.pair],
            &secrets,
            &arena,
        )
    }

    /// Whether the pair has a validate rule. Other rules have no pass that could be looked for.
    pub fn validates(&self) -> bool {
        self.search
            .sides
            .rules_of(self.pair)
            .iter()
            .any(|rule| rule.stage == Stage::Validate)
    }
}
