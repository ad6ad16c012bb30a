//! One change to one field of an object.

use kyverno_engine::schema::{Schema, Shape};
use kyverno_engine::{Arena, FieldRead, ReadStep, Value};

use super::minimal::{is_identity, is_needed, minimal_value};
use super::values::{Field, texts_around, values_for};

/// A change that can be made to any object of one type.
#[derive(Clone)]
pub struct Edit<'a> {
    path: &'a [ReadStep],
    action: Action<'a>,
    /// Where the path goes through a list, which of its items.
    items: Items,
    /// Where the path goes through any key of a map, the key to take.
    key: &'a str,
}

#[derive(Clone, Copy)]
enum Action<'a> {
    Set(Value<'a>),
    /// Gives the field its smallest value, if it is absent.
    Add,
    Empty,
    Drop,
}

/// Policies differ in whether they look at one item or at all, so edits do too.
#[derive(Clone, Copy, PartialEq)]
enum Items {
    All,
    First,
    /// A further item, at the end of the outermost list.
    Added,
}

/// Returns the edits to try for the fields that policies read: each field dropped, emptied, added
/// and set to the values around its literals, and each of its ancestors dropped and emptied.
pub fn edits_for<'a>(
    arena: &'a Arena,
    schema: Option<Schema<'a>>,
    fields: &'a [FieldRead],
) -> Vec<Edit<'a>> {
    let mut edits = Vec::new();
    let mut visited: Vec<&[ReadStep]> = Vec::new();
    for read in fields {
        let mut actions = Vec::new();
        for length in 1..=read.path.len() {
            let path = &read.path[..length];
            if !visited.contains(&path) {
                visited.push(path);
                actions.extend(
                    [Action::Drop, Action::Empty, Action::Add].map(|action| (path, action)),
                );
            }
        }
        let field = Field {
            name: last_key(&read.path),
            schema: schema.and_then(|schema| schema.at(&read.path)),
            literals: &read.literals,
        };
        actions.extend(
            values_for(arena, field)
                .into_iter()
                .map(|value| (&read.path[..], Action::Set(value))),
        );

        let keys = keys_to_try(arena, &read.path, fields);
        for (path, action) in actions
            .into_iter()
            .filter(|(path, action)| is_allowed(path, *action))
        {
            let has_list = path.contains(&ReadStep::AnyItem);
            let choices = if has_list {
                &[Items::All, Items::First, Items::Added][..]
            } else {
                &[Items::All]
            };
            for items in choices {
                edits.extend(keys.iter().map(|key| Edit {
                    path,
                    action,
                    items: *items,
                    key,
                }));
            }
        }
    }
    edits
}

fn last_key(path: &[ReadStep]) -> &str {
    match path.last() {
        Some(ReadStep::Key(key)) => key,
        _ => "",
    }
}

/// Returns keys for the step of `path` that stands for any key: those that the policies compare
/// that map with, and one that they do not.
fn keys_to_try<'a>(arena: &'a Arena, path: &[ReadStep], fields: &[FieldRead]) -> Vec<&'a str> {
    let mut keys = Vec::new();
    if let Some(position) = path.iter().position(|step| *step == ReadStep::AnyKey) {
        for map in fields.iter().filter(|field| field.path == path[..position]) {
            keys.extend(texts_around(&map.literals).iter().map(|key| arena.str(key)));
        }
    }
    keys.push("other");
    keys
}

/// An object keeps its type, and always has a name.
fn is_allowed(path: &[ReadStep], action: Action<'_>) -> bool {
    let keys: Vec<&str> = (1..=path.len())
        .map(|length| last_key(&path[..length]))
        .collect();
    let renames = keys.len() == 2 && matches!(action, Action::Set(_));
    !path.is_empty() && (!is_identity(&keys) || renames)
}

impl<'a> Edit<'a> {
    /// Whether it sets a field, and does so in every item of a list.
    pub fn sets_everywhere(&self) -> bool {
        matches!(self.action, Action::Set(_)) && self.items == Items::All
    }

    /// Whether both are about the same field.
    pub fn has_same_field(&self, other: &Edit<'_>) -> bool {
        self.path == other.path
    }

