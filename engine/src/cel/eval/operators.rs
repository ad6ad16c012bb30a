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
        self.apply(operator, left, right)
    }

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

    /// Values of different types are unequal, except numbers, which compare by value.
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

    fn equal_members(&self, a: Val<'a>, b: Val<'a>) -> Evaluated<'a, bool> {
        let same = |pair: Option<_>| pair.map_or(Ok(false), |(a, b)| self.equal(a, b));
        let difference = match (a.items().zip(b.items()), a.entries().zip(b.entries())) {
            (Some((a, b)), _) if a.len() == b.len() => {
                a.zip(b).map(Some).map(same).find(|same| *same != Ok(true))
            }
            (_, Some((entries, others))) if entries.len() == others.len() => entries
                .map(|(key, value)| same(Some(value).zip(b.get(key))))
                .find(|same| *same != Ok(true)),
            _ => return Ok(false),
        };
        difference.unwrap_or(Ok(true))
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

    pub(in crate::cel) fn any_equal(
        &self,
        items: impl Iterator<Item = Val<'a>>,
        wanted: Val<'a>,
    ) -> Evaluated<'a, bool> {
        items
            .map(|item| self.equal(wanted, item))
            .find(|same| *same != Ok(false))
            .unwrap_or(Ok(false))
    }

    fn compare(&self, operator: Operator, a: Val<'a>, b: Val<'a>) -> Evaluated<'a, Ordering> {
        self.charge_bytes(a.byte_len().min(b.byte_len()))?;
        a.order(b).ok_or_else(
            || match a.type_of().is_number() && b.type_of().is_number() {
                true => Error::Failed("NaN values cannot be ordered"),
                false => self.mismatch(operator, a.type_of().is_ordered()),
            },
        )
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

    /// cel-go names the operator only when the left operand has no such operator at all.
    fn mismatch(&self, operator: Operator, left_fits: bool) -> Error<'a> {
        if left_fits {
            NO_OVERLOAD
        } else {
            self.fail(format_args!("no such overload: {}", operator.name()))
        }
    }
}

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
