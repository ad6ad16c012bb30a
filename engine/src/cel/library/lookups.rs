//! Kyverno's functions that reach outside the expression: `resource`, `globalContext`, `http`,
//! `image.GetMetadata` and `generator`.

use super::{Call, Table, function, method};
use crate::cel::Type::{self, Bool, Dyn, Gvr, HttpClient, List, Map, String as Str};
use crate::cel::error::{Evaluated, NO_OVERLOAD};
use crate::cel::node::Node;
use crate::cel::{Error, Val};
use crate::{Arena, LookupError, Need, Query, ResourceType, Value, go};

/// What a lookup costs, so that a loop cannot make them without end.
pub(super) const LOOKUP_COST: usize = 500;
pub(super) const ACCESS_REVIEWS: &str = "/apis/authorization.k8s.io/v1/subjectaccessreviews";

pub(super) const FUNCTIONS: Table = &[
    function("resource.ToGVR", &[Str, Str], Gvr, to_gvr),
    function("globalContext.Get", &[Str], Dyn, global_context),
    function("globalContext.Get", &[Str, Str], Dyn, global_context),
    function("image.GetMetadata", &[Str], Dyn, |call| {
        fetch(
            call,
            "failed to get image data",
            &Query::Image {
                reference: call.str(0),
            },
        )
        .map(Val::from)
    }),
    function("http.Get", &[Str], Dyn, |call| http(call, false)),
    function("http.Get", &[Str, Map], Dyn, |call| http(call, false)),
    function("http.Post", &[Str, Dyn], Dyn, |call| http(call, true)),
    function("http.Post", &[Str, Dyn, Map], Dyn, |call| http(call, true)),
    function("http.Client", &[Str], HttpClient, |call| {
        call.opaque(HttpClient, Value::Str(call.str(0)))
    }),
    method("Get", &[HttpClient, Str], Dyn, |call| http(call, false)),
    method("Get", &[HttpClient, Str, Map], Dyn, |call| {
        http(call, false)
    }),
    method("Post", &[HttpClient, Str, Dyn], Dyn, |call| {
        http(call, true)
    }),
    method("Post", &[HttpClient, Str, Dyn, Map], Dyn, |call| {
        http(call, true)
    }),
];

pub(super) const RESOURCE: Table = &[
    function("resource.Get", &[Str, Str, Str, Str], Dyn, get),
    function("resource.Get", &[Gvr, Str, Str], Dyn, get),
    function("resource.List", &[Str, Str, Str], Dyn, list),
    function("resource.List", &[Str, Str, Str, Map], Dyn, list),
    function("resource.List", &[Gvr, Str], Dyn, list),
    function("resource.List", &[Gvr, Str, Map], Dyn, list),
    function("resource.Post", &[Str, Str, Map], Dyn, post),
    function("resource.Post", &[Str, Str, Str, Map], Dyn, post),
];

pub(super) const NAMESPACED_RESOURCE: Table = &[
    function("resource.Get", &[Str, Str, Str], Dyn, get),
    function("resource.Get", &[Gvr, Str], Dyn, get),
    function("resource.List", &[Str, Str], Dyn, list),
    function("resource.List", &[Str, Str, Map], Dyn, list),
    function("resource.List", &[Gvr], Dyn, list),
    function("resource.List", &[Gvr, Map], Dyn, list),
    function("resource.Post", &[Str, Str, Map], Dyn, post),
];

pub(super) const GENERATOR: Table = &[function("generator.Apply", &[Str, List], Bool, generate)];

pub(super) const NAMESPACED_GENERATOR: Table = &[
    function("generator.Apply", &[Str, List], Bool, generate),
    function("generator.Apply", &[List], Bool, generate),
];

