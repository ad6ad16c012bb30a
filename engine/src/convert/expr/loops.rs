//! Builds CEL's macros. A loop over a list that another loop makes is fused with it.

use std::cmp::Ordering;

use super::{EMPTY_LIST, EMPTY_MAP, Expr, FALSE, Loop, LoopKind, Operator, TRUE, Var};
use super::{and, choose, is_in, not, or};

pub(in crate::convert) fn all(range: Expr, item: &Var, body: Expr) -> Expr {
    build(Loop::new(LoopKind::All, range, item, TRUE, body))
}

pub(in crate::convert) fn exists(range: Expr, item: &Var, body: Expr) -> Expr {
    build(Loop::new(LoopKind::Exists, range, item, TRUE, body))
}

/// The list of `body` for each item that `keep` holds for.
pub(in crate::convert) fn map(range: Expr, item: &Var, keep: Expr, body: Expr) -> Expr {
    build(Loop::new(LoopKind::Map, range, item, keep, body))
}

pub(in crate::convert) fn filter(range: Expr, item: &Var, keep: Expr) -> Expr {
    map(range, item, keep, item.read())
}

pub(in crate::convert) fn flatten(lists: Expr) -> Expr {
    lists.method("flatten", [])
}

pub(in crate::convert) fn keys(map: Expr) -> Expr {
    if map == EMPTY_MAP {
        EMPTY_LIST
    } else {
        Expr::Keys(map.into())
    }
}

impl Loop {
    pub(in crate::convert) fn new(
        kind: LoopKind,
        range: Expr,
        item: &Var,
        keep: Expr,
        body: Expr,
    ) -> Self {
        Loop {
            kind,
            range,
            index: None,
            item: item.clone(),
            keep,
            body,
        }
    }

    /// Finishes a loop that also has a variable for the index, or for the key in a map.
    pub(in crate::convert) fn indexed(self, index: &Var) -> Expr {
        build(Loop {
            index: Some(index.clone()),
            ..self
        })
    }

    pub(super) fn is_filter(&self) -> bool {
        self.kind == LoopKind::Map && self.index.is_none() && self.body == self.item.read()
    }
}

/// Whether a loop makes `list`, so that a loop over it can be fused.
pub(super) fn is_computed(list: &Expr) -> bool {
    match list {
        Expr::Loop(each) => each.kind == LoopKind::Map,
        Expr::Method(lists, function, _) => function == "flatten" && is_computed(lists),
        _ => false,
    }
}

/// Whether `list` is made by loops over `source`, and so is empty if that is.
pub(super) fn is_made_from(list: &Expr, source: &Expr) -> bool {
    match list {
        Expr::Loop(each) if each.kind == LoopKind::Map => {
            each.range == *source || is_made_from(&each.range, source)
        }
        Expr::Method(lists, function, _) => function == "flatten" && is_made_from(lists, source),
        _ => false,
    }
}

/// A list that [`is_made_from`] some source, made from `source` instead.
pub(super) fn with_source(list: &Expr, source: Expr) -> Expr {
    match list {
        Expr::Loop(each) => build(Loop {
            range: with_source(&each.range, source),
            ..(**each).clone()
        }),
        Expr::Method(lists, function, _) if function == "flatten" => {
            flatten(with_source(lists, source))
        }
        _ => source,
    }
}

pub(super) fn build(each: Loop) -> Expr {
    let is_empty = each.range == EMPTY_LIST || each.range == EMPTY_MAP;
    match each.kind {
        LoopKind::All if is_empty || each.body == TRUE => TRUE,
        LoopKind::Exists if is_empty || each.body == FALSE => FALSE,
        LoopKind::Map if is_empty || each.keep == FALSE => EMPTY_LIST,
        LoopKind::MapValues | LoopKind::MapEntries => Expr::Loop(each.into()),
        _ if each.index.is_some() => Expr::Loop(each.into()),
        _ => fuse(&each)
            .or_else(|| shorten(&each))
            .unwrap_or_else(|| Expr::Loop(each.into())),
    }
}

