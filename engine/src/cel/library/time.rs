//! The parts of timestamps and durations, and Kyverno's time library.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Call, Table, function, method};
use crate::cel::Type::{Duration, Int, String as Str, Timestamp as Time};
use crate::cel::error::{Evaluated, NO_OVERLOAD};
use crate::cel::timestamp::{FIRST_SECOND, NANOS_PER_SECOND, Timestamp, parse_offset};
use crate::cel::{Error, Val};

const NANOS_PER_MILLISECOND: i64 = 1_000_000;

pub(super) const FUNCTIONS: Table = &[
    method("getFullYear", &[Time], Int, year),
    method("getFullYear", &[Time, Str], Int, year),
    method("getMonth", &[Time], Int, month),
    method("getMonth", &[Time, Str], Int, month),
    method("getDayOfYear", &[Time], Int, day_of_year),
    method("getDayOfYear", &[Time, Str], Int, day_of_year),
    method("getDayOfMonth", &[Time], Int, day_of_month),
    method("getDayOfMonth", &[Time, Str], Int, day_of_month),
    method("getDate", &[Time], Int, date),
    method("getDate", &[Time, Str], Int, date),
    method("getDayOfWeek", &[Time], Int, day_of_week),
    method("getDayOfWeek", &[Time, Str], Int, day_of_week),
    method("getHours", &[Time], Int, hours),
    method("getHours", &[Time, Str], Int, hours),
    method("getMinutes", &[Time], Int, minutes),
    method("getMinutes", &[Time, Str], Int, minutes),
    method("getSeconds", &[Time], Int, seconds),
    method("getSeconds", &[Time, Str], Int, seconds),
    method("getMilliseconds", &[Time], Int, milliseconds),
    method("getMilliseconds", &[Time, Str], Int, milliseconds),
    method("getHours", &[Duration], Int, |call| {
        whole_units(call, 3_600_000)
    }),
    method("getMinutes", &[Duration], Int, |call| {
        whole_units(call, 60_000)
    }),
    method("getSeconds", &[Duration], Int, |call| {
        whole_units(call, 1000)
    }),
    method("getMilliseconds", &[Duration], Int, |call| {
        whole_units(call, 1)
    }),
];

pub(super) const KYVERNO_FUNCTIONS: Table = &[
    function("time.now", &[], Time, |_| {
        in_range(Timestamp::from_nanos(
            jiff::Timestamp::now().as_nanosecond(),
        ))
    }),
    function("time.truncate", &[Time, Duration], Time, truncate),
    function("time.toCron", &[Time], Str, to_cron),
];

fn receiver<'a>(call: &Call<'_, 'a>) -> Evaluated<'a, Timestamp> {
    if let Val::Timestamp(timestamp) = call.arg(0) {
        Ok(timestamp)
    } else {
        Err(NO_OVERLOAD)
    }
}

fn in_range<'a>(timestamp: Option<Timestamp>) -> Evaluated<'a> {
    timestamp
        .map(Val::Timestamp)
        .ok_or(Error::Failed("timestamp overflow"))
}

/// Reads one part of the receiver's date and time, in the zone that the argument gives by name or
/// as an offset.
fn part<'a, T: Into<i64>>(call: &Call<'_, 'a>, read: fn(DateTime) -> T) -> Evaluated<'a> {
    let timestamp = receiver(call)?;
    let zone = call.str(1);
    let offset = match zone {
        "" | "UTC" => Some(0),
        _ if zone.contains(':') => parse_offset(zone),
        _ => TimeZone::get(zone).ok().map(|zone| {
            zone.to_offset(
                jiff::Timestamp::from_second(timestamp.seconds()).unwrap_or(jiff::Timestamp::MAX),
            )
            .seconds()
        }),
    };
    let offset = offset.ok_or_else(|| call.fail(format_args!("unknown time zone {zone}")))?;
    Ok(Val::Int(read(timestamp.clock(offset)).into()))
}

fn year<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, DateTime::year)
}

fn month<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, |clock| clock.month() - 1)
}

fn day_of_year<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, |clock| clock.day_of_year() - 1)
}

fn day_of_month<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, |clock| clock.day() - 1)
}

fn date<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, DateTime::day)
}

fn day_of_week<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, |clock| clock.weekday().to_sunday_zero_offset())
}

fn hours<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, DateTime::hour)
}

fn minutes<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, DateTime::minute)
}

fn seconds<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, DateTime::second)
}

fn milliseconds<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    part(call, DateTime::millisecond)
}

/// Counts the whole units, such as hours, in a duration.
fn whole_units<'a>(call: &Call<'_, 'a>, unit_milliseconds: i64) -> Evaluated<'a> {
    Ok(Val::Int(
        call.int(0) / (unit_milliseconds * NANOS_PER_MILLISECOND),
    ))
}

/// Rounds down to a multiple of the duration since year 1, as Go does: a week starts on Monday.
fn truncate<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let timestamp = receiver(call)?;
    let elapsed = timestamp.nanos() - i128::from(FIRST_SECOND) * NANOS_PER_SECOND;
    in_range(timestamp.plus(-(elapsed % i128::from(call.int(1).max(1)))))
}

fn to_cron<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let clock = receiver(call)?.own_clock();
    let weekday = clock.weekday().to_sunday_zero_offset();
    call.text(&format!(
        "{} {} {} {} {weekday}",
        clock.minute(),
        clock.hour(),
        clock.day(),
        clock.month()
    ))
}
