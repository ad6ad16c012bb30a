//! JMESPath's functions. One that is not here is refused by name.

use super::operators::are_equal;
use super::scalars::{of_numbers, of_text};
use super::{Query, projection};
use crate::convert::expr::{
    self, Expr, FALSE, Loop, LoopKind, Operator, TRUE, Var, and, binary, call, choose, equal, not,
    text,
};
use crate::convert::strings::is_number;
use crate::convert::term::{Case, Term};
use crate::convert::types::{Class, Type};
use crate::convert::{Unsupported, time_span};
use crate::jmespath::node::{Callee, Node};

impl Query<'_> {
    pub(super) fn call(
        &self,
        callee: &Callee,
        arguments: &[Node],
        focus: Option<&Term>,
    ) -> Result<Term, Unsupported> {
        let function = match callee {
            Callee::Known(function) => function.name(),
            Callee::Unknown(name) => name,
        };
        if let ("map", [Node::Reference(each), list]) = (function, arguments) {
            return self
                .node(list, focus)?
                .required()
                .then(|list| self.map_items(each, list));
        }
        if arguments
            .iter()
            .any(|argument| matches!(argument, Node::Reference(_)))
        {
            return Err(not_converted(function));
        }
        let terms = arguments.iter().map(|argument| self.node(argument, focus));
        let terms = terms.collect::<Result<Vec<_>, _>>()?;
        if let Some(result) = of_any_value(function, &terms)? {
            return Ok(result.requiring(and(terms.into_iter().map(|term| term.is_ok))));
        }
        // For every other function, null is an error.
        let mut terms = terms.into_iter().map(Term::required);
        let first = terms
            .next()
            .unwrap_or_else(|| Term::new(Expr::Null, Class::Any));
        let others: Vec<_> = terms.collect();
        let rest: Vec<_> = others.iter().map(Term::single).collect();
        let result = first.then(|first| {
            let found = of_collection(function, first, &rest)
                .or_else(|| of_text(function, first, &rest))
                .or_else(|| of_numbers(function, first, &rest));
            found.map_or_else(|| self.of_kyverno(function, first, &rest), Ok)
        })?;
        Ok(result.requiring(and(others.into_iter().map(|term| term.is_ok))))
    }

    /// The functions whose counterparts only Kyverno has.
    fn of_kyverno(&self, function: &str, first: &Case, rest: &[Case]) -> Result<Term, Unsupported> {
        let time = |case: &Case| call("timestamp", [case.value.clone()]);
        let now = || call("time.now", []);
        let as_text = |duration| Term::new(time_span::wrap(duration), Type::name());
        let value = first.value.clone();
        let result = match (function, rest) {
            ("parse_json", []) => Term::new(call("json.unmarshal", [value]), Class::Any),
            ("parse_yaml", []) => Term::new(call("yaml.parse", [value]), Class::Any),
            ("base64_decode", []) => Term::new(
                call("string", [call("base64.decode", [value])]),
                Class::Text,
            ),
            ("base64_encode", []) => Term::new(
                call("base64.encode", [call("bytes", [value])]),
                Type::name(),
            ),
            ("md5" | "sha1" | "sha256", []) => Term::new(call(function, [value]), Type::name()),
            ("time_before", [other]) => Term::new(
                binary(Operator::Less, time(first), time(other)),
                Class::Bool,
            ),
            ("time_after", [other]) => Term::new(
                binary(Operator::Greater, time(first), time(other)),
                Class::Bool,
            ),
            ("time_diff", [end]) => as_text(binary(Operator::Subtract, time(end), time(first))),
            ("time_since", [start, end]) if value == text("") => {
                let end = if end.value == text("") {
                    now()
                } else {
                    time(end)
                };
                as_text(binary(Operator::Subtract, end, time(start)))
            }
            ("regex_replace_all" | "regex_replace_all_literal", [subject, replacement]) => {
                if !self.scope.compat().cel_can_replace_by_regex() {
                    return Err(Unsupported::new(
                        format!(
                            "`{function}` needs CEL's `regex.replace`, which Kyverno has from 1.19"
                        ),
                        "upgrade, and convert with `--compat 1.19`",
                    ));
                }
                let template = replacement
                    .value
                    .as_text()
                    .and_then(|written| replacement_for(written, function == "regex_replace_all"));
                let template = template.ok_or_else(|| not_converted(function))?;
                Term::new(
                    call("regex.replace", [subject.as_text(), value, text(template)]),
                    Class::Text,
                )
            }
            _ => return Err(not_converted(function)),
        };
        self.scope.needs_kyverno(&format!("`{function}`"))?;
        Ok(result)
    }
}

