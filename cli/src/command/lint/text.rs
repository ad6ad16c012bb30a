//! Lint's report for people.

use std::io::{self, Write};

use kyverno_engine::lint::Level;

use super::report::{Problem, Report, level_name};
use crate::base::phrases::counted;
use crate::base::{printable, program};
use crate::output::style::{BAD, CAUTION, FAINT, Paint, STRONG};

pub fn write(report: &Report, paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    for problem in &report.problems {
        write_problem(problem, paint, out)?;
    }
    for usage in &report.exceptions {
        let title = printable::line(&usage.exception.title);
        writeln!(out, "{title} excuses {}", counted(usage.excused, "failure"))?;
    }
    if !report.exceptions.is_empty() {
        writeln!(out)?;
    }
    write!(
        out,
        "{}: {}, {}",
        counted(report.documents as u64, "document"),
        counted(report.count(Level::Error) as u64, "error"),
        counted(report.count(Level::Warning) as u64, "warning"),
    )?;
    match report.count(Level::Unchecked) {
        0 => writeln!(out),
        unchecked => writeln!(out, ", {unchecked} not checked"),
    }
}

fn write_problem(problem: &Problem, paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    let diagnostic = &problem.diagnostic;
    let level = diagnostic.code.level();
    let style = if level == Level::Error { BAD } else { CAUTION };
    let label = paint.apply(style, format!("{}[{}]", level_name(level), diagnostic.code));
    let message = paint.apply(STRONG, printable::line(&diagnostic.message));
    // Editors and CI logs link a line that starts with the file and the position.
    match &problem.location {
        Some(at) => write!(
            out,
            "{}:{}:{}: ",
            printable::line(&at.file),
            at.line,
            at.column
        )?,
        None => write!(out, "cluster: ")?,
    }
    writeln!(out, "{label}: {message}")?;
    let excerpt = problem.location.iter().flat_map(|at| at.excerpt.lines());
    for line in excerpt {
        writeln!(out, "  {}", printable::line(line))?;
    }
    if let Some(subject) = &problem.subject {
        let place = format!("in {}, at {}", subject.title, diagnostic.path);
        writeln!(out, "  {}", paint.apply(FAINT, printable::line(&place)))?;
    }
    let remedy = program::rename_in_hint(&diagnostic.remedy);
    writeln!(out, "  help: {}\n", printable::line(&remedy))
}
