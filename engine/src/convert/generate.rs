//! `generate`, as calls of `generator.Apply`.

use super::Unsupported;
use super::expr::{self, Expr, Loop, LoopKind, TRUE, Var, and, call, choose, equal, not, or, text};
use super::kinds::Kind;
use super::labels::selects;
use super::scope::Scope;
use super::term::Case;
use super::types::Type;
use super::validate::{enter, over};
use crate::classic::loops_of;
use crate::classic::pattern::resolve_references;
use crate::patch::without;
use crate::policy::{Node, Parsed};
use crate::select::parse_kind;
use crate::{Arena, Value};

/// The expressions of a GeneratingPolicy's `generate`.
pub(super) fn convert(generate: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Expr>> {
    let loops = loops_of(generate)?;
    if loops.is_empty() {
        return blueprint(generate, scope);
    }
    let mut expressions = Vec::new();
    for each in loops {
        let (inner, element, selected) = enter(&each, scope)?;
        for made in blueprint(&each, &inner)? {
            let is_left_out = not(and([selected.is_ok.clone(), selected.holds.clone()]));
            expressions.push(over(&element, LoopKind::All, TRUE, or([is_left_out, made])));
        }
    }
    Ok(expressions)
}

/// `data`, `clone` or `cloneList`.
fn blueprint(node: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Expr>> {
    let string = |node: Node<'_>| Ok(scope.string(&node)?.single().value);
    let namespace = string(node.field("namespace"))?;
    let apply = |objects| call("generator.Apply", [namespace.clone(), objects]);
    let given = |key| {
        node.optional(key)
            .filter(|field| !field.value().entries().is_empty())
    };
    if let Some(source) = given("clone") {
        let from = string(source.field("namespace"))?;
        let old_name = string(source.field("name"))?;
        let new_name = string(node.field("name"))?;
        let is_itself = and([
            equal(namespace.clone(), from.clone()),
            equal(new_name.clone(), old_name.clone()),
        ]);
        let of = resource_of(
            node.field("apiVersion").str()?,
            node.field("kind").str()?,
            scope,
        );
        let found =
            of.and_then(|of| scope.resource_call("resource.Get", of, from, Some(old_name.clone())));
        let found = scope.define("source", found.map_err(|error| error.at(&source))?);
        let copy = copy_of(
            found,
            Some(new_name).filter(|name| *name != old_name),
            scope,
        );
        return Ok(vec![or([is_itself, apply(Expr::List(vec![copy]))])]);
    }
    if let Some(sources) = given("cloneList") {
        let from = string(sources.field("namespace"))?;
        return sources.field("kinds").each(|written| {
            let (api_version, kind) = written.str()?.rsplit_once('/').unwrap_or_default();
            let list = resource_of(api_version, kind, scope)
                .and_then(|of| scope.resource_call("resource.List", of, from.clone(), None));
            let source = Var::new("source");
            let labels =
                Case::new(source.read(), Type::resource(Vec::new())).path("metadata.labels");
            let is_selected = selects(&sources.field("selector"), &labels)?;
            let list = call("dyn", [list.map_err(|error| error.at(written))?]).field("items");
            let copies = expr::map(
                list,
                &source,
                is_selected,
                copy_of(source.read(), None, scope),
            );
            Ok(or([equal(namespace.clone(), from.clone()), apply(copies)]))
        });
    }
    let arena = Arena::new();
    let data = resolve_references(&arena, &node.field("data"))?;
    if !matches!(data.value(), Value::Map(_) | Value::Null) {
        return Err(Unsupported::new(
            "a variable gives the whole of `data`",
            "write out the object's fields",
        )
        .at(&data));
    }
    let object =
        scope.template(&data.with_value(whole_object(&arena, node.value(), data.value())))?;
    // Kyverno makes nothing where a variable has no value.
    Ok(vec![or([
        not(object.is_ok.clone()),
        apply(Expr::List(vec![object.single().value])),
    ])])
}

/// `data` with the type and the name that its blueprint gives it.
fn whole_object<'a>(arena: &'a Arena, blueprint: Value<'a>, data: Value<'a>) -> Value<'a> {
    let metadata = without(arena, data.at(&["metadata"]), "namespace");
    let mut entries = vec![
        ("apiVersion", blueprint.at(&["apiVersion"])),
        ("kind", data.get("kind").unwrap_or(blueprint.at(&["kind"]))),
        (
            "metadata",
            arena.with(metadata, &["name"], blueprint.at(&["name"])),
        ),
    ];
    entries.extend(
        data.entries()
            .iter()
            .filter(|(key, _)| !matches!(*key, "apiVersion" | "kind" | "metadata")),
    );
    arena.map(&entries)
}

/// The kind that a clone or a target names.
pub(super) fn kind_of(
    api_version: &str,
    kind: &str,
    scope: &Scope<'_>,
) -> Result<Kind, Unsupported> {
    let written = format!("{api_version}/{kind}");
    let is_exact =
        !api_version.is_empty() && !written.contains(['{', '*', '?']) && !kind.contains('/');
    let target = parse_kind(&written).filter(|_| is_exact);
    let mut target = target.ok_or_else(|| {
        Unsupported::new(
            "CEL needs the exact `apiVersion` and kind here",
            "write them out",
        )
    })?;
    target.group = crate::split_api_version(api_version).0.to_owned();
    let kind = Kind::new(&target, scope.state.converter);
    kind.note_guess(scope);
    Ok(kind)
}

fn resource_of(api_version: &str, kind: &str, scope: &Scope<'_>) -> Result<[Expr; 2], Unsupported> {
    Ok([
        text(api_version),
        text(kind_of(api_version, kind, scope)?.plural),
    ])
}

/// `source` under a new name, if it gets one, and without owners, which cannot be in another namespace.
fn copy_of(source: Expr, new_name: Option<Expr>, scope: &Scope<'_>) -> Expr {
    let keeps_owners = !scope.compat().cel_clones_leave_their_owners();
    if new_name.is_none() && !keeps_owners {
        return source;
    }
    let with_entry =
        |map: Expr, key: &str, dropped: Option<&str>, change: &dyn Fn(Expr) -> Expr| {
            let field = Var::new("field");
            let value = Var::new("value");
            let keep = dropped.map_or(TRUE, |dropped| not(equal(field.read(), text(dropped))));
            let body = choose(
                equal(field.read(), text(key)),
                change(value.read()),
                value.read(),
            );
            Loop::new(LoopKind::MapValues, map, &value, keep, body).indexed(&field)
        };
    with_entry(source, "metadata", None, &|metadata| {
        let rename = |old| new_name.clone().map_or(old, |name| call("dyn", [name]));
        call(
            "dyn",
            [with_entry(
                metadata,
                "name",
                keeps_owners.then_some("ownerReferences"),
                &rename,
            )],
        )
    })
}