fn not_converted(function: &str) -> Unsupported {
    Unsupported::new(
        format!("the function `{function}` has no exact counterpart in CEL for these arguments"),
        "write this expression in CEL",
    )
}

/// Go's replacement text in CEL's form, where `$1` and `${1}` are `\1`. `None` for a named group.
fn replacement_for(written: &str, expands_groups: bool) -> Option<String> {
    let escaped = written.replace('\\', "\\\\");
    if !expands_groups {
        return Some(escaped);
    }
    let mut parts = escaped.split('$');
    let mut result = parts.next()?.to_owned();
    for part in parts {
        let (group, rest) = match part.strip_prefix('{') {
            Some(inner) => inner.split_once('}')?,
            None => part.split_at(
                part.find(|c: char| !c.is_alphanumeric() && c != '_')
                    .unwrap_or(part.len()),
            ),
        };
        let digit = group.parse::<u8>().ok().filter(|_| group.len() == 1)?;
        result += &format!("\\{digit}{rest}");
    }
    Some(result)
}

/// The functions that take null too.
fn of_any_value(function: &str, terms: &[Term]) -> Result<Option<Term>, Unsupported> {
    Ok(Some(match (function, terms) {
        ("not_null", _) => terms.iter().cloned().fold(Term::NULL, Term::or),
        ("to_string", [only]) => only.spliced()?,
        ("to_array", [only]) => only
            .then(|case| Ok(case.as_list().into()))?
            .or(Term::list(vec![Term::NULL])),
        ("to_number", [only]) => only.then(|case| Ok(to_number(case)))?,
        ("type", [only]) => only
            .then(|case| Ok(Term::new(type_name(case), Type::name())))?
            .or(Term::new(text("null"), Type::name())),
        ("contains", [whole, part]) => whole
            .clone()
            .required()
            .then(|whole| Ok(contains(whole, part)))?,
        _ => return Ok(None),
    }))
}

fn to_number(case: &Case) -> Term {
    match (
        case.of.class,
        case.value.as_text().and_then(crate::go::fmt::parse_float),
    ) {
        (_, Some(known)) => Term::new(Expr::Float(known), Class::Number),
        (Class::Number, _) => case.clone().into(),
        (Class::Bool | Class::List | Class::Map, _) => Term::NULL,
        _ => Case {
            when: is_number(case.as_text()),
            value: call("double", [case.value.clone()]),
            of: Class::Number.into(),
        }
        .into(),
    }
}

fn type_name(case: &Case) -> Expr {
    text(match case.of.class {
        Class::Bool => "boolean",
        Class::Number => "number",
        Class::Text | Class::Quantity => "string",
        Class::List => "array",
        Class::Any | Class::IntOrString => {
            let names = [
                ("bool", "boolean"),
                ("string", "string"),
                ("list", "array"),
                ("map", "object"),
            ];
            return names.into_iter().rev().fold(
                text("number"),
                |otherwise, (in_cel, in_jmespath)| {
                    choose(
                        equal(call("type", [case.value.clone()]), expr::name(in_cel)),
                        text(in_jmespath),
                        otherwise,
                    )
                },
            );
        }
        _ => "object",
    })
}

fn contains(whole: &Case, part: &Term) -> Term {
    let in_text = || {
        part.test(|part| match part.of.class {
            Class::Text | Class::Any => {
                whole.value.clone().method("contains", [part.value.clone()])
            }
            _ => FALSE,
        })
    };
    let in_list = || {
        let item = whole.value.item_variable();
        expr::exists(
            whole.value.clone(),
            &item,
            are_equal(&Term::new(item.read(), whole.of.item()), part),
        )
    };
    let holds = match whole.of.class {
        Class::Text | Class::Quantity | Class::IntOrString => in_text(),
        // Kyverno never finds a list or a map in a list.
        Class::List if matches!(part.single().of.class, Class::List | Class::Map) => FALSE,
        Class::List => in_list(),
        Class::Any => choose(
            equal(call("type", [whole.value.clone()]), expr::name("string")),
            in_text(),
            in_list(),
        ),
        _ => return Term::ERROR,
    };
    Term::new(holds, Class::Bool)
}

