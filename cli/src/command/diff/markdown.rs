//! The report as a comment for a pull request.

use std::fmt::Write as _;
use std::io::{self, Write};

use kyverno_engine::yaml;

use super::report::{Entry, Report, VariantEntry};
use crate::base::phrases::and_more;
use crate::base::printable;
use crate::output::markup::markdown_text;

/// How many owners one table lists, and how many gaps are listed.
const ROWS_SHOWN: usize = 20;
/// Sections are left out past this size, since GitHub refuses a comment of over 65,536 characters.
const MOST_BYTES: usize = 60_000;

/// Writes the summary, the gaps, and a section for each policy and kind of change.
pub fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut page = format!("## Policy diff\n\n{}\n", report.summary());
    if !report.complete {
        page += "\n**Incomplete.** Some things were not checked:\n\n";
        for gap in report.gaps.iter().take(ROWS_SHOWN) {
            let _ = writeln!(page, "- {}", markdown_text(gap));
        }
        if report.gaps.len() > ROWS_SHOWN {
            let _ = writeln!(page, "- {}", and_more(report.gaps.len() - ROWS_SHOWN));
        }
    }
    let sections = report
        .groups()
        .map(table)
        .chain(report.variant_entries().iter().map(variant));
    let mut left_out = 0;
    for section in sections {
        if page.len() + section.len() <= MOST_BYTES {
            page += &section;
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        let _ = writeln!(
            page,
            "\n{left_out} more section(s) do not fit in a comment. The text output has them all."
        );
    }
    out.write_all(page.as_bytes())
}

/// Makes the section for one policy and one kind of change.
fn table(group: &[Entry]) -> String {
    let Some(first) = group.first().map(|entry| &entry.difference) else {
        return String::new();
    };
    let mut section = format!(
        "\n### {}: {} ({})\n\n",
        markdown_text(&first.policy),
        first.change.title(),
        group.len()
    );
    section += "| Top owner | Old | New | Remarks |\n|---|---|---|---|\n";
    for entry in group.iter().take(ROWS_SHOWN) {
        let cells = [
            entry.owner.to_string(),
            entry.difference.old.to_string(),
            entry.difference.new.to_string(),
            entry.remarks().join(", "),
        ];
        let _ = writeln!(
            section,
            "| {} |",
            cells.map(|cell| markdown_text(&cell)).join(" | ")
        );
    }
    if group.len() > ROWS_SHOWN {
        let _ = writeln!(section, "| {} | | | |", and_more(group.len() - ROWS_SHOWN));
    }
    section
}

/// Makes the section for one variant. Its object is an indented block, which no text in it can end.
fn variant(variant: &VariantEntry) -> String {
    let mut section = format!("\n### {}\n\n", markdown_text(&variant.title()));
    let _ = writeln!(
        section,
        "Old: {}\n",
        markdown_text(&variant.difference.old.to_string())
    );
    let _ = writeln!(
        section,
        "New: {}\n",
        markdown_text(&variant.difference.new.to_string())
    );
    for line in yaml::to_string(variant.object.value()).lines() {
        let _ = writeln!(section, "    {}", printable::line(line));
    }
    section
}
