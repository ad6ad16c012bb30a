//! Bringing one cluster's reports up to date.

use std::collections::BTreeSet;

use super::Publisher;
use super::parts::{self, Division};
use super::records::Records;
use super::results::{Missing, Results};
use super::store::{Problem, Store};
use crate::model::checked::{CheckedScope, ResultKey};
use crate::model::summary::Summary;

/// Tries at a namespace whose reports someone else keeps changing.
const ATTEMPTS: usize = 3;
/// This many problems are shown, and the rest counted.
const PROBLEMS_SHOWN: usize = 5;

pub struct Update<'a> {
    pub publisher: &'a Publisher,
    pub cluster: &'a str,
    pub store: Store<'a>,
    pub summary: &'a Summary<'a>,
    pub covered: CheckedScope<'a>,
    pub records: &'a Records<'a>,
}

/// Counts of reports.
#[derive(Default)]
pub struct Progress {
    pub written: usize,
    pub unchanged: usize,
    pub removed: usize,
    pub problems: Vec<String>,
}

impl Update<'_> {
    /// A problem in one namespace does not keep the others from being published.
    pub fn run(&self) -> Progress {
        let mut progress = Progress::default();
        for namespace in self.namespaces(&mut progress) {
            if let Err(problem) = self.persist(&namespace, &mut progress) {
                progress.problems.push(problem);
            }
        }
        if progress.problems.len() > PROBLEMS_SHOWN {
            let rest = progress.problems.split_off(PROBLEMS_SHOWN).len();
            progress.problems.push(format!("and {rest} more"));
        }
        progress
    }

    /// Those with new results, and those within the scan's reach that may hold stale ones.
    fn namespaces(&self, progress: &mut Progress) -> BTreeSet<String> {
        let reach = &self.publisher.namespaces;
        let mut candidates = reach.named_namespaces().unwrap_or_else(|| {
            self.store
                .namespaces()
                .map_err(|problem| progress.problems.push(problem.to_string()))
                .unwrap_or_default()
        });
        candidates.insert(String::new());
        candidates.retain(|namespace| reach.includes(namespace));
        candidates.extend(self.records.namespaces(self.cluster));
        candidates
    }

    fn persist(&self, namespace: &str, progress: &mut Progress) -> Result<(), String> {
        for _ in 0..ATTEMPTS {
            let results = self.records.results(self.cluster, namespace);
            let results =
                results.map_err(|error| format!("cannot read back a temporary file: {error}"))?;
            match self.update(namespace, results, progress) {
                Err(problem) if problem.is_conflict() => {}
                Err(problem) if !problem.is_namespace_gone() => return Err(problem.to_string()),
                _ => return Ok(()),
            }
        }
        Err(format!(
            "the report {} keeps changing; let one scan publish at a time",
            parts::name(namespace, 0)
        ))
    }

    fn update(
        &self,
        namespace: &str,
        mut results: Results,
        progress: &mut Progress,
    ) -> Result<(), Problem> {
        let stored = self.store.read(namespace)?;
        let (is_whole, mut earlier) = (self.is_whole(namespace), Results::default());
        for report in stored.values() {
            if report.part.add_to(&mut earlier).is_none() && !is_whole {
                return Err(Problem::Unreadable(report.metadata.name.clone()));
            }
        }
        results.merge(earlier, |missing| {
            is_whole || self.looked_for(namespace, missing)
        });
        let division = Division::of(&results);
        for (index, part) in division.parts() {
            let (name, earlier) = (parts::name(namespace, index), stored.get(&index));
            match earlier {
                Some(earlier) if earlier.part == part => {
                    progress.unchanged += 1;
                    continue;
                }
                Some(_) => {}
                None => self.store.check_free(namespace, &name)?,
            }
            self.store.write(namespace, &name, &part, earlier)?;
            progress.written += 1;
        }
        for (_, report) in stored.iter().filter(|(index, _)| !division.has(**index)) {
            self.store.remove(namespace, report)?;
            progress.removed += 1;
        }
        Ok(())
    }

    /// Whether the new results are all that there is to say of the namespace.
    fn is_whole(&self, namespace: &str) -> bool {
        let differs = |part: &str, ours: &str| !part.is_empty() && part != ours;
        let mut scopes = self.summary.gaps.iter().map(|gap| &gap.scope);
        self.publisher.is_unfiltered
            && scopes.all(|scope| {
                differs(&scope.cluster, self.cluster) || differs(&scope.namespace, namespace)
            })
    }

    fn looked_for(&self, namespace: &str, missing: &Missing<'_>) -> bool {
        let Missing {
            object,
            rule,
            name,
            was_judged,
        } = *missing;
        let (cluster, (policy, rule)) = (self.cluster, &**rule);
        let question = ResultKey {
            cluster,
            policy,
            rule,
            group: &object.group,
            kind: &object.kind,
            namespace,
            name,
        };
        if was_judged {
            self.covered.ran(&question)
        } else {
            self.covered.includes(&question)
        }
    }
}
