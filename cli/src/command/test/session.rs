//! Loads the files that a suite names, and runs its policies.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use kyverno_engine::{
    Arena, Document, Inputs, Lookup, Mode, PolicySet, Request, ResourceType, RuleInfo, Value,
    Verdict, yaml,
};
use rustc_hash::FxHashSet;

use super::canned::{self, GlobalContext};
use super::suite::{self, Operation, Suite};
use crate::base::fault::Fault;
use crate::load::{Files, Manifest, PolicyLoader};
use crate::lookup::live::LiveLookup;
use crate::lookup::offline::OfflineLookup;
use crate::lookup::store::Store;
use crate::secrets::{RecordingLookup, Secrets};
use crate::setup::spec::report_unsupported_payloads;
use crate::setup::stand_ins::{OPERATION, StandInSources, StandIns};

/// One suite's compiled policies, with the objects to judge and the answers to their lookups.
pub struct Session {
    pub policies: PolicySet,
    /// The policies as they are written.
    pub sources: Vec<Document>,
    stand_ins: StandIns,
    pub global_context: GlobalContext,
    /// The objects of `targetResources`.
    pub targets: Vec<Document>,
    /// The variables for each operation that a result names.
    inputs_by_operation: BTreeMap<Operation, Inputs>,
    resources: Vec<Input>,
    payloads: Vec<Input>,
    policy_count: usize,
    exception_count: usize,
}

/// A resource or a JSON payload to judge.
pub struct Input {
    /// What rows call it: a resource's [`label`], or a payload's path as the manifest writes it.
    pub label: String,
    pub object: Document,
    pub resource_type: ResourceType,
    pub mode: Mode,
}

/// A resource or a JSON payload, with what the policies say of it.
pub struct Subject<'a> {
    pub input: &'a Input,
    pub verdicts: &'a [Verdict<'a>],
    /// The rules that used a variable which nothing supplied, each with the variable's name.
    pub missing_variables: &'a [(&'a RuleInfo, &'a str)],
    /// The Secret data that the verdicts may quote.
    pub secrets: Secrets,
}

impl<'a> Subject<'a> {
    /// The object as it was read.
    pub fn object(&self) -> Value<'a> {
        self.input.object.value()
    }
}

impl Session {
    /// Reads what `suite` names. A faulty policy or resource is a gap, and is left out. A faulty
    /// file of values, context or JSON is the error, since every verdict may depend on it.
    pub fn load(files: &Files, suite: &Suite, live: LiveLookup) -> Result<Self, Fault> {
        let sources = stand_in_sources(suite);
        let stand_ins = sources.load(files, Arc::new(live))?;
        let files = &files.clone().with_types(Arc::clone(&stand_ins.types));
        let mut loader = PolicyLoader::new(files, files.compat());
        loader.exceptions(&suite.exceptions);
        loader.policies(&suite.policies);
        report_unsupported_payloads("HTTP", &suite.http_payloads, &files.coverage);
        report_unsupported_payloads("Envoy", &suite.envoy_payloads, &files.coverage);
        Ok(Session {
            global_context: canned::load_global_context(files, suite)?,
            targets: files.resources(&suite.target_resources),
            inputs_by_operation: inputs_by_operation(files, suite, &sources)?,
            resources: read_resources(files, suite),
            payloads: read_payloads(files, suite)?,
            policy_count: loader.policy_count(),
            exception_count: loader.exception_count(),
            sources: loader.sources().cloned().collect(),
            policies: loader.finish().build(),
            stand_ins,
        })
    }

    /// Returns what answers lookups from the suite's files. A `clone_source` outranks the others.
    pub fn lookup(&self, files: &Files, clone_source: Option<&str>) -> Arc<dyn Lookup + Send> {
        let all_files = Arc::clone(&self.stand_ins.lookup);
        let Some(path) = clone_source else {
            return all_files;
        };
        let objects = files.resources(&[path.to_owned()]);
        Arc::new(OfflineLookup {
            store: Arc::new(Store::new(objects, &self.stand_ins.types)),
            is_whole_cluster: false,
            images: Vec::new(),
            fallback: all_files,
            coverage: files.coverage.clone(),
        })
    }

