//! Arithmetic on numbers, quantities and durations.

use super::{ANY, Call, Function, LIST, NUMBER, Type};
use crate::Value;
use crate::go::quantity::Quantity;
use crate::go::{duration, fmt};
use crate::jmespath::Error;
use crate::jmespath::evaluate::{Evaluated, number};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("add", &[ANY, ANY], |call| fold(call, call.arguments, add)).gives(
        Type::Any,
        "Adds two numbers, two quantities or two durations.",
    ),
    Function::new("subtract", &[ANY, ANY], |call| {
        fold(call, call.arguments, subtract)
    })
    .gives(
        Type::Any,
        "Takes the second number, quantity or duration from the first.",
    ),
    Function::new("multiply", &[ANY, ANY], |call| {
        fold(call, call.arguments, multiply)
    })
    .gives(
        Type::Any,
        "Multiplies a number, quantity or duration by a number.",
    ),
    Function::new("divide", &[ANY, ANY], |call| {
        fold(call, call.arguments, divide)
    })
    .gives(
        Type::Any,
        "Divides a number, quantity or duration by a number, or by another of its own kind.",
    ),
    Function::new("modulo", &[ANY, ANY], |call| {
        fold(call, call.arguments, modulo)
    })
    .gives(
        Type::Any,
        "The remainder of two whole numbers, two whole quantities or two durations.",
    ),
    Function::new("sum", &[LIST], |call| fold(call, call.items(0), add)).gives(
        Type::Any,
        "Adds up a list of numbers, quantities or durations. An empty list is an error.",
    ),
    Function::new("round", &[NUMBER, NUMBER], round).gives(
        Type::Number,
        "Rounds a number to the given count of decimal places.",
    ),
];

/// A value that arithmetic works on.
#[derive(Clone, Copy)]
enum Operand {
    Number(f64),
    Quantity(Quantity),
    Duration(i64),
}

enum ArithmeticError {
    MixedTypes,
    ZeroDivisor,
    NotWhole,
    TooManyDigits,
}

type Computed = Result<Operand, ArithmeticError>;

/// Reads a value as an operand. A string is a quantity where it can be: `1m` is a thousandth, not a
/// minute.
fn operand(value: Value<'_>) -> Option<Operand> {
    let Value::Str(text) = value else {
        return value.as_f64().map(Operand::Number);
    };
    Quantity::parse(text)
        .map(Operand::Quantity)
        .or_else(|| duration::parse(text).map(Operand::Duration))
}

/// Combines `values` from left to right with `operation`.
fn fold<'a>(
    call: &Call<'_, 'a>,
    values: &[Value<'a>],
    operation: fn(Operand, Operand) -> Computed,
) -> Evaluated<'a> {
    let (first, rest) = values
        .split_first()
        .ok_or_else(|| call.error("at least one element in the array is required"))?;
    rest.iter().try_fold(*first, |left, right| {
        let (left, right) = operand(left)
            .zip(operand(*right))
            .ok_or_else(|| call.error("invalid operand"))?;
        match operation(left, right) {
            Ok(Operand::Number(result)) => Ok(number(result)),
            Ok(Operand::Quantity(result)) => call.string(&result.to_string()),
            Ok(Operand::Duration(result)) => call.string(&duration::format(result)),
            Err(ArithmeticError::MixedTypes) => Err(call.error("Types mismatch")),
            Err(ArithmeticError::ZeroDivisor) => Err(call.error("Zero divisor passed")),
            Err(ArithmeticError::NotWhole) => {
                Err(call.error("Non-integer argument(s) passed for modulo"))
            }
            Err(ArithmeticError::TooManyDigits) => Err(Error::Unsupported(format!(
                "{}: the quantity is over the limit of 38 digits",
                call.name
            ))
            .into()),
        }
    })
}

fn exact(quantity: Option<Quantity>) -> Computed {
    quantity
        .map(Operand::Quantity)
        .ok_or(ArithmeticError::TooManyDigits)
}

fn as_quantity(number: f64) -> Result<Quantity, ArithmeticError> {
    Quantity::parse(&fmt::float(number)).ok_or(ArithmeticError::MixedTypes)
}

