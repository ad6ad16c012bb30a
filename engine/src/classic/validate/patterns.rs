//! `pattern` and `anyPattern`, and the messages of their results.

use std::fmt::Display;

use super::CheckContext;
use crate::classic::pattern::{Miss, Pattern, check_metadata, resolve_references};
use crate::classic::problem::{Attempt, catch};
use crate::classic::template::Template;
use crate::policy::{Node, Parsed};
use crate::{Arena, Outcome, Value, Verdict, Violation};

pub(super) struct Patterns {
    source: Source,
    is_any: bool,
}

enum Source {
    Compiled(Vec<Pattern>),
    /// It has variables, and so is compiled for each object.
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
        site: CheckContext<'a>,
    ) -> Attempt<'a, Option<Verdict<'a>>> {
        let (scope, arena) = (site.scope, site.scope.arena());
        let patterns = match &self.source {
            Source::Compiled(patterns) => patterns,
            Source::Template(template) => {
                let source = template
                    .render(scope)
                    .map_err(|problem| problem.during(arena, "variable substitution failed"))?;
                arena
                    .keep(compile(source, self.is_any))
                    .map_or(&[][..], Vec::as_slice)
            }
        };
        let object = match site.element {
            Some(element) => element,
            None if scope.is_delete() => return Ok(None),
            None => scope.object(),
        };
        match patterns {
            [pattern] if !self.is_any => one(pattern, object, site),
            _ => any(patterns, object, site),
        }
        .map(Some)
    }
}

fn one<'a>(
    pattern: &'a Pattern,
    object: Value<'a>,
    site: CheckContext<'a>,
) -> Attempt<'a, Verdict<'a>> {
    let (rule, arena) = (site.rule, site.scope.arena());
    let name = &rule.name;
    Ok(match pattern.check(arena, object) {
        Ok(()) => Verdict::new(rule, Outcome::Pass, &site.wording.passed),
        Err(Miss { mismatch, .. }) if mismatch.is_skip() => Verdict::new(
            rule,
            Outcome::Skip,
            arena.format(format_args!("{mismatch}")),
        ),
        Err(Miss { mismatch, path: "" }) => Verdict::new(
            rule,
            Outcome::Error,
            explain(
                site,
                format_args!("rule {name} execution error: {mismatch}"),
                mismatch,
            )?,
        ),
        Err(Miss { mismatch, path }) => {
            let message = explain(
                site,
                format_args!("rule {name} failed at path {path}"),
                mismatch,
            )?;
            Verdict {
                path,
                violations: violations(&[pattern], object, site),
                ..Verdict::new(rule, Outcome::Fail, message)
            }
        }
    })
}

fn any<'a>(
    patterns: &'a [Pattern],
    object: Value<'a>,
    site: CheckContext<'a>,
) -> Attempt<'a, Verdict<'a>> {
    let (rule, arena) = (site.rule, site.scope.arena());
    let name = &rule.name;
    let mut misses = arena.vec();
    for (at, pattern) in patterns.iter().enumerate() {
        match pattern.check(arena, object) {
            Ok(()) => {
                let message = arena.format(format_args!(
                    "validation rule '{name}' anyPattern[{at}] passed."
                ));
                return Ok(Verdict::new(rule, Outcome::Pass, message));
            }
            Err(miss) => misses.push((at, miss)),
        }
    }
    if misses.is_empty() {
        return Ok(Verdict::new(
            rule,
            Outcome::Pass,
            site.wording.message.source(),
        ));
    }
    let all_skipped = misses.iter().all(|(_, miss)| miss.mismatch.is_skip());
    misses.retain(|(_, miss)| all_skipped || !miss.mismatch.is_skip());
    let reasons = std::fmt::from_fn(|out| {
        misses
            .iter()
            .enumerate()
            .try_for_each(|(position, (at, Miss { mismatch, path }))| {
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
            })
    });
    if all_skipped {
        return Ok(Verdict::new(
            rule,
            Outcome::Skip,
            arena.format(format_args!("{reasons}")),
        ));
    }
    let failed = arena.collect(misses.iter().map(|(at, _)| &patterns[*at]));
    Ok(Verdict {
        path: misses.first().map_or("", |(_, miss)| miss.path),
        violations: violations(failed, object, site),
        ..Verdict::new(rule, Outcome::Fail, explain(site, &reasons, &reasons)?)
    })
}

/// The offences against whichever of the alternatives the object comes closest to.
fn violations<'a>(
    alternatives: &[&'a Pattern],
    object: Value<'a>,
    site: CheckContext<'a>,
) -> &'a [Violation<'a>] {
    if !site.scope.request().all_violations {
        return &[];
    }
    let each = alternatives
        .iter()
        .map(|pattern| pattern.violations(site.scope.arena(), object));
    each.min_by_key(|violations| violations.len())
        .unwrap_or_default()
}

/// The rule's message followed by `ending`, or by `cause` when the message has a variable without a value.
fn explain<'a>(
    site: CheckContext<'a>,
    ending: impl Display,
    cause: impl Display,
) -> Attempt<'a, &'a str> {
    let (arena, message) = (site.scope.arena(), &site.wording.message);
    Ok(match catch(message.render_str(site.scope))? {
        Ok(_) if message.source().is_empty() => {
            arena.format(format_args!("validation error: {ending}"))
        }
        Ok(text) => arena.format(format_args!(
            "validation error: {}. {ending}",
            text.strip_suffix('.').unwrap_or(text)
        )),
        Err(_) => arena.format(format_args!(
            "validation error: variables substitution error in rule {} execution error: {cause}",
            site.rule.name
        )),
    })
}
