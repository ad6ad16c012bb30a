//! From flags to a scan that is ready to run.
//!
//! A command turns its flags into a [`spec::ScanSpec`]. From that, [`clusters`] opens the clusters,
//! [`policies`] and [`policy_filter`] load the policies, [`stand_ins`] reads the files that stand
//! in for a request or a cluster, and [`scan`] puts them together.

pub mod args;
mod background;
pub mod clusters;
mod comparison;
pub mod compat;
mod installed_kyverno;
pub mod policies;
pub mod policy_filter;
pub mod scan;
pub mod spec;
pub mod stand_ins;
mod user_filters;