    /// Returns the edited object. It is the same object if the edit does not apply to it.
    pub fn apply(
        &self,
        arena: &'a Arena,
        schema: Option<Schema<'a>>,
        object: Value<'a>,
    ) -> Value<'a> {
        let start = Position {
            schema,
            rest: self.path,
            items: self.items,
            is_needed: true,
            name: "example",
        };
        self.apply_at(arena, start, Some(object)).unwrap_or(object)
    }

    /// Returns what becomes of `value`. `None` stands for an absent field.
    fn apply_at(
        &self,
        arena: &'a Arena,
        at: Position<'a>,
        value: Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let Some((step, rest)) = at.rest.split_first() else {
            return self.act(arena, at, value);
        };
        if value.is_none() && matches!(self.action, Action::Drop) {
            return None;
        }
        let at = Position { rest, ..at };
        let edited = match step {
            ReadStep::Key(key) => self.apply_to_key(arena, at, value, key),
            ReadStep::AnyItem => self.apply_to_items(arena, at, value),
            _ => self.apply_to_key(arena, at, value, self.key),
        };
        edited.or(value)
    }

    fn act(
        &self,
        arena: &'a Arena,
        at: Position<'a>,
        value: Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        match self.action {
            Action::Set(new) => Some(new),
            Action::Add if value.is_none() && at.schema.is_some() => {
                Some(minimal_value(arena, at.schema, at.name))
            }
            Action::Empty if !at.is_needed => emptied(arena, at, value).or(value),
            Action::Drop if !at.is_needed => None,
            Action::Add | Action::Empty | Action::Drop => value,
        }
    }

    /// Returns `None` if the value is not a map that can have this key.
    fn apply_to_key(
        &self,
        arena: &'a Arena,
        at: Position<'a>,
        map: Option<Value<'a>>,
        key: &'a str,
    ) -> Option<Value<'a>> {
        let schema = at.schema.filter(|schema| schema.shape() != Shape::Any);
        let child_schema = match schema {
            Some(schema) => Some(schema.field(key)?),
            None => None,
        };
        let map = map.unwrap_or_else(|| minimal_value(arena, schema, at.name));
        let mut entries = map.as_map()?.entries().to_vec();
        let child_at = Position {
            schema: child_schema,
            is_needed: is_needed(schema, key),
            name: key,
            ..at
        };
        match self.apply_at(arena, child_at, map.get(key)) {
            Some(child) => entries.push((key, child)),
            None => entries.retain(|(other, _)| *other != key),
        }
        Some(arena.map(&entries))
    }

    /// Returns `None` if the value is not a list.
    fn apply_to_items(
        &self,
        arena: &'a Arena,
        at: Position<'a>,
        list: Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let schema = at.schema.filter(|schema| schema.shape() != Shape::Any);
        let item_schema = match schema {
            Some(schema) => Some(schema.item()?),
            None => None,
        };
        let Value::List(old_items) = list.unwrap_or(Value::List(&[])) else {
            return None;
        };
        let mut items: Vec<Option<Value<'a>>> = old_items.iter().copied().map(Some).collect();
        if items.is_empty() || at.items == Items::Added {
            items.push(None);
        }
        let chosen = match at.items {
            Items::All => 0..items.len(),
            Items::First => 0..1,
            Items::Added => items.len() - 1..items.len(),
        };
        for index in chosen {
            let item_at = Position {
                schema: item_schema,
                rest: at.rest,
                items: if at.items == Items::Added {
                    Items::All
                } else {
                    at.items
                },
                is_needed: at.is_needed && index == 0,
                name: arena.str(&format!("{}-{index}", at.name.to_lowercase())),
            };
            items[index] = self.apply_at(arena, item_at, items[index]);
        }
        Some(arena.list(&items.into_iter().flatten().collect::<Vec<_>>()))
    }
}

/// How far an edit has come on its way down an object.
#[derive(Clone, Copy)]
struct Position<'a> {
    /// The schema of the value here, if it is known.
    schema: Option<Schema<'a>>,
    /// The steps that remain.
    rest: &'a [ReadStep],
    items: Items,
    /// Whether the value here may not be dropped.
    is_needed: bool,
    /// The text for strings that have to be made up here.
    name: &'a str,
}

/// Returns the empty value of a field's type, or `None` if the type has none.
fn emptied<'a>(arena: &'a Arena, at: Position<'a>, value: Option<Value<'a>>) -> Option<Value<'a>> {
    let is_free_text = at.schema.is_some_and(|schema| schema.choices().is_empty());
    match (at.schema.map_or(Shape::Any, |schema| schema.shape()), value) {
        (Shape::String, _) if is_free_text => Some(Value::Str("")),
        (Shape::Any, Some(Value::Str(_))) => Some(Value::Str("")),
        (Shape::List, _) | (Shape::Any, Some(Value::List(_))) => Some(Value::List(&[])),
        (Shape::Object | Shape::Map, _) | (Shape::Any, Some(Value::Map(_))) => {
            Some(minimal_value(arena, at.schema, "example"))
        }
        _ => None,
    }
}
