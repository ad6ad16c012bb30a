//! Finds Secrets: alone, inside other objects, and in text that cannot be parsed.

use kyverno_engine::{Arena, Value, split_api_version};

/// The fields in which a Secret keeps its data.
pub const DATA_FIELDS: [&str; 2] = ["data", "stringData"];
/// The annotations in which tools keep a copy of an object, or of its data.
pub const COPIES: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "openshift.io/token-secret.value",
];

/// Whether `object` itself is a Secret.
pub fn is_secret(object: Value<'_>) -> bool {
    object.str_at(&["kind"]) == "Secret" && !object.str_at(&["apiVersion"]).contains('/')
}

/// Whether `value` is a Secret with data, or has one inside it.
pub fn holds_secret(value: Value<'_>) -> bool {
    !secrets_in(value).is_empty()
}

/// Returns the Secrets with data in `value`: itself, the items of a list, or those inside an object
/// such as a Template. An object around a Secret is among them if it has a copy of itself.
pub fn secrets_in(value: Value<'_>) -> Vec<Value<'_>> {
    let mut found = Vec::new();
    collect_secrets(value, &mut found);
    found
}

fn collect_secrets<'a>(value: Value<'a>, found: &mut Vec<Value<'a>>) {
    if let Value::List(items) = value {
        for item in items {
            collect_secrets(*item, found);
        }
    } else if value.str_at(&["kind"]) == "SecretList" {
        // The items of a list from the API server do not say their kind.
        let items = value.at(&["items"]).items().iter().copied();
        found.extend(items.filter(|item| has_data(*item)));
    } else if is_secret(value) {
        found.extend(has_data(value).then_some(value));
    } else if value.as_map().is_some() && !has_no_objects_inside(value) {
        let before = found.len();
        for (_, child) in value.entries() {
            collect_secrets(*child, found);
        }
        if found.len() > before && copies(value).next().is_some() {
            found.push(value);
        }
    }
}

fn has_data(secret: Value<'_>) -> bool {
    DATA_FIELDS.iter().any(|field| secret.get(field).is_some()) || copies(secret).next().is_some()
}

/// Returns the names of the [`COPIES`] that `object` has.
fn copies(object: Value<'_>) -> impl Iterator<Item = &'static str> {
    let annotations = object.at(&["metadata", "annotations"]);
    COPIES
        .into_iter()
        .filter(move |name| annotations.get(name).is_some())
}

/// Whether this is one of the common built-in kinds, or a list of one, whose fields cannot hold an
/// object. Not searching these keeps the ordinary scan fast.
fn has_no_objects_inside(object: Value<'_>) -> bool {
    let Some(Value::Str(kind)) = object.get("kind") else {
        return false;
    };
    let (group, _) = split_api_version(object.str_at(&["apiVersion"]));
    let kind = kind.strip_suffix("List").unwrap_or(kind);
    match group {
        "" => matches!(
            kind,
            "Pod" | "Service" | "ConfigMap" | "Namespace" | "Node" | "ServiceAccount"
        ),
        "apps" => kind != "ControllerRevision",
        "batch" | "networking.k8s.io" | "rbac.authorization.k8s.io" => true,
        _ => false,
    }
}

/// Returns `value` with `replacement` for each value in the data of the Secrets in it, and for each
/// annotation that copies them. The keys stay, and show that there was something.
pub fn replace_data<'a>(arena: &'a Arena, value: Value<'a>, replacement: &'a str) -> Value<'a> {
    if !holds_secret(value) {
        return value;
    }
    let mut replaced = match value {
        Value::List(items) => {
            let items = items
                .iter()
                .map(|item| replace_data(arena, *item, replacement));
            arena.list(&items.collect::<Vec<_>>())
        }
        _ => {
            let mut entries = value.entries().to_vec();
            for (key, child) in &mut entries {
                *child = if is_secret(value) && DATA_FIELDS.contains(key) {
                    replace_values(arena, *child, replacement)
                } else {
                    replace_data(arena, *child, replacement)
                };
            }
            arena.map(&entries)
        }
    };
    for name in copies(value) {
        let path = ["metadata", "annotations", name];
        replaced = arena.with(replaced, &path, Value::Str(replacement));
    }
    replaced
}

/// Replaces the values of one data field, which in a faulty manifest may be no map.
fn replace_values<'a>(arena: &'a Arena, field: Value<'a>, replacement: &'a str) -> Value<'a> {
    let replacement = Value::Str(replacement);
    match field {
        Value::Null => field,
        Value::Map(map) => {
            let entries = map.entries().iter().map(|(key, _)| (*key, replacement));
            arena.map(&entries.collect::<Vec<_>>())
        }
        _ => replacement,
    }
}

/// Whether the text of a document may hold a Secret, so that no line of it may be quoted.
///
/// It goes by the words, since the document may be one that cannot be parsed. kubectl prints `data`
/// before `kind`, so a cut file can have the one without the other. Any `data` therefore counts,
/// unless the document is a policy or names a ConfigMap for each.
pub fn text_may_hold_secret(document: &str) -> bool {
    let kinds: Vec<&str> = values_of_key(document, "kind").collect();
    if document.contains("stringData") || kinds.iter().any(|kind| kind.starts_with("Secret")) {
        return true;
    }
    let is_policy = kinds.first().is_some_and(|kind| kind.ends_with("Policy"))
        && document.contains("kyverno.io/");
    let config_maps = kinds.iter().filter(|kind| **kind == "ConfigMap").count();
    !is_policy && values_of_key(document, "data").count() > config_maps
}

/// Returns the word after each place where `key` stands as a key of YAML or JSON.
fn values_of_key<'t>(text: &'t str, key: &'t str) -> impl Iterator<Item = &'t str> {
    text.match_indices(key).filter_map(move |(start, _)| {
        if text.get(..start)?.ends_with(char::is_alphanumeric) {
            return None;
        }
        // The key may be in JSON inside a string, where its quotes are escaped.
        let is_padding = |character: char| character.is_whitespace() || "\"'\\".contains(character);
        let after_key = text
            .get(start + key.len()..)?
            .trim_start_matches(is_padding);
        let value = after_key
            .strip_prefix([':', '='])?
            .trim_start_matches(is_padding);
        value
            .split(|character: char| !character.is_alphanumeric())
            .next()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn data_counts_as_secret_unless_the_text_shows_that_it_is_not() {
        for (document, expected) in [
            ("kind: Secret\nmetadata: [", true),
            ("kind: Pod\nstringData: [", true),
            ("apiVersion: v1\ndata:\n  password: \"abc", true),
            (r#"{"apiVersion": "v1", "data": {"password": "abc"#, true),
            ("data: {password: abc}\nkind: Sec", true),
            (
                "kind: List\nitems:\n- {kind: ConfigMap, data: {}}\n- data: {a: b",
                true,
            ),
            ("kind: Template\nobjects:\n- data: {a: b", true),
            ("data: {a: b}\nkind: ConfigMap\nmetadata: [", false),
            ("kind: Pod\nmetadata: {name: data", false),
            (
                "apiVersion: kyverno.io/v1\nkind: ClusterPolicy\npattern: {data: [",
                false,
            ),
        ] {
            assert_eq!(text_may_hold_secret(document), expected, "{document}");
        }
    }
}
