//! Records what CEL's functions and operators do in the arena's [`Trace`](crate::Trace).

use std::borrow::Cow;

use super::Scope;
use crate::cel::Val;
use crate::cel::error::Evaluated;
use crate::cel::node::Invocation;
use crate::go;
use crate::value::trace::{self, Texts};

/// The functions whose result is an answer from outside, and is not made from their arguments.
const LOOKUPS: [&str; 6] = [
    "resource.",
    "globalContext.",
    "http.",
    "image.",
    "Get",
    "Post",
];

impl<'a> Scope<'_, 'a> {
    /// Records a call of a function.
    #[cold]
    pub(super) fn trace_call(
        &self,
        invocation: &Invocation,
        arguments: &[Val<'a>],
        result: Evaluated<'a>,
    ) {
        let name = invocation.candidates.first().map_or("", |first| first.name);
        let is_lookup = LOOKUPS.iter().any(|start| name.starts_with(start));
        match result {
            Ok(Val::Bool(_)) => {}
            Ok(_) if is_lookup || name == "size" => {}
            Ok(Val::Str(text))
                if name == "format"
                    && let Some(parts) = parts_of_format(arguments, text) =>
            {
                self.arena.trace(|trace| trace.joined(parts));
            }
            Ok(value) => self.trace_result(arguments, value),
            Err(error) => {
                self.arena
                    .trace(|trace| trace.failed(texts_of(arguments), error.to_string()));
            }
        }
    }

    /// Records the result of a binary operator.
    #[cold]
    pub(super) fn trace_operator(&self, operands: [Val<'a>; 2], result: Evaluated<'a>) {
        match (operands, result) {
            (_, Ok(Val::Bool(_)) | Err(_)) => {}
            ([Val::Str(left), Val::Str(right)], _) => {
                self.arena
                    .trace(|trace| trace.joined(vec![left.into(), right.into()]));
            }
            (_, Ok(value)) => self.trace_result(&operands, value),
        }
    }

    /// Records that `value` is handed to the policy, which may show it.
    pub(super) fn trace_emitted(&self, value: Val<'a>) {
        self.arena.trace(|trace| trace.emitted(texts_of(&[value])));
    }

    fn trace_result(&self, arguments: &[Val<'a>], result: Val<'a>) {
        self.arena
            .trace(|trace| trace.computed(texts_of(arguments), texts_of(&[result])));
    }
}

/// Splits the `result` of `format` into the pieces of its template and the values between them.
/// Returns `None` if a clause changed its value, as `%x` does.
fn parts_of_format<'a>(arguments: &[Val<'a>], result: &str) -> Option<Texts<'a>> {
    let [Val::Str(template), values] = arguments else {
        return None;
    };
    let mut parts = Texts::new();
    let mut rest = *template;
    for value in values.items()? {
        let (before, clause) = rest.split_once('%')?;
        parts.push(before.into());
        parts.push(value.to_string().into());
        rest = clause.get(1..)?;
    }
    parts.push(rest.into());
    (parts.concat() == result).then_some(parts)
}

/// Returns the text of every key and scalar inside `values`, so that what derives from a Secret can
/// be masked. Bytes are given both as UTF-8 and in base64, since a policy can show either.
fn texts_of<'a>(values: &[Val<'a>]) -> Texts<'a> {
    let mut texts = Texts::new();
    let mut open = values.to_vec();
    while let Some(value) = open.pop() {
        match value {
            Val::Null | Val::Bool(_) | Val::Type(_) => {}
            Val::Str(text) => texts.push(text.into()),
            Val::Bytes(bytes) => {
                texts.push(String::from_utf8_lossy(bytes));
                texts.push(go::base64::encode(bytes).into());
            }
            Val::Optional(inner) => open.extend(inner.copied()),
            Val::Opaque(_, contents) => texts.extend(trace::texts_of(&[*contents])),
            Val::List(_) | Val::JsonList(_) => open.extend(value.items().into_iter().flatten()),
            Val::Map(_) | Val::JsonMap(_) => {
                for (key, child) in value.entries().into_iter().flatten() {
                    open.extend([key, child]);
                }
            }
            _ => texts.push(Cow::Owned(value.to_string())),
        }
    }
    texts
}
