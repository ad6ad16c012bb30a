//! Kyverno's wildcards: `*` is any run of characters, `?` is one character, and nothing escapes.

/// Whether `text` has a wildcard in it.
pub(crate) fn contains(text: &str) -> bool {
    text.bytes().any(|byte| byte == b'*' || byte == b'?')
}

/// Whether `pattern` matches all of `text`. Only the last `*` is ever retried, so the time is at
/// most the product of the two lengths.
#[inline]
pub fn matches(pattern: &str, text: &str) -> bool {
    match (pattern.as_bytes(), text.as_bytes()) {
        ([b'*'], _) | ([], []) => true,
        ([first, ..], [other, ..]) if first != other && !matches!(first, b'*' | b'?') => false,
        _ => backtrack(pattern, text),
    }
}

/// Matches byte by byte. After a mismatch, the last `*` takes one more character.
fn backtrack(pattern: &str, text: &str) -> bool {
    let pattern = pattern.as_bytes();
    let bytes = text.as_bytes();
    let after_char = |at: usize| text.ceil_char_boundary(at + 1);
    let mut in_pattern = 0;
    let mut in_text = 0;
    let mut retry = None;
    while in_text < bytes.len() {
        match (pattern.get(in_pattern), retry) {
            (Some(b'*'), _) if in_pattern + 1 == pattern.len() => return true,
            (Some(b'*'), _) => {
                in_pattern += 1;
                retry = Some((in_pattern, in_text));
            }
            (Some(b'?'), _) => {
                in_pattern += 1;
                in_text = after_char(in_text);
            }
            (Some(byte), _) if *byte == bytes[in_text] => {
                in_pattern += 1;
                in_text += 1;
            }
            (_, Some((after_star, tried))) => {
                in_pattern = after_star;
                in_text = after_char(tried);
                retry = Some((in_pattern, in_text));
            }
            (_, None) => return false,
        }
    }
    pattern[in_pattern..].iter().all(|byte| *byte == b'*')
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn stars_and_question_marks() {
        for (pattern, text) in [
            ("*", ""),
            ("?*", "a"),
            ("a*c", "abbc"),
            ("h?llo", "héllo"),
            ("*:*", "a:b"),
            ("", ""),
        ] {
            assert!(matches(pattern, text), "{pattern} on {text}");
        }
        for (pattern, text) in [
            ("?*", ""),
            ("a*c", "abcd"),
            ("??", "é"),
            ("", "a"),
            ("nginx", "nginx-2"),
        ] {
            assert!(!matches(pattern, text), "{pattern} on {text}");
        }
    }

    #[test]
    fn many_stars_do_not_backtrack_exponentially() {
        assert!(!matches(
            &format!("{}b", "*a".repeat(200)),
            &"a".repeat(2000)
        ));
    }
}
