//! What a function is given.

use std::fmt::Display;
use std::ops::Deref;

use regex::Regex;

use crate::Value;
use crate::cel::error::Evaluated;
use crate::cel::val::Items;
use crate::cel::{Error, Scope, Val};

/// The arguments of one call. Dispatch has checked their types, so the accessors cannot fail; for an
/// argument that this overload lacks, they give an empty value.
pub(super) struct Call<'c, 'a> {
    pub(super) scope: &'c Scope<'c, 'a>,
    pub(super) arguments: &'c [Val<'a>],
    /// The pattern, where it is a constant.
    pub(super) regex: Option<&'a Regex>,
}

impl<'c, 'a> Deref for Call<'c, 'a> {
    type Target = Scope<'c, 'a>;

    fn deref(&self) -> &Scope<'c, 'a> {
        self.scope
    }
}

impl<'a> Call<'_, 'a> {
    #[inline]
    pub(super) fn arg(&self, at: usize) -> Val<'a> {
        self.arguments.get(at).copied().unwrap_or(Val::Null)
    }

    #[inline]
    pub(super) fn str(&self, at: usize) -> &'a str {
        if let Val::Str(text) = self.arg(at) {
            text
        } else {
            ""
        }
    }

    /// An int, or the nanoseconds of a duration.
    pub(super) fn int_or(&self, at: usize, absent: i64) -> i64 {
        if let Val::Int(number) | Val::Duration(number) = self.arg(at) {
            number
        } else {
            absent
        }
    }

    pub(super) fn int(&self, at: usize) -> i64 {
        self.int_or(at, 0)
    }

    pub(super) fn double(&self, at: usize) -> f64 {
        self.arg(at).as_f64().unwrap_or_default()
    }

    /// The items of a list that the function will go through, which is charged for.
    pub(super) fn items(&self, at: usize) -> Evaluated<'a, Items<'a>> {
        let items = self.arg(at).items().unwrap_or(Items::Built([].iter()));
        self.charge(items.len()).map(|()| items)
    }

    /// The contents of a value of a library's own type.
    pub(super) fn contents(&self, at: usize) -> Value<'a> {
        if let Val::Opaque(_, contents) = self.arg(at) {
            *contents
        } else {
            Value::Null
        }
    }

    /// One entry of the receiver's contents.
    pub(super) fn part(&self, name: &str) -> Evaluated<'a> {
        Ok(self.contents(0).at(&[name]).into())
    }

    pub(super) fn failure(&self, message: impl Display) -> Error<'a> {
        self.fail(format_args!("{message}"))
    }
}

pub(super) fn count<'a>(number: usize) -> Val<'a> {
    Val::Int(i64::try_from(number).unwrap_or(i64::MAX))
}
