//! The clusters of a run: none, one or several live ones, or one saved in a snapshot.

use std::sync::Arc;

use kyverno_engine::{Compat, Lookup};

use super::installed_kyverno;
use super::policies::PolicySources;
use super::spec::{ClusterChoice, ScanSpec};
use crate::base::error::Result;
use crate::base::log;
use crate::cluster::api::failure::Failure;
use crate::cluster::catalog::Catalog;
use crate::cluster::kyverno::{InstalledKyverno, KyvernoController};
use crate::cluster::{Cluster, ConnectionArgs, Installed, ObjectQuery, Wanted, discovery_gap};
use crate::lookup::live::LiveLookup;
use crate::lookup::owners::{Owners, cluster_owner_lookup};
use crate::model::batch::Batches;
use crate::model::coverage::Coverage;
use crate::snapshot::Snapshot;

/// One cluster of a run. It answers the same questions whether it is live, saved or absent.
pub struct ClusterSource {
    /// The kubeconfig context, in a scan of several clusters. Otherwise empty.
    pub name: String,
    /// Gaps and notices reported here are prefixed with this cluster's name.
    pub coverage: Coverage,
    pub access: Access,
}

/// How a cluster is read.
pub enum Access {
    /// There is no cluster, only files.
    None,
    Live(Cluster),
    Saved(Arc<Snapshot>),
}

impl ClusterSource {
    /// Makes the only cluster of a run, which needs no name.
    pub fn only(access: Access, coverage: &Coverage) -> Self {
        ClusterSource {
            name: String::new(),
            coverage: coverage.clone(),
            access,
        }
    }

    /// Opens the chosen clusters. A live one whose configuration is unusable is a gap, and is left
    /// out. A snapshot that cannot be read is an error.
    pub fn open(choice: &ClusterChoice, coverage: &Coverage) -> Result<Vec<Self>> {
        Ok(match choice {
            ClusterChoice::None => vec![Self::only(Access::None, coverage)],
            ClusterChoice::Live(connection) => Self::connect(connection, coverage),
            ClusterChoice::Snapshot(path) => {
                let snapshot = Snapshot::open(path)?;
                // Logged directly, so that the reports list the same notices as the live scan's.
                log::notice(&snapshot.describe());
                vec![Self::only(Access::Saved(snapshot), coverage)]
            }
        })
    }

    fn connect(connection: &ConnectionArgs, coverage: &Coverage) -> Vec<Self> {
        let contexts = connection
            .each_cluster()
            .map_err(|gap| coverage.gap(gap))
            .unwrap_or_default();
        let mut sources = Vec::new();
        for (name, connection) in contexts {
            let coverage = coverage.of_cluster(&name);
            match Cluster::connect(&connection, &coverage) {
                Ok(cluster) => sources.push(ClusterSource {
                    name,
                    coverage,
                    access: Access::Live(cluster),
                }),
                Err(gap) => coverage.gap(gap),
            }
        }
        sources
    }

    /// Returns where the policies come from for this cluster: as `spec` says, and with the verdicts
    /// of the installed Kyverno unless the user chose a release.
    pub fn policy_sources(&self, spec: &ScanSpec) -> PolicySources {
        let mut sources = spec.policies.clone();
        if sources.compat.is_none() {
            sources.compat = self.installed_compat();
        }
        if let Some(replacement) = &mut sources.replacement {
            replacement.compat = replacement.compat.or(sources.compat);
        }
        sources
    }

    /// Returns the release to follow, with a notice. Not being able to tell is never a gap.
    fn installed_compat(&self) -> Option<Compat> {
        if let Access::Saved(snapshot) = &self.access
            && let Some(compat) = snapshot.chosen_compat()
        {
            self.coverage.notice(format!(
                "the snapshot was taken with --compat {compat}: giving those verdicts"
            ));
            return Some(compat);
        }
        match self.kyverno_controller() {
            Ok(kyverno) => installed_kyverno::follow_version(&kyverno?, &self.coverage),
            Err(failure) => {
                let catalog = self.live()?.catalog(|_, _| false).ok()?;
                if catalog.serves_kyverno() {
                    installed_kyverno::note_unreadable(&failure, &self.coverage);
                }
                None
            }
        }
    }

