//! Leaving the data of Secrets out of a snapshot, without letting any rule judge what is left in its place.

use std::sync::Arc;

use kyverno_engine::{
    Arena, Document, Lookup, LookupError, Query, ResourceType, RuleInfo, Value, Verdict,
};

use crate::model::finding::is_classic;
use crate::secrets::{COPIES, DATA_FIELDS, RecordingLookup, is_secret};

pub const LEFT_OUT: &str = "the snapshot has no Secret data; take one with --include-secret-data";

/// The fields of a Secret that are saved as they are, but for those annotations.
const KEPT_FIELDS: [&str; 5] = ["apiVersion", "kind", "metadata", "type", "immutable"];

/// The values that are left out become empty. Their keys stay, and show that there was something.
pub fn strip<'a>(arena: &'a Arena, object: Value<'a>) -> Value<'a> {
    if !is_secret(object) {
        return object;
    }
    let data = DATA_FIELDS.into_iter().flat_map(|field| {
        object
            .at(&[field])
            .entries()
            .iter()
            .map(move |(key, _)| vec![field, key])
    });
    let copies = copies(object).map(|name| vec!["metadata", "annotations", name]);
    data.chain(copies).fold(object, |stripped, path| {
        arena.with(stripped, &path, Value::Str(""))
    })
}

fn copies(secret: Value<'_>) -> impl Iterator<Item = &'static str> {
    COPIES
        .into_iter()
        .filter(move |name| secret.at(&["metadata", "annotations"]).get(name).is_some())
}

/// Nothing tells what a rule does with an answer, so one that is made of Secrets is not given at all.
pub fn fetch_unless_secret(
    lookup: &dyn Lookup,
    query: &Query<'_>,
) -> Result<Arc<Document>, LookupError> {
    let watch = RecordingLookup::new(lookup);
    let answer = watch.fetch(query)?;
    if watch.has_seen_secrets() {
        Err(LookupError::Unavailable(LEFT_OUT.into()))
    } else {
        Ok(answer)
    }
}

/// The rules that may read what [`strip`] takes away.
pub struct Withheld {
    rules: Vec<(RuleInfo, Reads)>,
}

impl Withheld {
    pub const CAUSE: &str = LEFT_OUT;

    /// `sources` are the documents of the policies and their exceptions.
    pub fn new(rules: &[RuleInfo], sources: &[Document]) -> Self {
        let sources = || sources.iter().map(Document::value);
        let exceptions = sources().filter(|source| source.str_at(&["kind"]) == "PolicyException");
        let excused = exceptions.fold(Reads::default(), |reads, exception| {
            reads.or(Reads::of(exception.at(&["spec"])))
        });
        let reads = |rule: &RuleInfo| {
            let is_its = |source: &Value<'_>| {
                source.str_at(&["kind"]) == rule.policy.kind
                    && source.str_at(&["metadata", "name"]) == rule.policy.name
            };
            sources().filter(is_its).fold(excused, |reads, source| {
                reads.or(Reads::of(written(source, rule)))
            })
        };
        Withheld {
            rules: rules
                .iter()
                .map(|rule| (rule.clone(), reads(rule)))
                .collect(),
        }
    }

    /// The rules whose verdict on `object`, or whose lack of one, may come from what was left out.
    pub fn rules_needing_data(
        &self,
        object: Value<'_>,
        resource_type: &ResourceType,
        verdicts: &[Verdict<'_>],
    ) -> Vec<&RuleInfo> {
        if !is_secret(object) {
            return Vec::new();
        }
        let has_data = DATA_FIELDS
            .iter()
            .any(|field| !object.at(&[field]).entries().is_empty());
        let has_copy = copies(object).next().is_some();
        let affected = self
            .rules
            .iter()
            .filter(|(_, reads)| (reads.data && has_data) || (reads.annotations && has_copy));
        // A CEL policy whose match conditions do not hold gives no verdict.
        let took_part = |rule: &&RuleInfo| {
            verdicts
                .iter()
                .any(|verdict| verdict.rule.index == rule.index)
                || (!is_classic(&rule.policy)
                    && !rule.admission_only
                    && rule.matches(resource_type))
        };
        affected.map(|(rule, _)| rule).filter(took_part).collect()
    }
}

/// The text of a classic rule, or else of its whole policy.
fn written<'a>(policy: Value<'a>, rule: &RuleInfo) -> Value<'a> {
    let mut rules = policy.at(&["spec", "rules"]).items().iter().copied();
    rules
        .find(|written| written.str_at(&["name"]) == rule.name)
        .unwrap_or(policy.at(&["spec"]))
}

