//! Reads a time by a layout.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::layout::{Field, Piece, first_piece};
use super::{SECOND, Time};
use crate::go::fmt::{quote, split_digits};

const MONTHS: &str =
    "January February March April May June July August September October November December";
const WEEKDAYS: &str = "Sunday Monday Tuesday Wednesday Thursday Friday Saturday";

/// Why one field of a time cannot be read.
enum FieldError {
    Malformed,
    OutOfRange(&'static str),
}

pub(super) fn parse(layout: &str, text: &str) -> Result<Time, String> {
    let time_error = |problem: &str| format!("parsing time {}: {problem}", quote(text));
    let mismatch = |found: &str, wanted: &str| {
        format!(
            "parsing time {} as {}: cannot parse {} as {}",
            quote(text),
            quote(layout),
            quote(found),
            quote(wanted)
        )
    };
    let mut reader = Reader {
        rest: text,
        ..Reader::default()
    };
    let mut layout = layout;
    loop {
        let piece = first_piece(layout);
        let literal = piece.as_ref().map_or(layout, |piece| piece.before);
        reader
            .literal(literal)
            .map_err(|_| mismatch(reader.rest, literal))?;
        let Some(piece) = piece else { break };
        let found = reader.rest;
        reader.field(&piece).map_err(|error| match error {
            FieldError::Malformed => mismatch(found, piece.spelling),
            FieldError::OutOfRange(name) => time_error(&format!("{name} out of range")),
        })?;
        layout = piece.after;
    }
    if !reader.rest.is_empty() {
        return Err(time_error(&format!("extra text: {}", quote(reader.rest))));
    }
    reader.finish().map_err(time_error)
}

/// The text that is left to read, and the fields read so far.
#[derive(Default)]
struct Reader<'t> {
    rest: &'t str,
    year: i32,
    month: Option<i32>,
    day: Option<i32>,
    day_of_year: Option<i32>,
    hour: i32,
    is_afternoon: Option<bool>,
    minute: i32,
    second: i32,
    nanos: i32,
    offset: Option<i32>,
    /// From a zone such as `GMT+3`. Go shows the time in it, but reads the clock as UTC.
    shown_offset: i32,
}

