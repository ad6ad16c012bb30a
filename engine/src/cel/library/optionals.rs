//! Optional values. `or`, `orValue`, `optMap` and `optFlatMap` are macros.

use super::{Call, Table, function, method};
use crate::cel::Type::{Bool, Dyn, List, Optional};
use crate::cel::error::Evaluated;
use crate::cel::timestamp::FIRST_SECOND;
use crate::cel::{Error, Val};

pub(super) const FUNCTIONS: Table = &[
    function("optional.of", &[Dyn], Optional, |call| {
        call.optional(Some(call.arg(0)))
    }),
    function("optional.ofNonZeroValue", &[Dyn], Optional, |call| {
        call.optional(Some(call.arg(0)).filter(|value| !is_zero(*value)))
    }),
    function("optional.none", &[], Optional, |_| Ok(Val::Optional(None))),
    function("optional.unwrap", &[List], List, unwrap),
    method("unwrapOpt", &[List], List, unwrap),
    method("hasValue", &[Optional], Bool, |call| {
        Ok(Val::Bool(matches!(call.arg(0), Val::Optional(Some(_)))))
    }),
    method("value", &[Optional], Dyn, |call| match call.arg(0) {
        Val::Optional(Some(value)) => Ok(*value),
        _ => Err(Error::Failed("optional.none() dereference")),
    }),
    method("first", &[List], Optional, |call| {
        call.optional(call.arg(0).items().and_then(|mut items| items.next()))
    }),
    method("last", &[List], Optional, |call| {
        call.optional(call.arg(0).items().and_then(|mut items| items.next_back()))
    }),
];

/// Whether a value is the zero value of its type.
fn is_zero(value: Val<'_>) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Str("") | Val::Bytes([]) | Val::Duration(0) => true,
        Val::List([]) | Val::JsonList([]) | Val::Map([]) => true,
        Val::JsonMap(map) => map.is_empty(),
        Val::Timestamp(timestamp) => timestamp.seconds() == FIRST_SECOND,
        other => other.as_f64() == Some(0.0),
    }
}

/// Makes a list of the values of those optionals that have one.
fn unwrap<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    call.try_list(call.items(0)?.filter_map(|item| match item {
        Val::Optional(inner) => inner.copied().map(Ok),
        other => Some(Err(
            call.fail(format_args!("value {other} is not optional")),
        )),
    }))
}
