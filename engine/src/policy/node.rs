//! Reading a policy's fields, with errors that say where.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Compat, FieldPath, Step, Value, nearest_name};

/// A fault in a policy, with the field that has it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{path}: {message}")]
#[non_exhaustive]
pub struct PolicyError {
    /// The faulty field. If the policy lacks it, show its nearest ancestor.
    pub path: FieldPath,
    /// The cause, and the remedy where there is one.
    pub message: String,
    /// For a fault inside an expression, its byte offset in the field's string.
    pub offset: Option<usize>,
    /// What the field got wrong, if it is a name that the policy's type does not have.
    pub(crate) unknown_name: Option<UnknownName>,
}

/// A name that is not among those that a field may have.
#[derive(Clone, Debug)]
pub(crate) enum UnknownName {
    /// The field's own key, with the known one that it looks like a misspelling of.
    Key(Option<String>),
    /// The field's value, with the known one that it looks like a misspelling of.
    Value(String),
}

impl PolicyError {
    /// Points the error at one byte of the field's string.
    pub(crate) fn at_offset(self, offset: usize) -> Self {
        PolicyError {
            offset: Some(offset),
            ..self
        }
    }
}

/// The result of reading part of a policy.
pub(crate) type Parsed<T> = Result<T, PolicyError>;

/// A field of a policy that knows its path. An absent field reads as null, and null as empty.
#[derive(Clone)]
pub(crate) struct Node<'a> {
    value: Value<'a>,
    /// The last step of the path to this field, or `None` at the root.
    link: Option<Rc<PathLink<'a>>>,
    warnings: &'a RefCell<Vec<PolicyError>>,
    /// The release of Kyverno for which the policy is being compiled.
    pub(crate) compat: Compat,
}

/// One step of a path, linked to the step before it. Children share their parent's links, so a
/// field costs no copy of its path.
struct PathLink<'a> {
    key: &'a str,
    /// The index, if this is an item of a list. The key is then empty.
    index: Option<usize>,
    parent: Option<Rc<PathLink<'a>>>,
}

impl PathLink<'_> {
    fn step(&self) -> Step {
        match self.index {
            Some(index) => Step::Index(index),
            None => Step::Key(self.key.into()),
        }
    }
}

