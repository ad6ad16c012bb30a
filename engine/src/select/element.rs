//! Finds the element of a loop in the object that it came from.

use std::fmt;

use crate::{Arena, Value, image};

/// Where an element stands in the object. An expression gives no paths, but the element that it
/// gives is the very memory that the object holds, unless the expression computed it.
#[derive(Default)]
pub(crate) struct ElementPath<'a> {
    /// The keys and indexes that lead to the element, innermost first.
    steps: Vec<String>,
    /// The name of the container that it is, or is in. Empty if there is none.
    pub(crate) container: &'a str,
}

impl<'a> ElementPath<'a> {
    /// Finds `element` in `object`. The path is empty if it is not there.
    pub(crate) fn of(object: Value<'a>, element: Value<'a>) -> Self {
        let mut path = ElementPath::default();
        path.find(object, element, "");
        path
    }

    /// Turns a slash-separated path within the element into one within the object. The result is
    /// empty if the element was not found.
    pub(crate) fn pointer_to(&self, arena: &'a Arena, within: &str) -> &'a str {
        if self.steps.is_empty() {
            return "";
        }
        let steps = fmt::from_fn(|out| {
            let mut outermost_first = self.steps.iter().rev();
            outermost_first.try_for_each(|step| write!(out, "/{step}"))
        });
        arena.format(format_args!("{steps}/{}", within.trim_start_matches('/')))
    }

    /// Searches `value`, which stands under `key`, for `element`, and records the way there.
    fn find(&mut self, value: Value<'a>, element: Value<'a>, key: &str) -> bool {
        let step = match (value, element) {
            (Value::Map(a), Value::Map(b))
                if !a.is_empty() && std::ptr::eq(a.entries(), b.entries()) =>
            {
                return true;
            }
            (Value::Str(a), Value::Str(b)) => return !a.is_empty() && std::ptr::eq(a, b),
            (Value::List(items), _) => items
                .iter()
                .position(|item| self.find(*item, element, ""))
                .map(|at| {
                    if image::is_container_list(key) {
                        self.container = items[at].str_at(&["name"]);
                    }
                    at.to_string()
                }),
            _ => {
                let mut entries = value
                    .entries()
                    .iter()
                    .filter(|(key, _)| *key != "managedFields");
                entries
                    .find(|(key, child)| self.find(*child, element, key))
                    .map(|(key, _)| (*key).to_owned())
            }
        };
        let is_found = step.is_some();
        self.steps.extend(step);
        is_found
    }
}
