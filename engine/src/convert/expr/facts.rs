//! Removes the tests whose answer follows from the tests around them.

use super::{Expr, FALSE, Loop, LoopKind, Step, TRUE, and, choose, loops, not, or};

/// What is known to hold at one place in an expression.
#[derive(Clone, Default)]
struct Facts {
    known: Vec<Expr>,
    /// Whether to stop treating a field as optional where it is known to be present. After that,
    /// the test that made it known can no longer be removed.
    drops_optionals: bool,
}

pub(super) fn given(expr: &Expr, fact: &Expr) -> Expr {
    Facts::default().with(fact).apply(expr)
}

/// Writes `a.b` in place of `a.?b` wherever a test has shown that `b` is present.
pub(super) fn drop_needless_optionals(expr: &Expr) -> Expr {
    let facts = Facts {
        known: Vec::new(),
        drops_optionals: true,
    };
    facts.apply(expr)
}

impl Facts {
    fn with(&self, fact: &Expr) -> Facts {
        let mut facts = self.clone();
        facts.known.extend(fact.clone().conjuncts());
        facts
    }

    fn is_present(&self, path: &Expr) -> bool {
        self.known
            .iter()
            .any(|fact| matches!(fact, Expr::Has(longer) if longer.extends(path)))
    }

    fn is_absent(&self, path: &Expr) -> bool {
        self.known.iter().any(|fact| match fact {
            Expr::Not(inner) => matches!(&**inner, Expr::Has(shorter) if path.extends(shorter)),
            _ => false,
        })
    }

    fn apply(&self, expr: &Expr) -> Expr {
        if expr.is_test() && !self.known.is_empty() {
            if self.known.contains(expr) {
                return TRUE;
            }
            if not(expr.clone())
                .conjuncts()
                .iter()
                .all(|part| self.known.contains(part))
            {
                return FALSE;
            }
        }
        match expr {
            Expr::Has(path) if self.is_present(path) => TRUE,
            Expr::Has(path) if self.is_absent(path) => FALSE,
            Expr::OrValue(path, default) if self.is_absent(path) => self.apply(default),
            Expr::Select(base, step) if self.drops_optionals && self.is_present(expr) => {
                self.apply(base).select(Step {
                    may_be_absent: false,
                    ..(**step).clone()
                })
            }
            Expr::And(items) => and(self.in_turn(items, |item| item)),
            Expr::Or(items) => or(self.in_turn(items, not)),
            Expr::If(test, then, otherwise) => choose(
                self.apply(test),
                self.with(test).apply(then),
                self.with(&not((**test).clone())).apply(otherwise),
            ),
            Expr::Loop(each) if each.kind == LoopKind::Map => loops::build(Loop {
                range: self.apply(&each.range),
                keep: self.apply(&each.keep),
                body: self.with(&each.keep).apply(&each.body),
                ..(**each).clone()
            }),
            _ => expr.rebuild(&mut |child| self.apply(child)),
        }
    }

    /// Reduces each operand of `&&` or `||` by what must hold for evaluation to get that far.
    fn in_turn(&self, items: &[Expr], to_go_on: fn(Expr) -> Expr) -> Vec<Expr> {
        let mut facts = self.clone();
        let mut reduced = Vec::new();
        for item in items {
            let item = facts.apply(item);
            facts = facts.with(&to_go_on(item.clone()));
            reduced.push(item);
        }
        reduced
    }
}
