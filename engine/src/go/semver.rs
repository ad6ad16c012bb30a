//! Semantic versions and Kyverno's ranges of them, such as `>=1.2.0 <2.0.0 || 3.x`.

use std::cmp::Ordering;

use semver::Version;

use super::fmt::quote;

/// Reads a semantic version. The error is Go's message.
pub(crate) fn parse(text: &str) -> Result<Version, String> {
    Version::parse(text).map_err(|error| explain(text).unwrap_or_else(|| error.to_string()))
}

/// Go's message for the usual ways in which `text` is not a version.
fn explain(text: &str) -> Option<String> {
    let [major, minor, rest] = text.splitn(3, '.').collect::<Vec<_>>()[..] else {
        return Some(
            if text.is_empty() {
                "Version string empty"
            } else {
                "No Major.Minor.Patch elements found"
            }
            .into(),
        );
    };
    let numbers = [
        ("Major", major),
        ("Minor", minor),
        ("Patch", rest.split(['-', '+']).next()?),
    ];
    numbers.into_iter().find_map(|(name, digits)| {
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Some(format!(
                "Invalid character(s) found in {} number {}",
                name.to_lowercase(),
                quote(digits)
            ));
        }
        (digits.len() > 1 && digits.starts_with('0')).then(|| {
            format!(
                "{name} number must not contain leading zeroes {}",
                quote(digits)
            )
        })
    })
}

/// Whether `version` is in `range`: alternatives joined by `||`, each a list of bounds that must
/// all hold.
pub(crate) fn satisfies(version: &Version, range: &str) -> Result<bool, String> {
    let words = words(range);
    for (word, end) in [(words.first(), "First"), (words.last(), "Last")] {
        if word.is_some_and(|word| word == "||") {
            return Err(format!("{end} element in range is '||'"));
        }
    }
    let mut any = false;
    for alternative in words.split(|word| word == "||") {
        any |= alternative.iter().try_fold(true, |all, bound| {
            holds(version, bound).map(|holds| all && holds)
        })?;
    }
    Ok(any)
}

/// Splits at spaces, but not at those between an operator and its version.
fn words(range: &str) -> Vec<String> {
    let mut words: Vec<String> = Vec::new();
    for word in range.split(' ').filter(|word| !word.is_empty()) {
        match words.last_mut() {
            Some(operator) if operator.ends_with(['<', '>', '=']) => operator.push_str(word),
            _ => words.push(word.to_owned()),
        }
    }
    if words.is_empty() {
        vec![String::new()]
    } else {
        words
    }
}

/// Whether `version` meets one bound, such as `>=1.2.0`.
fn holds(version: &Version, bound: &str) -> Result<bool, String> {
    let start = bound.find(|c: char| c.is_ascii_digit());
    let (operator, limit) = bound.split_at(
        start.ok_or_else(|| format!("Could not get version from string: {}", quote(bound)))?,
    );
    let parse_error = |what: &str, text: &str, cause: &str| {
        format!(
            "Could not parse Range {0}: Could not parse {what} {1} in {0}{cause}",
            quote(bound),
            quote(text)
        )
    };
    let test = match operator {
        "" | "=" | "==" => Ordering::is_eq,
        "!" | "!=" => Ordering::is_ne,
        ">" => Ordering::is_gt,
        ">=" => Ordering::is_ge,
        "<" => Ordering::is_lt,
        "<=" => Ordering::is_le,
        _ => return Err(parse_error("comparator", operator, "")),
    };
    match wildcard_span(limit) {
        // Kyverno wants a version both below and above the span, so this never holds.
        Some(_) if operator.starts_with('!') => Ok(false),
        Some((first, _)) if version.cmp_precedence(&first).is_lt() => Ok(test(Ordering::Less)),
        Some((_, end)) if version.cmp_precedence(&end).is_ge() => Ok(test(Ordering::Greater)),
        Some(_) => Ok(test(Ordering::Equal)),
        None => {
            let limit = parse(limit)
                .map_err(|cause| parse_error("version", limit, &format!(": {cause}")))?;
            Ok(test(version.cmp_precedence(&limit)))
        }
    }
}

/// The first version that `1.x` or `1.2.x` covers, and the first past it. To Kyverno `1.x.x` is
/// `1.0.x`.
fn wildcard_span(limit: &str) -> Option<(Version, Version)> {
    let fixed = limit.strip_suffix(".x")?;
    let Some((major, minor)) = fixed.split_once('.') else {
        let major: u64 = fixed.parse().ok()?;
        return Some((
            Version::new(major, 0, 0),
            Version::new(major.checked_add(1)?, 0, 0),
        ));
    };
    let (major, minor): (_, u64) = (
        major.parse().ok()?,
        if minor == "x" { 0 } else { minor.parse().ok()? },
    );
    Some((
        Version::new(major, minor, 0),
        Version::new(major, minor.checked_add(1)?, 0),
    ))
}
