//! JMESPath's comparisons, `!`, `&&`, `||` and `|`.

use super::Query;
use crate::convert::Unsupported;
use crate::convert::condition;
use crate::convert::expr::{Expr, FALSE, Operator as Op, TRUE, and, binary, equal, not, or};
use crate::convert::term::{Case, Term, Test};
use crate::convert::types::Class;
use crate::jmespath::node::{Node, Operator};

impl Query<'_> {
    /// Whether the node's value counts as true.
    pub(super) fn test(&self, node: &Node, focus: Option<&Term>) -> Result<Test, Unsupported> {
        Ok(match node {
            Node::Not(inner) => {
                let inner = self.test(inner, focus)?;
                Test {
                    holds: not(inner.holds),
                    is_ok: inner.is_ok,
                }
            }
            Node::Binary(operator @ (Operator::And | Operator::Or), sides) => {
                let tests = vec![self.test(&sides[0], focus)?, self.test(&sides[1], focus)?];
                condition::in_turn(tests, matches!(operator, Operator::And))
            }
            _ => {
                let term = self.node(node, focus)?;
                Test {
                    holds: term.test(Case::is_truthy),
                    is_ok: term.is_ok,
                }
            }
        })
    }

    pub(super) fn binary(
        &self,
        operator: Operator,
        sides: &[Node; 2],
        focus: Option<&Term>,
    ) -> Result<Term, Unsupported> {
        let left = self.node(&sides[0], focus)?;
        let right_focus = if matches!(operator, Operator::Pipe) {
            Some(&left)
        } else {
            focus
        };
        let right = self.node(&sides[1], right_focus)?;
        let both_ok = and([left.is_ok.clone(), right.is_ok.clone()]);
        let order = match operator {
            Operator::Pipe => return Ok(right.requiring(left.is_ok)),
            Operator::Or => return Ok(either(left, right)),
            Operator::And => return Ok(both(left, right)),
            Operator::Equal => {
                return Ok(Term::new(are_equal(&left, &right), Class::Bool).requiring(both_ok));
            }
            Operator::NotEqual => {
                return Ok(Term::new(not(are_equal(&left, &right)), Class::Bool).requiring(both_ok));
            }
            Operator::Less => Op::Less,
            Operator::LessOrEqual => Op::LessOrEqual,
            Operator::Greater => Op::Greater,
            Operator::GreaterOrEqual => Op::GreaterOrEqual,
        };
        let is_number = |case: &Case| matches!(case.of.class, Class::Number | Class::Any);
        let compared = left.then(|first| {
            right.then(|second| {
                let holds = binary(order, first.value.clone(), second.value.clone());
                Ok(if is_number(first) && is_number(second) {
                    Term::new(holds, Class::Bool)
                } else {
                    Term::NULL
                })
            })
        })?;
        Ok(compared.requiring(both_ok))
    }
}

/// The value of a term that is always a boolean.
fn as_flag(term: &Term) -> Option<Expr> {
    match &term.cases[..] {
        [only] if only.when == TRUE && only.of.class == Class::Bool => Some(only.is_truthy()),
        _ => None,
    }
}

/// `left || right`
fn either(mut left: Term, right: Term) -> Term {
    if let (Some(first), Some(second)) = (as_flag(&left), as_flag(&right)) {
        let is_ok = and([left.is_ok, or([first.clone(), right.is_ok])]);
        return Term::new(or([first, second]), Class::Bool).requiring(is_ok);
    }
    let fallback = right.single();
    let is_empty = right.is_present() == TRUE && fallback.is_truthy() == FALSE;
    for case in &mut left.cases {
        // An empty value need not be told from the same empty value.
        if !is_empty || (case.of.class != fallback.of.class && case.of.class != Class::Any) {
            case.when = and([case.when.clone(), case.is_truthy()]);
        }
    }
    left.or(right)
}

/// `left && right`
fn both(left: Term, right: Term) -> Term {
    let holds = left.test(Case::is_truthy);
    let is_ok = and([
        left.is_ok.clone(),
        or([not(holds.clone()), right.is_ok.clone()]),
    ]);
    if let (Some(first), Some(second)) = (as_flag(&left), as_flag(&right)) {
        return Term::new(and([first, second]), Class::Bool).requiring(is_ok);
    }
    let if_true = right.cases.into_iter().map(|case| Case {
        when: and([holds.clone(), case.when]),
        ..case
    });
    let if_false = left.cases.into_iter().map(|case| Case {
        when: and([case.when.clone(), not(case.is_truthy())]),
        ..case
    });
    Term {
        cases: if_true
            .chain(if_false)
            .filter(|case| case.when != FALSE)
            .collect(),
        is_ok,
    }
}

/// Whether two values are the same JSON.
pub(super) fn are_equal(left: &Term, right: &Term) -> Expr {
    let may_be_null = |term: &Term| !term.cases.is_empty() && term.is_present() != TRUE;
    if may_be_null(left) && may_be_null(right) {
        return equal(left.or_else(Expr::Null), right.or_else(Expr::Null));
    }
    let is_loose = |class| matches!(class, Class::Any | Class::Quantity | Class::IntOrString);
    let same = left.test(|first| {
        right.test(|second| {
            let can_be_equal = first.of.class == second.of.class
                || is_loose(first.of.class)
                || is_loose(second.of.class);
            if can_be_equal {
                equal(first.value.clone(), second.value.clone())
            } else {
                FALSE
            }
        })
    });
    or([same, and([not(left.is_present()), not(right.is_present())])])
}
