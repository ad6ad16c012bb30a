//! Plain strings.

use super::{Call, Function, NUMBER, TEXT, Type};
use crate::Value;
use crate::jmespath::evaluate::Evaluated;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("compare", &[TEXT, TEXT], |call| {
        Ok(Value::Int(call.text(0).cmp(call.text(1)) as i64))
    })
    .gives(
        Type::Number,
        "-1, 0 or 1, as the first string sorts before, with or after the second.",
    ),
    Function::new("equal_fold", &[TEXT, TEXT], equal_fold).gives(
        Type::Bool,
        "Whether two strings are equal, whatever their case.",
    ),
    Function::new("replace", &[TEXT, TEXT, TEXT, NUMBER], |call| {
        replace(call, call.number(3) as i64)
    })
    .gives(
        Type::Text,
        "Replaces the second string with the third, that many times; a negative count means all.",
    ),
    Function::new("replace_all", &[TEXT, TEXT, TEXT], |call| replace(call, -1)).gives(
        Type::Text,
        "Replaces the second string with the third, wherever the first has it.",
    ),
    Function::new("split", &[TEXT, TEXT], split)
        .gives(Type::Texts, "Cuts a string at each separator."),
    Function::new("to_boolean", &[TEXT], to_boolean)
        .gives(Type::Bool, "Reads 'true' or 'false', in any case."),
    Function::new("to_lower", &[TEXT], |call| {
        call.string(&call.text(0).chars().map(lower).collect::<String>())
    })
    .gives(Type::Text, "The string in lower case."),
    Function::new("to_upper", &[TEXT], |call| {
        call.string(&call.text(0).chars().map(upper).collect::<String>())
    })
    .gives(Type::Text, "The string in upper case."),
    Function::new("trim", &[TEXT, TEXT], |call| {
        Ok(Value::Str(
            call.text(0).trim_matches(|c| call.text(1).contains(c)),
        ))
    })
    .gives(
        Type::Text,
        "Drops any of the second string's characters from both ends of the first.",
    ),
    Function::new("trim_prefix", &[TEXT, TEXT], trim_prefix).gives(
        Type::Text,
        "Drops the second string from the start of the first, if it is there.",
    ),
    Function::new("truncate", &[TEXT, NUMBER], truncate)
        .gives(Type::Text, "Keeps at most that many characters."),
];

/// A character in upper case. Go maps one character to one, so `ß` stays as it is.
fn upper(c: char) -> char {
    let mut mapped = c.to_uppercase();
    mapped.next().filter(|_| mapped.len() == 0).unwrap_or(c)
}

fn lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

fn equal_fold<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let folded = |at| call.text(at).chars().map(|c| lower(upper(c)));
    Ok(Value::Bool(folded(0).eq(folded(1))))
}

fn replace<'a>(call: &Call<'_, 'a>, count: i64) -> Evaluated<'a> {
    let pieces = call.text(0).splitn(
        usize::try_from(count)
            .unwrap_or(usize::MAX)
            .saturating_add(1),
        call.text(1),
    );
    call.concatenate(pieces.flat_map(|piece| [call.text(2), piece]).skip(1))
}

fn split<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    match call.text(1) {
        "" => call.list(call.text(0).matches(|_| true).map(Value::Str)),
        separator => call.list(call.text(0).split(separator).map(Value::Str)),
    }
}

fn to_boolean<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.text(0);
    let flag = text.to_ascii_lowercase().parse().map(Value::Bool);
    flag.map_err(|_| {
        call.error(format!(
            "lowercase argument must be 'true' or 'false' (provided: '{text}')"
        ))
    })
}

fn trim_prefix<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(Value::Str(
        call.text(0)
            .strip_prefix(call.text(1))
            .unwrap_or(call.text(0)),
    ))
}

fn truncate<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let text = call.text(0);
    Ok(Value::Str(
        text.char_indices()
            .nth(call.number(1) as usize)
            .map_or(text, |(at, _)| text.split_at(at).0),
    ))
}
