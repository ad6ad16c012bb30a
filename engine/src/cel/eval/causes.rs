//! Finds the clauses that gave an expression its value, and the elements that they did so for.

use super::{Local, Locals, Scope};
use crate::Value;
use crate::cel::clause::{Clause, Parts, Quantifier};
use crate::cel::{Env, Val};
use crate::explain::ReasonLog;

/// How many causes one expression gives. Nested loops can have one for every pair of items.
const MAX_CAUSES: usize = 100;

/// A clause that has the value of the whole expression, and is a reason for that.
pub(crate) struct Cause<'a> {
    pub(crate) text: String,
    /// The variable of the innermost loop around it, with the element that it held.
    pub(crate) element: Option<(&'a str, Value<'a>)>,
    /// The paths that the clause reads, each with its value unless there is none.
    pub(crate) operands: Vec<(&'a str, Option<Value<'a>>)>,
}

/// Where in the expression the search is.
#[derive(Clone, Copy)]
struct Position<'l, 'a> {
    locals: Locals<'l, 'a>,
    element: Option<(&'a str, Val<'a>)>,
    /// Whether an odd number of `!` stand around this point.
    is_negated: bool,
}

struct Search<'s, 'h, 'a> {
    scope: &'s Scope<'h, 'a>,
    causes: Vec<Cause<'a>>,
}

impl<'a> Scope<'_, 'a> {
    pub(crate) fn env(&self) -> &'a Env {
        self.env
    }

    pub(crate) fn reasons(&self) -> Option<&'a ReasonLog> {
        self.host.reasons()
    }

    /// Returns why `clause` is false or fails. If it is true, its one cause is itself.
    pub(crate) fn causes(&self, clause: &'a Clause) -> Vec<Cause<'a>> {
        // A scope of its own keeps the search from using up the policy's cost limit.
        let scope = Scope::new(self.env, self.arena, self.host);
        let mut search = Search {
            scope: &scope,
            causes: Vec::new(),
        };
        let root = Position {
            locals: None,
            element: None,
            is_negated: false,
        };
        match search.truth(clause, root) {
            Some(true) => search.add(clause, root),
            truth => search.descend(clause, truth, root),
        }
        search.causes
    }
}

impl<'a> Search<'_, '_, 'a> {
    /// Evaluates a clause. `None` stands for an error.
    fn truth(&self, clause: &'a Clause, at: Position<'_, 'a>) -> Option<bool> {
        self.scope.test(&clause.node, at.locals).ok()
    }

    /// Adds the causes for which `clause` has this `truth`. If no part is one, the clause itself is.
    fn descend(&mut self, clause: &'a Clause, truth: Option<bool>, at: Position<'_, 'a>) {
        let found_before = self.causes.len();
        if found_before >= MAX_CAUSES {
            return;
        }
        match &clause.parts {
            Parts::Logic {
                settled_by,
                operands,
            } => {
                // Where it takes every operand to give the value, only their loops are singled out.
                let takes_all = truth == Some(!settled_by);
                for operand in operands
                    .iter()
                    .filter(|it| !takes_all || it.has_quantifier())
                {
                    if self.truth(operand, at) == truth {
                        self.descend(operand, truth, at);
                    }
                }
            }
            Parts::Not(inner) if !matches!(inner.parts, Parts::None) => {
                let is_negated = !at.is_negated;
                self.descend(inner, truth.map(|it| !it), Position { is_negated, ..at });
            }
            Parts::Conditional(parts) => self.descend_into_branch(parts, truth, at),
            Parts::Quantifier(each) if truth != Some(!each.settled_by) => {
                self.descend_into_rounds(each, truth, at)
            }
            Parts::Variable(definition) => {
                self.descend(definition, truth, Position { locals: None, ..at })
            }
            _ => {}
        }
        if self.causes.len() == found_before {
            self.add(clause, at);
        }
    }

    fn descend_into_branch(
        &mut self,
        [test, yes, no]: &'a [Clause; 3],
        truth: Option<bool>,
        at: Position<'_, 'a>,
    ) {
        let Some(is_met) = self.truth(test, at) else {
            return self.descend(test, None, at);
        };
        let branch = if is_met { yes } else { no };
        if matches!(branch.parts, Parts::Literal) {
            // `false` explains nothing, so the test that led to it is the cause.
            self.descend(
                test,
                Some(is_met),
                Position {
                    is_negated: is_met,
                    ..at
                },
            );
        } else {
            self.descend(branch, truth, at);
        }
    }

    /// Descends into each round of a loop whose body has this `truth`.
    fn descend_into_rounds(
        &mut self,
        each: &'a Quantifier,
        truth: Option<bool>,
        at: Position<'_, 'a>,
    ) {
        let Ok(range) = self.scope.eval(&each.range, at.locals) else {
            return;
        };
        let items = range.items().into_iter().flatten().zip(0..);
        let items = items.map(|(item, index)| (Val::Int(index), item));
        let is_map = range.items().is_none();
        for (key, value) in items.chain(range.entries().into_iter().flatten()) {
            let key_local = Local {
                value: Ok(key),
                outer: at.locals,
            };
            let (name, element, outer) = match each.variables.as_slice() {
                [_, name] => (name, value, Some(&key_local)),
                [name] => (name, if is_map { key } else { value }, at.locals),
                _ => return,
            };
            let local = Local {
                value: Ok(element),
                outer,
            };
            let round = Position {
                locals: Some(&local),
                element: Some((name, element)),
                ..at
            };
            if self.scope.charge(1).is_ok() && self.truth(&each.body, round) == truth {
                self.descend(&each.body, truth, round);
            }
        }
    }

    fn add(&mut self, clause: &'a Clause, at: Position<'_, 'a>) {
        let operands = clause.operands.iter().map(|operand| {
            let value = self.scope.eval(&operand.node, at.locals).ok();
            (
                operand.text.as_str(),
                value.and_then(|it| self.to_value(it)),
            )
        });
        let text = if at.is_negated {
            &clause.negated_text
        } else {
            &clause.text
        };
        let cause = Cause {
            text: text.clone(),
            element: at
                .element
                .and_then(|(name, it)| Some((name, self.to_value(it)?))),
            operands: operands.collect(),
        };
        self.causes.push(cause);
    }

    /// Converts a value for showing. One that JSON has no type for becomes its text.
    fn to_value(&self, value: Val<'a>) -> Option<Value<'a>> {
        let arena = self.scope.arena;
        match value {
            Val::Optional(inner) => self.to_value(*inner?),
            // This keeps the map's identity, by which it is found in the object.
            Val::JsonMap(map) => Some(Value::Map(map)),
            _ => value
                .to_json(arena, &mut 0)
                .ok()
                .or_else(|| Some(Value::Str(arena.format(format_args!("{value}"))))),
        }
    }
}
