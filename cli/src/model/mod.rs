//! The data that the stages of a scan pass to each other.
//!
//! Objects arrive in a [`batch`]. What the rules say of one is a [`finding`], which a [`tally`]
//! counts. What could not be checked goes to the [`coverage`]. At the end both make a [`summary`],
//! from which [`checked`] tells whether the scan looked for a given result.

pub mod activity;
pub mod batch;
pub mod checked;
pub mod coverage;
pub mod field;
pub mod finding;
pub mod severity;
pub mod sources;
pub mod summary;
pub mod tally;
pub mod wording;
