//! Times, as RFC 3339 strings, and the durations between them.

use super::{Call, Function, TEXT, Type};
use crate::Value;
use crate::go::time::{RFC_3339, Time};
use crate::go::{duration, fmt};
use crate::jmespath::Error;
use crate::jmespath::evaluate::{Evaluated, EvaluationError};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("time_add", &[TEXT, TEXT], |call| show(call, time(call, 0)?.add(span(call, 1)?.into())))
        .gives(Type::Text, "The time that is a duration later."),
    Function::new("time_after", &[TEXT, TEXT], |call| Ok(Value::Bool(instant(call, 0)? > instant(call, 1)?)))
        .gives(Type::Bool, "Whether the first time is later than the second."),
    Function::new("time_before", &[TEXT, TEXT], |call| Ok(Value::Bool(instant(call, 0)? < instant(call, 1)?)))
        .gives(Type::Bool, "Whether the first time is earlier than the second."),
    Function::new("time_between", &[TEXT, TEXT, TEXT], between)
        .gives(Type::Bool, "Whether the first time is later than the second and earlier than the third."),
    Function::new("time_diff", &[TEXT, TEXT], |call| elapsed(call, time(call, 0)?, time(call, 1)?))
        .gives(Type::Text, "The duration from the first time to the second."),
    Function::new("time_now", &[], |call| show(call, Some(Time::now())))
        .gives(Type::Text, "The present time. It is in UTC, as it is for Kyverno in a cluster."),
    Function::new("time_now_utc", &[], |call| show(call, Some(Time::now())))
        .gives(Type::Text, "The present time in UTC."),
    Function::new("time_parse", &[TEXT, TEXT], parse)
        .gives(Type::Text, "Reads a time by a Go layout. A layout of digits alone means seconds since 1970."),
    Function::new("time_since", &[TEXT, TEXT, TEXT], since).gives(
        Type::Text,
        "The duration between two times in a Go layout. '' is RFC 3339 as a layout, and now as the end.",
    ),
    Function::new("time_to_cron", &[TEXT], |call| call.string(&time(call, 0)?.to_cron()))
        .gives(Type::Text, "The cron schedule that fires at a time."),
    Function::new("time_truncate", &[TEXT, TEXT], |call| show(call, time(call, 0)?.truncate(span(call, 1)?)))
        .gives(Type::Text, "Rounds a time down to a multiple of a duration."),
    Function::new("time_utc", &[TEXT], |call| show(call, Time::from_unix_nanos(instant(call, 0)?)))
        .gives(Type::Text, "The same instant in UTC."),
];

fn read<'a>(layout: &str, text: &str) -> Evaluated<'a, Time> {
    Time::parse(layout, text).map_err(EvaluationError::invalid)
}

fn time<'a>(call: &Call<'_, 'a>, at: usize) -> Evaluated<'a, Time> {
    read(RFC_3339, call.text(at))
}

fn instant<'a>(call: &Call<'_, 'a>, at: usize) -> Evaluated<'a, i128> {
    time(call, at).map(Time::unix_nanos)
}

fn span<'a>(call: &Call<'_, 'a>, at: usize) -> Evaluated<'a, i64> {
    duration::parse_or_explain(call.text(at)).map_err(EvaluationError::invalid)
}

/// A time as a string. `None` stands for one that is out of range.
fn show<'a>(call: &Call<'_, 'a>, time: Option<Time>) -> Evaluated<'a> {
    let time = time.ok_or_else(|| {
        Error::Unsupported(format!("{}: the time is past the year 9999", call.name))
    })?;
    call.string(&time.to_string())
}

fn elapsed<'a>(call: &Call<'_, 'a>, start: Time, end: Time) -> Evaluated<'a> {
    call.string(&duration::format(end.since(start)))
}

fn between<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let time = instant(call, 0)?;
    let start = instant(call, 1)?;
    let end = instant(call, 2)?;
    Ok(Value::Bool(start < time && time < end))
}

fn parse<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let layout = call.text(0);
    let text = call.text(1);
    if layout.parse::<i64>().is_err() {
        return show(call, Some(read(layout, text)?));
    }
    let not_a_number = |_| {
        EvaluationError::invalid(format!(
            "strconv.ParseInt: parsing {}: invalid syntax",
            fmt::quote(text)
        ))
    };
    let seconds: i64 = text.parse().map_err(not_a_number)?;
    show(
        call,
        Time::from_unix_nanos(i128::from(seconds) * i128::from(duration::SECOND)),
    )
}

fn since<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let layout = if call.text(0).is_empty() {
        RFC_3339
    } else {
        call.text(0)
    };
    let start = read(layout, call.text(1))?;
    elapsed(
        call,
        start,
        if call.text(2).is_empty() {
            Time::now()
        } else {
            read(layout, call.text(2))?
        },
    )
}