impl Reader<'_> {
    /// Skips `prefix` if it comes next, and says whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// Skips the text between two fields. A space in it stands for any number of them.
    fn literal(&mut self, literal: &str) -> Result<(), FieldError> {
        let mut after_space = false;
        for c in literal.chars() {
            self.rest = match c {
                ' ' if after_space || self.rest.is_empty() || self.rest.starts_with(' ') => {
                    self.rest.trim_start_matches(' ')
                }
                _ => self.rest.strip_prefix(c).ok_or(FieldError::Malformed)?,
            };
            after_space = c == ' ';
        }
        Ok(())
    }

    fn digits(&mut self, width: RangeInclusive<usize>) -> Result<i32, FieldError> {
        let digits;
        (digits, self.rest) = self
            .rest
            .split_at(split_digits(self.rest).0.len().min(*width.end()));
        digits
            .parse()
            .ok()
            .filter(|_| width.contains(&digits.len()))
            .ok_or(FieldError::Malformed)
    }

    /// One or two digits, or exactly two where the layout has a leading zero.
    fn number(
        &mut self,
        spelling: &str,
        range: RangeInclusive<i32>,
        name: &'static str,
    ) -> Result<i32, FieldError> {
        let number = self.digits(if spelling.starts_with('0') {
            2..=2
        } else {
            1..=2
        })?;
        if range.contains(&number) {
            Ok(number)
        } else {
            Err(FieldError::OutOfRange(name))
        }
    }

    /// The number, from 1, of the name that comes next.
    fn name(&mut self, names: &str, spelling: &str) -> Result<i32, FieldError> {
        let found = names.split(' ').zip(1..).find_map(|(name, number)| {
            let name = if spelling.len() == 3 {
                name.get(..3)?
            } else {
                name
            };
            let (word, rest) = self.rest.split_at_checked(name.len())?;
            word.eq_ignore_ascii_case(name).then_some((number, rest))
        });
        let number;
        (number, self.rest) = found.ok_or(FieldError::Malformed)?;
        Ok(number)
    }

    fn field(&mut self, piece: &Piece<'_>) -> Result<(), FieldError> {
        let spelling = piece.spelling;
        for _ in spelling.matches('_') {
            self.eat(" ");
        }
        match piece.field {
            Field::Year if spelling.len() == 4 => self.year = self.digits(4..=4)?,
            Field::Year => {
                self.year = self
                    .digits(2..=2)
                    .map(|year| year + if year >= 69 { 1900 } else { 2000 })?
            }
            Field::Month => self.month = Some(self.number(spelling, 1..=12, "month")?),
            Field::MonthName => self.month = Some(self.name(MONTHS, spelling)?),
            Field::Day => self.day = Some(self.number(spelling, 0..=99, "day")?),
            Field::DayOfYear => {
                self.day_of_year =
                    Some(self.digits(if spelling == "002" { 3..=3 } else { 1..=3 })?)
            }
            Field::Weekday => _ = self.name(WEEKDAYS, spelling)?,
            Field::Hour => self.hour = self.number(spelling, 0..=23, "hour")?,
            Field::Hour12 => self.hour = self.number(spelling, 0..=12, "hour")?,
            Field::Meridiem if self.eat(spelling) => self.is_afternoon = Some(true),
            Field::Meridiem if self.eat(if spelling == "PM" { "AM" } else { "am" }) => {
                self.is_afternoon = Some(false)
            }
            Field::Meridiem => return Err(FieldError::Malformed),
            Field::Minute => self.minute = self.number(spelling, 0..=59, "minute")?,
            Field::Second => {
                self.second = self.number(spelling, 0..=59, "second")?;
                // A fraction is welcome even where the layout has none.
                if first_piece(piece.after).is_none_or(|next| next.field != Field::Fraction) {
                    self.fraction(usize::MAX);
                }
            }
            Field::Fraction if spelling.ends_with('9') => _ = self.fraction(usize::MAX),
            Field::Fraction if self.fraction(spelling.len() - 1) == spelling.len() - 1 => {}
            Field::Fraction => return Err(FieldError::Malformed),
            Field::Offset => self.offset = Some(self.offset(spelling)?),
            Field::ZoneName => self.zone_name()?,
        }
        Ok(())
    }

    /// Reads a point and up to `most` digits, if they come next, and gives how many digits there
    /// were.
    fn fraction(&mut self, most: usize) -> usize {
        let text = self.rest.strip_prefix(['.', ',']).unwrap_or_default();
        let (digits, rest) = text.split_at(split_digits(text).0.len().min(most));
        if !digits.is_empty() {
            self.rest = rest;
            self.nanos = format!("{digits:0<9.9}").parse().unwrap_or_default();
        }
        digits.len()
    }

    fn sign(&mut self) -> Result<i32, FieldError> {
        [("+", 1), ("-", -1)]
            .into_iter()
            .find(|(sign, _)| self.eat(sign))
            .map(|(_, sign)| sign)
            .ok_or(FieldError::Malformed)
    }

    fn offset(&mut self, spelling: &str) -> Result<i32, FieldError> {
        const PARTS: [(i32, i32, &str); 3] = [
            (3600, 24, "time zone offset hour"),
            (60, 60, "time zone offset minute"),
            (1, 60, "time zone offset second"),
        ];
        if spelling.starts_with('Z') && self.eat("Z") {
            return Ok(0);
        }
        let sign = self.sign()?;
        let mut seconds = 0;
        for (unit, most, name) in PARTS.into_iter().take(1 + spelling.matches("00").count()) {
            if unit < 3600 && spelling.contains(':') {
                self.literal(":")?;
            }
            seconds += unit * self.number("00", 0..=most, name)?;
        }
        Ok(sign * seconds)
    }

    /// Reads a zone's abbreviation. Go knows no zone by its name, so any means UTC.
    fn zone_name(&mut self) -> Result<(), FieldError> {
        let is_gmt = self.eat("GMT");
        if self.rest.starts_with(['+', '-']) {
            let hours = self.sign()?
                * self
                    .number("", 0..=23, "")
                    .map_err(|_| FieldError::Malformed)?;
            self.shown_offset = if is_gmt { hours * 3600 } else { 0 };
            return Ok(());
        }
        if is_gmt
            || ["UTC", "ChST", "MeST", "WITA"]
                .iter()
                .any(|name| self.eat(name))
        {
            return Ok(());
        }
        let name;
        (name, self.rest) = self
            .rest
            .split_at(self.rest.bytes().take_while(u8::is_ascii_uppercase).count());
        if name.len() == 3 || (matches!(name.len(), 4 | 5) && name.ends_with('T')) {
            Ok(())
        } else {
            Err(FieldError::Malformed)
        }
    }

    fn date(&self) -> Result<Date, &'static str> {
        let date = |month: i32, day: i32| Date::new(self.year as i16, month as i8, day as i8);
        let Some(day_of_year) = self.day_of_year else {
            return date(self.month.unwrap_or(1), self.day.unwrap_or(1))
                .map_err(|_| "day out of range");
        };
        match date(1, 1).and_then(|first| first.with().day_of_year(day_of_year as i16).build()) {
            Err(_) => Err("day-of-year out of range"),
            Ok(date)
                if self
                    .month
                    .is_some_and(|month| month != i32::from(date.month())) =>
            {
                Err("day-of-year does not match month")
            }
            Ok(date) if self.day.is_some_and(|day| day != i32::from(date.day())) => {
                Err("day-of-year does not match day")
            }
            Ok(date) => Ok(date),
        }
    }

    fn finish(self) -> Result<Time, &'static str> {
        let hour = match (self.is_afternoon, self.hour) {
            (Some(true), hour @ ..12) => hour + 12,
            (Some(false), 12) => 0,
            (_, hour) => hour,
        };
        let clock =
            jiff::civil::Time::new(hour as i8, self.minute as i8, self.second as i8, self.nanos);
        let local = self
            .date()?
            .to_datetime(clock.map_err(|_| "hour out of range")?);
        let time = match self.offset {
            Some(offset) => Some(Time { local, offset }),
            None => Time {
                local,
                offset: self.shown_offset,
            }
            .add(i128::from(self.shown_offset) * SECOND),
        };
        time.ok_or("year out of range")
    }
}
