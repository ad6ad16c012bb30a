//! The specification's string functions, and the strings extension. Indexes count characters.

use std::iter::once;

use super::call::count;
use super::{Call, Table, function, method};
use crate::cel::Type::{Bool, Int, List, String as Str};
use crate::cel::Val;
use crate::cel::error::Evaluated;

pub(super) const FUNCTIONS: Table = &[
    method("contains", &[Str, Str], Bool, |call| {
        Ok(Val::Bool(call.str(0).contains(call.str(1))))
    }),
    method("startsWith", &[Str, Str], Bool, |call| {
        Ok(Val::Bool(call.str(0).starts_with(call.str(1))))
    }),
    method("endsWith", &[Str, Str], Bool, |call| {
        Ok(Val::Bool(call.str(0).ends_with(call.str(1))))
    }),
    method("charAt", &[Str, Int], Str, char_at),
    method("indexOf", &[Str, Str], Int, index_of),
    method("indexOf", &[Str, Str, Int], Int, index_of),
    method("lastIndexOf", &[Str, Str], Int, last_index_of),
    method("lastIndexOf", &[Str, Str, Int], Int, last_index_of),
    method("lowerAscii", &[Str], Str, |call| {
        recase(call, str::make_ascii_lowercase)
    }),
    method("upperAscii", &[Str], Str, |call| {
        recase(call, str::make_ascii_uppercase)
    }),
    method("replace", &[Str, Str, Str], Str, replace),
    method("replace", &[Str, Str, Str, Int], Str, replace),
    method("split", &[Str, Str], List, split),
    method("split", &[Str, Str, Int], List, split),
    method("substring", &[Str, Int], Str, substring),
    method("substring", &[Str, Int, Int], Str, substring),
    method("trim", &[Str], Str, |call| Ok(Val::Str(call.str(0).trim()))),
    method("join", &[List], Str, join),
    method("join", &[List, Str], Str, join),
    function("strings.quote", &[Str], Str, quote),
    function("jsonpatch.escapeKey", &[Str], Str, |call| {
        call.text(&call.str(0).replace('~', "~0").replace('/', "~1"))
    }),
];

pub(super) const KYVERNO_FUNCTIONS: Table = &[method("reverse", &[Str], Str, |call| {
    call.text(&call.str(0).chars().rev().collect::<String>())
})];

/// Finds the byte at which the character with this index starts. The end of the text is a valid
/// index.
fn byte_offset(text: &str, index: i64) -> Option<usize> {
    text.char_indices()
        .map(|(at, _)| at)
        .chain(once(text.len()))
        .nth(usize::try_from(index).ok()?)
}

/// Like [`byte_offset`] in the receiver, with an error for an index out of range.
fn checked_offset<'a>(call: &Call<'_, 'a>, index: i64) -> Evaluated<'a, usize> {
    byte_offset(call.str(0), index)
        .ok_or_else(|| call.fail(format_args!("index out of range: {index}")))
}

/// Converts the byte offset that a search found to a character index, or to -1 if it found nothing.
fn found<'a>(text: &str, byte: Option<usize>) -> Val<'a> {
    byte.map_or(Val::Int(-1), |byte| count(text[..byte].chars().count()))
}

/// Reads an argument that limits a count. A negative or absent one is no limit.
pub(super) fn limit(call: &Call<'_, '_>, at: usize) -> usize {
    usize::try_from(call.int_or(at, -1)).unwrap_or(usize::MAX)
}

fn char_at<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let rest = &call.str(0)[checked_offset(call, call.int(1))?..];
    Ok(Val::Str(
        &rest[..rest.chars().next().map_or(0, char::len_utf8)],
    ))
}

/// Finds the byte at which a search starts. Returns `None` if that is past the text.
fn search_start<'a>(call: &Call<'_, 'a>) -> Evaluated<'a, Option<usize>> {
    match call.int(2) {
        index if index < 0 => checked_offset(call, index).map(Some),
        index => Ok(byte_offset(call.str(0), index)),
    }
}

fn index_of<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.str(0);
    let wanted = call.str(1);
    if wanted.is_empty() && call.arguments.len() == 3 {
        return Ok(Val::Int(call.int(2)));
    }
    Ok(found(
        text,
        search_start(call)?.and_then(|start| Some(start + text[start..].find(wanted)?)),
    ))
}

fn last_index_of<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.str(0);
    let wanted = call.str(1);
    if call.arguments.len() == 2 {
        return Ok(found(text, text.rfind(wanted)));
    }
    if wanted.is_empty() {
        return Ok(Val::Int(call.int(2)));
    }
    let start = search_start(call)?.filter(|start| *start < text.len());
    Ok(found(
        text,
        start
            .and_then(|start| text[..text.floor_char_boundary(start + wanted.len())].rfind(wanted)),
    ))
}

fn recase<'a>(call: &Call<'_, 'a>, change: fn(&mut str)) -> Evaluated<'a> {
    call.charge_bytes(call.str(0).len())?;
    let copy = call.arena.bump().alloc_str(call.str(0));
    change(copy);
    Ok(Val::Str(copy))
}

fn replace<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let pieces = call
        .str(0)
        .splitn(limit(call, 3).saturating_add(1), call.str(1));
    call.concat(pieces.flat_map(|piece| [call.str(2), piece]).skip(1))
}

fn split<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.str(0);
    let separator = call.str(1);
    let limit = limit(call, 2);
    if separator.is_empty() {
        // Rust finds the empty separator before the first character and after the last. Go does
        // not.
        let pieces = text
            .splitn(limit.saturating_add(1), "")
            .skip(1)
            .filter(|piece| !piece.is_empty());
        return call.list(pieces.map(Val::Str));
    }
    call.list(text.splitn(limit, separator).map(Val::Str))
}

fn substring<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.str(0);
    let start = call.int(1);
    let end = match call.arg(2) {
        Val::Int(end) if start > end => {
            return Err(call.fail(format_args!(
                "invalid substring range. start: {start}, end: {end}"
            )));
        }
        Val::Int(end) => checked_offset(call, start).and_then(|_| checked_offset(call, end))?,
        _ => text.len(),
    };
    Ok(Val::Str(&text[checked_offset(call, start)?..end]))
}

fn join<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let items = call.items(0)?;
    match items
        .clone()
        .enumerate()
        .find(|(_, item)| item.type_of() != Str)
    {
        // cel-go checks the type of a list by its first item.
        Some((0, _)) if call.arguments.len() == 1 => {
            Err(call.error("no such overload: join(list)"))
        }
        Some((0, _)) => Err(call.error("no such overload: join(list, string)")),
        Some((_, other)) => Err(call.fail(format_args!("join: invalid input: {other}"))),
        None => {
            let texts = items.map(|item| if let Val::Str(text) = item { text } else { "" });
            call.concat(texts.flat_map(|text| [call.str(1), text]).skip(1))
        }
    }
}

fn quote<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut quoted = String::from('"');
    for character in call.str(0).chars() {
        match character {
            '\x07' => quoted.push_str(r"\a"),
            '\x08' => quoted.push_str(r"\b"),
            '\x0b' => quoted.push_str(r"\v"),
            '\x0c' => quoted.push_str(r"\f"),
            '\n' | '\r' | '\t' | '\\' | '"' => quoted.extend(character.escape_default()),
            _ => quoted.push(character),
        }
    }
    call.text(&(quoted + "\""))
}
