//! What GitHub's code scanning takes of a SARIF file.
//!
//! Other readers have no such limits, so the file stays whole, and a notice tells of each one that
//! it exceeds.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::Value;

use crate::model::batch::Origin;

const RESULTS_SHOWN: usize = 5_000;
const RESULTS_ACCEPTED: usize = 25_000;
const RULES_ACCEPTED: usize = 25_000;
const LOCATIONS_ACCEPTED: usize = 1_000;
const TAGS_ACCEPTED: usize = 20;

/// How much of each limit the results take. The workers count it together.
#[derive(Default)]
pub struct Usage {
    results: AtomicUsize,
    /// The results of manifests that are in no local file.
    results_without_file: AtomicUsize,
    /// The most related locations that one result has.
    most_locations: AtomicUsize,
}

impl Usage {
    /// Counts the result of an object from `origin`.
    pub fn count(&self, result: &Value, origin: Origin<'_>) {
        self.results.fetch_add(1, Relaxed);
        self.most_locations
            .fetch_max(length(&result["relatedLocations"]), Relaxed);
        let has_file = result["locations"][0].get("physicalLocation").is_some();
        if !has_file && !matches!(origin, Origin::Cluster) {
            self.results_without_file.fetch_add(1, Relaxed);
        }
    }

    /// Returns a notice for each limit that the results, or the descriptors of `rules`, exceed.
    pub fn notices(&self, rules: &[Value]) -> Vec<String> {
        let results = self.results.load(Relaxed);
        let locations = self.most_locations.load(Relaxed);
        let tags = rules
            .iter()
            .map(|rule| length(&rule["properties"]["tags"]))
            .max();
        let without_file = self.results_without_file.load(Relaxed);
        let fewer_results = "narrow it with --severity, --by-owner or --baseline";

        let mut notices = Vec::new();
        let mut check = |count: usize, limit: usize, what: &str, remedy: &str| {
            if count > limit {
                notices.push(format!(
                    "the SARIF report has {count} {what}, and GitHub refuses more than {limit}; {remedy}"
                ));
            }
        };
        check(results, RESULTS_ACCEPTED, "results", fewer_results);
        check(
            rules.len(),
            RULES_ACCEPTED,
            "rules",
            "choose some with --policy",
        );
        check(
            locations,
            LOCATIONS_ACCEPTED,
            "locations in one result",
            "leave out --all-violations",
        );
        check(
            tags.unwrap_or(0),
            TAGS_ACCEPTED,
            "tags on one rule",
            "give its policy fewer categories",
        );
        if (RESULTS_SHOWN + 1..=RESULTS_ACCEPTED).contains(&results) {
            notices.push(format!(
                "the SARIF report has {results} results, and GitHub shows only the worst {RESULTS_SHOWN}; {fewer_results}"
            ));
        }
        if without_file > 0 {
            notices.push(format!(
                "{without_file} SARIF result(s) from standard input or a URL have no file, which GitHub needs; scan local files"
            ));
        }
        notices
    }
}

fn length(list: &Value) -> usize {
    list.as_array().map_or(0, Vec::len)
}
