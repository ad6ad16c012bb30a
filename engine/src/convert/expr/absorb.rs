//! Makes the operands of `&&` and `||` fewer.
//!
//! `!has(a.b) || a.b == 0` becomes `a.?b.orValue(0) == 0`, comparisons of one value with several
//! constants become `in`, and the same loop over several lists becomes one.

use super::{EMPTY_LIST, EMPTY_MAP, Expr, FALSE, Loop, LoopKind, Operator, TRUE};
use super::{add, and, is_in, loops, not, or, or_value, text};
use crate::convert::types::Class;

/// How often a default may be written in place of one test of presence.
const MAX_DEFAULTS: usize = 3;

pub(super) fn absorb(expr: &Expr) -> Expr {
    match expr.rebuild(&mut absorb) {
        Expr::And(items) => and(shorten(items, true)),
        Expr::Or(items) => or(shorten(items, false)),
        other => other,
    }
}

fn shorten(mut items: Vec<Expr>, is_and: bool) -> Vec<Expr> {
    // From the right, so that the test of a field goes before the test of its parent.
    for at in (0..items.len()).rev() {
        if let Some(rest) = without_guard(&items, at, is_and) {
            items = rest;
        }
    }
    let mut merged: Vec<Expr> = Vec::new();
    for item in items {
        let joined = merged.iter().enumerate().find_map(|(at, earlier)| {
            let joined = join_loops(earlier, &item, is_and)
                .or_else(|| join_comparisons(earlier, &item, is_and));
            Some((at, joined?))
        });
        match joined {
            Some((at, joined)) => merged[at] = joined,
            None => merged.push(item),
        }
    }
    merged
}

/// The operands without the one at `at`, if that tests for a field and the others can be made to
/// give the same answer as it does when the field is absent.
fn without_guard(items: &[Expr], at: usize, is_and: bool) -> Option<Vec<Expr>> {
    let guard = if is_and {
        items[at].clone()
    } else {
        not(items[at].clone())
    };
    let Expr::Has(path) = guard else { return None };
    let mut rest = items.to_vec();
    rest.remove(at);
    let decides = |operands: &[Expr]| {
        operands
            .iter()
            .any(|operand| if_absent(operand, &path) == Expr::Bool(!is_and))
    };
    if decides(&rest) {
        return Some(rest);
    }
    let together = Expr::List(rest.clone());
    let read = first_plain_read(&together, &path)?;
    defaults(read, &together).into_iter().find_map(|default| {
        let defaulted = or_value(read.clone(), default);
        let changed: Vec<_> = rest
            .iter()
            .map(|operand| with_default(operand, read, &defaulted))
            .collect();
        let uses: usize = changed
            .iter()
            .map(|operand| operand.count(&|node| *node == defaulted))
            .sum();
        (uses <= MAX_DEFAULTS && decides(&changed)).then_some(changed)
    })
}

/// What `expr` comes to when `path` is absent.
fn if_absent(expr: &Expr, path: &Expr) -> Expr {
    match expr {
        Expr::Has(longer) if longer.extends(path) => FALSE,
        Expr::OrValue(longer, default) if longer.extends(path) => if_absent(default, path),
        _ => expr.rebuild(&mut |child| if_absent(child, path)),
    }
}

/// The first read at or under `path` that is an error if `path` is absent.
fn first_plain_read<'e>(expr: &'e Expr, path: &Expr) -> Option<&'e Expr> {
    match expr {
        Expr::Has(_) | Expr::OrValue(..) => None,
        _ if expr.extends(path) => Some(expr),
        _ => expr
            .children()
            .into_iter()
            .find_map(|child| first_plain_read(child, path)),
    }
}

fn with_default(expr: &Expr, read: &Expr, defaulted: &Expr) -> Expr {
    match expr {
        _ if expr == read => defaulted.clone(),
        Expr::Has(_) | Expr::OrValue(..) | Expr::Select(..) => expr.clone(),
        _ => expr.rebuild(&mut |child| with_default(child, read, defaulted)),
    }
}

