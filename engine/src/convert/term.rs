//! A value of the classic language, as CEL expressions.
//!
//! A classic value can be null or an error, and can have one of several types. CEL cannot catch an
//! error and is strict about types, so a [`Term`] keeps these apart as conditions.

use super::Unsupported;
use super::expr::{self, Expr, FALSE, TRUE, and, call, choose, has, not, or, text};
use super::types::{Class, Type};
use crate::Value;

/// A classic value. It is null when none of its cases holds.
#[derive(Clone)]
pub(super) struct Term {
    /// At most one of these holds.
    pub(super) cases: Vec<Case>,
    /// Whether the classic engine has a value here, and not an error.
    pub(super) is_ok: Expr,
}

/// One value that a term can have, which is not null.
#[derive(Clone)]
pub(super) struct Case {
    pub(super) when: Expr,
    /// This may be an error unless `when` holds.
    pub(super) value: Expr,
    pub(super) of: Type,
}

/// The result of a classic test.
#[derive(Clone)]
pub(super) struct Test {
    pub(super) holds: Expr,
    /// Whether the classic engine has an answer, and not an error.
    pub(super) is_ok: Expr,
}

impl From<Case> for Term {
    fn from(case: Case) -> Self {
        Term {
            cases: vec![case],
            is_ok: TRUE,
        }
    }
}

impl Case {
    pub(super) fn new(value: Expr, of: impl Into<Type>) -> Self {
        Case {
            when: TRUE,
            value,
            of: of.into(),
        }
    }

    /// The field `key` of this map.
    pub(super) fn field(&self, key: &str) -> Case {
        let field = self.of.field(key);
        let step = expr::Step {
            key: text(key),
            may_be_absent: field.may_be_absent,
            class: field.of.class,
        };
        let mut found = self.step(step, field.of);
        if self.of.may_be_null(key) {
            found.when = and([
                found.when,
                not(expr::equal(found.value.clone(), Expr::Null)),
            ]);
        }
        found
    }

    /// The item of this list, or the value of this map, under a computed key.
    pub(super) fn entry(&self, key: Expr) -> Case {
        let of = self.of.item();
        self.step(
            expr::Step {
                key,
                may_be_absent: true,
                class: of.class,
            },
            of,
        )
    }

    fn step(&self, step: expr::Step, of: Type) -> Case {
        let value = self.value.clone().select(step);
        Case {
            when: and([self.when.clone(), has(value.clone())]).without_implied_presence(),
            value,
            of,
        }
    }

    /// The field at the end of a dotted path.
    pub(super) fn path(&self, keys: &str) -> Case {
        keys.split('.')
            .fold(self.clone(), |case, key| case.field(key))
    }

    /// The value, or `default` when the case does not hold.
    pub(super) fn or_else(&self, default: Expr) -> Expr {
        if self.when == has(self.value.clone()) {
            return expr::or_value(self.value.clone(), default);
        }
        choose(self.when.clone(), self.value.clone(), default)
    }

    /// The value as a string, as Go prints a scalar.
    pub(super) fn as_text(&self) -> Expr {
        match self.of.class {
            Class::Text => self.value.clone(),
            _ => call("string", [self.value.clone()]),
        }
    }

    /// Whether JMESPath counts the value as true.
    pub(super) fn is_truthy(&self) -> Expr {
        let differs = |falsy| not(expr::equal(self.value.clone(), falsy));
        match self.of.class {
            Class::Bool => differs(FALSE),
            Class::Text => differs(text("")),
            Class::List | Class::Map => expr::binary(
                expr::Operator::Greater,
                self.value.clone().size(),
                Expr::Int(0),
            ),
            Class::Any => and([FALSE, text(""), expr::EMPTY_LIST, expr::EMPTY_MAP].map(differs)),
            _ => TRUE,
        }
    }

    /// Whether this is a field whose type only an object can show, as in a custom resource.
    pub(super) fn is_field_without_schema(&self) -> bool {
        self.of.class == Class::Any && matches!(self.value, Expr::Select(..) | Expr::OrValue(..))
    }

