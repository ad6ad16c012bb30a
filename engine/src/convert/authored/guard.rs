//! Makes an author's expression false where it reads a field that is absent.
//!
//! In `validate.cel` such an error is a failure, and in a ValidatingPolicy it is an error. CEL
//! cannot catch one, so each test gets a guard for the fields that it reads without one.

use crate::convert::expr::{Expr, Operator, Step, TRUE, and, call, has, name, not, or};
use crate::convert::types::{Class, Type};

/// The strings that CEL's `duration` can read.
const ANY_DURATION: &str = r"^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$";

/// What is known at one place in an expression.
#[derive(Clone, Default)]
pub(super) struct Guards {
    /// The globals, the policy's variables and the variables of macros.
    pub(super) known: Vec<Known>,
    /// The chains of fields that are known to be present.
    present: Vec<Expr>,
}

/// Something that can be read by name.
#[derive(Clone)]
pub(super) struct Known {
    pub(super) read: Expr,
    pub(super) of: Type,
    /// Whether reading it is no error.
    pub(super) is_defined: Expr,
}

/// A macro such as `range.all(item, body)`.
#[derive(Clone, Copy)]
struct Macro<'e> {
    range: &'e Expr,
    function: &'e str,
    variables: &'e [Expr],
    bodies: &'e [Expr],
}

fn as_macro(expr: &Expr) -> Option<Macro<'_>> {
    let Expr::Method(range, function, arguments) = expr else {
        return None;
    };
    let count = match (function.as_str(), arguments.len()) {
        ("all" | "exists" | "exists_one" | "existsOne", 3)
        | ("transformList" | "transformMap" | "transformMapEntry", 3..) => 2,
        (
            "all" | "exists" | "exists_one" | "existsOne" | "filter" | "map" | "sortBy" | "optMap"
            | "optFlatMap",
            2..,
        ) => 1,
        _ => return None,
    };
    let (variables, bodies) = arguments.split_at(count);
    Some(Macro {
        range,
        function,
        variables,
        bodies,
    })
}

impl Macro<'_> {
    fn with_body(&self, function: &str, body: Expr) -> Expr {
        Expr::Method(
            self.range.clone().into(),
            function.to_owned(),
            [self.variables, &[body]].concat(),
        )
    }
}

impl Guards {
    /// `test`, changed so that it gives `on_error` where it would be an error.
    pub(super) fn total(&self, test: &Expr, on_error: bool) -> Expr {
        let guarded = |guard: Expr, test: Expr| match guard.without_implied_presence() {
            TRUE => test,
            guard if on_error => or([not(guard), test]),
            guard => and([guard, test]),
        };
        match (test, as_macro(test)) {
            (Expr::Not(inner), _) => Expr::Not(self.total(inner, !on_error).into()),
            (Expr::And(items), _) => Expr::And(self.in_turn(items, true, on_error)),
            (Expr::Or(items), _) => Expr::Or(self.in_turn(items, false, on_error)),
            (Expr::If(condition, then, otherwise), _) => {
                let then = self.after(condition, true).total(then, on_error);
                let otherwise = self.after(condition, false).total(otherwise, on_error);
                guarded(
                    self.is_defined(condition),
                    Expr::If(condition.clone(), then.into(), otherwise.into()),
                )
            }
            (
                _,
                Some(
                    each @ Macro {
                        function: "all" | "exists",
                        bodies: [body],
                        ..
                    },
                ),
            ) => {
                let body = self.inside(&each).total(body, on_error);
                guarded(
                    self.is_defined(each.range),
                    each.with_body(each.function, body),
                )
            }
            _ => guarded(self.is_defined(test), test.clone()),
        }
    }

    fn in_turn(&self, items: &[Expr], goes_on: bool, on_error: bool) -> Vec<Expr> {
        let mut guards = self.clone();
        let mut results = Vec::new();
        for item in items {
            let result = guards.total(item, on_error);
            guards = guards.after(&result, goes_on);
            results.push(result);
        }
        results
    }

    /// What is known once `test` has given `answer`.
    fn after(&self, test: &Expr, answer: bool) -> Guards {
        let mut guards = self.clone();
        match (test, answer) {
            (Expr::Not(inner), _) => return self.after(inner, !answer),
            (Expr::And(items), true) | (Expr::Or(items), false) => {
                return items
                    .iter()
                    .fold(guards, |guards, item| guards.after(item, answer));
            }
            (Expr::Has(path), true) => guards.present.push((**path).clone()),
            (Expr::Binary(Operator::In, key, map), true) => {
                guards.present.push(plain_chain(map).at((**key).clone()))
            }
            (Expr::Method(path, function, _), true) if function == "hasValue" => {
                guards.present.push(plain_chain(path))
            }
            _ => {}
        }
        guards
    }

    /// What is known in the body of a macro.
    fn inside(&self, each: &Macro<'_>) -> Guards {
        let mut guards = self.clone();
        let range = self.type_of(each.range);
        for (at, variable) in each.variables.iter().enumerate() {
            let is_item = at + 1 == each.variables.len() && (at == 1 || range.class != Class::Map);
            let of = if is_item {
                range.item()
            } else {
                Type::default()
            };
            guards.known.push(Known {
                read: variable.clone(),
                of,
                is_defined: TRUE,
            });
        }
        guards.present.extend(
            each.variables
                .first()
                .map(|key| plain_chain(each.range).at(key.clone())),
        );
        guards
    }

