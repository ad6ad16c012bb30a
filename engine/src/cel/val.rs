//! The values of expressions.

use std::cmp::Ordering;
use std::fmt;

use super::error::Evaluated;
use super::timestamp::Timestamp;
use super::{Error, Type};
use crate::go::quantity::Quantity;
use crate::{Arena, Map, Value, go};

/// The most values that one result may hold once it is turned into JSON. Shared parts count each
/// time.
const MAX_RESULT_VALUES: usize = 1_000_000;

/// A CEL value. JSON lists and maps are wrapped as they are, so that reading an object copies
/// nothing.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Val<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Uint(u64),
    Double(f64),
    Str(&'a str),
    Bytes(&'a [u8]),
    List(&'a [Val<'a>]),
    JsonList(&'a [Value<'a>]),
    /// A map that an expression built. Its keys are unique, and sorted by [`Val::key_order`].
    Map(&'a [(Val<'a>, Val<'a>)]),
    JsonMap(Map<'a>),
    Timestamp(Timestamp),
    /// A duration, in nanoseconds.
    Duration(i64),
    Type(Type),
    Optional(Option<&'a Val<'a>>),
    Quantity(&'a Quantity),
    /// A value of a library's own type, such as a URL. Two are equal when their contents are.
    Opaque(Type, &'a Value<'a>),
}

impl<'a> From<Value<'a>> for Val<'a> {
    #[inline]
    fn from(value: Value<'a>) -> Self {
        match value {
            Value::Null => Val::Null,
            Value::Bool(flag) => Val::Bool(flag),
            Value::Int(number) => Val::Int(number),
            Value::Float(number) => Val::Double(number),
            Value::Str(text) => Val::Str(text),
            Value::List(items) => Val::JsonList(items),
            Value::Map(map) => Val::JsonMap(map),
        }
    }
}

impl<'a> Val<'a> {
    #[inline]
    pub(super) fn type_of(self) -> Type {
        match self {
            Val::Null => Type::Null,
            Val::Bool(_) => Type::Bool,
            Val::Int(_) => Type::Int,
            Val::Uint(_) => Type::Uint,
            Val::Double(_) => Type::Double,
            Val::Str(_) => Type::String,
            Val::Bytes(_) => Type::Bytes,
            Val::List(_) | Val::JsonList(_) => Type::List,
            Val::Map(_) | Val::JsonMap(_) => Type::Map,
            Val::Timestamp(_) => Type::Timestamp,
            Val::Duration(_) => Type::Duration,
            Val::Type(_) => Type::Meta,
            Val::Optional(_) => Type::Optional,
            Val::Quantity(_) => Type::Quantity,
            Val::Opaque(own, _) => own,
        }
    }

    /// The name of the value's type, such as `string`.
    pub(crate) fn type_name(self) -> &'static str {
        self.type_of().name()
    }

    /// Iterates over the items, if this is a list.
    #[inline]
    pub(super) fn items(self) -> Option<Items<'a>> {
        match self {
            Val::List(items) => Some(Items::Built(items.iter())),
            Val::JsonList(items) => Some(Items::Json(items.iter())),
            _ => None,
        }
    }

    /// Iterates over the keys and values, if this is a map.
    #[inline]
    pub(super) fn entries(self) -> Option<Entries<'a>> {
        match self {
            Val::Map(entries) => Some(Entries::Built(entries.iter())),
            Val::JsonMap(map) => Some(Entries::Json(map.entries().iter())),
            _ => None,
        }
    }

    /// The value under `key`, if this is a map that has it.
    #[inline]
    pub(super) fn get(self, key: Val<'_>) -> Option<Val<'a>> {
        match (self, key) {
            (Val::JsonMap(map), Val::Str(key)) => map.get(key).map(Val::from),
            (Val::Map(entries), _) if key.is_key() => entries
                .binary_search_by(|(candidate, _)| candidate.key_order(key))
                .ok()
                .map(|at| entries[at].1),
            _ => None,
        }
    }

    pub(super) fn as_f64(self) -> Option<f64> {
        match self {
            Val::Int(number) => Some(number as f64),
            Val::Uint(number) => Some(number as f64),
            Val::Double(number) => Some(number),
            _ => None,
        }
    }

    /// The length in bytes of a string or a byte string, and 0 for anything else. The cost limit
    /// charges for it.
    #[inline]
    pub(super) fn byte_len(self) -> usize {
        match self {
            Val::Str(text) | Val::Opaque(_, &Value::Str(text)) => text.len(),
            Val::Bytes(bytes) => bytes.len(),
            _ => 0,
        }
    }

    /// Compares two values of one ordered type, or any two numbers. Returns `None` for other pairs,
    /// and for NaN.
    pub(super) fn order(self, other: Val<'_>) -> Option<Ordering> {
        match (self, other) {
            (Val::Int(a), Val::Int(b)) | (Val::Duration(a), Val::Duration(b)) => Some(a.cmp(&b)),
            (Val::Uint(a), Val::Uint(b)) => Some(a.cmp(&b)),
            (Val::Int(a), Val::Uint(b)) => Some(i128::from(a).cmp(&b.into())),
            (Val::Uint(a), Val::Int(b)) => Some(i128::from(a).cmp(&b.into())),
            (Val::Bool(a), Val::Bool(b)) => Some(a.cmp(&b)),
            (Val::Str(a), Val::Str(b)) => Some(a.cmp(b)),
            (Val::Bytes(a), Val::Bytes(b)) => Some(a.cmp(b)),
            (Val::Timestamp(a), Val::Timestamp(b)) => Some(a.nanos().cmp(&b.nanos())),
            _ => self.as_f64()?.partial_cmp(&other.as_f64()?),
        }
    }

    /// Whether a map can have this as a key. A whole double stands for the integer.
    pub(super) fn is_key(self) -> bool {
        self.key_rank().is_some()
    }

    /// A total order of keys, in which equal numbers of different types are the same key.
    pub(super) fn key_order(self, other: Val<'_>) -> Ordering {
        self.key_rank().cmp(&other.key_rank())
    }

    /// The sort key behind [`Val::key_order`]: the class of the value, its number and its text.
    fn key_rank(self) -> Option<(u8, i128, &'a str)> {
        match self {
            Val::Bool(flag) => Some((0, flag.into(), "")),
            Val::Int(number) => Some((1, number.into(), "")),
            Val::Uint(number) => Some((1, number.into(), "")),
            Val::Double(number) if number.fract() == 0.0 => Some((1, number as i128, "")),
            Val::Str(text) => Some((2, 0, text)),
            _ => None,
        }
    }

    /// Converts the value to JSON. Bytes become base64, and timestamps, durations and quantities
    /// become strings.
    pub(crate) fn to_value(self, arena: &'a Arena) -> Result<Value<'a>, Error<'a>> {
        self.to_json(arena, &mut 0)
    }

    /// Like [`Val::to_value`], adding the number of values in the result to `count`.
    pub(super) fn to_json(self, arena: &'a Arena, count: &mut usize) -> Evaluated<'a, Value<'a>> {
        *count += 1 + self.byte_len() / size_of::<Value>();
        if *count > MAX_RESULT_VALUES {
            let message = arena.format(format_args!(
                "the result is over the limit of {MAX_RESULT_VALUES} values"
            ));
            return Err(Error::Failed(message));
        }
        if let Some(items) = self.items() {
            let items = items.map(|item| item.to_json(arena, count));
            return Ok(arena.list(&items.collect::<Result<Vec<_>, _>>()?));
        }
        if let Some(entries) = self.entries() {
            let entries = entries.map(|(key, value)| match key {
                Val::Str(key) => Ok((key, value.to_json(arena, count)?)),
                _ => Err(Error::Failed("a JSON map must have strings for keys")),
            });
            return Ok(arena.map(&entries.collect::<Result<Vec<_>, _>>()?));
        }
        Ok(match self {
            Val::Null | Val::Optional(None) => Value::Null,
            Val::Bool(flag) => Value::Bool(flag),
            Val::Int(number) => Value::Int(number),
            Val::Uint(number) => {
                i64::try_from(number).map_or(Value::Float(number as f64), Value::Int)
            }
            Val::Double(number) => Value::Float(number),
            Val::Str(text) => Value::Str(text),
            Val::Bytes(bytes) => Value::Str(arena.str(&go::base64::encode(bytes))),
            Val::Optional(Some(inner)) => inner.to_json(arena, count)?,
            Val::Timestamp(_) | Val::Duration(_) | Val::Quantity(_) => {
                Value::Str(arena.format(format_args!("{self}")))
            }
            _ => {
                return Err(Error::Failed(
                    arena.format(format_args!("{} has no JSON form", self.type_name())),
                ));
            }
        })
    }
}

