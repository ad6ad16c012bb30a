//! The search for one pair of policies and one type of object.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use kyverno_engine::schema::Schema;
use kyverno_engine::{Arena, ResourceType, Value};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::edit::{Edit, edits_for};
use super::fields::fields_read;
use super::judge::{Class, Judgement, PairJudge};
use super::minimal::{has_unsound_keys, minimal_object};
use super::shrink::{shrink, size};
use super::{Search, SearchOutcome, Seed};
use crate::compare::Change;
use crate::compare::conclusion::Gravity;

/// How many objects of one [`Class`] are kept to be edited further.
const KEPT_PER_CLASS: usize = 16;
/// How many objects are made by filling in every field at random.
const RANDOM_FILLS: usize = 8;
/// How many edits one random step makes at the most.
const MOST_EDITS: usize = 3;

/// The objects that have been tried so far, and what came of them.
pub struct Exploration<'a> {
    judge: PairJudge<'a>,
    arena: &'a Arena,
    schema: Option<Schema<'a>>,
    edits: Vec<Edit<'a>>,
    random: fastrand::Rng,
    /// Hashes of the objects that were tried.
    tried: FxHashSet<u64>,
    seen_messages: FxHashSet<u64>,
    /// The objects that further edits start from.
    kept: BTreeMap<Class, Vec<Value<'a>>>,
    /// The smallest object so far for each kind of change.
    differing: BTreeMap<Change, Value<'a>>,
    outcome: &'a mut SearchOutcome,
}

impl<'a> Exploration<'a> {
    /// Tries the seeds of `resource_type` and about `tries` variants, and adds what it finds to `outcome`.
    pub fn run(
        search: &Search<'_>,
        pair: usize,
        resource_type: &ResourceType,
        seeds: &[Seed],
        tries: usize,
        outcome: &mut SearchOutcome,
    ) {
        let arena = Arena::new();
        let schema = Schema::built_in(&resource_type.api_version(), &resource_type.kind);
        let fields = fields_read(&search.sides.rules_of(pair), resource_type, schema);
        let mut exploration = Exploration {
            judge: PairJudge {
                search,
                pair,
                resource_type,
            },
            arena: &arena,
            schema,
            edits: edits_for(&arena, schema, &fields),
            random: fastrand::Rng::with_seed(1),
            tried: FxHashSet::default(),
            seen_messages: FxHashSet::default(),
            kept: BTreeMap::new(),
            differing: BTreeMap::new(),
            outcome,
        };
        for seed in seeds
            .iter()
            .filter(|seed| seed.resource_type == *resource_type)
        {
            exploration.try_object(seed.object.value());
        }
        if search.makes_objects {
            exploration.try_made_objects();
        }
        let spent = exploration.try_single_edits(tries / 2);
        exploration.try_random_edits(tries - spent);
        exploration.finish();
    }

    /// Tries the smallest object of the type, and some in which every field that is read has a value.
    fn try_made_objects(&mut self) {
        let mut minimal = minimal_object(self.arena, self.judge.resource_type, self.schema);
        // A namespaced policy sees only the objects beside it.
        let rules = self.judge.search.sides.rules_of(self.judge.pair);
        let mut homes = rules.iter().map(|rule| &rule.policy.namespace);
        if let Some(home) = homes.find(|home| !home.is_empty()) {
            let home = Value::Str(self.arena.str(home));
            minimal = self.arena.with(minimal, &["metadata", "namespace"], home);
        }
        self.try_object(minimal);
        let setters: Vec<Edit<'a>> = self
            .edits
            .iter()
            .filter(|edit| edit.sets_everywhere())
            .cloned()
            .collect();
        for fill in 0..=RANDOM_FILLS {
            let mut object = minimal;
            for choices in setters.chunk_by(Edit::has_same_field) {
                // The first value of each field is one that the policies name.
                let choice = if fill == 0 {
                    0
                } else {
                    self.random.usize(..choices.len())
                };
                object = choices[choice].apply(self.arena, self.schema, object);
            }
            self.try_variant(object);
        }
    }

    /// Tries each edit by itself on one object of each class, and returns how many tries that took.
    fn try_single_edits(&mut self, most: usize) -> usize {
        self.random.shuffle(&mut self.edits);
        let mut spent = 0;
        for index in 0..self.edits.len() {
            let bases: Vec<Value<'a>> = self.kept.values().map(|objects| objects[0]).collect();
            for base in bases {
                if spent == most {
                    return spent;
                }
                spent += 1;
                self.try_variant(self.edits[index].apply(self.arena, self.schema, base));
            }
        }
        spent
    }

    /// Tries a few edits at a time, on any of the objects that were kept.
    fn try_random_edits(&mut self, tries: usize) {
        for _ in 0..tries {
            let Some(objects) = self.random.choice(self.kept.values()) else {
                return;
            };
            let mut object = objects[self.random.usize(..objects.len())];
            for _ in 0..self.random.usize(1..=MOST_EDITS) {
                let Some(edit) = self.random.choice(&self.edits) else {
                    return;
                };
                object = edit.apply(self.arena, self.schema, object);
            }
            self.try_variant(object);
        }
    }

    fn try_variant(&mut self, object: Value<'a>) {
        if !has_unsound_keys(object) {
            self.try_object(object);
        }
    }

    fn try_object(&mut self, object: Value<'a>) {
        if !self
            .tried
            .insert(FxBuildHasher.hash_one(object.to_string()))
        {
            return;
        }
        let Judgement {
            class,
            messages,
            changes,
            unchecked,
        } = self.judge.judge(object);
        let kept = self.kept.entry(class).or_default();
        let is_new = self.seen_messages.insert(messages);
        if kept.is_empty() || (is_new && kept.len() < KEPT_PER_CLASS) {
            kept.push(object);
        }
        if let Some(cause) = unchecked {
            self.outcome.unchecked.get_or_insert(cause);
        } else if !changes.is_empty() {
            for change in changes {
                let smallest = self.differing.entry(change).or_insert(object);
                if size(object) < size(*smallest) {
                    *smallest = object;
                }
            }
        } else if !(self.judge.search.ignore_old_errors && class.old == Gravity::Error) {
            self.outcome.agreed += 1;
            let acts = class.old == Gravity::Fail || class.has_effects;
            self.outcome.saw_failure |= acts;
            self.outcome.saw_pass |=
                !acts && (class.old.max(class.new) == Gravity::Pass || !self.judge.validates());
        }
    }

    fn finish(self) {
        for (change, object) in self.differing {
            let shows_change =
                |smaller: Value<'_>| self.judge.judge(smaller).changes.contains(&change);
            let smallest = shrink(self.arena, self.schema, object, shows_change);
            self.outcome
                .witnesses
                .push(self.judge.witness(change, smallest));
        }
    }
}
