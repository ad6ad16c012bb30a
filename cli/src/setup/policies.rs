//! Which policies run: those that are named, or else the cluster's own, or else the baseline.

use kyverno_engine::{Compat, Document, PolicySet};

use super::background;
use super::comparison;
use super::policy_filter::PolicyFilter;
use crate::cluster::{Installed, Wanted};
use crate::load::{Files, GitAccess, ManifestOptions, PolicyLoader};
use crate::model::coverage::{Coverage, Gap};

/// What a cluster is scanned with when no policy is named and none is installed.
pub const FALLBACK_POLICY: &str = "builtin:baseline";

/// Where a scan's policies and exceptions come from, and which of the policies run.
#[derive(Clone, Default)]
pub struct PolicySources {
    /// Files, folders, URLs and `builtin:` sets. If there are none, the cluster's policies run.
    pub named: Vec<String>,
    /// Files and folders that are meant to hold exceptions.
    pub exceptions: Vec<String>,
    /// Files and folders of policies or other objects, whose exceptions count too.
    pub exceptions_among: Vec<String>,
    pub git: GitAccess,
    /// How the files of the objects to judge are read, by the same reader as the policies.
    pub manifest_options: ManifestOptions,
    /// Whether to run only the policies that Kyverno's background scan runs, and report as it does.
    pub background_only: bool,
    pub filter: PolicyFilter,
    /// The names, or globs, of policies to switch to Enforce.
    pub enforced: Vec<String>,
    /// For a comparison, the policies that would replace these. Both judge every object.
    pub replacement: Option<Box<PolicySources>>,
    /// The release of Kyverno whose verdicts to give, if the user chose one.
    pub compat: Option<Compat>,
}

/// Compiled policies, with what they were compiled from.
pub struct LoadedPolicies {
    pub set: PolicySet,
    /// How many policy exceptions were loaded.
    pub exceptions: usize,
    /// The policies and exceptions as they were written.
    pub documents: Vec<Document>,
}

impl PolicySources {
    /// Makes the reader for a run's files. Use one for the whole run: it remembers standard input
    /// and downloads, which cannot be read twice.
    pub fn files(&self, coverage: &Coverage) -> Files {
        Files::new(coverage)
            .with_git(self.git.clone())
            .with_options(&self.manifest_options)
            .with_compat(self.compat.unwrap_or_default())
    }

    /// Whether the policies that a cluster has installed are to run.
    pub fn uses_installed(&self) -> bool {
        self.named.is_empty()
            || self
                .replacement
                .as_ref()
                .is_some_and(|new| new.uses_installed())
    }

    /// Compiles the named policies and exceptions, and returns the loader for more to be added.
    pub(super) fn load_named(&self, files: &Files, coverage: &Coverage) -> PolicyLoader {
        let mut files = files.clone();
        files.coverage = coverage.clone();
        let mut loader = PolicyLoader::new(&files, self.compat.unwrap_or_default());
        loader.enforce(&self.enforced);
        loader.exceptions(&self.exceptions);
        loader.exceptions_among(&self.exceptions_among);
        loader.policies(&self.named);
        loader
    }

    /// Compiles the named policies, together with what one cluster has `installed`.
    /// What cannot be read or compiled is a gap, and so is ending up with no policy.
    pub fn load(
        &self,
        files: &Files,
        installed: Option<&(Installed, Wanted)>,
        coverage: &Coverage,
    ) -> LoadedPolicies {
        if let Some(new) = &self.replacement {
            let installed = installed.map(|(installed, _)| installed);
            return comparison::load(self, new, files, installed, coverage);
        }
        let mut loader = self.load_named(files, coverage);
        if let Some((installed, wanted)) = installed {
            load_installed(installed, *wanted, &mut loader, coverage);
        }
        let loaded = loader.policy_count();
        let exceptions = loader.exception_count();
        let (mut builder, documents) = loader.finish_with_sources();
        let unfiltered = self.filter.retain(&mut builder);
        self.filter.report(&unfiltered, coverage);
        if self.background_only {
            background::keep_scanned_policies(&mut builder, coverage);
        }
        let set = builder.build();
        if set.rules().is_empty() && coverage.is_complete() {
            coverage.gap(if loaded > 0 && self.background_only {
                Gap::new(
                    "every policy turns background scanning off",
                    "leave out --background",
                )
            } else {
                Gap::new(
                    "no policy was loaded",
                    format!("name a file or a folder that has one, or {FALLBACK_POLICY}"),
                )
            });
        }
        LoadedPolicies {
            set,
            exceptions,
            documents,
        }
    }
}

/// Adds what a cluster has installed. If its policies were wanted and none is Kyverno's, adds the
/// fallback: vendors install Kubernetes' admission policies, which say nothing of workloads.
fn load_installed(
    installed: &Installed,
    wanted: Wanted,
    loader: &mut PolicyLoader,
    coverage: &Coverage,
) {
    for document in &installed.documents {
        loader.installed(document.value());
    }
    if wanted != Wanted::Everything {
        return;
    }
    let has_policies = installed
        .documents
        .iter()
        .any(|found| found.value().str_at(&["kind"]).ends_with("Policy"));
    if has_policies {
        coverage.notice(format!(
            "using the policies installed in the cluster: {}",
            loader.policy_count()
        ));
    }
    if installed.has_kyverno_policies() || !installed.gaps.is_empty() {
        return;
    }
    coverage.notice(if has_policies {
        format!("the cluster has no Kyverno policies installed: using {FALLBACK_POLICY} too")
    } else {
        format!("the cluster has no policies installed: using {FALLBACK_POLICY}")
    });
    loader.policies(&[FALLBACK_POLICY.into()]);
}
