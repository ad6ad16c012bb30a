//! `--baseline` and `--write-baseline`: failures that are known, by policy, rule and top owner.
//!
//! An [`entry`] records the offending [`fields`] of one failure. During the scan, [`sift`] sets
//! aside the failures whose fields are all recorded. After it, the [`review`] tells which earlier
//! entries are fixed and which were not looked at.

mod entry;
mod fields;
mod file;
mod names;
mod review;
mod sift;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use kyverno_engine::RuleInfo;
use rustc_hash::FxHashSet;

use super::TriageArgs;
use crate::base::error::{Error, Result};
use crate::base::phrases::and_more;
use crate::load::Files;
use crate::model::coverage::Coverage;
use crate::model::summary::{BaselineCounts, Summary};
use entry::{Entries, Key, Subject};
pub use fields::Evaluator;
use names::RuleNames;
use review::Review;
use sift::Seen;
pub use sift::Sifted;

/// How many fixed or expired entries get a notice each, before the rest are counted.
const ENTRIES_NAMED: usize = 50;

/// The baselines of one scan, and the failures that it has seen. Every worker shares it.
pub struct Baseline {
    /// The entries of `--baseline`.
    known: Option<Entries>,
    /// The file of `--write-baseline`.
    target: Option<PathBuf>,
    /// The entries that `target` had when the scan began, if it existed.
    replaced: Option<Entries>,
    /// The owners in `known` and `replaced`.
    subjects: FxHashSet<Subject>,
    names: RuleNames,
    /// The time by which entries have expired or not.
    started: Timestamp,
    /// Whether the user asked for every violation.
    shows_violations: bool,
    seen: Mutex<Seen>,
}

/// How many entries a written baseline has.
pub struct Written {
    /// Those for the failures of this scan.
    pub found: usize,
    /// Earlier ones, which this scan did not check.
    pub kept: usize,
}

