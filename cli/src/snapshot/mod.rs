//! A cluster saved in a file, to be scanned later and elsewhere.
//!
//! A [`Recorder`] sits between a live scan and its cluster, and writes what passes to a [`file`] of
//! compressed parts, with an [`index`] at the end. A [`Snapshot`] then stands in for the API server
//! under the same planner and filters. It knows what it holds, so that the rest is a gap, and
//! [`secret`] does the same for the data of Secrets.

mod file;
mod index;
mod lookup;
mod record;
mod replay;
mod secret;

pub use record::Recorder;
pub use replay::Snapshot;
pub use secret::Withheld;