fn add(left: Operand, right: Operand) -> Computed {
    match (left, right) {
        (Operand::Number(left), Operand::Number(right)) => Ok(Operand::Number(left + right)),
        (Operand::Quantity(left), Operand::Quantity(right)) => exact(left.checked_add(right)),
        (Operand::Duration(left), Operand::Duration(right)) => {
            Ok(Operand::Duration(left.wrapping_add(right)))
        }
        _ => Err(ArithmeticError::MixedTypes),
    }
}

fn subtract(left: Operand, right: Operand) -> Computed {
    match (left, right) {
        (Operand::Number(left), Operand::Number(right)) => Ok(Operand::Number(left - right)),
        (Operand::Quantity(left), Operand::Quantity(right)) => exact(left.checked_sub(right)),
        (Operand::Duration(left), Operand::Duration(right)) => {
            Ok(Operand::Duration(left.wrapping_sub(right)))
        }
        _ => Err(ArithmeticError::MixedTypes),
    }
}

fn multiply(left: Operand, right: Operand) -> Computed {
    let ((other, Operand::Number(factor)) | (Operand::Number(factor), other)) = (left, right)
    else {
        return Err(ArithmeticError::MixedTypes);
    };
    match other {
        Operand::Number(number) => Ok(Operand::Number(number * factor)),
        Operand::Quantity(quantity) => exact(quantity.checked_mul(as_quantity(factor)?)),
        Operand::Duration(nanos) => Ok(from_seconds(duration::seconds(nanos) * factor)),
    }
}

fn divide(left: Operand, right: Operand) -> Computed {
    let nonzero = |divisor: f64| {
        if divisor == 0.0 {
            Err(ArithmeticError::ZeroDivisor)
        } else {
            Ok(divisor)
        }
    };
    Ok(match (left, right) {
        (Operand::Number(left), Operand::Number(right)) => Operand::Number(left / nonzero(right)?),
        (Operand::Quantity(left), Operand::Quantity(right)) => {
            Operand::Number(left.as_f64() / nonzero(right.as_f64())?)
        }
        (Operand::Quantity(left), Operand::Number(right)) => {
            exact(left.checked_div(as_quantity(nonzero(right)?)?))?
        }
        (Operand::Duration(left), Operand::Duration(right)) => {
            Operand::Number(duration::seconds(left) / nonzero(duration::seconds(right))?)
        }
        (Operand::Duration(left), Operand::Number(right)) => {
            from_seconds(duration::seconds(left) / nonzero(right)?)
        }
        _ => return Err(ArithmeticError::MixedTypes),
    })
}

fn modulo(left: Operand, right: Operand) -> Computed {
    let whole = |number: f64| {
        if number.fract() == 0.0 {
            Ok(number as i64)
        } else {
            Err(ArithmeticError::NotWhole)
        }
    };
    let remainder = |left: i64, right: i64| {
        if right == 0 {
            Err(ArithmeticError::ZeroDivisor)
        } else {
            Ok(left.wrapping_rem(right))
        }
    };
    Ok(match (left, right) {
        (Operand::Number(left), Operand::Number(right)) => {
            Operand::Number(remainder(whole(left)?, whole(right)?)? as f64)
        }
        (Operand::Quantity(left), Operand::Quantity(right)) => Operand::Quantity(
            left.with_integer(remainder(whole(left.as_f64())?, whole(right.as_f64())?)?),
        ),
        (Operand::Duration(left), Operand::Duration(right)) => {
            Operand::Duration(remainder(left, right)?)
        }
        _ => return Err(ArithmeticError::MixedTypes),
    })
}

fn from_seconds(seconds: f64) -> Operand {
    Operand::Duration((seconds * duration::SECOND as f64) as i64)
}

fn round<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let places = call.number(1);
    if places.fract() != 0.0 {
        return Err(call.error("Non-integer argument(s) passed for round off"));
    }
    if places < 0.0 {
        // Garbled just so in Kyverno.
        return Err(call.error("%!d(MISSING) argument is out of bounds (%!d(MISSING))"));
    }
    let shift = 10f64.powf(places);
    Ok(number((call.number(0) * shift).round() / shift))
}
