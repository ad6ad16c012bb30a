//! Counts the results that a cluster's policy exceptions excused, so that they cannot silence a
//! scan unnoticed.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::phrases::first_and_count;
use crate::model::coverage::Coverage;
use crate::model::finding::Judged;

/// How many namespaces the notice names.
const NAMESPACES_SHOWN: usize = 20;

/// How many results each combination of exceptions has excused.
#[derive(Clone, Debug, Default)]
pub struct Excused(BTreeMap<Excuse, u64>);

/// The exceptions that applied to one result.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Excuse {
    /// The name that the cluster's results carry.
    cluster: String,
    /// Each as `namespace/name`.
    exceptions: Vec<String>,
}

impl Excused {
    /// Counts the excused results of one object.
    pub fn add(&mut self, judged: &Judged<'_>) {
        for verdict in judged.unmasked.verdicts {
            if verdict.exceptions.is_empty() {
                continue;
            }
            let excuse = Excuse {
                cluster: judged.cluster.to_owned(),
                exceptions: verdict.exceptions.iter().map(|key| (*key).into()).collect(),
            };
            *self.0.entry(excuse).or_default() += 1;
        }
    }

    /// Moves the counts of `part` here.
    pub fn take_from(&mut self, part: &mut Excused) {
        for (excuse, results) in std::mem::take(&mut part.0) {
            *self.0.entry(excuse).or_default() += results;
        }
    }

    /// Gives a notice for each cluster whose exceptions were used, even if they excused nothing.
    pub fn report_to(&self, coverage: &Coverage) {
        for (cluster, installed) in coverage.installed_exceptions() {
            let notice = self.describe(&cluster, &installed);
            coverage.of_cluster(&cluster).notice(notice);
        }
    }

    /// Says what the `installed` exceptions of one cluster excused. Those from files are left out.
    fn describe(&self, cluster: &str, installed: &BTreeSet<String>) -> String {
        let mut total = 0;
        let mut by_namespace = BTreeMap::<&str, u64>::new();
        for (excuse, results) in self.0.iter().filter(|(of, _)| of.cluster == cluster) {
            let own = excuse
                .exceptions
                .iter()
                .filter(|key| installed.contains(*key));
            let namespaces: BTreeSet<_> = own.filter_map(|key| key.split('/').next()).collect();
            if !namespaces.is_empty() {
                total += results;
            }
            for namespace in namespaces {
                *by_namespace.entry(namespace).or_default() += results;
            }
        }
        if total == 0 {
            return "the cluster's policy exceptions excused no result".into();
        }
        let parts = by_namespace
            .iter()
            .map(|(namespace, results)| format!("{results} from namespace {namespace}"));
        let parts = first_and_count(parts, NAMESPACES_SHOWN);
        format!("the cluster's policy exceptions excused {total} result(s): {parts}")
    }
}
