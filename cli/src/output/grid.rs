//! Tables of numbered rows, drawn as the Kyverno CLI draws them.

use std::io::{self, Write};

use owo_colors::Style;
use unicode_width::UnicodeWidthStr;

use super::style::{self, Paint};
use super::terminal::{self, Size};
use crate::base::printable;
use crate::model::finding::Grade;

/// With more rows than this, the first heading counts them.
const UNCOUNTED_ROWS: usize = 10;
/// The widest that a column gets. A longer cell sticks out, so that it does not pad every row.
const MAX_COLUMN_WIDTH: usize = 400;
/// The narrowest that a column is made to fit a terminal.
const MIN_COLUMN_WIDTH: usize = 6;
/// What each column takes beside its text: a border and two spaces.
const COLUMN_FRAME: usize = 3;

/// Takes the cells of one row. A cell may have several lines, and cells past the last heading are
/// left out.
pub type AddRow<'a> = dyn FnMut(&[&str]) -> io::Result<()> + 'a;

/// Draws a table for standard output, with a column `ID` before `headings`, or nothing if there is no
/// row. On a terminal, cells wrap so that the table fits.
///
/// `rows` is called twice, to measure and to draw, so that the rows need not be in memory.
pub fn draw(
    out: &mut dyn Write,
    paint: Paint,
    headings: &[&str],
    mut rows: impl FnMut(&mut AddRow<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let result_heading = headings.iter().position(|heading| *heading == "RESULT");
    let mut grid = Grid {
        widths: vec![0; headings.len() + 1],
        wraps: false,
        result_column: result_heading.map(|index| index + 1),
        paint,
    };
    let mut count = 0;
    rows(&mut |cells| {
        count += 1;
        grid.widen_for(&count.to_string(), cells);
        Ok(())
    })?;
    let has_text: Vec<_> = grid.widths.iter().map(|width| *width > 0).collect();
    let id = match count {
        0 => return Ok(()),
        1..=UNCOUNTED_ROWS => "ID".into(),
        _ => format!("ID ({count}) "),
    };
    grid.widen_for(&id, headings);
    if let Some(size) = Size::of_stdout() {
        grid.narrow_to(size.columns, &has_text);
    }

    grid.border(out)?;
    grid.row(out, &id, headings)?;
    grid.border(out)?;
    let mut number = 0_usize;
    rows(&mut |cells| {
        number += 1;
        grid.row(out, &number.to_string(), cells)
    })?;
    grid.border(out)
}

/// The layout of a table.
struct Grid {
    /// A column of width zero is left out.
    widths: Vec<usize>,
    /// Whether a line that is wider than its column wraps, and does not stick out.
    wraps: bool,
    /// The column that is coloured by grade.
    result_column: Option<usize>,
    paint: Paint,
}

impl Grid {
    /// Widens the columns so that they hold this row.
    fn widen_for(&mut self, id: &str, cells: &[&str]) {
        for (width, cell) in self.widths.iter_mut().zip([id].iter().chain(cells)) {
            let widest = cell.lines().map(|line| printable::line(line).width()).max();
            *width = widest.unwrap_or_default().clamp(*width, MAX_COLUMN_WIDTH);
        }
    }

    /// Makes the table at most `columns` wide. If it is wider, the columns without text go, and then
    /// the others are narrowed.
    fn narrow_to(&mut self, columns: usize, has_text: &[bool]) {
        self.wraps = true;
        if self.widths.iter().sum::<usize>() + self.frame_width() <= columns {
            return;
        }
        for (width, has_text) in self.widths.iter_mut().zip(has_text) {
            if !has_text {
                *width = 0;
            }
        }
        let available = columns.saturating_sub(self.frame_width());
        terminal::narrow_to_fit(&mut self.widths, available, MIN_COLUMN_WIDTH);
    }

    /// Returns what a row takes beside the text of its cells.
    fn frame_width(&self) -> usize {
        self.widths.iter().filter(|width| **width > 0).count() * COLUMN_FRAME + 1
    }

    fn border(&self, out: &mut dyn Write) -> io::Result<()> {
        for width in self.widths.iter().filter(|width| **width > 0) {
            write!(out, "│{}", "─".repeat(width + 2))?;
        }
        writeln!(out, "│")
    }

    fn row(&self, out: &mut dyn Write, id: &str, cells: &[&str]) -> io::Result<()> {
        let columns: Vec<Vec<String>> = [id]
            .iter()
            .chain(cells)
            .zip(&self.widths)
            .map(|(cell, width)| self.lines_of(cell, *width))
            .collect();
        let height = columns.iter().map(Vec::len).max().unwrap_or_default();
        for index in 0..height {
            for (column, (width, lines)) in self.widths.iter().zip(&columns).enumerate() {
                if *width == 0 {
                    continue;
                }
                let line = lines.get(index).map_or("", String::as_str);
                let padding = width.saturating_sub(line.width());
                let line = self.paint.apply(self.style(column, line), line);
                write!(out, "│ {line}{:padding$} ", "")?;
            }
            writeln!(out, "│")?;
        }
        Ok(())
    }

    /// Returns the lines of a cell as they are shown.
    fn lines_of(&self, cell: &str, width: usize) -> Vec<String> {
        let mut lines = Vec::new();
        for line in cell.lines().map(printable::line) {
            if self.wraps {
                lines.extend(terminal::wrap(&line, width).into_iter().map(String::from));
            } else {
                lines.push(line.into_owned());
            }
        }
        lines
    }

    fn style(&self, column: usize, text: &str) -> Style {
        match Grade::named(text) {
            Some(grade) if Some(column) == self.result_column => style::of_grade(grade),
            _ => Style::new(),
        }
    }
}
