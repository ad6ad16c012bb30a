//! Says which of the kinds that rules match cannot be scanned in a cluster, and why.

use kyverno_engine::{RuleInfo, Target, wildcard_matches};

use super::catalog::{Catalog, GroupVersion, Served, Spelling};
use super::pattern::is_glob;
use crate::model::coverage::Coverage;

/// Records the notices and gaps for what `rules` match and the cluster cannot list. With
/// `every_kind`, each unavailable group is a gap.
pub fn explain(catalog: &Catalog, rules: &[&RuleInfo], every_kind: bool, coverage: &Coverage) {
    for rule in rules.iter().filter(|rule| !rule.autogen) {
        for target in &rule.targets {
            if let Some(reason) = why_unscanned(catalog, rule, target) {
                let policy = &rule.policy.name;
                let name = describe(target);
                coverage.notice(format!("policy {policy} matches {name}, which {reason}"));
            }
        }
    }
    let targets: Vec<_> = rules.iter().flat_map(|rule| &rule.targets).collect();
    for group in &catalog.unavailable {
        let hides_some = targets
            .iter()
            .any(|target| could_hide(catalog, group, target));
        let could_add_some = targets.iter().any(|target| {
            is_in(group, target) && !served_for(catalog, target).any(Served::is_built_in)
        });
        if every_kind || hides_some {
            coverage.gap(group.gap());
        } else if could_add_some {
            coverage.notice(format!(
                "the API group {group} is unavailable; the rules' kinds were found in others"
            ));
        }
    }
}

/// Returns the end of a notice, if no object of `target` can be listed.
fn why_unscanned(catalog: &Catalog, rule: &RuleInfo, target: &Target) -> Option<String> {
    // A CEL policy has a target for each pairing of its groups and resources, and means only some.
    let alike: Vec<_> = rule
        .targets
        .iter()
        .filter(|other| other.kind == target.kind && other.plural == target.plural)
        .collect();
    let is_listable =
        |other: &&Target| is_whole(other) && served_for(catalog, other).any(Served::is_listable);
    if alike.iter().any(is_listable) {
        return None;
    }
    let mut unavailable = catalog.unavailable.iter();
    let is_hidden = unavailable.any(|group| could_hide(catalog, group, target));
    // The gap for its group says enough, unless the kind may just as well be misspelt.
    if is_hidden && !is_bare_kind(target) {
        return None;
    }
    if is_served(catalog, target) {
        return Some("exists only during admission".into());
    }
    if alike.iter().any(|other| is_served(catalog, other)) {
        return None;
    }
    let reason = if is_hidden {
        "no available API group serves"
    } else {
        "this cluster does not serve"
    };
    let spelling = match target.kind.as_str() {
        "*" => Spelling::Plural,
        _ => Spelling::Kind,
    };
    let question = catalog.suggest(noun(target), spelling, &describe(target));
    Some(match question {
        Some(question) => format!("{reason}; {question}"),
        None => reason.into(),
    })
}

/// Whether an unavailable group could hold what `target` means. A bare kind such as `Pod` fits any
/// group, but is taken to mean the types of that name that we can see, if there are any.
pub fn could_hide(catalog: &Catalog, group: &GroupVersion, target: &Target) -> bool {
    let is_found_elsewhere = is_bare_kind(target) && is_served(catalog, target);
    is_in(group, target) && is_whole(target) && !is_found_elsewhere
}

/// Whether a target names one kind, and leaves its group open.
fn is_bare_kind(target: &Target) -> bool {
    target.group == "*" && !is_glob(noun(target))
}

fn is_in(group: &GroupVersion, target: &Target) -> bool {
    wildcard_matches(&target.group, &group.group)
        && wildcard_matches(&target.version, &group.version)
}

/// Whether the target means objects, and not only a subresource of them.
fn is_whole(target: &Target) -> bool {
    wildcard_matches(&target.subresource, "")
}

fn is_served(catalog: &Catalog, target: &Target) -> bool {
    served_for(catalog, target).next().is_some()
}

/// Returns the types that the target means, or means a subresource of.
fn served_for<'c>(
    catalog: &'c Catalog,
    target: &Target,
) -> impl Iterator<Item = &'c Served> + use<'c> {
    let mut whole = target.clone();
    whole.subresource.clear();
    catalog
        .served
        .iter()
        .filter(move |served| whole.matches(&served.resource_type))
}

/// Returns the kind of a classic rule's target, or the plural of a CEL policy's.
fn noun(target: &Target) -> &str {
    if target.kind == "*" {
        &target.plural
    } else {
        &target.kind
    }
}

/// Writes a target as in `apps/v1/Deployment/scale`, without the parts that it leaves open.
fn describe(target: &Target) -> String {
    let qualifiers = [target.group.as_str(), target.version.as_str()];
    let qualifiers = qualifiers.into_iter().filter(|part| *part != "*");
    let parts = qualifiers
        .chain([noun(target), &target.subresource])
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("/")
}
