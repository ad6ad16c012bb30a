//! What a run did not check, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::ResourceType;
use serde::{Deserialize, Serialize};

use super::checked::Listing;
use crate::base::fault::Fault;
use crate::base::fault_log::FaultLog;
use crate::base::log::{self, Level};
use crate::base::program;

/// Something that was asked for and not checked. It makes the scan incomplete.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Gap {
    /// What went wrong, without a full stop.
    pub cause: String,
    /// What to do about it. Empty when the cause says so.
    pub remedy: String,
    /// Lines to show below, such as the offending line of a file.
    pub excerpt: String,
    /// Boxed, because a gap is also the error of many a `Result`.
    pub scope: Box<Scope>,
}

/// Which results a gap may have kept from us. An empty part means all.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Scope {
    pub cluster: String,
    pub kind: String,
    pub namespace: String,
    pub policy: String,
}

impl Scope {
    /// Whether results of this cluster may be missing.
    pub fn reaches_cluster(&self, cluster: &str) -> bool {
        self.cluster.is_empty() || self.cluster == cluster
    }

    /// Whether results in this namespace may be missing. `None` asks about cluster-scoped objects.
    pub fn reaches_namespace(&self, namespace: Option<&str>) -> bool {
        self.namespace.is_empty() || Some(self.namespace.as_str()) == namespace
    }
}

impl Gap {
    /// Makes a gap that may have kept any result from us.
    pub fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Gap {
            cause: cause.into(),
            remedy: program::rename_in_hint(&remedy.into()).into_owned(),
            ..Gap::default()
        }
    }

    /// Adds lines to show below the gap's own.
    pub fn with_excerpt(self, excerpt: impl Into<String>) -> Self {
        Gap {
            excerpt: excerpt.into(),
            ..self
        }
    }

    /// Narrows the gap to objects of one kind, in one namespace, or both.
    pub fn within(mut self, kind: &str, namespace: &str) -> Self {
        self = self.of_kind(kind);
        self.in_namespace(Some(namespace).filter(|name| !name.is_empty()))
    }

    /// Narrows the gap to the objects of one kind.
    pub fn of_kind(mut self, kind: &str) -> Self {
        self.scope.kind = kind.into();
        self
    }

    /// Narrows the gap to the objects in one namespace. `None` leaves it open for all.
    pub fn in_namespace(mut self, namespace: Option<&str>) -> Self {
        self.scope.namespace = namespace.unwrap_or_default().into();
        self
    }

    /// Narrows the gap to the results of one policy.
    pub fn of_policy(mut self, policy: &str) -> Self {
        self.scope.policy = policy.into();
        self
    }
}

impl From<Fault> for Gap {
    fn from(fault: Fault) -> Self {
        Gap::new(fault.message, "").with_excerpt(fault.excerpt)
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.remedy.as_str() {
            "" => formatter.write_str(&self.cause),
            remedy => write!(formatter, "{}; {remedy}", self.cause),
        }
    }
}

/// Collects gaps, notices and counts from every thread. Clones share one collection, in which
/// equal entries count once and the order of arrival does not show.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    state: Arc<Mutex<State>>,
    /// In a scan of several clusters, the one that this clone reports on. Otherwise empty.
    cluster: Arc<str>,
}

#[derive(Debug, Default)]
struct State {
    /// The value says whether the gap has been printed, as it does for a notice.
    gaps: BTreeMap<Gap, bool>,
    notices: BTreeMap<String, bool>,
    /// The faults that will become gaps, and those that will become notices.
    faults: FaultLog,
    warnings: FaultLog,
    scanned: BTreeMap<ResourceType, u64>,
    listings: Vec<Listing>,
    /// The policy exceptions that were taken from each cluster, as `namespace/name`.
    installed_exceptions: BTreeMap<String, BTreeSet<String>>,
}

impl Coverage {
    /// Returns a clone that prefixes its gaps and notices with this cluster's name.
    pub fn of_cluster(&self, name: &str) -> Self {
        Coverage {
            state: Arc::clone(&self.state),
            cluster: name.into(),
        }
    }

