//! Showing the rows of tests.

use std::io::{self, Write};

use kyverno_engine::{Arena, Value, yaml};
use owo_colors::Style;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::row::{Row, TestStatus};
use crate::base::printable;
use crate::output::grid;
use crate::output::style::{self, Paint};

const HEADINGS: [&str; 6] = ["POLICY", "RULE", "RESOURCE", "RESULT", "REASON", "MESSAGE"];

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Markdown,
    Junit,
}

pub struct Report {
    /// Whether messages are shown.
    pub detailed: bool,
    pub paint: Paint,
}

impl Report {
    /// The table, and below it the diffs of the tests that failed.
    pub fn table(&self, rows: &[Row]) -> io::Result<String> {
        let mut out = Vec::new();
        grid::draw(&mut out, self.paint, self.headings(), |add| {
            rows.iter().try_for_each(|row| add(&row.cells()))
        })?;
        for (row, id) in rows
            .iter()
            .zip(1..)
            .filter(|(row, _)| row.standing == TestStatus::Failed && !row.diff.is_empty())
        {
            writeln!(
                out,
                "\nTest {id}, {} (- expected, + actual):",
                printable::line(&row.resource)
            )?;
            row.diff.lines().try_for_each(|line| {
                writeln!(out, "{}", self.paint.apply(diff_style(line), line))
            })?;
        }
        Ok(String::from_utf8_lossy(&out).into_owned())
    }

    pub fn document(&self, format: Format, rows: &[Row]) -> io::Result<String> {
        let arena = Arena::new();
        Ok(match format {
            Format::Json => {
                printable::json(&serde_json::to_string_pretty(&self.records(&arena, rows))?) + "\n"
            }
            Format::Yaml => yaml::to_string(self.records(&arena, rows)),
            Format::Markdown => self.markdown(rows),
            Format::Junit => self.junit(rows)?,
        })
    }

    fn headings(&self) -> &'static [&'static str] {
        &HEADINGS[..HEADINGS.len() - usize::from(!self.detailed)]
    }

    fn records<'a>(&self, arena: &'a Arena, rows: &'a [Row]) -> Value<'a> {
        let records = rows.iter().zip(1..).map(|(row, id)| {
            let mut fields = vec![("ID", Value::Int(id))];
            fields.extend(
                self.detailed
                    .then(|| ("Message", Value::Str(arena.str(&full_message(row))))),
            );
            let texts = [
                ("POLICY", &*row.policy),
                ("REASON", &row.reason),
                ("RESOURCE", &row.resource),
            ];
            let texts = texts
                .into_iter()
                .chain([("RESULT", row.result()), ("RULE", &row.rule)]);
            fields.extend(texts.map(|(key, text)| (key, Value::Str(text))));
            arena.map(&fields)
        });
        arena.list(&records.collect::<Vec<_>>())
    }

    fn markdown(&self, rows: &[Row]) -> String {
        let columns = self.headings().len();
        let line = |id: &str, cells: &[&str]| {
            let escaped = cells[..columns].iter().map(|cell| {
                printable::line(cell)
                    .replace('|', "\\|")
                    .replace('<', "&lt;")
            });
            format!("| {id} | {} |\n", escaped.collect::<Vec<_>>().join(" | "))
        };
        let body = rows
            .iter()
            .zip(1_usize..)
            .map(|(row, id)| line(&id.to_string(), &row.cells()));
        format!(
            "{}{}|\n{}",
            line("ID", &HEADINGS),
            "|----".repeat(columns + 1),
            body.collect::<String>()
        )
    }

    /// A suite for each run of rows of one policy.
    fn junit(&self, rows: &[Row]) -> io::Result<String> {
        let counts = |rows: &[Row]| {
            let failures = rows
                .iter()
                .filter(|row| row.standing == TestStatus::Failed)
                .count();
            [rows.len(), failures].map(|count| count.to_string())
        };
        let mut xml = quick_xml::Writer::new_with_indent(Vec::new(), ' ', 1);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        let [tests, failures] = counts(rows);
        let suites = xml
            .create_element("testsuites")
            .with_attributes([("tests", &*tests), ("failures", &failures)]);
        suites.write_inner_content(|xml| {
            rows.chunk_by(|a, b| a.policy == b.policy)
                .try_for_each(|rows| {
                    let ([tests, failures], name) =
                        (counts(rows), printable::line(&rows[0].policy));
                    let attributes = [("name", &*name), ("tests", &tests), ("failures", &failures)];
                    let suite = xml.create_element("testsuite").with_attributes(attributes);
                    suite
                        .write_inner_content(|xml| {
                            rows.iter().try_for_each(|row| self.test_case(xml, row))
                        })
                        .map(drop)
                })
        })?;
        Ok(String::from_utf8_lossy(&xml.into_inner()).into_owned() + "\n")
    }

    fn test_case(&self, xml: &mut quick_xml::Writer<Vec<u8>>, row: &Row) -> io::Result<()> {
        let [policy, rule, resource, reason] =
            [&row.policy, &row.rule, &row.resource, &row.reason].map(|it| printable::line(it));
        let mut body =
            format!("Reason: {reason}\nPolicy: {policy}\nRule: {rule}\nResource: {resource}");
        if self.detailed {
            body += &format!("\nMessage: {}\n{}", printable::line(&row.message), row.diff);
        }
        let case = xml
            .create_element("testcase")
            .with_attributes([("classname", &*rule), ("name", &resource)]);
        case.write_inner_content(|xml| {
            let detail = match row.standing {
                TestStatus::Failed => xml
                    .create_element("failure")
                    .with_attribute(("message", &*reason)),
                _ => xml.create_element("system-out"),
            };
            detail
                .write_text_content(BytesText::new(body.trim_end()))
                .map(drop)
        })?;
        Ok(())
    }
}

fn full_message(row: &Row) -> String {
    if row.diff.is_empty() {
        row.message.clone()
    } else {
        format!("{}\n{}", row.message, row.diff)
    }
}

fn diff_style(line: &str) -> Style {
    match line.chars().next() {
        Some('+') => style::GOOD,
        Some('-') => style::BAD,
        _ => Style::new(),
    }
}
