//! Wildcards, regular expressions and version ranges.

use regex::Captures;

use super::{Call, Function, TEXT, TEXT_OR_NUMBER, Type};
use crate::go::regex::RegexError;
use crate::jmespath::Error;
use crate::jmespath::evaluate::{Evaluated, EvaluationError};
use crate::{Value, go};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::new("pattern_match", &[TEXT, TEXT_OR_NUMBER], pattern_match).gives(
        Type::Bool,
        "Whether a pattern with the wildcards * and ? matches the whole value.",
    ),
    Function::new("regex_match", &[TEXT, TEXT_OR_NUMBER], regex_match).gives(
        Type::Bool,
        "Whether a Go regular expression matches anywhere in the value.",
    ),
    Function::new(
        "regex_replace_all",
        &[TEXT, TEXT_OR_NUMBER, TEXT_OR_NUMBER],
        |call| replace(call, true),
    )
    .gives(
        Type::Text,
        "Replaces each match in the second argument with the third, where ${1} is a group.",
    ),
    Function::new(
        "regex_replace_all_literal",
        &[TEXT, TEXT_OR_NUMBER, TEXT_OR_NUMBER],
        |call| replace(call, false),
    )
    .gives(
        Type::Text,
        "Replaces each match in the second argument with the third, exactly as written.",
    ),
    Function::new("random", &[TEXT], random).gives(
        Type::Text,
        "A random string that the regular expression matches.",
    ),
    Function::new("semver_compare", &[TEXT, TEXT], semver_compare).gives(
        Type::Bool,
        "Whether a semantic version is in a range, such as '>=1.2.0 <2.0.0 || 3.x'.",
    ),
];

/// The argument at `at`, as a string.
fn subject<'a>(call: &Call<'_, 'a>, at: usize) -> &'a str {
    call.spelling(call.value(at)).unwrap_or_default()
}

fn pattern_match<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    Ok(Value::Bool(go::wildcard::matches(
        call.text(0),
        subject(call, 1),
    )))
}

fn regex_match<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    let regex = go::regex::cached(call.text(0))
        .map_err(|error| regex_error(&error, EvaluationError::invalid(&error)))?;
    Ok(Value::Bool(regex.is_match(subject(call, 1))))
}

/// The error for a pattern that cannot be used: `invalid` if Go refuses it too, and `Unsupported`
/// if only our limit does.
fn regex_error<'a>(error: &RegexError, invalid: EvaluationError<'a>) -> EvaluationError<'a> {
    match error {
        RegexError::TooLarge | RegexError::SampleTooLong => {
            Error::Unsupported(error.to_string()).into()
        }
        RegexError::Syntax { .. } | RegexError::Empty => invalid,
    }
}

fn replace<'a>(call: &Call<'_, 'a>, expands_groups: bool) -> Evaluated<'a> {
    let regex =
        go::regex::cached(call.text(0)).map_err(|error| regex_error(&error, call.error(&error)))?;
    let text = subject(call, 1);
    let template = subject(call, 2);
    let mut out = String::new();
    let mut copied = 0;
    let mut push = |part: &str| {
        call.evaluator
            .charge(part.len())
            .map(|()| out.push_str(part))
    };
    for groups in regex.captures_iter(text) {
        let whole = groups.get_match();
        push(text.get(copied..whole.start()).unwrap_or_default())?;
        copied = whole.end();
        call.evaluator.charge(template.len())?;
        let mut rest = template;
        while let Some((literal, reference)) = rest.split_once('$').filter(|_| expands_groups) {
            let expansion;
            (expansion, rest) = expand(&groups, reference);
            push(literal).and_then(|()| push(expansion))?;
        }
        push(rest)?;
    }
    call.concatenate([&out, text.get(copied..).unwrap_or_default()])
}

/// What the text after a `$` stands for, and the rest of it. A name runs as far as it can: `$1x` is
/// `${1x}`.
fn expand<'t>(groups: &Captures<'t>, reference: &'t str) -> (&'t str, &'t str) {
    if let Some(rest) = reference.strip_prefix('$') {
        return ("$", rest);
    }
    let (inner, close) = reference
        .strip_prefix('{')
        .map_or((reference, ""), |inner| (inner, "}"));
    let (name, rest) = inner.split_at(
        inner
            .find(|c: char| !c.is_alphanumeric() && c != '_')
            .unwrap_or(inner.len()),
    );
    let Some(rest) = rest.strip_prefix(close).filter(|_| !name.is_empty()) else {
        return ("$", reference);
    };
    let group = match name.parse() {
        Ok(number) if name == "0" || !name.starts_with('0') => groups.get(number),
        _ => groups.name(name),
    };
    (group.map_or("", |group| group.as_str()), rest)
}

fn random<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    call.string(
        &go::regex::sample(call.text(0))
            .map_err(|error| regex_error(&error, EvaluationError::invalid(&error)))?,
    )
}

fn semver_compare<'a>(call: &Call<'_, 'a>) -> Evaluated<'a> {
    // To Kyverno, whatever is no version is 0.0.0.
    let version = semver::Version::parse(call.text(0)).unwrap_or(semver::Version::new(0, 0, 0));
    go::semver::satisfies(&version, call.text(1))
        .map(Value::Bool)
        .map_err(EvaluationError::invalid)
}
