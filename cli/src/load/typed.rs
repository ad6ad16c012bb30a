//! Reading the tool's own files, such as values and tests, into structs.
//!
//! It is as lenient as Kyverno: a field's name may be in any case, null stands for empty, and a
//! number or boolean serves as a string. A fault has its line, and a misspelling the nearest valid
//! name.

use std::fmt;
use std::path::Path;

use kyverno_engine::{Arena, FieldPath, Step, Value, nearest_name, yaml};
use serde::de::value::StrDeserializer;
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor,
};

use super::{Files, Manifest};
use crate::base::fault::Fault;

impl Files {
    /// Reads a file of one document. An empty one reads as an empty map, with a notice.
    pub fn typed<T: DeserializeOwned + Default>(&self, path: &str) -> Result<T, Fault> {
        let text = self.read(Path::new(path))?;
        let mut documents = yaml::documents(&text.content);
        let Some(first) = documents.next() else {
            self.coverage.notice(format!("{} is empty", text.name));
            return Ok(T::default());
        };
        if let Some(second) = documents.next() {
            self.coverage.notice(
                Fault::at(&text, second, 0, "only the file's first document counts").message,
            );
        }
        read(&Manifest::read(&Arena::new(), &text, first)?)
    }
}

/// Reads a manifest into `T`, leaving out `apiVersion`, `kind` and `metadata`. Older files lack
/// those three, so `T` does not have them.
pub fn read<T: DeserializeOwned>(manifest: &Manifest<'_>) -> Result<T, Fault> {
    manifest.check_keys()?;
    let arena = Arena::new();
    let mut fields = manifest.value.entries().to_vec();
    fields.retain(|(key, _)| !matches!(*key, "apiVersion" | "kind" | "metadata"));
    let body = if manifest.value.as_map().is_some() {
        arena.map(&fields)
    } else {
        manifest.value
    };
    T::deserialize(Field(body)).map_err(|error| manifest.fault_in(&error.path, None, &error))
}

/// A field that is unknown, missing or of the wrong type.
#[derive(Debug)]
struct FieldError {
    path: FieldPath,
    message: String,
}

impl FieldError {
    /// Puts one more step in front of the path, as the error travels outward.
    fn below(mut self, step: Step) -> Self {
        self.path.0.insert(0, step);
        self
    }

    /// The error for a name that is none of the `known` ones. `what` says what kind of name it is.
    fn unknown(what: &str, given: &str, known: &[&str]) -> Self {
        let advice = match nearest_name(given, known.iter().copied()) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None => format!("use one of {}", known.join(", ")),
        };
        de::Error::custom(format!("unknown {what} `{given}`; {advice}"))
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.path.0.is_empty() { "" } else { ": " };
        write!(formatter, "{}{separator}{}", self.path, self.message)
    }
}

impl std::error::Error for FieldError {}

impl de::Error for FieldError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        FieldError {
            path: FieldPath::default(),
            message: message.to_string(),
        }
    }

    fn unknown_field(given: &str, known: &'static [&'static str]) -> Self {
        FieldError::unknown("field", given, known)
    }

    fn unknown_variant(given: &str, known: &'static [&'static str]) -> Self {
        FieldError::unknown("value", given, known)
    }
}

/// Presents a value to serde.
struct Field<'a>(Value<'a>);

impl Field<'_> {
    fn expected<T>(wanted: &str) -> Result<T, FieldError> {
        Err(de::Error::custom(format_args!("expected {wanted}")))
    }
}

impl<'de> Deserializer<'de> for Field<'de> {
    type Error = FieldError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(flag),
            Value::Int(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Str(text) => visitor.visit_borrowed_str(text),
            Value::List(_) => self.deserialize_seq(visitor),
            Value::Map(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        if self.0.is_null() {
            visitor.visit_none()
        } else {
            visitor.visit_some(self)
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match self.0 {
            Value::Null => visitor.visit_str(""),
            Value::Str(text) => visitor.visit_str(text),
            Value::List(_) | Value::Map(_) => Field::expected("a string"),
            scalar => visitor.visit_string(scalar.to_string()),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        match self.0 {
            Value::Null | Value::List(_) => {
                visitor.visit_seq(Items(self.0.items().iter().enumerate()))
            }
            _ => Field::expected("a list"),
        }
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldError> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        match self.0 {
            Value::Null | Value::Map(_) => visitor.visit_map(Entries {
                rest: self.0.entries(),
                fields,
            }),
            _ => Field::expected("a map"),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, FieldError> {
        self.0.as_str().map_or_else(
            || Field::expected("a string"),
            |text| visitor.visit_enum(StrDeserializer::new(text)),
        )
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}

/// Presents the items of a list to serde, and adds the index to an item's error.
struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value<'a>>>);

impl<'de> SeqAccess<'de> for Items<'de> {
    type Error = FieldError;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, FieldError> {
        let Some((index, item)) = self.0.next() else {
            return Ok(None);
        };
        seed.deserialize(Field(*item))
            .map(Some)
            .map_err(|error| error.below(Step::Index(index)))
    }
}

/// Presents the entries of a map to serde, and adds the key to an entry's error.
struct Entries<'a> {
    rest: &'a [(&'a str, Value<'a>)],
    /// The names of the struct's fields. A key in another case is given as the field spells it.
    fields: &'static [&'static str],
}

impl<'de> MapAccess<'de> for Entries<'de> {
    type Error = FieldError;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, FieldError> {
        let Some((key, _)) = self.rest.first() else {
            return Ok(None);
        };
        let name = self
            .fields
            .iter()
            .find(|field| field.eq_ignore_ascii_case(key))
            .unwrap_or(key);
        seed.deserialize(Field(Value::Str(name)))
            .map(Some)
            .map_err(|error| error.below(Step::Key((*key).into())))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<S::Value, FieldError> {
        let Some((key, value)) = self.rest.split_off_first() else {
            return Field::expected("a value");
        };
        seed.deserialize(Field(*value))
            .map_err(|error| error.below(Step::Key((*key).into())))
    }
}