/// A scalar as `string()` gives it. Anything else shows as the name of its type.
impl fmt::Display for Val<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Val::Null => formatter.write_str("null"),
            Val::Bool(flag) => flag.fmt(formatter),
            Val::Int(number) => number.fmt(formatter),
            Val::Uint(number) => number.fmt(formatter),
            Val::Double(number) => formatter.write_str(&go::fmt::float(number)),
            Val::Str(text) | Val::Opaque(_, &Value::Str(text)) => formatter.write_str(text),
            Val::Bytes(bytes) => formatter.write_str(&String::from_utf8_lossy(bytes)),
            Val::Timestamp(timestamp) => timestamp.fmt(formatter),
            Val::Duration(nanos) => write!(formatter, "{}s", go::duration::seconds(nanos)),
            Val::Type(named) => named.fmt(formatter),
            Val::Quantity(quantity) => quantity.fmt(formatter),
            _ => formatter.write_str(self.type_name()),
        }
    }
}

/// An iterator over a list, whether an expression built it or it came from JSON.
#[derive(Clone)]
pub(super) enum Items<'a> {
    Built(std::slice::Iter<'a, Val<'a>>),
    Json(std::slice::Iter<'a, Value<'a>>),
}

impl<'a> Iterator for Items<'a> {
    type Item = Val<'a>;

