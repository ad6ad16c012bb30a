//! Everything that is said on standard error.

use std::io::{self, Write};
use std::sync::OnceLock;

use super::{printable, program};

static FORMAT: OnceLock<Format> = OnceLock::new();

/// Lines for people, or one JSON object a line, with `time`, `level` and `message`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Output that was asked for, and that has no place on standard output. It gets no prefix.
    Info,
    /// Worth knowing, and without effect on the exit status.
    Notice,
    /// Something was not checked.
    Incomplete,
    /// The command cannot go on.
    Error,
}

impl Level {
    fn name(self) -> &'static str {
        match self {
            Level::Info => "info",
            Level::Notice => "notice",
            Level::Incomplete => "incomplete",
            Level::Error => "error",
        }
    }
}

pub fn set_format(format: Format) {
    FORMAT.get_or_init(|| format);
}

pub fn format() -> Format {
    FORMAT.get().copied().unwrap_or_default()
}

pub fn notice(message: &str) {
    write(Level::Notice, message, "");
}

/// Lines after the first are shown as an excerpt.
pub fn error(message: &str) {
    let (message, excerpt) = message.split_once('\n').unwrap_or((message, ""));
    write(Level::Error, message, excerpt);
}

/// One line, then the lines of `excerpt`, indented.
pub fn write(level: Level, message: &str, excerpt: &str) {
    let message = &program::rename_in_hint(message);
    let mut text = match format() {
        Format::Text => text_entry(level, message, excerpt),
        Format::Json => json_entry(level, message, excerpt),
    };
    text.push('\n');
    // There is nowhere left to report a failure of standard error.
    let _ = io::stderr().write_all(text.as_bytes());
}

fn text_entry(level: Level, message: &str, excerpt: &str) -> String {
    let mut text = match level {
        Level::Info => printable::line(message).into_owned(),
        _ => format!("{}: {}", level.name(), printable::line(message)),
    };
    for line in excerpt.lines() {
        text.push_str("\n  ");
        text.push_str(&printable::line(line));
    }
    text
}

fn json_entry(level: Level, message: &str, excerpt: &str) -> String {
    let time = jiff::Timestamp::now().to_string();
    let mut entry = serde_json::json!({ "time": time, "level": level.name(), "message": message });
    if !excerpt.is_empty() {
        entry["excerpt"] = excerpt.into();
    }
    printable::json(&entry.to_string())
}

/// Logs each line that is written to it as [`Level::Info`].
#[derive(Default)]
pub struct Lines(Vec<u8>);

impl Write for Lines {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.0.extend_from_slice(piece);
            if let Some(line) = self.0.strip_suffix(b"\n") {
                if !line.is_empty() {
                    write(Level::Info, &String::from_utf8_lossy(line), "");
                }
                self.0.clear();
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
