//! A Go layout spells out the moment `Mon Jan 2 15:04:05 MST 2006`; each piece of it stands for a
//! field.

/// A part of a time that a layout can name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Field {
    Year,
    Month,
    MonthName,
    Day,
    DayOfYear,
    Weekday,
    Hour,
    Hour12,
    Meridiem,
    Minute,
    Second,
    Fraction,
    Offset,
    ZoneName,
}

/// How each field is written in a layout. Where one spelling starts another, the longer comes
/// first.
const SPELLINGS: [(Field, &[&str]); 13] = [
    (Field::Year, &["2006", "06"]),
    (Field::Hour, &["15"]),
    (Field::Month, &["01", "1"]),
    (Field::MonthName, &["January", "Jan"]),
    (Field::DayOfYear, &["002", "__2"]),
    (Field::Day, &["02", "_2", "2"]),
    (Field::Weekday, &["Monday", "Mon"]),
    (Field::Hour12, &["03", "3"]),
    (Field::Meridiem, &["PM", "pm"]),
    (Field::Minute, &["04", "4"]),
    (Field::Second, &["05", "5"]),
    (
        Field::Offset,
        &[
            "-07:00:00",
            "-070000",
            "-07:00",
            "-0700",
            "-07",
            "Z07:00:00",
            "Z070000",
            "Z07:00",
            "Z0700",
            "Z07",
        ],
    ),
    (Field::ZoneName, &["MST"]),
];

/// A field of a layout, with the text around it.
pub(super) struct Piece<'l> {
    pub before: &'l str,
    pub field: Field,
    pub spelling: &'l str,
    pub after: &'l str,
}

/// The first field in `layout`.
pub(super) fn first_piece(layout: &str) -> Option<Piece<'_>> {
    layout.char_indices().find_map(|(at, _)| {
        let (before, rest) = layout.split_at(at);
        let (field, width) = field_at(rest)?;
        let (spelling, after) = rest.split_at(width);
        Some(Piece {
            before,
            field,
            spelling,
            after,
        })
    })
}

/// The field that `layout` starts with, and the length of its spelling.
fn field_at(layout: &str) -> Option<(Field, usize)> {
    if let [b'.' | b',', digit @ (b'0' | b'9'), rest @ ..] = layout.as_bytes() {
        let repeats = rest.iter().take_while(|byte| *byte == digit).count();
        return (!rest.get(repeats).is_some_and(u8::is_ascii_digit))
            .then_some((Field::Fraction, 2 + repeats));
    }
    let is_meant = |spelling: &&&str| match (**spelling, layout.strip_prefix(**spelling)) {
        ("Jan" | "Mon", Some(rest)) => !rest.starts_with(|c: char| c.is_ascii_lowercase()),
        ("_2", Some(rest)) => !rest.starts_with("006"),
        (_, rest) => rest.is_some(),
    };
    SPELLINGS
        .iter()
        .find_map(|(field, spellings)| Some((*field, spellings.iter().find(is_meant)?.len())))
}
