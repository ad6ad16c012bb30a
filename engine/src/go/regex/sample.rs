//! Random strings that a pattern matches.

use regex_syntax::hir::{Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

use super::{RegexError, cached};

/// How often something is repeated at most, where the pattern sets no bound.
const OPEN_REPEATS: u32 = 4096;
/// The longest string, in bytes, and the most steps taken to make one.
pub(super) const MAX_SAMPLE_BYTES: usize = 1 << 20;

/// A random string that `pattern` matches.
pub(crate) fn sample(pattern: &str) -> Result<String, RegexError> {
    if pattern.is_empty() {
        return Err(RegexError::Empty);
    }
    let structure =
        regex_syntax::parse(cached(pattern)?.as_str()).map_err(|_| RegexError::TooLarge)?;
    let mut out = String::new();
    generate(&structure, &mut out, &mut 0).map(|()| out)
}

fn generate(pattern: &Hir, out: &mut String, steps: &mut usize) -> Result<(), RegexError> {
    *steps += 1;
    if out.len().max(*steps) > MAX_SAMPLE_BYTES {
        return Err(RegexError::SampleTooLong);
    }
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => {}
        HirKind::Literal(literal) => out.push_str(&String::from_utf8_lossy(&literal.0)),
        HirKind::Class(Class::Unicode(class)) => out.extend(random_member(class)),
        HirKind::Capture(group) => generate(&group.sub, out, steps)?,
        HirKind::Concat(parts) => parts
            .iter()
            .try_for_each(|part| generate(part, out, steps))?,
        HirKind::Alternation(choices) => {
            fastrand::choice(choices).map_or(Ok(()), |part| generate(part, out, steps))?
        }
        HirKind::Repetition(repeat) => {
            let count =
                fastrand::u32(repeat.min..=repeat.max.unwrap_or(OPEN_REPEATS).max(repeat.min));
            (0..count).try_for_each(|_| generate(&repeat.sub, out, steps))?;
        }
    }
    Ok(())
}

/// Picks a character of the class. It is printable ASCII if the class has any, so that `.` and
/// `[^a]` give something usable.
fn random_member(class: &ClassUnicode) -> Option<char> {
    let mut printable = ClassUnicode::new([ClassUnicodeRange::new(' ', '~')]);
    printable.intersect(class);
    if printable.ranges().is_empty() {
        return fastrand::choice(class.ranges())
            .map(|range| fastrand::char(range.start()..=range.end()));
    }
    fastrand::choice(
        printable
            .iter()
            .flat_map(|range| range.start()..=range.end())
            .collect::<Vec<_>>(),
    )
}
