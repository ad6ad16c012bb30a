//! Serde in both directions, without an intermediate tree.

use std::fmt;

use serde::de::{Deserialize, DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde::{Serialize, Serializer};

use super::{Arena, Document, Value};

/// Text that is not JSON, or is nested too deeply. The message has the line and column.
#[derive(Debug, thiserror::Error)]
#[error("invalid JSON: {0}")]
pub struct JsonError(#[from] serde_json::Error);

impl<'a> Value<'a> {
    /// Reads one JSON value. Strings without escapes borrow from `text`.
    pub fn from_json(arena: &'a Arena, text: &'a str) -> Result<Self, JsonError> {
        let mut reader = serde_json::Deserializer::from_str(text);
        let value = ValueSeed::new(arena).deserialize(&mut reader)?;
        reader.end()?;
        Ok(value)
    }
}

impl Document {
    /// Reads one JSON value.
    pub fn from_json(text: &str) -> Result<Self, JsonError> {
        Document::build(|arena| Value::from_json(arena, arena.str(text)))
    }
}

/// Reads a [`Value`] into an arena from any serde format, such as one item of a long list.
pub struct ValueSeed<'a> {
    arena: &'a Arena,
    // The children of every open list and map, so that each is allocated once, at its final size.
    items: Vec<Value<'a>>,
    entries: Vec<(&'a str, Value<'a>)>,
}

impl<'a> ValueSeed<'a> {
    /// A seed that allocates in `arena`.
    pub fn new(arena: &'a Arena) -> Self {
        ValueSeed {
            arena,
            items: Vec::with_capacity(16),
            entries: Vec::with_capacity(64),
        }
    }
}

impl<'de: 'a, 'a> DeserializeSeed<'de> for ValueSeed<'a> {
    type Value = Value<'a>;

    fn deserialize<D: Deserializer<'de>>(mut self, reader: D) -> Result<Value<'a>, D::Error> {
        Child(&mut self).deserialize(reader)
    }
}

/// Reads one value, at any depth, with the buffers of its [`ValueSeed`].
struct Child<'s, 'a>(&'s mut ValueSeed<'a>);

impl<'de: 'a, 'a> DeserializeSeed<'de> for Child<'_, 'a> {
    type Value = Value<'a>;

    #[inline]
    fn deserialize<D: Deserializer<'de>>(self, reader: D) -> Result<Value<'a>, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Child<'_, 'a> {
    type Value = Value<'a>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value<'a>, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'a>, E> {
        Ok(Value::Int(number))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value<'a>, E> {
        Ok(i64::try_from(number).map_or(Value::Float(number as f64), Value::Int))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value<'a>, E> {
        Ok(Value::Float(number))
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Value<'a>, E> {
        Ok(Value::Str(text))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value<'a>, E> {
        Ok(Value::Str(self.0.arena.str(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value<'a>, A::Error> {
        let start = self.0.items.len();
        while let Some(item) = access.next_element_seed(Child(self.0))? {
            self.0.items.push(item);
        }
        let list = self.0.arena.list(&self.0.items[start..]);
        self.0.items.truncate(start);
        Ok(list)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value<'a>, A::Error> {
        let start = self.0.entries.len();
        while let Some(key) = access.next_key_seed(Child(self.0))? {
            let key = key
                .as_str()
                .ok_or_else(|| A::Error::custom("a key must be a string"))?;
            let value = access.next_value_seed(Child(self.0))?;
            self.0.entries.push((key, value));
        }
        let map = self.0.arena.map(&self.0.entries[start..]);
        self.0.entries.truncate(start);
        Ok(map)
    }
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        Ok(Document::new(
            ValueSeed::new(&Arena::new()).deserialize(reader)?,
        ))
    }
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Value::Null => writer.serialize_unit(),
            Value::Bool(flag) => writer.serialize_bool(flag),
            Value::Int(number) => writer.serialize_i64(number),
            Value::Float(number) => writer.serialize_f64(number),
            Value::Str(text) => writer.serialize_str(text),
            Value::List(items) => writer.collect_seq(items),
            Value::Map(map) => writer.collect_map(map.entries().iter().copied()),
        }
    }
}

impl Serialize for Document {
    fn serialize<S: Serializer>(&self, writer: S) -> Result<S::Ok, S::Error> {
        self.value().serialize(writer)
    }
}

/// Compact JSON.
impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
