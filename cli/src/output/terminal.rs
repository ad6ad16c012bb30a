//! The size of the terminal, and fitting text into its columns.

use std::io;

use terminal_size::{Height, Width};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The size of a terminal, in characters.
#[derive(Clone, Copy)]
pub struct Size {
    pub columns: usize,
    pub rows: usize,
}

impl Size {
    /// Returns `None` unless standard output is a terminal that knows its size.
    pub fn of_stdout() -> Option<Self> {
        let (Width(columns), Height(rows)) = terminal_size::terminal_size_of(io::stdout())?;
        Some(Size {
            columns: columns.into(),
            rows: rows.into(),
        })
    }
}

/// Returns how many columns a line of standard output may take, which in a pipe is any number.
pub fn columns() -> usize {
    Size::of_stdout().map_or(usize::MAX, |size| size.columns)
}

/// Narrows the widest of `widths` until together they fit into `available` columns. None is narrowed
/// below `least`, so on a tiny terminal they may still not fit.
pub fn narrow_to_fit(widths: &mut [usize], available: usize, least: usize) {
    let excess = widths.iter().sum::<usize>().saturating_sub(available);
    for _ in 0..excess {
        match widths.iter_mut().max() {
            Some(widest) if *widest > least => *widest -= 1,
            _ => break,
        }
    }
}

/// Returns `text`, with an ellipsis in place of its end if it is wider than `width`.
pub fn cut_end(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let kept: String = within(text.chars(), width.saturating_sub(1)).collect();
    kept + "…"
}

/// Returns `text`, with an ellipsis in place of its start if it is wider than `width`.
pub fn cut_start(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let kept: Vec<char> = within(text.chars().rev(), width.saturating_sub(1)).collect();
    ['…'].iter().chain(kept.iter().rev()).collect()
}

/// Returns `text`, with an ellipsis in place of its middle if it is wider than `width`. Long names
/// tend to differ at their ends.
pub fn cut_middle(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let start: String = within(text.chars(), width / 2).collect();
    let end = cut_start(&text[start.len()..], width.saturating_sub(start.width()));
    start + &end
}

/// Returns `text`, cut in its middle or padded to exactly `width` columns.
pub fn cell(text: &str, width: usize) -> String {
    let text = cut_middle(text, width);
    let padding = width.saturating_sub(text.width());
    text + &" ".repeat(padding)
}

/// Breaks `text` into lines of at most `width` columns, at a space if it can, or else after a slash or
/// a hyphen.
pub fn wrap(mut text: &str, width: usize) -> Vec<&str> {
    let mut lines = Vec::new();
    loop {
        let fitting: usize = within(text.chars(), width).map(char::len_utf8).sum();
        if fitting == text.len() || fitting == 0 {
            lines.push(text);
            return lines;
        }
        let end = if text[fitting..].starts_with(' ') {
            fitting
        } else {
            let start = &text[..fitting];
            let last_break = start.rfind(' ').or_else(|| start.rfind(['/', '-']));
            last_break.map_or(fitting, |offset| offset + 1)
        };
        lines.push(text[..end].trim_end());
        text = text[end..].trim_start();
        if text.is_empty() {
            return lines;
        }
    }
}

/// Takes characters for as long as they fit into `width` columns.
fn within(characters: impl Iterator<Item = char>, width: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    characters.take_while(move |character| {
        used += character.width().unwrap_or_default();
        used <= width
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_take_two_columns() {
        assert_eq!(cell("日本語です", 6), "日…す ");
        assert_eq!(cut_start("日本語です", 6), "…です");
        assert_eq!(
            wrap("日本語 ab/cdefgh", 5),
            ["日本", "語", "ab/", "cdefg", "h"]
        );
        assert_eq!(wrap("日本", 1), ["日本"]);
    }
}