    fn find(&self, expr: &Expr) -> Option<&Known> {
        self.known.iter().rev().find(|known| known.read == *expr)
    }

    pub(super) fn type_of(&self, expr: &Expr) -> Type {
        if let Some(known) = self.find(expr) {
            return known.of.clone();
        }
        let under = |base, key: &Expr| match key.as_text() {
            Some(field) => self.type_of(base).field(field).of,
            None => self.type_of(base).item(),
        };
        match expr {
            Expr::Select(base, step) => under(base, &step.key),
            Expr::Optional(base, key) => under(base, key),
            Expr::Method(target, function, _)
                if matches!(function.as_str(), "orValue" | "filter") =>
            {
                self.type_of(target).without_required_fields()
            }
            Expr::Binary(Operator::Add, first, _) | Expr::If(_, first, _) => {
                self.type_of(first).without_required_fields()
            }
            _ => Type::default(),
        }
    }

    /// Whether `expr` reads only fields that are present.
    pub(super) fn is_defined(&self, expr: &Expr) -> Expr {
        if let Some(known) = self.find(expr) {
            return known.is_defined.clone();
        }
        if let Some(each) = as_macro(expr).filter(|each| !matches!(each.function, "all" | "exists"))
        {
            return self.is_macro_defined(&each);
        }
        match expr {
            Expr::Select(base, step) => and([
                self.is_defined(base),
                self.is_defined(&step.key),
                has(self.marked(expr)),
            ]),
            Expr::Has(path) => and(path
                .children()
                .into_iter()
                .map(|part| self.is_defined(part))),
            Expr::If(condition, then, otherwise) => and([
                self.is_defined(condition),
                or([
                    not((**condition).clone()),
                    self.after(condition, true).is_defined(then),
                ]),
                or([
                    (**condition).clone(),
                    self.after(condition, false).is_defined(otherwise),
                ]),
            ]),
            // These can have an answer although a part of them has none.
            _ if matches!(expr, Expr::And(_) | Expr::Or(_)) || as_macro(expr).is_some() => {
                match self.total(expr, false) {
                    unchanged if unchanged == *expr => TRUE,
                    is_true => or([is_true, Expr::Not(self.total(expr, true).into())]),
                }
            }
            Expr::Call(function, arguments)
                if function == "quantity" && self.may_be_any_text(arguments) =>
            {
                and([
                    self.is_defined(&arguments[0]),
                    call("isQuantity", arguments.clone()),
                ])
            }
            Expr::Call(function, arguments) if function == "duration" && arguments.len() == 1 => {
                let written = &arguments[0];
                and([
                    self.is_defined(written),
                    written.clone().matches(ANY_DURATION),
                ])
            }
            _ => and(expr
                .children()
                .into_iter()
                .map(|child| self.is_defined(child))),
        }
    }

    fn may_be_any_text(&self, arguments: &[Expr]) -> bool {
        matches!(arguments, [only] if self.type_of(only).class == Class::Text)
    }

    fn is_macro_defined(&self, each: &Macro<'_>) -> Expr {
        let inside = self.inside(each);
        let body = match each.bodies {
            _ if each.function.starts_with("opt") => TRUE,
            [keep, body] => and([
                inside.is_defined(keep),
                or([not(keep.clone()), inside.after(keep, true).is_defined(body)]),
            ]),
            bodies => and(bodies.iter().map(|body| inside.is_defined(body))),
        };
        let for_all = if body == TRUE {
            TRUE
        } else {
            each.with_body("all", body.without_implied_presence())
        };
        and([self.is_defined(each.range), for_all])
    }

    /// A chain of fields, with each step marked by whether it may be absent here.
    fn marked(&self, path: &Expr) -> Expr {
        let (Expr::Select(base, step), None) = (path, self.find(path)) else {
            return path.clone();
        };
        let is_sure = match &step.key {
            _ if self.present.iter().any(|longer| longer.extends(path))
                || has_optional_step(base) =>
            {
                true
            }
            Expr::Text(field) if base.extends(&name("request")) => {
                **base != name("request").field("userInfo")
                    && !matches!(field.as_str(), "subResource" | "requestSubResource")
            }
            Expr::Text(field) if field == "name" && **base == name("object").field("metadata") => {
                true
            }
            Expr::Text(field) => !self.type_of(base).field(field).may_be_absent,
            Expr::Int(0) => matches!(&**base, Expr::Method(_, function, _) if function == "split"),
            _ => false,
        };
        Expr::Select(
            self.marked(base).into(),
            Step {
                may_be_absent: !is_sure,
                ..(**step).clone()
            }
            .into(),
        )
    }
}

/// `a.b` for `a.?b`, and for `a.?b.orValue(…)`.
fn plain_chain(path: &Expr) -> Expr {
    match path {
        Expr::Optional(base, key) => plain_chain(base).at((**key).clone()),
        Expr::Select(base, step) => plain_chain(base).at(step.key.clone()),
        Expr::Method(base, function, _) if function == "orValue" => plain_chain(base),
        other => other.clone(),
    }
}

/// Whether a chain has a `?`, after which no step is an error.
fn has_optional_step(path: &Expr) -> bool {
    match path {
        Expr::Select(base, _) => has_optional_step(base),
        other => matches!(other, Expr::Optional(..)),
    }
}
