//! One pass over an expression before it is parsed. It refuses what would overflow the parser's
//! stack, and evens out the tokens that Kyverno and the `jmespath` crate read differently.

use super::SyntaxError;

/// The longest expression, in bytes. A variable can put a whole object into a literal.
pub(super) const MAX_LENGTH: usize = 4 << 20;
/// The most brackets and operators that one part of an expression may sit under.
pub(super) const MAX_DEPTH: usize = 200;

/// Returns `source` as the crate can parse it, with every offset kept: `-0` loses its sign, omitted
/// commas are put in, and raw strings are blanked, to be read from the source later.
pub(super) fn prepare(source: &str) -> Result<String, SyntaxError> {
    let refuse = |offset, message| Err(SyntaxError { message, offset });
    if source.len() > MAX_LENGTH {
        return refuse(
            0,
            format!("the expression is longer than the limit of {MAX_LENGTH} bytes"),
        );
    }
    let mut bytes = source.as_bytes().to_vec();
    let mut nesting = Nesting::default();
    let mut at = 0;
    let mut after_operand = false;
    while let Some(&byte) = bytes.get(at) {
        let end = token_end(&bytes, at);
        let is_operand = is_word(byte) || b"'\"`@".contains(&byte);
        if after_operand && (is_operand || byte == b'{') && nesting.innermost.opener == b'[' {
            return refuse(at, "expected `,` or `]`".to_owned());
        }
        // Between the pairs of a multiselect hash, Kyverno takes white space for a comma.
        if after_operand
            && is_operand
            && nesting.innermost.opener == b'{'
            && bytes[at - 1].is_ascii_whitespace()
        {
            bytes[at - 1] = b',';
            nesting.step(b',');
        }
        match (byte, &mut bytes[at..end]) {
            (b'\'', [_, text @ .., _]) if !is_unclosed(source.as_bytes(), at, end) => {
                text.fill(b' ')
            }
            (b'\'', _) => return refuse(at, "this string has no closing `'`".to_owned()),
            (b'-', number) => drop_negative_zeros(number),
            _ => {}
        }
        if nesting.step(byte) > MAX_DEPTH {
            return refuse(
                at,
                format!("the expression is nested deeper than the limit of {MAX_DEPTH}"),
            );
        }
        if !byte.is_ascii_whitespace() {
            after_operand = is_operand || b")]}".contains(&byte);
        }
        at = end;
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

fn is_unclosed(bytes: &[u8], start: usize, end: usize) -> bool {
    end < start + 2 || !bytes[..end].ends_with(b"'") || bytes[..end].ends_with(b"\\'")
}

/// The offset after the token that begins at `start`.
fn token_end(bytes: &[u8], start: usize) -> usize {
    let mut end = start + 1;
    match bytes[start] {
        quote @ (b'\'' | b'"' | b'`') => {
            while let Some(&byte) = bytes.get(end).filter(|byte| **byte != quote) {
                // In a raw string only a quote can be escaped.
                let escapes =
                    byte == b'\\' && (quote != b'\'' || bytes.get(end + 1) == Some(&quote));
                end += 1 + usize::from(escapes);
            }
            bytes.len().min(end + 1)
        }
        byte if is_word(byte) || byte == b'-' => {
            end + bytes[end..]
                .iter()
                .take_while(|byte| is_word(**byte))
                .count()
        }
        byte @ (b'|' | b'&' | b'=') => end + usize::from(bytes.get(end) == Some(&byte)),
        _ => end,
    }
}

/// Rewrites `-0` as ` 0` and `-01` as ` -1`, since the crate refuses a zero after a minus sign.
fn drop_negative_zeros(mut number: &mut [u8]) {
    while let [sign @ b'-', b'0', ..] = number {
        *sign = b' ';
        number = &mut number[1..];
        if number.len() > 1 {
            number[0] = b'-';
        }
    }
}

/// An upper bound on the height of the tree, kept as the tokens go by.
#[derive(Default)]
struct Nesting {
    innermost: Level,
    outer: Vec<Level>,
    /// What the outer levels add.
    base: usize,
}

/// What is known of the text inside one pair of brackets.
#[derive(Default)]
struct Level {
    opener: u8,
    /// The height of the tallest item before the last comma.
    tallest_item: usize,
    /// Binary operators since the last comma, and the height of their tallest operand.
    operators: usize,
    tallest_operand: usize,
    /// The height of the operand being read.
    operand: usize,
}

impl Level {
    fn item_height(&self) -> usize {
        self.operators + self.tallest_operand.max(self.operand)
    }
}

impl Nesting {
    /// Takes the first byte of a token, and gives the height so far.
    fn step(&mut self, byte: u8) -> usize {
        let level = &mut self.innermost;
        match byte {
            b'(' | b'[' | b'{' => {
                self.base += level.operators + level.operand + 1;
                self.outer.push(std::mem::replace(
                    level,
                    Level {
                        opener: byte,
                        ..Level::default()
                    },
                ));
            }
            b')' | b']' | b'}' => {
                if let Some(outer) = self.outer.pop() {
                    self.base -= outer.operators + outer.operand + 1;
                    *level = Level {
                        operand: outer.operand + level.tallest_item.max(level.item_height()) + 1,
                        ..outer
                    };
                }
            }
            b',' => {
                let tallest_item = level.tallest_item.max(level.item_height());
                *level = Level {
                    opener: level.opener,
                    tallest_item,
                    ..Level::default()
                };
            }
            b'|' | b'&' | b'=' | b'<' | b'>' => {
                level.operators += 1;
                level.tallest_operand = level
                    .tallest_operand
                    .max(std::mem::take(&mut level.operand));
            }
            b'!' => level.operators += 1,
            b'.' | b'*' => level.operand += 1,
            _ => {}
        }
        self.base + self.innermost.item_height()
    }
}
