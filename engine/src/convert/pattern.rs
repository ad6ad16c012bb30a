//! Patterns and their anchors. The order of the checks is that of `classic::pattern::matcher`.

use super::expr::{Expr, FALSE, Operator, TRUE, Var, all, and, binary, exists, not, or};
use super::scope::Scope;
use super::term::Case;
use super::types::Class;
use super::{Unsupported, leaf, strings};
use crate::classic::pattern::{Anchor, Field, Pattern};

/// What a pattern makes of a value: it passes, it fails, or an anchor leaves it out.
#[derive(Clone)]
pub(super) struct Fit {
    /// Whether it does not fail.
    pub(super) is_accepted: Expr,
    /// Whether it is left out, given that it does not fail.
    pub(super) is_skipped: Expr,
    /// Whether an unmet condition leaves it out, which also leaves out the map that holds it.
    is_unmet: Expr,
    /// Whether all of the pattern's variables have values.
    pub(super) is_ok: Expr,
}

impl Fit {
    fn of(is_accepted: Expr) -> Self {
        Fit {
            is_accepted,
            is_skipped: FALSE,
            is_unmet: FALSE,
            is_ok: TRUE,
        }
    }

    pub(super) fn passes(&self) -> Expr {
        and([self.is_accepted.clone(), not(self.is_skipped.clone())])
    }

    /// This where `is_present` holds, and otherwise a plain pass or failure.
    fn if_present(self, is_present: &Expr, accepts_absent: bool) -> Self {
        let is_accepted = if accepts_absent {
            or([not(is_present.clone()), self.is_accepted])
        } else {
            and([is_present.clone(), self.is_accepted])
        };
        Fit {
            is_accepted,
            is_skipped: and([is_present.clone(), self.is_skipped]),
            is_unmet: and([is_present.clone(), self.is_unmet]),
            is_ok: self.is_ok,
        }
    }
}

/// Matches `subject`, which is null unless its case holds.
pub(super) fn check(
    pattern: &Pattern,
    subject: &Case,
    scope: &Scope<'_>,
) -> Result<Fit, Unsupported> {
    let present = Case {
        when: TRUE,
        ..subject.clone()
    };
    let fit = match (pattern, subject.of.class) {
        (Pattern::Leaf(scalar), _) => {
            let test = leaf::check(scalar, subject, scope)?;
            return Ok(Fit {
                is_ok: test.is_ok,
                ..Fit::of(test.holds)
            });
        }
        (Pattern::Map(fields), Class::Map | Class::Any) => map(fields, &present, scope)?,
        (Pattern::List(items), Class::List | Class::Any) => list(items, &present, scope)?,
        _ => Fit::of(FALSE),
    };
    Unsupported::if_too_large(&fit.is_accepted)?;
    Unsupported::if_too_large(&fit.is_skipped)?;
    Ok(fit.if_present(&subject.when, false))
}

fn map(fields: &[Field], subject: &Case, scope: &Scope<'_>) -> Result<Fit, Unsupported> {
    let mut guards = Vec::new();
    let mut plain = Vec::new();
    for field in fields {
        let fit = entry(field, subject, scope)?;
        if field.is_guard() {
            guards.push(fit)
        } else {
            plain.push(fit)
        }
    }
    let is_ok = and(guards.iter().chain(&plain).map(|fit| fit.is_ok.clone()));
    // The first plain field that fails or is left out decides.
    let rest = plain
        .into_iter()
        .rev()
        .fold(Fit::of(TRUE), |rest, fit| Fit {
            is_accepted: and([
                fit.is_accepted,
                or([fit.is_skipped.clone(), rest.is_accepted]),
            ]),
            is_unmet: or([
                fit.is_unmet,
                and([not(fit.is_skipped.clone()), rest.is_unmet]),
            ]),
            is_skipped: or([fit.is_skipped, rest.is_skipped]),
            is_ok: TRUE,
        });
    let all_skipped = if guards.is_empty() {
        FALSE
    } else {
        and(guards.iter().map(|fit| fit.is_skipped.clone()))
    };
    let some_unmet = or(guards.iter().map(|fit| fit.is_unmet.clone()));
    // Where each guard that is left out is unmet, the test of `is_unmet` below already covers this.
    let all_skipped = if guards.iter().any(|fit| fit.is_skipped == fit.is_unmet) {
        FALSE
    } else {
        all_skipped
    };
    let is_left_out = or([some_unmet, all_skipped.clone()]);
    let after_guards = or([all_skipped, rest.is_accepted]);
    let is_accepted = guards.into_iter().rev().fold(after_guards, |rest, fit| {
        and([fit.is_accepted, or([fit.is_unmet, rest])])
    });
    Ok(Fit {
        is_accepted,
        is_unmet: and([not(is_left_out.clone()), rest.is_unmet]),
        is_skipped: or([is_left_out, rest.is_skipped]),
        is_ok,
    })
}

