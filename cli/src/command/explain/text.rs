//! An explanation for people.

use std::io::{self, Write};

use super::report::{CheckReport, ObjectReport, Place, RuleReport, SeenValue};
use crate::base::printable;
use crate::model::finding::Grade;
use crate::output::style::{FAINT, NAME, Paint, STRONG, of_grade};

/// How much of a value is shown. The JSON has all of it.
const VALUE_CHARACTERS: usize = 200;

pub fn write(object: &ObjectReport, paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "{}\n",
        paint.apply(STRONG, printable::line(&object.title))
    )?;
    for rule in &object.rules {
        write_rule(rule, paint, out)?;
    }
    Ok(())
}

fn write_rule(rule: &RuleReport, paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    let style = Grade::named(rule.result).map_or(FAINT, of_grade);
    writeln!(
        out,
        "  {}: {}  {}",
        paint.apply(style, rule.result),
        paint.apply(NAME, printable::line(&rule.title)),
        paint.apply(FAINT, describe_place(&rule.place)),
    )?;
    for message in &rule.messages {
        writeln!(out, "    message: {}", printable::line(message.trim()))?;
    }
    for check in &rule.checks {
        write_check(check, paint, out)?;
    }
    writeln!(out)
}

fn write_check(check: &CheckReport, paint: Paint, out: &mut dyn Write) -> io::Result<()> {
    let subject = match &check.of {
        Some(name) => format!("{} {}", check.check, printable::line(name)),
        None => check.check.to_owned(),
    };
    let answer = match check.holds {
        Some(true) => "is true",
        Some(false) => "is false",
        None => "cannot be evaluated",
    };
    let place = paint.apply(FAINT, describe_place(&check.place));
    writeln!(
        out,
        "    {subject} {answer}: {}  {place}",
        printable::line(check.text.trim())
    )?;
    for seen in &check.seen {
        writeln!(out, "      {}", printable::line(&describe_value(seen)))?;
    }
    Ok(())
}

fn describe_place(place: &Place) -> String {
    match &place.location {
        Some(at) => format!("({}:{})", printable::line(&at.file), at.line),
        None => format!("({})", printable::line(&place.field)),
    }
}

fn describe_value(seen: &SeenValue) -> String {
    let Some(value) = &seen.value else {
        return format!("{} is absent", seen.name);
    };
    let text = value.to_string();
    match text.char_indices().nth(VALUE_CHARACTERS) {
        Some((end, _)) => format!("{} = {}…", seen.name, &text[..end]),
        None => format!("{} = {text}", seen.name),
    }
}
