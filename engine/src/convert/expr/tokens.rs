//! Field names and strings, as CEL spells them.

use std::fmt::Write;

/// Whether `key` can follow a dot. Kubernetes reads `__` there as an escape.
pub(super) fn is_identifier(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic())
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !key.contains("__")
        && !matches!(key, "in" | "true" | "false" | "null")
}

pub(super) fn quote(text: &str) -> String {
    let mark = if text.contains('\'') && !text.contains('"') {
        '"'
    } else {
        '\''
    };
    let needs_escape = |c: char| c == mark || c.is_control() || (c.is_whitespace() && c != ' ');
    if text.contains('\\') && !text.ends_with('\\') && !text.contains(needs_escape) {
        return format!("r{mark}{text}{mark}");
    }
    let mut quoted = String::from(mark);
    for c in text.chars() {
        match c {
            '\n' => quoted.push_str("\\n"),
            _ if c == '\\' || c == mark => quoted.extend(['\\', c]),
            // Writing to a string cannot fail.
            _ if needs_escape(c) => _ = write!(quoted, "\\u{:04x}", u32::from(c)),
            _ => quoted.push(c),
        }
    }
    quoted.push(mark);
    quoted
}
