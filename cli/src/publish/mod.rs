//! `--publish`: keeps a scan's results in the cluster, as a report for each namespace.
//!
//! The [`Publisher`] has [`records`] set aside during the scan. Afterwards an [`update`] takes each
//! namespace in turn: it gets our reports from the [`inventory`] or the [`store`], merges their
//! [`results`] with the new ones, divides these into [`parts`], and writes the parts that differ.
//! Last it writes the time of the scan, in [`last_scan`].

mod api;
mod error;
mod inventory;
mod last_scan;
mod ledger;
mod parts;
mod progress;
mod records;
mod results;
mod store;
mod update;

use std::sync::Arc;

pub use api::{Api, PublishArgs};
pub use store::VERBS;

use crate::base::destination::Destination;
use crate::base::error::{Error, Result};
use crate::base::phrases::first_and_rest;
use crate::cluster::access::NamespaceScope;
use crate::cluster::{Cluster, FilterArgs, Shard, discovery_gap};
use crate::model::checked::CheckedScope;
use crate::model::coverage::Coverage;
use crate::model::summary::Summary;
use crate::output::{Output, Spool};
use error::PublishError;
use progress::{ClusterProgress, Progress};
use records::{RecordWriter, Records};
use store::Store;
use update::Update;

/// How many errors of one cluster are shown before the rest are counted.
const ERRORS_SHOWN: usize = 5;
const NOTHING_PUBLISHED: &str = "nothing was published, because the scan is incomplete";

/// Publishes the results of one scan to the clusters that it read.
pub struct Publisher {
    pub flags: PublishArgs,
    /// The clusters, each with the name that its results carry.
    pub clusters: Vec<(String, Cluster)>,
    /// The namespaces that the scan enters.
    pub namespaces: NamespaceScope,
    pub shard: Option<Shard>,
    /// See [`is_cluster_wide`].
    pub is_cluster_wide: bool,
    /// Whether the scan is filtered by nothing but namespace. If so, published results of rules
    /// that it lacks are stale.
    pub is_unfiltered: bool,
    /// How many requests may be in flight at once.
    pub concurrency: usize,
    /// When the scan began, which is the time of each new result.
    pub started: jiff::Timestamp,
}

/// Whether a scan, or any other shard of it, reads cluster-scoped objects. Such a scan writes
/// cluster-scoped reports.
pub fn is_cluster_wide(filter: &FilterArgs) -> bool {
    let mut all_shards = filter.clone();
    all_shards.shard = None;
    NamespaceScope::of(&all_shards).includes_cluster_scoped()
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
        recorded: Spool,
        summary: &Summary<'_>,
        coverage: &Coverage,
    ) -> Result<()> {
        if summary.interrupted || self.clusters.is_empty() {
            coverage.notice(NOTHING_PUBLISHED);
            return Ok(());
        }
        let progress = Progress::default();
        let mut lines =
            progress.watch_for_signals(|| match Records::index(recorded, summary.rules) {
                Ok(records) => self.publish_to_each(&records, summary, &progress, coverage),
                Err(error) => vec![PublishError::ReadBack(error).to_string()],
            });
        if progress.is_interrupted() {
            lines.insert(0, "interrupted".into());
        }
        if lines.is_empty() {
            Ok(())
        } else {
            Err(Error::Publish(lines.join("\n")))
        }
    }

    /// Publishes to one cluster after another. Returns a line for each thing that went wrong.
    fn publish_to_each(
        &self,
        records: &Records,
        summary: &Summary<'_>,
        progress: &Progress,
        coverage: &Coverage,
    ) -> Vec<String> {
        let checked = CheckedScope::new(summary);
        let mut lines = Vec::new();
        for (name, cluster) in &self.clusters {
            if progress.is_interrupted() {
                break;
            }
            *progress.current() = ClusterProgress {
                name: name.clone(),
                ..ClusterProgress::default()
            };
            let errors = match self.api(cluster) {
                Ok(api) => {
                    let update = Update {
                        publisher: self,
                        cluster: name,
                        store: Store { cluster, api },
                        summary,
                        checked: &checked,
                        records,
                        progress,
                    };
                    let errors = update.run(coverage);
                    coverage.notice(describe(api, &progress.current()));
                    first_and_rest(errors.iter().map(ToString::to_string), ERRORS_SHOWN)
                }
                // The scan's own gap already says what is wrong with the cluster.
                Err(_) if !summary.is_complete() && !summary.checked_something() => {
                    coverage.notice(NOTHING_PUBLISHED);
                    Vec::new()
                }
                Err(cause) => vec![cause],
            };
            let prefix = if name.is_empty() {
                String::new()
            } else {
                format!("{name}: ")
            };
            lines.extend(errors.iter().map(|error| format!("{prefix}{error}")));
        }
        lines
    }

    /// Chooses the API to publish with, or says why there is none.
    fn api(&self, cluster: &Cluster) -> Result<Api, String> {
        let catalog = cluster
            .catalog(|_, _| false)
            .map_err(|failure| discovery_gap(&failure).to_string())?;
        Api::served(self.flags.publish.flatten(), &catalog)
    }
}

/// Words the notice that says what was done in one cluster.
fn describe(api: Api, done: &ClusterProgress) -> String {
    let group = api.report_type(true).group;
    match done.name.as_str() {
        "" => format!("{group} reports: {done}"),
        name => format!("{group} reports in {name}: {done}"),
    }
}
