//! Reading a policy's fields, with errors that say where.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Compat, FieldPath, Step, Value, nearest_name};

/// A fault in a policy, with the field that has it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{path}: {message}")]
#[non_exhaustive]
pub struct PolicyError {
    /// The field. When it is absent, its nearest ancestor is the place to show.
    pub path: FieldPath,
    /// The cause, and the remedy where there is one.
    pub message: String,
    /// For a fault inside an expression, its byte offset in the field's string.
    pub offset: Option<usize>,
}

impl PolicyError {
    pub(crate) fn at_offset(self, offset: usize) -> Self {
        PolicyError {
            offset: Some(offset),
            ..self
        }
    }
}

pub(crate) type Parsed<T> = Result<T, PolicyError>;

/// A field of a policy that knows its path. An absent field reads as null, and null as empty.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    value: Value<'a>,
    /// `None` at the root.
    place: Option<Rc<PathLink<'a>>>,
    warnings: &'a RefCell<Vec<PolicyError>>,
    /// The release of Kyverno for which the policy is being compiled.
    pub(crate) compat: Compat,
}

/// A path from its last step backwards, which becomes a [`FieldPath`] only for an error.
struct PathLink<'a> {
    key: &'a str,
    /// For an item of a list, which has no key.
    index: Option<usize>,
    parent: Option<Rc<PathLink<'a>>>,
}

impl<'a> Node<'a> {
    pub(crate) fn root(value: Value<'a>, warnings: &'a RefCell<Vec<PolicyError>>) -> Self {
        Node {
            value,
            place: None,
            warnings,
            compat: Compat::default(),
        }
    }

    /// Sets the release for which this field, and every field below it, is compiled.
    pub(crate) fn with_compat(self, compat: Compat) -> Self {
        Node { compat, ..self }
    }

    pub(crate) fn value(&self) -> Value<'a> {
        self.value
    }

    /// The same place with another value, such as autogen's rewriting of it.
    pub(crate) fn with_value(&self, value: Value<'a>) -> Self {
        Node {
            value,
            ..self.clone()
        }
    }

    pub(crate) fn field(&self, key: &'a str) -> Self {
        self.child(key, None, self.value.get(key).unwrap_or_default())
    }

    /// The field, unless it is absent or null.
    pub(crate) fn optional(&self, key: &'a str) -> Option<Self> {
        self.value
            .get(key)
            .filter(|value| !value.is_null())
            .map(|_| self.field(key))
    }

    fn child(&self, key: &'a str, index: Option<usize>, value: Value<'a>) -> Self {
        Node {
            value,
            place: Some(Rc::new(PathLink {
                key,
                index,
                parent: self.place.clone(),
            })),
            warnings: self.warnings,
            compat: self.compat,
        }
    }

    pub(crate) fn error(&self, message: impl Into<String>) -> PolicyError {
        let places = std::iter::successors(self.place.as_deref(), |place| place.parent.as_deref());
        let mut steps: Vec<_> = places
            .map(|at| {
                at.index
                    .map_or_else(|| Step::Key(at.key.into()), Step::Index)
            })
            .collect();
        steps.reverse();
        PolicyError {
            path: FieldPath(steps),
            message: message.into(),
            offset: None,
        }
    }

    /// Records something that the user should hear of, but that leaves the policy usable.
    pub(crate) fn warn(&self, message: impl Into<String>) {
        let (warning, mut warnings) = (self.error(message), self.warnings.borrow_mut());
        if !warnings.iter().any(|known| known.path == warning.path) {
            warnings.push(warning);
        }
    }

    fn wrong_type(&self, wanted: &str) -> PolicyError {
        let remedy = match self.value {
            Value::Bool(_) | Value::Int(_) | Value::Float(_) if wanted == "a string" => {
                "; put it in quotes"
            }
            _ => "",
        };
        self.error(format!(
            "expected {wanted}, found {}{remedy}",
            self.value.type_name()
        ))
    }

    pub(crate) fn str(&self) -> Parsed<&'a str> {
        match self.value {
            Value::Null => Ok(""),
            Value::Str(text) => Ok(text),
            _ => Err(self.wrong_type("a string")),
        }
    }

    pub(crate) fn required_str(&self) -> Parsed<&'a str> {
        Some(self.str()?)
            .filter(|text| !text.is_empty())
            .ok_or_else(|| self.error("a value is required"))
    }

    pub(crate) fn bool(&self) -> Parsed<Option<bool>> {
        match self.value {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(flag)),
            _ => Err(self.wrong_type("true or false")),
        }
    }

    pub(crate) fn items(&self) -> Parsed<Vec<Self>> {
        match self.value {
            Value::Null | Value::List(_) => Ok(self
                .value
                .items()
                .iter()
                .enumerate()
                .map(|(at, item)| self.child("", Some(at), *item))
                .collect()),
            _ => Err(self.wrong_type("a list")),
        }
    }

    /// Reads each item of a list.
    pub(crate) fn each<T>(&self, read: impl FnMut(&Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.items()?.iter().map(read).collect()
    }

    pub(crate) fn strings(&self) -> Parsed<Vec<String>> {
        self.each(|item| item.str().map(str::to_owned))
    }

    pub(crate) fn entries(&self) -> Parsed<Vec<(&'a str, Self)>> {
        match self.value {
            Value::Null | Value::Map(_) => Ok(self
                .value
                .entries()
                .iter()
                .map(|(key, _)| (*key, self.field(key)))
                .collect()),
            _ => Err(self.wrong_type("a map")),
        }
    }

    pub(crate) fn string_map(&self) -> Parsed<Vec<(String, String)>> {
        self.entries()?
            .iter()
            .map(|(key, value)| Ok(((*key).to_owned(), value.str()?.to_owned())))
            .collect()
    }

    /// The choice that this string names, or `None` when the field is absent.
    pub(crate) fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Parsed<Option<T>> {
        let given = self.str()?;
        let chosen = choices
            .iter()
            .find(|(name, _)| *name == given)
            .map(|(_, choice)| *choice);
        if chosen.is_some() || given.is_empty() {
            return Ok(chosen);
        }
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        Err(
            self.error(match nearest_name(given, names.iter().copied()) {
                Some(name) => format!("unknown value `{given}`; did you mean `{name}`?"),
                None => format!("unknown value `{given}`; use one of {}", names.join(", ")),
            }),
        )
    }

    /// Checks that this is a map of `known` fields, given as words. One that looks like a slip of
    /// the pen is an error. Any other may come from a newer Kyverno, and is only a warning.
    pub(crate) fn expect_fields(&self, known: &str) -> Parsed<()> {
        if !matches!(self.value, Value::Null | Value::Map(_)) {
            return Err(self.wrong_type("a map"));
        }
        let keys = self.value.entries().iter().map(|(key, _)| *key);
        for key in keys.filter(|key| !known.split_ascii_whitespace().any(|name| name == *key)) {
            let field = self.field(key);
            match nearest_name(key, known.split_ascii_whitespace()) {
                Some(name) => {
                    return Err(
                        field.error(format!("unknown field `{key}`; did you mean `{name}`?"))
                    );
                }
                None => field.warn(format!("unknown field `{key}` has no effect here")),
            }
        }
        Ok(())
    }
}
