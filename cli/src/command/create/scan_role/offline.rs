//! A stand-in for a cluster's discovery: Kubernetes' own types, and guesses at the others that rules name.

use std::sync::Arc;

use kyverno_engine::{ResourceType, RuleInfo, Target};

use crate::cluster::catalog::{Catalog, Served, Traits};
use crate::model::coverage::Coverage;

/// Kubernetes' own kinds. Each line has an `apiVersion` and some of its kinds, as `Kind` or
/// `Kind:shortname`.
const BUILT_IN: &str = include_str!("built_in.txt");

/// Kinds that the server answers and never stores.
const REQUESTS: [&str; 3] = ["Binding", "Eviction", "TokenRequest"];

/// Returns the types that a cluster is taken to serve. Each guess gets a notice.
pub fn catalog(rules: &[&RuleInfo], coverage: &Coverage) -> Catalog {
    let mut catalog = Catalog::default();
    for (api_version, kinds) in BUILT_IN.lines().filter_map(|line| line.split_once(' ')) {
        for entry in kinds.split(' ') {
            let (kind, short_name) = entry.split_once(':').unwrap_or((entry, entry));
            catalog
                .served
                .push(served(ResourceType::guess(api_version, kind), short_name));
        }
    }
    let mut guesses = Vec::new();
    for rule in rules {
        for target in rule.targets.iter().filter(|target| is_stored(target)) {
            // A CEL policy has a target for each pairing of its groups and resources, and means only some.
            let mut alike = rule
                .targets
                .iter()
                .filter(|other| noun(other) == noun(target));
            if noun(target).contains(['*', '?']) || !alike.any(|other| is_known(&catalog, other)) {
                guesses.extend(guess(target, &rule.policy.name, coverage));
            }
        }
    }
    catalog
        .served
        .extend(guesses.into_iter().map(|guessed| served(guessed, "")));
    catalog
}

fn is_known(catalog: &Catalog, target: &Target) -> bool {
    catalog
        .served
        .iter()
        .any(|known| target.matches(&known.resource_type))
}

/// Guesses the type of a target that is not built in. Returns `None` for a glob, which is taken to
/// mean built-in kinds only.
fn guess(target: &Target, policy: &str, coverage: &Coverage) -> Option<ResourceType> {
    let noun = noun(target);
    let remedy = "--cluster looks it up";
    if noun != "*" && noun.contains(['*', '?']) {
        coverage.notice(format!(
            "policy {policy} matches {noun}, which was taken to mean built-in kinds; {remedy}"
        ));
        return None;
    }
    let mut guessed = ResourceType::guess(&format!("{}/{}", target.group, target.version), noun);
    if target.kind == "*" {
        guessed.plural = noun.into();
    }
    if noun != "*" {
        let ResourceType { plural, group, .. } = &guessed;
        coverage.notice(format!(
            "{noun} is not built in: it was taken to be {plural} in the group '{group}'; {remedy}"
        ));
    }
    Some(guessed)
}

/// Whether a target means objects that a scan can list.
fn is_stored(target: &Target) -> bool {
    matches!(&*target.subresource, "" | "*") && !REQUESTS.contains(&&*target.kind)
}

/// Returns the kind that a target names, or else its plural.
fn noun(target: &Target) -> &str {
    if target.kind == "*" {
        &target.plural
    } else {
        &target.kind
    }
}

/// Describes a type as discovery would, had it found that it can be listed.
fn served(resource_type: ResourceType, short_name: &str) -> Served {
    let traits = Traits {
        verbs: Some(vec!["list".into(), "watch".into()]),
        short_names: Some(vec![short_name.into()]),
        categories: None,
    };
    Served {
        singular: resource_type.kind.to_lowercase(),
        resource_type: Arc::new(resource_type),
        traits,
    }
}
