//! Holds two sets of policies against each other, for `diff` and for the check that `convert` makes.
//!
//! [`Sides`] pairs the old policies with the new. For one object, the verdicts of each side of a
//! pair come to a [`Conclusion`], in which rule names and policy types no longer show. Two
//! conclusions that differ make a [`Change`], which a [`Difference`] puts into words.
//! A [`Search`] edits objects to find one that does.

mod change;
mod conclusion;
mod difference;
mod effects;
mod search;
mod sides;

pub use change::Change;
pub use conclusion::Conclusion;
pub use difference::Difference;
pub use search::{Search, SearchOutcome, Seed};
pub use sides::Sides;
