//! Tables of numbered rows, drawn as the Kyverno CLI draws them.

use std::io::{self, Write};

use owo_colors::Style;
use unicode_width::UnicodeWidthStr;

use super::style::{self, Paint};
use crate::base::printable;
use crate::model::finding::Grade;

/// With more rows than this, the first heading counts them.
const UNCOUNTED_ROWS: usize = 10;
/// A longer cell sticks out, so that one huge message does not pad every row.
const MAX_COLUMN_WIDTH: usize = 400;

/// Takes the cells of one row. A cell may have several lines, and cells past the last heading are left out.
pub type AddRow<'a> = dyn FnMut(&[&str]) -> io::Result<()> + 'a;

/// Draws a table with a column `ID` before `headings`, or nothing if there is no row. `rows` is called
/// twice, to measure and to draw, so that the rows need not be in memory.
pub fn draw(
    out: &mut dyn Write,
    paint: Paint,
    headings: &[&str],
    mut rows: impl FnMut(&mut AddRow<'_>) -> io::Result<()>,
) -> io::Result<()> {
    let result_column = headings
        .iter()
        .position(|heading| *heading == "RESULT")
        .map(|column| column + 1);
    let (mut grid, mut count) = (
        Grid {
            widths: vec![0; headings.len() + 1],
            result_column,
            paint,
        },
        0,
    );
    rows(&mut |cells| {
        count += 1;
        grid.fit(&count.to_string(), cells);
        Ok(())
    })?;
    let id = match count {
        0 => return Ok(()),
        1..=UNCOUNTED_ROWS => "ID".into(),
        _ => format!("ID ({count}) "),
    };
    grid.fit(&id, headings);
    let border: String = grid
        .widths
        .iter()
        .map(|width| format!("│{}", "─".repeat(width + 2)))
        .collect();
    writeln!(out, "{border}│")?;
    grid.row(out, &id, headings)?;
    writeln!(out, "{border}│")?;
    let mut number = 0_usize;
    rows(&mut |cells| {
        number += 1;
        grid.row(out, &number.to_string(), cells)
    })?;
    writeln!(out, "{border}│")
}

struct Grid {
    widths: Vec<usize>,
    /// The column that is coloured by grade.
    result_column: Option<usize>,
    paint: Paint,
}

impl Grid {
    fn fit(&mut self, id: &str, cells: &[&str]) {
        for (width, cell) in self.widths.iter_mut().zip([id].iter().chain(cells)) {
            let widest = cell
                .lines()
                .map(|line| printable::line(line).width())
                .max()
                .unwrap_or_default();
            *width = widest.clamp(*width, MAX_COLUMN_WIDTH);
        }
    }

    fn row(&self, out: &mut dyn Write, id: &str, cells: &[&str]) -> io::Result<()> {
        let cells = [id]
            .into_iter()
            .chain(cells.iter().copied())
            .take(self.widths.len());
        let mut columns: Vec<_> = cells.map(|cell| cell.lines().peekable()).collect();
        while columns.iter_mut().any(|lines| lines.peek().is_some()) {
            for (column, (width, lines)) in self.widths.iter().zip(&mut columns).enumerate() {
                let line = printable::line(lines.next().unwrap_or_default());
                let padding = width.saturating_sub(line.width());
                write!(
                    out,
                    "│ {}{:padding$} ",
                    self.paint.apply(self.style(column, &line), &line),
                    ""
                )?;
            }
            writeln!(out, "│")?;
        }
        Ok(())
    }

    fn style(&self, column: usize, text: &str) -> Style {
        let is_meant = |grade: &Grade| {
            Some(column) == self.result_column && grade.name().eq_ignore_ascii_case(text)
        };
        Grade::ALL
            .into_iter()
            .find(is_meant)
            .map_or(Style::new(), style::of_grade)
    }
}