/// The entries of both maps. Where both have a key, that of `second` counts.
fn merged(first: Expr, second: Expr) -> Term {
    let second = call("dyn", [second]);
    let key = Var::new("key");
    let is_in_second = expr::is_in(key.read(), second.clone());
    let only_first = expr::filter(first.clone(), &key, not(is_in_second.clone()));
    let keys = expr::add(only_first, expr::keys(second.clone()));
    let value = choose(is_in_second, second.at(key.read()), first.at(key.read()));
    let entry = Expr::Map(vec![(key.read(), value)]);
    let entries = Loop::new(LoopKind::MapEntries, keys, &key, TRUE, entry);
    Term::new(entries.indexed(&Var::new("index")), Class::Map)
}

/// The functions on lists and maps.
fn of_collection(function: &str, first: &Case, rest: &[Case]) -> Option<Term> {
    let value = first.value.clone();
    let is_a = |class| first.of.class == class || first.of.class == Class::Any;
    let items = || Type::list_of(first.of.item());
    Some(match (function, rest) {
        ("length", []) if first.of.class == Class::ImageList => {
            Term::new(value.size(), Class::Number)
        }
        _ if matches!(
            first.of.class,
            Class::Images | Class::ImageList | Class::Image
        ) =>
        {
            return None;
        }
        ("length", []) if matches!(first.of.class, Class::Bool | Class::Number) => Term::ERROR,
        ("length", []) => Term::new(value.size(), Class::Number),
        ("keys" | "values" | "label_match" | "merge", _) if !is_a(Class::Map) => Term::ERROR,
        ("keys", []) => Term::new(expr::keys(value), Type::list_of(Type::name())),
        ("values", []) => projection::values(first).into(),
        ("label_match", [labels]) => {
            let key = Var::new("key");
            let found = labels.entry(key.read());
            let is_same = and([found.when, equal(found.value, value.clone().at(key.read()))]);
            Term::new(expr::all(value, &key, is_same), Class::Bool)
        }
        ("items", [key_name, value_name]) if first.of.class == Class::Map => {
            let key = Var::new("key");
            let entry = vec![
                (key_name.value.clone(), key.read()),
                (value_name.value.clone(), value.clone().at(key.read())),
            ];
            let fields = vec![
                (key_name.value.as_text()?.to_owned(), Type::name()),
                (value_name.value.as_text()?.to_owned(), first.of.item()),
            ];
            let sorted = expr::keys(value).method("sort", []);
            Term::new(
                expr::map(sorted, &key, TRUE, Expr::Map(entry)),
                Type::list_of(Type::record(fields)),
            )
        }
        ("merge", [other]) if other.of.class == Class::Map => merged(value, other.value.clone()),
        ("lookup", [key]) => first.entry(key.value.clone()).into(),
        ("sort", []) if is_a(Class::List) => Term::new(value.method("sort", []), items()),
        ("reverse", []) if first.of.class == Class::List => {
            Term::new(value.method("reverse", []), items())
        }
        ("join", [list]) => Term::new(
            list.value.clone().method("join", [value]),
            first.of.either(&list.of.item()),
        ),
        ("max" | "min", [])
            if first.of.class == Class::List && first.of.item().class == Class::Number =>
        {
            let item = value.item_variable();
            let numbers = expr::map(value.clone(), &item, TRUE, call("double", [item.read()]));
            let when = binary(Operator::Greater, value.size(), Expr::Int(0));
            let is_ok = first
                .of
                .parts
                .iter()
                .flat_map(|parts| parts.iter())
                .map(Term::is_present);
            Term::from(Case {
                when,
                value: numbers.method(function, []),
                of: Class::Number.into(),
            })
            .requiring(and(is_ok))
        }
        ("sum", [])
            if is_a(Class::List) && matches!(first.of.item().class, Class::Number | Class::Any) =>
        {
            let item = value.item_variable();
            let numbers = expr::map(value.clone(), &item, TRUE, call("double", [item.read()]));
            Term::new(numbers.method("sum", []), Class::Number).requiring(binary(
                Operator::Greater,
                value.size(),
                Expr::Int(0),
            ))
        }
        _ => return None,
    })
}
