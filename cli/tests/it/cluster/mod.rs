//! `apply --cluster` against a real API server.

mod busy_server;
mod connection;
mod demo_policies;
mod faults;
mod filters;
mod installed;
mod installed_kyverno;
mod kinds;
mod kubectl_flags;
mod large;
mod lookups;
mod narrowing;
mod oidc;
mod previews;
mod random_faults;
mod scripts;
mod several;
mod shards;
mod slow_lookups;
mod snapshots;
mod web_lookups;
mod world;

use crate::sandbox::Run;

/// Asserts that the scan was incomplete, for exactly one cause, whose line holds `text`.
#[track_caller]
fn assert_one_gap(run: &Run, text: &str) {
    let gaps: Vec<_> = run
        .stderr
        .lines()
        .filter(|line| line.starts_with("incomplete: "))
        .collect();
    assert!(
        run.code == 2 && gaps.len() == 1 && gaps[0].contains(text),
        "expected one gap with `{text}`:\n{run}"
    );
}

/// Asserts that the scan was complete, and gave a notice that holds `text`.
#[track_caller]
fn assert_notice(run: &Run, text: &str) {
    let is_there = run
        .stderr
        .lines()
        .any(|line| line.starts_with("notice: ") && line.contains(text));
    assert!(
        run.code < 2 && is_there,
        "expected a notice with `{text}`:\n{run}"
    );
}