fn entry(field: &Field, parent: &Case, scope: &Scope<'_>) -> Result<Fit, Unsupported> {
    if field.key_is_wildcard && !field.key.contains("{{") {
        let key = Var::new("key");
        let is_meant = strings::fits(key.read(), &field.key);
        let value = Case::new(parent.value.clone().at(key.read()), parent.of.item());
        let each = anchored_value(field, &value, scope)?;
        let is_accepted = all(
            parent.value.clone(),
            &key,
            or([not(is_meant.clone()), each.is_accepted]),
        );
        let is_present = exists(parent.value.clone(), &key, is_meant);
        return Ok(apply_anchor(
            field,
            Fit {
                is_accepted,
                ..each
            },
            &is_present,
        ));
    }
    let mut is_ok = TRUE;
    let found = if field.key.contains("{{") {
        let key = scope.text(&field.key)?.required();
        is_ok = key.is_ok.clone();
        parent.entry(key.single().as_text())
    } else {
        parent.field(&field.key)
    };
    let fit = if field.anchor.is_none() && !is_star(field) {
        check(&field.pattern, &found, scope)?
    } else {
        let present = Case {
            when: TRUE,
            ..found.clone()
        };
        apply_anchor(field, anchored_value(field, &present, scope)?, &found.when)
    };
    Ok(Fit {
        is_ok: and([is_ok, fit.is_ok.clone()]),
        ..fit
    })
}

/// Whether a plain field asks only to be there, with a value of any type.
fn is_star(field: &Field) -> bool {
    field.anchor.is_none()
        && matches!(&field.pattern, Pattern::Leaf(scalar) if scalar.text() == "*")
}

/// Matches the value of a field that is present.
fn anchored_value(field: &Field, value: &Case, scope: &Scope<'_>) -> Result<Fit, Unsupported> {
    match (field.anchor, &field.pattern) {
        _ if is_star(field) => Ok(Fit::of(TRUE)),
        (Some(Anchor::Negation), _) => Ok(Fit::of(FALSE)),
        (Some(Anchor::Existence), Pattern::List(wanted)) => {
            let mut result = Fit::of(TRUE);
            for pattern in wanted {
                let item = value.value.item_variable();
                let fit = check(pattern, &Case::new(item.read(), value.of.item()), scope)?;
                let is_map = Expr::Bool(matches!(pattern, Pattern::Map(_)));
                result.is_accepted = and([
                    result.is_accepted,
                    is_map,
                    exists(value.value.clone(), &item, fit.passes()),
                ]);
                result.is_ok = and([result.is_ok, fit.is_ok]);
            }
            Ok(result)
        }
        (Some(Anchor::Existence), _) => Ok(Fit::of(FALSE)),
        (_, pattern) => check(pattern, value, scope),
    }
}

/// What a field comes to, given what its value does if it `is_present`.
fn apply_anchor(field: &Field, inner: Fit, is_present: &Expr) -> Fit {
    let is_unmet = match field.anchor {
        Some(Anchor::Condition) => not(and([is_present.clone(), inner.passes()])),
        Some(Anchor::Global) => and([is_present.clone(), not(inner.passes())]),
        Some(_) => return inner.if_present(is_present, true),
        None => {
            let accepts_null = matches!(&field.pattern, Pattern::Leaf(scalar) if scalar.matches(crate::Value::Null));
            return inner.if_present(is_present, accepts_null);
        }
    };
    Fit {
        is_accepted: TRUE,
        is_skipped: is_unmet.clone(),
        is_unmet,
        is_ok: inner.is_ok,
    }
}

fn list(patterns: &[Pattern], subject: &Case, scope: &Scope<'_>) -> Result<Fit, Unsupported> {
    match patterns.first() {
        None => Ok(Fit::of(FALSE)),
        Some(Pattern::List(_)) => Err(Unsupported::new(
            "a pattern has a list of lists",
            "write this check in CEL",
        )),
        // Kyverno looks only at the first item of a pattern's list.
        Some(each) => {
            let item = subject.value.item_variable();
            let fit = check(each, &Case::new(item.read(), subject.of.item()), scope)?;
            let has_items = binary(
                Operator::Greater,
                subject.value.clone().size(),
                Expr::Int(0),
            );
            let is_skipped = match fit.is_skipped {
                FALSE => FALSE,
                is_skipped => and([has_items, all(subject.value.clone(), &item, is_skipped)]),
            };
            let is_accepted = all(subject.value.clone(), &item, fit.is_accepted);
            Ok(Fit {
                is_accepted,
                is_skipped,
                is_unmet: FALSE,
                is_ok: fit.is_ok,
            })
        }
    }
}
