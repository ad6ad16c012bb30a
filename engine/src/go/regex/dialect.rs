//! Rewrites a Go pattern for the `regex` crate. In Go `\w`, `\d`, `\s` and `\b` are ASCII, `\Q…\E`
//! quotes, a stray `{` is a literal, and classes have no set operations.

use super::RegexError;
use crate::go::fmt::split_digits;

const MAX_REPEAT: u32 = 1000;

pub(super) fn translate(pattern: &str) -> Result<String, RegexError> {
    let mut translator = Translator {
        pattern,
        rest: pattern,
        out: String::new(),
        open_groups: 0,
    };
    let mut last = Last::Nothing;
    while !translator.rest.is_empty() {
        last = translator.item(last)?;
    }
    if translator.open_groups > 0 {
        return Err(syntax("missing closing )", pattern));
    }
    Ok(translator.out)
}

fn syntax(problem: &'static str, fragment: &str) -> RegexError {
    RegexError::Syntax {
        problem,
        fragment: fragment.to_owned(),
    }
}

/// What came just before, which decides whether a repetition may follow.
#[derive(Clone, Copy)]
enum Last<'p> {
    Nothing,
    Operand,
    /// A repetition, with the pattern from there on.
    Repetition(&'p str),
}

/// Reads a Go pattern from the front of `rest`, and writes the crate's to `out`.
struct Translator<'p> {
    pattern: &'p str,
    rest: &'p str,
    out: String,
    open_groups: usize,
}

