//! Each family through the engine's public interface. The expected words are Kyverno's.

mod kubernetes;
mod matching;
mod mutating;
mod others;
mod releases;
mod templates;
mod validating;

use std::sync::{Arc, Mutex};

use crate::{
    Arena, Compat, Document, Evaluation, Inputs, Lookup, LookupError, Mode, PolicyError, PolicySet,
    PolicySetBuilder, Query, Request, ResourceType, Value,
};

const ON_CONFIG_MAPS: &str = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]}";
const ON_PODS: &str = "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}";

const CONFIG_MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: shop, labels: {tier: web}}, data: {k: v}}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: a, namespace: shop},
    spec: {containers: [{name: app, ports: [{containerPort: 80}]}, {name: log}]}}";
const DEPLOYMENT: &str =
    "{apiVersion: apps/v1, kind: Deployment, metadata: {name: a, namespace: shop},
    spec: {template: {metadata: {labels: {tier: web}}, spec: {containers: [{name: app}]}}}}";
const CRON_JOB: &str = "{apiVersion: batch/v1, kind: CronJob, metadata: {name: a, namespace: shop},
    spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: app}]}}}}}}";

/// A document named `p`. `spec` is the inside of a YAML flow map.
fn document(kind: &str, spec: &str) -> String {
    let group = if kind.contains("Admission") {
        "admissionregistration.k8s.io"
    } else {
        "policies.kyverno.io"
    };
    format!("{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: p}}, spec: {{{spec}}}}}")
}

/// A policy of this kind that matches ConfigMaps.
fn policy(kind: &str, spec: &str) -> String {
    document(kind, &format!("{ON_CONFIG_MAPS}, {spec}"))
}

fn yaml(text: &str) -> Document {
    Document::from_yaml(text).unwrap()
}

fn refusal(policy: &str) -> PolicyError {
    PolicySet::builder().add(yaml(policy).value()).unwrap_err()
}

/// Stored objects, and a record of what was asked for.
#[derive(Default)]
struct Store {
    objects: Vec<Document>,
    unavailable: bool,
    asked: Mutex<usize>,
}

impl Lookup for Store {
    fn fetch(&self, query: &Query<'_>) -> Result<Arc<Document>, LookupError> {
        *self.asked.lock().unwrap() += 1;
        if self.unavailable {
            return Err(LookupError::Unavailable("forbidden".into()));
        }
        let within = |resource: &str, namespace: &str| {
            let fits = |object: &Value<'_>| {
                let of = ResourceType::guess("v1", object.str_at(&["kind"]));
                (of.kind == resource || of.plural == resource)
                    && ["", object.str_at(&["metadata", "namespace"])].contains(&namespace)
            };
            self.objects
                .iter()
                .map(Document::value)
                .filter(fits)
                .collect::<Vec<_>>()
        };
        let arena = Arena::new();
        let answer = match *query {
            Query::Get {
                resource,
                namespace,
                name,
                ..
            } => within(resource, namespace)
                .into_iter()
                .find(|object| object.str_at(&["metadata", "name"]) == name),
            Query::List {
                resource,
                namespace,
                ..
            } => Some(arena.map(&[("items", arena.list(&within(resource, namespace)))])),
            _ => None,
        };
        answer
            .map(|answer| Arc::new(Document::new(answer)))
            .ok_or_else(|| LookupError::NotFound("not found".into()))
    }
}

struct Bench {
    policies: PolicySet,
    store: Store,
    inputs: Inputs,
    mode: Mode,
    all_violations: bool,
}

impl Bench {
    fn new(documents: &[&str]) -> Self {
        Bench::for_release(Compat::default(), documents)
    }

    fn for_release(compat: Compat, documents: &[&str]) -> Self {
        let mut builder = PolicySetBuilder::with_compat(compat);
        for text in documents {
            builder.add(yaml(text).value()).unwrap();
        }
        Bench {
            policies: builder.build(),
            store: Store::default(),
            inputs: Inputs::new(),
            mode: Mode::Admission,
            all_violations: false,
        }
    }

    fn storing(self, objects: &[&str]) -> Self {
        Bench {
            store: Store {
                objects: objects.iter().map(|text| yaml(text)).collect(),
                ..Store::default()
            },
            ..self
        }
    }

    fn in_mode(self, mode: Mode) -> Self {
        Bench { mode, ..self }
    }

    fn inspect<T>(&self, object: &str, look: impl FnOnce(Evaluation<'_>) -> T) -> T {
        let arena = Arena::new();
        let object = yaml(object);
        let resource_type = ResourceType::guess(
            object.value().str_at(&["apiVersion"]),
            object.value().str_at(&["kind"]),
        );
        let Bench {
            mode,
            all_violations,
            ..
        } = *self;
        let request = Request::new(object.value(), &resource_type);
        look(self.policies.evaluate(
            &arena,
            Request {
                mode,
                all_violations,
                lookup: &self.store,
                inputs: &self.inputs,
                ..request
            },
        ))
    }

    /// Each verdict as `Outcome [rule] message`, a line each.
    fn judge(&self, object: &str) -> String {
        self.inspect(object, |evaluation| {
            let lines = evaluation.verdicts.iter().map(|verdict| {
                format!(
                    "{:?} [{}] {}",
                    verdict.outcome, verdict.rule.name, verdict.message
                )
            });
            lines.collect::<Vec<_>>().join("\n")
        })
    }

    /// A part of the object after its mutations, as JSON.
    fn mutated(&self, object: &str, keys: &[&str]) -> String {
        self.inspect(object, |evaluation| evaluation.object.at(keys).to_string())
    }
}
