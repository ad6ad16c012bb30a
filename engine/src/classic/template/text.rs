//! One string with `{{ }}` variables in it.
//!
//! Kyverno substitutes in rounds: the innermost variables first, then whatever variables the
//! resulting text has. The first round is compiled; later ones are parsed as they arise.

use std::ops::Range;
use std::sync::Arc;

use super::{Query, Scope, any_text, as_key, try_list, try_map};
use crate::classic::error::{Attempt, RuleError};
use crate::jmespath::SyntaxError;
use crate::policy::{Node, Parsed};
use crate::value::trace::{Texts, texts_of};
use crate::{Trace, Value, go};

/// How often a substitution's result may be substituted again. A value that names itself never
/// ends.
const MAX_ROUNDS: usize = 16;
/// What a variable that only appears at run time costs, in the budget's bytes.
const LATE_VARIABLE_COST: usize = 256;

/// A string of a policy, with its variables found and compiled.
pub(crate) struct Text {
    source: String,
    path: String,
    pub(crate) variables: Vec<Variable>,
}

/// One `{{ }}` in a text.
pub(crate) struct Variable {
    pub(crate) span: Range<usize>,
    /// `None` for `{{ @ }}`, the field of the object that this string stands at.
    pub(crate) query: Option<Arc<Query>>,
    /// `{{- … }}`, whose value is not substituted again.
    shallow: bool,
}

