//! Which types of object a search tries, and how much time each gets.

use std::collections::BTreeSet;

use kyverno_engine::schema::Schema;
use kyverno_engine::{ResourceType, RuleInfo, Target};

use super::Seed;

/// Stand for all the types of a rule that matches any kind: a namespaced and a cluster-scoped one,
/// a Pod and a controller.
const SAMPLE_TYPES: [(&str, &str); 4] = [
    ("v1", "Pod"),
    ("apps/v1", "Deployment"),
    ("v1", "ConfigMap"),
    ("v1", "Namespace"),
];
/// A target that fits more built-in types than this is taken to mean any kind.
const MOST_TYPES_PER_TARGET: usize = 4;
/// The group that is made up for a custom kind whose rule names none.
const UNKNOWN_GROUP: &str = "example.com";

/// Returns the types of the seeds that any of `rules` matches.
pub fn among_seeds(rules: &[&RuleInfo], seeds: &[Seed]) -> BTreeSet<ResourceType> {
    let types = seeds.iter().map(|seed| &seed.resource_type);
    types
        .filter(|resource_type| rules.iter().any(|rule| rule.matches(resource_type)))
        .cloned()
        .collect()
}

/// Returns types that `rules` match, beyond the `known` ones: built-in types where there are any,
/// and otherwise a type that is guessed from what the rule says.
pub fn matched_by(rules: &[&RuleInfo], known: &BTreeSet<ResourceType>) -> BTreeSet<ResourceType> {
    let built_in = Schema::built_in_types();
    let samples = SAMPLE_TYPES.map(|(api_version, kind)| ResourceType::guess(api_version, kind));
    let mut types = BTreeSet::new();
    for target in rules.iter().flat_map(|rule| &rule.targets) {
        let mut fitting: Vec<&ResourceType> = built_in
            .iter()
            .filter(|candidate| target.matches(candidate))
            .collect();
        if fitting.len() > MOST_TYPES_PER_TARGET {
            fitting.sort_by_key(|candidate| !samples.contains(candidate));
            fitting.truncate(MOST_TYPES_PER_TARGET);
        }
        types.extend(fitting.into_iter().cloned());
        if !types.iter().chain(known).any(|found| target.matches(found)) {
            types.extend(guess(target));
        }
    }
    types
}

/// Makes up a custom type from a target that spells out its kind. A target that gives only a plural
/// is left to the other side of the pair, or to the seeds.
fn guess(target: &Target) -> Option<ResourceType> {
    let is_glob = |text: &str| text.contains(['*', '?']);
    let group = if is_glob(&target.group) {
        UNKNOWN_GROUP
    } else {
        &target.group
    };
    let version = if is_glob(&target.version) {
        "v1"
    } else {
        &target.version
    };
    let guessed = ResourceType::guess(
        format!("{group}/{version}").trim_start_matches('/'),
        &target.kind,
    );
    (!is_glob(&target.kind) && target.matches(&guessed)).then_some(guessed)
}

/// Divides `tries` among the types. Where there are Pods they get half, since the rules for their
/// controllers are mostly derived from theirs.
pub fn share_out(types: &BTreeSet<ResourceType>, tries: usize) -> Vec<(&ResourceType, usize)> {
    let weight = |resource_type: &ResourceType| {
        if resource_type.kind == "Pod" {
            (types.len() - 1).max(1)
        } else {
            1
        }
    };
    let total: usize = types.iter().map(weight).sum();
    types
        .iter()
        .map(|resource_type| (resource_type, tries * weight(resource_type) / total))
        .collect()
}