/// What a rule may read of the object. In doubt, it does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Reads {
    data: bool,
    /// Those that are copies of the data.
    annotations: bool,
}

impl Reads {
    const ALL: Reads = Reads {
        data: true,
        annotations: true,
    };

    fn or(self, other: Reads) -> Reads {
        Reads {
            data: self.data || other.data,
            annotations: self.annotations || other.annotations,
        }
    }

    fn of(value: Value<'_>) -> Reads {
        let entries = value.entries().iter().map(|&(key, value)| match key {
            "name" | "message" => Reads::of_template(value),
            "pattern" | "patchStrategicMerge" => Reads::of_pattern(value),
            "anyPattern" => value
                .items()
                .iter()
                .copied()
                .map(Reads::of_pattern)
                .fold(Reads::default(), Reads::or),
            "patchesJson6902" | "assert" => Reads::ALL,
            "annotations" => Reads::of_annotations(value).or(Reads::of(value)),
            _ => Reads::of_template(Value::Str(key)).or(Reads::of(value)),
        });
        let items = value.items().iter().copied().map(Reads::of);
        entries.chain(items).fold(
            Reads::of_expression(value.as_str().unwrap_or_default()),
            Reads::or,
        )
    }

    /// Prose counts only for the expressions in it.
    fn of_template(value: Value<'_>) -> Reads {
        let Some(text) = value.as_str() else {
            return Reads::of(value);
        };
        let expressions = text
            .split_once("{{")
            .and_then(|(_, rest)| rest.rsplit_once("}}"))
            .unwrap_or_default()
            .0;
        Reads::of_expression(expressions)
    }

    fn of_pattern(pattern: Value<'_>) -> Reads {
        let fields = pattern
            .entries()
            .iter()
            .map(|&(key, value)| match without_anchor(key) {
                "metadata" => {
                    let inner =
                        value
                            .entries()
                            .iter()
                            .map(|&(key, value)| match without_anchor(key) {
                                "annotations" => Reads::of_annotations(value),
                                key => Reads {
                                    data: false,
                                    annotations: key.contains("{{"),
                                },
                            });
                    inner.fold(Reads::default(), Reads::or)
                }
                key if KEPT_FIELDS.contains(&key) => Reads::default(),
                _ => Reads::ALL,
            });
        let whole = if pattern.as_map().is_some() {
            Reads::of(pattern)
        } else {
            Reads::ALL
        };
        fields.fold(whole, Reads::or)
    }

    /// A pattern or a selector on annotations, whose keys may be globs.
    fn of_annotations(wanted: Value<'_>) -> Reads {
        let fits = |key: &str| {
            key.contains("{{")
                || COPIES
                    .iter()
                    .any(|name| kyverno_engine::wildcard_matches(key, name))
        };
        Reads {
            data: false,
            annotations: wanted
                .entries()
                .iter()
                .any(|(key, _)| fits(without_anchor(key))),
        }
    }

