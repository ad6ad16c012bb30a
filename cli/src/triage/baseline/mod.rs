//! `--baseline` and `--write-baseline`: failures that are known, by policy, rule and top owner.

mod file;
mod review;

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use kyverno_engine::RuleInfo;
use rustc_hash::FxHashSet;

use super::TriageArgs;
use crate::base::error::{Error, Result};
use crate::load::Files;
use crate::model::batch::Origin;
use crate::model::coverage::Coverage;
use crate::model::finding::{Finding, Grade, Judged, policy_name};
use crate::model::summary::BaselineCounts;
use crate::model::summary::Summary;
use crate::model::wording::is_problem;
use file::{Entries, Key, SeenAt, Subject};
use review::Review;

pub struct Baseline {
    /// From `--baseline`.
    known: Option<Entries>,
    /// What the file of `--write-baseline` holds, if there is one already.
    replaced: Option<Entries>,
    /// The owners in either.
    subjects: FxHashSet<Subject>,
    /// For the index of each rule, the policy and the rule that its entries name.
    names: Vec<(String, String)>,
    seen: Mutex<Seen>,
}

/// What this scan has come across.
#[derive(Default)]
struct Seen {
    failures: Entries,
    errors: FxHashSet<Key>,
    /// The sites of the known owners that were judged, whatever the filters and the results.
    visits: FxHashSet<(Subject, SeenAt)>,
}

impl Baseline {
    /// `written` has the written form of each rule of the scan.
    pub fn open<'a>(
        args: &TriageArgs,
        written: impl Iterator<Item = &'a RuleInfo>,
        coverage: &Coverage,
    ) -> Result<Self> {
        if let Some(absent) = args
            .baseline
            .as_ref()
            .filter(|path| matches!(path.try_exists(), Ok(false)))
        {
            let path = absent.display();
            return Err(Error::Usage(format!(
                "there is no baseline {path}; make it with --write-baseline {path}"
            )));
        }
        let files = Files::new(coverage);
        let known = args
            .baseline
            .as_ref()
            .map(|path| file::read(&files, path))
            .transpose()?;
        let has_content = |path: &&PathBuf| {
            !path.starts_with("/dev/fd")
                && !path.starts_with("/dev/stdout")
                && path
                    .metadata()
                    .is_ok_and(|found| found.is_file() && found.len() > 0)
        };
        let replaced = args
            .write_baseline
            .as_ref()
            .filter(has_content)
            .map(|path| file::read(&files, path))
            .transpose()?;
        let subjects = known
            .iter()
            .chain(&replaced)
            .flatten()
            .map(|(key, _)| key.subject.clone())
            .collect();
        let names = written
            .map(|rule| (policy_name(&rule.policy).into(), rule.name.clone()))
            .collect();
        Ok(Baseline {
            known,
            replaced,
            subjects,
            names,
            seen: Mutex::default(),
        })
    }

    /// Takes note of an object, and parts its findings into those to show and the known ones.
    pub fn sift<'a>(&self, judged: &Judged<'a>) -> (Vec<Finding<'a>>, Vec<Finding<'a>>) {
        let (subject, site) = (subject(judged), site(judged));
        let mut seen = self.seen();
        let parts = judged.findings.iter().cloned().partition(|finding| {
            if !is_problem(finding.grade) {
                return true;
            }
            let (policy, rule) = self.names[finding.rule.index].clone();
            let key = Key {
                subject: subject.clone(),
                policy,
                rule,
            };
            if finding.grade == Grade::Error {
                seen.errors.insert(key);
                return true;
            }
            let is_new = self
                .known
                .as_ref()
                .is_none_or(|known| !known.contains_key(&key));
            seen.failures.entry(key).or_default().insert(site.clone());
            is_new
        });
        // One Pod does not vouch for the others of its owner, but a file is read whole.
        if (judged.resource.owner.is_none() || matches!(site, SeenAt::File(_)))
            && self.subjects.contains(&subject)
        {
            seen.visits.insert((subject, site));
        }
        parts
    }

    /// None without `--baseline`. `manifests` are the files and folders that the scan was given.
    pub fn standing(&self, summary: &Summary<'_>, manifests: &[String]) -> Option<BaselineCounts> {
        let (known, seen) = (self.known.as_ref()?, self.seen());
        let review = Review::new(summary, manifests, &seen);
        let mut standing = BaselineCounts::default();
        for (key, sites) in known {
            if seen.failures.contains_key(key) {
                standing.known += 1;
            } else if review.unchecked_sites(key, sites).is_none() {
                standing.fixed += 1;
            } else {
                standing.unchecked += 1;
            }
        }
        Some(BaselineCounts {
            new: seen.failures.len() - standing.known,
            ..standing
        })
    }

    /// Writes today's failures and the earlier ones that were not checked. Gives the number of each.
    pub fn write(
        &self,
        summary: &Summary<'_>,
        manifests: &[String],
        out: &mut dyn Write,
    ) -> io::Result<(usize, usize)> {
        let seen = self.seen();
        let (review, mut entries) = (
            Review::new(summary, manifests, &seen),
            seen.failures.clone(),
        );
        for (key, sites) in self
            .replaced
            .as_ref()
            .or(self.known.as_ref())
            .into_iter()
            .flatten()
        {
            if let Some(unchecked) = review.unchecked_sites(key, sites) {
                entries
                    .entry(key.clone())
                    .or_default()
                    .extend(unchecked.into_iter().cloned());
            }
        }
        file::write(&entries, out)?;
        Ok((seen.failures.len(), entries.len() - seen.failures.len()))
    }

    /// Says so if no entry can match because only one side names its clusters.
    pub fn explain_mismatch(&self, coverage: &Coverage) {
        let (seen, Some(known)) = (
            self.seen(),
            self.known.as_ref().filter(|known| !known.is_empty()),
        ) else {
            return;
        };
        let Some((failure, _)) = seen.failures.first_key_value() else {
            return;
        };
        if known
            .keys()
            .all(|key| key.subject.cluster.is_empty() != failure.subject.cluster.is_empty())
        {
            coverage.notice(
                "no entry of the baseline applies: a scan of several contexts names the cluster in each, and a scan of one does not",
            );
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// An object without a name goes by its `generateName`, or else by its file.
fn subject(judged: &Judged<'_>) -> Subject {
    let top = judged.top();
    let name = match (
        top.name,
        judged.object.str_at(&["metadata", "generateName"]),
        judged.origin,
    ) {
        ("", "", Origin::File { path, .. }) => path,
        ("", prefix, _) => prefix,
        (name, ..) => name,
    };
    let owner = format!("{}/{name}", top.qualified_kind());
    // Version 1 has the cluster-scoped objects of files under `default`. A JSON payload has no kind.
    let namespace = match (judged.resource.namespace, judged.origin) {
        ("", Origin::File { .. }) if !judged.resource_type.kind.is_empty() => "default",
        (namespace, _) => namespace,
    };
    Subject {
        cluster: judged.cluster.into(),
        namespace: namespace.into(),
        owner,
    }
}

fn site(judged: &Judged<'_>) -> SeenAt {
    match judged.origin {
        Origin::Cluster => SeenAt::Kind(judged.resource.as_owner().qualified_kind()),
        Origin::File { path, .. } => SeenAt::File(path.into()),
    }
}
