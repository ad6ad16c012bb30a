//! Loading what a suite names, and running its policies.

use std::path::Path;
use std::sync::Arc;

use kyverno_engine::{
    Arena, Compat, Document, Evaluation, Mode, PolicySet, Request, ResourceType, RuleInfo, Value,
    Verdict, yaml,
};
use rustc_hash::FxHashSet;

use super::suite::Suite;
use crate::base::fault::Fault;
use crate::load::{Files, Manifest, PolicyLoader};
use crate::lookup::live::LiveLookup;
use crate::secrets::{RecordingLookup, Secrets};
use crate::setup::stand_ins::{StandInSources, StandIns};

pub struct Session {
    pub policies: PolicySet,
    /// The policies as they are written.
    pub sources: Vec<Document>,
    pub stand_ins: StandIns,
    resources: Vec<(Document, ResourceType)>,
    /// With its name.
    payload: Option<(Document, String)>,
    untyped: ResourceType,
    policy_count: usize,
    exception_count: usize,
}

/// A resource or a JSON payload, with what the policies say of it.
pub struct Subject<'a> {
    pub label: String,
    pub object: Value<'a>,
    pub resource_type: &'a ResourceType,
    pub verdicts: &'a [Verdict<'a>],
    pub missing_variables: &'a [(&'a RuleInfo, &'a str)],
    pub secrets: Secrets,
}

impl Session {
    pub fn load(
        files: &Files,
        suite: &Suite,
        allow_http: bool,
        compat: Compat,
    ) -> Result<Self, Fault> {
        let clone_sources = suite
            .results
            .iter()
            .filter_map(|expected| expected.clone_source_resource.clone());
        let stand_ins = StandInSources {
            values_file: suite.variables.clone(),
            values: suite.values.clone(),
            userinfo: suite.userinfo.clone(),
            context_file: suite.context.clone(),
            parameter_resource: suite.param_resources.clone(),
            target_resource: suite
                .target_resources
                .iter()
                .cloned()
                .chain(clone_sources)
                .collect(),
            cluster_resources: suite.cluster_resources.clone(),
            ..StandInSources::default()
        };
        let stand_ins = stand_ins.load(files, Arc::new(LiveLookup::new(None, allow_http)))?;
        let mut loader = PolicyLoader::new(files, compat);
        loader.policies(&suite.policies);
        loader.exceptions(&suite.exceptions);
        let payload = suite
            .json_payload
            .as_ref()
            .map(|path| read_payload(files, path))
            .transpose()?;
        let typed = |object: Document| {
            let resource_type = stand_ins.types.of(object.value());
            (object, resource_type)
        };
        Ok(Session {
            resources: distinct_resources(files, suite)
                .into_iter()
                .map(typed)
                .collect(),
            payload: payload.map(|payload| (payload, suite.payload_name.clone())),
            untyped: ResourceType::default(),
            policy_count: loader.policy_count(),
            exception_count: loader.exception_count(),
            sources: loader.sources().cloned().collect(),
            policies: loader.finish().build(),
            stand_ins,
        })
    }

    pub fn evaluate<'a>(
        &'a self,
        arena: &'a Arena,
        lookup: &'a RecordingLookup<'_>,
    ) -> Vec<Subject<'a>> {
        let judge = |label, object: &'a Document, resource_type, mode| {
            let mut request = Request::new(object.value(), resource_type);
            (request.mode, request.inputs, request.lookup) = (mode, &self.stand_ins.inputs, lookup);
            let Evaluation {
                verdicts,
                missing_variables,
                ..
            } = self.policies.evaluate(arena, request);
            let secrets = lookup.secrets(object.value(), verdicts);
            Subject {
                label,
                object: object.value(),
                resource_type,
                verdicts,
                missing_variables,
                secrets,
            }
        };
        let resources = self
            .resources
            .iter()
            .map(|(it, its_type)| judge(label(it.value()), it, its_type, Mode::Admission));
        let payload = self
            .payload
            .iter()
            .map(|(it, name)| judge(name.clone(), it, &self.untyped, Mode::Json));
        resources.chain(payload).collect()
    }

    /// Kyverno's lines of progress.
    pub fn steps(&self) -> String {
        let count = |count: usize, one: &str, many: &str| {
            format!("{count} {}", if count == 1 { one } else { many })
        };
        let payload = if self.payload.is_some() {
            "  Loading JSON payload ...\n"
        } else {
            ""
        };
        format!(
            "  Loading values/variables ...\n  Loading policies ...\n  Loading resources ...\n{payload}  \
             Loading exceptions ...\n  Applying {} to {} with {} ...\n  Checking results ...\n",
            count(self.policy_count, "policy", "policies"),
            count(self.resources.len(), "resource", "resources"),
            count(self.exception_count, "exception", "exceptions"),
        )
    }
}

/// Such as `apps/v1/Deployment/default/web`.
pub fn label(object: Value<'_>) -> String {
    let paths: [&[_]; 4] = [
        &["apiVersion"],
        &["kind"],
        &["metadata", "namespace"],
        &["metadata", "name"],
    ];
    paths.map(|path| object.str_at(path)).join("/")
}

/// A result names a resource, so of two with one name only the first can be meant.
fn distinct_resources(files: &Files, suite: &Suite) -> Vec<Document> {
    let (mut resources, mut seen) = (files.resources(&suite.resources), FxHashSet::default());
    resources.retain(|resource| {
        let repeated = seen.replace(label(resource.value()));
        repeated.iter().for_each(|label| {
            files.coverage.notice(format!(
                "{}: {label} is given twice; the first counts",
                suite.file
            ))
        });
        repeated.is_none()
    });
    resources
}

fn read_payload(files: &Files, path: &str) -> Result<Document, Fault> {
    let text = files.read(Path::new(path))?;
    let document = yaml::documents(&text.content).next().unwrap_or_default();
    Ok(Document::new(
        Manifest::read(&Arena::new(), &text, document)?.value,
    ))
}
