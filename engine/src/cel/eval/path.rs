//! Fields, indexes and their optional forms.

use super::{Locals, Scope};
use crate::cel::Val;
use crate::cel::error::Evaluated;
use crate::cel::node::{Node, Path};

/// The value at the end of a path. Keeping optionals apart from [`Val`] saves `a.?b.orValue(c)` an
/// allocation.
enum Reached<'a> {
    Plain(Val<'a>),
    Optional(Option<Val<'a>>),
}

impl<'a> From<Val<'a>> for Reached<'a> {
    #[inline]
    fn from(value: Val<'a>) -> Self {
        match value {
            Val::Optional(inner) => Reached::Optional(inner.copied()),
            plain => Reached::Plain(plain),
        }
    }
}

impl<'a> Scope<'_, 'a> {
    pub(super) fn path(&self, path: &'a Path, locals: Locals<'_, 'a>) -> Evaluated<'a> {
        match self.follow(path, locals)? {
            Reached::Plain(value) => Ok(value),
            Reached::Optional(value) => self.optional(value),
        }
    }

    /// Evaluates `has(path.field)`.
    pub(super) fn has(
        &self,
        path: &'a Path,
        field: &'a str,
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        Ok(Val::Bool(match self.follow(path, locals)? {
            Reached::Plain(owner) | Reached::Optional(Some(owner)) => {
                self.member(owner, Val::Str(field))?.is_some()
            }
            Reached::Optional(None) => false,
        }))
    }

    /// Evaluates `orValue` if `unwrap` is set, and otherwise `or`. As in cel-go, a receiver that is
    /// not optional comes through as it is.
    pub(super) fn fallback(
        &self,
        unwrap: bool,
        [first, other]: &'a [Node; 2],
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        let reached = match first {
            Node::Path(path) => self.follow(path, locals)?,
            _ => self.eval(first, locals)?.into(),
        };
        match reached {
            Reached::Optional(None) => self.eval(other, locals),
            Reached::Optional(value) if !unwrap => self.optional(value),
            Reached::Plain(value) | Reached::Optional(Some(value)) => Ok(value),
        }
    }

    /// Walks a path step by step. A missing member is an error, unless a step so far was optional.
    fn follow(&self, path: &'a Path, locals: Locals<'_, 'a>) -> Evaluated<'a, Reached<'a>> {
        let mut current = self.eval(&path.root, locals)?;
        let mut optional = false;
        for step in &path.steps {
            if let Val::Optional(inner) = current {
                let Some(inner) = inner else {
                    return Ok(Reached::Optional(None));
                };
                current = *inner;
                optional = true;
            }
            optional |= step.optional;
            let key = self.eval(&step.value, locals)?;
            self.charge_bytes(key.byte_len())?;
            current = match self.member(current, key)? {
                Some(member) => member,
                None if optional => return Ok(Reached::Optional(None)),
                None if current.items().is_some() => {
                    self.trace_emitted(key);
                    return Err(self.fail(format_args!("index out of bounds: {key}")));
                }
                None => {
                    self.trace_emitted(key);
                    return Err(self.fail(format_args!("no such key: {key}")));
                }
            };
        }
        Ok(if optional {
            Reached::Optional(Some(current))
        } else {
            current.into()
        })
    }

    /// Finds a map's value by key, or a list's item by index. A scalar has no members, so
    /// `has(null.x)` is false and not an error.
    #[inline]
    fn member(&self, owner: Val<'a>, key: Val<'a>) -> Evaluated<'a, Option<Val<'a>>> {
        let Some(mut items) = owner.items() else {
            return Ok(owner.get(key));
        };
        let index = match key {
            Val::Int(index) => usize::try_from(index).ok(),
            Val::Uint(index) => usize::try_from(index).ok(),
            Val::Double(index) if index.fract() == 0.0 => usize::try_from(index as i64).ok(),
            Val::Double(_) => {
                return Err(self.fail(format_args!("unsupported index value {key} in list")));
            }
            _ => {
                return Err(self.fail(format_args!(
                    "unsupported index type '{}' in list",
                    key.type_name()
                )));
            }
        };
        Ok(index.and_then(|index| items.nth(index)))
    }
}
