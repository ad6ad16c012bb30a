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

use std::io::{self, Write};
use std::sync::OnceLock;

pub use api::{Api, PublishArgs};
pub use store::VERBS;

use crate::base::error::{Error, Result};
use crate::cluster::access::NamespaceScope;
use crate::cluster::{Cluster, discovery_gap};
use crate::model::checked::CheckedScope;
use crate::model::coverage::Coverage;
use crate::model::finding::Judged;
use crate::model::summary::Summary;
use crate::output::{Renderer, Spool};
use records::Records;
use store::Store;
use update::{Progress, Update};

pub struct Publisher {
    pub flags: PublishArgs,
    /// Each with the name that its results carry.
    pub clusters: Vec<(String, Cluster)>,
    pub reach: NamespaceScope,
    /// Whether nothing but namespaces was left out. Then results of rules that the scan lacks are stale.
    pub is_unfiltered: bool,
    pub started: jiff::Timestamp,
    pub coverage: Coverage,
    pub problems: OnceLock<Vec<String>>,
}

impl Publisher {
    /// How publishing went. It is asked last, so that a failure costs none of the other outputs.
    pub fn outcome(&self) -> Result<()> {
        match self.problems.get().filter(|problems| !problems.is_empty()) {
            Some(problems) => Err(Error::Publish(problems.join("\n"))),
            None => Ok(()),
        }
    }

    fn publish(
        &self,
        name: &str,
        cluster: &Cluster,
        summary: &Summary<'_>,
        records: &Records<'_>,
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
        self.coverage.notice(format!(
            "{group} reports{place}{name}: {written} written, {unchanged} unchanged, {removed} removed"
        ));
        problems
    }
}

impl Renderer for Publisher {
    fn object(&self, judged: &Judged<'_>, body: &mut Vec<u8>) {
        if matches!(judged.origin, crate::model::batch::Origin::Cluster) {
            records::write(
                judged,
                self.flags.publish_passes,
                self.started.as_second(),
                body,
            );
        }
    }

    fn finish(&self, summary: &Summary<'_>, body: &mut Spool, _: &mut dyn Write) -> io::Result<()> {
        let mut problems = Vec::new();
        if summary.interrupted || !(summary.is_complete() || summary.checked_something()) {
            self.coverage
                .notice("nothing was published, because the scan is incomplete");
            return Ok(());
        }
        let records = Records::index(body, summary.rules)?;
        for (name, cluster) in &self.clusters {
            let named = |problem| {
                if name.is_empty() {
                    problem
                } else {
                    format!("{name}: {problem}")
                }
            };
            problems.extend(
                self.publish(name, cluster, summary, &records)
                    .into_iter()
                    .map(named),
            );
        }
        self.problems.get_or_init(|| problems);
        Ok(())
    }
}
