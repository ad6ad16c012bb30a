//! Merging an ApplyConfiguration into an object, as server-side apply does.

use rustc_hash::{FxHashMap, FxHashSet};

use super::schema::{self, ListType};
use crate::cel::Error;
use crate::{Arena, FieldPath, Step, Value};

/// What happens to a list or map that can only be replaced as a whole.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cel_policy) enum AtomicFields {
    /// Setting one in a built-in kind is an error, lest the entries that it has be lost.
    Refused,
    /// A list is replaced, and a map merged.
    Replaced,
}

struct Merge<'a> {
    arena: &'a Arena,
    kind: &'a str,
    path: FieldPath,
    /// The atomic fields that the patch sets.
    atomic: Vec<String>,
}

pub(super) fn apply<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    patch: Value<'a>,
    atomic_fields: AtomicFields,
) -> Result<Value<'a>, Error<'a>> {
    if patch.as_map().is_none() {
        return Err(Error::Failed(arena.format(format_args!(
            "expected an Object, found {}",
            patch.type_name()
        ))));
    }
    let mut merge = Merge {
        arena,
        kind: object.str_at(&["kind"]),
        path: FieldPath::default(),
        atomic: Vec::new(),
    };
    let merged = merge.value("", "", object, patch)?;
    if atomic_fields == AtomicFields::Refused
        && !merge.atomic.is_empty()
        && schema::is_built_in(object.str_at(&["apiVersion"]))
    {
        let fields = merge.atomic.join(", ");
        let cause = format_args!(
            "invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {fields}"
        );
        return Err(Error::Failed(arena.format(cause)));
    }
    Ok(merged)
}

impl<'a> Merge<'a> {
    /// `field` holds the value, or the list that it is an item of, and `parent` holds `field`.
    fn value(
        &mut self,
        parent: &str,
        field: &str,
        old: Value<'a>,
        patch: Value<'a>,
    ) -> Result<Value<'a>, Error<'a>> {
        match patch {
            Value::Map(_) => self.map(field, old, patch),
            Value::List(items) => match schema::list_type(self.kind, parent, field) {
                ListType::Set => self.list(field, &[], old.items(), items),
                ListType::Keyed(keys) if items.iter().all(|item| item.as_map().is_some()) => {
                    self.list(field, keys, old.items(), items)
                }
                _ => {
                    self.atomic.push(format!(".{}", self.path));
                    Ok(patch)
                }
            },
            scalar => Ok(scalar),
        }
    }

    fn map(
        &mut self,
        field: &str,
        old: Value<'a>,
        patch: Value<'a>,
    ) -> Result<Value<'a>, Error<'a>> {
        let known_atomic = self.atomic.len();
        let mut entries = self.arena.vec();
        entries.extend(
            old.entries()
                .iter()
                .filter(|(key, _)| !patch.get(key).is_some_and(Value::is_null)),
        );
        for &(key, value) in patch.entries().iter().filter(|(_, value)| !value.is_null()) {
            self.path.0.push(Step::Key(key.to_owned()));
            entries.push((
                key,
                self.value(field, key, old.get(key).unwrap_or_default(), value)?,
            ));
            self.path.0.pop();
        }
        if schema::is_atomic_map(field) {
            self.atomic.truncate(known_atomic);
            self.atomic.push(format!(".{}", self.path));
        }
        Ok(self.arena.map(&entries))
    }

    /// The patch's items come in the patch's order. The others stay ahead of the next item that both lists have.
    fn list(
        &mut self,
        field: &str,
        keys: &[&str],
        old: &[Value<'a>],
        patch: &[Value<'a>],
    ) -> Result<Value<'a>, Error<'a>> {
        let places = self.places(keys, old, patch)?;
        let shared: FxHashSet<_> = places.iter().flatten().collect();
        let mut untouched = old
            .iter()
            .enumerate()
            .filter(|(at, _)| !shared.contains(at))
            .peekable();
        let mut shared_ahead = places.iter().flatten().copied().peekable();
        let mut merged = self.arena.vec();
        for (index, (&item, place)) in patch.iter().zip(&places).enumerate() {
            let next_shared = shared_ahead.peek().copied().unwrap_or(old.len());
            shared_ahead.next_if(|_| place.is_some());
            merged.extend(
                std::iter::from_fn(|| untouched.next_if(|(at, _)| *at < next_shared))
                    .map(|(_, item)| *item),
            );
            self.path.0.push(Step::Index(index));
            merged.push(self.value("", field, place.map_or(Value::Null, |at| old[at]), item)?);
            self.path.0.pop();
        }
        merged.extend(untouched.map(|(_, item)| *item));
        Ok(Value::List(merged.into_bump_slice()))
    }

    /// Where each item of the patch stands in the old list, if it does.
    fn places(
        &self,
        keys: &[&str],
        old: &[Value<'a>],
        patch: &[Value<'a>],
    ) -> Result<Vec<Option<usize>>, Error<'a>> {
        let known: FxHashMap<_, _> = old
            .iter()
            .enumerate()
            .rev()
            .map(|(at, item)| (identity(keys, *item), at))
            .collect();
        let mut seen = FxHashSet::default();
        let place = |item: &Value<'a>| {
            let key = identity(keys, *item);
            let place = known.get(&key).copied();
            let Some(key) = seen.replace(key) else {
                return Ok(place);
            };
            Err(Error::Failed(self.arena.format(format_args!(
                "failed to convert patch object to typed object: .{}: duplicate entries for key [{key}]",
                self.path
            ))))
        };
        patch.iter().map(place).collect()
    }
}

/// What tells an item from the others, such as `name="app"`. Without keys, an item is its own key.
fn identity(keys: &[&str], item: Value<'_>) -> String {
    if keys.is_empty() {
        return format!("={item}");
    }
    let value = |key| {
        item.get(key)
            .or_else(|| schema::default_key(key).map(Value::Str))
            .unwrap_or_default()
    };
    keys.iter()
        .map(|key| format!("{key}={}", value(key)))
        .collect::<Vec<_>>()
        .join(",")
}
