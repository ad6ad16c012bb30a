//! Visits and rebuilds the nodes of an expression.

use super::{
    Expr, Loop, Step, Var, and, binary, call, choose, has, keys, loops, not, or, or_value,
};

impl Expr {
    /// The expressions directly inside this one.
    pub(in crate::convert) fn children(&self) -> Vec<&Expr> {
        match self {
            Expr::Select(base, step) => vec![base, &step.key],
            Expr::Has(inner) | Expr::Not(inner) | Expr::Keys(inner) => vec![inner],
            Expr::OrValue(left, right)
            | Expr::Optional(left, right)
            | Expr::Binary(_, left, right) => vec![left, right],
            Expr::List(items) | Expr::And(items) | Expr::Or(items) | Expr::Call(_, items) => {
                items.iter().collect()
            }
            Expr::Map(entries) => entries
                .iter()
                .flat_map(|(key, value)| [key, value])
                .collect(),
            Expr::Struct(_, fields) => fields.iter().map(|(_, value)| value).collect(),
            Expr::If(test, then, otherwise) => vec![test, then, otherwise],
            Expr::Method(target, _, arguments) => {
                [&**target].into_iter().chain(arguments).collect()
            }
            Expr::Loop(each) => vec![&each.range, &each.keep, &each.body],
            _ => Vec::new(),
        }
    }

    /// Builds this node again from changed children, and folds what has become constant.
    pub(in crate::convert) fn rebuild(&self, change: &mut dyn FnMut(&Expr) -> Expr) -> Expr {
        match self {
            Expr::Select(base, step) => change(base).select(Step {
                key: change(&step.key),
                ..**step
            }),
            Expr::Has(path) => has(change(path)),
            Expr::OrValue(path, default) => or_value(change(path), change(default)),
            Expr::Optional(base, key) => Expr::Optional(change(base).into(), change(key).into()),
            Expr::List(items) => Expr::List(items.iter().map(change).collect()),
            Expr::Map(entries) => Expr::Map(
                entries
                    .iter()
                    .map(|(key, value)| (change(key), change(value)))
                    .collect(),
            ),
            Expr::Struct(kind, fields) => Expr::Struct(
                kind,
                fields
                    .iter()
                    .map(|(key, value)| (*key, change(value)))
                    .collect(),
            ),
            Expr::Not(inner) => not(change(inner)),
            Expr::Keys(map) => keys(change(map)),
            Expr::And(items) => and(items.iter().map(change)),
            Expr::Or(items) => or(items.iter().map(change)),
            Expr::If(test, then, otherwise) => {
                choose(change(test), change(then), change(otherwise))
            }
            Expr::Binary(operator, left, right) => binary(*operator, change(left), change(right)),
            Expr::Call(function, arguments) => call(function, arguments.iter().map(change)),
            Expr::Method(target, function, arguments) => {
                change(target).method(function, arguments.iter().map(change))
            }
            Expr::Loop(each) => loops::build(Loop {
                kind: each.kind,
                range: change(&each.range),
                index: each.index.clone(),
                item: each.item.clone(),
                keep: change(&each.keep),
                body: change(&each.body),
            }),
            leaf => leaf.clone(),
        }
    }

    /// Puts `new` wherever `old` stands.
    pub(in crate::convert) fn replace(&self, old: &Expr, new: &Expr) -> Expr {
        if self == old {
            return new.clone();
        }
        self.rebuild(&mut |child| child.replace(old, new))
    }

    /// How many nodes of the tree pass `test`.
    pub(in crate::convert) fn count(&self, test: &dyn Fn(&Expr) -> bool) -> usize {
        let below: usize = self.children().iter().map(|child| child.count(test)).sum();
        below + usize::from(test(self))
    }

    pub(in crate::convert) fn contains(&self, part: &Expr) -> bool {
        self.count(&|node| node == part) > 0
    }

    /// Whether this reads the variable of a loop that lies outside it.
    pub(in crate::convert) fn has_free_variable(&self) -> bool {
        let binds = |node: &Expr, var: &Var| matches!(node, Expr::Loop(each) if each.item == *var || each.index.as_ref() == Some(var));
        self.count(
            &|node| matches!(node, Expr::Var(var) if self.count(&|other| binds(other, var)) == 0),
        ) > 0
    }

    /// Whether this reads the global `global`, such as `variables`.
    pub(in crate::convert) fn reads(&self, global: &str) -> bool {
        self.count(&|node| match node {
            Expr::Name(found) => found == global,
            Expr::Verbatim(source) => source.contains(global),
            _ => false,
        }) > 0
    }
}
