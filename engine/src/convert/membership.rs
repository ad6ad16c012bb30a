//! The `In` family of operators, which compare text with wildcards on either side.

use super::expr::{
    Expr, FALSE, TRUE, Var, all, and, call, choose, equal, exists, is_in, name, not, or, text,
};
use super::strings::fits_value;
use super::term::{Case, Term};
use super::types::{Class, Type};
use super::{Unsupported, leaf};
use crate::classic::condition::membership::{Quantifier, listed};
use crate::classic::pattern::Leaf;
use crate::{Arena, Value};

/// Text that is JSON, but no list. Kyverno finds nothing in it, and nothing missing from it.
const JSON_SCALAR: &str = r"^(true|false|-?\d+(\.\d+)?)$";

/// Whether any or all of the keys are among the values (`wanted`), or are not.
pub(super) fn holds(
    quantifier: Quantifier,
    wanted: bool,
    key: &Case,
    value: &Case,
) -> Result<Expr, Unsupported> {
    if key.of.class == Class::Map {
        return Ok(FALSE);
    }
    if key.of.class == Class::List || key.may_be_list() {
        return several_keys(quantifier, wanted, &key.as_list(), value);
    }
    let as_one = one_key(quantifier, wanted, key, value)?;
    if !key.is_field_without_schema() {
        return Ok(as_one);
    }
    let is_list = equal(call("type", [key.value.clone()]), name("list"));
    let keys = Case::new(key.value.clone(), Class::List);
    let as_several = several_keys(quantifier, wanted, &keys, value)?;
    Ok(choose(is_list, as_several, as_one))
}

fn several_keys(
    quantifier: Quantifier,
    wanted: bool,
    keys: &Case,
    value: &Case,
) -> Result<Expr, Unsupported> {
    let needs_all = quantifier == Quantifier::All || (quantifier == Quantifier::Unstated && wanted);
    let quantify = |test: &dyn Fn(&Case) -> Result<Expr, Unsupported>| {
        if let Some(parts) = &keys.of.parts {
            let tests = parts.iter().map(|part| test(&printed(part)));
            let tests = tests.collect::<Result<Vec<_>, _>>()?;
            return Ok(if needs_all { and(tests) } else { or(tests) });
        }
        let item = keys.value.item_variable();
        let body = test(&Case::new(item.read(), keys.of.item()))?;
        Ok(if needs_all {
            all(keys.value.clone(), &item, body)
        } else {
            exists(keys.value.clone(), &item, body)
        })
    };
    if let Some(range) = as_range(quantifier, value) {
        // A key that is no amount is not in the range, but neither is it outside.
        let is_outside = quantifier == Quantifier::Any && !wanted;
        let range = if is_outside {
            range.replacen('-', "!-", 1)
        } else {
            range.to_owned()
        };
        return quantify(&|key| Ok(equal_to(in_range(&range, key)?, wanted || is_outside)));
    }
    let values = match value.of.class {
        Class::List | Class::Any => value.clone(),
        Class::Text => values_in_text(quantifier, value),
        Class::Number | Class::Bool if quantifier == Quantifier::Any => value.as_list(),
        _ => return Ok(FALSE),
    };
    let test = quantify(&|key| {
        Ok(equal_to(
            is_among(key, &values, quantifier != Quantifier::Unstated),
            wanted,
        ))
    })?;
    Ok(and([values.when.clone(), test]))
}

fn one_key(
    quantifier: Quantifier,
    wanted: bool,
    key: &Case,
    value: &Case,
) -> Result<Expr, Unsupported> {
    if let Some(range) = as_range(quantifier, value) {
        return Ok(equal_to(in_range(range, key)?, wanted));
    }
    Ok(match value.of.class {
        Class::List => equal_to(is_among(key, value, true), wanted),
        Class::Any => equal_to(is_among(key, &value.as_list(), true), wanted),
        Class::Text => {
            let is_match = fits_value(key.as_text(), value);
            let values = values_in_text(quantifier, value);
            let is_listed = equal_to(is_among(key, &values, false), wanted);
            choose(is_match, Expr::Bool(wanted), and([values.when, is_listed]))
        }
        _ => FALSE,
    })
}

fn equal_to(test: Expr, wanted: bool) -> Expr {
    if wanted { test } else { not(test) }
}

/// An item of a written list. Go prints null as `<nil>`.
fn printed(part: &Term) -> Case {
    part.clone()
        .or(Term::new(text("<nil>"), Type::name()))
        .single()
}

fn as_range(quantifier: Quantifier, value: &Case) -> Option<&str> {
    value
        .value
        .as_text()
        .filter(|text| quantifier != Quantifier::Unstated && Leaf::is_range(text))
}

fn in_range(range: &str, key: &Case) -> Result<Expr, Unsupported> {
    leaf::matches(&Leaf::new(Value::Str(range)), key)
}

/// The values that a string stands for: a JSON list, or else itself. The case does not hold if it
/// stands for none.
fn values_in_text(quantifier: Quantifier, value: &Case) -> Case {
    let arena = Arena::new();
    if let Some(written) = value.value.as_text() {
        let found = listed(&arena, quantifier, written);
        let list = Term::literal(Value::List(found.unwrap_or_default())).single();
        return Case {
            when: Expr::Bool(found.is_some()),
            ..list
        };
    }
    let written = value.value.clone();
    let is_list = if value.of.is_plain {
        FALSE
    } else {
        written.clone().matches(r#"^\s*\[\s*["\]]"#)
    };
    let when = match quantifier {
        Quantifier::Unstated => is_list.clone(),
        _ => not(written.clone().matches(JSON_SCALAR)),
    };
    let list = choose(
        is_list,
        call("json.unmarshal", [written.clone()]),
        Expr::List(vec![written]),
    );
    Case {
        when,
        value: list,
        of: Type::list_of(value.of.clone()),
    }
}

/// Whether `key` is in the list `values`.
fn is_among(key: &Case, values: &Case, has_wildcards: bool) -> Expr {
    let is_like = |other: &Case| {
        let is_pattern = |side: &Case| has_wildcards && !side.of.is_plain;
        match (is_pattern(key), is_pattern(other)) {
            _ if key.of.class == Class::Bool && other.of.class == Class::Bool => {
                equal(key.value.clone(), other.value.clone())
            }
            (false, false) => equal(key.as_text(), other.as_text()),
            (false, true) => fits_value(key.as_text(), other),
            (true, false) => fits_value(other.as_text(), key),
            (true, true) => or([
                fits_value(key.as_text(), other),
                fits_value(other.as_text(), key),
            ]),
        }
    };
    let Some(parts) = &values.of.parts else {
        let item = values.value.item_variable();
        return exists(
            values.value.clone(),
            &item,
            is_like(&Case::new(item.read(), values.of.item())),
        );
    };
    let (names, others): (Vec<_>, Vec<_>) = parts
        .iter()
        .map(printed)
        .partition(|part| part.of.is_plain && part.value.as_text().is_some());
    let names = Expr::List(names.into_iter().map(|part| part.value).collect());
    let among_names = if key.of.is_plain || !has_wildcards {
        is_in(key.as_text(), names)
    } else {
        let listed = Var::new("listed");
        exists(
            names,
            &listed,
            is_like(&Case {
                when: TRUE,
                value: listed.read(),
                of: Type::name(),
            }),
        )
    };
    or([among_names].into_iter().chain(others.iter().map(is_like)))
}
