//! `matches`, Kubernetes' `find` and `findAll`, and the regex extension.

use regex::{Captures, Regex};

use super::strings::limit;
use super::{Call, Function, Table, function, method};
use crate::cel::Type::{Bool, Int, List, Optional, String as Str};
use crate::cel::Val;
use crate::cel::error::Evaluated;
use crate::go;

/// What a pattern costs for each of its bytes when it is not a constant, since it may have to be
/// compiled.
const COST_PER_PATTERN_BYTE: usize = 4;

pub(super) const FUNCTIONS: Table = &[
    searching(function("matches", &[Str, Str], Bool, matches)),
    searching(method("matches", &[Str, Str], Bool, matches)),
    searching(method("find", &[Str, Str], Str, find)),
    searching(method("findAll", &[Str, Str], List, find_all)),
    searching(method("findAll", &[Str, Str, Int], List, find_all)),
];

pub(super) const EXTENSION: Table = &[
    searching(function("regex.extract", &[Str, Str], Optional, extract)),
    searching(function("regex.extractAll", &[Str, Str], List, extract_all)),
    searching(function("regex.replace", &[Str, Str, Str], Str, replace)),
    searching(function(
        "regex.replace",
        &[Str, Str, Str, Int],
        Str,
        replace,
    )),
];

/// Marks a function's second parameter as a regular expression, so that a constant one is compiled
/// with the policy.
const fn searching(function: Function) -> Function {
    Function {
        pattern: Some(1),
        ..function
    }
}

/// Runs `search` with the call's regular expression and text.
fn with_regex<'a>(
    call: &Call<'_, 'a>,
    search: impl FnOnce(&Regex, &'a str) -> Evaluated<'a>,
) -> Evaluated<'a> {
    if let Some(regex) = call.regex {
        return search(regex, call.str(0));
    }
    call.charge(call.str(1).len() * COST_PER_PATTERN_BYTE)?;
    let regex = go::regex::cached(call.str(1)).map_err(|error| call.error(error))?;
    search(&regex, call.str(0))
}

fn matches<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    with_regex(call, |regex, text| Ok(Val::Bool(regex.is_match(text))))
}

fn find<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    with_regex(call, |regex, text| {
        Ok(Val::Str(
            regex.find(text).map_or("", |found| found.as_str()),
        ))
    })
}

fn find_all<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    with_regex(call, |regex, text| {
        call.list(
            regex
                .find_iter(text)
                .take(limit(call, 2))
                .map(|found| Val::Str(found.as_str())),
        )
    })
}

/// Yields, for each match, the text of the pattern's only group, or the whole match if it has none.
/// A group that matched nothing yields `None`.
fn extracted<'a>(
    call: &Call<'_, 'a>,
    regex: &Regex,
) -> Evaluated<'a, impl Iterator<Item = Option<Val<'a>>>> {
    let group = regex.captures_len() - 1;
    if group > 1 {
        let pattern = go::fmt::quote(call.str(1));
        return Err(call.fail(format_args!(
            "regular expression has more than one capturing group: {pattern}"
        )));
    }
    let texts = regex
        .captures_iter(call.str(0))
        .map(move |captures| captures.get(group).map(|found| found.as_str()));
    Ok(texts.map(move |text| {
        text.filter(|text| group == 0 || !text.is_empty())
            .map(Val::Str)
    }))
}

fn extract<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    with_regex(call, |regex, _| {
        call.optional(extracted(call, regex)?.next().flatten())
    })
}

fn extract_all<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    with_regex(call, |regex, _| {
        call.list(extracted(call, regex)?.flatten())
    })
}

fn replace<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    with_regex(call, |regex, text| {
        let mut replaced = String::new();
        let mut copied = 0;
        for captures in regex.captures_iter(text).take(limit(call, 3)) {
            let whole = captures.get_match();
            replaced.push_str(&text[copied..whole.start()]);
            expand(call, &captures, &mut replaced)?;
            copied = whole.end();
        }
        call.concat([replaced.as_str(), &text[copied..]].into_iter())
    })
}

/// Writes the replacement, in which `\1` is a group and `\\` a backslash.
fn expand<'a>(call: &Call<'_, 'a>, captures: &Captures<'_>, out: &mut String) -> Evaluated<'a, ()> {
    let template = call.str(2);
    let invalid = |why| {
        call.fail(format_args!(
            "invalid replacement string: '{template}' \\ {why}"
        ))
    };
    call.charge(template.len())?;
    let mut characters = template.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            out.push(character);
            continue;
        }
        match characters
            .next()
            .ok_or_else(|| invalid("not allowed at end"))?
        {
            '\\' => out.push('\\'),
            other => {
                let group = other
                    .to_digit(10)
                    .ok_or_else(|| invalid("must be followed by a digit or \\"))?
                    as usize;
                if group >= captures.len() {
                    let groups = captures.len() - 1;
                    let problem =
                        format!("references group {group} but regex has only {groups} group(s)");
                    return Err(call.fail(format_args!("replacement string {problem}")));
                }
                let text = captures.get(group).map_or("", |found| found.as_str());
                call.charge_bytes(text.len())?;
                out.push_str(text);
            }
        }
    }
    Ok(())
}
