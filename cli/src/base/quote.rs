//! Strings in JSON and YAML, appended straight to a buffer. No unsafe character is left raw.

use std::io::Write;

use kyverno_engine::yaml;

use super::printable;

/// Appends a JSON string, which is also a double-quoted YAML one.
pub fn json(out: &mut Vec<u8>, text: &str) {
    out.push(b'"');
    if is_printable_ascii_without(text, [b'"', b'\\', b'#']) {
        out.extend_from_slice(text.as_bytes());
    } else {
        let marks = printable::command_marks(text);
        for (offset, character) in text.char_indices() {
            if character == '#' && marks.binary_search(&offset).is_ok() {
                out.extend_from_slice(br"\u0023");
            } else {
                escape(out, character);
            }
        }
    }
    out.push(b'"');
}

/// Appends a YAML scalar that reads back as this string, on one line.
pub fn yaml(out: &mut Vec<u8>, text: &str) {
    let is_printable = is_printable_ascii_without(text, [0; 3]) && !text.contains("##");
    if is_printable && yaml::is_plain(text) {
        out.extend_from_slice(text.as_bytes());
    } else if is_printable && text.contains([':', '"']) {
        // As kubectl prints messages and embedded JSON.
        let _ = write!(out, "'{}'", text.replace('\'', "''"));
    } else {
        json(out, text);
    }
}

// Without an early exit the compiler checks many bytes at a time.
fn is_printable_ascii_without(text: &str, [first, second, third]: [u8; 3]) -> bool {
    text.bytes().fold(true, |all, byte| {
        all & matches!(byte, b' '..=b'~') & (byte != first) & (byte != second) & (byte != third)
    })
}

fn escape(out: &mut Vec<u8>, character: char) {
    match character {
        '"' | '\\' => out.extend_from_slice(&[b'\\', character as u8]),
        ' '..='~' => out.push(character as u8),
        '\n' => out.extend_from_slice(b"\\n"),
        '\t' => out.extend_from_slice(b"\\t"),
        // YAML does not allow the last three raw.
        _ if printable::is_unsafe(character)
            || matches!(character, '\u{feff}' | '\u{fffe}' | '\u{ffff}') =>
        {
            let _ = write!(out, "\\u{:04x}", u32::from(character));
        }
        _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use kyverno_engine::Document;

    use super::*;

    #[test]
    fn every_string_reads_back_and_is_safe_to_show() {
        let pieces = [
            "a", "no", "1", " ", ": ", " #", "-", "'", "\"", "\\", "\n", "\r", "\t", "\0",
            "\u{1b}", "\u{7f}", "\u{85}", "\u{9b}", "é", "\u{2028}", "\u{202e}", "\u{feff}",
            "\u{ffff}", "😀", "{", "*", "~", "##[",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text: String = (0..random.usize(..5))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let (mut as_json, mut as_yaml) = (Vec::new(), b"key: ".to_vec());
            json(&mut as_json, &text);
            yaml(&mut as_yaml, &text);
            let [as_json, as_yaml] =
                [as_json, as_yaml].map(|bytes| String::from_utf8(bytes).unwrap());
            assert_eq!(serde_json::from_str::<String>(&as_json).unwrap(), text);
            assert_eq!(
                Document::from_yaml(&as_yaml)
                    .unwrap()
                    .value()
                    .at(&["key"])
                    .as_str(),
                Some(&*text),
                "{as_yaml}"
            );
            assert!(
                !as_json.contains(printable::is_unsafe) && !as_yaml.contains(printable::is_unsafe)
            );
        }
    }
}
