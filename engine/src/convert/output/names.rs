//! The kinds and names of the new policies.

use crate::convert::policy::{Draft, Family, Source};
use crate::convert::{ConvertedPolicy, Dialect};

/// Kyverno puts a policy's name into labels, which can be no longer.
const MAX_NAME: usize = 63;

pub(super) fn kind_of(family: Family, source: &Source<'_>) -> String {
    let scope = if source.home.is_some() {
        "Namespaced"
    } else {
        ""
    };
    match (source.converter.dialect, family) {
        (Dialect::Kubernetes, _) => "ValidatingAdmissionPolicy".to_owned(),
        (_, Family::Validating) => format!("{scope}ValidatingPolicy"),
        (_, Family::ImageValidating) => format!("{scope}ImageValidatingPolicy"),
        (_, Family::Mutating) => format!("{scope}MutatingPolicy"),
        (_, Family::Generating) => format!("{scope}GeneratingPolicy"),
        (_, Family::Deleting) => format!("{scope}DeletingPolicy"),
    }
}

/// The policy's own name, and its rule's too if the policy became several.
pub(super) fn name_of(
    draft: &Draft,
    all: &[Draft],
    named: &[ConvertedPolicy],
    source: &Source<'_>,
) -> String {
    let home = source
        .home
        .as_deref()
        .filter(|_| source.converter.dialect == Dialect::Kubernetes);
    let has_other_rules = all.iter().any(|other| other.name != draft.name);
    let rule = Some(draft.name.as_str()).filter(|rule| has_other_rules && *rule != source.name);
    let endings: Vec<_> = rule
        .into_iter()
        .chain(draft.suffix.as_deref())
        .map(slug)
        .collect();
    let mut whole = home
        .into_iter()
        .chain([source.name.as_str()])
        .chain(endings.iter().map(String::as_str))
        .collect::<Vec<_>>()
        .join("-");
    if all.len() == 1 {
        return whole;
    }
    whole.truncate(whole.floor_char_boundary(MAX_NAME));
    let mut chosen = whole.trim_end_matches(['-', '.']).to_owned();
    for number in 2.. {
        if named.iter().all(|earlier| earlier.name != chosen) {
            break;
        }
        chosen = format!(
            "{}-{number}",
            whole[..whole.floor_char_boundary(MAX_NAME - 4)].trim_end_matches(['-', '.'])
        );
    }
    chosen
}

/// A rule's name, which may be any text, as a part of an object's name.
fn slug(rule: &str) -> String {
    let words = rule
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
