//! `$(./../field)`: one scalar of a pattern naming another scalar of the same pattern.

use super::Anchor;
use crate::classic::template::any_text;
use crate::policy::{Node, Parsed};
use crate::{Arena, Value, go};

/// The pattern with each reference replaced by what it names.
pub(crate) fn resolve_references<'a>(arena: &'a Arena, pattern: &Node<'a>) -> Parsed<Node<'a>> {
    if !any_text(pattern.value(), &|text| text.contains("$(")) {
        return Ok(pattern.clone());
    }
    Ok(pattern.with_value(resolve(arena, pattern.value(), pattern, &[])?))
}

/// Replaces the references in `node`, which stands at `path` in the pattern `root`.
fn resolve<'a>(
    arena: &'a Arena,
    root: Value<'a>,
    node: &Node<'a>,
    path: &[&str],
) -> Parsed<Value<'a>> {
    let child =
        |step: &str, child: &Node<'a>| resolve(arena, root, child, &[path, &[step]].concat());
    match node.value() {
        Value::Str(text) if text.contains("$(") => resolve_text(arena, root, text, path).map_err(|reference| {
            node.error(format!("`$({reference})` names no value in this pattern; write `\\$(` for the text itself"))
        }),
        Value::List(_) => {
            let items = node.items()?.into_iter().enumerate().map(|(at, item)| child(&at.to_string(), &item));
            Ok(arena.list(&items.collect::<Parsed<Vec<_>>>()?))
        }
        Value::Map(_) => {
            let entries =
                node.entries()?.into_iter().map(|(key, value)| Ok((key, child(Anchor::split(key).1, &value)?)));
            Ok(arena.map(&entries.collect::<Parsed<Vec<_>>>()?))
        }
        other => Ok(other),
    }
}

/// Replaces the references in one string. The error is a reference that names nothing.
fn resolve_text<'a>(
    arena: &'a Arena,
    root: Value<'a>,
    text: &'a str,
    path: &[&str],
) -> Result<Value<'a>, &'a str> {
    let mut resolved = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("$(") {
        resolved.push_str(before);
        let word = after
            .split(' ')
            .next()
            .and_then(|word| word.rsplit_once(')'));
        let Some((reference, _)) = word.filter(|_| !before.ends_with('\\')) else {
            resolved.push_str("$(");
            rest = after;
            continue;
        };
        let target = reference.trim_start_matches(['<', '>', '=', '!']);
        let value = follow(root, path, target).ok_or(reference)?;
        if text.len() == target.len() + "$()".len() {
            return Ok(value);
        }
        resolved.push_str(&reference[..reference.len() - target.len()]);
        resolved.push_str(&go::fmt::value(value));
        rest = &after[reference.len() + 1..];
    }
    Ok(Value::Str(arena.str(&(resolved + rest))))
}

/// Finds the scalar that the path `target` names, starting at `from`.
fn follow<'a>(root: Value<'a>, from: &[&str], target: &str) -> Option<Value<'a>> {
    let mut steps = if target.starts_with('/') {
        Vec::new()
    } else {
        from.to_vec()
    };
    for step in target.split('/') {
        match step {
            "" | "." => {}
            ".." => {
                steps.pop();
            }
            _ => steps.push(step),
        }
    }
    let found = steps.into_iter().try_fold(root, |value, step| match value {
        Value::List(items) => items.get(step.parse::<usize>().ok()?).copied(),
        _ => value
            .entries()
            .iter()
            .find(|(key, _)| Anchor::split(key).1 == step)
            .map(|(_, child)| *child),
    });
    found.filter(|value| !matches!(value, Value::Null | Value::List(_) | Value::Map(_)))
}