/// The defaults worth trying for `read`, the most natural first.
fn defaults(read: &Expr, uses: &Expr) -> Vec<Expr> {
    let class = match read {
        Expr::Select(_, step) => step.class,
        _ => Class::Any,
    };
    let mut compared = Vec::new();
    collect_compared(uses, read, &mut compared);
    let neutral = match (class, compared.first()) {
        (Class::List, _) => return vec![EMPTY_LIST],
        (Class::Map, _) => return vec![EMPTY_MAP],
        (Class::Bool, _) | (_, Some(Expr::Bool(_))) => vec![FALSE, TRUE],
        (Class::Number, _) | (_, Some(Expr::Int(_))) => vec![Expr::Int(0), Expr::Int(1)],
        (Class::Any, None) => vec![EMPTY_LIST, text("")],
        (Class::Quantity, _) => vec![text(""), text("0")],
        _ => vec![text("")],
    };
    [neutral, compared].concat()
}

/// Collects the constants that `read` is compared with.
fn collect_compared(expr: &Expr, read: &Expr, found: &mut Vec<Expr>) {
    match expr {
        // `x.orValue('a') != 'a'` would puzzle a reader.
        Expr::Binary(Operator::NotEqual, _, right) if right.as_text().is_some() => {}
        Expr::Binary(_, left, right) if **left == *read => match &**right {
            Expr::List(items) => {
                found.extend(items.iter().filter(|item| item.is_scalar()).cloned())
            }
            other if other.is_scalar() => found.push(other.clone()),
            _ => {}
        },
        _ => {
            for child in expr.children() {
                collect_compared(child, read, found);
            }
        }
    }
}

/// Turns `a.all(x, p) && b.all(x, p)` into `(a + b).all(x, p)`, and likewise for `exists`.
fn join_loops(first: &Expr, second: &Expr, is_and: bool) -> Option<Expr> {
    let (Expr::Loop(first), Expr::Loop(second)) = (first, second) else {
        return None;
    };
    let kind = if is_and {
        LoopKind::All
    } else {
        LoopKind::Exists
    };
    let is_over_list =
        |each: &Loop| each.kind == kind && each.index.is_none() && is_list(&each.range);
    if !is_over_list(first) || !is_over_list(second) {
        return None;
    }
    let body = second.body.replace(&second.item.read(), &first.item.read());
    let range = add(first.range.clone(), second.range.clone());
    body.is_like(&first.body).then(|| {
        loops::build(Loop {
            range,
            ..(**first).clone()
        })
    })
}

fn is_list(expr: &Expr) -> bool {
    match expr {
        Expr::Select(_, step) => step.class == Class::List,
        Expr::OrValue(path, _) | Expr::Binary(Operator::Add, path, _) => is_list(path),
        _ => false,
    }
}

/// Turns `a == 'x' || a == 'y'` into `a in ['x', 'y']`, and likewise for `!=` and `&&`.
fn join_comparisons(first: &Expr, second: &Expr, is_and: bool) -> Option<Expr> {
    let positive = |expr: &Expr| {
        if is_and {
            not(expr.clone())
        } else {
            expr.clone()
        }
    };
    let (subject, mut choices) = as_choices(positive(first))?;
    let (other, more) = as_choices(positive(second))?;
    choices.extend(more);
    (subject == other).then(|| positive(&is_in(subject, Expr::List(choices))))
}

/// The subject and the strings of a test that it is one of them.
fn as_choices(test: Expr) -> Option<(Expr, Vec<Expr>)> {
    let Expr::Binary(operator, subject, choices) = test else {
        return None;
    };
    let choices = match (operator, *choices) {
        (Operator::Equal, only) => vec![only],
        (Operator::In, Expr::List(items)) => items,
        _ => return None,
    };
    choices
        .iter()
        .all(|choice| choice.as_text().is_some())
        .then_some((*subject, choices))
}
