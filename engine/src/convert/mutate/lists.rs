//! The lists of a strategic merge patch. Kyverno moves the items that a patch names to the front.

use super::strategic::{self, CONDITIONS, Merge, has_anchor, pruned};
use super::{Change, Place, joined};
use crate::classic::pattern::Anchor;
use crate::convert::Unsupported;
use crate::convert::expr::{
    self, EMPTY_LIST, Expr, Loop, LoopKind, TRUE, Var, add, and, equal, is_in, not, or, text,
};
use crate::convert::scope::{Element, Scope};
use crate::convert::term::Case;
use crate::schema::strategic_merge::MergeSchema;
use crate::{Arena, Value};

const ANCHORS: [Anchor; 3] = [Anchor::Condition, Anchor::Global, Anchor::AddIfAbsent];

pub(super) fn merge(
    patch: Value<'_>,
    place: &Place,
    schema: MergeSchema,
    scope: &Scope<'_>,
) -> Result<Merge, Unsupported> {
    if has_anchor(patch, &ANCHORS) {
        return anchored(patch.items(), place, schema, scope);
    }
    let arena = Arena::new();
    let Some(patch) = pruned(&arena, patch) else {
        return Ok(Merge::condition(TRUE));
    };
    let Some(keys) = schema.merge_keys else {
        return Ok(Merge::of(vec![
            place.set(scope.value(patch)?.single().value),
        ]));
    };
    if !scope.loops.is_empty() && !place.pointer.has_free_variable() {
        return Err(Unsupported::new(
            "each element of a loop is merged into one list",
            "append with `patchesJson6902`",
        ));
    }
    match keys {
        [] => {
            let new = scope.value(patch)?.single().value;
            let item = place.current.value.item_variable();
            let others = expr::filter(
                place.current.or_else(EMPTY_LIST),
                &item,
                not(is_in(item.read(), new.clone())),
            );
            Ok(Merge::of(vec![place.set(add(new, others))]))
        }
        [key] => by_key(patch.items(), key, place, schema, scope),
        _ => Err(Unsupported::new(
            "this list is merged by two keys, in an order that CEL cannot follow",
            "append with `patchesJson6902`",
        )),
    }
}