    /// Whether a value without a schema is named like a list, so that it is not taken for a scalar.
    pub(super) fn may_be_list(&self) -> bool {
        let is_plural = self
            .value
            .last_field()
            .is_some_and(|field| field.ends_with('s') || field.ends_with("ist"));
        self.is_field_without_schema() && is_plural
    }

    /// The value as a list: itself if it is one, and otherwise a list of one.
    pub(super) fn as_list(&self) -> Case {
        let single = Expr::List(vec![self.value.clone()]);
        let (value, of) = match self.of.class {
            Class::List => return self.clone(),
            Class::Any => (expr::flatten(single), Class::List.into()),
            _ => (single, Type::list_of(self.of.clone())),
        };
        Case {
            when: self.when.clone(),
            value,
            of,
        }
    }
}

impl Term {
    pub(super) const NULL: Term = Term {
        cases: Vec::new(),
        is_ok: TRUE,
    };
    pub(super) const ERROR: Term = Term {
        cases: Vec::new(),
        is_ok: FALSE,
    };

    pub(super) fn new(value: Expr, of: impl Into<Type>) -> Self {
        Case::new(value, of).into()
    }

    pub(super) fn literal(value: Value<'_>) -> Self {
        let of = match value {
            Value::Null => return Term::NULL,
            Value::Bool(_) => Class::Bool.into(),
            Value::Int(_) => Type::integer(),
            Value::Float(_) => Class::Number.into(),
            Value::Str(found) if crate::go::wildcard::contains(found) => Class::Text.into(),
            Value::Str(_) => Type::name(),
            Value::List(items) => {
                return Term::list(items.iter().copied().map(Term::literal).collect());
            }
            Value::Map(_) => Class::Map.into(),
        };
        Term::new(Expr::literal(value), of)
    }

    /// A list that is written out.
    pub(super) fn list(parts: Vec<Term>) -> Self {
        let types = parts
            .iter()
            .flat_map(|part| &part.cases)
            .map(|case| case.of.clone());
        let mut of = Type::list_of(
            types
                .reduce(|all, next| all.either(&next))
                .unwrap_or_default(),
        );
        let value = Expr::List(parts.iter().map(|part| part.or_else(Expr::Null)).collect());
        let is_ok = and(parts.iter().map(|part| part.is_ok.clone()));
        of.parts = Some(parts.into());
        Term::new(value, of).requiring(is_ok)
    }

    /// Returns a term that is this one where `condition` holds, and an error elsewhere.
    pub(super) fn requiring(self, condition: Expr) -> Self {
        Term {
            is_ok: and([condition, self.is_ok]),
            cases: self.cases,
        }
    }

    /// Whether the value is not null.
    pub(super) fn is_present(&self) -> Expr {
        self.test(|_| TRUE)
    }

    /// Whether the value is not null and passes `test`.
    pub(super) fn test(&self, test: impl Fn(&Case) -> Expr) -> Expr {
        or(self
            .cases
            .iter()
            .map(|case| and([case.when.clone(), test(case)])))
    }

    /// The value, with `default` in place of null.
    pub(super) fn or_else(&self, default: Expr) -> Expr {
        self.cases
            .iter()
            .rev()
            .fold(default, |otherwise, case| case.or_else(otherwise))
    }

    /// Applies `change` to each case. Null stays null.
    pub(super) fn then(
        &self,
        mut change: impl FnMut(&Case) -> Result<Term, Unsupported>,
    ) -> Result<Term, Unsupported> {
        let mut result = Term {
            cases: Vec::new(),
            is_ok: self.is_ok.clone(),
        };
        for case in &self.cases {
            let changed = change(&Case {
                when: TRUE,
                ..case.clone()
            })?;
            result.is_ok = and([result.is_ok, or([not(case.when.clone()), changed.is_ok])]);
            for inner in changed.cases {
                let when = and([case.when.clone(), inner.when.clone()]).without_implied_presence();
                if when != FALSE {
                    result.cases.push(Case { when, ..inner });
                }
            }
        }
        Ok(result)
    }

