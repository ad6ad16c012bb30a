//! `patchStrategicMerge`: maps, scalars and anchors.

use super::{Change, Place, lists};
use crate::classic::pattern::{Anchor, Pattern, resolve_references};
use crate::convert::expr::{EMPTY_MAP, Expr, FALSE, TRUE, and, call, choose, equal, name, not, or};
use crate::convert::scope::Scope;
use crate::convert::term::Case;
use crate::convert::types::Class;
use crate::convert::{Unsupported, pattern};
use crate::policy::{Node, Parsed};
use crate::schema::strategic_merge::MergeSchema;
use crate::{Arena, Value};

/// What a part of a patch does.
pub(super) struct Merge {
    pub(super) changes: Vec<Change>,
    /// Whether its conditional and global anchors hold.
    pub(super) applies: Expr,
    /// Whether anything is left of it once its anchors are decided. Kyverno drops it otherwise.
    pub(super) has_content: Expr,
}

impl Merge {
    pub(super) fn of(changes: Vec<Change>) -> Self {
        Merge {
            changes,
            applies: TRUE,
            has_content: TRUE,
        }
    }

    pub(super) fn condition(applies: Expr) -> Self {
        Merge {
            changes: Vec::new(),
            applies,
            has_content: FALSE,
        }
    }
}

