//! Writing YAML in the layout that kubectl prints.

use std::cmp::Ordering;
use std::fmt::Write;

use super::scalar;
use crate::Value;

/// A long string is folded at the first space past this column.
const FOLD_COLUMN: usize = 80;
/// The longest key that is written plainly. A longer one goes after `?`, since parsers look only so
/// far ahead for a colon.
const MAX_SIMPLE_KEY: usize = 128;

/// Writes one document, with sorted keys. Strings that YAML 1.1 would read as something else are
/// quoted.
pub fn to_string(value: Value<'_>) -> String {
    let mut writer = Writer {
        out: String::with_capacity(512),
    };
    writer.node(value, 0);
    writer.out
}

/// Whether a string can stand without quotes as a key or a value, outside brackets.
pub fn is_plain(text: &str) -> bool {
    text.chars().all(is_printable) && !reads_as_another_type(text) && !needs_quotes(text)
}

struct Writer {
    out: String,
}

impl Writer {
    /// Writes a value from where the line stands to the end of its last line.
    fn node(&mut self, value: Value<'_>, indent: usize) {
        match value {
            Value::Map(map) if !map.is_empty() => return self.map(map.entries(), indent),
            Value::List(items) if !items.is_empty() => return self.list(items, indent),
            Value::Str(text) if fits_literal_block(text) => {
                return self.literal_block(text, indent.max(2));
            }
            Value::Str(text) => self.string(text, Some(indent.max(2))),
            Value::Float(number) => self.float(number),
            _ => self.display(value),
        }
        self.out.push('\n');
    }

    fn map(&mut self, entries: &[(&str, Value<'_>)], indent: usize) {
        let mut sorted: Vec<_> = entries.iter().collect();
        sorted.sort_by(|(a, _), (b, _)| natural_order(a, b));
        for (at, (key, value)) in sorted.into_iter().enumerate() {
            self.pad(if at == 0 { 0 } else { indent });
            if key.len() > MAX_SIMPLE_KEY {
                self.out.push_str("? ");
                self.string(key, None);
                self.new_line(indent);
            } else {
                self.string(key, None);
            }
            self.out.push(':');
            let inner = if matches!(value, Value::List(_)) {
                indent
            } else {
                indent + 2
            };
            if value.items().is_empty() && value.entries().is_empty() {
                self.out.push(' ');
            } else {
                self.new_line(inner);
            }
            self.node(*value, inner);
        }
    }

    fn list(&mut self, items: &[Value<'_>], indent: usize) {
        for (at, item) in items.iter().enumerate() {
            self.pad(if at == 0 { 0 } else { indent });
            self.out.push_str("- ");
            self.node(*item, indent + 2);
        }
    }

    fn float(&mut self, number: f64) {
        let scientific = format!("{number:e}");
        let parts = scientific
            .split_once('e')
            .and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?)));
        match (scalar::whole_number(number), parts) {
            (Some(whole), _) => self.display(whole),
            (_, Some((_, -4..6))) => self.display(number),
            (_, Some((digits, power))) => self.display(format_args!("{digits}e{power:+03}")),
            (_, None) => self.out.push_str("null"),
        }
    }

    /// Writes a string on one line, or folded with `fold_indent` spaces before each further line.
    fn string(&mut self, text: &str, fold_indent: Option<usize>) {
        if !text.chars().all(is_printable) || reads_as_another_type(text) {
            self.double_quoted(text);
        } else if needs_quotes(text) {
            self.out.push('\'');
            self.folded(&text.replace('\'', "''"), fold_indent);
            self.out.push('\'');
        } else {
            self.folded(text, fold_indent);
        }
    }

