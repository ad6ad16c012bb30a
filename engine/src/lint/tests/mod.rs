mod exceptions;
mod fields;
mod policies;

use super::{Diagnostic, Level, Linter};
use crate::{Compat, Document};

const PODS: &str = "match: {any: [{resources: {kinds: [Pod]}}]}";

fn document(text: &str) -> Document {
    Document::from_yaml(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

fn classic(rules: &[&str]) -> String {
    let rules = rules
        .iter()
        .zip(0..)
        .map(|(rule, index)| format!("{{name: r{index}, {rule}}}"));
    format!(
        "{{apiVersion: kyverno.io/v1, kind: ClusterPolicy, spec: {{rules: [{}]}},
          metadata: {{name: p, annotations: {{kyverno-rs/lint-ignore: deprecated-type}}}}}}",
        rules.collect::<Vec<_>>().join(", ")
    )
}

/// A ValidatingPolicy for these resources of the core group and of `apps`.
fn cel_for(resources: &str, spec: &str) -> String {
    let groups = if resources == "pods" {
        "''"
    } else {
        "'', apps"
    };
    format!(
        "{{apiVersion: policies.kyverno.io/v1, kind: ValidatingPolicy, metadata: {{name: p}}, spec: {{
          matchConstraints: {{resourceRules: [
            {{apiGroups: [{groups}], apiVersions: [v1], operations: [CREATE], resources: [{resources}]}}]}},
          {spec}}}}}"
    )
}

fn cel(expression: &str) -> String {
    cel_for(
        "pods",
        &format!("validations: [{{expression: \"{expression}\"}}]"),
    )
}

fn check(text: &str) -> Vec<Diagnostic> {
    Linter::new(Compat::default()).check(document(text).value())
}

fn codes_of(diagnostics: &[Diagnostic]) -> String {
    let names: Vec<_> = diagnostics.iter().map(|it| it.code.name()).collect();
    names.join(" ")
}

fn codes(text: &str) -> String {
    codes_of(&check(text))
}

/// Each error as its path and its remedy.
fn errors(text: &str) -> Vec<String> {
    let errors = check(text)
        .into_iter()
        .filter(|it| it.code.level() == Level::Error);
    errors
        .map(|it| format!("{}: {}", it.path, it.remedy))
        .collect()
}
