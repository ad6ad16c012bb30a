//! One module for each subcommand.

pub mod apply;
pub mod builtin;
pub mod completion;
pub mod create;
pub mod diff;
pub mod jp;
pub mod snapshot;
pub mod status;
pub mod test;
pub mod version;