/// Describes what a call may look up, if anything. An argument that is not a literal becomes `*`.
pub(in crate::cel) fn need(
    name: &str,
    arguments: &[Node],
    types: &[Type],
    namespaced: bool,
) -> Option<Need> {
    let mut parts: Vec<_> = arguments
        .iter()
        .map(|argument| argument.as_text().unwrap_or("*"))
        .collect();
    if types.first() == Some(&Gvr) {
        parts.insert(0, "*");
    }
    if namespaced && name.starts_with("resource.") {
        parts.insert(parts.len().min(2), "*");
    }
    let part = |at: usize| parts.get(at).copied().unwrap_or("*");
    let objects = |name: &str| Need::Objects {
        api_version: part(0).into(),
        resource: part(1).into(),
        namespace: part(2).into(),
        name: name.into(),
    };
    match name {
        "resource.Get" => Some(objects(part(3))),
        "resource.List" => Some(objects("")),
        "resource.Post" => {
            let namespace = if parts.len() > 3 { part(2) } else { "" };
            Some(Need::Api {
                path: collection_path(part(0), part(1), namespace),
                post: true,
            })
        }
        "check" => Some(Need::Api {
            path: ACCESS_REVIEWS.into(),
            post: true,
        }),
        "image.GetMetadata" => Some(Need::Registry),
        "globalContext.Get" => Some(Need::GlobalContext(part(0).into())),
        "http.Get" | "http.Post" | "http.Client" => Some(Need::Http),
        _ => None,
    }
}

/// Asks the host. If it fails, the error's message starts with `context`.
pub(super) fn fetch<'a>(
    call: &Call<'_, 'a>,
    context: &str,
    query: &Query<'_>,
) -> Evaluated<'a, Value<'a>> {
    call.charge(LOOKUP_COST)?;
    call.host
        .fetch(query)
        .map_err(|error| lookup_error(call, context, error))
}

fn lookup_error<'a>(call: &Call<'_, 'a>, context: &str, error: LookupError) -> Error<'a> {
    match error {
        LookupError::Unavailable(cause) => Error::Unchecked(call.arena.str(&cause)),
        other => call.fail(format_args!("{context}: {other}")),
    }
}

/// The objects that a `resource` function is about.
struct Collection<'a> {
    api_version: &'a str,
    resource: &'a str,
    namespace: &'a str,
    /// The index of the first argument after those that name the collection.
    next: usize,
}

impl<'a> Collection<'a> {
    /// Reads the leading arguments of a call. A namespaced policy gives no namespace, and gets its
    /// own.
    fn of(call: &Call<'_, 'a>) -> Self {
        let (api_version, resource, next) = match call.contents(0).items() {
            [Value::Str(api_version), Value::Str(resource)] => (*api_version, *resource, 1),
            _ => (call.str(0), call.str(1), 2),
        };
        match call.host.namespace() {
            Some(namespace) => Collection {
                api_version,
                resource,
                namespace,
                next,
            },
            None => Collection {
                api_version,
                resource,
                namespace: call.str(next),
                next: next + 1,
            },
        }
    }
}

fn to_gvr<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let plural = call.copy_str(&ResourceType::guess(call.str(0), call.str(1)).plural)?;
    call.opaque(
        Gvr,
        call.arena
            .list(&[Value::Str(call.str(0)), Value::Str(plural)]),
    )
}

fn get<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let Collection {
        api_version,
        resource,
        namespace,
        next,
    } = Collection::of(call);
    let query = Query::Get {
        api_version,
        resource,
        namespace,
        name: call.str(next),
    };
    fetch(call, "failed to get resource", &query).map(Val::from)
}

fn list<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let Collection {
        api_version,
        resource,
        namespace,
        next,
    } = Collection::of(call);
    let labels: Vec<_> = string_pairs(call, next)?
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    let query = Query::List {
        api_version,
        resource,
        namespace,
        selector: &labels.join(","),
    };
    fetch(call, "failed to list resource", &query).map(Val::from)
}

fn post<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let Collection {
        api_version,
        resource,
        namespace,
        ..
    } = Collection::of(call);
    let body = go::json::to_string(call.json(call.arg(call.arguments.len() - 1))?);
    let query = Query::Api {
        path: &collection_path(api_version, resource, namespace),
        body: Some(&body),
    };
    fetch(call, "failed to create resource", &query).map(Val::from)
}

