//! What is known of an expression's value without an object to run it on.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{ObjectPath, ReadStep, path_of};
use crate::Value;

/// How many literals are remembered for one value or one field.
pub(super) const MAX_LITERALS: usize = 256;

/// A scalar that is written in a policy, as JSON.
pub(super) type Literal = Rc<str>;

/// Where a value, or a part of it, may come from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    /// The steps from the value down to that part. `[a, b]` has `a` and `b` one step down.
    pub(super) within: Vec<ReadStep>,
    /// The field of the object that the part is, or `None` if it is something else.
    pub(super) field: Option<ObjectPath>,
}

/// Everything that a value may come from. The default, with nothing in it, is a value that holds
/// nothing, such as null or an empty list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Origins {
    pub(super) parts: BTreeSet<Origin>,
    /// The fields from which a function computed the value. They have been recorded as read.
    pub(super) computed_from: BTreeSet<ObjectPath>,
    /// The written scalars that the value may be or hold.
    pub(super) literals: BTreeSet<Literal>,
}

impl Origins {
    /// The judged object.
    pub(crate) fn object() -> Self {
        Origins::field(&[])
    }

    /// The field of the judged object at the end of `keys`.
    pub(crate) fn field(keys: &[&str]) -> Self {
        Origins::of(Some(path_of(keys)))
    }

    /// A value that is no part of the object, such as the answer to a lookup.
    pub(crate) fn other() -> Self {
        Origins::of(None)
    }

    /// The variable `request` of both languages, which holds the object and repeats its name.
    pub(crate) fn request() -> Self {
        let entries = [
            ("object", Origins::object()),
            ("oldObject", Origins::object()),
            ("name", Origins::field(&["metadata", "name"])),
            ("namespace", Origins::field(&["metadata", "namespace"])),
        ];
        let mut request = Origins::default();
        for (key, value) in entries {
            request.add(value.under_key(key));
        }
        request
    }

    fn of(field: Option<ObjectPath>) -> Self {
        let within = Vec::new();
        Origins {
            parts: BTreeSet::from([Origin { within, field }]),
            ..Origins::default()
        }
    }

    /// A value that is written in the policy.
    pub(crate) fn literal(value: Value<'_>) -> Self {
        let mut origins = Origins::default();
        match value {
            Value::Null => {}
            Value::List(items) => {
                for item in items {
                    origins.add(Origins::literal(*item).under(ReadStep::AnyItem));
                }
            }
            Value::Map(map) if map.is_empty() => {}
            Value::Map(map) => {
                origins = Origins::other();
                for (_, child) in map.entries() {
                    origins.add_literals(Origins::literal(*child).literals);
                }
            }
            scalar => origins.add_literals([scalar.to_string().into()]),
        }
        origins
    }

    /// Makes this a value that may also be `other`.
    pub(crate) fn add(&mut self, other: Origins) {
        self.parts.extend(other.parts);
        self.computed_from.extend(other.computed_from);
        self.add_literals(other.literals);
    }

    /// A value that may be either.
    pub(crate) fn or(mut self, other: Origins) -> Self {
        self.add(other);
        self
    }

    pub(super) fn add_literals(&mut self, literals: impl IntoIterator<Item = Literal>) {
        let room = MAX_LITERALS.saturating_sub(self.literals.len());
        self.literals.extend(literals.into_iter().take(room));
    }

    /// A list or a map that has this value at `step`.
    pub(crate) fn under(self, step: ReadStep) -> Self {
        let mut parts = BTreeSet::new();
        for mut part in self.parts {
            part.within.insert(0, step.clone());
            parts.insert(part);
        }
        Origins { parts, ..self }
    }

    /// A map that has this value under `key`.
    pub(crate) fn under_key(self, key: &str) -> Self {
        self.under(ReadStep::Key(key.into()))
    }

    /// The fields of the object that would be at `step` of this value. Nothing is recorded as read.
    pub(crate) fn assumed_at(&self, step: &ReadStep) -> Self {
        let mut found = Origins::default();
        for path in self.direct_fields() {
            let mut path = path.clone();
            path.push(step.clone());
            found.add(Origins::of(Some(path)));
        }
        found
    }

    /// The fields of the object that the value itself may be.
    pub(crate) fn direct_fields(&self) -> impl Iterator<Item = &ObjectPath> {
        let direct = self.parts.iter().filter(|part| part.within.is_empty());
        direct.filter_map(|part| part.field.as_ref())
    }

    /// Whether the value can be nothing but one of its [`direct_fields`](Self::direct_fields).
    pub(crate) fn is_only_fields(&self) -> bool {
        self.direct_fields().count() == self.parts.len()
    }

    /// The fields of the object that the value may be, or may hold at any depth.
    pub(super) fn fields(&self) -> impl Iterator<Item = &ObjectPath> {
        self.parts.iter().filter_map(|part| part.field.as_ref())
    }
}
