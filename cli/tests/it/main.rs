//! Black-box tests: each runs the `kyverno` binary as a user would. A module a topic.
#![cfg(test)]

mod apply;
mod builtin;
mod builtin_sets;
mod cel;
mod cel_policies;
mod cluster;
mod convert;
mod create;
mod diff;
mod explain;
mod files;
mod formats;
#[cfg(target_os = "linux")]
mod growth;
mod images;
mod jp;
mod layers;
#[cfg(target_os = "linux")]
mod limits;
mod lint;
mod packaging;
mod remote;
mod repository;
mod sandbox;
mod scheduled;
mod support;
mod test_command;
mod test_lookups;
mod test_results;
mod triage;
mod values;
mod version;
