//! What an unquoted scalar means to Kubernetes.

use crate::Value;

/// The value of a plain scalar. It may be infinite or NaN, which JSON cannot hold.
pub(super) fn resolve(text: &str) -> Value<'_> {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Value::Bool(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Value::Bool(false)
        }
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Value::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Value::Float(f64::NEG_INFINITY),
        ".nan" | ".NaN" | ".NAN" => Value::Float(f64::NAN),
        _ if text.starts_with(|first| matches!(first, '0'..='9' | '+' | '-' | '.')) => {
            let number = if text.contains('_') {
                number(&text.replace('_', ""))
            } else {
                number(text)
            };
            number.unwrap_or(Value::Str(text))
        }
        _ => Value::Str(text),
    }
}

fn number(text: &str) -> Option<Value<'static>> {
    if let Some(whole) = integer(text) {
        return Some(i64::try_from(whole).map_or(Value::Float(whole as f64), Value::Int));
    }
    // Rust also parses `inf` and `nan`, which are not finite, and so stay strings.
    let number = text
        .parse::<f64>()
        .ok()
        .filter(|number| number.is_finite())?;
    Some(whole_number(number).map_or(Value::Float(number), Value::Int))
}

/// Kubernetes turns YAML into JSON before it looks, so `1.0` is an integer by then.
pub(super) fn whole_number(number: f64) -> Option<i64> {
    (number.fract() == 0.0 && number.abs() < i64::MAX as f64).then_some(number as i64)
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ if unsigned.starts_with('0') => (8, unsigned),
        _ => (10, unsigned),
    };
    let magnitude = i128::from(
        u64::from_str_radix(digits, radix)
            .ok()
            .filter(|_| !digits.starts_with('+'))?,
    );
    Some(if text.starts_with('-') {
        -magnitude
    } else {
        magnitude
    })
}
