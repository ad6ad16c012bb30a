//! The one value type, and the ways into and out of it.

mod arena;
mod json;
mod map;
pub(crate) mod memo;
mod path;
pub(crate) mod trace;

pub use arena::{Arena, Document};
pub use json::{JsonError, ValueSeed};
pub use map::Map;
pub use path::{FieldPath, Step};
pub use trace::{Trace, TraceStep};

/// A JSON value that borrows from an [`Arena`], a [`Document`] or the text it was read from.
#[derive(Clone, Copy, Debug, Default)]
pub enum Value<'a> {
    /// `null`, and what the accessors give for something absent.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A whole number.
    Int(i64),
    /// Any other number.
    Float(f64),
    /// A string.
    Str(&'a str),
    /// An array.
    List(&'a [Value<'a>]),
    /// An object.
    Map(Map<'a>),
}

impl<'a> Value<'a> {
    /// The value under `key`, if this is a map that has it.
    #[inline]
    pub fn get(self, key: &str) -> Option<Value<'a>> {
        self.as_map()?.get(key)
    }

    /// The value at the end of a chain of keys, or null.
    #[inline]
    pub fn at(self, keys: &[&str]) -> Value<'a> {
        keys.iter()
            .try_fold(self, |value, key| value.get(key))
            .unwrap_or_default()
    }

    /// The string at the end of a chain of keys, or the empty string.
    #[inline]
    pub fn str_at(self, keys: &[&str]) -> &'a str {
        self.at(keys).as_str().unwrap_or_default()
    }

    /// The items of a list. Anything else has none.
    #[inline]
    pub fn items(self) -> &'a [Value<'a>] {
        match self {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The entries of a map. Anything else has none.
    #[inline]
    pub fn entries(self) -> &'a [(&'a str, Value<'a>)] {
        self.as_map().map_or(&[], Map::entries)
    }

    /// The string, if this is one.
    #[inline]
    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Value::Str(text) => Some(text),
            _ => None,
        }
    }

    /// The boolean, if this is one.
    #[inline]
    pub fn as_bool(self) -> Option<bool> {
        match self {
            Value::Bool(flag) => Some(flag),
            _ => None,
        }
    }

    /// The number, if this is one of either kind.
    #[inline]
    pub fn as_f64(self) -> Option<f64> {
        match self {
            Value::Int(number) => Some(number as f64),
            Value::Float(number) => Some(number),
            _ => None,
        }
    }

    /// The map, if this is one.
    #[inline]
    pub fn as_map(self) -> Option<Map<'a>> {
        match self {
            Value::Map(map) => Some(map),
            _ => None,
        }
    }

    /// Whether this is null.
    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Value::Null)
    }

    /// What to call this value's type in a message, with its article.
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Int(_) | Value::Float(_) => "a number",
            Value::Str(_) => "a string",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}

/// JSON equality: `1` equals `1.0`, and the order of keys does not count.
impl<'b> PartialEq<Value<'b>> for Value<'_> {
    fn eq(&self, other: &Value<'b>) -> bool {
        match (*self, *other) {
            (Value::Null, Value::Null) => true,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Int(a), Value::Int(b)) => a == b,
            (Value::Int(_) | Value::Float(_), _) => self.as_f64() == other.as_f64(),
            (Value::Str(a), Value::Str(b)) => a == b,
            (Value::List(a), Value::List(b)) => a == b,
            (Value::Map(a), Value::Map(b)) => {
                a.len() == b.len()
                    && a.entries()
                        .iter()
                        .all(|(key, value)| b.get(key).is_some_and(|v| *value == v))
            }
            _ => false,
        }
    }
}