impl Text {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        Text::read_at(node, "")
    }

    pub(crate) fn read_at(node: &Node<'_>, path: &str) -> Parsed<Self> {
        Text::parse(&node.str()?.replace("\\$(", "$("), path).map_err(|(_, error)| {
            node.error(format!("invalid JMESPath expression: {}", error.message))
                .at_offset(error.offset)
        })
    }

    fn parse<'s>(source: &'s str, path: &str) -> Result<Self, (&'s str, SyntaxError)> {
        let variable = |span: Range<usize>| {
            let inner = source[span.start + 2..span.end - 2].trim();
            let text = inner.strip_prefix('-').map_or(inner, str::trim_start);
            let start = span.start + source[span.clone()].find(text).unwrap_or_default();
            let query = (text != "@")
                .then(|| Query::compile(text))
                .transpose()
                .map_err(|mut error| {
                    error.offset += start;
                    (text, error)
                })?;
            Ok(Variable {
                span,
                query,
                shallow: inner.starts_with('-'),
            })
        };
        let variables = variable_spans(source)
            .map(variable)
            .collect::<Result<_, _>>()?;
        Ok(Text {
            source: source.to_owned(),
            path: path.to_owned(),
            variables,
        })
    }

    pub(crate) fn source(&self) -> &str {
        &self.source
    }

    /// The text, if it has no variables.
    pub(crate) fn constant(&self) -> Option<&str> {
        (!self.source.contains("{{")).then_some(&self.source)
    }

    /// The text with `*` for each variable, nested ones included.
    pub(crate) fn outline(&self) -> String {
        let mut outline = self.source.clone();
        while let Some(span) = { variable_spans(&outline).next() } {
            outline.replace_range(span, "*");
        }
        outline
    }

    /// Substitutes the variables. The result is a string, unless the whole text is one variable,
    /// whose value keeps its type.
    pub(crate) fn render<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Value<'a>> {
        self.render_round(scope, 0)
    }

    /// Substitutes the variables, and writes a result that is not a string as JSON.
    pub(crate) fn render_str<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, &'a str> {
        let value = self.render(scope)?;
        Ok(value
            .as_str()
            .unwrap_or_else(|| scope.arena().str(&go::json::to_string(value))))
    }

    /// Substitutes in a text that was put together at run time.
    pub(crate) fn render_late<'a>(source: &'a str, scope: Scope<'a>) -> Attempt<'a, Value<'a>> {
        substitute_again(Value::Str(source), scope, "", 0)
    }

    fn render_round<'a>(&'a self, scope: Scope<'a>, round: usize) -> Attempt<'a, Value<'a>> {
        let last = match &self.variables[..] {
            [] => return Ok(Value::Str(unescape(scope, &self.source))),
            [whole] if whole.span.len() == self.source.len() => {
                return match self.resolve(whole, scope)? {
                    text @ Value::Str(_) => Ok(text),
                    other => substitute_again(other, scope, &self.path, round + 1),
                };
            }
            [.., last] => last,
        };
        let mut text = bumpalo::collections::String::new_in(scope.arena().bump());
        let mut copied = 0;
        // For a trace: where each variable's value starts and ends in `text`.
        let mut seams = Vec::new();
        for variable in &self.variables {
            text.push_str(&self.source[copied..variable.span.start]);
            let before = text.len();
            match self.resolve(variable, scope)? {
                Value::Str(value) if variable.shallow => {
                    text.push_str(&value.replace("{{", "\\{{"))
                }
                Value::Str(value) => text.push_str(value),
                other => text.push_str(&go::json::to_string(other)),
            }
            scope.spend(text.len() - before)?;
            copied = variable.span.end;
            if scope.arena().is_tracing() {
                seams.extend([before, text.len()]);
            }
        }
        text.push_str(&self.source[copied..]);
        scope
            .arena()
            .trace(|trace| trace.joined(split_at_each(&text, &seams)));
        match text.into_bump_str() {
            text if last.shallow => Ok(Value::Str(unescape(scope, text))),
            text => substitute_again(Value::Str(text), scope, &self.path, round + 1),
        }
    }

    fn resolve<'a>(&'a self, variable: &'a Variable, scope: Scope<'a>) -> Attempt<'a, Value<'a>> {
        let mut query = match &variable.query {
            Some(query) => query,
            None => scope.compile(&self.own_field(scope))?,
        };
        if query.names_object && scope.is_delete() {
            query = scope.compile(&query.text.replace("request.object", "request.oldObject"))?;
        }
        let value = scope.query(query).map_err(|error| {
            error.during(
                scope.arena(),
                format_args!("failed to resolve {} at path {}", query.text, self.path),
            )
        })?;
        scope
            .arena()
            .trace(|trace| trace.emitted(texts_of(&[value])));
        Ok(value)
    }

    /// The expression that `{{ @ }}` stands for. The path's first two steps lead to the policy's
    /// field, not into the object.
    fn own_field(&self, scope: Scope<'_>) -> String {
        let path = self.path.replace("\\/", "\0");
        let steps: Vec<_> = path.split('/').filter(|step| !step.is_empty()).collect();
        let start = steps
            .iter()
            .position(|step| *step == "foreach")
            .map_or(0, |at| at + 1)
            + 2;
        let root = if scope.has("target") {
            "target"
        } else {
            "request.object"
        };
        steps
            .iter()
            .skip(start)
            .fold(root.to_owned(), |query, step| match step.parse::<usize>() {
                Ok(index) => format!("{query}[{index}]"),
                Err(_) if step.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') => {
                    format!("{query}.{step}")
                }
                Err(_) => format!("{query}.{}", Value::Str(&step.replace('\0', "/"))),
            })
    }
}

/// Cuts `text` at each of the ascending `offsets`.
fn split_at_each<'t>(text: &'t str, offsets: &[usize]) -> Texts<'t> {
    let mut parts = Texts::new();
    let mut start = 0;
    for end in offsets.iter().copied().chain([text.len()]) {
        parts.push(text[start..end].into());
        start = end;
    }
    parts
}

/// Substitutes the variables of a text that was put together at run time.
fn parse_and_render<'a>(
    source: &'a str,
    scope: Scope<'a>,
    path: &str,
    round: usize,
) -> Attempt<'a, Value<'a>> {
    let arena = scope.arena();
    let text = Text::parse(source, path).map_err(|(query, error)| {
        let cause = format_args!("incorrect query {query}: SyntaxError: {}", error.message);
        RuleError::error(
            arena,
            format_args!("failed to resolve {query} at path {path}: {cause}"),
        )
    })?;
    scope.spend(source.len() + text.variables.len() * LATE_VARIABLE_COST)?;
    arena.keep(text).map_or(Ok(Value::Str(source)), |text| {
        text.render_round(scope, round)
    })
}

