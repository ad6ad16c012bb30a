//! The checks of a validate rule: patterns, `deny`, and loops over either.

use super::expr::{self, Expr, Loop, LoopKind, TRUE, and, not, or};
use super::scope::{Element, Scope};
use super::term::{Case, Test};
use super::types::Class;
use super::{authored, condition, pattern, pod_security, query};
use crate::classic::loops_of;
use crate::classic::pattern::{Pattern, resolve_references};
use crate::policy::{Node, Parsed};
use crate::{Arena, Value};

/// One entry of a policy's `validations`.
#[derive(Clone)]
pub(super) struct Validation {
    pub(super) expression: Expr,
    /// A constant string, or an expression that gives one.
    pub(super) message: Expr,
    /// The message where the expression for it fails, and the `reason`, as an author gave them.
    pub(super) other_fields: Vec<(&'static str, String)>,
}

impl Validation {
    pub(super) fn new(expression: Expr, message: Expr) -> Self {
        Validation {
            expression,
            message,
            other_fields: Vec::new(),
        }
    }
}

pub(super) fn convert(rule: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Validation>> {
    let validate = rule.field("validate");
    if let Some(check) = validate.optional("podSecurity") {
        return pod_security::convert(&check, scope);
    }
    if !validate.field("cel").value().entries().is_empty() {
        return authored::validations(rule, scope);
    }
    let written = validate.field("message").str()?.trim();
    let default = format!(
        "validation error: rule {} failed",
        rule.field("name").str()?
    );
    let written = if written.is_empty() {
        &default
    } else {
        written
    };
    let loops = loops_of(&validate)?;
    if loops.is_empty() {
        return single(&validate, written, scope);
    }
    // Loops with one message become one validation, in which their lists can be joined.
    let mut validations: Vec<Validation> = Vec::new();
    for each in &loops {
        let next = top_loop(each, written, scope)?;
        match validations.last_mut() {
            Some(last) if last.message == next.message => {
                last.expression = and([last.expression.clone(), next.expression]);
            }
            _ => validations.push(next),
        }
    }
    Ok(validations)
}

/// A check outside any loop. The conditions of a `deny` that have their own messages keep them.
fn single(validate: &Node<'_>, written: &str, scope: &Scope<'_>) -> Parsed<Vec<Validation>> {
    let conditions = validate.field("deny").field("conditions");
    let any = conditions
        .optional("any")
        .map(|any| any.items())
        .transpose()?
        .unwrap_or_default();
    if conditions.optional("all").is_none()
        && any.iter().any(|item| item.optional("message").is_some())
    {
        let each = |item: &Node<'_>| {
            let words = with_reasons(written, &[item.value()]);
            Ok(Validation::new(
                not(condition::condition(item, scope)?.holds),
                message(&words, scope),
            ))
        };
        return any.iter().map(each).collect();
    }
    let accepted = check(validate, &scope.root(), scope)?;
    Ok(vec![Validation::new(
        accepted.holds,
        message(&with_deny_reasons(written, validate), scope),
    )])
}

/// The rule's message, followed by those of the conditions that all hold when it denies.
fn with_deny_reasons(written: &str, check: &Node<'_>) -> String {
    let conditions = check.value().at(&["deny", "conditions"]);
    let only_one = Some(conditions.at(&["any"]).items())
        .filter(|any| any.len() == 1)
        .unwrap_or_default();
    with_reasons(
        written,
        &[
            only_one,
            conditions.items(),
            conditions.at(&["all"]).items(),
        ]
        .concat(),
    )
}

fn with_reasons(written: &str, conditions: &[Value<'_>]) -> String {
    let reasons = conditions
        .iter()
        .map(|condition| condition.str_at(&["message"]))
        .filter(|reason| !reason.is_empty());
    [written]
        .into_iter()
        .chain(reasons)
        .collect::<Vec<_>>()
        .join("; ")
}

/// A message with its variables. One that cannot be converted stays as text, since it decides nothing.
fn message(written: &str, scope: &Scope<'_>) -> Expr {
    let mut lenient = scope.clone();
    lenient.is_for_message = true;
    match lenient.text(written).and_then(|term| term.spliced()) {
        Ok(term) => term.single().value,
        Err(error) => {
            scope.notice(format!(
                "the message keeps its variables as text, because {}",
                error.reason
            ));
            expr::text(written)
        }
    }
}

/// A loop of the rule itself. Its message is that of the first element that fails.
fn top_loop(node: &Node<'_>, written: &str, scope: &Scope<'_>) -> Parsed<Validation> {
    let (inner, element, accepted) = for_one_element(node, &scope.object(), scope)?;
    let mut words = message(&with_deny_reasons(written, node), &inner);
    if words.has_free_variable() {
        words = over(&element, LoopKind::Map, not(accepted.holds.clone()), words).at(Expr::Int(0));
    }
    Ok(Validation::new(
        over(&element, LoopKind::All, TRUE, accepted.holds),
        words,
    ))
}

/// A macro over a loop's list, with the index as a second variable if the body reads it.
pub(super) fn over(element: &Element, kind: LoopKind, keep: Expr, body: Expr) -> Expr {
    let list = element.list.value.clone();
    let index = element.index.read();
    match kind {
        _ if keep.contains(&index) || body.contains(&index) => {
            Loop::new(kind, list, &element.item, keep, body).indexed(&element.index)
        }
        LoopKind::All => expr::all(list, &element.item, body),
        LoopKind::Exists => expr::exists(list, &element.item, body),
        _ => expr::map(list, &element.item, keep, body),
    }
}

/// Enters one item of a `foreach`. Returns the scope inside it, and whether an element is selected.
pub(super) fn enter<'r>(node: &Node<'_>, scope: &Scope<'r>) -> Parsed<(Scope<'r>, Element, Test)> {
    let list = scope.search(&node.field("list"), None)?;
    let has_list = list.is_ok.clone();
    let (inner, element) = scope.enter_loop(query::elements(list), has_list);
    let inner = inner.with_context(&node.field("context"))?;
    let selected = condition::block(&node.field("preconditions"), &inner)?;
    Ok((inner, element, selected))
}

/// Whether one element of a loop is accepted. `outer` is what patterns describe outside the loop.
fn for_one_element<'r>(
    node: &Node<'_>,
    outer: &Case,
    scope: &Scope<'r>,
) -> Parsed<(Scope<'r>, Element, Test)> {
    let (inner, element, selected) = enter(node, scope)?;
    let is_map = matches!(element.value().of.class, Class::Map | Class::Any);
    let subject = if node.field("elementScope").bool()?.unwrap_or(is_map) {
        element.value()
    } else {
        outer.clone()
    };
    let accepted = check(node, &subject, &inner)?;
    let is_passed_over = or([not(selected.is_ok.clone()), not(selected.holds.clone())]);
    if scope.compat().foreach_reports_errors_of_every_element() {
        let is_ok = or([is_passed_over.clone(), accepted.is_ok]);
        return Ok((
            inner,
            element,
            Test {
                holds: or([is_passed_over, accepted.holds]),
                is_ok,
            },
        ));
    }
    if and([
        selected.is_ok,
        or([not(selected.holds), accepted.is_ok.clone()]),
    ])
    .reduced()
        != TRUE
    {
        scope.notice(
            "an element that lacks a field which the loop reads is passed over; Kyverno 1.17 does \
             that too, but reports an error if it is the last element",
        );
    }
    let holds = or([is_passed_over, not(accepted.is_ok), accepted.holds]);
    Ok((inner, element, Test { holds, is_ok: TRUE }))
}

