//! Go's durations, such as `1h30m`, as nanoseconds.

pub(crate) const SECOND: i64 = 1_000_000_000;

const UNITS: [(&str, u64); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Why a text is no duration.
enum DurationError<'t> {
    Invalid,
    MissingUnit,
    UnknownUnit(&'t str),
}

/// The nanoseconds in `text`, if it is a duration.
pub(crate) fn parse(text: &str) -> Option<i64> {
    read(text).ok()
}

/// Like [`parse`], with Go's message for what is no duration.
pub(crate) fn parse_or_explain(text: &str) -> Result<i64, String> {
    read(text).map_err(|error| match error {
        DurationError::Invalid => format!("time: invalid duration {text:?}"),
        DurationError::MissingUnit => format!("time: missing unit in duration {text:?}"),
        DurationError::UnknownUnit(unit) => {
            format!("time: unknown unit {unit:?} in duration {text:?}")
        }
    })
}

fn read(text: &str) -> Result<i64, DurationError<'_>> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Ok(0);
    }
    let mut total = 0;
    loop {
        let (whole, fraction, after) = super::fmt::split_decimal(rest);
        if whole.is_empty() && fraction.is_empty() {
            return Err(DurationError::Invalid);
        }
        let unit;
        (unit, rest) = after.split_at(
            after
                .find(|c: char| c == '.' || c.is_ascii_digit())
                .unwrap_or(after.len()),
        );
        let error = if unit.is_empty() {
            DurationError::MissingUnit
        } else {
            DurationError::UnknownUnit(unit)
        };
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(error)?;
        total += i128::from(nanoseconds(whole, fraction, *scale).ok_or(DurationError::Invalid)?);
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total })
                .map_err(|_| DurationError::Invalid);
        }
    }
}

/// The nanoseconds in `whole.fraction` times `unit`, unless they overflow.
fn nanoseconds(whole: &str, fraction: &str, unit: u64) -> Option<u64> {
    let whole: u64 = if whole.is_empty() {
        0
    } else {
        whole.parse().ok()?
    };
    let fraction = fraction.get(..18).unwrap_or(fraction);
    let part = fraction.parse::<u64>().unwrap_or(0) as f64
        * (unit as f64 / 10f64.powi(fraction.len() as i32));
    whole.checked_mul(unit)?.checked_add(part as u64)
}

/// The duration as Go prints it, such as `1h0m0s` or `1.5ms`.
pub(crate) fn format(nanoseconds: i64) -> String {
    const MINUTE: u64 = 60 * SECOND as u64;
    let sign = if nanoseconds < 0 { "-" } else { "" };
    let size = nanoseconds.unsigned_abs();
    match size {
        0 => "0s".to_owned(),
        1..1_000 => format!("{sign}{size}ns"),
        1_000..1_000_000 => format!("{sign}{}\u{b5}s", decimal(size, 3)),
        1_000_000..1_000_000_000 => format!("{sign}{}ms", decimal(size, 6)),
        _ => match (
            size / MINUTE / 60,
            size / MINUTE % 60,
            decimal(size % MINUTE, 9),
        ) {
            (0, 0, seconds) => format!("{sign}{seconds}s"),
            (0, minutes, seconds) => format!("{sign}{minutes}m{seconds}s"),
            (hours, minutes, seconds) => format!("{sign}{hours}h{minutes}m{seconds}s"),
        },
    }
}

/// The duration in seconds, rounded as Go rounds it.
pub(crate) fn seconds(nanoseconds: i64) -> f64 {
    (nanoseconds / SECOND) as f64 + (nanoseconds % SECOND) as f64 / 1e9
}

/// `number` with the point moved left by `places`, without trailing zeros.
fn decimal(number: u64, places: usize) -> String {
    let unit = 10u64.pow(places as u32);
    let text = format!("{}.{:0places$}", number / unit, number % unit);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_prints() {
        for (text, printed) in [
            ("0", "0s"),
            ("1h", "1h0m0s"),
            ("-1.5h30s", "-1h30m30s"),
            (".5s", "500ms"),
            ("+1500ns", "1.5µs"),
            ("100.s", "1m40s"),
            ("-2562047h47m16.854775808s", "-2562047h47m16.854775808s"),
        ] {
            assert_eq!(parse(text).map(format).as_deref(), Some(printed), "{text}");
        }
    }

    #[test]
    fn refuses_what_go_refuses() {
        for text in [
            "",
            "-",
            "1",
            "1d",
            "s",
            ".s",
            "1h 2m",
            "2562048h",
            "99999999999999999999s",
            "1e3s",
        ] {
            assert_eq!(parse(text), None, "{text}");
        }
        assert_eq!(
            parse_or_explain("1d").unwrap_err(),
            r#"time: unknown unit "d" in duration "1d""#
        );
    }
}
