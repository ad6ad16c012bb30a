//! What a policy has made of Secret data, as with `to_upper` or `split`.
//!
//! That cannot be recognised, so the burden is turned round. Where a rule could read such data, each
//! word that it shows must have another source: the policy, an object, or the engine's own wording.

use std::sync::LazyLock;

use kyverno_engine::{Arena, Effect, Need, Outcome, RuleInfo, Value, Verdict};
use rustc_hash::FxHashSet;

use super::{COPIES, DATA_FIELDS, MASK, Secrets, is_secret};

/// The words of the engine's messages. One that is missing here is masked, which is the safe side.
static WORDING: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| include_str!("wording.txt").split_whitespace().collect());
/// Properties that name other policy objects.
const NAMING_PROPERTIES: [&str; 2] = ["exceptions", "binding"];
/// A number this short is taken for an index or a count.
const SMALL_NUMBER_DIGITS: usize = 2;

/// The words of an object, outside any Secret data.
pub struct Words(FxHashSet<Box<str>>);

impl Words {
    pub fn of(object: Value<'_>, has_secrets: bool) -> Self {
        let mut found = FxHashSet::default();
        each_text(object, has_secrets, &mut |text| {
            found.extend(words(text).map(Box::from))
        });
        Words(found)
    }

    pub fn contains(&self, word: &str) -> bool {
        self.0.contains(word)
    }
}

/// Whether a rule's lookups can reach a Secret.
pub fn may_read_secrets(rule: &RuleInfo) -> bool {
    rule.needs.iter().any(|need| match need {
        Need::Objects { resource, .. } => {
            resource.contains('*') || matches!(&**resource, "secrets" | "Secret")
        }
        _ => true,
    })
}

/// The pieces of a verdict that have a word of no known source.
pub fn unexplained(
    verdict: &Verdict<'_>,
    secrets: &Secrets,
    is_public: &dyn Fn(&str) -> bool,
) -> Vec<String> {
    let (arena, mut found) = (Arena::new(), Vec::new());
    let is_known = |word: &str| {
        (word.len() <= SMALL_NUMBER_DIGITS && word.bytes().all(|byte| byte.is_ascii_digit()))
            || WORDING.contains(word)
            || verdict.rule.policy.has_word(word)
            || words(&verdict.rule.name).any(|own| own == word)
            || is_public(word)
    };
    let mut check = |text: &str, earlier: Option<&Words>| {
        let is_new =
            |word: &str| !earlier.is_some_and(|earlier| earlier.contains(word)) && !is_known(word);
        if words(text).any(is_new) {
            let pieces =
                pieces(secrets.mask(&arena, text)).filter(|piece| words(piece).any(is_new));
            found.extend(pieces.map(str::to_owned));
        }
    };
    // A pass has a fixed message, and so has the skip that an exception gives.
    let is_excused = verdict
        .properties
        .iter()
        .any(|(key, _)| *key == "exceptions");
    if !matches!(verdict.outcome, Outcome::Pass | Outcome::Unchecked) && !is_excused {
        check(verdict.message, None);
    }
    let properties = verdict
        .properties
        .iter()
        .filter(|(key, _)| !NAMING_PROPERTIES.contains(key));
    properties.for_each(|(_, value)| check(value, None));
    for violation in verdict.violations {
        check(violation.expected, None);
        each_text(violation.found.unwrap_or_default(), false, &mut |text| {
            check(text, None)
        });
    }
    for effect in verdict.effects {
        let (before, after) = match *effect {
            Effect::Patch { before, after } | Effect::PatchTarget { before, after } => {
                (before, after)
            }
            Effect::Generate(object) => (Value::Null, object),
            _ => continue,
        };
        let earlier = Words::of(before, is_secret(before));
        each_text(after, is_secret(after), &mut |text| {
            check(text, Some(&earlier))
        });
    }
    found
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
}

/// What stands between spaces, quotes and masks. It is hidden whole, for punctuation may be secret too.
fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let unmasked = text
        .split(MASK)
        .flat_map(|part| part.split(|it: char| it.is_whitespace() || it == '"'));
    unmasked.map(|piece| piece.trim_matches(['\'', '.', ',', ':', ';']))
}

/// Visits keys, strings and numbers. With `has_secrets`, it passes over the places of their data.
fn each_text(value: Value<'_>, has_secrets: bool, visit: &mut dyn FnMut(&str)) {
    match value {
        Value::Str(text) => visit(text),
        Value::Int(_) | Value::Float(_) => visit(&value.to_string()),
        _ => value
            .items()
            .iter()
            .for_each(|item| each_text(*item, has_secrets, visit)),
    }
    for (key, child) in value.entries() {
        visit(key);
        if has_secrets && (DATA_FIELDS.contains(key) || COPIES.contains(key)) {
            child.entries().iter().for_each(|(name, _)| visit(name));
        } else {
            each_text(*child, has_secrets, visit);
        }
    }
}