    /// Returns the Kyverno that runs in this cluster, if there is one and it can be read.
    pub fn kyverno(&self) -> Option<InstalledKyverno> {
        match &self.access {
            Access::None => None,
            Access::Live(cluster) => cluster.kyverno(),
            Access::Saved(snapshot) => snapshot.kyverno().cloned(),
        }
    }

    /// Returns the part of [`kyverno`](Self::kyverno) that a scan needs, which arrives with discovery.
    fn kyverno_controller(&self) -> Result<Option<KyvernoController>, Failure> {
        match &self.access {
            Access::Live(cluster) => cluster.kyverno_controller(),
            _ => Ok(self.kyverno().map(|kyverno| kyverno.controller)),
        }
    }

    /// Reads the cluster's own policies and exceptions if `spec` names no policy, or only its
    /// exceptions if `spec` asks for those. Returns `None` if neither is wanted.
    pub fn installed(&self, spec: &ScanSpec) -> Option<(Installed, Wanted)> {
        self.installed_and_saved(spec, |_, _| {})
    }

    /// Like [`installed`](Self::installed), and shows `save` the documents before the exceptions
    /// that Kyverno ignores are dropped: a later scan may ask for those.
    pub fn installed_and_saved(
        &self,
        spec: &ScanSpec,
        save: impl FnOnce(&Installed, Wanted),
    ) -> Option<(Installed, Wanted)> {
        let saved_with_exceptions =
            matches!(&self.access, Access::Saved(snapshot) if snapshot.has_chosen_exceptions());
        let has_chosen = saved_with_exceptions || !spec.scope.exception_namespace.is_empty();
        let wanted = if spec.policies.uses_installed() {
            Wanted::Everything
        } else if has_chosen {
            Wanted::Exceptions
        } else {
            return None;
        };
        // This comes first, so that it is read while discovery runs.
        let kyverno = if has_chosen {
            None
        } else {
            self.kyverno_controller().unwrap_or_default()
        };
        let mut installed = match &self.access {
            Access::None => return None,
            Access::Live(cluster) => cluster.installed(&spec.scope, wanted, &self.coverage),
            Access::Saved(snapshot) => {
                let installed = snapshot.installed(&spec.scope, wanted);
                for gap in &installed.gaps {
                    self.coverage.gap(gap.clone());
                }
                installed
            }
        };
        save(&installed, wanted);
        if let Some(kyverno) = &kyverno {
            installed_kyverno::drop_ignored_exceptions(&mut installed, kyverno, &self.coverage);
        }
        installed.record_exceptions(&self.coverage);
        Some((installed, wanted))
    }

    /// Starts to read the objects that `query` asks for.
    pub fn batches(&self, query: ObjectQuery<'_>) -> Batches {
        match &self.access {
            Access::None => Box::new(std::iter::empty()),
            Access::Live(cluster) => query.fetch(Arc::new(cluster.clone()), &self.coverage),
            Access::Saved(snapshot) => snapshot.batches(query, &self.coverage),
        }
    }

    /// Returns what answers the policies' lookups from this cluster.
    pub fn lookup(&self, spec: &ScanSpec) -> Arc<dyn Lookup + Send> {
        if let Access::Saved(snapshot) = &self.access {
            return snapshot.lookup();
        }
        let live = LiveLookup::new(self.live().cloned(), spec.allow_http);
        Arc::new(live.with_registries(spec.allow_registries))
    }

    /// Returns what finds the top owners of this cluster's objects. If they `are_essential`, a
    /// failure to read them is a gap, and otherwise a notice.
    pub fn owners(&self, are_essential: bool) -> Option<Owners> {
        let lookup = match &self.access {
            Access::None => return None,
            Access::Live(cluster) => cluster_owner_lookup(cluster),
            Access::Saved(snapshot) => snapshot.owners(),
        };
        Some(Owners::of_cluster(lookup, are_essential, &self.coverage))
    }

    /// Returns the connection, if the cluster is live.
    pub fn live(&self) -> Option<&Cluster> {
        match &self.access {
            Access::Live(cluster) => Some(cluster),
            Access::None | Access::Saved(_) => None,
        }
    }

    /// Returns the types that the cluster serves. Returns `None` if there is no cluster, or, after
    /// recording a gap, if discovery fails.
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
