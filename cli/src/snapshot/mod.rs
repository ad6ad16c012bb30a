//! A cluster saved in a file, to be scanned later and elsewhere.
//!
//! A [`Recorder`] sits between a live scan and its cluster, and writes what passes to a
//! [`file`](mod@file) of compressed parts, with an [`index`] at the end. In [`replay`], a
//! [`Snapshot`] then stands in for the API server under the same planner and filters.
//! [`contents`] makes a gap of whatever a scan wants and the snapshot lacks, and [`secret`] does
//! the same for the data of Secrets.

mod contents;
mod file;
mod index;
mod lookup;
mod open;
mod record;
mod replay;
mod secret;

pub use open::Snapshot;
pub use record::Recorder;
pub use secret::Withheld;
