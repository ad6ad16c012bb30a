//! The test manifest.

use std::path::{Path, PathBuf};

use kyverno_engine::Outcome;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::checks::Check;
use crate::load::{Entry, Files, Values, typed};

/// One document of a test file. Once it is read, its paths are relative to the working folder.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Suite {
    #[serde(skip)]
    pub file: String,
    #[serde(rename = "name")]
    _name: IgnoredAny,
    pub policies: Vec<String>,
    pub exceptions: Vec<String>,
    pub resources: Vec<String>,
    pub json_payload: Option<String>,
    /// The payload's path as it is written, which names it in results.
    #[serde(skip)]
    pub payload_name: String,
    pub target_resources: Vec<String>,
    pub param_resources: Vec<String>,
    pub cluster_resources: Vec<String>,
    pub context: Option<String>,
    pub variables: Option<String>,
    pub values: Option<Values>,
    pub userinfo: Option<String>,
    pub results: Vec<Expected>,
    pub checks: Vec<Check>,
}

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
    #[serde(alias = "patchedResource")]
    pub patched_resources: Option<String>,
    pub generated_resource: Option<String>,
    pub clone_source_resource: Option<String>,
    is_validating_policy: bool,
    is_mutating_policy: bool,
    is_generating_policy: bool,
    is_deleting_policy: bool,
    is_image_validating_policy: bool,
    is_validating_admission_policy: bool,
    is_mutating_admission_policy: bool,
    // The forms before `resources`.
    resource: Option<String>,
    namespace: String,
}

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

impl Suite {
    /// The suites of a test file. One that is faulty is a gap.
    pub fn read_all(files: &Files, entry: &Entry) -> Vec<Suite> {
        let mut suites = Vec::new();
        files.each_document(entry, |_, manifest| match typed::read::<Suite>(&manifest) {
            Err(fault) => files.report(fault),
            Ok(suite) => match suite
                .results
                .iter()
                .position(|it| it.result.is_none() || it.policy.is_empty())
            {
                Some(at) => files.report(manifest.fault(
                    &format!("results/{at}"),
                    "a result needs `policy` and `result`",
                )),
                None => suites.push(
                    Suite {
                        file: manifest.text.name.clone(),
                        ..suite
                    }
                    .resolved(&entry.path),
                ),
            },
        });
        suites
    }

    fn resolved(mut self, file: &Path) -> Self {
        let folder = file.parent().unwrap_or(Path::new(""));
        self.payload_name = self.json_payload.clone().unwrap_or_default();
        self.results.iter_mut().for_each(Expected::modernize);
        let lists = [
            &mut self.policies,
            &mut self.exceptions,
            &mut self.resources,
            &mut self.target_resources,
            &mut self.param_resources,
            &mut self.cluster_resources,
        ];
        let singles = [
            &mut self.json_payload,
            &mut self.context,
            &mut self.variables,
            &mut self.userinfo,
        ];
        let in_results = self.results.iter_mut().flat_map(|expected| {
            [
                &mut expected.patched_resources,
                &mut expected.generated_resource,
                &mut expected.clone_source_resource,
            ]
        });
        let optional = singles.into_iter().chain(in_results).filter_map(|path| {
            path.take_if(|path| path.is_empty());
            path.as_mut()
        });
        for path in lists.into_iter().flatten().chain(optional) {
            if !path.contains("://") && !path.starts_with("builtin:") {
                *path = folder
                    .join(&*path)
                    .components()
                    .collect::<PathBuf>()
                    .to_string_lossy()
                    .into_owned();
            }
        }
        self
    }
}

impl Expected {
    /// Whether it is said to be of a family whose policies have no named rules.
    pub fn is_ruleless(&self) -> bool {
        self.is_exact() || self.is_generating_policy || self.is_mutating_admission_policy
    }

    /// Whether Kyverno passes any outcome, because `fail` is expected.
    pub fn accepts_anything(&self) -> bool {
        self.result == Some(Wanted::Fail) && !self.is_exact()
    }

    /// Whether it is said to be of a family for which `fail` means only that.
    fn is_exact(&self) -> bool {
        self.is_validating_policy
            || self.is_mutating_policy
            || self.is_deleting_policy
            || self.is_image_validating_policy
            || self.is_validating_admission_policy
    }

    fn modernize(&mut self) {
        self.resources.extend(self.resource.take());
        for name in self
            .resources
            .iter_mut()
            .filter(|name| !self.namespace.is_empty() && !name.contains('/'))
        {
            *name = format!("{}/{name}", self.namespace);
        }
    }
}