    /// JMESPath or CEL. Every mention of the object must go on to a field that was kept.
    fn of_expression(text: &str) -> Reads {
        let is_kept = |rest| next_field(rest).is_some_and(|name| KEPT_FIELDS.contains(&name));
        let takes_all = ["object", "oldObject"]
            .into_iter()
            .flat_map(|root| after_word(text, root))
            .any(|rest| !is_kept(rest))
            || after_word(text, "request").any(|rest| next_field(rest).is_none())
            || after_word(text, "@").next().is_some()
            || text.trim_start_matches(['{', ' ']).starts_with("*.") && text.contains("{{")
            || text.contains("$(");
        let is_one_key = |rest: &str| {
            let quoted = [".\"", "['", "[\"", "[?'", "[?\""]
                .iter()
                .find_map(|start| rest.strip_prefix(start));
            quoted
                .and_then(|key| key.split(['"', '\'']).next())
                .is_some_and(|key| !key.contains("{{"))
                || next_field(rest).is_some()
        };
        let annotations = COPIES.iter().any(|name| text.contains(name))
            || after_word(text, "metadata").any(|rest| next_field(rest).is_none())
            || after_word(text, "annotations").any(|rest| !is_one_key(rest));
        Reads {
            data: takes_all,
            annotations: takes_all || annotations,
        }
    }
}

fn without_anchor(key: &str) -> &str {
    key.strip_suffix(')')
        .and_then(|key| key.split_once('('))
        .map_or(key, |(_, name)| name)
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// What follows each place where `word` stands whole.
fn after_word<'t>(text: &'t str, word: &'t str) -> impl Iterator<Item = &'t str> {
    text.match_indices(word).filter_map(move |(start, _)| {
        let (before, after) = (text.get(..start)?, text.get(start + word.len()..)?);
        (!before.ends_with(is_in_word) && !after.starts_with(is_in_word)).then_some(after)
    })
}

/// The field that `.name` or `.?name` selects. A call selects none.
fn next_field(text: &str) -> Option<&str> {
    let text = text.strip_prefix('.')?.trim_start_matches('?');
    let (name, rest) = text.split_at_checked(
        text.find(|character| !is_in_word(character))
            .unwrap_or(text.len()),
    )?;
    (!name.is_empty() && !rest.starts_with('(')).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_reads_what_was_left_out_unless_it_plainly_does_not() {
        let (nothing, copies) = (
            Reads::default(),
            Reads {
                data: false,
                annotations: true,
            },
        );
        for (rule, expected) in [
            (
                "{message: the object needs data, pattern: {metadata: {labels: {team: '?*'}}, =(type): Opaque}}",
                nothing,
            ),
            ("pattern: {metadata: {annotations: {owner: '?*'}}}", nothing),
            (
                "key: '{{ request.object.metadata.annotations.\"a/b\" }} {{ settings.data.x }}'",
                nothing,
            ),
            (
                "expression: object.type != 'x' && object.metadata.?labels.team.hasValue()",
                nothing,
            ),
            (
                "pattern: {metadata: {=(annotations): {'*': '!*x*'}}}",
                copies,
            ),
            (
                "key: '{{ request.object.metadata.annotations.\"{{ name }}\" }}'",
                copies,
            ),
            (
                "expression: object.metadata.annotations.all(k, k != '')",
                copies,
            ),
            ("key: '{{ to_string(request.object.metadata) }}'", copies),
            (
                "anyPattern: [{type: Opaque}, {X(data): {password: '*'}}]",
                Reads::ALL,
            ),
            (
                "message: 'has {{ request.object.data.password }}'",
                Reads::ALL,
            ),
            ("key: '{{ to_string(request.object) }}'", Reads::ALL),
            ("jmesPath: values(request)", Reads::ALL),
            ("key: '{{ to_string(@) }}'", Reads::ALL),
            ("pattern: {type: $(./../data/type)}", Reads::ALL),
            ("expression: \"'password' in object['data']\"", Reads::ALL),
        ] {
            assert_eq!(
                Reads::of(Document::from_yaml(rule).unwrap().value()),
                expected,
                "{rule}"
            );
        }
    }
}