    /// Returns a term that gives an error where this one gives null. Reading an absent field is
    /// then an error in CEL too.
    pub(super) fn required(mut self) -> Self {
        let is_present = self.is_present().reduced();
        if let Some(last) = self.cases.pop() {
            let when = not(self.is_present());
            self.cases.push(Case { when, ..last });
        }
        Term {
            is_ok: and([self.is_ok, is_present]),
            cases: self.cases,
        }
    }

    /// Returns a term that gives null where this one gives an error.
    pub(super) fn with_errors_as_null(mut self) -> Self {
        for case in &mut self.cases {
            case.when = and([self.is_ok.clone(), case.when.clone()])
                .reduced()
                .without_implied_presence();
        }
        Term {
            cases: self.cases,
            is_ok: TRUE,
        }
    }

    /// The one case of a value that must not be null, whatever type it has.
    pub(super) fn single(&self) -> Case {
        let mut cases = self.cases.iter().rev().cloned();
        let last = cases
            .next()
            .unwrap_or_else(|| Case::new(Expr::Null, Class::Any));
        let whole = cases.fold(last, |otherwise, case| {
            Case::new(case.or_else(otherwise.value), case.of.either(&otherwise.of))
        });
        Case {
            when: TRUE,
            ..whole
        }
    }

    /// This value unless it is null, and otherwise `fallback`.
    pub(super) fn or(mut self, fallback: Term) -> Term {
        let is_present = self.is_present();
        let is_ok = and([self.is_ok.clone(), or([is_present.clone(), fallback.is_ok])]);
        if let ([first], [second]) = (&self.cases[..], &fallback.cases[..])
            && let Some(of) = shared_type(first, second)
        {
            let when = or([first.when.clone(), second.when.clone()]);
            return Term {
                cases: vec![Case {
                    when,
                    value: first.or_else(second.value.clone()),
                    of,
                }],
                is_ok,
            };
        }
        for case in fallback.cases {
            let when = and([not(is_present.clone()), case.when]);
            if when != FALSE {
                self.cases.push(Case { when, ..case });
            }
        }
        Term {
            cases: self.cases,
            is_ok,
        }
    }

    /// The value as it appears inside a longer string.
    pub(super) fn spliced(&self) -> Result<Term, Unsupported> {
        let as_text = self.then(|case| match case.of.class {
            Class::List if case.of.item().is_plain && case.of.item().class == Class::Text => {
                let item = case.value.item_variable();
                let quoted = expr::add(expr::add(text("\""), item.read()), text("\""));
                let joined = expr::map(case.value.clone(), &item, TRUE, quoted).method("join", [text(",")]);
                Ok(Term::new(expr::add(expr::add(text("["), joined), text("]")), Type::name()))
            }
            Class::List | Class::Map | Class::Images | Class::ImageList | Class::Image => Err(Unsupported::new(
                "a list or a map is written into a string as JSON, which CEL in Kyverno 1.17 cannot do",
                "name the fields that you need",
            )),
            // Kyverno's CLI gives CEL a file's numbers as doubles, and a large one has an exponent.
            Class::Number if case.of.is_integer && !case.value.is_scalar() => {
                let whole = call("int", [case.value.clone()]);
                Ok(Term::new(call("string", [whole]), Type::name()))
            }
            _ if case.of.is_plain => Ok(Term::new(case.as_text(), Type::name())),
            _ => Ok(Term::new(case.as_text(), Class::Text)),
        })?;
        Ok(as_text.or(Term::new(text("null"), Type::name())))
    }
}

/// The type of a value that is one of two cases, if one expression can stand for both.
fn shared_type(first: &Case, second: &Case) -> Option<Type> {
    let is_empty = second.value == expr::EMPTY_LIST || second.value == expr::EMPTY_MAP;
    match (first.of.class, second.of.class) {
        (own, other) if own == other && is_empty && second.value == expr::EMPTY_LIST => {
            let mut of = first.of.clone();
            of.parts = None;
            Some(of)
        }
        (Class::Map, Class::Map) if is_empty => Some(first.of.without_required_fields()),
        (own, other) if own == other => Some(first.of.either(&second.of)),
        (Class::Any, other) if is_empty => Some(other.into()),
        (Class::Any, _) if second.value.is_scalar() => Some(first.of.clone()),
        _ => None,
    }
}
