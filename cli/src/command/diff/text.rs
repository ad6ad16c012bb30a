//! The report for people.

use std::io::{self, Write};

use kyverno_engine::yaml;
use owo_colors::Style;

use super::report::{Entry, Report, VariantEntry};
use crate::base::printable;
use crate::compare::{Change, Difference};
use crate::output::style::{self, Paint};

/// Writes a block for each policy and kind of change, one for each variant, and the summary.
pub fn write(report: &Report, paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    for group in report.groups() {
        write_group(group, paint, out)?;
    }
    for variant in report.variant_entries() {
        write_variant(variant, paint, out)?;
    }
    writeln!(out, "{}", report.summary())
}

/// Lists the owners of one group. What the sides say follows each run of owners that share it.
fn write_group(group: &[Entry], paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    let Some(Difference { policy, change, .. }) = group.first().map(|entry| &entry.difference)
    else {
        return Ok(());
    };
    let title = format!("{policy}: {} ({})", change.title(), group.len());
    writeln!(
        out,
        "{}",
        paint.apply(style_of(*change), printable::line(&title))
    )?;
    for alike in group.chunk_by(|a, b| a.difference == b.difference) {
        for entry in alike {
            let remarks = entry.remarks();
            let remarks = if remarks.is_empty() {
                String::new()
            } else {
                format!(" ({})", remarks.join(", "))
            };
            let owner = entry.owner.to_string();
            writeln!(
                out,
                "  {}{}",
                paint.apply(style::NAME, printable::line(&owner)),
                printable::line(&remarks)
            )?;
        }
        write_sides(&alike[0].difference, "    ", out)?;
    }
    writeln!(out)
}

fn write_variant(variant: &VariantEntry, paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    let title = variant.title();
    writeln!(
        out,
        "{}",
        paint.apply(style_of(variant.difference.change), printable::line(&title))
    )?;
    write_sides(&variant.difference, "  ", out)?;
    writeln!(out, "  object:")?;
    for line in yaml::to_string(variant.object.value()).lines() {
        writeln!(out, "    {}", printable::line(line))?;
    }
    writeln!(out)
}

fn write_sides(difference: &Difference, indent: &str, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "{indent}old: {}",
        printable::line(&difference.old.to_string())
    )?;
    writeln!(
        out,
        "{indent}new: {}",
        printable::line(&difference.new.to_string())
    )
}

/// What breaks is red. Everything else deserves a look too: a policy may have become too lax.
fn style_of(change: Change) -> Style {
    match change {
        Change::NewlyFailing | Change::NewlyEnforced | Change::NewError => style::BAD.bold(),
        _ => style::CAUTION.bold(),
    }
}