impl<'p> Translator<'p> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    /// Skips `prefix` if it comes next, and says whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(prefix) else {
            return false;
        };
        self.rest = rest;
        true
    }

    /// What has been read since the rest was `start`.
    fn since(&self, start: &'p str) -> &'p str {
        start.strip_suffix(self.rest).unwrap_or(start)
    }

    fn literal(&mut self, c: char) {
        regex_syntax::escape_into(c.encode_utf8(&mut [0; 4]), &mut self.out);
    }

    /// Translates one operand or operator, and returns which it was.
    fn item(&mut self, last: Last<'p>) -> Result<Last<'p>, RegexError> {
        let start = self.rest;
        if self.eat("*") || self.eat("+") || self.eat("?") || self.counted_repetition()? {
            self.eat("?");
            self.out.push_str(self.since(start));
            return match last {
                Last::Operand => Ok(Last::Repetition(start)),
                Last::Nothing => Err(syntax(
                    "missing argument to repetition operator",
                    self.since(start),
                )),
                Last::Repetition(first) => Err(syntax(
                    "invalid nested repetition operator",
                    self.since(first),
                )),
            };
        }
        if self.named_class()? {
            return Ok(Last::Operand);
        }
        match self.next().unwrap_or_default() {
            '(' => return self.group(start).map(|()| Last::Nothing),
            '|' => {
                self.out.push('|');
                return Ok(Last::Nothing);
            }
            ')' => {
                self.open_groups = self
                    .open_groups
                    .checked_sub(1)
                    .ok_or_else(|| syntax("unexpected )", self.pattern))?;
                self.out.push(')');
            }
            '[' => self.class(start)?,
            '\\' => self.escape(start)?,
            c @ ('^' | '$' | '.') => self.out.push(c),
            c => self.literal(c),
        }
        Ok(Last::Operand)
    }

    /// Reads `{n}`, `{n,}` or `{n,m}`, if that comes next.
    fn counted_repetition(&mut self) -> Result<bool, RegexError> {
        let start = self.rest;
        let Some((least, rest)) = start.strip_prefix('{').map(split_digits) else {
            return Ok(false);
        };
        let (most, rest) = rest.strip_prefix(',').map_or(("", rest), split_digits);
        let is_padded = |count: &str| count.len() > 1 && count.starts_with('0');
        match rest.strip_prefix('}') {
            Some(rest) if !least.is_empty() && !is_padded(least) && !is_padded(most) => {
                self.rest = rest
            }
            _ => return Ok(false),
        }
        match (
            least.parse::<u32>(),
            if most.is_empty() { least } else { most }.parse(),
        ) {
            (Ok(least), Ok(most)) if least <= most && most <= MAX_REPEAT => Ok(true),
            _ => Err(syntax("invalid repeat count", self.since(start))),
        }
    }

    /// Translates what follows an opening parenthesis: a name, flags or nothing.
    fn group(&mut self, start: &'p str) -> Result<(), RegexError> {
        self.open_groups += 1;
        if self.eat("?P<") || self.eat("?<") {
            let (name, rest) = self
                .rest
                .split_once('>')
                .ok_or_else(|| syntax("invalid named capture", start))?;
            self.rest = rest;
            if name.is_empty()
                || !name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            {
                return Err(syntax("invalid named capture", self.since(start)));
            }
            // Go allows a name twice, or one that starts with a digit. Such a group keeps only its
            // number.
            if name.starts_with(|c: char| c.is_ascii_digit())
                || self.out.contains(&format!("<{name}>"))
            {
                self.out.push('(');
                return Ok(());
            }
        } else if self.eat("?") {
            self.rest = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
            match self.next() {
                Some(':') => {}
                Some(')') => self.open_groups -= 1,
                _ => {
                    return Err(syntax(
                        "invalid or unsupported Perl syntax",
                        self.since(start),
                    ));
                }
            }
        }
        self.out.push_str(self.since(start));
        Ok(())
    }

    /// Reads a class such as `\d` or `\p{Greek}`, if that comes next.
    fn named_class(&mut self) -> Result<bool, RegexError> {
        let start = self.rest;
        let [b'\\', letter, ..] = *start.as_bytes() else {
            return Ok(false);
        };
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9",
            b'w' => "0-9A-Za-z_",
            b's' => r"\t\n\f\r ",
            b'p' => "",
            _ => return Ok(false),
        };
        self.rest = start.get(2..).unwrap_or_default();
        let mut is_negated = letter.is_ascii_uppercase();
        let members = if members.is_empty() {
            let name = self.unicode_class_name();
            is_negated ^= name.starts_with('^');
            let class = format!(r"\p{{{}}}", name.strip_prefix('^').unwrap_or(name));
            regex_syntax::parse(&class)
                .map_err(|_| syntax("invalid character class range", self.since(start)))?;
            class
        } else {
            members.to_owned()
        };
        self.out
            .extend([if is_negated { "[^" } else { "[" }, &members, "]"]);
        Ok(true)
    }

    fn unicode_class_name(&mut self) -> &'p str {
        let start = self.rest;
        if self.next() != Some('{') {
            return self.since(start);
        }
        let name;
        (name, self.rest) = self.rest.split_once('}').unwrap_or_default();
        name
    }

    fn escape(&mut self, start: &'p str) -> Result<(), RegexError> {
        if self.eat("Q") {
            let quoted;
            (quoted, self.rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            regex_syntax::escape_into(quoted, &mut self.out);
        } else if ["A", "z", "b", "B"]
            .iter()
            .any(|assertion| self.eat(assertion))
        {
            self.out.extend(["(?-u:", self.since(start), ")"]);
        } else {
            let c = self.escaped_char(start)?;
            self.literal(c);
        }
        Ok(())
    }

    /// Reads what follows a backslash, and gives the character that it stands for.
    fn escaped_char(&mut self, start: &'p str) -> Result<char, RegexError> {
        let octal_digits = self
            .rest
            .bytes()
            .take(3)
            .take_while(|byte| matches!(byte, b'0'..=b'7'))
            .count();
        let escaped = if octal_digits > 1 || self.rest.starts_with('0') {
            self.code_point(octal_digits, 8)
        } else if self.eat("x{") {
            self.rest
                .find('}')
                .and_then(|width| self.code_point(width, 16))
                .filter(|_| self.eat("}"))
        } else {
            match self
                .next()
                .ok_or_else(|| syntax("trailing backslash at end of expression", ""))?
            {
                'x' => self.code_point(2, 16),
                c if c.is_ascii() && !c.is_ascii_alphanumeric() => Some(c),
                c => "afnrtv"
                    .find(c)
                    .map(|at| char::from(b"\x07\x0c\n\r\t\x0b"[at])),
            }
        };
        escaped.ok_or_else(|| syntax("invalid escape sequence", self.since(start)))
    }

    fn code_point(&mut self, width: usize, radix: u32) -> Option<char> {
        let digits;
        (digits, self.rest) = self.rest.split_at_checked(width)?;
        char::from_u32(u32::from_str_radix(digits, radix).ok()?)
    }

    fn class(&mut self, start: &'p str) -> Result<(), RegexError> {
        self.eat("^");
        self.out.push_str(self.since(start));
        loop {
            self.class_member(start)?;
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_member(&mut self, class: &'p str) -> Result<(), RegexError> {
        let start = self.rest;
        if let Some((name, rest)) = start
            .strip_prefix("[:")
            .and_then(|rest| rest.split_once(":]"))
        {
            self.rest = rest;
            self.out.push_str(self.since(start));
            let known = regex_syntax::ast::ClassAsciiKind::from_name(
                name.strip_prefix('^').unwrap_or(name),
            );
            return known
                .map(drop)
                .ok_or_else(|| syntax("invalid character class range", self.since(start)));
        }
        if self.named_class()? {
            return Ok(());
        }
        let low = self.class_char(class)?;
        self.literal(low);
        if self.rest != "-" && !self.rest.starts_with("-]") && self.eat("-") {
            let high = self.class_char(class)?;
            if high < low {
                return Err(syntax("invalid character class range", self.since(start)));
            }
            self.out.push('-');
            self.literal(high);
        }
        Ok(())
    }

    fn class_char(&mut self, class: &'p str) -> Result<char, RegexError> {
        let start = self.rest;
        match self.next() {
            Some('\\') => self.escaped_char(start),
            next => next.ok_or_else(|| syntax("missing closing ]", class)),
        }
    }
}
