//! The ways in which a new policy can treat an object differently from an old one.

use serde::Serialize;

use super::Conclusion;
use super::conclusion::Gravity;

/// One kind of difference. Reports list them in this order, the most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    NewlyFailing,
    /// It fails on both sides, and only the new one refuses it.
    NewlyEnforced,
    NoLongerFailing,
    /// It fails on both sides, and only the old one refuses it.
    NoLongerEnforced,
    NoLongerChecked,
    NewError,
    ErrorGone,
    MutatedDifferently,
    GeneratesDifferently,
    DeletedDifferently,
}

impl Change {
    /// Returns every difference between two conclusions about one object.
    pub fn between(old: &Conclusion<'_>, new: &Conclusion<'_>) -> Vec<Change> {
        let mut changes = Vec::from_iter(Change::of_result(&old.against(new), &new.against(old)));
        if old.effects.mutated_fields() != new.effects.mutated_fields() {
            changes.push(Change::MutatedDifferently);
        }
        if old.effects.generated_fields() != new.effects.generated_fields() {
            changes.push(Change::GeneratesDifferently);
        }
        if old.effects.deletes != new.effects.deletes {
            changes.push(Change::DeletedDifferently);
        }
        changes
    }

    /// An object that is checked for the first time, and passes, is no change: it breaks nothing.
    fn of_result(old: &Conclusion<'_>, new: &Conclusion<'_>) -> Option<Change> {
        use Gravity::{Error, Fail, NoResult, Pass, Skip};
        match (old.gravity, new.gravity) {
            (Error, Error) => None,
            (_, Error) => Some(Change::NewError),
            (Error, _) => Some(Change::ErrorGone),
            (Fail, Fail) if old.is_enforced() == new.is_enforced() => None,
            (Fail, Fail) if new.is_enforced() => Some(Change::NewlyEnforced),
            (Fail, Fail) => Some(Change::NoLongerEnforced),
            (_, Fail) => Some(Change::NewlyFailing),
            (Fail, Pass | Skip) => Some(Change::NoLongerFailing),
            (Fail | Pass, NoResult) | (Pass, Skip) => Some(Change::NoLongerChecked),
            (NoResult | Skip, _) | (Pass, Pass) => None,
        }
    }

    /// Says what happened, for a heading.
    pub fn title(self) -> &'static str {
        match self {
            Change::NewlyFailing => "newly failing",
            Change::NewlyEnforced => "from Audit to Enforce",
            Change::NoLongerFailing => "no longer failing",
            Change::NoLongerEnforced => "from Enforce to Audit",
            Change::NoLongerChecked => "no longer checked",
            Change::NewError => "new error",
            Change::ErrorGone => "error gone",
            Change::MutatedDifferently => "different mutation",
            Change::GeneratesDifferently => "different generated objects",
            Change::DeletedDifferently => "different deletion",
        }
    }
}
