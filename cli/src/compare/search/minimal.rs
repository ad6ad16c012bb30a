//! The least that an object must have for an API server to accept it.
//!
//! A search never takes these fields away. No cluster holds such an object, so a difference on it
//! would be of no use to anyone.

use kyverno_engine::schema::{Schema, Shape};
use kyverno_engine::{Arena, ResourceType, Value};

/// Fields that a server insists on, although its schemas call them optional.
const ALWAYS_NEEDED: [&str; 4] = ["spec", "template", "jobTemplate", "containers"];
/// Lists, each with the field by which Kubernetes tells its items apart.
const KEYED_LISTS: [(&str, &str); 9] = [
    ("containers", "name"),
    ("initContainers", "name"),
    ("ephemeralContainers", "name"),
    ("volumes", "name"),
    ("env", "name"),
    ("imagePullSecrets", "name"),
    ("volumeMounts", "mountPath"),
    ("ports", "containerPort"),
    ("topologySpreadConstraints", "topologyKey"),
];
/// Schemas that refer to themselves are cut off at this depth.
const DEPTH_LIMIT: usize = 12;

/// Whether an object with this schema must have the field `key`.
pub fn is_needed(schema: Option<Schema<'_>>, key: &str) -> bool {
    let Some(schema) = schema else {
        return ALWAYS_NEEDED.contains(&key);
    };
    needed_fields(schema).contains(&key)
}

fn needed_fields<'a>(schema: Schema<'a>) -> Vec<&'a str> {
    if schema.shape() != Shape::Object {
        return Vec::new();
    }
    let mut fields: Vec<&str> = schema.required().collect();
    let is_container = schema.field("imagePullPolicy").is_some();
    let others = ALWAYS_NEEDED
        .into_iter()
        .chain(is_container.then_some("image"));
    for field in others {
        if schema.field(field).is_some() && !fields.contains(&field) {
            fields.push(field);
        }
    }
    fields
}

/// Whether the path leads to a part of what identifies an object.
pub fn is_identity(keys: &[&str]) -> bool {
    matches!(
        keys,
        ["apiVersion" | "kind" | "metadata"] | ["metadata", "name" | "namespace"]
    )
}

/// Whether some list inside `value` has keys that a server refuses or warns of, such as two
/// containers with one name.
pub fn has_unsound_keys(value: Value<'_>) -> bool {
    let in_field = |(name, child): &(&str, Value<'_>)| {
        is_unsound_list(name, child.items()) || has_unsound_keys(*child)
    };
    value.entries().iter().any(in_field) || value.items().iter().any(|item| has_unsound_keys(*item))
}

fn is_unsound_list(name: &str, items: &[Value<'_>]) -> bool {
    if name == "finalizers" {
        return has_repeat(items);
    }
    // Only here does the schema allow an item without its key.
    if name == "imagePullSecrets" && items.iter().any(|item| item.str_at(&["name"]).is_empty()) {
        return true;
    }
    let Some((_, key)) = KEYED_LISTS.iter().find(|(list, _)| *list == name) else {
        return false;
    };
    let keys: Vec<_> = items.iter().filter_map(|item| item.get(key)).collect();
    has_repeat(&keys)
}

fn has_repeat(keys: &[Value<'_>]) -> bool {
    (1..keys.len()).any(|at| keys[..at].contains(&keys[at]))
}

/// Makes the smallest object of a type.
pub fn minimal_object<'a>(
    arena: &'a Arena,
    resource_type: &ResourceType,
    schema: Option<Schema<'a>>,
) -> Value<'a> {
    let mut object = Value::Null;
    object = arena.with(
        object,
        &["apiVersion"],
        Value::Str(arena.str(&resource_type.api_version())),
    );
    object = arena.with(
        object,
        &["kind"],
        Value::Str(arena.str(&resource_type.kind)),
    );
    object = arena.with(object, &["metadata", "name"], Value::Str("example"));
    if resource_type.namespaced {
        object = arena.with(object, &["metadata", "namespace"], Value::Str("example"));
    }
    if schema.is_none() {
        return arena.with(object, &["spec"], arena.map(&[]));
    }
    for (key, value) in minimal_value(arena, schema, "example").entries() {
        if object.get(key).is_none() {
            object = arena.with(object, &[key], *value);
        }
    }
    object
}

/// Makes the smallest value of a schema. Its strings are `text`, so that the items of one list can
/// be given different names.
pub fn minimal_value<'a>(arena: &'a Arena, schema: Option<Schema<'a>>, text: &'a str) -> Value<'a> {
    build(arena, schema, text, DEPTH_LIMIT)
}

fn build<'a>(
    arena: &'a Arena,
    schema: Option<Schema<'a>>,
    text: &'a str,
    depth_left: usize,
) -> Value<'a> {
    let Some(schema) = schema.filter(|_| depth_left > 0) else {
        return arena.map(&[]);
    };
    if let Some(choice) = schema.choices().first() {
        return arena.copy(*choice);
    }
    match schema.shape() {
        Shape::String => Value::Str(text),
        Shape::Quantity => Value::Str("1"),
        Shape::Integer | Shape::Number | Shape::IntOrString => Value::Int(1),
        Shape::Boolean => Value::Bool(false),
        Shape::List => arena.list(&[build(arena, schema.item(), text, depth_left - 1)]),
        _ => {
            let mut entries = Vec::new();
            for key in needed_fields(schema) {
                let value = match key {
                    "image" => Value::Str("registry.example.com/app:1.0"),
                    "schedule" => Value::Str("0 0 * * *"),
                    _ => build(arena, schema.field(key), text, depth_left - 1),
                };
                entries.push((key, value));
            }
            arena.map(&entries)
        }
    }
}
