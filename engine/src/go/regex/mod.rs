//! Regular expressions in Go's dialect, run by the `regex` crate.

mod dialect;
mod sample;

use std::cell::RefCell;
use std::rc::Rc;

use regex::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;
pub(crate) use sample::sample;

/// The longest pattern, in bytes.
const MAX_PATTERN_BYTES: usize = 64 << 10;
/// The most memory that one compiled pattern may take.
const MAX_COMPILED_BYTES: usize = 4 << 20;
/// How many patterns a thread remembers.
const CACHE_ENTRIES: usize = 128;

/// Why a pattern cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RegexError {
    /// Go refuses it too, in these words.
    #[error("error parsing regexp: {problem}: `{fragment}`")]
    Syntax {
        problem: &'static str,
        fragment: String,
    },
    #[error(
        "the regular expression is over the limit of {MAX_PATTERN_BYTES} bytes, or {MAX_COMPILED_BYTES} once compiled"
    )]
    TooLarge,
    #[error("no pattern provided")]
    Empty,
    #[error(
        "the random string is over the limit of {} bytes",
        sample::MAX_SAMPLE_BYTES
    )]
    SampleTooLong,
}

/// Compiles a pattern that is known when its policy is loaded.
pub(crate) fn compile(pattern: &str) -> Result<Regex, RegexError> {
    if pattern.len() > MAX_PATTERN_BYTES {
        return Err(RegexError::TooLarge);
    }
    let built = RegexBuilder::new(&dialect::translate(pattern)?)
        .size_limit(MAX_COMPILED_BYTES)
        .build();
    built.map_err(|error| match error {
        regex::Error::CompiledTooBig(_) => RegexError::TooLarge,
        _ => RegexError::Syntax {
            problem: "invalid or unsupported Perl syntax",
            fragment: pattern.to_owned(),
        },
    })
}

/// Like [`compile`], through a small cache of this thread's, for patterns that are known only at
/// run time.
pub(crate) fn cached(pattern: &str) -> Result<Rc<Regex>, RegexError> {
    thread_local! {
        static CACHE: RefCell<FxHashMap<String, Result<Rc<Regex>, RegexError>>> = RefCell::default();
    }
    CACHE.with_borrow_mut(|cache| {
        if let Some(known) = cache.get(pattern) {
            return known.clone();
        }
        if cache.len() >= CACHE_ENTRIES {
            cache.clear();
        }
        let compiled = compile(pattern).map(Rc::new);
        cache.insert(pattern.to_owned(), compiled.clone());
        compiled
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_go_does() {
        for (pattern, text, expected) in [
            (r"^\w+$", "é", false),
            (r"^[\W]$", "é", true),
            (r"^\d$", "٣", false),
            (r"\s", "\x0b", false),
            (r"a\b", "aé", true),
            (r"^\Qa.b\E+$", "a.bb", true),
            (r"\Qa.b", "axb", false),
            (r"^{{a}}{,2}$", "{{a}}{,2}", true),
            (r"^[[a&&b~~]+$", "[&~", true),
            (r"^[]\w-.]+$", "]a-.", true),
            (r"^[+--]$", ",", true),
            (r"^[[:alpha:]]{2}$", "ab", true),
            (r"\<\/\_\101\x41\x{41}", "</_AAA", true),
            (r"(?i)^(?P<1>a)(?<b>b)(?s:.)\z", "AB\n", true),
            (r"\p{^Greek}\pL", "aα", true),
        ] {
            assert_eq!(
                cached(pattern).unwrap().is_match(text),
                expected,
                "{pattern} on {text}"
            );
        }
    }

    #[test]
    fn refuses_as_go_does() {
        for (pattern, message) in [
            ("(a", "missing closing ): `(a`"),
            ("a)", "unexpected ): `a)`"),
            ("x[a", "missing closing ]: `[a`"),
            ("*a", "missing argument to repetition operator: `*`"),
            ("a**", "invalid nested repetition operator: `**`"),
            ("a{1001}", "invalid repeat count: `{1001}`"),
            ("a(?!b)", "invalid or unsupported Perl syntax: `(?!`"),
            (r"(a)\1", r"invalid escape sequence: `\1`"),
            ("[z-a]", "invalid character class range: `z-a`"),
            ("a\\", "trailing backslash at end of expression: ``"),
        ] {
            assert_eq!(
                compile(pattern).unwrap_err().to_string(),
                format!("error parsing regexp: {message}")
            );
        }
    }

    #[test]
    fn a_huge_pattern_is_refused() {
        assert_eq!(
            compile(&"a".repeat(MAX_PATTERN_BYTES + 1)).unwrap_err(),
            RegexError::TooLarge
        );
        assert_eq!(
            compile(&r"\pL{1000}".repeat(10)).unwrap_err(),
            RegexError::TooLarge
        );
    }
}
