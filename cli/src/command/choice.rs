//! Which policies run: those that are named, or else the cluster's own, or else the baseline.

use kyverno_engine::{Document, PolicySet, RuleInfo};

use crate::args::PolicyArgs;
use crate::coverage::{Coverage, Gap};
use crate::load::{Files, GitAccess, PolicyLoader, StandInArgs};
use crate::source::cluster::{Installed, Wanted};
use crate::triage::{ChoiceArgs, choose_policies};

pub const FALLBACK_POLICY: &str = "builtin:baseline";

pub struct Choice<'a> {
    pub files: Files,
    named: &'a [String],
    flags: &'a PolicyArgs,
    /// Where `--exceptions-with-resources` looks.
    manifests: &'a [String],
    /// `--policy` and `--severity`, for the commands that have them.
    pub triage: Option<&'a ChoiceArgs>,
}

pub struct Chosen {
    pub policies: PolicySet,
    /// How many policy exceptions were loaded.
    pub exceptions: usize,
    /// The policies and exceptions as they were written.
    pub sources: Vec<Document>,
}

impl<'a> Choice<'a> {
    pub fn new(
        named: &'a [String],
        flags: &'a PolicyArgs,
        manifests: &'a [String],
        coverage: &Coverage,
    ) -> Self {
        let files = Files::new(coverage).with_git(GitAccess {
            branch: flags.git_branch.clone(),
            username: flags.username.clone(),
            password: flags.password.clone(),
        });
        Choice {
            files,
            named,
            flags,
            manifests,
            triage: None,
        }
    }

    /// Compiles the named policies, together with what one cluster has `installed`.
    pub fn load(&self, installed: Option<&(Installed, Wanted)>, coverage: &Coverage) -> Chosen {
        let (flags, mut files) = (self.flags, self.files.clone());
        files.coverage = coverage.clone();
        let mut loader = PolicyLoader::new(&files);
        loader.policies(self.named);
        loader.exceptions(&flags.exception);
        if flags.exceptions_with_resources {
            loader.exceptions_among(self.manifests);
        }
        if let Some((installed, wanted)) = installed {
            load_installed(installed, *wanted, &mut loader, coverage);
        }
        let (loaded, exceptions) = (loader.policy_count(), loader.exception_count());
        let (mut builder, sources) = loader.finish_with_sources();
        if let Some(triage) = self.triage {
            choose_policies(&mut builder, triage, coverage);
        }
        builder.retain(|policy| policy.background || !flags.background);
        let policies = builder.build();
        if policies.rules().is_empty() && coverage.is_complete() {
            coverage.gap(if loaded > 0 && flags.background {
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
        Chosen {
            policies,
            exceptions,
            sources,
        }
    }
}

fn load_installed(
    installed: &Installed,
    wanted: Wanted,
    loader: &mut PolicyLoader,
    coverage: &Coverage,
) {
    installed
        .documents
        .iter()
        .for_each(|document| loader.installed(document.value()));
    let has_policies = installed
        .documents
        .iter()
        .any(|found| found.value().str_at(&["kind"]).ends_with("Policy"));
    if wanted == Wanted::Everything && has_policies {
        coverage.notice(format!(
            "using the policies installed in the cluster: {}",
            loader.policy_count()
        ));
    } else if wanted == Wanted::Everything && installed.gaps.is_empty() {
        coverage.notice(format!(
            "the cluster has no policies installed: using {FALLBACK_POLICY}"
        ));
        loader.policies(&[FALLBACK_POLICY.into()]);
    }
}

/// A rule that needs admission is no reason to list a kind, unless values may stand in for the request.
pub fn rules_to_list_for<'p>(policies: &'p PolicySet, given: &StandInArgs) -> Vec<&'p RuleInfo> {
    let has_request =
        given.userinfo.is_some() || given.values_file.is_some() || !given.set.is_empty();
    policies
        .rules()
        .iter()
        .filter(|rule| has_request || !rule.admission_only)
        .collect()
}
