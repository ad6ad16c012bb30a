//! What one `generate`, or one loop of its `foreach`, makes: `data`, a `clone` or a `cloneList`.

use super::labels;
use crate::classic::error::{Attempt, RuleError};
use crate::classic::pattern::resolve_references;
use crate::classic::related::{Found, Related};
use crate::classic::template::{Scope, Template, Text};
use crate::patch::without;
use crate::policy::{Node, Parsed};
use crate::{Arena, LookupError, Need, Value};

/// The fields that the API server sets on an object, which a clone does not copy.
const SERVER_METADATA: [&str; 5] = [
    "uid",
    "resourceVersion",
    "creationTimestamp",
    "selfLink",
    "managedFields",
];

/// Describes the objects to make, and the namespace to make them in.
pub(in crate::classic) struct Blueprint {
    namespace: Text,
    content: Content,
}

/// Where the new objects' content comes from.
enum Content {
    Data {
        api_version: Text,
        kind: Text,
        name: Text,
        data: Template,
    },
    Clone {
        name: Text,
        source: Related,
    },
    /// One entry for each kind. The clones keep their names.
    CloneList(Vec<Related>),
}

impl Blueprint {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        let required = |node: Node<'_>| node.required_str().and_then(|_| Text::read(&node));
        let given = |key| {
            node.optional(key)
                .filter(|field| !field.value().entries().is_empty())
        };
        let content = match (node.optional("data"), given("clone"), given("cloneList")) {
            (_, None, None) => Content::Data {
                api_version: Text::read(&node.field("apiVersion"))?,
                kind: required(node.field("kind"))?,
                name: required(node.field("name"))?,
                data: Template::read_at(
                    &resolve_references(&Arena::new(), &node.field("data"))?,
                    "/generate/data",
                )?,
            },
            (None, Some(clone), None) => {
                clone.expect_fields("namespace name")?;
                clone.field("name").required_str()?;
                let source = Related::read(
                    &clone,
                    node.field("apiVersion").str()?,
                    node.field("kind").required_str()?,
                )?;
                Content::Clone {
                    name: required(node.field("name"))?,
                    source,
                }
            }
            (None, None, Some(list)) => {
                list.expect_fields("namespace kinds selector")?;
                Content::CloneList(list.field("kinds").each(|kind| {
                    let kind = kind.required_str()?;
                    let (api_version, kind) = kind.rsplit_once('/').unwrap_or(("", kind));
                    Related::read(&list, api_version, kind)
                })?)
            }
            _ => return Err(node.error("give only one of data, clone and cloneList")),
        };
        Ok(Blueprint {
            namespace: Text::read(&node.field("namespace"))?,
            content,
        })
    }

    pub(super) fn needs(&self) -> Vec<Need> {
        match &self.content {
            Content::Data { .. } => Vec::new(),
            Content::Clone { source, .. } => vec![source.need_to_get()],
            Content::CloneList(sources) => sources.iter().map(Related::need_to_find).collect(),
        }
    }

    /// Makes the objects for one trigger.
    pub(super) fn build<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Vec<Value<'a>>> {
        let arena = scope.arena();
        let namespace = self.namespace.render_str(scope)?;
        let mut objects = Vec::new();
        match &self.content {
            Content::Data {
                api_version,
                kind,
                name,
                data,
            } => {
                let mut object = data.render(scope)?;
                if !matches!(object, Value::Map(_) | Value::Null) {
                    return Err(RuleError::error(
                        arena,
                        format_args!("`data` is {}, not a map", object.type_name()),
                    ));
                }
                if object.str_at(&["kind"]).is_empty() {
                    object = arena.with(object, &["kind"], Value::Str(kind.render_str(scope)?));
                }
                object = arena.with(
                    object,
                    &["apiVersion"],
                    Value::Str(api_version.render_str(scope)?),
                );
                objects.push(placed(arena, object, namespace, name.render_str(scope)?));
            }
            Content::Clone { name, source } => {
                let name = name.render_str(scope)?;
                let found = sources(arena, source.resolve(scope)?.get(scope))?;
                objects.extend(
                    found
                        .iter()
                        .filter_map(|source| clone(arena, *source, namespace, name)),
                );
            }
            Content::CloneList(kinds) => {
                for source in kinds {
                    let copy = |source: &Value<'a>| {
                        clone(
                            arena,
                            *source,
                            namespace,
                            source.str_at(&["metadata", "name"]),
                        )
                    };
                    objects.extend(
                        sources(arena, source.resolve(scope)?.find(scope))?
                            .iter()
                            .filter_map(copy),
                    );
                }
            }
        }
        Ok(objects)
    }
}

/// The objects to clone, given a lookup's answer. Without a cluster or a file in its place, there
/// are none.
fn sources<'a>(arena: &'a Arena, found: Found<'a>) -> Attempt<'a, &'a [Value<'a>]> {
    match found {
        Ok(found) => Ok(found),
        Err(LookupError::Offline) => Ok(&[]),
        Err(LookupError::Unavailable(cause)) => Err(RuleError::Unchecked(arena.str(&cause))),
        Err(error) => Err(RuleError::error(arena, error)),
    }
}

/// The copy of `source` under a new name, unless that name is its own.
fn clone<'a>(
    arena: &'a Arena,
    source: Value<'a>,
    namespace: &'a str,
    name: &'a str,
) -> Option<Value<'a>> {
    let stays = source.str_at(&["metadata", "namespace"]) == namespace;
    if stays && source.str_at(&["metadata", "name"]) == name {
        return None;
    }
    // An owner has to be in the namespace of what it owns.
    let dropped = SERVER_METADATA
        .into_iter()
        .chain((!stays).then_some("ownerReferences"));
    let metadata = dropped.fold(
        labels::cloned(arena, source).at(&["metadata"]),
        |map, key| without(arena, map, key),
    );
    Some(placed(
        arena,
        arena.with(source, &["metadata"], metadata),
        namespace,
        name,
    ))
}

/// Returns `object` with this namespace and name. An empty namespace is left out.
fn placed<'a>(arena: &'a Arena, object: Value<'a>, namespace: &'a str, name: &'a str) -> Value<'a> {
    let metadata = arena.with(object.at(&["metadata"]), &["name"], Value::Str(name));
    let metadata = match namespace {
        "" => without(arena, metadata, "namespace"),
        _ => arena.with(metadata, &["namespace"], Value::Str(namespace)),
    };
    arena.with(object, &["metadata"], metadata)
}
