//! Runs a classic policy and its conversion on the same objects, and looks for one that tells them
//! apart.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use kyverno_engine::convert::Conversion;
use kyverno_engine::{
    Arena, Compat, Document, Inputs, Lookup, LookupError, PolicySetBuilder, Query, Request,
    ResourceType, Value, yaml,
};

use super::sources::Source;
use crate::compare::{Change, Search, SearchOutcome, Seed, Sides};
use crate::model::finding::Resource;

/// About how many objects are made and varied for each policy.
const TRIES: usize = 1000;
/// How many of the user's objects of each type are varied, and how many that differ are kept.
const SEEDS: usize = 16;

/// One policy beside its conversion.
pub struct Check {
    sides: Sides,
    /// The first of the user's objects on which the two differ.
    differing: Vec<Seed>,
    /// The first of each type on which they agree.
    agreeing: BTreeMap<ResourceType, Vec<Seed>>,
    given_agreed: u64,
}

/// What a check saw.
pub struct Checked {
    /// How many of the user's own objects agreed.
    given_agreed: u64,
    /// The first of the user's own objects that did not agree, as `namespace/Kind/name`.
    pub given_differing: Option<String>,
    pub outcome: SearchOutcome,
}

impl Check {
    /// Compiles both sides, the new one from the text that would be written.
    pub fn new(
        policy: &Source,
        exceptions: &[Source],
        conversion: &Conversion,
        compat: Compat,
    ) -> Result<Self, String> {
        let mut old = PolicySetBuilder::with_compat(compat);
        for source in exceptions.iter().chain([policy]) {
            old.add(source.value())
                .map_err(|error| format!("{}: {error}", source.title()))?;
        }
        let mut new = PolicySetBuilder::with_compat(compat);
        for stream in [&conversion.manifests, &conversion.exceptions] {
            for range in yaml::documents(stream) {
                let does_not_load = |error: &dyn fmt::Display| {
                    format!("its conversion does not load: {error}; convert it by hand")
                };
                let document =
                    Document::from_yaml(&stream[range]).map_err(|error| does_not_load(&error))?;
                new.add(document.value())
                    .map_err(|error| does_not_load(&error))?;
            }
        }
        Ok(Check {
            sides: Sides::of_joined(Arc::new(old.build().join(new.build()))),
            differing: Vec::new(),
            agreeing: BTreeMap::new(),
            given_agreed: 0,
        })
    }

    /// Compares the sides on one of the user's objects.
    pub fn judge(&mut self, arena: &Arena, request: Request<'_>) {
        let set = &self.sides.set;
        if !set.matches(request.resource_type) {
            return;
        }
        let verdicts = set.evaluate(arena, request).verdicts;
        let pairs = self.sides.conclude(verdicts);
        if pairs
            .iter()
            .any(|pair| pair.unchecked().is_some() || pair.old.result_name() == "error")
        {
            return;
        }
        let differs = pairs.iter().any(|pair| {
            let matters = |change: &Change| {
                *change != Change::NoLongerChecked || pair.old.result_name() == "fail"
            };
            Change::between(&pair.old, &pair.new).iter().any(matters)
        });
        self.given_agreed += u64::from(!differs);
        let kept = if differs {
            &mut self.differing
        } else {
            self.agreeing
                .entry(request.resource_type.clone())
                .or_default()
        };
        if kept.len() < SEEDS {
            kept.push(Seed {
                object: Document::new(request.object),
                resource_type: request.resource_type.clone(),
            });
        }
    }

    /// Searches from the kept objects, and from objects made of the fields that the policies read.
    pub fn search(&self, inputs: &Inputs, lookup: &dyn Lookup) -> Checked {
        let seeds: Vec<_> = self
            .differing
            .iter()
            .chain(self.agreeing.values().flatten())
            .cloned()
            .collect();
        let mut search = Search::new(&self.sides, inputs, lookup);
        search.tries = TRIES;
        search.makes_objects = true;
        search.ignore_old_errors = true;
        let mut whole = SearchOutcome::default();
        for outcome in search.run(&seeds) {
            whole.agreed += outcome.agreed;
            whole.saw_pass |= outcome.saw_pass;
            whole.saw_failure |= outcome.saw_failure;
            whole.unchecked = whole.unchecked.or(outcome.unchecked);
            whole.witnesses.extend(outcome.witnesses);
        }
        Checked {
            given_agreed: self.given_agreed,
            given_differing: self
                .differing
                .first()
                .map(|seed| Resource::of(seed.object.value()).path()),
            outcome: whole,
        }
    }
}

/// As in `412 objects agreed, with passes and failures`.
impl fmt::Display for Checked {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} objects agreed", self.outcome.agreed)?;
        out.write_str(match (self.outcome.saw_pass, self.outcome.saw_failure) {
            (true, true) => ", with passes and failures",
            (true, false) => ", but none failed or was changed",
            (false, true) => ", but none passed",
            (false, false) if self.outcome.unchecked.is_some() => "",
            (false, false) if self.outcome.agreed == 0 => {
                ", since the classic policy gave an error on each"
            }
            (false, false) => ", but the policy applied to none",
        })?;
        if self.given_agreed > 0 {
            write!(out, "; so did {} of yours", self.given_agreed)?;
        }
        match &self.outcome.unchecked {
            Some(cause) => write!(out, "; others were not checked: {cause}"),
            None => Ok(()),
        }
    }
}

/// Answers both sides alike where there is no cluster. Left to themselves, a classic rule would go
/// on without its data, and a CEL policy would stop.
pub struct EvenLookup<'l>(pub &'l dyn Lookup);

impl Lookup for EvenLookup<'_> {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        // The search makes up images, and no registry should be asked about those.
        if is_for_a_registry(query) {
            return Err(LookupError::Unavailable("convert asks no registry".into()));
        }
        match (self.0.fetch(query), query) {
            (
                Err(LookupError::Offline | LookupError::NotFound(_)),
                Query::Get {
                    resource: "namespaces",
                    name,
                    ..
                },
            ) => Ok(Arc::new(bare_namespace(name))),
            (Err(LookupError::Offline), _) => Err(LookupError::Unavailable(
                "their lookups need --cluster".into(),
            )),
            (answer, _) => answer,
        }
    }
}

fn is_for_a_registry(query: &Query<'_>) -> bool {
    matches!(
        query,
        Query::Image { .. }
            | Query::ImageWithAccess { .. }
            | Query::ImageDigest { .. }
            | Query::ImageSignatures { .. }
    )
}

/// What every Namespace has: its name, also as a label.
fn bare_namespace(name: &str) -> Document {
    let arena = Arena::new();
    let labels = arena.map(&[("kubernetes.io/metadata.name", Value::Str(name))]);
    let metadata = arena.map(&[("name", Value::Str(name)), ("labels", labels)]);
    Document::new(arena.map(&[
        ("apiVersion", Value::Str("v1")),
        ("kind", Value::Str("Namespace")),
        ("metadata", metadata),
    ]))
}
