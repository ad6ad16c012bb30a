//! CEL's timestamps, from year 1 to year 9999. That is a day more than `jiff::Timestamp` holds.

use std::fmt;

use jiff::SignedDuration;
use jiff::civil::{DateTime, datetime};

pub(super) const NANOS_PER_SECOND: i128 = 1_000_000_000;
/// 0001-01-01T00:00:00Z.
pub(super) const FIRST_SECOND: i64 = -62_135_596_800;
/// 9999-12-31T23:59:59Z.
const LAST_SECOND: i64 = 253_402_300_799;
const EPOCH: DateTime = datetime(1970, 1, 1, 0, 0, 0, 0);

/// An instant, and the offset that it was written with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timestamp {
    seconds: i64,
    nanos: i32,
    offset_seconds: i32,
}

impl Timestamp {
    /// Makes the instant so many nanoseconds after 1970, in UTC. Returns `None` outside CEL's
    /// range.
    pub(super) fn from_nanos(nanos: i128) -> Option<Timestamp> {
        let seconds = i64::try_from(nanos.div_euclid(NANOS_PER_SECOND)).ok()?;
        let nanos = nanos.rem_euclid(NANOS_PER_SECOND) as i32;
        (FIRST_SECOND..=LAST_SECOND)
            .contains(&seconds)
            .then_some(Timestamp {
                seconds,
                nanos,
                offset_seconds: 0,
            })
    }

    /// Reads RFC 3339.
    pub(super) fn parse(text: &str) -> Option<Timestamp> {
        let (local, offset_seconds) = match text.strip_suffix('Z') {
            Some(local) => (local, 0),
            None => {
                let (local, offset) =
                    text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
                (
                    local,
                    has_shape(offset.get(1..)?, "00:00").then(|| parse_offset(offset))??,
                )
            }
        };
        // jiff also takes the other forms of ISO 8601, and leap seconds.
        let (whole, fraction) = local.split_once(['.', ',']).unwrap_or((local, "0"));
        let digits = !fraction.is_empty() && fraction.bytes().all(|byte| byte.is_ascii_digit());
        if !digits || !has_shape(whole, "0000-00-00T00:00:00") || whole.ends_with("60") {
            return None;
        }
        let nanos = fraction
            .bytes()
            .chain([b'0'; 9])
            .take(9)
            .fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
        let seconds = whole
            .parse::<DateTime>()
            .ok()?
            .duration_since(EPOCH)
            .as_secs()
            - i64::from(offset_seconds);
        Some(Timestamp {
            offset_seconds,
            ..Timestamp::from_nanos(i128::from(seconds) * NANOS_PER_SECOND + nanos)?
        })
    }

    /// The whole seconds since 1970.
    pub(super) fn seconds(self) -> i64 {
        self.seconds
    }

    /// The nanoseconds since 1970.
    pub(super) fn nanos(self) -> i128 {
        i128::from(self.seconds) * NANOS_PER_SECOND + i128::from(self.nanos)
    }

    /// Adds nanoseconds. Returns `None` outside CEL's range.
    pub(super) fn plus(self, nanos: i128) -> Option<Timestamp> {
        Some(Timestamp {
            offset_seconds: self.offset_seconds,
            ..Timestamp::from_nanos(self.nanos() + nanos)?
        })
    }

    /// The date and time in a zone that is `offset_seconds` from UTC.
    pub(super) fn clock(self, offset_seconds: i32) -> DateTime {
        EPOCH.saturating_add(SignedDuration::new(
            self.seconds + i64::from(offset_seconds),
            self.nanos,
        ))
    }

    /// The date and time at the offset that the timestamp was written with.
    pub(super) fn own_clock(self) -> DateTime {
        self.clock(self.offset_seconds)
    }
}

/// Whether `text` equals `shape`, where each `0` in the shape stands for any digit.
pub(super) fn has_shape(text: &str, shape: &str) -> bool {
    let fits = |(byte, wanted): (u8, u8)| {
        if wanted == b'0' {
            byte.is_ascii_digit()
        } else {
            byte == wanted
        }
    };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(fits)
}

/// Reads an offset from UTC, such as `-08:00`, as seconds.
pub(super) fn parse_offset(text: &str) -> Option<i32> {
    let (hours, minutes) = text.split_once(':')?;
    let hours = i32::from(hours.parse::<i8>().ok()?).abs();
    let minutes = i32::from(minutes.parse::<u8>().ok()?);
    let sign = if text.starts_with('-') { -1 } else { 1 };
    (hours <= 24 && minutes <= 60).then_some(sign * (hours * 60 + minutes) * 60)
}

impl fmt::Display for Timestamp {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = self.own_clock();
        let minutes = self.offset_seconds.abs() / 60;
        let sign = if self.offset_seconds < 0 { '-' } else { '+' };
        match minutes {
            0 => write!(formatter, "{clock}Z"),
            _ => write!(
                formatter,
                "{clock}{sign}{:02}:{:02}",
                minutes / 60,
                minutes % 60
            ),
        }
    }
}
