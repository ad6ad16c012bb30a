//! Shows the rows of tests as a table, or as one document in the format that the user chose.

use std::io::{self, Write};

use kyverno_engine::{Arena, Value, yaml};
use owo_colors::Style;

use super::row::{self, Row, TestStatus};
use crate::base::printable;
use crate::output::grid;
use crate::output::markup::{XML_DECLARATION, markdown_text, xml_text};
use crate::output::style::{self, Paint};

/// The values of `--output-format`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Markdown,
    Junit,
}

/// How rows are shown.
pub struct Report {
    /// Whether the rules' messages are shown.
    pub detailed: bool,
    pub paint: Paint,
}

impl Report {
    /// Draws the table, and below it the diffs of the tests that failed.
    pub fn table(&self, rows: &[Row]) -> io::Result<String> {
        let mut out = Vec::new();
        grid::draw(&mut out, self.paint, &self.headings(), |add_row| {
            rows.iter().try_for_each(|row| add_row(&self.cells(row)))
        })?;
        for (row, id) in rows.iter().zip(1..) {
            if row.status == TestStatus::Failed
                && let Some(diff) = &row.diff
            {
                let resource = printable::line(&row.resource);
                writeln!(out, "\nTest {id}, {resource} (- expected, + actual):")?;
                for line in diff.lines() {
                    writeln!(out, "{}", self.paint.apply(diff_style(line), line))?;
                }
            }
        }
        Ok(String::from_utf8_lossy(&out).into_owned())
    }

    /// Writes all rows as one document.
    pub fn document(&self, format: Format, rows: &[Row]) -> io::Result<String> {
        let arena = Arena::new();
        Ok(match format {
            Format::Json => {
                let json = serde_json::to_string_pretty(&self.records(&arena, rows))?;
                printable::json(&json) + "\n"
            }
            Format::Yaml => yaml::to_string(self.records(&arena, rows)),
            Format::Markdown => self.markdown(rows),
            Format::Junit => self.junit(rows),
        })
    }

    fn headings(&self) -> Vec<&'static str> {
        let mut headings = vec!["POLICY", "RULE", "RESOURCE", "RESULT", "REASON"];
        if self.detailed {
            headings.push("MESSAGE");
        }
        headings
    }

    /// Returns a row's text under each of the headings.
    fn cells<'a>(&self, row: &'a Row) -> Vec<&'a str> {
        let mut cells = vec![
            row.policy.as_str(),
            &row.rule,
            &row.resource,
            row.result(),
            &row.reason,
        ];
        if self.detailed {
            cells.push(&row.message);
        }
        cells
    }

    /// Returns the rows as the list of maps that Kyverno prints for JSON and YAML.
    fn records<'a>(&self, arena: &'a Arena, rows: &'a [Row]) -> Value<'a> {
        let mut records = Vec::new();
        for (row, id) in rows.iter().zip(1..) {
            let mut fields = vec![("ID", Value::Int(id))];
            if self.detailed {
                fields.push(("Message", Value::Str(arena.str(&message_and_diff(row)))));
            }
            fields.extend([
                ("POLICY", Value::Str(&row.policy)),
                ("REASON", Value::Str(&row.reason)),
                ("RESOURCE", Value::Str(&row.resource)),
                ("RESULT", Value::Str(row.result())),
                ("RULE", Value::Str(&row.rule)),
            ]);
            records.push(arena.map(&fields));
        }
        arena.list(&records)
    }

    fn markdown(&self, rows: &[Row]) -> String {
        let headings = self.headings();
        let mut out = markdown_row("ID", &headings);
        out += &"|----".repeat(headings.len() + 1);
        out += "|\n";
        for (row, id) in rows.iter().zip(1_usize..) {
            out += &markdown_row(&id.to_string(), &self.cells(row));
        }
        out
    }

    /// Writes JUnit XML, with a suite for each run of rows that share a policy.
    fn junit(&self, rows: &[Row]) -> String {
        let mut out = format!("{XML_DECLARATION}\n<testsuites {}>\n", junit_totals(rows));
        for suite in rows.chunk_by(|a, b| a.policy == b.policy) {
            let name = xml_text(&suite[0].policy);
            out += &format!(" <testsuite name=\"{name}\" {}>\n", junit_totals(suite));
            for row in suite {
                out += &self.junit_case(row);
            }
            out += " </testsuite>\n";
        }
        out + "</testsuites>\n"
    }

    fn junit_case(&self, row: &Row) -> String {
        let policy = xml_text(&row.policy);
        let rule = xml_text(&row.rule);
        let resource = xml_text(&row.resource);
        let reason = xml_text(&row.reason);
        let mut body =
            format!("Reason: {reason}\nPolicy: {policy}\nRule: {rule}\nResource: {resource}");
        if self.detailed {
            body += &format!("\nMessage: {}", xml_text(&row.message));
            for line in row.diff.iter().flat_map(|diff| diff.lines()) {
                body += &format!("\n{}", xml_text(line));
            }
        }
        let body = body.trim_end();
        let detail = if row.status == TestStatus::Failed {
            format!("<failure message=\"{reason}\">{body}</failure>")
        } else {
            format!("<system-out>{body}</system-out>")
        };
        format!(
            "  <testcase classname=\"{rule}\" name=\"{resource}\">\n   {detail}\n  </testcase>\n"
        )
    }
}

fn markdown_row(id: &str, cells: &[&str]) -> String {
    let escaped: Vec<_> = cells.iter().map(|cell| markdown_text(cell)).collect();
    format!("| {id} | {} |\n", escaped.join(" | "))
}

/// Returns the attributes that count a JUnit element's tests and failures.
fn junit_totals(rows: &[Row]) -> String {
    let failures = row::count(rows, TestStatus::Failed);
    format!("tests=\"{}\" failures=\"{failures}\"", rows.len())
}

fn message_and_diff(row: &Row) -> String {
    match &row.diff {
        Some(diff) => format!("{}\n{diff}", row.message),
        None => row.message.clone(),
    }
}

fn diff_style(line: &str) -> Style {
    match line.chars().next() {
        Some('+') => style::GOOD,
        Some('-') => style::BAD,
        _ => Style::new(),
    }
}