/// Joins a loop with the loop that makes its range.
fn fuse(outer: &Loop) -> Option<Expr> {
    match &outer.range {
        Expr::Loop(inner) if inner.kind == LoopKind::Map => {
            // A new variable, since the same list may be in use inside the outer loop's body.
            let item = Var::new(&inner.item.name);
            let index = inner.index.as_ref().map(|index| Var::new(&index.name));
            let renamed = |expr: &Expr| {
                let expr = expr.replace(&inner.item.read(), &item.read());
                match (&inner.index, &index) {
                    (Some(old), Some(new)) => expr.replace(&old.read(), &new.read()),
                    _ => expr,
                }
            };
            let kept = renamed(&inner.keep);
            let value = renamed(&inner.body);
            let body = outer.body.replace(&outer.item.read(), &value);
            let (keep, body) = match outer.kind {
                LoopKind::All => (TRUE, or([not(kept), body])),
                LoopKind::Exists => (TRUE, and([kept, body])),
                _ => (
                    and([kept, outer.keep.replace(&outer.item.read(), &value)]),
                    body,
                ),
            };
            Some(build(Loop {
                kind: outer.kind,
                range: inner.range.clone(),
                index,
                item,
                keep,
                body,
            }))
        }
        Expr::Method(lists, function, _)
            if function == "flatten" && matches!(**lists, Expr::Loop(_)) =>
        {
            let list = Var::new("list");
            let inner = build(Loop {
                range: list.read(),
                ..outer.clone()
            });
            let nested = build(Loop::new(outer.kind, (**lists).clone(), &list, TRUE, inner));
            Some(if outer.kind == LoopKind::Map {
                flatten(nested)
            } else {
                nested
            })
        }
        _ => None,
    }
}

/// A shorter form of a loop, if there is one.
fn shorten(each: &Loop) -> Option<Expr> {
    let item = each.item.read();
    match (each.kind, &each.range, &each.body) {
        (LoopKind::All | LoopKind::Exists, Expr::Method(list, function, _), _)
            if function == "sort" =>
        {
            Some(build(Loop {
                range: (**list).clone(),
                ..each.clone()
            }))
        }
        (LoopKind::Map, range, _) if each.is_filter() && each.keep == TRUE => Some(range.clone()),
        (LoopKind::Map, Expr::List(items), body) if items.len() == 1 => {
            let only = Expr::List(vec![body.replace(&item, &items[0])]);
            Some(choose(
                each.keep.replace(&item, &items[0]),
                only,
                EMPTY_LIST,
            ))
        }
        (LoopKind::Map, ..) => None,
        (_, Expr::If(test, then, otherwise), _) if **otherwise == EMPTY_LIST => {
            let over = |range: &Expr| {
                build(Loop {
                    range: range.clone(),
                    ..each.clone()
                })
            };
            Some(choose((**test).clone(), over(then), over(otherwise)))
        }
        (_, Expr::List(items), body) if items.len() == 1 => Some(body.replace(&item, &items[0])),
        (LoopKind::All, range, Expr::Bool(false)) => {
            Some(super::equal(range.clone().size(), Expr::Int(0)))
        }
        (LoopKind::Exists, range, Expr::Bool(true)) => Some(super::binary(
            Operator::Greater,
            range.clone().size(),
            Expr::Int(0),
        )),
        (kind, range, Expr::Binary(operator, left, right)) => {
            let other = if **left == item { right } else { left };
            if (**left != item && **right != item) || other.contains(&item) {
                return None;
            }
            let found = || is_in((**other).clone(), range.clone());
            match (kind, operator) {
                _ if is_computed(range) => None,
                (LoopKind::Exists, Operator::Equal) => Some(found()),
                (LoopKind::All, Operator::NotEqual) => Some(not(found())),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Turns a test of whether a computed list is empty into `exists` or `all`.
pub(super) fn compare_size(operator: Operator, left: &Expr, right: &Expr) -> Option<Expr> {
    let (Expr::Method(list, function, _), Expr::Int(limit @ (0 | 1))) = (left, right) else {
        return None;
    };
    if function != "size" || !is_computed(list) {
        return None;
    }
    let if_empty = operator.accepts(0.cmp(limit))?;
    let if_one = operator.accepts(1.cmp(limit))?;
    if if_empty == if_one || if_one != operator.accepts(Ordering::Greater)? {
        return None;
    }
    let has_item = exists((**list).clone(), &list.item_variable(), TRUE);
    Some(if if_one { has_item } else { not(has_item) })
}

impl Expr {
    /// Whether the items of this list are the keys of one map or of several.
    fn holds_keys(&self) -> bool {
        match self {
            Expr::Method(lists, function, _) if function == "flatten" => {
                matches!(&**lists, Expr::Loop(each) if each.body.holds_keys())
            }
            _ => matches!(self, Expr::Keys(_)),
        }
    }

    /// A new variable for the items of this list, named after the field that holds them.
    pub(in crate::convert) fn item_variable(&self) -> Var {
        let field = self.last_field().unwrap_or_default();
        let name = match field {
            _ if self.holds_keys() => "key".to_owned(),
            _ if !field.chars().all(|c| c.is_ascii_alphabetic()) => "item".to_owned(),
            _ if field.to_lowercase().ends_with("containers") => "container".to_owned(),
            "add" | "drop" => "capability".to_owned(),
            "env" => "envVar".to_owned(),
            _ if field.ends_with("ies") => format!("{}y", &field[..field.len() - 3]),
            _ if field.ends_with("sses") => field[..field.len() - 2].to_owned(),
            _ if field.ends_with('s') && field.len() > 3 => field[..field.len() - 1].to_owned(),
            _ => "item".to_owned(),
        };
        Var::new(&name)
    }
}
