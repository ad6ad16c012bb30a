//! The errors for a function or method that does not exist.

use super::macros::MACROS;
use super::{Lowering, LoweringError};
use crate::cel::library;
use crate::cel::syntax::Syntax;
use crate::nearest_name;

impl Lowering<'_> {
    /// Makes the error for an unknown function or method, with the nearest known name.
    pub(super) fn unknown_function(
        &self,
        syntax: &Syntax,
        name: &str,
        method: bool,
    ) -> LoweringError {
        let mut known = library::preferred_names(self.env, method);
        if method {
            known.extend(MACROS);
        }
        match nearest_name(name, known) {
            Some(nearest) => suggest(syntax, name, nearest),
            None => syntax.undeclared(name),
        }
    }

    /// Makes the error for `library.name(…)`, where the library has no such function. Returns
    /// `None` if there is no such library either.
    pub(super) fn unknown_library_function(
        &self,
        syntax: &Syntax,
        library: &str,
        name: &str,
    ) -> Option<LoweringError> {
        let prefix = format!("{library}.");
        let known: Vec<_> = library::preferred_names(self.env, false)
            .into_iter()
            .filter_map(|function| function.strip_prefix(&prefix))
            .collect();
        if known.is_empty() {
            return None;
        }
        let written = format!("{prefix}{name}");
        Some(match nearest_name(name, known.iter().copied()) {
            Some(nearest) => suggest(syntax, &written, &format!("{prefix}{nearest}")),
            None => syntax.error(format!(
                "undeclared reference to '{written}'; {library} has {}",
                known.join(", ")
            )),
        })
    }
}

fn suggest(syntax: &Syntax, written: &str, nearest: &str) -> LoweringError {
    syntax.error(format!(
        "undeclared reference to '{written}'; did you mean '{nearest}'?"
    ))
}
