//! Kubernetes' authorizer library. A check is the `spec` of a SubjectAccessReview, built up call by
//! call and then posted to the API server. The authorizer itself holds the admission request.

use super::lookups::{ACCESS_REVIEWS, fetch};
use super::{Call, Table, method};
use crate::cel::Type::{
    self, Authorizer, Bool, Decision, GroupCheck, PathCheck, ResourceCheck, String as Str,
};
use crate::cel::error::Evaluated;
use crate::cel::{Error, Val};
use crate::{Query, Value, go};

const RESOURCE: &str = "resourceAttributes";
const NON_RESOURCE: &str = "nonResourceAttributes";

pub(super) const FUNCTIONS: Table = &[
    method(
        "serviceAccount",
        &[Authorizer, Str, Str],
        Authorizer,
        service_account,
    ),
    method("path", &[Authorizer, Str], PathCheck, |call| {
        require(call, "path must not be empty")?;
        set(call, PathCheck, subject(call), &[NON_RESOURCE, "path"])
    }),
    method("group", &[Authorizer, Str], GroupCheck, |call| {
        set(call, GroupCheck, subject(call), &[RESOURCE, "group"])
    }),
    method("resource", &[GroupCheck, Str], ResourceCheck, |call| {
        require(call, "resource must not be empty")?;
        narrow(call, &[RESOURCE, "resource"])
    }),
    method(
        "subresource",
        &[ResourceCheck, Str],
        ResourceCheck,
        |call| narrow(call, &[RESOURCE, "subresource"]),
    ),
    method("namespace", &[ResourceCheck, Str], ResourceCheck, |call| {
        narrow(call, &[RESOURCE, "namespace"])
    }),
    method("name", &[ResourceCheck, Str], ResourceCheck, |call| {
        narrow(call, &[RESOURCE, "name"])
    }),
    method(
        "fieldSelector",
        &[ResourceCheck, Str],
        ResourceCheck,
        |call| narrow(call, &[RESOURCE, "fieldSelector", "rawSelector"]),
    ),
    method(
        "labelSelector",
        &[ResourceCheck, Str],
        ResourceCheck,
        |call| narrow(call, &[RESOURCE, "labelSelector", "rawSelector"]),
    ),
    method(
        "@requestResource",
        &[Authorizer],
        ResourceCheck,
        request_resource,
    ),
    method("check", &[ResourceCheck, Str], Decision, |call| {
        check(call, RESOURCE)
    }),
    method("check", &[PathCheck, Str], Decision, |call| {
        require(call, "HTTP request verb must not be empty")?;
        check(call, NON_RESOURCE)
    }),
    method("allowed", &[Decision], Bool, |call| {
        Ok(Val::Bool(
            call.contents(0).at(&["allowed"]) == Value::Bool(true),
        ))
    }),
    method("reason", &[Decision], Str, |call| {
        Ok(Val::Str(call.contents(0).str_at(&["reason"])))
    }),
    method("errored", &[Decision], Bool, |call| {
        Ok(Val::Bool(!evaluation_error(call).is_empty()))
    }),
    method("error", &[Decision], Str, |call| {
        Ok(Val::Str(evaluation_error(call)))
    }),
];

fn evaluation_error<'a>(call: &Call<'_, 'a>) -> &'a str {
    call.contents(0).str_at(&["evaluationError"])
}

/// Fails with the message `otherwise` if the method's argument is blank.
fn require<'a>(call: &Call<'_, 'a>, otherwise: &'static str) -> Evaluated<'a, ()> {
    if call.str(1).trim().is_empty() {
        Err(Error::Failed(otherwise))
    } else {
        Ok(())
    }
}

/// Starts a review's `spec` with the user that the authorizer stands for.
fn subject<'a>(call: &Call<'_, 'a>) -> Value<'a> {
    let user = call.contents(0).at(&["userInfo"]);
    let fields = [
        ("user", "username"),
        ("groups", "groups"),
        ("uid", "uid"),
        ("extra", "extra"),
    ];
    let given: Vec<_> = fields
        .into_iter()
        .filter_map(|(name, key)| Some((name, user.get(key)?)))
        .collect();
    call.arena.map(&given)
}

/// Puts the method's argument into `review` at `keys`, and wraps that as a value of type `own`.
fn set<'a>(call: &Call<'_, 'a>, own: Type, review: Value<'a>, keys: &[&'a str]) -> Evaluated<'a> {
    call.opaque(own, call.arena.with(review, keys, Value::Str(call.str(1))))
}

/// Adds the method's argument to a resource check, at `keys`.
fn narrow<'a>(call: &Call<'_, 'a>, keys: &[&'a str]) -> Evaluated<'a> {
    set(call, ResourceCheck, call.contents(0), keys)
}

fn service_account<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let namespace = call.str(1);
    let name = call.str(2);
    let username = call.copy_str(&format!("system:serviceaccount:{namespace}:{name}"))?;
    let groups = [
        "system:serviceaccounts",
        call.copy_str(&format!("system:serviceaccounts:{namespace}"))?,
    ];
    let user = call.arena.map(&[
        ("username", Value::Str(username)),
        ("groups", call.arena.list(&groups.map(Value::Str))),
    ]);
    call.opaque(Authorizer, call.arena.map(&[("userInfo", user)]))
}

/// `authorizer.requestResource`: a check of the resource that the admission request is about.
fn request_resource<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let part = |keys: &[&str]| Value::Str(call.contents(0).str_at(keys));
    let attributes = call.arena.map(&[
        ("group", part(&["resource", "group"])),
        ("resource", part(&["resource", "resource"])),
        ("subresource", part(&["subResource"])),
        ("namespace", part(&["namespace"])),
        ("name", part(&["name"])),
    ]);
    call.opaque(
        ResourceCheck,
        call.arena.with(subject(call), &[RESOURCE], attributes),
    )
}

/// Completes a review with the verb, and posts it to the API server.
fn check<'a>(call: &Call<'_, 'a>, attributes: &'a str) -> Evaluated<'a> {
    let mut spec = call.arena.with(
        call.contents(0),
        &[attributes, "verb"],
        Value::Str(call.str(1)),
    );
    // The server refuses a review that is about nobody.
    if spec.str_at(&["user"]).is_empty() && spec.at(&["groups"]).items().is_empty() {
        spec = call
            .arena
            .with(spec, &["user"], Value::Str("system:anonymous"));
    }
    let review = call.arena.map(&[
        ("apiVersion", Value::Str("authorization.k8s.io/v1")),
        ("kind", Value::Str("SubjectAccessReview")),
        ("spec", spec),
    ]);
    let query = Query::Api {
        path: ACCESS_REVIEWS,
        body: Some(&go::json::to_string(review)),
    };
    call.opaque(
        Decision,
        fetch(call, "failed to check access", &query)?.at(&["status"]),
    )
}
