//! Which accesses can meet a missing key, and which tests rule that out.
//!
//! In doubt an access counts as guarded, since a warning about correct code teaches people to
//! ignore warnings.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::reads::{ObjectPath, Origins, ReadStep, Recorder};

/// The accesses of one expression that need a guard, and the guards that it offers to others.
#[derive(Clone, Default)]
pub(super) struct Guards {
    /// Indexes into the recorder's accesses.
    unguarded: BTreeSet<usize>,
    /// The fields that are known to be present if the expression is true.
    pub(super) present_if_true: BTreeSet<ObjectPath>,
    present_if_false: BTreeSet<ObjectPath>,
}

impl Guards {
    /// Adds accesses that fail if their key is absent.
    pub(super) fn needs(&mut self, accesses: Range<usize>) {
        self.unguarded.extend(accesses);
    }

    /// Says that the expression is true only if `field` is present.
    pub(super) fn tests(&mut self, field: &Origins) {
        self.present_if_true.extend(field.direct_fields().cloned());
    }

    /// Says that the expression depends on whether `field` is present, in a way that we do not follow.
    pub(super) fn tests_either_way(&mut self, field: &Origins) {
        self.tests(field);
        self.present_if_false.extend(field.direct_fields().cloned());
    }

    /// Takes in an operand whose truth may bear on this expression's in any way.
    pub(super) fn absorb(&mut self, operand: Guards) {
        self.unguarded.extend(operand.unguarded);
        for path in operand.present_if_true.union(&operand.present_if_false) {
            self.present_if_true.insert(path.clone());
            self.present_if_false.insert(path.clone());
        }
    }

    /// `!`
    pub(super) fn negated(self) -> Self {
        Guards {
            unguarded: self.unguarded,
            present_if_true: self.present_if_false,
            present_if_false: self.present_if_true,
        }
    }

    /// `&&`. One false operand hides the errors of the others, in whichever order they stand.
    pub(super) fn all(operands: Vec<Guards>, recorder: &Recorder) -> Self {
        let mut all = Guards::default();
        for operand in operands {
            all.unguarded.extend(operand.unguarded);
            all.present_if_true.extend(operand.present_if_true);
        }
        all.unguarded
            .retain(|access| !is_covered(*access, &all.present_if_true, recorder));
        all
    }

    /// `||`
    pub(super) fn any(operands: Vec<Guards>, recorder: &Recorder) -> Self {
        let negated = operands.into_iter().map(Guards::negated).collect();
        Guards::all(negated, recorder).negated()
    }

    /// Drops the accesses that `test` protects, for an expression that is evaluated only if it is true.
    pub(super) fn given(mut self, test: &Guards, recorder: &Recorder) -> Self {
        self.unguarded
            .retain(|access| !is_covered(*access, &test.present_if_true, recorder));
        self
    }

    /// Marks the accesses that are left as unguarded, unless their fields are known to be `present`.
    pub(super) fn report(&self, present: &BTreeSet<ObjectPath>, recorder: &mut Recorder) {
        for &access in &self.unguarded {
            if !is_covered(access, present, recorder) {
                recorder.accesses[access].is_unguarded = true;
            }
        }
    }
}

/// Whether the field of an access is among those `present`. A test of any key of its owner counts.
fn is_covered(access: usize, present: &BTreeSet<ObjectPath>, recorder: &Recorder) -> bool {
    let access = &recorder.accesses[access];
    let steps = [ReadStep::Key(access.key.clone()), ReadStep::AnyKey];
    access.owners.iter().any(|owner| {
        let is_present = |step| present.contains(&[owner, std::slice::from_ref(step)].concat());
        steps.iter().any(is_present)
    })
}
