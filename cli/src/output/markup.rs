//! Puts any text into XML or Markdown so that it stays text.
//!
//! The reports of a scan and those of `kyverno test` share it.

use crate::base::printable;

/// The first line of an XML document.
pub const XML_DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;

/// Escapes `text` for an XML attribute or element, on one line. XML cannot hold most control
/// characters, or U+FFFE and U+FFFF, even as references, so those are replaced.
pub fn xml_text(text: &str) -> String {
    const NOT_XML: [char; 2] = ['\u{fffe}', '\u{ffff}'];
    let mut line = printable::line(text);
    if !line.is_ascii() {
        line = line.replace(NOT_XML, "\u{fffd}").into();
    }
    quick_xml::escape::escape(line).into_owned()
}

/// Escapes `text` for GitHub's Markdown, on one line, so that it makes no markup, link or mention.
/// It uses character references, since those work within HTML too, and backslashes do not.
pub fn markdown_text(text: &str) -> String {
    let line = printable::line(text.trim());
    let mut out = String::with_capacity(line.len());
    for character in line.chars() {
        match character {
            '&' => out += "&amp;",
            '<' => out += "&lt;",
            '>' => out += "&gt;",
            // GitHub finds mentions and issue numbers after decoding. A space of no width parts them.
            '@' => out += "@&#8203;",
            '#' => out += "&#35;&#8203;",
            _ if is_markdown_syntax(&out, character) => {
                out += &format!("&#{};", u32::from(character));
            }
            _ => out.push(character),
        }
    }
    out
}

/// Whether `character`, after the text `before`, would make markup, a list item or a link.
fn is_markdown_syntax(before: &str, character: char) -> bool {
    let follows_number = !before.is_empty() && before.bytes().all(|byte| byte.is_ascii_digit());
    match character {
        '-' | '+' => before.is_empty(),
        ')' => follows_number,
        '.' => follows_number || before.ends_with("www"),
        '/' => before.ends_with(':'),
        _ => r"\`*_[]|~$".contains(character),
    }
}
