//! Mends the slips of syntax that kubectl accepts, and explains other common ones.

use super::Error;

/// Returns `document` with the slip at `offset` mended, or `None` if kubectl refuses it too. The
/// text keeps its length, so that offsets stay valid.
pub(super) fn repair(document: &str, offset: usize) -> Option<String> {
    let (before, rest) = document.split_at_checked(offset)?;
    let (length, mended) = match rest.chars().next()? {
        // A comment with no space before it, as in `'a'#note`.
        '#' => (rest.find(['\n', '\r']).unwrap_or(rest.len()), String::new()),
        '"' => without_escaped_apostrophes(rest)?,
        _ => return None,
    };
    Some(
        [
            before,
            &mended,
            &" ".repeat(length - mended.len()),
            rest.get(length..)?,
        ]
        .concat(),
    )
}

/// The length of the double-quoted string that `text` starts with, and the string with `'` for each `\'`.
fn without_escaped_apostrophes(text: &str) -> Option<(usize, String)> {
    let mut mended = String::from('"');
    let mut characters = text.char_indices().skip(1);
    loop {
        match characters.next()? {
            (at, '"') => return (mended.len() < at).then(|| (at + 1, mended + "\"")),
            (_, '\\') => match characters.next()?.1 {
                '\'' => mended.push('\''),
                escaped => mended.extend(['\\', escaped]),
            },
            (_, character) => mended.push(character),
        }
    }
}

/// Adds a likely cause to an error, if the lines just before it show a slip that comes of pasting
/// from a web page. Such text often fails on a later line than the one at fault.
pub(super) fn explain(document: &str, fault: Error) -> Error {
    const SLIPS: [(&str, &str); 4] = [
        (
            ":\u{a0}",
            "a no-break space follows the colon; use a plain space",
        ),
        (
            "\u{a0}\u{a0}",
            "no-break spaces are used to indent; use plain spaces",
        ),
        ("```", "this is a Markdown fence; remove the line"),
        ("// ", "a comment starts with `#`, not `//`"),
    ];
    let read = document.get(..fault.offset + 3).unwrap_or(document);
    let near = read.rmatch_indices('\n').nth(2).map_or(0, |(at, _)| at);
    let slip = SLIPS
        .iter()
        .find_map(|(mark, cause)| Some((near + read.get(near..)?.find(mark)?, cause)));
    match slip {
        Some((offset, cause)) => Error {
            offset,
            message: format!("{}; it may be that {cause}", fault.message),
        },
        None => fault,
    }
}
