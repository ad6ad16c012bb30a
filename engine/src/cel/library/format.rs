//! `'%s'.format([…])`, as Kubernetes and Kyverno have it: `%f` and `%e` follow the en-US locale.

use super::{Call, Table, method};
use crate::cel::Type::{List, String as Str};
use crate::cel::error::Evaluated;
use crate::cel::{Error, Val};
use crate::go;

const DEFAULT_PRECISION: u16 = 6;

pub(super) const FUNCTIONS: Table = &[method("format", &[Str, List], Str, format)];

fn format<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let mut rest = call.str(0);
    let mut values = call.items(1)?;
    let mut used = 0;
    let mut out = String::new();
    while let Some((plain, clause)) = rest.split_once('%') {
        out.push_str(plain);
        if let Some(after) = clause.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let (precision, verb, after) = parse_clause(call, clause)?;
        let value = values
            .next()
            .ok_or_else(|| call.fail(format_args!("index {used} out of range")))?;
        let text = render(call, verb, precision.into(), value)?;
        call.charge_bytes(text.len())?;
        out.push_str(&text);
        rest = after;
        used += 1;
    }
    call.concat([out.as_str(), rest].into_iter())
}

/// Reads what follows a `%`. Returns the precision, the verb and the rest of the text.
fn parse_clause<'a>(call: &Call<'_, 'a>, clause: &'a str) -> Evaluated<'a, (u16, char, &'a str)> {
    let (precision, rest) = match clause.strip_prefix('.') {
        Some(rest) => {
            let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            let invalid =
                Error::Failed("could not parse formatting clause: error while parsing precision");
            (digits.parse().or(Err(invalid))?, rest)
        }
        None => (DEFAULT_PRECISION, clause),
    };
    let mut characters = rest.chars();
    match characters.next() {
        Some(verb) if "sdfebxXo".contains(verb) => Ok((precision, verb, characters.as_str())),
        Some(verb) => Err(call.fail(format_args!(
            "could not parse formatting clause: unrecognized formatting clause \"{verb}\""
        ))),
        None => Err(Error::Failed("unexpected end of string")),
    }
}

/// Formats one value for one clause.
fn render<'a>(
    call: &Call<'_, 'a>,
    verb: char,
    precision: usize,
    value: Val<'a>,
) -> Evaluated<'a, String> {
    Ok(match (verb, value) {
        ('s', Val::Optional(_) | Val::Quantity(_) | Val::Opaque(..)) => {
            return Err(wrong_type(call, verb, value));
        }
        ('s', _) if value.items().is_some() || value.entries().is_some() => literal(call, value)?,
        ('s', _) => value.to_string(),
        ('f', Val::Double(number)) => fixed(number, precision),
        // cel-go takes the precision of `%e` for a width.
        ('e', Val::Double(number)) => format!("{:>precision$}", scientific(number)),
        ('f' | 'e', _) => return Err(wrong_type(call, verb, value)),
        (_, Val::Int(number)) => integer(verb, number.into()),
        (_, Val::Uint(number)) => integer(verb, number.into()),
        ('b', Val::Bool(flag)) => integer(verb, flag.into()),
        ('x' | 'X', Val::Str(text)) => hexadecimal(verb, text.as_bytes()),
        ('x' | 'X', Val::Bytes(bytes)) => hexadecimal(verb, bytes),
        _ => return Err(wrong_type(call, verb, value)),
    })
}

/// Formats a whole number in the base that the verb names.
fn integer(verb: char, number: i128) -> String {
    let sign = if number < 0 { "-" } else { "" };
    let size = number.unsigned_abs();
    match verb {
        'b' => format!("{sign}{size:b}"),
        'o' => format!("{sign}{size:o}"),
        'x' => format!("{sign}{size:x}"),
        'X' => format!("{sign}{size:X}"),
        _ => format!("{sign}{size}"),
    }
}

/// Formats bytes for `%x` or `%X`.
fn hexadecimal(verb: char, bytes: &[u8]) -> String {
    if verb == 'x' {
        hex::encode(bytes)
    } else {
        hex::encode_upper(bytes)
    }
}

fn wrong_type<'a>(call: &Call<'_, 'a>, verb: char, value: Val<'_>) -> Error<'a> {
    let rule = match verb {
        'd' => "decimal clause can only be used on integers",
        'f' => "fixed-point clause can only be used on doubles",
        'e' => "scientific clause can only be used on doubles",
        'o' => "octal clause can only be used on integers",
        'b' => "only integers and bools can be formatted as binary",
        'x' | 'X' => "only integers, byte buffers, and strings can be formatted as hex",
        _ => {
            "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, durations, \
             and timestamps"
        }
    };
    call.fail(format_args!(
        "error during formatting: {rule}, was given {}",
        value.type_name()
    ))
}

/// Writes a list, a map or one of their members as CEL source.
fn literal<'a>(call: &Call<'_, 'a>, value: Val<'a>) -> Evaluated<'a, String> {
    let text = if let Some(items) = value.items() {
        format!(
            "[{}]",
            items
                .map(|item| literal(call, item))
                .collect::<Result<Vec<_>, _>>()?
                .join(", ")
        )
    } else if let Some(entries) = value.entries() {
        let entries = entries.map(|(key, value)| Ok((literal(call, key)?, literal(call, value)?)));
        let mut entries = entries.collect::<Evaluated<Vec<_>>>()?;
        entries.sort();
        format!(
            "{{{}}}",
            entries
                .iter()
                .map(|(key, value)| format!("{key}:{value}"))
                .collect::<Vec<_>>()
                .join(", ")
        )
    } else {
        match value {
            Val::Str(text) => go::fmt::quote(text),
            Val::Bytes(_) => format!("b{}", go::fmt::quote(&value.to_string())),
            Val::Double(number) if number.is_finite() => format!("{number:.6}"),
            Val::Double(_) => format!("\"{value}\""),
            Val::Duration(_) => format!("duration(\"{value}\")"),
            Val::Timestamp(_) => format!("timestamp(\"{value}\")"),
            _ => render(call, 's', 0, value)?,
        }
    };
    call.charge_bytes(size_of::<String>() + text.len())
        .map(|()| text)
}

fn not_finite(number: f64) -> String {
    number.to_string().replace("inf", "∞")
}

/// Formats a number for `%f`, such as `1,234.500000`.
fn fixed(number: f64, precision: usize) -> String {
    if !number.is_finite() {
        return not_finite(number);
    }
    let mut text = format!("{number:.precision$}");
    let first_digit = usize::from(text.starts_with('-'));
    let mut end = text.find('.').unwrap_or(text.len());
    while end > first_digit + 3 {
        end -= 3;
        text.insert(end, ',');
    }
    text
}

/// Formats a number for `%e`, such as `1.234500×10⁰³`.
fn scientific(number: f64) -> String {
    let text = format!("{number:.6e}");
    let Some((mantissa, exponent)) = text.split_once('e') else {
        return not_finite(number);
    };
    let sign = if exponent.starts_with('-') { "⁻" } else { "" };
    let digits = format!("{:0>2}", exponent.trim_start_matches('-'));
    let raised: String = digits
        .chars()
        .filter_map(|digit| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(digit.to_digit(10)? as usize))
        .collect();
    format!("{mantissa}×10{sign}{raised}")
}