impl Baseline {
    /// Reads the files that the flags name. `written` has, for each rule of the scan, that rule as
    /// its author wrote it.
    pub fn open<'a>(
        args: &TriageArgs,
        written: impl Iterator<Item = &'a RuleInfo>,
        coverage: &Coverage,
    ) -> Result<Self> {
        let files = Files::new(coverage);
        let known = match &args.baseline {
            Some(path) => Some(read_known(&files, path)?),
            None => None,
        };
        let replaced = match &args.write_baseline {
            Some(path) => file::read_if_present(&files, path)?,
            None => None,
        };
        let earlier = known.iter().chain(&replaced).flatten();
        Ok(Baseline {
            subjects: earlier.map(|(key, _)| key.subject.clone()).collect(),
            known,
            target: args.write_baseline.clone(),
            replaced,
            names: RuleNames::new(written),
            started: Timestamp::now(),
            shows_violations: args.all_violations,
            seen: Mutex::default(),
        })
    }

    /// Compares the finished scan with `--baseline`, and puts the counts and the notices into
    /// `summary`. `manifests` are the files and folders that the scan was given.
    pub fn conclude(&self, summary: &mut Summary<'_>, manifests: &[String], coverage: &Coverage) {
        let seen = self.seen();
        if seen.inactive_failures > 0 {
            coverage.notice(format!(
                "the baseline leaves out {} failure(s) of ReplicaSets scaled to zero and of finished Pods and Jobs",
                seen.inactive_failures
            ));
        }
        let Some(known) = &self.known else {
            return;
        };
        let review = Review::new(summary, manifests, &seen, &self.names);
        let still_failing = self.still_failing(known, &seen);
        let (fixed, unchecked): (Vec<_>, Vec<_>) = known
            .iter()
            .filter(|(key, _)| !still_failing.contains(key))
            .partition(|(key, entry)| review.unchecked_part(key, entry).is_none());
        let counts = BaselineCounts {
            new: seen.new.len(),
            known: seen.failures.len() - seen.new.len(),
            fixed: fixed.len(),
            unchecked: unchecked.len(),
        };
        name_fixed(fixed.into_iter().map(|(key, _)| key), coverage);
        name_expired(&seen.expired, coverage);
        explain_cluster_mismatch(known, &seen, coverage);
        summary.baseline = Some(counts);
        summary.notices = coverage.notices();
        // Reports list the notices, and would otherwise not say that failures were left out.
        summary.notices.push(counts.to_string());
    }

    /// Writes today's failures, and what this scan did not check of the earlier ones.
    ///
    /// The file is read once more, to keep what other scans have written meanwhile. The caller
    /// must keep them from writing until this one's file is in place.
    pub fn write(
        &self,
        summary: &Summary<'_>,
        manifests: &[String],
        coverage: &Coverage,
        out: &mut dyn Write,
    ) -> io::Result<Written> {
        let current = match &self.target {
            Some(path) => file::read_if_present(&Files::new(coverage), path),
            None => Ok(None),
        };
        let current = current.map_err(io::Error::other)?;
        let nothing = Entries::new();
        let at_start = self.replaced.as_ref().or(self.known.as_ref());
        let at_start = at_start.unwrap_or(&nothing);
        let earlier = current.as_ref().unwrap_or(at_start);

        let seen = self.seen();
        let review = Review::new(summary, manifests, &seen, &self.names);
        let unchecked_part = |key: &Key, entry: &entry::Entry| {
            // What another scan has added may be newer than what this one saw.
            if at_start.contains_key(key) {
                review.unchecked_part(key, entry)
            } else {
                Some(entry.clone())
            }
        };
        let mut entries = seen.failures.clone();
        for (key, entry) in &mut entries {
            for (old_key, old) in self.names.entries_for(earlier, key) {
                entry.keep_notes_of(old);
                if !old.seen_at.is_empty() {
                    entry.merge(unchecked_part(old_key, old).unwrap_or_default());
                }
            }
        }
        let still_failing = self.still_failing(earlier, &seen);
        let mut fixed = Vec::new();
        for (key, entry) in earlier
            .iter()
            .filter(|(key, _)| !still_failing.contains(key))
        {
            match unchecked_part(key, entry) {
                Some(part) => _ = entries.insert(key.clone(), part),
                None => fixed.push(key),
            }
        }
        name_fixed(fixed.into_iter(), coverage);
        file::write(&entries, out)?;
        Ok(Written {
            found: seen.failures.len(),
            kept: entries.len() - seen.failures.len(),
        })
    }

    /// The keys of the `earlier` entries whose failure this scan has seen again.
    fn still_failing<'e>(&self, earlier: &'e Entries, seen: &Seen) -> BTreeSet<&'e Key> {
        let keys = seen.failures.keys();
        keys.flat_map(|key| self.names.entries_for(earlier, key))
            .map(|(key, _)| key)
            .collect()
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_known(files: &Files, path: &Path) -> Result<Entries> {
    if matches!(path.try_exists(), Ok(false)) {
        let path = path.display();
        return Err(Error::usage(format!(
            "there is no baseline {path}; make it with --write-baseline {path}"
        )));
    }
    file::read(files, path)
}

fn name_fixed<'a>(keys: impl Iterator<Item = &'a Key>, coverage: &Coverage) {
    let lines = keys.map(Key::to_string).collect();
    name_entries("fixed since the baseline", lines, coverage);
}

fn name_expired(expired: &Entries, coverage: &Coverage) {
    let mut lines = Vec::new();
    for (key, entry) in expired {
        let date = entry.expires.as_ref().map_or("", |expiry| &expiry.text);
        lines.push(match &entry.reason {
            Some(reason) => format!("{key} (until {date}: {reason})"),
            None => format!("{key} (until {date})"),
        });
    }
    name_entries("expired in the baseline, and so new", lines, coverage);
}

/// Gives a notice for each of the first entries. The last of them counts the rest.
fn name_entries(what: &str, mut lines: Vec<String>, coverage: &Coverage) {
    lines.sort();
    let unnamed = lines.len().saturating_sub(ENTRIES_NAMED);
    lines.truncate(ENTRIES_NAMED);
    if let Some(last) = lines.last_mut().filter(|_| unnamed > 0) {
        *last += &format!(", {}", and_more(unnamed));
    }
    for line in lines {
        coverage.notice(format!("{what}: {line}"));
    }
}

/// Says so if no entry can match because only one side names its clusters.
fn explain_cluster_mismatch(known: &Entries, seen: &Seen, coverage: &Coverage) {
    let Some((failure, _)) = seen.failures.first_key_value() else {
        return;
    };
    let names_clusters = failure.subject.cluster.is_some();
    let mut subjects = known.keys().map(|key| &key.subject);
    if !known.is_empty() && subjects.all(|subject| subject.cluster.is_some() != names_clusters) {
        coverage.notice(
            "no entry of the baseline applies: a scan of several contexts names the cluster in each, and a scan of one does not",
        );
    }
}