/// The API path of a type's objects, in one namespace unless that is empty.
fn collection_path(api_version: &str, resource: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    match namespace {
        "" => format!("/{root}/{api_version}/{resource}"),
        _ => format!("/{root}/{api_version}/namespaces/{namespace}/{resource}"),
    }
}

/// Reads an argument that is a map of strings. An absent one is empty.
fn string_pairs<'a>(call: &Call<'_, 'a>, at: usize) -> Evaluated<'a, Vec<(&'a str, &'a str)>> {
    let entries = call.json(call.arg(at))?.entries().iter();
    entries
        .map(|(key, value)| Ok((*key, value.as_str().ok_or(NO_OVERLOAD)?)))
        .collect()
}

fn global_context<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let query = Query::GlobalContext {
        name: call.str(0),
        projection: call.str(1),
    };
    fetch(call, "failed to get global reference", &query).map(Val::from)
}

/// Sends a GET, or a POST, for `http` or for a client that `http.Client` made.
fn http<'a>(call: &Call<'_, 'a>, post: bool) -> Evaluated<'a> {
    let ca_bundle = call.contents(0).as_str();
    let url_at = usize::from(ca_bundle.is_some());
    let body = post
        .then(|| call.json(call.arg(url_at + 1)).map(go::json::to_string))
        .transpose()?;
    let headers = &string_pairs(call, url_at + 1 + usize::from(post))?;
    let query = Query::Http {
        url: call.str(url_at),
        headers,
        body: body.as_deref(),
        ca_bundle: ca_bundle.unwrap_or_default(),
    };
    call.charge(LOOKUP_COST)?;
    let has_status = call.env.compat().http_answers_carry_their_status();
    match call.host.fetch(&query) {
        Ok(body) if has_status => decoded(call, with_status(call.arena, body, 200)),
        Ok(body) => decoded(call, body),
        Err(LookupError::NotFound(_)) if has_status => {
            decoded(call, with_status(call.arena, Value::Null, 404))
        }
        Err(error) => Err(lookup_error(call, "request failed", error)),
    }
}

/// Adds `statusCode` to an answer that is a map, and puts any other under `body` beside it. A
/// lookup that knows the exact status has added it already.
fn with_status<'a>(arena: &'a Arena, body: Value<'a>, status: i64) -> Value<'a> {
    const KEY: &str = "statusCode";
    match body {
        Value::Map(map) if map.get(KEY).is_some() => body,
        Value::Map(_) => arena.with(body, &[KEY], Value::Int(status)),
        _ => arena.map(&[("body", body), (KEY, Value::Int(status))]),
    }
}

/// Converts JSON as Go's decoder would, which makes every number a double.
pub(super) fn decoded<'a>(call: &Call<'_, 'a>, value: Value<'a>) -> Evaluated<'a> {
    match value {
        Value::Int(number) => Ok(Val::Double(number as f64)),
        Value::List(items) => call.try_list(items.iter().map(|item| decoded(call, *item))),
        Value::Map(map) => call.try_map(
            map.entries()
                .iter()
                .map(|(key, value)| Ok((Val::Str(key), decoded(call, *value)?))),
            false,
        ),
        other => Ok(other.into()),
    }
}

/// `generator.Apply`: hands objects to the host, to be created in a namespace.
fn generate<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let objects = call.json(call.arg(call.arguments.len() - 1))?.items();
    if objects.iter().any(|object| object.as_map().is_none()) {
        return Err(Error::Failed(
            "failed to generate resources: each resource must be a map",
        ));
    }
    let namespace = match (call.host.namespace(), call.arg(0)) {
        (Some(own), Val::Str(other)) if other != own => {
            return Err(call.fail(format_args!(
                "a policy in namespace {own} cannot generate resources in {other}"
            )));
        }
        (own, _) => own.unwrap_or(call.str(0)),
    };
    call.host.generate(namespace, objects);
    Ok(Val::Bool(true))
}
