//! `pattern` and `anyPattern`, and the messages of their results.

use std::fmt::Display;

use super::CheckContext;
use crate::classic::error::{Attempt, catch};
use crate::classic::pattern::{Pattern, Rejection, check_metadata, resolve_references};
use crate::classic::template::Template;
use crate::policy::{Node, Parsed};
use crate::{Arena, Outcome, Value, Verdict, Violation};

/// A rule's `pattern`, or the alternatives of its `anyPattern`.
pub(super) struct Patterns {
    source: Source,
    is_any: bool,
}

enum Source {
    Compiled(Vec<Pattern>),
    /// Patterns with variables, which are compiled anew for each object.
    Template(Template),
}

fn compile(source: Value<'_>, is_any: bool) -> Vec<Pattern> {
    if is_any {
        source
            .items()
            .iter()
            .map(|item| Pattern::new(*item))
            .collect()
    } else {
        vec![Pattern::new(source)]
    }
}

impl Patterns {
    pub(super) fn read(node: &Node<'_>, is_any: bool) -> Parsed<Self> {
        if is_any {
            node.items()?.iter().try_for_each(check_metadata)?;
        } else {
            check_metadata(node)?;
        }
        let arena = Arena::new();
        let template = Template::read(&resolve_references(&arena, node)?)?;
        let compiled = template.constant().map(|source| compile(source, is_any));
        Ok(Patterns {
            source: compiled.map_or(Source::Template(template), Source::Compiled),
            is_any,
        })
    }

    pub(super) fn evaluate<'a>(
        &'a self,
        context: CheckContext<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        let scope = context.scope;
        let arena = context.scope.arena();
        let patterns = match &self.source {
            Source::Compiled(patterns) => patterns,
            Source::Template(template) => {
                let source = template
                    .render(scope)
                    .map_err(|error| error.during(arena, "variable substitution failed"))?;
                arena
                    .keep(compile(source, self.is_any))
                    .map_or(&[][..], Vec::as_slice)
            }
        };
        let object = match context.element {
            Some(element) => element,
            None if scope.is_delete() => return Ok(None),
            None => scope.object(),
        };
        match patterns {
            [pattern] if !self.is_any => check_pattern(pattern, object, context),
            _ => check_any_pattern(patterns, object, context),
        }
        .map(Some)
    }
}

fn check_pattern<'a>(
    pattern: &'a Pattern,
    object: Value<'a>,
    context: CheckContext<'a>,
) -> Attempt<'a, Verdict<'a>> {
    let rule = context.rule;
    let arena = context.scope.arena();
    let name = &rule.name;
    Ok(match pattern.check(arena, object) {
        Ok(()) => Verdict::new(rule, Outcome::Pass, &context.wording.passed),
        Err(Rejection { mismatch, .. }) if mismatch.is_skip() => Verdict::new(
            rule,
            Outcome::Skip,
            arena.format(format_args!("{mismatch}")),
        ),
        Err(Rejection { mismatch, path: "" }) => Verdict::new(
            rule,
            Outcome::Error,
            explain(
                context,
                format_args!("rule {name} execution error: {mismatch}"),
                mismatch,
            )?,
        ),
        Err(Rejection { mismatch, path }) => {
            let message = explain(
                context,
                format_args!("rule {name} failed at path {path}"),
                mismatch,
            )?;
            Verdict {
                path,
                violations: violations(&[pattern], object, context),
                ..Verdict::new(rule, Outcome::Fail, message)
            }
        }
    })
}

/// Passes if one pattern matches, skips if anchors leave all of them out, and otherwise fails.
fn check_any_pattern<'a>(
    patterns: &'a [Pattern],
    object: Value<'a>,
    context: CheckContext<'a>,
) -> Attempt<'a, Verdict<'a>> {
    let rule = context.rule;
    let arena = context.scope.arena();
    let name = &rule.name;
    let mut rejections = arena.vec();
    for (at, pattern) in patterns.iter().enumerate() {
        match pattern.check(arena, object) {
            Ok(()) => {
                let message = arena.format(format_args!(
                    "validation rule '{name}' anyPattern[{at}] passed."
                ));
                return Ok(Verdict::new(rule, Outcome::Pass, message));
            }
            Err(rejection) => rejections.push((at, rejection)),
        }
    }
    if rejections.is_empty() {
        return Ok(Verdict::new(
            rule,
            Outcome::Pass,
            context.wording.message.source(),
        ));
    }
    let all_skipped = rejections
        .iter()
        .all(|(_, rejection)| rejection.mismatch.is_skip());
    rejections.retain(|(_, rejection)| all_skipped || !rejection.mismatch.is_skip());
    let reasons = std::fmt::from_fn(|out| {
        rejections.iter().enumerate().try_for_each(
            |(position, (at, Rejection { mismatch, path }))| {
                write!(
                    out,
                    "{}rule {name}[{at}] ",
                    if position == 0 { "" } else { " " }
                )?;
                match *path {
                    _ if all_skipped => write!(out, "skipped: {mismatch}"),
                    "" => write!(out, "failed: {mismatch}"),
                    path => write!(out, "failed at path {path}"),
                }
            },
        )
    });
    if all_skipped {
        return Ok(Verdict::new(
            rule,
            Outcome::Skip,
            arena.format(format_args!("{reasons}")),
        ));
    }
    let failed = arena.collect(rejections.iter().map(|(at, _)| &patterns[*at]));
    Ok(Verdict {
        path: rejections
            .first()
            .map_or("", |(_, rejection)| rejection.path),
        violations: violations(failed, object, context),
        ..Verdict::new(rule, Outcome::Fail, explain(context, &reasons, &reasons)?)
    })
}

/// Lists the offending fields, for whichever of the alternatives has the fewest.
fn violations<'a>(
    alternatives: &[&'a Pattern],
    object: Value<'a>,
    context: CheckContext<'a>,
) -> &'a [Violation<'a>] {
    if !context.scope.request().all_violations {
        return &[];
    }
    let each = alternatives
        .iter()
        .map(|pattern| pattern.violations(context.scope.arena(), object));
    each.min_by_key(|violations| violations.len())
        .unwrap_or_default()
}

/// The rule's message followed by `ending`, or by `cause` when the message has a variable without a
/// value.
fn explain<'a>(
    context: CheckContext<'a>,
    ending: impl Display,
    cause: impl Display,
) -> Attempt<'a, &'a str> {
    let arena = context.scope.arena();
    let message = &context.wording.message;
    Ok(match catch(message.render_str(context.scope))? {
        Ok(_) if message.source().is_empty() => {
            arena.format(format_args!("validation error: {ending}"))
        }
        Ok(text) => arena.format(format_args!(
            "validation error: {}. {ending}",
            text.strip_suffix('.').unwrap_or(text)
        )),
        Err(_) => arena.format(format_args!(
            "validation error: variables substitution error in rule {} execution error: {cause}",
            context.rule.name
        )),
    })
}
