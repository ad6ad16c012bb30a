//! Turning a patch with anchors into the plain patch that it means for one object.
//!
//! [`Resolver`] decides the anchors and adds a named item for each list item that they select.
//! [`prune`](super::prune) then takes out what only asked a question.

use super::prune::{self, has_anchors, is_condition};
use crate::classic::pattern::{Anchor, Pattern};
use crate::patch::strategic::{self, MAX_MERGED_ITEMS, Shape};
use crate::{Arena, Value};

/// Why a patch, or an item of it, does not apply.
pub(super) enum NotApplied {
    /// A conditional anchor does not hold. In a list, that leaves out one item.
    Condition,
    /// A global anchor does not hold. In a list, it has to hold for one item.
    Global,
    Malformed(strategic::Error),
    /// The patch is one that crashes Kyverno.
    Crash,
}

impl From<strategic::Error> for NotApplied {
    fn from(error: strategic::Error) -> Self {
        NotApplied::Malformed(error)
    }
}

/// Returns the plain patch that `patch` means for `object`.
pub(super) fn resolve<'a>(
    arena: &'a Arena,
    mut patch: Value<'a>,
    object: Value<'a>,
) -> Result<Value<'a>, NotApplied> {
    Shape::Map.expect(patch)?;
    Resolver { arena }.value(&mut patch, Some(object))?;
    prune::patch(arena, patch)
}

/// Decides a patch's anchors against an object. Its methods leave their decisions in the patch even
/// when they stop, so an item's `+(key)` is decided once, by the first item of the object's list,
/// as it is in Kyverno.
struct Resolver<'a> {
    arena: &'a Arena,
}

impl<'a> Resolver<'a> {
    /// Decides the anchors in `patch`. `found` is what the object has in the same place.
    fn value(&self, patch: &mut Value<'a>, found: Option<Value<'a>>) -> Result<(), NotApplied> {
        match *patch {
            Value::List(written @ [Value::Map(_), ..]) => {
                found.map_or(Ok(()), |found| Shape::List.expect(found))?;
                let mut items = written.to_vec();
                let mut anchored = written.iter().filter(|item| has_anchors(**item));
                let resolved = anchored.try_for_each(|item| self.select(*item, found, &mut items));
                *patch = self.arena.list(&items);
                resolved
            }
            Value::Map(_) if has_anchors(*patch) => {
                let found = found.unwrap_or_default();
                let mut entries = self.add_absent(*patch, found);
                let resolved = self.entries(&mut entries, found);
                *patch = self.arena.map(&entries);
                resolved
            }
            Value::Map(map) => map.entries().iter().try_for_each(|(key, child)| {
                self.value(&mut { *child }, found.and_then(|found| found.get(key)))
            }),
            _ => Ok(()),
        }
    }

    /// The entries of a map in Kyverno's order, with each `+(key)` made plain or dropped.
    fn add_absent(&self, patch: Value<'a>, found: Value<'a>) -> Vec<(&'a str, Value<'a>)> {
        let mut entries = patch.entries().to_vec();
        entries.sort_by_key(|(key, _)| *key);
        entries.retain_mut(|(key, _)| match Anchor::split(key) {
            (Some(Anchor::AddIfAbsent), name) => {
                *key = name;
                found.get(name).is_none()
            }
            _ => true,
        });
        entries
    }

    /// Checks a map's global and conditional anchors, then decides its other entries.
    fn entries(
        &self,
        entries: &mut [(&'a str, Value<'a>)],
        found: Value<'a>,
    ) -> Result<(), NotApplied> {
        for (kind, stop) in [
            (Anchor::Global, NotApplied::Global),
            (Anchor::Condition, NotApplied::Condition),
        ] {
            let holds = |(key, pattern): &mut (&'a str, Value<'a>)| match Anchor::split(key) {
                (Some(anchor), name) if anchor == kind => found
                    .get(name)
                    .is_some_and(|found| self.holds(pattern, found)),
                _ => true,
            };
            if !entries.iter_mut().all(holds) {
                return Err(stop);
            }
        }
        let mut plain = entries.iter_mut().filter(|(key, _)| !is_condition(key));
        plain.try_for_each(|(key, child)| self.value(child, found.get(key)))
    }

    /// Whether a condition's pattern matches. One that adds a key asks only that its own key be
    /// there.
    fn holds(&self, pattern: &mut Value<'a>, found: Value<'a>) -> bool {
        if pattern
            .entries()
            .iter()
            .any(|(key, _)| Anchor::split(key).0 == Some(Anchor::AddIfAbsent))
        {
            *pattern = self.arena.map(&self.add_absent(*pattern, found));
            return true;
        }
        Pattern::new(*pattern).check(self.arena, found).is_ok()
    }

    /// Holds one anchored item against each item of the object's list, and adds to `items` a copy
    /// for each that it selects. An item with a global anchor only asks a question.
    fn select(
        &self,
        mut item: Value<'a>,
        found: Option<Value<'a>>,
        items: &mut Vec<Value<'a>>,
    ) -> Result<(), NotApplied> {
        let is_global = prune::any_key(item, &|key| Anchor::split(key).0 == Some(Anchor::Global));
        let mut met = false;
        let mut unmet = false;
        let absent = found.is_none().then_some(None);
        for candidate in found
            .unwrap_or_default()
            .items()
            .iter()
            .copied()
            .map(Some)
            .chain(absent)
        {
            match self.value(&mut item, candidate) {
                Ok(()) if is_global => met = true,
                Ok(()) => items.extend(self.named_after(item, candidate.unwrap_or_default())?),
                Err(NotApplied::Condition) => {}
                Err(NotApplied::Global) => unmet = true,
                Err(stop) => return Err(stop),
            }
            if items.len() > MAX_MERGED_ITEMS {
                return Err(strategic::Error::TooManyItems.into());
            }
        }
        if unmet && !met {
            Err(NotApplied::Global)
        } else {
            Ok(())
        }
    }

    /// Returns what `item` changes, under the name of `candidate`, or `None` if that has no name.
    fn named_after(
        &self,
        item: Value<'a>,
        candidate: Value<'a>,
    ) -> Result<Option<Value<'a>>, NotApplied> {
        let Some(name) = candidate.get("name").filter(|name| !name.is_null()) else {
            return Ok(None);
        };
        Ok(prune::value(self.arena, item)?.map(|change| self.arena.with(change, &["name"], name)))
    }
}
