//! The YAML that is written. Unlike `yaml::to_string`, it keeps fields in order and wraps code.

use super::expr::Expr;
use crate::{Value, yaml};

const LINE_WIDTH: usize = 100;

/// A value of a manifest.
#[derive(Clone)]
pub(super) enum Yaml {
    /// Null, a boolean or a number, as it is written.
    Scalar(String),
    Text(String),
    Code(Expr),
    /// Short strings, which are written on one line.
    Words(Vec<String>),
    List(Vec<Yaml>),
    Map(Vec<(String, Yaml)>),
}

/// Two values are equal if they are written the same.
impl PartialEq for Yaml {
    fn eq(&self, other: &Self) -> bool {
        self.document() == other.document()
    }
}

impl From<Value<'_>> for Yaml {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Str(text) => text.into(),
            Value::List(items) => Yaml::List(items.iter().map(|item| Yaml::from(*item)).collect()),
            Value::Map(map) => Yaml::Map(
                map.entries()
                    .iter()
                    .map(|(key, child)| ((*key).to_owned(), Yaml::from(*child)))
                    .collect(),
            ),
            scalar => Yaml::Scalar(scalar.to_string()),
        }
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Yaml::Text(text.to_owned())
    }
}

impl From<Expr> for Yaml {
    fn from(code: Expr) -> Self {
        Yaml::Code(code)
    }
}

impl From<bool> for Yaml {
    fn from(flag: bool) -> Self {
        Yaml::Scalar(flag.to_string())
    }
}

impl Yaml {
    pub(super) fn map() -> Self {
        Yaml::Map(Vec::new())
    }

    /// A map with one entry.
    pub(super) fn entry(key: &str, value: impl Into<Yaml>) -> Self {
        Yaml::Map(vec![(key.to_owned(), value.into())])
    }

    pub(super) fn words<T: Into<String>>(words: impl IntoIterator<Item = T>) -> Self {
        Yaml::Words(words.into_iter().map(Into::into).collect())
    }

    /// Adds a field to a map, or replaces it.
    pub(super) fn set(&mut self, key: &str, value: impl Into<Yaml>) {
        if let Yaml::Map(entries) = self {
            entries.retain(|(known, _)| known != key);
            entries.push((key.to_owned(), value.into()));
        }
    }

    /// Adds a field to a map, unless the value is missing or an empty list or map.
    pub(super) fn set_some(&mut self, key: &str, value: Option<Yaml>) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            self.set(key, value);
        }
    }

    /// Adds all the fields of another map.
    pub(super) fn extend(&mut self, other: &Yaml) {
        if let Yaml::Map(entries) = other {
            for (key, value) in entries {
                self.set(key, value.clone());
            }
        }
    }

    /// Every expression at any depth.
    pub(super) fn code_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Yaml::Code(code) => vec![code],
            Yaml::List(items) => items.iter_mut().flat_map(Yaml::code_mut).collect(),
            Yaml::Map(entries) => entries
                .iter_mut()
                .flat_map(|(_, value)| value.code_mut())
                .collect(),
            _ => Vec::new(),
        }
    }

    fn is_empty(&self) -> bool {
        matches!(self, Yaml::List(items) if items.is_empty())
            || matches!(self, Yaml::Map(entries) if entries.is_empty())
    }

    pub(super) fn document(&self) -> String {
        let mut out = String::new();
        self.write(&mut out, 0);
        out
    }

    /// Writes from where the line stands to the end of the value's last line.
    fn write(&self, out: &mut String, indent: usize) {
        let pad = " ".repeat(indent);
        let room = LINE_WIDTH.saturating_sub(out.rsplit('\n').next().map_or(0, str::len));
        match self {
            Yaml::Scalar(written) => out.extend([written, "\n"]),
            Yaml::Text(text) => write_text(out, text, &pad, room),
            Yaml::Code(code) => {
                let source = code.wrapped(LINE_WIDTH.saturating_sub(indent + 3));
                if source.len() <= room && yaml::is_plain(&source) {
                    out.extend([&source, "\n"]);
                } else {
                    write_block(out, &source, &pad);
                }
            }
            Yaml::Words(words) => {
                let is_bare =
                    |word: &str| yaml::is_plain(word) && !word.contains([',', '[', ']', '{', '}']);
                let words: Vec<_> = words
                    .iter()
                    .map(|word| {
                        if is_bare(word) {
                            word.clone()
                        } else {
                            quoted(word)
                        }
                    })
                    .collect();
                out.extend(["[", &words.join(", "), "]\n"]);
            }
            Yaml::List(items) if items.is_empty() => out.push_str("[]\n"),
            Yaml::Map(entries) if entries.is_empty() => out.push_str("{}\n"),
            Yaml::List(items) => {
                for (at, item) in items.iter().enumerate() {
                    out.extend([if at == 0 { "" } else { &pad }, "- "]);
                    item.write(out, indent + 2);
                }
            }
            Yaml::Map(entries) => {
                for (at, (key, value)) in entries.iter().enumerate() {
                    let key = if yaml::is_plain(key) {
                        key.clone()
                    } else {
                        quoted(key)
                    };
                    out.extend([if at == 0 { "" } else { &pad }, &key, ":"]);
                    let inner = if matches!(value, Yaml::List(_)) {
                        indent
                    } else {
                        indent + 2
                    };
                    if matches!(value, Yaml::List(_) | Yaml::Map(_)) && !value.is_empty() {
                        out.extend(["\n", &" ".repeat(inner)]);
                    } else {
                        out.push(' ');
                    }
                    value.write(out, inner);
                }
            }
        }
    }
}

/// A string in double quotes. JSON's escapes are YAML's too.
fn quoted(text: &str) -> String {
    Value::Str(text).to_string()
}

/// Whether a block scalar can hold `text` unchanged.
fn fits_block(text: &str) -> bool {
    !text.is_empty()
        && text.trim() == text
        && text
            .chars()
            .all(|c| c == '\n' || c == ' ' || !(c.is_control() || c.is_whitespace()))
}

fn write_block(out: &mut String, text: &str, pad: &str) {
    if !fits_block(text) {
        return out.extend([&quoted(text), "\n"]);
    }
    out.push_str("|-\n");
    for line in text.lines() {
        out.extend([if line.is_empty() { "" } else { pad }, line, "\n"]);
    }
}

fn write_text(out: &mut String, text: &str, pad: &str, room: usize) {
    let can_fold = fits_block(text) && !text.contains("  ") && text.contains(' ');
    if text.contains('\n') {
        write_block(out, text, pad);
    } else if text.len() > room && can_fold {
        out.push_str(">-\n");
        for line in wrap(text, LINE_WIDTH.saturating_sub(pad.len())) {
            out.extend([pad, &line, "\n"]);
        }
    } else if yaml::is_plain(text) {
        out.extend([text, "\n"]);
    } else {
        out.extend([&quoted(text), "\n"]);
    }
}

/// A comment, wrapped. Every kind of line break in `text` becomes a space.
pub(super) fn comment(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    wrap(&text, LINE_WIDTH - 2)
        .iter()
        .map(|line| format!("# {line}\n"))
        .collect()
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}
