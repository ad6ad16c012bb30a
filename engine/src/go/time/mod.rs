//! Go's times: an instant with a fixed offset, read by a layout such as `2006-01-02`.

mod layout;
mod parse;

use std::fmt;

use jiff::civil::{DateTime, date};
use jiff::{SignedDuration, Timestamp};

pub(crate) const RFC_3339: &str = "2006-01-02T15:04:05Z07:00";
const SECOND: i128 = super::duration::SECOND as i128;
const UNIX_EPOCH: DateTime = date(1970, 1, 1).at(0, 0, 0, 0);
/// Go counts from the start of the year 1.
const GO_EPOCH_NANOS: i128 = -62_135_596_800 * SECOND;

/// An instant within 9999 years of the year 0.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Time {
    local: DateTime,
    /// Seconds east of UTC.
    offset: i32,
}

impl Time {
    /// The present, in UTC.
    pub(crate) fn now() -> Time {
        Time {
            local: jiff::tz::Offset::UTC.to_datetime(Timestamp::now()),
            offset: 0,
        }
    }

    /// The time in UTC that many nanoseconds after 1970 began.
    pub(crate) fn from_unix_nanos(nanos: i128) -> Option<Time> {
        Time {
            local: UNIX_EPOCH,
            offset: 0,
        }
        .add(nanos)
    }

    /// Reads `text` by a Go layout. The error is Go's message.
    pub(crate) fn parse(layout: &str, text: &str) -> Result<Time, String> {
        parse::parse(layout, text)
    }

    pub(crate) fn unix_nanos(self) -> i128 {
        self.local.duration_since(UNIX_EPOCH).as_nanos() - i128::from(self.offset) * SECOND
    }

    pub(crate) fn add(self, nanos: i128) -> Option<Time> {
        let duration =
            SignedDuration::new((nanos / SECOND).try_into().ok()?, (nanos % SECOND) as i32);
        Some(Time {
            local: self.local.checked_add(duration).ok()?,
            ..self
        })
    }

    /// The nanoseconds from `earlier`, or the nearest that a duration can hold.
    pub(crate) fn since(self, earlier: Time) -> i64 {
        (self.unix_nanos() - earlier.unix_nanos()).clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }

    /// Rounds down to a multiple of `step` nanoseconds, if that is positive.
    pub(crate) fn truncate(self, step: i64) -> Option<Time> {
        self.add(-(self.unix_nanos() - GO_EPOCH_NANOS).rem_euclid(step.max(1).into()))
    }

    /// The cron schedule that fires at this minute.
    pub(crate) fn to_cron(self) -> String {
        let at = self.local;
        format!(
            "{} {} {} {} {}",
            at.minute(),
            at.hour(),
            at.day(),
            at.month(),
            at.weekday().to_sunday_zero_offset()
        )
    }
}

/// RFC 3339, to the second.
impl fmt::Display for Time {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let minutes = self.offset.abs() / 60;
        write!(out, "{:.0}", self.local)?;
        match self.offset {
            0 => out.write_str("Z"),
            offset => write!(
                out,
                "{}{:02}:{:02}",
                if offset < 0 { '-' } else { '+' },
                minutes / 60,
                minutes % 60
            ),
        }
    }
}
