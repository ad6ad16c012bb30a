//! Fits the lines of the view into the width of a terminal.
//!
//! Where room is short, a place loses its folder, then a line loses its aside, then a field loses its
//! leading keys. What still does not fit goes on the rows below, so that no remedy is cut off.

use std::iter;

use unicode_width::UnicodeWidthStr;

use super::line::{Line, Source};
use crate::model::finding::Grade;
use crate::output::render::ranking::severity_word;
use crate::output::style::{self, Paint};
use crate::output::terminal;

/// What stands before each column.
pub const GUTTER: &str = "  ";
/// The narrowest that a column is made to fit the terminal.
const LEAST_COLUMN_WIDTH: usize = 8;
/// The most that a detail is padded to, so that the places after it line up.
const MOST_PADDED_WIDTH: usize = 110;
/// An aside that is wider than this is left out, even if there is room.
const MOST_ASIDE_WIDTH: usize = 44;

/// The widths of the columns of some lines. One that no line needs has a width of zero.
///
/// A line's detail is its field and complaint, and its place says where it was found.
#[derive(Clone, Copy)]
pub struct Layout {
    columns: usize,
    severity: usize,
    policy: usize,
    container: usize,
    place: usize,
    /// The width that a detail is padded to if a place follows it.
    padded_detail: usize,
    /// Whether places are written without a file's folder or an object's name.
    has_short_places: bool,
}

/// A detail as it is shown.
struct Detail<'a> {
    text: String,
    aside: &'a str,
}

impl Layout {
    /// Lays out `lines` in at most `columns`.
    pub fn of(lines: &[&Line], columns: usize) -> Self {
        let whole = Layout::measure(lines, columns, false);
        let is_tight = lines
            .iter()
            .any(|line| detail(line, &line.field).width() > whole.room());
        // Without their folders, two files might look the same.
        let has_one_file = lines.iter().all(|line| line.file() == lines[0].file());
        if is_tight && has_one_file {
            Layout::measure(lines, columns, true)
        } else {
            whole
        }
    }

    /// Whether the lines leave out the folder of their file, so that the heading must name it.
    pub fn hides_folder(&self) -> bool {
        self.has_short_places
    }

    fn measure(lines: &[&Line], columns: usize, has_short_places: bool) -> Self {
        let severity = widest(lines, |line| severity_word(line.severity).len());
        let mut widths = [
            widest(lines, |line| line.policy.width()),
            widest(lines, |line| line.container.width()),
            widest(lines, |line| place(line, has_short_places).width()),
        ];
        let gutters = GUTTER.len() * widths.iter().filter(|width| **width > 0).count();
        let available = columns.saturating_sub(with_gutter(severity) + gutters);
        terminal::narrow_to_fit(&mut widths, available, LEAST_COLUMN_WIDTH);
        let [policy, container, place] = widths;
        let mut layout = Layout {
            columns,
            severity,
            policy,
            container,
            place,
            padded_detail: 0,
            has_short_places,
        };
        layout.padded_detail = widest(lines, |line| {
            let fitted = layout.fit(line).filter(|_| line.source.is_some());
            fitted.map_or(0, |detail| detail.width().min(MOST_PADDED_WIDTH))
        });
        layout
    }

    /// Returns the rows of a line: one, unless its detail does not fit beside the other columns.
    pub fn rows(&self, line: &Line, paint: Paint) -> Vec<String> {
        let fitted = self.fit(line);
        let mut rows = vec![self.first_row(line, fitted.as_ref(), paint)];
        if fitted.is_none() {
            rows.extend(self.rows_below(line, paint));
        }
        rows
    }

    fn first_row(&self, line: &Line, detail: Option<&Detail<'_>>, paint: Paint) -> String {
        let severity = severity_word(line.severity);
        let mut row = String::new();
        for (style, text, width) in [
            (style::of_severity(line.severity), severity, self.severity),
            (style::NAME, &line.policy, self.policy),
            (style::PLAIN, &line.container, self.container),
        ] {
            if width > 0 {
                let text = terminal::cut_end(text, width);
                let padding = width.saturating_sub(text.width());
                row += &format!("{GUTTER}{}{:padding$}", paint.apply(style, text), "");
            }
        }
        if let Some(detail) = detail {
            row += &format!("{GUTTER}{}", detail.painted(paint));
        }
        if line.source.is_some() {
            let used = detail.map_or(0, |detail| with_gutter(detail.width()));
            let padding = with_gutter(self.padded_detail).saturating_sub(used);
            let place = terminal::cut_start(&place(line, self.has_short_places), self.place);
            row += &format!(
                "{:padding$}{GUTTER}{}",
                "",
                paint.apply(style::FAINT, place)
            );
        }
        row.trim_end().into()
    }