    #[inline]
    fn next(&mut self) -> Option<Val<'a>> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, index: usize) -> Option<Val<'a>> {
        match self {
            Items::Built(items) => items.nth(index).copied(),
            Items::Json(items) => items.nth(index).copied().map(Val::from),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Items::Built(items) => items.size_hint(),
            Items::Json(items) => items.size_hint(),
        }
    }
}

impl<'a> DoubleEndedIterator for Items<'a> {
    fn next_back(&mut self) -> Option<Val<'a>> {
        match self {
            Items::Built(items) => items.next_back().copied(),
            Items::Json(items) => items.next_back().copied().map(Val::from),
        }
    }
}

impl ExactSizeIterator for Items<'_> {}

/// An iterator over a map, whether an expression built it or it came from JSON.
#[derive(Clone)]
pub(super) enum Entries<'a> {
    Built(std::slice::Iter<'a, (Val<'a>, Val<'a>)>),
    Json(std::slice::Iter<'a, (&'a str, Value<'a>)>),
}

impl<'a> Iterator for Entries<'a> {
    type Item = (Val<'a>, Val<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self {
            Entries::Built(entries) => entries.next().copied(),
            Entries::Json(entries) => entries
                .next()
                .map(|(key, value)| (Val::Str(key), Val::from(*value))),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match self {
            Entries::Built(entries) => entries.size_hint(),
            Entries::Json(entries) => entries.size_hint(),
        }
    }
}

impl ExactSizeIterator for Entries<'_> {}
