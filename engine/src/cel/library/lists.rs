//! Kubernetes' list functions, and the lists and sets extensions.

use std::cmp::Ordering;

use rustc_hash::FxHashSet;

use super::call::count;
use super::{Call, Table, function, method};
use crate::cel::Type::{Bool, Duration, Dyn, Int, List};
use crate::cel::error::Evaluated;
use crate::cel::node::Operator;
use crate::cel::val::Items;
use crate::cel::{Error, Type, Val};

pub(super) const FUNCTIONS: Table = &[
    method("isSorted", &[List], Bool, is_sorted),
    method("sum", &[List], Dyn, sum),
    method("min", &[List], Dyn, |call| {
        extreme(call, "min", Ordering::Less)
    }),
    method("max", &[List], Dyn, |call| {
        extreme(call, "max", Ordering::Greater)
    }),
    method("indexOf", &[List, Dyn], Int, |call| {
        position(call, call.items(0)?.enumerate())
    }),
    method("lastIndexOf", &[List, Dyn], Int, |call| {
        position(call, call.items(0)?.enumerate().rev())
    }),
    method("slice", &[List, Int, Int], List, slice),
    method("flatten", &[List], List, flatten),
    method("flatten", &[List, Int], List, flatten),
    method("distinct", &[List], List, distinct),
    method("reverse", &[List], List, |call| {
        call.list(call.items(0)?.rev())
    }),
    method("sort", &[List], List, |call| {
        call.sorted(call.items(0)?.map(|item| Ok((item, item))))
    }),
    function("lists.range", &[Int], List, |call| {
        call.list((0..call.int(0)).map(Val::Int))
    }),
    function("sets.contains", &[List, List], Bool, |call| {
        lacks_any(call, 0, 1).map(|lacks| Val::Bool(!lacks))
    }),
    function("sets.equivalent", &[List, List], Bool, |call| {
        Ok(Val::Bool(
            !lacks_any(call, 0, 1)? && !lacks_any(call, 1, 0)?,
        ))
    }),
    function("sets.intersects", &[List, List], Bool, |call| {
        any_item(call, 0, 1, true).map(Val::Bool)
    }),
];

/// Reads the receiver's items, and checks that their type `fits` the method. Like cel-go, it looks
/// only at the first item.
fn items_of<'a>(
    call: &Call<'_, 'a>,
    name: &str,
    fits: fn(Type) -> bool,
) -> Evaluated<'a, Items<'a>> {
    let items = call.items(0)?;
    call.charge_bytes(items.clone().map(Val::byte_len).sum())?;
    match items.clone().next() {
        Some(first) if !fits(first.type_of()) => {
            Err(call.fail(format_args!("no such overload: {name}(list)")))
        }
        _ => Ok(items),
    }
}

fn is_sorted<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let items = items_of(call, "isSorted", Type::is_ordered)?;
    Ok(Val::Bool(items.is_sorted_by(|a, b| {
        a.order(*b) != Some(Ordering::Greater)
    })))
}

fn sum<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut items = items_of(call, "sum", |first| first.is_number() || first == Duration)?;
    let first = items.next().unwrap_or(Val::Int(0));
    items.try_fold(first, |sum, item| call.apply(Operator::Add, sum, item))
}

/// Finds the least or the greatest item, as `wanted` says.
fn extreme<'a>(call: &Call<'_, 'a>, name: &str, wanted: Ordering) -> Evaluated<'a> {
    let items = items_of(call, name, Type::is_ordered)?;
    let best = items.reduce(|best, item| {
        if item.order(best) == Some(wanted) {
            item
        } else {
            best
        }
    });
    best.ok_or_else(|| call.fail(format_args!("{name} called on empty list")))
}

/// Finds the index of the first of `items` that equals the argument, or -1.
fn position<'a>(
    call: &Call<'_, 'a>,
    items: impl Iterator<Item = (usize, Val<'a>)>,
) -> Evaluated<'a> {
    for (at, item) in items {
        if call.equal(item, call.arg(1))? {
            return Ok(count(at));
        }
    }
    Ok(Val::Int(-1))
}

fn slice<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let items = call.items(0)?;
    let start = call.int(1);
    let end = call.int(2);
    let problem = match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) if start > end => {
            "start index must be less than or equal to end index".into()
        }
        (Ok(_), Ok(end)) if end > items.len() => format!("list is length {}", items.len()),
        (Ok(start), Ok(end)) => return call.list(items.take(end).skip(start)),
        _ => "negative indexes not supported".into(),
    };
    Err(call.fail(format_args!("cannot slice({start}, {end}), {problem}")))
}

fn flatten<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    fn add<'a>(
        call: &Call<'_, 'a>,
        items: Items<'a>,
        levels: u64,
        flat: &mut Vec<Val<'a>>,
    ) -> Evaluated<'a, ()> {
        call.charge_bytes(items.len() * size_of::<Val>())?;
        for item in items {
            match item.items() {
                Some(inner) if levels > 0 => add(call, inner, levels - 1, flat)?,
                _ => flat.push(item),
            }
        }
        Ok(())
    }
    let levels =
        u64::try_from(call.int_or(1, 1)).or(Err(Error::Failed("level must be non-negative")))?;
    let mut flat = Vec::new();
    add(call, call.items(0)?, levels, &mut flat)?;
    call.list(flat.into_iter())
}

/// A set of values. Strings, the usual members, are hashed, so that long lists take linear time.
#[derive(Default)]
struct Set<'a> {
    strings: FxHashSet<&'a str>,
    others: Vec<Val<'a>>,
}

impl<'a> Set<'a> {
    fn insert(&mut self, call: &Call<'_, 'a>, value: Val<'a>) -> Evaluated<'a, ()> {
        call.charge_bytes(value.byte_len())?;
        match value {
            Val::Str(text) => self.strings.extend([text]),
            other => self.others.push(other),
        }
        Ok(())
    }

    fn contains(&self, call: &Call<'_, 'a>, value: Val<'a>) -> Evaluated<'a, bool> {
        match value {
            Val::Str(text) => call
                .charge_bytes(text.len())
                .map(|()| self.strings.contains(text)),
            _ => call.any_equal(self.others.iter().copied(), value),
        }
    }
}

fn distinct<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut seen = Set::default();
    let mut kept = Vec::new();
    for item in call.items(0)? {
        if !seen.contains(call, item)? {
            seen.insert(call, item)?;
            kept.push(item);
        }
    }
    call.list(kept.into_iter())
}

/// Looks for the items of one list argument, `probes`, in another, `set`. Says whether any is there
/// if `present` is true, and otherwise whether any is missing.
fn any_item<'a>(
    call: &Call<'_, 'a>,
    set: usize,
    probes: usize,
    present: bool,
) -> Evaluated<'a, bool> {
    let mut members = Set::default();
    for item in call.items(set)? {
        members.insert(call, item)?;
    }
    for probe in call.items(probes)? {
        if members.contains(call, probe)? == present {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the list argument `set` lacks any item of the list argument `probes`.
fn lacks_any<'a>(call: &Call<'_, 'a>, set: usize, probes: usize) -> Evaluated<'a, bool> {
    any_item(call, set, probes, false)
}
