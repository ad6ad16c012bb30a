//! Colour, for terminals only.

use std::env;
use std::fmt::Display;
use std::io::{self, IsTerminal};

use owo_colors::Style;

use crate::model::finding::Grade;
use crate::model::severity::Severity;

pub const PLAIN: Style = Style::new();
pub const GOOD: Style = Style::new().green();
pub const BAD: Style = Style::new().red();
pub const CAUTION: Style = Style::new().yellow();
pub const NAME: Style = Style::new().cyan();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

pub fn of_grade(grade: Grade) -> Style {
    match grade {
        Grade::Pass => GOOD,
        Grade::Fail | Grade::Error => BAD,
        Grade::Warn => CAUTION,
        Grade::Skip => FAINT,
    }
}

pub fn of_severity(severity: Severity) -> Style {
    match severity {
        Severity::Critical => BAD.bold(),
        Severity::High => BAD,
        Severity::Medium => CAUTION,
        Severity::Low | Severity::Info | Severity::Unset => PLAIN,
    }
}

/// Applies styles, or leaves text alone where colour is not wanted. The default leaves it alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Paint(bool);

impl Paint {
    /// Colours only if standard output is a terminal, and neither `--remove-color`, `NO_COLOR` nor
    /// `TERM` says otherwise.
    pub fn for_stdout(remove_color: bool) -> Self {
        let refused =
            remove_color || env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        let dumb = env::var_os("TERM").is_some_and(|term| term == "dumb");
        Paint(!refused && !dumb && io::stdout().is_terminal())
    }

    pub fn apply<T: Display>(self, style: Style, text: T) -> impl Display {
        let style = if self.0 { style } else { Style::new() };
        style.style(text)
    }
}