    /// Records something that was not checked, which makes the scan incomplete.
    pub fn gap(&self, mut gap: Gap) {
        gap.cause = in_cluster(&self.cluster, gap.cause);
        if !self.cluster.is_empty() {
            gap.scope.cluster = self.cluster.to_string();
        }
        self.state().gaps.entry(gap).or_default();
    }

    /// Records a fault in a file as a gap. Past the first few of one file, they are only counted.
    pub fn fault(&self, mut fault: Fault) {
        match fault.place.take() {
            Some(place) if self.cluster.is_empty() => self.state().faults.add(place, fault),
            _ => self.gap(fault.into()),
        }
    }

    /// Records something doubtful in a file as a notice, in the same way.
    pub fn warning(&self, mut warning: Fault) {
        match warning.place.take() {
            Some(place) if self.cluster.is_empty() => self.state().warnings.add(place, warning),
            _ => self.notice(warning.message),
        }
    }

    /// Records a line for standard error that leaves the exit status alone.
    pub fn notice(&self, text: impl Into<String>) {
        self.state()
            .notices
            .entry(in_cluster(&self.cluster, text.into()))
            .or_default();
    }

    /// Records that the scan uses one of this cluster's own policy exceptions.
    pub fn uses_exception(&self, namespace: &str, name: &str) {
        let mut state = self.state();
        let of_cluster = state.installed_exceptions.entry(self.cluster.to_string());
        of_cluster
            .or_default()
            .insert(format!("{namespace}/{name}"));
    }

    /// Returns the exceptions that were taken from each cluster, as `namespace/name`.
    pub fn installed_exceptions(&self) -> BTreeMap<String, BTreeSet<String>> {
        self.state().installed_exceptions.clone()
    }

    /// Counts judged objects. A source calls it with 0 for each type that it lists, so that a type
    /// without objects shows too.
    pub fn scanned(&self, resource_type: &ResourceType, objects: u64) {
        *self
            .state()
            .scanned
            .entry(resource_type.clone())
            .or_default() += objects;
    }

    /// Records a list that a source set out to read. An earlier result counts as gone only if such
    /// a list would have held its object.
    pub fn listed(&self, listing: Listing) {
        self.state().listings.push(Listing {
            cluster: self.cluster.to_string(),
            ..listing
        });
    }

    pub fn listings(&self) -> Vec<Listing> {
        self.state().listings.clone()
    }

    /// Whether no gap has been recorded so far.
    pub fn is_complete(&self) -> bool {
        let state = self.state();
        state.gaps.is_empty() && state.faults.is_empty()
    }

    pub fn gaps(&self) -> Vec<Gap> {
        self.summed_up().gaps.keys().cloned().collect()
    }

    pub fn notices(&self) -> Vec<String> {
        self.summed_up().notices.keys().cloned().collect()
    }

    /// How many objects of each type were judged.
    pub fn kinds(&self) -> BTreeMap<ResourceType, u64> {
        self.state().scanned.clone()
    }

    /// Prints the notices that have come since the last call.
    pub fn print_notices(&self) {
        for (notice, printed) in self
            .summed_up()
            .notices
            .iter_mut()
            .filter(|(_, printed)| !**printed)
        {
            log::notice(notice);
            *printed = true;
        }
    }

    /// Prints the notices and gaps that have come since the last call.
    pub fn print_new(&self) {
        self.print_notices();
        for (gap, printed) in self
            .summed_up()
            .gaps
            .iter_mut()
            .filter(|(_, printed)| !**printed)
        {
            log::write(Level::Incomplete, &gap.to_string(), &gap.excerpt);
            *printed = true;
        }
    }

    /// Returns the state, after turning the faults that have come so far into gaps and notices.
    fn summed_up(&self) -> MutexGuard<'_, State> {
        let mut state = self.state();
        for fault in state.faults.take("faults") {
            state.gaps.entry(fault.into()).or_default();
        }
        for warning in state.warnings.take("warnings") {
            state.notices.entry(warning.message).or_default();
        }
        state
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Prefixes `text` with the name of its cluster, unless that is empty.
pub fn in_cluster(cluster: &str, text: String) -> String {
    if cluster.is_empty() {
        text
    } else {
        format!("cluster {cluster}: {text}")
    }
}
