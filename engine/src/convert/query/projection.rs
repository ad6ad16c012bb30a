//! Projections such as `containers[].image` and `volumes[?hostPath]`, and the lists of `foreach`.

use super::{Query, images};
use crate::convert::Unsupported;
use crate::convert::expr::{
    self, EMPTY_LIST, Expr, Loop, LoopKind, Operator, TRUE, Var, add, and, binary, not, or,
};
use crate::convert::term::{Case, Term, Test};
use crate::convert::types::{Class, Type};
use crate::jmespath::node::{Node, Projection, Spread};

impl Query<'_> {
    pub(super) fn project(
        &self,
        projection: &Projection,
        focus: Option<&Term>,
    ) -> Result<Term, Unsupported> {
        let mut source = self.node(&projection.source, focus)?;
        if matches!(
            projection.spread,
            Spread::Flatten | Spread::Values | Spread::Filter(_)
        ) {
            source = source.with_errors_as_null();
        }
        source.then(|case| {
            let is_list = matches!(case.of.class, Class::List | Class::Any);
            let items = match &projection.spread {
                Spread::Values if case.of.class == Class::ImageList => images::all_of(case),
                Spread::Values if matches!(case.of.class, Class::Map | Class::Any) => values(case),
                Spread::Values => return Ok(Term::NULL),
                _ if !is_list => return Ok(Term::NULL),
                Spread::Flatten => flattened(case),
                Spread::Slice { start, stop, step } => slice(case, *start, *stop, *step)?,
                Spread::Items | Spread::Filter(_) => without_nulls(case),
            };
            self.project_items(&items, projection)
        })
    }

    fn project_items(&self, items: &Case, projection: &Projection) -> Result<Term, Unsupported> {
        let item = items.value.item_variable();
        let focus = Term::new(item.read(), items.of.item());
        let kept = match &projection.spread {
            Spread::Filter(condition) => self.test(condition, Some(&focus))?,
            _ => Test {
                holds: TRUE,
                is_ok: TRUE,
            },
        };
        let each = self.node(&projection.each, Some(&focus))?;
        let value = each.single();
        let list = expr::map(
            items.value.clone(),
            &item,
            and([kept.holds.clone(), each.is_present()]),
            value.value,
        );
        let is_ok = expr::all(
            items.value.clone(),
            &item,
            and([kept.is_ok, or([not(kept.holds), each.is_ok])]),
        );
        Ok(Term::new(list, Type::list_of(value.of)).requiring(is_ok))
    }

    /// Evaluates the `&expression` of a function on each item of `list`.
    pub(super) fn map_items(&self, reference: &Node, list: &Case) -> Result<Term, Unsupported> {
        let item = list.value.item_variable();
        let each = self.node(reference, Some(&Term::new(item.read(), list.of.item())))?;
        let of = if each.is_present() == TRUE {
            each.single().of
        } else {
            Type::default()
        };
        let mapped = expr::map(list.value.clone(), &item, TRUE, each.or_else(Expr::Null));
        Ok(Term::new(mapped, Type::list_of(of)).requiring(expr::all(
            list.value.clone(),
            &item,
            each.is_ok,
        )))
    }
}

/// The list of a map's values.
pub(super) fn values(map: &Case) -> Case {
    let key = Var::new("key");
    let list = expr::map(
        map.value.clone(),
        &key,
        TRUE,
        map.value.clone().at(key.read()),
    );
    Case::new(list, Type::list_of(map.of.item()))
}

/// Joins the lists that `as_items` makes of each part of a written list.
fn join_parts(parts: &[Term], as_items: fn(&Case) -> Case) -> Case {
    let mut joined = EMPTY_LIST;
    let mut item: Option<Type> = None;
    for case in parts.iter().flat_map(|part| &part.cases) {
        let items = as_items(case);
        joined = add(joined, items.or_else(EMPTY_LIST));
        item = Some(item.map_or_else(|| items.of.item(), |known| known.either(&items.of.item())));
    }
    Case::new(joined, Type::list_of(item.unwrap_or_default()))
}

fn list_of_one(case: &Case) -> Case {
    Case {
        when: case.when.clone(),
        value: Expr::List(vec![case.value.clone()]),
        of: Type::list_of(case.of.clone()),
    }
}

/// A list as it is, and any other value as a list of one. A value without a schema is taken for a list.
fn list_or_one(case: &Case) -> Case {
    if matches!(case.of.class, Class::List | Class::Any) {
        case.clone()
    } else {
        list_of_one(case)
    }
}

fn without_nulls(list: &Case) -> Case {
    list.of
        .parts
        .as_ref()
        .map_or_else(|| list.clone(), |parts| join_parts(parts, list_of_one))
}

fn flattened(list: &Case) -> Case {
    if let Some(parts) = &list.of.parts {
        return join_parts(parts, list_or_one);
    }
    let item = list.of.item();
    // Without a schema, `a[].b[]` says that each `b` is a list, while `a[]` says nothing.
    let is_projected = matches!(&list.value, Expr::Loop(each) if each.body != each.item.read());
    if item.class == Class::List || (item.class == Class::Any && is_projected) {
        return Case::new(
            expr::flatten(list.value.clone()),
            Type::list_of(item.item()),
        );
    }
    list.clone()
}

fn slice(
    list: &Case,
    start: Option<i32>,
    stop: Option<i32>,
    step: i32,
) -> Result<Case, Unsupported> {
    if step != 1 {
        return Err(Unsupported::new(
            "a slice has a step",
            "filter on the index with `transformList`",
        ));
    }
    let index = Var::new("index");
    let item = list.value.item_variable();
    let within = |operator, bound: Option<i32>| match bound.map(i64::from) {
        None => TRUE,
        Some(back @ ..0) => binary(
            operator,
            index.read(),
            binary(
                Operator::Subtract,
                list.value.clone().size(),
                Expr::Int(-back),
            ),
        ),
        Some(bound) => binary(operator, index.read(), Expr::Int(bound)),
    };
    let keep = and([
        within(Operator::GreaterOrEqual, start),
        within(Operator::Less, stop),
    ]);
    let sliced =
        Loop::new(LoopKind::Map, list.value.clone(), &item, keep, item.read()).indexed(&index);
    Ok(Case::new(sliced, Type::list_of(list.of.item())))
}

/// What a `foreach` runs over: nothing if its list is null or an error, and a value that is no
/// list by itself.
pub(in crate::convert) fn elements(list: Term) -> Case {
    let mut lists = list.with_errors_as_null();
    for case in &mut lists.cases {
        let items = if case.of.class == Class::List {
            without_nulls(case)
        } else {
            list_or_one(case)
        };
        *case = Case {
            when: case.when.clone(),
            ..items
        };
    }
    Case::new(
        lists.or_else(EMPTY_LIST),
        Type::list_of(lists.single().of.item()),
    )
}
