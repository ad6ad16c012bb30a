//! Classic policies, from a policy's YAML to its verdicts. Messages are the reference's.

mod generation;
mod mutation;
mod patches;
mod patterns;
mod releases;
mod rules;
mod selection;
mod store;
mod variables;

use crate::{
    Arena, Compat, Document, Inputs, Lookup, NoLookup, PolicyError, PolicySet, PolicySetBuilder,
    Request, ResourceType, Verdict,
};

const POD: &str =
    "{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}},
    spec: {containers: [{name: a, image: 'nginx:1'}, {name: b, image: redis}]}}";

/// A ClusterPolicy `p` whose one rule `r` matches Pods, unless `fields` has its own `match`.
fn policy(fields: &str) -> String {
    let rule = format!("{{name: r, match: {{any: [{{resources: {{kinds: [Pod]}}}}]}}, {fields}}}");
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {{name: p}}, spec: {{rules: [{rule}]}}}}"
    )
}

fn compile(documents: &[&str]) -> Result<PolicySet, PolicyError> {
    compile_for(Compat::default(), documents)
}

fn compile_for(compat: Compat, documents: &[&str]) -> Result<PolicySet, PolicyError> {
    let mut builder = PolicySetBuilder::with_compat(compat);
    for document in documents {
        builder.add(Document::from_yaml(document).unwrap().value())?;
    }
    Ok(builder.build())
}

struct Trial<'a> {
    compat: Compat,
    inputs: Inputs,
    lookup: &'a dyn Lookup,
    shows_missing: bool,
    show: fn(&Verdict<'_>) -> String,
}

impl Default for Trial<'_> {
    fn default() -> Self {
        let show = |verdict: &Verdict<'_>| format!("{:?}: {}", verdict.outcome, verdict.message);
        Trial {
            compat: Compat::default(),
            inputs: Inputs::new(),
            lookup: &NoLookup,
            shows_missing: false,
            show,
        }
    }
}

impl Trial<'_> {
    /// A line for each verdict.
    fn run(&self, documents: &[&str], object: &str) -> String {
        let set = compile_for(self.compat, documents).unwrap();
        let arena = Arena::new();
        let object = Document::from_yaml(object).unwrap();
        let object = object.value();
        let resource_type =
            ResourceType::guess(object.str_at(&["apiVersion"]), object.str_at(&["kind"]));
        let request = Request {
            inputs: &self.inputs,
            lookup: self.lookup,
            all_violations: true,
            ..Request::new(object, &resource_type)
        };
        let evaluation = set.evaluate(&arena, request);
        let missing = evaluation
            .missing_variables
            .iter()
            .filter(|_| self.shows_missing)
            .map(|(_, name)| format!("no {name}"));
        evaluation
            .verdicts
            .iter()
            .map(self.show)
            .chain(missing)
            .collect::<Vec<_>>()
            .join("\n")
    }
}

fn warnings(fields: &str) -> Vec<String> {
    let mut builder = PolicySet::builder();
    builder
        .add(Document::from_yaml(&policy(fields)).unwrap().value())
        .unwrap();
    builder
        .take_warnings()
        .into_iter()
        .map(|warning| warning.message)
        .collect()
}

fn judge(fields: &str, object: &str) -> String {
    Trial::default().run(&[&policy(fields)], object)
}
