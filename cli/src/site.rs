//! The clusters of a run: none, one or several live ones, or one saved in a snapshot.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use kyverno_engine::Lookup;

use crate::coverage::Coverage;
use crate::error::Result;
use crate::log;
use crate::lookup::live::LiveLookup;
use crate::snapshot::Snapshot;
use crate::source::Batches;
use crate::source::cluster::catalog::Catalog;
use crate::source::cluster::{
    Cluster, ClusterArgs, ConnectionArgs, Installed, Order, Wanted, discovery_gap,
};
use crate::triage::{Owners, ask_cluster};

pub struct Site {
    /// The kubeconfig context, in a scan of several clusters. Otherwise empty.
    pub name: String,
    /// What it is told is put down to this cluster.
    pub coverage: Coverage,
    pub access: Access,
}

pub enum Access {
    /// There are only files.
    None,
    Live(Cluster),
    Saved(Arc<Snapshot>),
}

impl Site {
    pub fn new(access: Access, coverage: &Coverage) -> Self {
        Site {
            name: String::new(),
            coverage: coverage.clone(),
            access,
        }
    }

    /// A site for each chosen context. One whose configuration is unusable is a gap, and is left out.
    pub fn connect(args: &ConnectionArgs, coverage: &Coverage) -> Vec<Self> {
        let clusters = args
            .each_cluster()
            .map_err(|gap| coverage.gap(gap))
            .unwrap_or_default();
        let connect = |(name, args): (String, ConnectionArgs)| {
            let coverage = coverage.of_cluster(&name);
            let cluster = Cluster::connect(&args)
                .map_err(|gap| coverage.gap(gap))
                .ok()?;
            Some(Site {
                name,
                coverage,
                access: Access::Live(cluster),
            })
        };
        clusters.into_iter().filter_map(connect).collect()
    }

    pub fn saved(path: &Path, coverage: &Coverage) -> Result<Self> {
        let snapshot = Snapshot::open(path)?;
        // Not through the coverage, so that the reports are those of the live scan.
        log::notice(&snapshot.describe());
        Ok(Site::new(Access::Saved(snapshot), coverage))
    }

    /// The cluster's own policies when none are `named`, and its exceptions then or on request.
    pub fn installed(&self, named: &[String], args: &ClusterArgs) -> Option<(Installed, Wanted)> {
        let was_asked =
            matches!(&self.access, Access::Saved(snapshot) if snapshot.has_chosen_exceptions());
        let wanted = match named {
            [] => Wanted::Everything,
            _ if was_asked || !args.exception_namespace.is_empty() => Wanted::Exceptions,
            _ => return None,
        };
        let installed = match &self.access {
            Access::None => return None,
            Access::Live(cluster) => cluster.installed(args, wanted, &self.coverage),
            Access::Saved(snapshot) => {
                let installed = snapshot.installed(args, wanted);
                installed
                    .gaps
                    .iter()
                    .for_each(|gap| self.coverage.gap(gap.clone()));
                installed
            }
        };
        Some((installed, wanted))
    }

    pub fn batches(&self, order: Order<'_>) -> Batches {
        match &self.access {
            Access::None => Box::new(std::iter::empty()),
            Access::Live(cluster) => order.place(Arc::new(cluster.clone()), &self.coverage),
            Access::Saved(snapshot) => snapshot.batches(order, &self.coverage),
        }
    }

    pub fn lookup(&self, allow_http: bool) -> Arc<dyn Lookup + Send> {
        match &self.access {
            Access::None => Arc::new(LiveLookup::new(None, allow_http)),
            Access::Live(cluster) => Arc::new(LiveLookup::new(Some(cluster.clone()), allow_http)),
            Access::Saved(snapshot) => snapshot.lookup(),
        }
    }

    /// Where they `are_essential`, a failure to read them is a gap.
    pub fn owners(&self, are_essential: bool) -> Option<Owners> {
        let ask = match &self.access {
            Access::None => return None,
            Access::Live(cluster) => ask_cluster(cluster),
            Access::Saved(snapshot) => snapshot.owners(),
        };
        Some(Owners::of_cluster(ask, are_essential, &self.coverage))
    }

    /// The name and the connection, if the cluster is live.
    pub fn into_live(self) -> Option<(String, Cluster)> {
        let Access::Live(cluster) = self.access else {
            return None;
        };
        Some((self.name, cluster))
    }

    /// The types that the cluster serves. Not to know them is a gap.
    pub fn catalog(&self) -> Option<Arc<Catalog>> {
        match &self.access {
            Access::None => None,
            Access::Live(cluster) => cluster
                .catalog(|_, _| false)
                .map_err(|failure| self.coverage.gap(discovery_gap(&failure)))
                .ok(),
            Access::Saved(snapshot) => Some(Arc::clone(&snapshot.catalog)),
        }
    }
}

/// Does `work` for each of `items` at the same time, so that a slow cluster holds up no other.
pub fn at_once<I: Sync, T: Send>(items: &[I], work: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let work = &work;
    thread::scope(|scope| {
        let spawn = |item| {
            (items.len() > 1).then(|| {
                thread::Builder::new()
                    .spawn_scoped(scope, move || work(item))
                    .ok()
            })?
        };
        let threads: Vec<_> = items.iter().map(spawn).collect();
        let results = threads.into_iter().map(|thread| thread?.join().ok());
        // What no other thread has done is done here.
        results
            .zip(items)
            .map(|(result, item)| result.unwrap_or_else(|| work(item)))
            .collect()
    })
}
