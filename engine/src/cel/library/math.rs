//! The math extension, and Kyverno's `math.round` with a precision.

use std::cmp::Ordering;

use super::{Call, Table, function};
use crate::cel::Type::{Bool, Double, Dyn, Int, Uint};
use crate::cel::error::{Evaluated, NO_OVERLOAD};
use crate::cel::{Error, Val};

pub(super) const FUNCTIONS: Table = &[
    function("math.greatest", &[Dyn], Dyn, |call| {
        extreme(call, "math.@max", Ordering::Greater)
    }),
    function("math.least", &[Dyn], Dyn, |call| {
        extreme(call, "math.@min", Ordering::Less)
    }),
    function("math.ceil", &[Double], Double, |call| real(call, f64::ceil)),
    function("math.floor", &[Double], Double, |call| {
        real(call, f64::floor)
    }),
    function("math.round", &[Double], Double, |call| {
        real(call, f64::round)
    }),
    function("math.trunc", &[Double], Double, |call| {
        real(call, f64::trunc)
    }),
    function("math.sqrt", &[Double], Double, |call| real(call, f64::sqrt)),
    function("math.sqrt", &[Int], Double, |call| real(call, f64::sqrt)),
    function("math.sqrt", &[Uint], Double, |call| real(call, f64::sqrt)),
    function("math.isInf", &[Double], Bool, |call| {
        Ok(Val::Bool(call.double(0).is_infinite()))
    }),
    function("math.isNaN", &[Double], Bool, |call| {
        Ok(Val::Bool(call.double(0).is_nan()))
    }),
    function("math.isFinite", &[Double], Bool, |call| {
        Ok(Val::Bool(call.double(0).is_finite()))
    }),
    function("math.abs", &[Double], Double, |call| real(call, f64::abs)),
    function("math.abs", &[Int], Int, |call| {
        call.int(0)
            .checked_abs()
            .map(Val::Int)
            .ok_or(Error::Failed("integer overflow"))
    }),
    function("math.abs", &[Uint], Uint, |call| Ok(call.arg(0))),
    function("math.sign", &[Double], Double, |call| {
        real(call, |x| if x == 0.0 { 0.0 } else { x.signum() })
    }),
    function("math.sign", &[Int], Int, |call| {
        Ok(Val::Int(call.int(0).signum()))
    }),
    function("math.sign", &[Uint], Uint, |call| {
        bitwise(call, |a, _| a.min(1))
    }),
    function("math.bitAnd", &[Int, Int], Int, |call| {
        bitwise(call, |a, b| a & b)
    }),
    function("math.bitAnd", &[Uint, Uint], Uint, |call| {
        bitwise(call, |a, b| a & b)
    }),
    function("math.bitOr", &[Int, Int], Int, |call| {
        bitwise(call, |a, b| a | b)
    }),
    function("math.bitOr", &[Uint, Uint], Uint, |call| {
        bitwise(call, |a, b| a | b)
    }),
    function("math.bitXor", &[Int, Int], Int, |call| {
        bitwise(call, |a, b| a ^ b)
    }),
    function("math.bitXor", &[Uint, Uint], Uint, |call| {
        bitwise(call, |a, b| a ^ b)
    }),
    function("math.bitNot", &[Int], Int, |call| bitwise(call, |a, _| !a)),
    function("math.bitNot", &[Uint], Uint, |call| {
        bitwise(call, |a, _| !a)
    }),
    function("math.bitShiftLeft", &[Int, Int], Int, |call| {
        shift(call, "Left", u64::unbounded_shl)
    }),
    function("math.bitShiftLeft", &[Uint, Int], Uint, |call| {
        shift(call, "Left", u64::unbounded_shl)
    }),
    function("math.bitShiftRight", &[Int, Int], Int, |call| {
        shift(call, "Right", u64::unbounded_shr)
    }),
    function("math.bitShiftRight", &[Uint, Int], Uint, |call| {
        shift(call, "Right", u64::unbounded_shr)
    }),
    function("math.round", &[Double, Int], Double, |call| {
        let scale = 10_f64.powf(call.double(1));
        Ok(Val::Double((call.double(0) * scale).round() / scale))
    }),
];

/// Applies a function of one double to the argument.
fn real<'a>(call: &Call<'_, 'a>, apply: fn(f64) -> f64) -> Evaluated<'a> {
    Ok(Val::Double(apply(call.double(0))))
}

/// Applies an operation to the bits of ints or uints. The result has the type of the first
/// argument.
fn bitwise<'a>(call: &Call<'_, 'a>, apply: impl Fn(u64, u64) -> u64) -> Evaluated<'a> {
    let bits = |at| {
        if let Val::Uint(number) = call.arg(at) {
            number
        } else {
            call.int(at).cast_unsigned()
        }
    };
    let result = apply(bits(0), bits(1));
    Ok(if call.arg(0).type_of() == Uint {
        Val::Uint(result)
    } else {
        Val::Int(result.cast_signed())
    })
}

fn shift<'a>(call: &Call<'_, 'a>, direction: &str, apply: fn(u64, u32) -> u64) -> Evaluated<'a> {
    match call.int(1) {
        offset @ ..0 => Err(call.fail(format_args!(
            "math.bitShift{direction}() negative offset: {offset}"
        ))),
        offset => bitwise(call, |bits, _| {
            apply(bits, u32::try_from(offset).unwrap_or(u32::MAX))
        }),
    }
}

/// Finds the least or the greatest number, as `wanted` says. The argument is one number or a list,
/// since several arguments are compiled to a list.
fn extreme<'a>(call: &Call<'_, 'a>, name: &str, wanted: Ordering) -> Evaluated<'a> {
    let number = |value: Val<'a>| {
        if value.type_of().is_number() {
            Ok(value)
        } else {
            Err(NO_OVERLOAD)
        }
    };
    if call.arg(0).items().is_none() {
        return number(call.arg(0));
    }
    let mut items = call.items(0)?;
    let first = items
        .next()
        .ok_or_else(|| call.fail(format_args!("{name}(list) argument must not be empty")))?;
    items.try_fold(number(first)?, |best, item| {
        match number(item)?.order(best) {
            Some(order) => Ok(if order == wanted { item } else { best }),
            None => Err(Error::Failed("NaN values cannot be ordered")),
        }
    })
}
