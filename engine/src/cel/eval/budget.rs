//! The cost limit, and the ways of making values, which all count against it.

use std::fmt::{self, Write};

use super::Scope;
use crate::Value;
use crate::cel::error::Evaluated;
use crate::cel::{Error, Type, Val};

/// What one policy may spend on one object. A unit is an operation in a loop, a value compared,
/// or [`BYTES_PER_UNIT`] bytes read or allocated, so the limit bounds both time and memory.
const COST_LIMIT: usize = 10_000_000;
const BYTES_PER_UNIT: usize = 8;
const OVER_LIMIT: Error<'static> = Error::Failed("operation cancelled: actual cost limit exceeded");

impl<'a> Scope<'_, 'a> {
    /// Adds to the cost, and fails if that is then over the limit.
    #[inline]
    pub(in crate::cel) fn charge(&self, units: usize) -> Evaluated<'a, ()> {
        self.spent.set(self.spent.get().saturating_add(units));
        if self.spent.get() > COST_LIMIT {
            Err(OVER_LIMIT)
        } else {
            Ok(())
        }
    }

    /// Charges for reading or allocating so many bytes.
    #[inline]
    pub(in crate::cel) fn charge_bytes(&self, bytes: usize) -> Evaluated<'a, ()> {
        self.charge(bytes / BYTES_PER_UNIT)
    }

    /// Makes an evaluation error with this message.
    #[cold]
    pub(in crate::cel) fn fail(&self, message: fmt::Arguments<'_>) -> Error<'a> {
        self.format(message)
            .map_or_else(|over_limit| over_limit, Error::Failed)
    }

    /// Formats text in the arena.
    pub(in crate::cel) fn format(&self, arguments: fmt::Arguments<'_>) -> Evaluated<'a, &'a str> {
        self.charge(0)?;
        let mut text = bumpalo::collections::String::new_in(self.arena.bump());
        // Writing to a string cannot fail.
        let _ = text.write_fmt(arguments);
        self.charge_bytes(text.capacity())
            .map(|()| text.into_bump_str())
    }

    pub(in crate::cel) fn copy_str(&self, text: &str) -> Evaluated<'a, &'a str> {
        self.charge_bytes(text.len()).map(|()| self.arena.str(text))
    }

    /// Makes a string value from a copy of `text`.
    pub(in crate::cel) fn text(&self, text: &str) -> Evaluated<'a> {
        self.copy_str(text).map(Val::Str)
    }

    /// Joins the parts into one string value.
    pub(in crate::cel) fn concat<'p>(
        &self,
        parts: impl Iterator<Item = &'p str> + Clone,
    ) -> Evaluated<'a> {
        let len = parts.clone().map(str::len).fold(0, usize::saturating_add);
        self.charge_bytes(len)?;
        let mut text = bumpalo::collections::String::with_capacity_in(len, self.arena.bump());
        for part in parts {
            text.push_str(part);
        }
        Ok(Val::Str(text.into_bump_str()))
    }

    pub(in crate::cel) fn bytes(&self, bytes: &[u8]) -> Evaluated<'a> {
        self.charge_bytes(bytes.len())
            .map(|()| Val::Bytes(self.arena.slice(bytes)))
    }

    pub(in crate::cel) fn alloc<T: Copy>(&self, value: T) -> Evaluated<'a, &'a T> {
        self.charge_bytes(size_of::<T>())
            .map(|()| &*self.arena.bump().alloc(value))
    }

    pub(in crate::cel) fn optional(&self, value: Option<Val<'a>>) -> Evaluated<'a> {
        Ok(Val::Optional(
            value.map(|value| self.alloc(value)).transpose()?,
        ))
    }

    /// Makes a value of a library's own type, such as a URL.
    pub(in crate::cel) fn opaque(&self, own: Type, contents: Value<'a>) -> Evaluated<'a> {
        self.charge_bytes(size_of_val(contents.entries()))?;
        Ok(Val::Opaque(own, self.alloc(contents)?))
    }

    /// Converts a value to JSON.
    pub(crate) fn json(&self, value: Val<'a>) -> Evaluated<'a, Value<'a>> {
        let mut count = 0;
        let json = self
            .charge(0)
            .and_then(|()| value.to_json(self.arena, &mut count));
        self.charge_bytes(count * size_of::<(&str, Value)>())
            .and(json)
    }

    /// Collects items into a slice in the arena, stopping at the first error.
    pub(in crate::cel) fn gather<T: Copy>(
        &self,
        items: impl Iterator<Item = Evaluated<'a, T>>,
    ) -> Evaluated<'a, &'a mut [T]> {
        let expected = items.size_hint().0;
        self.charge_bytes(expected.saturating_mul(size_of::<T>()))?;
        let mut gathered = bumpalo::collections::Vec::with_capacity_in(expected, self.arena.bump());
        for item in items {
            if gathered.len() == gathered.capacity() {
                self.charge_bytes(2 * gathered.len().max(1) * size_of::<T>())?;
            }
            gathered.push(item?);
        }
        Ok(gathered.into_bump_slice_mut())
    }

    pub(in crate::cel) fn list(&self, items: impl Iterator<Item = Val<'a>>) -> Evaluated<'a> {
        self.try_list(items.map(Ok))
    }

    pub(in crate::cel) fn try_list(
        &self,
        items: impl Iterator<Item = Evaluated<'a>>,
    ) -> Evaluated<'a> {
        Ok(Val::List(self.gather(items)?))
    }

    /// Makes a map from its entries. If it must be `unique`, two equal keys are an error. Otherwise
    /// the later one wins.
    pub(in crate::cel) fn try_map(
        &self,
        entries: impl Iterator<Item = Evaluated<'a, (Val<'a>, Val<'a>)>>,
        unique: bool,
    ) -> Evaluated<'a> {
        let entries = self.gather(entries)?;
        if let Some((key, _)) = entries.iter().find(|(key, _)| !key.is_key()) {
            return Err(self.fail(format_args!("unsupported key type: {}", key.type_name())));
        }
        self.charge_bytes(entries.iter().map(|(key, _)| key.byte_len()).sum())?;
        entries.sort_by(|a, b| a.0.key_order(b.0));
        let mut len = 0;
        for at in 0..entries.len() {
            let repeated = len > 0 && entries[len - 1].0.key_order(entries[at].0).is_eq();
            if repeated && unique {
                return Err(self.fail(format_args!(
                    "insert failed: key {} already exists",
                    entries[at].0
                )));
            }
            len += usize::from(!repeated);
            entries[len - 1] = entries[at];
        }
        Ok(Val::Map(&entries[..len]))
    }
}
