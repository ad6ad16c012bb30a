//! Maps and lists.

use super::{Call, Function, LIST, MAP, Parameter, TEXT, TEXT_OR_NUMBER, Type};
use crate::jmespath::evaluate::{Evaluated, ITEM_BYTES};
use crate::{Value, go};

const COLLECTION: Parameter = &[Type::Map, Type::List];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("items", &[COLLECTION, TEXT, TEXT], items).gives(
        Type::List,
        "Lists the entries of a map, or a list's items by index, under the two given field names.",
    ),
    Function::new("label_match", &[MAP, MAP], label_match).gives(
        Type::Bool,
        "Whether the second map has every entry of the first.",
    ),
    Function::new("lookup", &[COLLECTION, TEXT_OR_NUMBER], lookup)
        .gives(Type::Any, "The value at a computed key or index, or null."),
    Function::new("object_from_lists", &[LIST, LIST], object_from_lists).gives(
        Type::Map,
        "Makes a map from a list of keys and a list of values.",
    ),
];

fn items<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let entries = go::fmt::sorted_entries(call.value(0))
        .into_iter()
        .map(|(key, value)| (Value::Str(key), value));
    let items = (0..).map(Value::Int).zip(call.items(0).iter().copied());
    call.evaluator
        .charge((call.value(0).entries().len() + call.items(0).len()) * 4 * ITEM_BYTES)?;
    call.list(entries.chain(items).map(|(key, value)| {
        call.arena
            .map(&[(call.text(1), key), (call.text(2), value)])
    }))
}

fn label_match<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(Value::Bool(call.value(0).entries().iter().all(
        |(key, value)| call.value(1).get(key) == Some(*value),
    )))
}

fn lookup<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    match (call.value(0), call.value(1), call.number(1)) {
        (Value::Map(map), Value::Str(key), _) => Ok(map.get(key).unwrap_or_default()),
        (Value::Map(_), ..) => Err(call.error("argument #2 is not of type String")),
        (_, Value::Str(_), _) => Err(call.error("argument #2 is not of type Number")),
        (.., index) if index.fract() != 0.0 => Err(call.error(format!(
            "argument #2: expected an integer number but got: {}",
            go::fmt::float(index)
        ))),
        (list, _, index) => Ok(list
            .items()
            .get(index as usize)
            .filter(|_| index >= 0.0)
            .copied()
            .unwrap_or_default()),
    }
}

fn object_from_lists<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut keys = call.arena.vec();
    for key in call.items(0) {
        keys.push(
            call.spelling(*key)
                .ok_or_else(|| call.error("argument #1 is not of type StringArray"))?,
        );
    }
    call.map(
        keys.into_iter().zip(
            call.items(1)
                .iter()
                .copied()
                .chain(std::iter::repeat(Value::Null)),
        ),
    )
}
