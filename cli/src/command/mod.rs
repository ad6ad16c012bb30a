//! One module for each subcommand.

pub mod apply;
pub mod builtin;
pub mod cel;
pub mod completion;
pub mod convert;
pub mod create;
pub mod diff;
pub mod explain;
pub mod jp;
pub mod lint;
pub mod man_pages;
pub mod snapshot;
pub mod status;
pub mod test;
pub mod version;
