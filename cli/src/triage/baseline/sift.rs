//! During a scan: telling the failures that a baseline knows from the new ones.

use std::collections::{BTreeMap, BTreeSet};

use kyverno_engine::Violation;
use rustc_hash::FxHashSet;

use super::entry::{Entries, Entry, Key, Level, SeenAt, Subject};
use super::fields::{Evaluator, Offence, OffenceNamer};
use super::{Baseline, names};
use crate::model::activity::is_inactive;
use crate::model::batch::Origin;
use crate::model::finding::{Finding, Grade, Judged};
use crate::model::wording::is_problem;

/// What a scan has come across so far.
#[derive(Default)]
pub struct Seen {
    /// The failures of active objects.
    pub failures: Entries,
    /// Those of `failures` that the baseline does not excuse in full.
    pub new: BTreeSet<Key>,
    /// The expired entries that a failure met.
    pub expired: BTreeMap<Key, Entry>,
    pub errors: FxHashSet<Key>,
    /// How many failures of inactive objects were left out.
    pub inactive_failures: usize,
    /// The owners of earlier entries that were judged, and where, whatever the filters were.
    pub visits: FxHashSet<(Subject, SeenAt)>,
    /// The files that objects came from.
    pub files: FxHashSet<SeenAt>,
}

/// The findings of one object, in two parts.
#[derive(Default)]
pub struct Sifted<'a> {
    /// All but the known failures.
    pub shown: Vec<Finding<'a>>,
    pub known: Vec<Finding<'a>>,
}

/// What `--baseline` makes of one failure.
enum Standing<'a> {
    Known,
    New,
    /// Some of its offences are known. These are the others.
    Worse(Vec<Violation<'a>>),
}

/// An object whose findings are being sifted.
struct Sighting {
    subject: Subject,
    level: Level,
    seen_at: SeenAt,
}

impl Baseline {
    /// Takes note of an object, and parts its findings into those to show and the known ones.
    pub fn sift<'a>(&self, judged: &Judged<'a>, evaluator: Evaluator<'a>) -> Sifted<'a> {
        let sighting = Sighting {
            subject: names::subject(judged),
            level: judged.top_owner.map_or(Level::Top, |_| Level::Below),
            seen_at: names::seen_at(judged),
        };
        self.note_visit(judged, &sighting);
        let is_history = is_history(judged);
        let mut namer = OffenceNamer::new(judged, evaluator);
        let mut sifted = Sifted::default();
        for finding in judged.findings {
            let standing = match finding.grade {
                grade if !is_problem(grade) => Standing::New,
                Grade::Error => {
                    let key = self.names.key(&sighting.subject, finding.rule);
                    self.seen().errors.insert(key);
                    Standing::New
                }
                _ if is_history => {
                    self.seen().inactive_failures += 1;
                    self.known
                        .as_ref()
                        .map_or(Standing::New, |_| Standing::Known)
                }
                _ => self.note_failure(&sighting, finding, namer.offences(finding)),
            };
            self.sort(finding.clone(), standing, &mut sifted);
        }
        sifted
    }

    /// Puts a finding in its part. Its violations were found for the baseline's sake, so it keeps
    /// only those that the user asked for, or that say what got worse.
    fn sort<'a>(&self, mut finding: Finding<'a>, standing: Standing<'a>, sifted: &mut Sifted<'a>) {
        if !self.shows_violations {
            finding.violations = Vec::new().into();
        }
        match standing {
            Standing::Known => sifted.known.push(finding),
            Standing::New => sifted.shown.push(finding),
            Standing::Worse(violations) => {
                if let Some(first) = violations.iter().find(|it| !it.path.is_empty()) {
                    finding.path = first.path;
                }
                if !self.shows_violations {
                    finding.violations = violations.into();
                }
                sifted.shown.push(finding);
            }
        }
    }

    fn note_visit(&self, judged: &Judged<'_>, sighting: &Sighting) {
        let is_file = matches!(sighting.seen_at, SeenAt::File(_));
        if is_file {
            self.seen().files.insert(sighting.seen_at.clone());
        }
        // One Pod does not vouch for the others of its owner, but a file is read whole.
        if is_file || judged.resource.owner.is_none() {
            let recorded = names::spellings(&sighting.subject);
            for subject in recorded.filter(|subject| self.subjects.contains(subject)) {
                let visit = (subject, sighting.seen_at.clone());
                self.seen().visits.insert(visit);
            }
        }
    }

    /// Records a failure, and compares it with `--baseline`.
    fn note_failure<'a>(
        &self,
        sighting: &Sighting,
        finding: &Finding<'a>,
        offences: Vec<Offence<'a>>,
    ) -> Standing<'a> {
        let key = self.names.key(&sighting.subject, finding.rule);
        let new = self.unexcused(&key, sighting.level, &offences);
        let standing = match new.len() {
            0 => Standing::Known,
            count if count == offences.len() => Standing::New,
            _ => Standing::Worse(new),
        };
        let mut seen = self.seen();
        if !matches!(standing, Standing::Known) {
            seen.new.insert(key.clone());
        }
        let entry = seen.failures.entry(key).or_default();
        entry.seen_at.insert(sighting.seen_at.clone());
        let fields = offences.into_iter().map(|offence| offence.field);
        match sighting.level {
            Level::Top => entry.fields.extend(fields),
            Level::Below => entry.below.extend(fields),
        }
        standing
    }

    /// Returns the violations of the offences that no entry in force records.
    fn unexcused<'a>(
        &self,
        key: &Key,
        level: Level,
        offences: &[Offence<'a>],
    ) -> Vec<Violation<'a>> {
        let mut left: Vec<&Offence<'a>> = offences.iter().collect();
        let entries = self.known.iter();
        for (old, entry) in entries.flat_map(|known| self.names.entries_for(known, key)) {
            if entry.has_expired(self.started) {
                self.seen().expired.insert(old.clone(), entry.clone());
                continue;
            }
            let is_of_other_rule = old.policy != key.policy || old.rule != key.rule;
            if self.names.is_converted(&key.policy)
                && (is_of_other_rule || entry.names_single_fields())
            {
                left.retain(|offence| !entry.may_record(&offence.field, level));
            } else {
                left.retain(|offence| !entry.records(&offence.field, level));
            }
        }
        left.into_iter().map(|offence| offence.violation).collect()
    }
}

/// Whether an object is inactive, so that it neither keeps an entry nor raises one. A manifest that
/// someone wrote is not, whatever it says: applying it drops its status.
fn is_history(judged: &Judged<'_>) -> bool {
    let is_from_cluster = matches!(judged.origin, Origin::Cluster)
        || judged.resource.owner.is_some()
        || !judged.resource.uid.is_empty();
    is_from_cluster && is_inactive(judged.object)
}