    /// Returns the detail of a line on rows of its own, indented a little more than the policy.
    fn rows_below(&self, line: &Line, paint: Paint) -> Vec<String> {
        let indent = " ".repeat(with_gutter(self.severity) + 2 * GUTTER.len());
        let width = self.columns.saturating_sub(indent.len());
        let whole = Detail {
            text: detail(line, &line.field),
            aside: aside(line),
        };
        if whole.width() <= width {
            return vec![indent + &whole.painted(paint)];
        }
        let parts = terminal::wrap(&whole.text, width.max(LEAST_COLUMN_WIDTH));
        parts.iter().map(|part| format!("{indent}{part}")).collect()
    }

    /// Returns the longest form of a line's detail that fits beside the other columns, if any does.
    fn fit<'a>(&self, line: &'a Line) -> Option<Detail<'a>> {
        let unused_place = match line.source {
            Some(_) => 0,
            None => with_gutter(self.place),
        };
        let room = self.room().saturating_add(unused_place);
        let whole = Detail {
            text: detail(line, &line.field),
            aside: aside(line),
        };
        let shorter = ever_shorter(&line.field).map(|field| Detail {
            text: detail(line, &field),
            aside: "",
        });
        iter::once(whole)
            .chain(shorter)
            .find(|detail| detail.width() <= room)
    }

    /// Returns the width that the other columns leave for a detail.
    fn room(&self) -> usize {
        let others = [self.severity, self.policy, self.container, self.place];
        let taken: usize = others.into_iter().map(with_gutter).sum();
        self.columns.saturating_sub(taken + GUTTER.len())
    }
}

impl Detail<'_> {
    fn width(&self) -> usize {
        self.text.width() + self.aside.width()
    }

    fn painted(&self, paint: Paint) -> String {
        match self.aside {
            "" => self.text.clone(),
            aside => format!("{}{}", self.text, paint.apply(style::FAINT, aside)),
        }
    }
}

fn widest(lines: &[&Line], width: impl Fn(&Line) -> usize) -> usize {
    let widths = lines.iter().map(|line| width(line));
    widths.max().unwrap_or_default()
}

/// Returns what a column of this width takes. One that is not there has no gutter.
fn with_gutter(width: usize) -> usize {
    if width == 0 { 0 } else { GUTTER.len() + width }
}

/// Returns `field`, and then `field` with one more of its leading keys left out each time.
fn ever_shorter(field: &str) -> impl Iterator<Item = String> {
    // A key such as `app.kubernetes.io/name` is kept whole.
    let last_key = ["labels.", "annotations."]
        .iter()
        .find_map(|parent| Some(field.find(parent)? + parent.len()));
    let dots = field[..last_key.unwrap_or(field.len())].match_indices('.');
    iter::once(field.to_owned()).chain(dots.map(|(offset, _)| format!("…{}", &field[offset + 1..])))
}

/// Returns what is wrong, with `field` for the line's field.
fn detail(line: &Line, field: &str) -> String {
    let prefix = match line.grade {
        Grade::Warn => "warning: ",
        Grade::Error => "error: ",
        _ => "",
    };
    format!("{prefix}{}", line.complaint.about(field))
}

fn aside(line: &Line) -> &str {
    let aside = &line.complaint.aside;
    if aside.width() <= MOST_ASIDE_WIDTH {
        aside
    } else {
        ""
    }
}

fn place(line: &Line, is_short: bool) -> String {
    match &line.source {
        Some(Source::File { path, line }) if is_short => {
            let name = path.rsplit('/').next().unwrap_or(path);
            format!("{name}:{line}")
        }
        Some(Source::File { path, line }) => format!("{path}:{line}"),
        Some(Source::Member { kind, .. }) if is_short => format!("in {kind}"),
        Some(Source::Member { kind, name }) => format!("in {kind} {name}"),
        None => String::new(),
    }
}
