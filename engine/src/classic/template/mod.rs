//! `{{ }}` variables: what they can name, and putting their values into a policy's fields.

mod context;
mod query;
pub(crate) mod reads;
mod scope;
mod text;

pub(crate) use context::Context;
pub(crate) use query::Query;
pub(crate) use scope::{Scope, is_unknown_key};
pub(crate) use text::{Text, variable_spans};

use super::error::{Attempt, RuleError};
use crate::policy::{Node, Parsed};
use crate::{Arena, Document, Value};

/// Any value of a policy whose strings and keys may hold variables.
pub(crate) enum Template {
    Constant(Document),
    Text(Text),
    List(Vec<Template>),
    Map(Vec<(Text, Template)>),
}

impl Template {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        Template::read_at(node, "")
    }

    /// Reads a value that Kyverno considers to be at `path`. Errors quote that path, and `{{ @ }}`
    /// follows it.
    pub(crate) fn read_at(node: &Node<'_>, path: &str) -> Parsed<Self> {
        let template = match node.value() {
            value if !any_text(value, &|text| text.contains("{{") || text.contains("\\$(")) => {
                return Ok(Template::Constant(Document::new(value)));
            }
            Value::List(_) => {
                let items = node.items()?.into_iter().enumerate();
                Template::List(
                    items
                        .map(|(at, item)| Template::read_at(&item, &format!("{path}/{at}")))
                        .collect::<Parsed<_>>()?,
                )
            }
            Value::Map(_) => {
                let entry = |(key, child): (_, Node<'_>)| {
                    let key_text = Text::read_at(&child.with_value(Value::Str(key)), path)?;
                    Ok((
                        key_text,
                        Template::read_at(&child, &format!("{path}/{}", key.replace('/', "\\/")))?,
                    ))
                };
                Template::Map(
                    node.entries()?
                        .into_iter()
                        .map(entry)
                        .collect::<Parsed<_>>()?,
                )
            }
            _ => Template::Text(Text::read_at(node, path)?),
        };
        Ok(template)
    }

    /// The value, if it has no variables.
    pub(crate) fn constant(&self) -> Option<Value<'_>> {
        match self {
            Template::Constant(document) => Some(document.value()),
            _ => None,
        }
    }

    /// Substitutes the variables.
    pub(crate) fn render<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Value<'a>> {
        let arena = scope.arena();
        match self {
            Template::Constant(document) => Ok(document.value()),
            Template::Text(text) => text.render(scope),
            Template::List(items) => try_list(arena, items.iter().map(|item| item.render(scope))),
            Template::Map(entries) => try_map(
                arena,
                entries.iter().map(|(key, value)| {
                    Ok((
                        as_key(arena, key.source(), key.render(scope)?)?,
                        value.render(scope)?,
                    ))
                }),
            ),
        }
    }
}

/// Whether `test` holds for some string or key in `value`.
pub(super) fn any_text(value: Value<'_>, test: &impl Fn(&str) -> bool) -> bool {
    match value {
        Value::Str(text) => test(text),
        Value::List(items) => items.iter().any(|item| any_text(*item, test)),
        Value::Map(map) => map
            .entries()
            .iter()
            .any(|(key, value)| test(key) || any_text(*value, test)),
        _ => false,
    }
}

/// Turns a substituted key into a string. Null leaves the key as it was written.
fn as_key<'a>(arena: &'a Arena, source: &'a str, rendered: Value<'a>) -> Attempt<'a, &'a str> {
    match rendered {
        Value::Str(key) => Ok(key),
        Value::Null => Ok(source),
        _ => Err(RuleError::error(
            arena,
            format_args!("expected string after substituting variables in key \"{source}\""),
        )),
    }
}

fn try_list<'a>(
    arena: &'a Arena,
    items: impl Iterator<Item = Attempt<'a, Value<'a>>>,
) -> Attempt<'a, Value<'a>> {
    Ok(arena.list(&items.collect::<Attempt<'a, Vec<_>>>()?))
}

fn try_map<'a>(
    arena: &'a Arena,
    entries: impl Iterator<Item = Attempt<'a, (&'a str, Value<'a>)>>,
) -> Attempt<'a, Value<'a>> {
    Ok(arena.map(&entries.collect::<Attempt<'a, Vec<_>>>()?))
}
