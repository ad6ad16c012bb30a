//! `--publish`: keeps a scan's results in the cluster, as a report for each namespace.
//!
//! The [`Publisher`] sets [`records`] aside during the scan. Then, one namespace at a time, it reads our
//! reports from the [`store`], merges their [`results`] with the new ones, divides these into
//! [`parts`], and writes the parts that differ.

mod api;
mod ledger;
mod parts;
mod records;
mod results;
mod store;
mod update;

use std::sync::Arc;

pub use api::{Api, PublishArgs};
pub use store::VERBS;

use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::cluster::access::NamespaceScope;
use crate::cluster::{Cluster, discovery_gap};
use crate::model::checked::CheckedScope;
use crate::model::coverage::Coverage;
use crate::model::summary::Summary;
use crate::output::{Output, Spool};
use records::{RecordWriter, Records};
use store::Store;
use update::{Progress, Update};

/// Publishes the results of one scan to the clusters that it read.
pub struct Publisher {
    pub flags: PublishArgs,
    /// The clusters, each with the name that its results carry.
    pub clusters: Vec<(String, Cluster)>,
    /// The namespaces that the scan enters.
    pub namespaces: NamespaceScope,
    /// Whether the scan is filtered by nothing but namespace. If so, published results of rules
    /// that it lacks are stale.
    pub is_unfiltered: bool,
    /// When the scan began, which is the time of each new result.
    pub started: jiff::Timestamp,
}

impl Publisher {
    /// Returns an output that sets the scan's results aside. Hand its body to
    /// [`publish`](Self::publish) in place of finishing it.
    pub fn recording(&self, coverage: &Coverage) -> Result<Output> {
        let writer = RecordWriter {
            list_passes: self.flags.publish_passes,
            seconds: self.started.as_second(),
        };
        Output::open(Arc::new(writer), Destination::Log, coverage)
    }

    /// Brings the reports of each cluster up to date with the `recorded` results.
    pub fn publish(
        &self,
        mut recorded: Spool,
        summary: &Summary<'_>,
        coverage: &Coverage,
    ) -> Result<()> {
        if summary.interrupted || !(summary.is_complete() || summary.checked_something()) {
            coverage.notice("nothing was published, because the scan is incomplete");
            return Ok(());
        }
        let records =
            Records::index(&mut recorded, summary.rules).map_err(|source| Error::Read {
                name: "a temporary file".into(),
                source,
            })?;
        let mut problems = Vec::new();
        for (name, cluster) in &self.clusters {
            for problem in self.publish_to(name, cluster, summary, &records, coverage) {
                problems.push(match name.as_str() {
                    "" => problem,
                    name => format!("{name}: {problem}"),
                });
            }
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(Error::Publish(problems.join("\n")))
        }
    }

    fn publish_to(
        &self,
        name: &str,
        cluster: &Cluster,
        summary: &Summary<'_>,
        records: &Records<'_>,
        coverage: &Coverage,
    ) -> Vec<String> {
        let catalog = cluster
            .catalog(|_, _| false)
            .map_err(|failure| discovery_gap(&failure).to_string());
        let api =
            match catalog.and_then(|catalog| Api::served(self.flags.publish.flatten(), &catalog)) {
                Ok(api) => api,
                Err(problem) => return vec![problem],
            };
        let (store, covered) = (Store { cluster, api }, CheckedScope::new(summary));
        let update = Update {
            publisher: self,
            cluster: name,
            store,
            summary,
            covered,
            records,
        };
        let Progress {
            written,
            unchanged,
            removed,
            problems,
        } = update.run();
        let (group, place) = (
            api.report_type(true).group,
            if name.is_empty() { "" } else { " in " },
        );
        coverage.notice(format!(
            "{group} reports{place}{name}: {written} written, {unchanged} unchanged, {removed} removed"
        ));
        problems
    }
}
