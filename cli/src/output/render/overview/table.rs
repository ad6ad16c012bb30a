//! The overview's tables of the worst policies, namespaces and workloads.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use crate::base::phrases::number;
use crate::base::printable;
use crate::output::render::ranking::{Failures, MANAGED, Ranked, severity_word};
use crate::output::style::{self, Paint};
use crate::output::terminal;

/// How many rows each table has at most.
pub const ROWS: usize = 5;
/// The least width of the names.
const LEAST_NAME_WIDTH: usize = 24;
/// What a row takes for its count and the spaces around the name.
const COUNT_WIDTH: usize = 11;
/// The room that names leave for the end of a row.
const END_WIDTH: usize = 30;
const BAR_WIDTH: usize = 20;

pub struct Table {
    /// What the rows are, in the plural.
    pub noun: &'static str,
    /// All of them, the worst first.
    pub rows: Vec<Ranked>,
}

/// Writes the tables with their columns lined up, and an empty line after them.
pub fn write_all(out: &mut dyn Write, tables: &[Table], paint: Paint) -> io::Result<()> {
    let shown = tables.iter().flat_map(Table::shown);
    let widest = shown.map(|row| row.name.width()).max().unwrap_or_default();
    let room = terminal::columns().saturating_sub(COUNT_WIDTH + END_WIDTH);
    for table in tables {
        table.write(out, widest.min(room).max(LEAST_NAME_WIDTH), paint)?;
    }
    writeln!(out)
}

impl Table {
    fn shown(&self) -> &[Ranked] {
        &self.rows[..self.rows.len().min(ROWS)]
    }

    /// Writes the worst rows. If each has only one severity, as policies do, they end in bars.
    /// Otherwise they end in the counts of their severities.
    fn write(&self, out: &mut dyn Write, name_width: usize, paint: Paint) -> io::Result<()> {
        let title = match self.rows.len() {
            ..=ROWS => format!("Failing {}", self.noun),
            all => format!("Worst {ROWS} of {} {}", number(all as u64), self.noun),
        };
        writeln!(out, "\n{}", paint.apply(style::STRONG, title))?;
        let shown = self.shown();
        let most = shown.iter().map(|row| row.failures.total()).max();
        let has_bars = shown.iter().all(|row| row.failures.each().count() == 1);
        let room = terminal::columns().saturating_sub(name_width + COUNT_WIDTH);
        for row in shown {
            let end = match most {
                _ if row.is_managed() => paint.apply(style::FAINT, MANAGED).to_string(),
                Some(most) if has_bars => bar(row.failures, most, paint),
                _ => severities_within(row.failures, room, paint),
            };
            let name = terminal::cell(&printable::line(&row.name), name_width);
            writeln!(out, "  {name} {:>6}  {end}", number(row.failures.total()))?;
        }
        Ok(())
    }
}

/// Returns the one severity of `failures` and a bar, which is full if there are `most` of them.
fn bar(failures: Failures, most: u64, paint: Paint) -> String {
    let Some((severity, count)) = failures.each().next() else {
        return String::new();
    };
    let bar = "■".repeat((count * BAR_WIDTH as u64).div_ceil(most) as usize);
    let text = format!("{:8} {bar}", severity_word(severity));
    paint.apply(style::of_severity(severity), text).to_string()
}

/// Lists as many of the severities as fit into `room` columns, and at least the worst.
fn severities_within(failures: Failures, room: usize, paint: Paint) -> String {
    let all = failures.each().count();
    let list = |shown, paint| {
        let rest = if shown < all { ", …" } else { "" };
        failures.list_worst(shown, paint) + rest
    };
    let fitting = (1..=all).rfind(|shown| list(*shown, Paint::default()).width() <= room);
    list(fitting.unwrap_or(1), paint)
}