/// Brings the items that the patch names to the front, new or old, and then merges into each.
fn by_key(
    items: &[Value<'_>],
    key: &str,
    place: &Place,
    schema: MergeSchema,
    scope: &Scope<'_>,
) -> Result<Merge, Unsupported> {
    let old = place.current.or_else(EMPTY_LIST);
    let item = old.item_variable();
    let own_key = Case::new(item.read(), place.current.of.item())
        .field(key)
        .or_else(text(""));
    let named = |wanted: Expr| expr::filter(old.clone(), &item, equal(own_key.clone(), wanted));
    let arena = Arena::new();
    let mut names = Vec::new();
    let mut changes = Vec::new();
    for (index, patch) in (0..).zip(items) {
        let written = patch.get(key).ok_or_else(|| {
            Unsupported::new(
                format!("an item has no `{key}`, so Kyverno drops the list's other items"),
                format!("give it a `{key}`"),
            )
        })?;
        let wanted = scope.value(written)?.required().single().value;
        let found = Case::new(named(wanted.clone()), place.current.of.clone()).entry(Expr::Int(0));
        let mut inner = place.item(Expr::Int(index), found);
        inner.current.of = inner.current.of.without_required_fields();
        changes.extend(
            strategic::map(
                crate::patch::without(&arena, *patch, key),
                &inner,
                schema.item(),
                scope,
            )?
            .changes,
        );
        names.push(wanted);
    }
    let names = Expr::List(names);
    let wanted = Var::new(key);
    let old_or_new = Case::new(named(wanted.read()), place.current.of.clone())
        .entry(Expr::Int(0))
        .or_else(Expr::Map(vec![(text(key), wanted.read())]));
    let others = expr::filter(
        old.clone(),
        &item,
        not(is_in(own_key.clone(), names.clone())),
    );
    changes.insert(
        0,
        place.set(add(expr::map(names, &wanted, TRUE, old_or_new), others)),
    );
    Ok(Merge::of(changes))
}

/// An item with anchors, which either selects items of the object's list or asks a question of it.
fn anchored(
    items: &[Value<'_>],
    place: &Place,
    schema: MergeSchema,
    scope: &Scope<'_>,
) -> Result<Merge, Unsupported> {
    let [patch] = *items else {
        return Err(Unsupported::new(
            "Kyverno drops the wrong items from a list that has an anchored item among others",
            "give each item its own rule",
        ));
    };
    let is_global = has_anchor(patch, &[Anchor::Global]);
    if has_anchor(patch, &[Anchor::AddIfAbsent])
        || (is_global && has_anchor(patch, &[Anchor::Condition]))
    {
        return Err(Unsupported::new(
            "Kyverno decides these anchors once, by the first item of the list, and not for each item",
            "loop over the list with `foreach`, and select by `(name): \"{{ element.name }}\"`",
        ));
    }
    let item = place.current.value.item_variable();
    if is_global {
        let inner = place.item(
            Expr::Int(0),
            Case::new(item.read(), place.current.of.item()),
        );
        let applies = strategic::map(patch, &inner, schema.item(), scope)?.applies;
        let list = place.current.value.clone();
        let is_met = or([
            equal(list.clone().size(), Expr::Int(0)),
            expr::exists(list, &item, applies),
        ]);
        return Ok(Merge::condition(and([place.current.when.clone(), is_met])));
    }
    if !scope.loops.is_empty() {
        return Err(Unsupported::new(
            "each element of a loop selects items of another list",
            "use `patchesJson6902` in a loop over that list",
        ));
    }
    selected(patch, &item, TRUE, place, schema, scope)
}

/// Merges `patch` into each `item` of the list for which its anchors and `is_wanted` hold.
fn selected(
    patch: Value<'_>,
    item: &Var,
    is_wanted: Expr,
    place: &Place,
    schema: MergeSchema,
    scope: &Scope<'_>,
) -> Result<Merge, Unsupported> {
    if schema.merge_keys != Some(&["name"]) {
        return Err(Unsupported::new(
            "Kyverno replaces this list with the items that the anchors select",
            "use `patchesJson6902` in a `foreach`",
        ));
    }
    if has_anchored_list(patch) {
        return Err(Unsupported::new(
            "a list with anchors stands inside another",
            "use `patchesJson6902` in nested loops",
        ));
    }
    let index = Var::new("index");
    let inner = place.item(
        index.read(),
        Case::new(item.read(), place.current.of.item()),
    );
    let merge = strategic::map(patch, &inner, schema.item(), scope)?;
    let has_name = not(equal(item.read().field("name"), text("")));
    let is_selected = and([is_wanted, merge.applies, merge.has_content]);
    // Every item that a server accepts has a name, so asking only for that moves none.
    let moves_items = is_selected.given(&has_name) != TRUE;
    let list = place.current.or_else(EMPTY_LIST);
    let (chosen, keep) = if moves_items {
        (expr::filter(list.clone(), item, is_selected.clone()), TRUE)
    } else {
        (list.clone(), is_selected.clone())
    };
    let mut changes = Vec::new();
    if moves_items {
        let others = expr::filter(list.clone(), item, not(is_selected.clone()));
        changes.push(
            place
                .set(add(chosen.clone(), others))
                .only_if(place.current.when.clone()),
        );
    }
    let operations = match joined(&merge.changes) {
        Expr::List(mut only) if only.len() == 1 => {
            Loop::new(LoopKind::Map, chosen, item, keep, only.remove(0)).indexed(&index)
        }
        several => {
            expr::flatten(Loop::new(LoopKind::Map, chosen, item, keep, several).indexed(&index))
        }
    };
    changes.push(Change {
        when: TRUE,
        operations,
        is_preparation: false,
    });
    Ok(Merge {
        changes,
        applies: TRUE,
        has_content: expr::exists(list, item, is_selected),
    })
}

fn has_anchored_list(patch: Value<'_>) -> bool {
    patch.entries().iter().any(|(_, child)| match child {
        Value::List(_) => has_anchor(*child, &ANCHORS),
        _ => has_anchored_list(*child),
    })
}

/// Converts the usual loop, whose patch names its own element in the list that the loop runs over.
/// Returns `None` for any other.
pub(super) fn for_own_items(
    mut patch: Value<'_>,
    element: &Element,
    is_wanted: &Expr,
    scope: &Scope<'_>,
) -> Result<Option<Vec<Change>>, Unsupported> {
    let mut place = Place::root(scope);
    let mut schema = strategic::merge_schema(scope);
    while let [(key, child)] = *patch.entries() {
        if Anchor::split(key).0.is_some() || key.contains("{{") {
            return Ok(None);
        }
        place = place.field(key);
        schema = schema.field(key).unwrap_or(MergeSchema::UNKNOWN);
        patch = child;
    }
    let [item] = *patch.items() else {
        return Ok(None);
    };
    let Some((key, name)) = ["(name)", "name"]
        .into_iter()
        .find_map(|key| Some((key, item.get(key)?)))
    else {
        return Ok(None);
    };
    let own_list = place.current.or_else(EMPTY_LIST);
    let arena = Arena::new();
    let rest = crate::patch::without(&arena, item, key);
    // Without an anchor, a name from another list would add an item. With `+()` alone, Kyverno
    // patches every item.
    let is_own_list = match key {
        "name" => element.list.value == own_list && !has_anchor(rest, &ANCHORS),
        _ => element.list.value.addends().contains(&&own_list),
    };
    let adds_own_key = rest
        .entries()
        .iter()
        .any(|(key, _)| Anchor::split(key).0 == Some(Anchor::AddIfAbsent));
    let names_element = scope.value(name)?.single().value == element.item.read().field("name");
    if !is_own_list || !names_element || adds_own_key || has_anchor(rest, &CONDITIONS[1..]) {
        return Ok(None);
    }
    let changes = selected(
        rest,
        &element.item,
        is_wanted.clone(),
        &place,
        schema,
        scope,
    )?
    .changes;
    Ok((!joined(&changes).contains(&element.index.read())).then_some(changes))
}
