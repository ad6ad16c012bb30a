//! How Go prints and reads values: `%v`, `%T`, `%q` and floats.

use std::fmt::Write;

use crate::Value;

/// Prints a value as `%v` does: strings bare, `<nil>`, `[a b]` and `map[a:1 b:2]`.
pub(crate) fn value(value: Value<'_>) -> String {
    let mut out = String::new();
    write_value(&mut out, value, false);
    out
}

/// `%v` of a value that went through Go's JSON decoder, where every number is a `float64`.
pub(crate) fn decoded_value(value: Value<'_>) -> String {
    let mut out = String::new();
    write_value(&mut out, value, true);
    out
}

fn write_value(out: &mut String, value: Value<'_>, all_floats: bool) {
    match value {
        Value::Null => out.push_str("<nil>"),
        Value::Bool(flag) => out.push_str(if flag { "true" } else { "false" }),
        Value::Int(number) if all_floats => out.push_str(&float(number as f64)),
        Value::Int(number) => out.push_str(itoa::Buffer::new().format(number)),
        Value::Float(number) => out.push_str(&float(number)),
        Value::Str(text) => out.push_str(text),
        Value::List(items) => {
            out.push('[');
            for (at, item) in items.iter().enumerate() {
                out.push_str(if at == 0 { "" } else { " " });
                write_value(out, *item, all_floats);
            }
            out.push(']');
        }
        Value::Map(_) => {
            out.push_str("map[");
            for (at, (key, item)) in sorted_entries(value).into_iter().enumerate() {
                out.extend([if at == 0 { "" } else { " " }, key, ":"]);
                write_value(out, item, all_floats);
            }
            out.push(']');
        }
    }
}

/// A map's entries in the order that Go prints them.
pub(crate) fn sorted_entries(map: Value<'_>) -> Vec<(&str, Value<'_>)> {
    let mut entries = map.entries().to_vec();
    entries.sort_unstable_by_key(|(key, _)| *key);
    entries
}

/// Names a value's type as `%T` does. A whole number is an `int64`, as in a Kubernetes object.
pub(crate) fn type_of(value: Value<'_>) -> &'static str {
    match value {
        Value::Null => "<nil>",
        Value::Bool(_) => "bool",
        Value::Int(_) => "int64",
        Value::Float(_) => "float64",
        Value::Str(_) => "string",
        Value::List(_) => "[]interface {}",
        Value::Map(_) => "map[string]interface {}",
    }
}

/// `%v` and `%g` of a `float64`: the shortest digits, with an exponent from `1e+06` and below
/// `0.0001`.
pub(crate) fn float(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    if number == 0.0 || number.is_nan() || (1e-4..1e6).contains(&number.abs()) {
        return number.to_string();
    }
    scientific(number, 'e', 2)
}

/// The shortest digits and a signed exponent of at least `width` digits, such as `1.5e+06`.
pub(crate) fn scientific(number: f64, letter: char, width: usize) -> String {
    let text = format!("{number:e}");
    let Some((digits, exponent)) = text.split_once('e') else {
        return text;
    };
    let (sign, exponent) = exponent
        .strip_prefix('-')
        .map_or(('+', exponent), |rest| ('-', rest));
    format!("{digits}{letter}{sign}{exponent:0>width$}")
}

/// Quotes a string as `%q` does.
pub(crate) fn quote(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        let _ = match (c, "\x07\x08\x0c\n\r\t\x0b".find(c)) {
            ('"' | '\\', _) => write!(out, "\\{c}"),
            (_, Some(at)) => write!(out, "\\{}", char::from(b"abfnrtv"[at])),
            _ if c.is_ascii_control() => write!(out, "\\x{:02x}", u32::from(c)),
            _ if c.is_control() || (c.is_whitespace() && c != ' ') => {
                write!(out, "\\u{:04x}", u32::from(c))
            }
            _ => out.write_char(c),
        };
    }
    out + "\""
}

/// `strconv.ParseFloat`, without its hexadecimal form. A number out of range is refused.
pub(crate) fn parse_float(text: &str) -> Option<f64> {
    let is_separator = |around: &[u8]| {
        around[0].is_ascii_digit() && around[1] == b'_' && around[2].is_ascii_digit()
    };
    let number: f64 = match text.matches('_').count() {
        0 => text.parse().ok()?,
        count
            if text
                .as_bytes()
                .windows(3)
                .filter(|around| is_separator(around))
                .count()
                == count =>
        {
            text.replace('_', "").parse().ok()?
        }
        _ => return None,
    };
    let overflowed =
        number.is_infinite() && text.ends_with(|c: char| c.is_ascii_digit() || c == '.');
    let is_signed_nan = number.is_nan() && text.starts_with(['+', '-']);
    (!overflowed && !is_signed_nan).then_some(number)
}

/// The leading digits of `text`, and the rest.
pub(super) fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// The digits before and after the point at the start of `text`, and the rest.
pub(super) fn split_decimal(text: &str) -> (&str, &str, &str) {
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), split_digits);
    (whole, fraction, rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Document;

    #[test]
    fn floats() {
        for (number, text) in [
            (0.0, "0"),
            (1.5, "1.5"),
            (999_999.0, "999999"),
            (1.5e6, "1.5e+06"),
            (-1e-5, "-1e-05"),
        ] {
            assert_eq!(float(number), text);
        }
        assert_eq!(
            [parse_float("1e999"), parse_float(" 1"), parse_float("+.5")],
            [None, None, Some(0.5)]
        );
    }

    #[test]
    fn values() {
        let document = Document::from_json(r#"{"b": [1000000, null, "x y"], "a": true}"#).unwrap();
        assert_eq!(value(document.value()), "map[a:true b:[1000000 <nil> x y]]");
        assert_eq!(
            decoded_value(document.value()),
            "map[a:true b:[1e+06 <nil> x y]]"
        );
        assert_eq!(quote("é\"\n\x1b"), r#""é\"\n\x1b""#);
    }
}
