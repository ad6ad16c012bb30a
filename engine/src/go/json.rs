//! JSON as Go's `encoding/json` writes it: sorted keys, HTML escapes, and floats without `.0`.

use std::fmt::Write;

use super::fmt::{scientific, sorted_entries};
use crate::Value;

/// Compact JSON. A float that JSON cannot hold is written as `null`.
pub(crate) fn to_string(value: Value<'_>) -> String {
    let mut out = String::new();
    write_value(&mut out, value, None);
    out
}

/// JSON indented by two spaces.
pub(crate) fn to_string_pretty(value: Value<'_>) -> String {
    let mut out = String::new();
    write_value(&mut out, value, Some(0));
    out
}

/// Why `text` is not JSON: in Go's words for the usual faults, which are at its start or its end.
pub(crate) fn explain(text: &str) -> String {
    let text = text.trim_start();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let invalid = |rest: &str, position: &str| match rest.trim_start().chars().next() {
        Some(c) => format!("invalid character {c:?} {position}"),
        None => "unexpected end of JSON input".to_owned(),
    };
    let literal = ["true", "false", "null"]
        .into_iter()
        .find(|word| word.get(..1) == text.get(..1));
    let slip = literal
        .and_then(|word| Some((word, word.chars().zip(text.chars()).find(|(a, b)| a != b)?)));
    match (values.next(), slip) {
        (_, Some((word, (wanted, found)))) => {
            format!("invalid character {found:?} in literal {word} (expecting {wanted:?})")
        }
        (Some(Ok(_)), _) => invalid(
            text.get(values.byte_offset()..).unwrap_or_default(),
            "after top-level value",
        ),
        (Some(Err(error)), _) if error.is_eof() => invalid("", ""),
        (Some(Err(error)), _) if (error.line(), error.column()) != (1, 1) => {
            format!("invalid JSON: {error}")
        }
        _ => invalid(text, "looking for beginning of value"),
    }
}

fn write_value(out: &mut String, value: Value<'_>, depth: Option<usize>) {
    match value {
        Value::Bool(flag) => out.push_str(if flag { "true" } else { "false" }),
        Value::Int(number) => out.push_str(itoa::Buffer::new().format(number)),
        Value::Float(number) if number == 0.0 || (1e-6..1e21).contains(&number.abs()) => {
            let _ = write!(out, "{number}");
        }
        Value::Float(number) if number.is_finite() => out.push_str(&scientific(number, 'e', 1)),
        Value::Null | Value::Float(_) => out.push_str("null"),
        Value::Str(text) => write_string(out, text),
        Value::List(items) => write_members(
            out,
            ['[', ']'],
            items.iter().map(|item| (None, *item)),
            depth,
        ),
        Value::Map(_) => {
            let members = sorted_entries(value)
                .into_iter()
                .map(|(key, item)| (Some(key), item));
            write_members(out, ['{', '}'], members, depth);
        }
    }
}

fn write_members<'a>(
    out: &mut String,
    [open, close]: [char; 2],
    members: impl ExactSizeIterator<Item = (Option<&'a str>, Value<'a>)>,
    depth: Option<usize>,
) {
    let inner = depth.map(|depth| depth + 1);
    let is_empty = members.len() == 0;
    out.push(open);
    for (at, (key, value)) in members.enumerate() {
        out.push_str(if at == 0 { "" } else { "," });
        start_line(out, inner);
        if let Some(key) = key {
            write_string(out, key);
            out.push_str(if depth.is_some() { ": " } else { ":" });
        }
        write_value(out, value, inner);
    }
    start_line(out, depth.filter(|_| !is_empty));
    out.push(close);
}

fn start_line(out: &mut String, depth: Option<usize>) {
    if let Some(depth) = depth {
        out.push('\n');
        out.extend(std::iter::repeat_n("  ", depth));
    }
}

fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => {
                let _ = write!(out, "\\u{:04x}", u32::from(c));
            }
            _ => out.push(c),
        }
    }
    out.push('"');
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Document;

    #[test]
    fn writes_as_go_does() {
        let document =
            Document::from_json(r#"{"b": [2.0, 1e21, 1e-7, 1e20], "a": "<\n&"}"#).unwrap();
        assert_eq!(
            to_string(document.value()),
            r#"{"a":"\u003c\n\u0026","b":[2,1e+21,1e-7,100000000000000000000]}"#
        );
        let document = Document::from_json(r#"{"a": [1, {}], "b": []}"#).unwrap();
        assert_eq!(
            to_string_pretty(document.value()),
            "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"b\": []\n}"
        );
    }
}
