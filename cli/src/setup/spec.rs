//! What a scan is asked to do, once the flags have been interpreted.

use std::path::{Path, PathBuf};

use super::args::ScanArgs;
use super::policies::PolicySources;
use super::policy_filter::PolicyFilter;
use super::stand_ins::StandInSources;
use crate::base::error::{Error, Result};
use crate::cluster::{ClusterScope, ConnectionArgs};
use crate::load::has_manifest_extension;
use crate::model::coverage::{Coverage, Gap};

/// Everything that decides which objects are judged, and by what. It says nothing about output.
#[derive(Clone)]
pub struct ScanSpec {
    pub policies: PolicySources,
    pub cluster: ClusterChoice,
    /// Which of the cluster's objects and exceptions count.
    pub scope: ClusterScope,
    /// Files, folders and URLs of objects. If there are any, they are judged in place of the
    /// cluster's objects, and the cluster only answers lookups.
    pub manifests: Vec<String>,
    /// Files of any JSON, for policies whose evaluation mode is JSON.
    pub json_files: Vec<String>,
    pub stand_ins: StandInSources,
    /// Whether policies may call URLs.
    pub allow_http: bool,
    /// Whether policies may read images from registries.
    pub allow_registries: bool,
}

/// Which cluster a scan reads.
#[derive(Clone)]
pub enum ClusterChoice {
    /// None: there are only files.
    None,
    /// One or several live clusters.
    Live(Box<ConnectionArgs>),
    /// The cluster that was saved in this file.
    Snapshot(PathBuf),
}

impl ScanSpec {
    /// Interprets the flags of a command that judges objects with the `named` policies.
    /// Fails if the flags name no objects, name no policies, or contradict each other.
    pub fn from_flags(
        named: &[String],
        filter: PolicyFilter,
        args: &ScanArgs,
        coverage: &Coverage,
    ) -> Result<Self> {
        let objects = &args.objects;
        let cluster = match &objects.snapshot {
            Some(path) => ClusterChoice::Snapshot(path.clone()),
            None if objects.cluster => {
                ClusterChoice::Live(Box::new(args.cluster.connection.clone()))
            }
            None => ClusterChoice::None,
        };
        let has_cluster = !matches!(cluster, ClusterChoice::None);
        report_unsupported_payloads("HTTP", &objects.http_payload, coverage);
        report_unsupported_payloads("Envoy", &objects.envoy_payload, coverage);
        let file_lists = [
            &objects.resource,
            &objects.json,
            &objects.http_payload,
            &objects.envoy_payload,
        ];
        if !has_cluster && file_lists.iter().all(|files| files.is_empty()) {
            return Err(Error::usage(
                "nothing to check: give --cluster, --resource or --json",
            ));
        }
        if !has_cluster && named.is_empty() {
            return Err(Error::usage(
                "no policy: name a file, a folder or builtin:baseline, or give --cluster to use the cluster's",
            ));
        }
        let (manifests, names): (Vec<String>, Vec<String>) = objects
            .resource
            .iter()
            .cloned()
            .partition(|value| !has_cluster || is_manifest(value));
        if !manifests.is_empty()
            && let Some(name) = names.first()
        {
            return Err(Error::usage(format!(
                "--resource has both manifests and the name {name}: if that is a file or a folder, write ./{name}"
            )));
        }
        let mut spec = ScanSpec {
            policies: args.policy.sources(named, filter, &manifests),
            cluster,
            scope: args.cluster.scope(&names),
            manifests,
            json_files: objects.json.clone(),
            stand_ins: args.stand_ins.clone(),
            allow_http: args.policy.allow_http,
            allow_registries: args.policy.registry,
        };
        if !spec.judges_cluster() && spec.scope.filter.narrows() {
            coverage.notice("namespace, kind and label filters choose a cluster's objects: every manifest is checked");
        }
        if spec.manifests.is_empty() && args.manifests.needs_manifests() {
            coverage.notice("--render, --exclude and --default-namespace are for the files of --resource, and there are none");
        }
        spec.policies.manifest_options = args.manifests.clone();
        Ok(spec)
    }

    /// Whether the objects to judge are a cluster's own, live or saved, and not manifests.
    pub fn judges_cluster(&self) -> bool {
        !matches!(self.cluster, ClusterChoice::None) && self.manifests.is_empty()
    }
}

/// Records a gap for each request that only Kyverno's evaluation `mode` HTTP or Envoy can judge.
pub fn report_unsupported_payloads(mode: &str, paths: &[String], coverage: &Coverage) {
    for path in paths {
        let cause = format!("{path} was not checked: `evaluation.mode: {mode}` is not supported");
        coverage.gap(Gap::new(cause, ""));
    }
}

/// Whether a value of `--resource` is a manifest. With a cluster it could also be an object's name.
fn is_manifest(value: &str) -> bool {
    let path = Path::new(value);
    let is_path_or_url = ["./", "../", "/", "https://", "http://"]
        .iter()
        .any(|start| value.starts_with(start));
    matches!(value, "-" | "." | "..")
        || is_path_or_url
        || (has_manifest_extension(path) && path.is_file())
}
