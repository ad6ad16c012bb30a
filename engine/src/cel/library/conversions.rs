//! The specification's conversions, `type` and `size`.

use super::call::count;
use super::{Call, Table, function, method};
use crate::cel::Type::{self, Bool, Bytes, Double, Duration, Dyn, Int, List, Map, Meta, Uint};
use crate::cel::error::{Evaluated, NO_OVERLOAD};
use crate::cel::timestamp::{NANOS_PER_SECOND, Timestamp};
use crate::cel::{Error, Val};
use crate::go;

pub(super) const FUNCTIONS: Table = &[
    function("type", &[Dyn], Meta, |call| {
        Ok(Val::Type(call.arg(0).type_of()))
    }),
    function("size", &[List], Int, size),
    function("size", &[Type::String], Int, size),
    function("size", &[Map], Int, size),
    function("size", &[Bytes], Int, size),
    method("size", &[List], Int, size),
    method("size", &[Type::String], Int, size),
    method("size", &[Map], Int, size),
    method("size", &[Bytes], Int, size),
    function("bool", &[Bool], Bool, same),
    function("bool", &[Type::String], Bool, parse_bool),
    function("bytes", &[Bytes], Bytes, same),
    function("bytes", &[Type::String], Bytes, |call| {
        Ok(Val::Bytes(call.str(0).as_bytes()))
    }),
    function("int", &[Int], Int, same),
    function("int", &[Uint], Int, to_int),
    function("int", &[Double], Int, to_int),
    function("int", &[Type::String], Int, to_int),
    function("int", &[Type::Timestamp], Int, to_int),
    function("int", &[Duration], Int, to_int),
    function("uint", &[Uint], Uint, same),
    function("uint", &[Int], Uint, to_uint),
    function("uint", &[Double], Uint, to_uint),
    function("uint", &[Type::String], Uint, to_uint),
    function("double", &[Double], Double, same),
    function("double", &[Int], Double, |call| {
        Ok(Val::Double(call.double(0)))
    }),
    function("double", &[Uint], Double, |call| {
        Ok(Val::Double(call.double(0)))
    }),
    function("double", &[Type::String], Double, |call| {
        parsed(
            call,
            go::fmt::parse_float(call.str(0)).map(Val::Double),
            Double,
        )
    }),
    function("string", &[Type::String], Type::String, same),
    function("string", &[Bool], Type::String, to_string),
    function("string", &[Int], Type::String, to_string),
    function("string", &[Uint], Type::String, to_string),
    function("string", &[Double], Type::String, to_string),
    function("string", &[Bytes], Type::String, to_string),
    function("string", &[Type::Timestamp], Type::String, to_string),
    function("string", &[Duration], Type::String, to_string),
    function("string", &[Type::Ip], Type::String, to_string),
    function("string", &[Type::Cidr], Type::String, to_string),
    function("duration", &[Duration], Duration, same),
    function("duration", &[Type::String], Duration, |call| {
        parsed(
            call,
            go::duration::parse(call.str(0)).map(Val::Duration),
            Duration,
        )
    }),
    function("timestamp", &[Type::Timestamp], Type::Timestamp, same),
    function("timestamp", &[Type::String], Type::Timestamp, |call| {
        parsed(
            call,
            Timestamp::parse(call.str(0)).map(Val::Timestamp),
            Type::Timestamp,
        )
    }),
    function("timestamp", &[Int], Type::Timestamp, |call| {
        let timestamp = Timestamp::from_nanos(i128::from(call.int(0)) * NANOS_PER_SECOND);
        timestamp
            .map(Val::Timestamp)
            .ok_or(Error::Failed("timestamp overflow"))
    }),
];

/// Converts a value to the type that it already has.
fn same<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(call.arg(0))
}

fn size<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let value = call.arg(0);
    let members = value
        .items()
        .map(|items| items.len())
        .or_else(|| value.entries().map(|entries| entries.len()));
    Ok(count(match value {
        Val::Str(text) => text.chars().count(),
        _ => members.unwrap_or(value.byte_len()),
    }))
}

/// Turns a failure to parse a string as the `wanted` type into cel-go's error.
fn parsed<'a>(call: &Call<'_, 'a>, value: Option<Val<'a>>, wanted: Type) -> Evaluated<'a> {
    value.ok_or_else(|| {
        call.fail(format_args!(
            "type conversion error from 'string' to '{wanted}'"
        ))
    })
}

fn parse_bool<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let flag = match call.str(0) {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Some(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Some(false),
        _ => None,
    };
    parsed(call, flag.map(Val::Bool), Bool)
}

fn to_int<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let number = match call.arg(0) {
        Val::Str(text) => return parsed(call, text.parse().ok().map(Val::Int), Int),
        Val::Uint(number) => i64::try_from(number).ok(),
        Val::Double(number) => (number.abs() < i64::MAX as f64).then_some(number as i64),
        Val::Timestamp(timestamp) => Some(timestamp.seconds()),
        Val::Duration(nanos) => Some(nanos),
        _ => return Err(NO_OVERLOAD),
    };
    number
        .map(Val::Int)
        .ok_or(Error::Failed("integer overflow"))
}

fn to_uint<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let number = match call.arg(0) {
        Val::Str(text) => {
            return parsed(
                call,
                text.parse()
                    .ok()
                    .filter(|_| !text.starts_with('+'))
                    .map(Val::Uint),
                Uint,
            );
        }
        Val::Int(number) => u64::try_from(number).ok(),
        Val::Double(number) => (0.0..u64::MAX as f64)
            .contains(&number)
            .then_some(number as u64),
        _ => return Err(NO_OVERLOAD),
    };
    number
        .map(Val::Uint)
        .ok_or(Error::Failed("unsigned integer overflow"))
}

fn to_string<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    match call.arg(0) {
        Val::Bytes(bytes) => str::from_utf8(bytes).map(Val::Str).or(Err(Error::Failed(
            "invalid UTF-8 in bytes, cannot convert to string",
        ))),
        other => call.format(format_args!("{other}")).map(Val::Str),
    }
}
