//! Bringing one cluster's reports up to date, several namespaces at a time.
//!
//! Wherever there is a namespace, `None` stands for the cluster-scoped objects and their reports.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use http::StatusCode;

use super::Publisher;
use super::error::PublishError;
use super::inventory::Inventory;
use super::last_scan::LastScan;
use super::parts::{self, Division};
use super::progress::Progress;
use super::records::Records;
use super::results::{Missing, Results};
use super::store::{Store, StoredReports};
use crate::base::parallel::map_in_parallel;
use crate::model::checked::{CheckedScope, ResultKey};
use crate::model::coverage::{Coverage, Gap};
use crate::model::summary::Summary;

/// How often a namespace is tried while someone else keeps changing its reports.
const ATTEMPTS: usize = 3;
/// The most namespaces that are published, and so held in memory, at once.
const THREAD_LIMIT: usize = 64;

/// The work of publishing one scan to one cluster.
pub struct Update<'a> {
    pub publisher: &'a Publisher,
    /// The name that the cluster's results carry.
    pub cluster: &'a str,
    pub store: Store<'a>,
    pub summary: &'a Summary<'a>,
    pub checked: &'a CheckedScope<'a>,
    pub records: &'a Records,
    pub progress: &'a Progress,
}

impl Update<'_> {
    /// Publishes every namespace, and then the time of the scan. Returns what went wrong: an error
    /// in one namespace does not keep the others from being published.
    pub fn run(&self, coverage: &Coverage) -> Vec<PublishError> {
        let mut errors = Vec::new();
        let inventory = self.inventory(coverage).unwrap_or_else(|error| {
            errors.push(error);
            None
        });
        let namespaces = self.namespaces(inventory.as_ref());
        self.progress.current().namespaces = namespaces.len();
        errors.extend(self.publish_all(&namespaces, inventory.as_ref()));
        if self.progress.is_interrupted() {
            return errors;
        }
        let gaps = self.gaps().map(ToString::to_string);
        let last_scan = LastScan {
            publisher: self.publisher,
            gaps: gaps.chain(errors.iter().map(ToString::to_string)).collect(),
        };
        errors.extend(last_scan.write(&self.store, &namespaces, coverage).err());
        errors
    }

    /// Reads the reports of all namespaces at once. Returns `None` for a scan that names its
    /// namespaces, since it may have no rights in others.
    fn inventory(&self, coverage: &Coverage) -> Result<Option<Inventory>, PublishError> {
        let scope = &self.publisher.namespaces;
        if scope.named_namespaces().is_some() {
            return Ok(None);
        }
        Inventory::read(&self.store, |name| scope.includes_namespace(name), coverage).map(Some)
    }

    /// Returns the namespaces that have new results, and those of the scan that may hold stale ones.
    fn namespaces(&self, inventory: Option<&Inventory>) -> Vec<Option<String>> {
        let scope = &self.publisher.namespaces;
        let mut names = scope.named_namespaces().unwrap_or_default();
        names.retain(|name| scope.includes_namespace(name));
        names.extend(
            inventory
                .into_iter()
                .flat_map(Inventory::namespaces)
                .cloned(),
        );
        let mut all: BTreeSet<_> = names.into_iter().map(Some).collect();
        all.extend(self.records.namespaces(self.cluster));
        if scope.includes_cluster_scoped() {
            all.insert(None);
        }
        all.into_iter().collect()
    }

    /// Publishes as many namespaces at once as there may be requests in flight. Returns the errors
    /// in the order of their namespaces.
    fn publish_all(
        &self,
        namespaces: &[Option<String>],
        inventory: Option<&Inventory>,
    ) -> Vec<PublishError> {
        let threads = self
            .publisher
            .concurrency
            .min(THREAD_LIMIT)
            .min(namespaces.len());
        let next = AtomicUsize::new(0);
        let errors_by_thread = map_in_parallel(&vec![(); threads], |()| {
            let mut errors = Vec::new();
            while !self.progress.is_interrupted()
                && let Some(namespace) = namespaces.get(next.fetch_add(1, Ordering::Relaxed))
            {
                match self.publish(namespace.as_deref(), inventory) {
                    Ok(()) => self.progress.current().namespaces_done += 1,
                    Err(error) => errors.push((namespace, error)),
                }
            }
            errors
        });
        let mut errors: Vec<_> = errors_by_thread.into_iter().flatten().collect();
        errors.sort_by_key(|(namespace, _)| *namespace);
        errors.into_iter().map(|(_, error)| error).collect()
    }

    /// Publishes one namespace, and starts again if a report of it changes meanwhile.
    fn publish(
        &self,
        namespace: Option<&str>,
        mut inventory: Option<&Inventory>,
    ) -> Result<(), PublishError> {
        for _ in 0..ATTEMPTS {
            match self.try_publish(namespace, inventory) {
                // The inventory is out of date, so the next attempt asks the server.
                Err(error) if error.status() == Some(StatusCode::CONFLICT) => inventory = None,
                Err(error) if error.is_namespace_gone() => return Ok(()),
                outcome => return outcome,
            }
        }
        Err(PublishError::Contended(parts::name(namespace, 0)))
    }

    /// Writes the reports of one namespace that differ, and removes those that are left over.
    fn try_publish(
        &self,
        namespace: Option<&str>,
        inventory: Option<&Inventory>,
    ) -> Result<(), PublishError> {
        let stored = match inventory.zip(namespace) {
            Some((inventory, namespace)) => inventory.reports(namespace)?,
            None => self.store.read(namespace)?,
        };
        let results = self.merged_results(namespace, &stored)?;
        let is_complete = self.is_complete(namespace);
        let division = Division::of(&results);
        for (index, part) in division.parts() {
            let name = parts::name(namespace, index);
            let earlier = stored.0.get(&index);
            if earlier.is_some_and(|earlier| earlier.says(&part, is_complete)) {
                self.progress.current().unchanged += 1;
                continue;
            }
            if earlier.is_none() && self.is_taken(namespace, &name, inventory)? {
                return Err(PublishError::NameTaken(name));
            }
            self.store
                .write(namespace, &name, &part, is_complete, earlier)?;
            self.progress.current().written += 1;
        }
        for (index, report) in &stored.0 {
            if !division.has(*index) {
                self.store.remove(report)?;
                self.progress.current().removed += 1;
            }
        }
        Ok(())
    }

    /// Returns the scan's results in a namespace, with the `stored` ones that it did not check.
    fn merged_results(
        &self,
        namespace: Option<&str>,
        stored: &StoredReports,
    ) -> Result<Results, PublishError> {
        // A scan that could check nothing marks the reports as incomplete, and removes no result.
        let may_remove = self.summary.is_complete() || self.summary.checked_something();
        let replaces_all =
            may_remove && self.publisher.is_unfiltered && self.is_complete(namespace);
        let mut earlier = Results::default();
        for report in stored.0.values() {
            match report.part().to_results() {
                Some(results) => earlier.add_missing_objects(results),
                None if replaces_all => {}
                None => return Err(PublishError::Damaged(report.metadata.name.clone())),
            }
        }
        let mut results = self.records.results(self.cluster, namespace)?;
        results.merge(earlier, |missing| {
            replaces_all || (may_remove && self.looked_for(namespace, missing))
        });
        results.assign_ids();
        Ok(results)
    }

    /// Whether someone else's report has this name.
    fn is_taken(
        &self,
        namespace: Option<&str>,
        name: &str,
        inventory: Option<&Inventory>,
    ) -> Result<bool, PublishError> {
        if let Some((inventory, namespace)) = inventory.zip(namespace)
            && let Some(is_taken) = inventory.is_taken(&self.store, namespace, name)
        {
            return Ok(is_taken);
        }
        self.store.is_taken(namespace, name)
    }

    /// Returns the gaps that may have kept results of this cluster from us.
    fn gaps(&self) -> impl Iterator<Item = &Gap> {
        let gaps = self.summary.gaps.iter();
        gaps.filter(|gap| gap.scope.reaches_cluster(self.cluster))
    }

    /// Whether everything that was asked for in this namespace was checked.
    fn is_complete(&self, namespace: Option<&str>) -> bool {
        !self
            .gaps()
            .any(|gap| gap.scope.reaches_namespace(namespace))
    }

    /// Whether the scan would have given the missing result again, if it still stood.
    fn looked_for(&self, namespace: Option<&str>, missing: &Missing<'_>) -> bool {
        let key = ResultKey {
            cluster: self.cluster,
            policy: &missing.rule.policy,
            rule: &missing.rule.rule,
            group: &missing.object.group,
            kind: &missing.object.kind,
            namespace: namespace.unwrap_or_default(),
            name: missing.name,
        };
        if missing.was_judged {
            self.checked.ran(&key)
        } else {
            self.checked.includes(&key)
        }
    }
}
