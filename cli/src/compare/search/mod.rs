//! Looks for an object that an old and a new policy treat differently.
//!
//! It starts from given objects, or from objects that it makes. It [edits](edit) the fields that
//! either side reads, with [`values`] around the policies' own, and [shrinks](shrink) an object
//! that shows a difference. Finding nothing is evidence that two policies agree, not proof.

mod edit;
mod exploration;
mod fields;
mod judge;
mod minimal;
mod shrink;
mod types;
mod values;

use kyverno_engine::{Document, Inputs, Lookup, ResourceType};

use super::{Difference, Sides};
use exploration::Exploration;

/// How many objects are tried on each pair of policies, unless the caller says otherwise.
const DEFAULT_TRIES: usize = 4000;

/// The settings of a search. The same settings and seeds always give the same outcome.
pub struct Search<'a> {
    sides: &'a Sides,
    inputs: &'a Inputs,
    lookup: &'a dyn Lookup,
    /// About how many objects to try on each pair.
    pub tries: usize,
    /// Whether to also make objects from nothing, of every type that a pair matches.
    pub makes_objects: bool,
    /// Whether to pass over an object on which the old side errs. An error says nothing of what a
    /// policy's author meant, so a conversion need not keep it.
    pub ignore_old_errors: bool,
}

/// An object to start from.
#[derive(Clone)]
pub struct Seed {
    pub object: Document,
    pub resource_type: ResourceType,
}

/// What the search found for one pair of policies.
#[derive(Default)]
pub struct SearchOutcome {
    /// The name of the pair.
    pub policy: String,
    /// How many different objects both sides treated alike.
    pub agreed: u64,
    /// Whether both sides let some object pass, or left one alone.
    pub saw_pass: bool,
    /// Whether both sides failed some object, or changed, generated or deleted something.
    pub saw_failure: bool,
    /// Why some object could not be judged.
    pub unchecked: Option<String>,
    /// For each kind of change that was found, the smallest object that shows it.
    pub witnesses: Vec<Witness>,
}

/// An object that tells two policies apart.
pub struct Witness {
    /// With the data of Secrets masked.
    pub object: Document,
    pub difference: Difference,
}

impl<'a> Search<'a> {
    pub fn new(sides: &'a Sides, inputs: &'a Inputs, lookup: &'a dyn Lookup) -> Self {
        Search {
            sides,
            inputs,
            lookup,
            tries: DEFAULT_TRIES,
            makes_objects: false,
            ignore_old_errors: false,
        }
    }

    /// Searches each pair of policies by itself, and returns the outcomes in the order of the pairs.
    pub fn run(&self, seeds: &[Seed]) -> Vec<SearchOutcome> {
        (0..self.sides.pair_names().len())
            .map(|pair| self.run_pair(pair, seeds))
            .collect()
    }

    fn run_pair(&self, pair: usize, seeds: &[Seed]) -> SearchOutcome {
        let rules = self.sides.rules_of(pair);
        let mut resource_types = types::among_seeds(&rules, seeds);
        if self.makes_objects {
            resource_types.extend(types::matched_by(&rules, &resource_types));
        }
        let mut outcome = SearchOutcome {
            policy: self.sides.pair_names()[pair].clone(),
            ..SearchOutcome::default()
        };
        for (resource_type, tries) in types::share_out(&resource_types, self.tries) {
            Exploration::run(self, pair, resource_type, seeds, tries, &mut outcome);
        }
        outcome.witnesses.sort_by_key(|witness| {
            (
                witness.difference.change,
                shrink::size(witness.object.value()),
            )
        });
        outcome
            .witnesses
            .dedup_by_key(|witness| witness.difference.change);
        outcome
    }
}