impl<'a> Node<'a> {
    /// Starts to read a document. What is odd but usable in it goes to `warnings`.
    pub(crate) fn root(value: Value<'a>, warnings: &'a RefCell<Vec<PolicyError>>) -> Self {
        Node {
            value,
            link: None,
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

    /// Returns a field with the same path and another value, such as autogen's rewriting of this
    /// one.
    pub(crate) fn with_value(&self, value: Value<'a>) -> Self {
        Node {
            value,
            ..self.clone()
        }
    }

    /// Returns the field under `key`, which is null if there is none.
    pub(crate) fn field(&self, key: &'a str) -> Self {
        self.child(key, None, self.value.get(key).unwrap_or_default())
    }

    /// Returns the field under `key`, unless it is absent or null.
    pub(crate) fn optional(&self, key: &'a str) -> Option<Self> {
        self.value
            .get(key)
            .filter(|value| !value.is_null())
            .map(|_| self.field(key))
    }

    fn child(&self, key: &'a str, index: Option<usize>, value: Value<'a>) -> Self {
        Node {
            value,
            link: Some(Rc::new(PathLink {
                key,
                index,
                parent: self.link.clone(),
            })),
            warnings: self.warnings,
            compat: self.compat,
        }
    }

    /// The path from the root of the policy to this field.
    pub(crate) fn path(&self) -> FieldPath {
        let links = std::iter::successors(self.link.as_deref(), |link| link.parent.as_deref());
        let mut steps: Vec<_> = links.map(PathLink::step).collect();
        steps.reverse();
        FieldPath(steps)
    }

    /// Makes an error that points at this field.
    pub(crate) fn error(&self, message: impl Into<String>) -> PolicyError {
        PolicyError {
            path: self.path(),
            message: message.into(),
            offset: None,
            unknown_name: None,
        }
    }

    /// Records something that the user should hear of, but that leaves the policy usable. Only the
    /// first warning about a field is kept.
    pub(crate) fn warn(&self, message: impl Into<String>) {
        self.record_warning(self.error(message));
    }

    fn record_warning(&self, warning: PolicyError) {
        let mut warnings = self.warnings.borrow_mut();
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

    /// Reads a string. An absent one is empty.
    pub(crate) fn str(&self) -> Parsed<&'a str> {
        match self.value {
            Value::Null => Ok(""),
            Value::Str(text) => Ok(text),
            _ => Err(self.wrong_type("a string")),
        }
    }

    /// Reads a string that must not be absent or empty.
    pub(crate) fn required_str(&self) -> Parsed<&'a str> {
        match self.str()? {
            "" => Err(self.error("a value is required")),
            text => Ok(text),
        }
    }

    /// Reads `true` or `false`, or `None` if the field is absent.
    pub(crate) fn bool(&self) -> Parsed<Option<bool>> {
        match self.value {
            Value::Null => Ok(None),
            Value::Bool(flag) => Ok(Some(flag)),
            _ => Err(self.wrong_type("true or false")),
        }
    }

    /// Reads a list. An absent one is empty.
    pub(crate) fn items(&self) -> Parsed<Vec<Self>> {
        match self.value {
            Value::Null | Value::List(_) => Ok(self.list()),
            _ => Err(self.wrong_type("a list")),
        }
    }

    /// The items of a list, and none for anything else. It is for walks that must not stop.
    pub(crate) fn list(&self) -> Vec<Self> {
        let items = self.value.items().iter().enumerate();
        items
            .map(|(index, item)| self.child("", Some(index), *item))
            .collect()
    }

    /// Reads each item of a list.
    pub(crate) fn each<T>(&self, read: impl FnMut(&Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.items()?.iter().map(read).collect()
    }

    /// Reads a list of strings.
    pub(crate) fn strings(&self) -> Parsed<Vec<String>> {
        self.each(|item| item.str().map(str::to_owned))
    }

    /// Reads a map. An absent one is empty.
    pub(crate) fn entries(&self) -> Parsed<Vec<(&'a str, Self)>> {
        match self.value {
            Value::Null | Value::Map(_) => Ok(self.fields()),
            _ => Err(self.wrong_type("a map")),
        }
    }

    /// The entries of a map, and none for anything else. It is for walks that must not stop.
    pub(crate) fn fields(&self) -> Vec<(&'a str, Self)> {
        let entries = self.value.entries().iter();
        entries
            .map(|&(key, value)| (key, self.child(key, None, value)))
            .collect()
    }

    /// This field and every field under it, parents first.
    pub(crate) fn descendants(&self) -> Vec<Self> {
        let mut all = vec![self.clone()];
        let fields = self.fields().into_iter().map(|(_, field)| field);
        for child in fields.chain(self.list()) {
            all.extend(child.descendants());
        }
        all
    }

    /// The key that the field is under. It is empty for the root and for an item of a list.
    pub(crate) fn key(&self) -> &'a str {
        self.link.as_ref().map_or("", |link| link.key)
    }

    /// The field's string, or the empty string if it is anything else.
    pub(crate) fn text(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    /// Reads a map of strings.
    pub(crate) fn string_map(&self) -> Parsed<Vec<(String, String)>> {
        self.entries()?
            .iter()
            .map(|(key, value)| Ok(((*key).to_owned(), value.str()?.to_owned())))
            .collect()
    }

    /// Reads a string that must be one of the names in `choices`, and returns what that name stands
    /// for. Returns `None` if the field is absent or empty.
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
        let nearest = nearest_name(given, names.iter().copied());
        let message = match nearest {
            Some(name) => format!("unknown value `{given}`; did you mean `{name}`?"),
            None => format!("unknown value `{given}`; use one of {}", names.join(", ")),
        };
        Err(PolicyError {
            unknown_name: nearest.map(|name| UnknownName::Value(name.to_owned())),
            ..self.error(message)
        })
    }

    /// Checks that this is a map whose keys are among the words of `known`. A key that looks like a
    /// misspelling of one is an error. Any other may come from a newer Kyverno, and is a warning.
    pub(crate) fn expect_fields(&self, known: &str) -> Parsed<()> {
        if !matches!(self.value, Value::Null | Value::Map(_)) {
            return Err(self.wrong_type("a map"));
        }
        let keys = self.value.entries().iter().map(|(key, _)| *key);
        for key in keys.filter(|key| !known.split_ascii_whitespace().any(|name| name == *key)) {
            let field = self.field(key);
            let nearest = nearest_name(key, known.split_ascii_whitespace());
            let message = match nearest {
                Some(name) => format!("unknown field `{key}`; did you mean `{name}`?"),
                None => format!("unknown field `{key}` has no effect here"),
            };
            let error = PolicyError {
                unknown_name: Some(UnknownName::Key(nearest.map(str::to_owned))),
                ..field.error(message)
            };
            if nearest.is_some() {
                return Err(error);
            }
            self.record_warning(error);
        }
        Ok(())
    }
}
