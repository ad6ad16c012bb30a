//! Kubernetes' quantity library.

use std::cmp::Ordering;

use super::{Call, Table, function, method};
use crate::cel::Type::{Bool, Double, Int, Quantity as Amount, String as Str};
use crate::cel::error::Evaluated;
use crate::cel::{Error, Val};
use crate::go::quantity::Quantity;

pub(super) const FUNCTIONS: Table = &[
    function("quantity", &[Str], Amount, |call| {
        call.alloc(Quantity::parse_or_explain(call.str(0)).map_err(Error::Failed)?)
            .map(Val::Quantity)
    }),
    function("isQuantity", &[Str], Bool, |call| {
        Ok(Val::Bool(Quantity::parse(call.str(0)).is_some()))
    }),
    function("sign", &[Amount], Int, |call| {
        Ok(Val::Int(amount(call, 0).sign()))
    }),
    method("isInteger", &[Amount], Bool, |call| {
        Ok(Val::Bool(amount(call, 0).as_i64().is_some()))
    }),
    method("asInteger", &[Amount], Int, |call| {
        amount(call, 0)
            .as_i64()
            .map(Val::Int)
            .ok_or(Error::Failed("cannot convert value to integer"))
    }),
    method("asApproximateFloat", &[Amount], Double, |call| {
        Ok(Val::Double(amount(call, 0).as_f64()))
    }),
    method("add", &[Amount, Amount], Amount, |call| {
        combine(call, Quantity::checked_add)
    }),
    method("add", &[Amount, Int], Amount, |call| {
        combine(call, Quantity::checked_add)
    }),
    method("sub", &[Amount, Amount], Amount, |call| {
        combine(call, Quantity::checked_sub)
    }),
    method("sub", &[Amount, Int], Amount, |call| {
        combine(call, Quantity::checked_sub)
    }),
    method("isLessThan", &[Amount, Amount], Bool, |call| {
        Ok(Val::Bool(order(call).is_lt()))
    }),
    method("isGreaterThan", &[Amount, Amount], Bool, |call| {
        Ok(Val::Bool(order(call).is_gt()))
    }),
    method("compareTo", &[Amount, Amount], Int, |call| {
        Ok(Val::Int(order(call) as i64))
    }),
];

/// Reads an argument that is a quantity or an int.
fn amount(call: &Call<'_, '_>, at: usize) -> Quantity {
    match call.arg(at) {
        Val::Quantity(quantity) => *quantity,
        _ => call.int(at).into(),
    }
}

/// Compares the receiver with the argument.
fn order(call: &Call<'_, '_>) -> Ordering {
    amount(call, 0).cmp(&amount(call, 1))
}

fn combine<'a>(
    call: &Call<'_, 'a>,
    apply: fn(Quantity, Quantity) -> Option<Quantity>,
) -> Evaluated<'a> {
    let result =
        apply(amount(call, 0), amount(call, 1)).ok_or(Error::Failed("quantity overflow"))?;
    call.alloc(result).map(Val::Quantity)
}
