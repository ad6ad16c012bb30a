//! The test manifest, `kyverno-test.yaml`.

use std::path::{Path, PathBuf};

use kyverno_engine::{Outcome, yaml};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::canned::{self, CallResponse, ContextEntry};
use super::checks::Check;
use crate::base::fault::Fault;
use crate::load::{Entry, Files, Manifest, Values, typed};

/// One document of a test file. Once it is read, its paths are relative to the working folder,
/// except those of JSON payloads and of global context.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Suite {
    /// What messages call the test file.
    #[serde(skip)]
    pub file: String,
    /// The folder of the test file.
    #[serde(skip)]
    pub folder: PathBuf,
    #[serde(rename = "name")]
    _name: IgnoredAny,
    pub policies: Vec<String>,
    pub exceptions: Vec<String>,
    pub resources: Vec<String>,
    /// The paths as they are written, since results name payloads by them.
    pub json_payloads: Vec<String>,
    /// The older form of `json_payloads`, which counts only if that is empty.
    json_payload: Option<String>,
    pub http_payloads: Vec<String>,
    pub envoy_payloads: Vec<String>,
    pub target_resources: Vec<String>,
    pub param_resources: Vec<String>,
    pub cluster_resources: Vec<String>,
    pub context: Option<String>,
    pub variables: Option<String>,
    pub values: Option<Values>,
    pub userinfo: Option<String>,
    pub api_call_responses: Vec<CallResponse>,
    pub global_context_entries: Vec<ContextEntry>,
    pub results: Vec<Expected>,
    pub checks: Vec<Check>,
}

/// One entry of `results`: what a policy is expected to say of some resources.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Expected {
    pub policy: String,
    pub rule: String,
    pub kind: String,
    pub resources: Vec<String>,
    pub resource_specs: Vec<ResourceSpec>,
    #[serde(alias = "status")]
    pub result: Option<Wanted>,
    /// The operation to judge the resources under. It outranks the values file.
    pub operation: Option<Operation>,
    #[serde(alias = "patchedResource")]
    pub patched_resources: Option<String>,
    pub generated_resources: Vec<String>,
    pub clone_source_resource: Option<String>,
    /// Whether an object that `patched_resources` lacks fails the test.
    pub fail_on_missing_resources: bool,
    is_validating_policy: bool,
    is_mutating_policy: bool,
    is_generating_policy: bool,
    is_deleting_policy: bool,
    is_image_validating_policy: bool,
    is_validating_admission_policy: bool,
    is_mutating_admission_policy: bool,
    // Older forms, which `modernize` moves into the fields above.
    generated_resource: Option<String>,
    resource: Option<String>,
    namespace: String,
}

/// A resource, named in full.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ResourceSpec {
    pub group: String,
    pub version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    #[serde(rename = "subresource")]
    _subresource: IgnoredAny,
}

/// The outcomes that a test can expect.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wanted {
    Pass,
    Fail,
    Warn,
    Error,
    Skip,
}

impl From<Wanted> for Outcome {
    fn from(wanted: Wanted) -> Self {
        match wanted {
            Wanted::Pass => Outcome::Pass,
            Wanted::Fail => Outcome::Fail,
            Wanted::Warn => Outcome::Warn,
            Wanted::Error => Outcome::Error,
            Wanted::Skip => Outcome::Skip,
        }
    }
}

/// The admission operations that a result can name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operation {
    Create,
    Update,
    Delete,
}

impl Operation {
    /// The value of `request.operation`.
    pub fn name(self) -> &'static str {
        match self {
            Operation::Create => "CREATE",
            Operation::Update => "UPDATE",
            Operation::Delete => "DELETE",
        }
    }
}