    /// Writes `text`, and breaks it at spaces past [`FOLD_COLUMN`] if there is an `indent` for the
    /// new lines.
    fn folded(&mut self, text: &str, indent: Option<usize>) {
        let Some(indent) = indent.filter(|_| text.contains(' ')) else {
            return self.out.push_str(text);
        };
        let mut column = self
            .out
            .chars()
            .rev()
            .take_while(|character| *character != '\n')
            .count();
        let mut previous: Option<&str> = None;
        for word in text.split(' ') {
            match previous {
                Some(previous)
                    if column > FOLD_COLUMN && !previous.is_empty() && !word.is_empty() =>
                {
                    self.new_line(indent);
                    column = indent;
                }
                Some(_) => {
                    self.out.push(' ');
                    column += 1;
                }
                None => {}
            }
            self.out.push_str(word);
            column += word.chars().count();
            previous = Some(word);
        }
    }

    fn double_quoted(&mut self, text: &str) {
        self.out.push('"');
        for character in text.chars() {
            match (character, u32::from(character)) {
                ('"' | '\\', _) => self.out.extend(['\\', character]),
                ('\n', _) => self.out.push_str("\\n"),
                ('\r', _) => self.out.push_str("\\r"),
                ('\t', _) => self.out.push_str("\\t"),
                _ if is_printable(character) => self.out.push(character),
                (_, code @ ..=0xff) => self.display(format_args!("\\x{code:02X}")),
                (_, code @ ..=0xffff) => self.display(format_args!("\\u{code:04X}")),
                (_, code) => self.display(format_args!("\\U{code:08X}")),
            }
        }
        self.out.push('"');
    }

    fn literal_block(&mut self, text: &str, indent: usize) {
        self.out.push_str(if text.starts_with([' ', '\n']) {
            "|2"
        } else {
            "|"
        });
        self.out.push_str(match text.strip_suffix('\n') {
            None => "-\n",
            Some(rest) if rest.ends_with('\n') => "+\n",
            Some(_) => "\n",
        });
        for line in text.split_terminator('\n') {
            self.pad(if line.is_empty() { 0 } else { indent });
            self.out.extend([line, "\n"]);
        }
    }

    fn display(&mut self, value: impl std::fmt::Display) {
        // Writing to a string cannot fail.
        let _ = write!(self.out, "{value}");
    }

    fn new_line(&mut self, indent: usize) {
        self.out.push('\n');
        self.pad(indent);
    }

    fn pad(&mut self, spaces: usize) {
        self.out.extend(std::iter::repeat_n(' ', spaces));
    }
}

fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~' | '\u{a0}'..='\u{fffd}')
        && !matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

fn fits_literal_block(text: &str) -> bool {
    text.contains('\n')
        && !text.trim().is_empty()
        && text
            .split('\n')
            .all(|line| !line.ends_with(' ') && line.chars().all(is_printable))
}

/// Whether some parser would read this text, unquoted, as something other than a string. Dates,
/// sexagesimal numbers and `<<` are strings to us, but not to every YAML 1.1 parser.
fn reads_as_another_type(text: &str) -> bool {
    let digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_date = || {
        let mut parts = text.split(['-', 'T', 't', ' ']);
        text.as_bytes().get(4) == Some(&b'-') && (0..3).all(|_| parts.next().is_some_and(digits))
    };
    let is_sexagesimal = || {
        text.contains(':')
            && text
                .trim_start_matches(['+', '-'])
                .split([':', '.', '_'])
                .all(digits)
    };
    !matches!(scalar::resolve(text), Value::Str(_)) || text == "<<" || is_date() || is_sexagesimal()
}

fn needs_quotes(text: &str) -> bool {
    text.starts_with(|first| " #,[]{}&*!|>'\"%@`".contains(first))
        || ["- ", "? ", "---", "..."]
            .iter()
            .any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
}

/// Orders keys as kubectl does: punctuation, then numbers by their value, then letters, as in `_x`,
/// `a2`, `a10`, `ab`.
fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(mut text: &str) -> impl Iterator<Item = (bool, usize, &str)> {
        std::iter::from_fn(move || {
            let first = text.chars().next()?;
            let digits = text.bytes().take_while(u8::is_ascii_digit).count();
            let (part, rest) = text.split_at_checked(digits.max(first.len_utf8()))?;
            text = rest;
            Some((first.is_alphabetic(), digits, part))
        })
    }
    parts(a).cmp(parts(b))
}
