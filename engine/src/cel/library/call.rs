//! What a function is given.

use std::fmt::Display;
use std::ops::Deref;

use regex::Regex;

use crate::Value;
use crate::cel::error::Evaluated;
use crate::cel::val::Items;
use crate::cel::{Error, Scope, Val};

/// The arguments of one call, with the scope to allocate in. Dispatch has checked their types, so
/// the accessors cannot fail. For an argument that this overload lacks, they give an empty value.
pub(super) struct Call<'c, 'a> {
    pub(super) scope: &'c Scope<'c, 'a>,
    pub(super) arguments: &'c [Val<'a>],
    /// The compiled regular expression, if the function takes one and it is a constant.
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

    /// Reads an argument that is an int, or a duration in nanoseconds. Gives `absent` if there is
    /// none.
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

    /// Reads an argument that is a list, and charges for going through it.
    pub(super) fn items(&self, at: usize) -> Evaluated<'a, Items<'a>> {
        let items = self.arg(at).items().unwrap_or(Items::Built([].iter()));
        self.charge(items.len()).map(|()| items)
    }

    /// Reads an argument of a library's own type, such as a URL, as the JSON that it wraps.
    pub(super) fn contents(&self, at: usize) -> Value<'a> {
        if let Val::Opaque(_, contents) = self.arg(at) {
            *contents
        } else {
            Value::Null
        }
    }

    /// Reads one field of a receiver of a library's own type, such as a URL's host.
    pub(super) fn part(&self, name: &str) -> Evaluated<'a> {
        Ok(self.contents(0).at(&[name]).into())
    }

    /// Makes an evaluation error from another error or a message.
    pub(super) fn error(&self, message: impl Display) -> Error<'a> {
        self.fail(format_args!("{message}"))
    }
}

/// Converts a length or an index to a CEL int.
pub(super) fn count<'a>(number: usize) -> Val<'a> {
    Val::Int(i64::try_from(number).unwrap_or(i64::MAX))
}
