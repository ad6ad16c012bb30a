//! The reports of all namespaces, read with one list, so that each namespace costs only its writes.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use super::error::PublishError;
use super::store::{Store, StoredReports};
use crate::model::coverage::Coverage;
use crate::output::Spool;

/// Our namespaced reports as they were when publishing began. They wait in a spool, since a
/// cluster's reports may not fit in memory.
pub struct Inventory {
    spool: Spool,
    /// Where in the spool each report of each namespace is.
    ranges: BTreeMap<String, Vec<Range<u64>>>,
    /// What [`Store::names_taken`] found, or `None` if it failed. It is asked only once a report is
    /// to be created, since others may have a report for every object.
    taken: OnceLock<Option<BTreeSet<(String, String)>>>,
}

impl Inventory {
    /// Lists our reports, and keeps those whose namespace `is_wanted`.
    pub fn read(
        store: &Store<'_>,
        is_wanted: impl Fn(&str) -> bool,
        coverage: &Coverage,
    ) -> Result<Self, PublishError> {
        let mut spool = Spool::new(coverage);
        let mut ranges = BTreeMap::<String, Vec<Range<u64>>>::new();
        let mut held = Ok(());
        store.each_namespaced(|report| {
            if let Some(namespace) = &report.metadata.namespace
                && is_wanted(namespace)
                && held.is_ok()
            {
                let start = spool.end();
                held = spool.hold(&serde_json::to_vec(&report).unwrap_or_default());
                ranges
                    .entry(namespace.clone())
                    .or_default()
                    .push(start..spool.end());
            }
        })?;
        held?;
        Ok(Inventory {
            spool,
            ranges,
            taken: OnceLock::new(),
        })
    }

    /// Returns the namespaces that hold reports of ours.
    pub fn namespaces(&self) -> impl Iterator<Item = &String> {
        self.ranges.keys()
    }

    /// Reads back the reports of one namespace.
    pub fn reports(&self, namespace: &str) -> io::Result<StoredReports> {
        let mut reports = StoredReports::default();
        for range in self.ranges.get(namespace).into_iter().flatten() {
            reports.add(serde_json::from_slice(&self.spool.read(range.clone())?)?);
        }
        Ok(reports)
    }

    /// Says whether someone else's report has this name, or `None` if those could not be listed.
    pub fn is_taken(&self, store: &Store<'_>, namespace: &str, name: &str) -> Option<bool> {
        let taken = self
            .taken
            .get_or_init(|| store.names_taken().ok())
            .as_ref()?;
        Some(taken.contains(&(namespace.into(), name.into())))
    }
}
