//! Equality, order and arithmetic.

use std::cmp::Ordering;

use super::{Locals, Scope};
use crate::cel::error::{Evaluated, NO_OVERLOAD};
use crate::cel::node::{Node, Operator};
use crate::cel::timestamp::Timestamp;
use crate::cel::{Error, Type, Val};

const OVERFLOW: Error<'static> = Error::Failed("integer overflow");

impl<'a> Scope<'_, 'a> {
    pub(super) fn binary(
        &self,
        operator: Operator,
        operands: &'a [Node; 2],
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        let left = self.eval(&operands[0], locals)?;
        let right = self.eval(&operands[1], locals)?;
        let result = self.apply(operator, left, right);
        if self.arena.is_tracing() {
            self.trace_operator([left, right], result);
        }
        result
    }

    /// Applies an operator to two values.
    pub(in crate::cel) fn apply(
        &self,
        operator: Operator,
        left: Val<'a>,
        right: Val<'a>,
    ) -> Evaluated<'a> {
        let ordered =
            |wanted: fn(Ordering) -> bool| self.compare(operator, left, right).map(wanted);
        let truth = match operator {
            Operator::Equal => self.equal(left, right),
            Operator::NotEqual => self.equal(left, right).map(|equal| !equal),
            Operator::Less => ordered(Ordering::is_lt),
            Operator::LessOrEqual => ordered(Ordering::is_le),
            Operator::Greater => ordered(Ordering::is_gt),
            Operator::GreaterOrEqual => ordered(Ordering::is_ge),
            Operator::In => self.contains(right, left),
            _ => return self.arithmetic(operator, left, right),
        };
        truth.map(Val::Bool)
    }

    /// Whether two values are equal. Values of different types are not, except numbers, which
    /// compare by value.
    pub(in crate::cel) fn equal(&self, a: Val<'a>, b: Val<'a>) -> Evaluated<'a, bool> {
        self.charge(1)?;
        Ok(match (a, b) {
            (Val::Str(a), Val::Str(b)) => {
                a.len() == b.len() && self.charge_bytes(a.len()).map(|()| a == b)?
            }
            (Val::Null, Val::Null) | (Val::Optional(None), Val::Optional(None)) => true,
            (Val::Optional(Some(a)), Val::Optional(Some(b))) => self.equal(*a, *b)?,
            (Val::Type(a), Val::Type(b)) => a == b,
            (Val::Quantity(a), Val::Quantity(b)) => a == b,
            (Val::Opaque(a_type, a), Val::Opaque(b_type, b)) => {
                a_type == b_type && self.equal((*a).into(), (*b).into())?
            }
            (Val::List(_) | Val::JsonList(_) | Val::Map(_) | Val::JsonMap(_), _) => {
                self.equal_members(a, b)?
            }
            _ => self
                .charge_bytes(a.byte_len())
                .map(|()| a.order(b) == Some(Ordering::Equal))?,
        })
    }

    /// Whether `a`, which is a list or a map, has the same members as `b`.
    fn equal_members(&self, a: Val<'a>, b: Val<'a>) -> Evaluated<'a, bool> {
        if let Some((items, others)) = a.items().zip(b.items())
            && items.len() == others.len()
        {
            for (item, other) in items.zip(others) {
                if !self.equal(item, other)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        if let Some((entries, others)) = a.entries().zip(b.entries())
            && entries.len() == others.len()
        {
            for (key, value) in entries {
                let Some(other) = b.get(key) else {
                    return Ok(false);
                };
                if !self.equal(value, other)? {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Whether a list has the item, or a map the key.
    fn contains(&self, container: Val<'a>, wanted: Val<'a>) -> Evaluated<'a, bool> {
        match container.items() {
            Some(items) => self.any_equal(items, wanted),
            None if container.entries().is_some() => self
                .charge_bytes(wanted.byte_len())
                .map(|()| container.get(wanted).is_some()),
            None => Err(NO_OVERLOAD),
        }
    }

    /// Whether any of the items equals `wanted`.
    pub(in crate::cel) fn any_equal(
        &self,
        items: impl Iterator<Item = Val<'a>>,
        wanted: Val<'a>,
    ) -> Evaluated<'a, bool> {
        for item in items {
            if self.equal(wanted, item)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn compare(&self, operator: Operator, a: Val<'a>, b: Val<'a>) -> Evaluated<'a, Ordering> {
        self.charge_bytes(a.byte_len().min(b.byte_len()))?;
        match a.order(b) {
            Some(order) => Ok(order),
            None if a.type_of().is_number() && b.type_of().is_number() => {
                Err(Error::Failed("NaN values cannot be ordered"))
            }
            None => Err(self.mismatch(operator, a.type_of().is_ordered())),
        }
    }

    fn arithmetic(&self, operator: Operator, a: Val<'a>, b: Val<'a>) -> Evaluated<'a> {
        use Operator::{Add, Divide, Multiply, Remainder, Subtract};
        let signed = |number: i128| i64::try_from(number).map_err(|_| OVERFLOW);
        match (operator, a, b) {
            (Remainder, Val::Int(i64::MIN), Val::Int(-1)) => Err(OVERFLOW),
            (_, Val::Int(a), Val::Int(b)) => {
                signed(whole(operator, a.into(), b.into())?).map(Val::Int)
            }
            (_, Val::Uint(a), Val::Uint(b)) => u64::try_from(whole(operator, a.into(), b.into())?)
                .map_or(Err(Error::Failed("unsigned integer overflow")), |number| {
                    Ok(Val::Uint(number))
                }),
            (Add, Val::Double(a), Val::Double(b)) => Ok(Val::Double(a + b)),
            (Subtract, Val::Double(a), Val::Double(b)) => Ok(Val::Double(a - b)),
            (Multiply, Val::Double(a), Val::Double(b)) => Ok(Val::Double(a * b)),
            (Divide, Val::Double(a), Val::Double(b)) => Ok(Val::Double(a / b)),
            (Add, Val::Str(a), Val::Str(b)) => self.concat([a, b].into_iter()),
            (Add, Val::Bytes(a), Val::Bytes(b)) => self.bytes(&[a, b].concat()),
            (Add, ..) if let Some((first, second)) = a.items().zip(b.items()) => {
                match (first.len(), second.len()) {
                    (_, 0) => Ok(a),
                    (0, _) => Ok(b),
                    _ => self.list(first.chain(second)),
                }
            }
            (Add | Subtract, Val::Duration(a), Val::Duration(b)) => {
                signed(whole(operator, a.into(), b.into())?).map(Val::Duration)
            }
            (Add, Val::Timestamp(at), Val::Duration(by))
            | (Add, Val::Duration(by), Val::Timestamp(at)) => shift(at, by.into()),
            (Subtract, Val::Timestamp(at), Val::Duration(by)) => shift(at, -i128::from(by)),
            (Subtract, Val::Timestamp(a), Val::Timestamp(b)) => {
                signed(a.nanos() - b.nanos()).map(Val::Duration)
            }
            _ => Err(self.mismatch(operator, takes_operator(operator, a.type_of()))),
        }
    }

    /// Makes the error for operands of the wrong types. Like cel-go, it names the operator only
    /// when the left operand's type has no such operator at all.
    fn mismatch(&self, operator: Operator, left_fits: bool) -> Error<'a> {
        if left_fits {
            NO_OVERLOAD
        } else {
            self.fail(format_args!("no such overload: {}", operator.name()))
        }
    }
}

/// Whether a type can be the left operand of this arithmetic operator.
fn takes_operator(operator: Operator, left: Type) -> bool {
    match left {
        Type::Int | Type::Uint | Type::String | Type::Timestamp | Type::Duration => true,
        Type::Double => operator != Operator::Remainder,
        Type::Bytes | Type::List => operator == Operator::Add,
        _ => false,
    }
}

/// Arithmetic on 64-bit integers, widened so that the caller can tell an overflow.
fn whole(operator: Operator, a: i128, b: i128) -> Evaluated<'static, i128> {
    match operator {
        Operator::Add => Ok(a + b),
        Operator::Subtract => Ok(a - b),
        Operator::Multiply => Ok(a.saturating_mul(b)),
        Operator::Divide => a.checked_div(b).ok_or(Error::Failed("division by zero")),
        _ => a.checked_rem(b).ok_or(Error::Failed("modulus by zero")),
    }
}

/// Moves a timestamp by so many nanoseconds.
fn shift<'a>(at: Timestamp, nanos: i128) -> Evaluated<'a> {
    at.plus(nanos)
        .map(Val::Timestamp)
        .ok_or(Error::Failed("timestamp overflow"))
}

pub(super) fn negate(operand: Val<'_>) -> Evaluated<'_> {
    match operand {
        Val::Int(number) => number.checked_neg().map(Val::Int).ok_or(OVERFLOW),
        Val::Double(number) => Ok(Val::Double(-number)),
        Val::Duration(nanos) => nanos.checked_neg().map(Val::Duration).ok_or(OVERFLOW),
        _ => Err(NO_OVERLOAD),
    }
}