    /// Judges every resource and payload. Without an `operation`, the values file decides it.
    pub fn evaluate<'a>(
        &'a self,
        arena: &'a Arena,
        lookup: &'a RecordingLookup<'_>,
        operation: Option<Operation>,
    ) -> Vec<Subject<'a>> {
        let inputs = operation
            .and_then(|operation| self.inputs_by_operation.get(&operation))
            .unwrap_or(&self.stand_ins.inputs);
        let mut subjects = Vec::new();
        for input in self.resources.iter().chain(&self.payloads) {
            let object = input.object.value();
            let mut request = Request::new(object, &input.resource_type);
            request.mode = input.mode;
            request.inputs = inputs;
            let (evaluation, secrets) = lookup.evaluate(&self.policies, arena, request);
            subjects.push(Subject {
                input,
                verdicts: evaluation.verdicts,
                missing_variables: evaluation.missing_variables,
                secrets,
            });
        }
        subjects
    }

    /// Returns the lines of progress that Kyverno prints for a suite.
    pub fn steps(&self) -> String {
        let policies = count_of(self.policy_count, "policy", "policies");
        let resources = count_of(self.resources.len(), "resource", "resources");
        let exceptions = count_of(self.exception_count, "exception", "exceptions");
        let applying = format!("Applying {policies} to {resources} with {exceptions}");
        let mut steps = vec![
            "Loading values/variables",
            "Loading policies",
            "Loading resources",
        ];
        if !self.payloads.is_empty() {
            steps.push("Loading JSON payload");
        }
        steps.extend(["Loading exceptions", &applying, "Checking results"]);
        steps.iter().map(|step| format!("  {step} ...\n")).collect()
    }
}

fn count_of(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

/// Names an object as rows do, such as `apps/v1/Deployment/default/web`.
pub fn label(object: Value<'_>) -> String {
    let api_version = object.str_at(&["apiVersion"]);
    let kind = object.str_at(&["kind"]);
    let namespace = object.str_at(&["metadata", "namespace"]);
    let name = object.str_at(&["metadata", "name"]);
    format!("{api_version}/{kind}/{namespace}/{name}")
}

/// Translates a suite's fields into the flags of `apply` that do the same.
fn stand_in_sources(suite: &Suite) -> StandInSources {
    let mut targets = suite.target_resources.clone();
    for expected in &suite.results {
        targets.extend(expected.clone_source_resource.clone());
    }
    StandInSources {
        values_file: suite.variables.clone(),
        values: suite.values.clone(),
        userinfo: suite.userinfo.clone(),
        context_file: suite.context.clone(),
        parameter_resource: suite.param_resources.clone(),
        target_resource: targets,
        cluster_resources: suite.cluster_resources.clone(),
        tested_resources: suite.resources.clone(),
        ..StandInSources::default()
    }
}

/// Reads the variables once more for each operation that a result names, with that operation set.
fn inputs_by_operation(
    files: &Files,
    suite: &Suite,
    sources: &StandInSources,
) -> Result<BTreeMap<Operation, Inputs>, Fault> {
    let mut by_operation = BTreeMap::new();
    for operation in suite.results.iter().filter_map(|it| it.operation) {
        if by_operation.contains_key(&operation) {
            continue;
        }
        let with_operation = StandInSources {
            set: vec![(OPERATION.into(), operation.name().into())],
            ..sources.clone()
        };
        by_operation.insert(operation, with_operation.inputs(files)?);
    }
    Ok(by_operation)
}

/// Reads the resources. Of two with one name only the first counts, since results go by name.
fn read_resources(files: &Files, suite: &Suite) -> Vec<Input> {
    let mut seen = FxHashSet::default();
    let mut inputs = Vec::new();
    for object in files.resources(&suite.resources) {
        let label = label(object.value());
        if !seen.insert(label.clone()) {
            let file = &suite.file;
            files
                .coverage
                .notice(format!("{file}: {label} is given twice; the first counts"));
            continue;
        }
        inputs.push(Input {
            label,
            resource_type: files.types().of(object.value()),
            object,
            mode: Mode::Admission,
        });
    }
    inputs
}

fn read_payloads(files: &Files, suite: &Suite) -> Result<Vec<Input>, Fault> {
    let mut inputs = Vec::new();
    for path in &suite.json_payloads {
        inputs.push(Input {
            label: path.clone(),
            object: read_payload(files, &suite::resolve(&suite.folder, path))?,
            resource_type: ResourceType::default(),
            mode: Mode::Json,
        });
    }
    Ok(inputs)
}

/// Reads the first document of a file, whatever it holds.
pub fn read_payload(files: &Files, path: &str) -> Result<Document, Fault> {
    let text = files.read(Path::new(path))?;
    let document = yaml::documents(&text.content).next().unwrap_or_default();
    let arena = Arena::new();
    let manifest = Manifest::read(&arena, &text, document)?;
    Ok(Document::new(manifest.value))
}