/// Records that the outcome of one round of substitution was made from `source`.
fn trace_round(trace: &mut Trace, source: &str, rendered: Attempt<'_, Value<'_>>) {
    match rendered {
        Ok(value) => {
            trace.computed(vec![source.into()], texts_of(&[value]));
            trace.emitted(texts_of(&[value]));
        }
        Err(RuleError::Error(message) | RuleError::Unchecked(message)) => {
            trace.failed(vec![source.into()], message.to_owned());
        }
    }
}

/// Substitutes in a value that is itself the result of a substitution.
fn substitute_again<'a>(
    value: Value<'a>,
    scope: Scope<'a>,
    path: &str,
    round: usize,
) -> Attempt<'a, Value<'a>> {
    let arena = scope.arena();
    let has_braces = |text: &str| text.as_bytes().contains(&b'{') && text.contains("{{");
    let scanned = std::cell::Cell::new(0);
    let found = any_text(value, &|text| {
        scanned.set(scanned.get() + text.len() + 1);
        has_braces(text)
    });
    if round > 1 {
        scope.spend(scanned.get())?;
    }
    match value {
        _ if !found => Ok(value),
        _ if round > MAX_ROUNDS => {
            let cause =
                format_args!("variables are nested more than {MAX_ROUNDS} deep at path {path}");
            Err(RuleError::Unchecked(arena.format(cause)))
        }
        Value::Str(source) => {
            let rendered = parse_and_render(source, scope, path, round);
            // After the first round the text holds values, which are now taken apart as variables.
            if round > 0 {
                arena.trace(|trace| trace_round(trace, source, rendered));
            }
            rendered
        }
        Value::List(items) => try_list(
            arena,
            items
                .iter()
                .enumerate()
                .map(|(at, item)| substitute_again(*item, scope, &format!("{path}/{at}"), round)),
        ),
        _ => try_map(
            arena,
            value.entries().iter().map(|(key, child)| {
                let rendered = as_key(
                    arena,
                    key,
                    substitute_again(Value::Str(key), scope, path, round)?,
                )?;
                Ok((
                    rendered,
                    substitute_again(
                        *child,
                        scope,
                        &format!("{path}/{}", key.replace('/', "\\/")),
                        round,
                    )?,
                ))
            }),
        ),
    }
}

/// Where the innermost variables stand. One that directly follows another waits for the next round.
pub(crate) fn variable_spans(source: &str) -> impl Iterator<Item = Range<usize>> {
    let bytes = source.as_bytes();
    let mut from = 0;
    std::iter::from_fn(move || {
        let unescaped = |start: &usize| *start == 0 || bytes[start - 1] != b'\\';
        let span = (from..bytes.len())
            .filter(unescaped)
            .find_map(|start| Some(start..variable_end(bytes, start)?))?;
        from = span.end + 1;
        Some(span)
    })
}

/// The end of the variable that opens at `start`. It may hold braces, but only one deep.
fn variable_end(bytes: &[u8], start: usize) -> Option<usize> {
    let body = bytes.get(start..)?.strip_prefix(b"{{")?;
    let mut in_braces = false;
    for (at, byte) in body.iter().enumerate() {
        match (byte, in_braces) {
            (b'{', true) => return None,
            (b'{', false) | (b'}', true) => in_braces = !in_braces,
            (b'}', false) => return (body.get(at + 1) == Some(&b'}')).then_some(start + at + 4),
            _ => {}
        }
    }
    None
}

/// Takes the backslash from each `\{{ … }}`.
fn unescape<'a>(scope: Scope<'a>, text: &'a str) -> &'a str {
    if !text.as_bytes().contains(&b'\\') {
        return text;
    }
    let is_escape =
        |(at, c): &(usize, char)| *c == '\\' && variable_end(text.as_bytes(), at + 1).is_some();
    scope.arena().str(
        &text
            .char_indices()
            .filter(|found| !is_escape(found))
            .map(|(_, c)| c)
            .collect::<String>(),
    )
}