impl Suite {
    /// Reads the suites of a test file. A faulty one is a gap. An empty file gives an empty suite.
    pub fn read_all(files: &Files, entry: &Entry) -> Vec<Suite> {
        let Some(text) = files.text(entry) else {
            return Vec::new();
        };
        let mut suites = Vec::new();
        if yaml::documents(&text.content).next().is_none() {
            suites.push(Suite::default());
        }
        files.each_document_in(&text, |_, manifest| match Suite::read(&manifest) {
            Ok(suite) => suites.push(suite),
            Err(fault) => files.report(fault),
        });
        for suite in &mut suites {
            suite.file.clone_from(&text.name);
            suite.folder = entry.path.parent().unwrap_or(Path::new("")).to_owned();
            suite.resolve_paths();
        }
        suites
    }

    fn read(manifest: &Manifest<'_>) -> Result<Suite, Fault> {
        let mut suite: Suite = typed::read(manifest)?;
        for (index, expected) in suite.results.iter_mut().enumerate() {
            if expected.result.is_none() || expected.policy.is_empty() {
                let message = "a result needs `policy` and `result`";
                return Err(manifest.fault(&format!("results/{index}"), message));
            }
            if expected.is_deleting_policy && expected.operation.is_some() {
                let message = "a DeletingPolicy sees no request; leave out `operation`";
                return Err(manifest.fault(&format!("results/{index}/operation"), message));
            }
            expected.modernize();
        }
        canned::check_responses(&suite.api_call_responses, manifest)?;
        canned::check_entries(&suite.global_context_entries, manifest)?;
        if suite.json_payloads.is_empty() {
            let single = suite.json_payload.take().filter(|path| !path.is_empty());
            suite.json_payloads.extend(single);
        }
        Ok(suite)
    }

    /// Makes the paths relative to the working folder.
    fn resolve_paths(&mut self) {
        let mut lists = vec![
            &mut self.policies,
            &mut self.exceptions,
            &mut self.resources,
            &mut self.http_payloads,
            &mut self.envoy_payloads,
            &mut self.target_resources,
            &mut self.param_resources,
            &mut self.cluster_resources,
        ];
        let mut optional = vec![&mut self.context, &mut self.variables, &mut self.userinfo];
        for expected in &mut self.results {
            lists.push(&mut expected.generated_resources);
            optional.push(&mut expected.patched_resources);
            optional.push(&mut expected.clone_source_resource);
        }
        for path in lists.into_iter().flatten() {
            *path = resolve(&self.folder, path);
        }
        for path in optional {
            let given = path.take().filter(|given| !given.is_empty());
            *path = given.map(|given| resolve(&self.folder, &given));
        }
    }
}

/// Joins a manifest's path to the manifest's folder. A URL or a built-in policy set stays as it is.
pub fn resolve(folder: &Path, path: &str) -> String {
    if path.contains("://") || path.starts_with("builtin:") {
        return path.to_owned();
    }
    let joined: PathBuf = folder.join(path).components().collect();
    joined.to_string_lossy().into_owned()
}

impl Expected {
    /// Whether the result is about the policy of this name. A namespace before the name is ignored.
    pub fn is_about(&self, policy_name: &str) -> bool {
        self.policy.rsplit('/').next() == Some(policy_name)
    }

    /// Whether an `is…Policy` field says that the policy has no named rules.
    pub fn declares_no_rules(&self) -> bool {
        self.declares_exact_type() || self.is_generating_policy || self.is_mutating_admission_policy
    }

    /// Whether an `is…Policy` field names a type for which even Kyverno 1.17 enforces an expected
    /// `fail`.
    pub fn declares_exact_type(&self) -> bool {
        self.is_validating_policy
            || self.is_mutating_policy
            || self.is_deleting_policy
            || self.is_image_validating_policy
            || self.is_validating_admission_policy
    }

    /// Moves the values of older fields into the current ones.
    fn modernize(&mut self) {
        if self.generated_resources.is_empty() {
            let single = self.generated_resource.take();
            self.generated_resources
                .extend(single.filter(|path| !path.is_empty()));
        }
        self.resources.extend(self.resource.take());
        for name in &mut self.resources {
            if !self.namespace.is_empty() && !name.contains('/') {
                *name = format!("{}/{name}", self.namespace);
            }
        }
    }
}
