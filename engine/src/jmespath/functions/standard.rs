//! The functions of the JMESPath specification. Kyverno replaces `sum` with its own.

use std::cmp::Ordering;

use super::{ANY, Call, Function, LIST, MAP, NUMBER, Parameter, TEXT, Type};
use crate::jmespath::evaluate::{Evaluated, EvaluationError, number, rounded};
use crate::{Value, go};

const REFERENCE: Parameter = &[Type::Reference];
const COMPARABLES: Parameter = &[Type::Numbers, Type::Texts];
const SEQUENCE: Parameter = &[Type::List, Type::Text];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("abs", &[NUMBER], |call| Ok(number(call.number(0).abs()))),
    Function::new("avg", &[&[Type::Numbers]], average),
    Function::new("ceil", &[NUMBER], |call| Ok(number(call.number(0).ceil()))),
    Function::new("contains", &[SEQUENCE, ANY], contains),
    Function::new("ends_with", &[TEXT, TEXT], |call| {
        Ok(Value::Bool(call.text(0).ends_with(call.text(1))))
    }),
    Function::new("floor", &[NUMBER], |call| {
        Ok(number(call.number(0).floor()))
    }),
    Function::new("join", &[TEXT, &[Type::Texts]], join),
    Function::new("keys", &[MAP], |call| {
        call.list(
            call.value(0)
                .entries()
                .iter()
                .map(|(key, _)| Value::Str(key)),
        )
    }),
    Function::new("length", &[&[Type::Text, Type::List, Type::Map]], length),
    Function::new("map", &[REFERENCE, LIST], |call| {
        call.apply(0, call.items(1)).map(Value::List)
    }),
    Function::new("max", &[COMPARABLES], |call| {
        Ok(extreme(call.items(0), call.items(0), Ordering::Greater))
    }),
    Function::new("max_by", &[LIST, REFERENCE], |call| {
        extreme_by(call, Ordering::Greater)
    }),
    Function::new("merge", &[MAP], |call| {
        call.map(call.arguments.iter().flat_map(|map| map.entries()).copied())
    })
    .variadic(),
    Function::new("min", &[COMPARABLES], |call| {
        Ok(extreme(call.items(0), call.items(0), Ordering::Less))
    }),
    Function::new("min_by", &[LIST, REFERENCE], |call| {
        extreme_by(call, Ordering::Less)
    }),
    Function::new("not_null", &[ANY], not_null).variadic(),
    Function::new("reverse", &[SEQUENCE], reverse),
    Function::new("sort", &[&[Type::Texts, Type::Numbers]], |call| {
        sorted(call, call.items(0))
    }),
    Function::new("sort_by", &[LIST, REFERENCE], sort_by),
    Function::new("starts_with", &[TEXT, TEXT], |call| {
        Ok(Value::Bool(call.text(0).starts_with(call.text(1))))
    }),
    Function::new("to_array", &[ANY], to_array),
    Function::new("to_number", &[ANY], to_number),
    Function::new("to_string", &[ANY], to_string),
    Function::new("type", &[ANY], |call| {
        Ok(Value::Str(type_name(call.value(0))))
    }),
    Function::new("values", &[MAP], |call| {
        call.list(call.value(0).entries().iter().map(|(_, value)| *value))
    }),
];

fn average<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let items = call.items(0);
    Ok(number(
        items.iter().filter_map(|item| item.as_f64()).sum::<f64>() / items.len() as f64,
    ))
}

fn contains<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(Value::Bool(match (call.value(0), call.value(1)) {
        (Value::Str(text), Value::Str(part)) => text.contains(part),
        // Kyverno never finds a list or a map in a list.
        (_, Value::List(_) | Value::Map(_)) => false,
        (list, wanted) => list
            .items()
            .iter()
            .any(|item| rounded(*item) == rounded(wanted)),
    }))
}

fn join<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let parts = call.items(1).iter().filter_map(|item| item.as_str());
    call.concatenate(parts.flat_map(|part| [call.text(0), part]).skip(1))
}

fn length<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let length = match call.value(0) {
        Value::Str(text) => text.chars().count(),
        Value::Map(map) => map.len(),
        list => list.items().len(),
    };
    Ok(Value::Int(length as i64))
}

fn not_null<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(call
        .arguments
        .iter()
        .copied()
        .find(|value| !value.is_null())
        .unwrap_or_default())
}

fn reverse<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    match call.value(0) {
        Value::Str(text) => call.concatenate(text.rmatches(|_| true)),
        list => call.list(list.items().iter().rev().copied()),
    }
}

/// Orders two strings or two numbers.
fn compare(left: Value<'_>, right: Value<'_>) -> Ordering {
    match (left.as_f64(), right.as_f64()) {
        (Some(left), Some(right)) => left.total_cmp(&right),
        _ => left.as_str().cmp(&right.as_str()),
    }
}

/// The first item with the greatest key, or the least, as `beyond` says.
fn extreme<'a>(items: &[Value<'a>], keys: &[Value<'a>], beyond: Ordering) -> Value<'a> {
    let best = items.iter().zip(keys).reduce(|best, next| {
        if compare(*next.1, *best.1) == beyond {
            next
        } else {
            best
        }
    });
    best.map_or(Value::Null, |(item, _)| *item)
}

/// The keys of a `…_by` function's items, which have to be all strings or all numbers. A lone item
/// is not looked at.
fn keys<'a>(call: &Call<'_, 'a>, mixed: fn(&str) -> String) -> Evaluated<'a, &'a [Value<'a>]> {
    if call.items(0).len() < 2 {
        return Ok(call.items(0));
    }
    let keys = call.apply(1, call.items(0))?;
    match keys.first().map(|key| type_name(*key)) {
        Some(first @ ("number" | "string")) if keys.iter().any(|key| type_name(*key) != first) => {
            Err(EvaluationError::invalid(mixed(first)))
        }
        Some("number" | "string") => Ok(keys),
        _ => Err(EvaluationError::invalid(
            "invalid type, must be number of string",
        )),
    }
}

fn extreme_by<'a>(call: &Call<'_, 'a>, beyond: Ordering) -> Evaluated<'a> {
    Ok(extreme(
        call.items(0),
        keys(call, |first| format!("invalid type, must be {first}"))?,
        beyond,
    ))
}

fn sort_by<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    sorted(
        call,
        keys(call, |_| "error in sort_by comparison".to_owned())?,
    )
}

fn sorted<'a>(call: &Call<'_, 'a>, keys: &[Value<'a>]) -> Evaluated<'a> {
    let mut pairs = call.arena.vec();
    pairs.extend(keys.iter().zip(call.items(0)));
    pairs.sort_by(|(left, _), (right, _)| compare(**left, **right));
    call.list(pairs.iter().map(|(_, item)| **item))
}

fn to_array<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(match call.value(0) {
        list @ Value::List(_) => list,
        _ => Value::List(call.arguments),
    })
}

fn to_number<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let value = call.value(0);
    Ok(value
        .as_str()
        .map_or(value.as_f64(), go::fmt::parse_float)
        .map_or(Value::Null, number))
}

fn to_string<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    match call.value(0) {
        text @ Value::Str(_) => Ok(text),
        value => call.string(&go::json::to_string(rounded(value))),
    }
}

fn type_name(value: Value<'_>) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Int(_) | Value::Float(_) => "number",
        Value::Str(_) => "string",
        Value::List(_) => "array",
        Value::Map(_) => "object",
    }
}
