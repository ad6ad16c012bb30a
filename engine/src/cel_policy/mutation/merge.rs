//! Merging an ApplyConfiguration into an object, as server-side apply does.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::cel::Error;
use crate::schema::server_side_apply::{self, ListType};
use crate::{Arena, FieldPath, Step, Value};

/// What happens to a list or map that can only be replaced as a whole.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cel_policy) enum AtomicFields {
    /// Setting one in a built-in kind is an error, lest the entries that it has be lost.
    Refused,
    /// A list is replaced, and a map merged.
    Replaced,
}

/// The state of merging one patch into one object.
struct Merge<'a> {
    arena: &'a Arena,
    kind: &'a str,
    /// The field being merged.
    path: FieldPath,
    /// The atomic fields that the patch sets.
    atomic: Vec<String>,
}

/// Merges `patch` into `object`, and returns the result.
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
        && server_side_apply::is_built_in(object.str_at(&["apiVersion"]))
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
    /// Merges one value of the patch into the `old` one. `field` names the field that holds it, or
    /// that holds its list, and `parent` the field above that. Those names decide how a list
    /// merges.
    fn value(
        &mut self,
        parent: &str,
        field: &str,
        old: Value<'a>,
        patch: Value<'a>,
    ) -> Result<Value<'a>, Error<'a>> {
        match patch {
            Value::Map(_) => self.map(field, old, patch),
            Value::List(items) => match server_side_apply::list_type(self.kind, parent, field) {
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

    /// Merges a map key by key. A null in the patch removes the key.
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
        if server_side_apply::is_atomic_map(field) {
            self.atomic.truncate(known_atomic);
            self.atomic.push(format!(".{}", self.path));
        }
        Ok(self.arena.map(&entries))
    }

    /// Merges a list whose items are identified by `keys`. The patch's items come in the patch's
    /// order. Each other item stays ahead of the next item that both lists have.
    fn list(
        &mut self,
        field: &str,
        keys: &[&str],
        old: &[Value<'a>],
        patch: &[Value<'a>],
    ) -> Result<Value<'a>, Error<'a>> {
        let old_indexes = self.old_indexes(keys, old, patch)?;
        let shared: FxHashSet<_> = old_indexes.iter().flatten().collect();
        let mut untouched = old
            .iter()
            .enumerate()
            .filter(|(at, _)| !shared.contains(at))
            .peekable();
        let mut shared_ahead = old_indexes.iter().flatten().copied().peekable();
        let mut merged = self.arena.vec();
        for (index, (&item, old_index)) in patch.iter().zip(&old_indexes).enumerate() {
            let next_shared = shared_ahead.peek().copied().unwrap_or(old.len());
            shared_ahead.next_if(|_| old_index.is_some());
            merged.extend(
                std::iter::from_fn(|| untouched.next_if(|(at, _)| *at < next_shared))
                    .map(|(_, item)| *item),
            );
            self.path.0.push(Step::Index(index));
            merged.push(self.value(
                "",
                field,
                old_index.map_or(Value::Null, |at| old[at]),
                item,
            )?);
            self.path.0.pop();
        }
        merged.extend(untouched.map(|(_, item)| *item));
        Ok(Value::List(merged.into_bump_slice()))
    }

    /// Finds the index in the old list of each item of the patch, or `None` for a new item. Fails
    /// if the patch has an item twice.
    fn old_indexes(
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
        let old_index = |item: &Value<'a>| {
            let key = identity(keys, *item);
            let old_index = known.get(&key).copied();
            let Some(key) = seen.replace(key) else {
                return Ok(old_index);
            };
            Err(Error::Failed(self.arena.format(format_args!(
                "failed to convert patch object to typed object: .{}: duplicate entries for key [{key}]",
                self.path
            ))))
        };
        patch.iter().map(old_index).collect()
    }
}

/// Makes the text that identifies an item in its list, such as `name="app"`. Without keys, that is
/// the whole item.
fn identity(keys: &[&str], item: Value<'_>) -> String {
    if keys.is_empty() {
        return format!("={item}");
    }
    let value = |key| {
        item.get(key)
            .or_else(|| server_side_apply::default_key(key).map(Value::Str))
            .unwrap_or_default()
    };
    keys.iter()
        .map(|key| format!("{key}={}", value(key)))
        .collect::<Vec<_>>()
        .join(",")
}
