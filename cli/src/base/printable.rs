//! Keeps text from a cluster or a file from driving the terminal, forging a line of ours, or
//! giving a command to the CI runner that reads our output.

use std::borrow::Cow;

/// Whether a terminal would act on the character, or reorder what follows it, instead of showing it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Returns the offsets of the characters by which `text` could be a CI runner's command.
///
/// GitHub Actions, Azure Pipelines and TeamCity obey `##[…]`, `##vso[…]` and `##teamcity[…]` anywhere
/// in a line. GitHub Actions also obeys `::name::` at the start of one, after any spaces.
pub fn command_marks(text: &str) -> Vec<usize> {
    let mut marks = Vec::new();
    let trimmed = text.trim_start();
    let name = trimmed.strip_prefix("::");
    if name.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_alphabetic())) {
        marks.push(text.len() - trimmed.len());
    }
    for offset in memchr::memchr_iter(b'#', text.as_bytes()) {
        if let Some(rest) = text[offset..].strip_prefix("##") {
            let rest = rest.trim_start_matches(|letter: char| letter.is_ascii_alphabetic());
            if rest.starts_with('[') {
                marks.push(offset);
            }
        }
    }
    marks
}

/// Returns `text` on one line, with escapes such as `\n` and `\u{1b}` in place of unsafe characters
/// and of the [marks of commands](command_marks).
pub fn line(text: &str) -> Cow<'_, str> {
    let marks = command_marks(text);
    if marks.is_empty() && text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for (offset, character) in text.char_indices() {
        if is_unsafe(character) {
            shown.extend(character.escape_default());
        } else if marks.binary_search(&offset).is_ok() {
            shown.extend(character.escape_unicode());
        } else {
            shown.push(character);
        }
    }
    Cow::Owned(shown)
}

/// Returns `text` with its line breaks, and each line made safe as by [`line()`].
pub fn lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(line).collect();
    lines.join("\n")
}

/// Returns JSON that reads the same, with escapes for the unsafe characters that JSON allows raw and
/// for the marks of commands.
pub fn json(text: &str) -> String {
    let marks = command_marks(text);
    let mut shown = String::with_capacity(text.len());
    for (offset, character) in text.char_indices() {
        if (is_unsafe(character) && character > '~') || marks.binary_search(&offset).is_ok() {
            shown.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            shown.push(character);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_a_runner_would_obey_is_escaped() {
        assert_eq!(
            line("a ##[error]b ###vso[c]"),
            r"a \u{23}#[error]b #\u{23}#vso[c]"
        );
        assert_eq!(line("  ::error::a"), r"  \u{3a}:error::a");
        for harmless in ["## Title [1]", "#[test]", "::1", "std::fmt::Write"] {
            assert_eq!(line(harmless), harmless);
        }
    }
}