/// Whether the pattern, `deny` or loops in `node` accept `subject`.
fn check(node: &Node<'_>, subject: &Case, scope: &Scope<'_>) -> Parsed<Test> {
    if let Some(deny) = node.optional("deny") {
        let denied = condition::block(&deny.field("conditions"), scope)?;
        return Ok(Test {
            holds: not(denied.holds),
            is_ok: denied.is_ok,
        });
    }
    let arena = Arena::new();
    let fit = |written: &Node<'_>| {
        pattern::check(&Pattern::new(written.value()), subject, scope)
            .map_err(|error| error.at(written))
    };
    if let Some(written) = node.optional("pattern") {
        let fit = fit(&resolve_references(&arena, &written)?)?;
        return Ok(Test {
            holds: fit.is_accepted,
            is_ok: fit.is_ok,
        });
    }
    if let Some(written) = node.optional("anyPattern") {
        let fits = resolve_references(&arena, &written)?.each(fit)?;
        let all_skipped = and(fits
            .iter()
            .flat_map(|fit| [fit.is_accepted.clone(), fit.is_skipped.clone()]));
        let holds = or(fits.iter().map(pattern::Fit::passes).chain([all_skipped]));
        return Ok(Test {
            holds,
            is_ok: and(fits.into_iter().map(|fit| fit.is_ok)),
        });
    }
    let mut tests = Vec::new();
    for each in loops_of(node)? {
        let (_, element, accepted) = for_one_element(&each, subject, scope)?;
        let for_all = |body| over(&element, LoopKind::All, TRUE, body);
        tests.push(Test {
            holds: for_all(accepted.holds),
            is_ok: for_all(accepted.is_ok),
        });
    }
    Ok(condition::in_turn(tests, true))
}