pub(super) fn convert(written: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Change>> {
    let arena = Arena::new();
    let patch = resolve_references(&arena, written)?.value();
    if !scope.loops.is_empty() && has_anchor(patch, &[Anchor::AddIfAbsent]) {
        return Err(Unsupported::new(
            "whether `+()` adds a key depends on what earlier elements added",
            "use `patchesJson6902`",
        )
        .at(written));
    }
    let merge = map(patch, &Place::root(scope), merge_schema(scope), scope);
    let merge = merge.map_err(|error| error.at(written))?;
    Ok(merge
        .changes
        .into_iter()
        .map(|change| change.only_if(merge.applies.clone()))
        .collect())
}

/// Which lists are merged by key, for the kind that the rule's patches describe.
pub(super) fn merge_schema(scope: &Scope<'_>) -> MergeSchema {
    let kinds = &scope.subject().kinds;
    let chosen = kinds
        .iter()
        .find(|kind| kind.name == "Pod" && scope.subject().has_autogen)
        .or(kinds.first());
    let Some(kind) = chosen else {
        return MergeSchema::UNKNOWN;
    };
    let arena = Arena::new();
    let object = [
        ("apiVersion", Value::Str(kind.built_in.unwrap_or_default())),
        ("kind", Value::Str(&kind.name)),
    ];
    MergeSchema::of(arena.map(&object))
}

/// Whether some key at any depth has one of `anchors`.
pub(super) fn has_anchor(patch: Value<'_>, anchors: &[Anchor]) -> bool {
    let in_entry = |(key, child): &(&str, Value<'_>)| {
        Anchor::split(key)
            .0
            .is_some_and(|anchor| anchors.contains(&anchor))
            || has_anchor(*child, anchors)
    };
    patch.items().iter().any(|item| has_anchor(*item, anchors))
        || patch.entries().iter().any(in_entry)
}

pub(super) const CONDITIONS: [Anchor; 2] = [Anchor::Condition, Anchor::Global];

/// A value without its conditions, the marks of `+()` and the maps that are then empty, as
/// Kyverno leaves it. `None` if nothing is left.
pub(super) fn pruned<'a>(arena: &'a Arena, value: Value<'a>) -> Option<Value<'a>> {
    match value {
        Value::Map(map) => {
            let entries =
                map.entries()
                    .iter()
                    .filter_map(|&(key, child)| match Anchor::split(key) {
                        (Some(Anchor::Condition | Anchor::Global), _)
                            if !matches!(child, Value::Map(_) | Value::List(_)) =>
                        {
                            None
                        }
                        (Some(Anchor::AddIfAbsent), name) => Some((name, pruned(arena, child)?)),
                        _ => Some((key, pruned(arena, child)?)),
                    });
            let entries: Vec<_> = entries.collect();
            (!entries.is_empty()).then(|| arena.map(&entries))
        }
        Value::List(items @ [_, ..]) => {
            let plain = items.iter().filter(|item| !has_anchor(**item, &CONDITIONS));
            let items: Vec<_> = plain.filter_map(|item| pruned(arena, *item)).collect();
            (!items.is_empty()).then(|| arena.list(&items))
        }
        other => Some(other),
    }
}

/// Merges the entries of `patch` into the map at `place`, which the caller has prepared.
pub(super) fn map(
    patch: Value<'_>,
    place: &Place,
    schema: MergeSchema,
    scope: &Scope<'_>,
) -> Result<Merge, Unsupported> {
    let mut whole = Merge::condition(TRUE);
    for &(written, value) in patch.entries() {
        if written.starts_with('$') {
            return Err(Unsupported::new(
                format!("the directive `{written}` is not converted"),
                "use `patchesJson6902`",
            ));
        }
        let (anchor, key) = match Anchor::split(written) {
            (Some(Anchor::Equality | Anchor::Existence | Anchor::Negation), _) => {
                return Err(Unsupported::new(
                    format!("in a patch, Kyverno takes `{written}` for a field's name"),
                    "use `(key)` or `+(key)`",
                ));
            }
            split => split,
        };
        let inner = child(place, key, scope)?;
        let inner_schema = schema.field(key).unwrap_or(MergeSchema::UNKNOWN);
        let part = match anchor {
            None => entry(value, &inner, inner_schema, scope)?,
            Some(Anchor::AddIfAbsent) => add_if_absent(value, &inner, scope)?,
            Some(_) => condition(value, &inner, inner_schema, scope)?,
        };
        whole.changes.extend(part.changes);
        whole.applies = and([whole.applies, part.applies]);
        whole.has_content = or([whole.has_content, part.has_content]);
    }
    Ok(whole)
}

fn child(place: &Place, key: &str, scope: &Scope<'_>) -> Result<Place, Unsupported> {
    if !key.contains("{{") {
        return Ok(place.field(key));
    }
    let key = scope.text(key)?.spliced()?.single().value;
    Ok(place.below(
        call("jsonpatch.escapeKey", [key.clone()]),
        place.current.entry(key),
    ))
}

fn condition(
    value: Value<'_>,
    place: &Place,
    schema: MergeSchema,
    scope: &Scope<'_>,
) -> Result<Merge, Unsupported> {
    let is_present = place.current.when.clone();
    let present = Case {
        when: TRUE,
        ..place.current.clone()
    };
    // A condition that adds keys asks only that its own key be there.
    let adds = |(key, _): &(&str, Value<'_>)| Anchor::split(key).0 == Some(Anchor::AddIfAbsent);
    if value.entries().iter().any(adds) && !has_anchor(value, &CONDITIONS) {
        let merge = map(
            value,
            &Place {
                current: present,
                ..place.clone()
            },
            schema,
            scope,
        )?;
        return Ok(Merge {
            applies: is_present,
            ..merge
        });
    }
    if matches!(value, Value::Map(_) | Value::List(_)) && pruned(&Arena::new(), value).is_some() {
        return Err(Unsupported::new(
            "Kyverno writes the plain fields inside a conditional anchor into the object",
            "put anchors on those fields too, or test them in `preconditions`",
        ));
    }
    let fit = pattern::check(&Pattern::new(value), &present, scope)?;
    Ok(Merge::condition(and([is_present, fit.passes()])))
}

fn add_if_absent(value: Value<'_>, place: &Place, scope: &Scope<'_>) -> Result<Merge, Unsupported> {
    if has_anchor(value, &CONDITIONS) {
        return Err(Unsupported::new(
            "a condition stands inside `+()`",
            "test it in `preconditions`",
        ));
    }
    let arena = Arena::new();
    let Some(value) = pruned(&arena, value) else {
        return Ok(Merge::condition(TRUE));
    };
    let new = scope.value(value)?;
    let is_absent = not(place.current.when.clone());
    let change = match new.is_present() {
        TRUE => place.set(place.current.or_else(new.single().value)),
        is_present => place
            .set(new.single().value)
            .only_if(and([is_absent.clone(), is_present])),
    };
    Ok(Merge {
        changes: vec![change],
        applies: TRUE,
        has_content: is_absent,
    })
}

/// Merges a value whose key has no anchor.
fn entry(
    value: Value<'_>,
    place: &Place,
    schema: MergeSchema,
    scope: &Scope<'_>,
) -> Result<Merge, Unsupported> {
    match value {
        Value::Map(_) => {
            let mut merge = map(value, place, schema, scope)?;
            let is_needed = merge.has_content.given(&not(place.current.when.clone()));
            if let Some(preparation) = place.prepare(EMPTY_MAP) {
                merge.changes.insert(0, preparation.only_if(is_needed));
            }
            Ok(merge)
        }
        Value::List(_) => lists::merge(value, place, schema, scope),
        _ => scalar(value, place, scope),
    }
}

/// Sets a field, or removes it if the value is null.
fn scalar(value: Value<'_>, place: &Place, scope: &Scope<'_>) -> Result<Merge, Unsupported> {
    let new = scope.value(value)?;
    let mut changes = Vec::new();
    for case in &new.cases {
        if matches!(case.of.class, Class::Map | Class::List)
            || matches!(place.current.of.class, Class::Map | Class::List)
        {
            return Err(Unsupported::new(
                "a map or a list from a variable is merged into the object",
                "name its fields, or use `patchesJson6902`",
            ));
        }
        // Kyverno turns a number or a boolean that replaces a string into a string.
        let is_other_scalar = matches!(case.of.class, Class::Number | Class::Bool);
        let replaces_text = match place.current.of.class {
            Class::Number | Class::Bool => FALSE,
            _ => equal(
                call("type", [place.current.or_else(Expr::Int(0))]),
                name("string"),
            ),
        };
        let written = if is_other_scalar {
            choose(replaces_text, case.as_text(), case.value.clone())
        } else {
            case.value.clone()
        };
        changes.push(place.set(written).only_if(case.when.clone()));
    }
    changes.push(place.remove().only_if(not(new.is_present())));
    Ok(Merge::of(changes))
}
