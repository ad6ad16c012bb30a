//! Faster ways to evaluate queries on an answer that many objects share.
//!
//! A rule that filters the list of all Pods for each Pod takes quadratic time if every query starts
//! afresh. So whole results are remembered by their text, equality filters use an index, and the
//! parts of a query that do not vary are evaluated once for each item.
//!
//! None of this reports an error. It gives up, and the plain evaluation then meets that error.

use std::sync::Arc;

use super::evaluate::{Evaluator, Focus, ITEM_BYTES, is_truthy};
use super::node::{Callee, Node, Operator, Projection, Spread};
use super::{Error, Expression};
use crate::value::memo::{IndexEntry, IndexKey, SharedList};
use crate::{Arena, Value};

/// The functions that can give another result for the same arguments.
const UNREPEATABLE: [&str; 4] = ["random", "time_now", "time_now_utc", "time_since"];

impl Expression {
    /// Like [`search`](Self::search), for a `root` that may be the answer to a lookup. On such an
    /// answer, each distinct `text` of an expression is evaluated once.
    pub(crate) fn search_answer<'a>(
        &'a self,
        arena: &'a Arena,
        text: &str,
        root: Value<'a>,
    ) -> Result<Value<'a>, Error> {
        let answer = arena.shared_document(root);
        let Some(answer) =
            answer.filter(|_| !is_plain_path(&self.root) && is_repeatable(&self.root, arena))
        else {
            return self.search(arena, root);
        };
        let mut own_result = None;
        let kept = answer.remember(text, || {
            let result = own_result.insert(self.search(arena, root));
            result.as_ref().ok().copied()
        });
        match kept {
            Some(kept) => Ok(arena.hold(kept)),
            None => own_result.unwrap_or_else(|| self.search(arena, root)),
        }
    }
}

/// One of several projections in a row, each of which spreads the result of the one before.
#[derive(Debug)]
struct Stage<'a> {
    spread: &'a Spread,
    each: &'a Node,
}

impl<'a> Evaluator<'a> {
    /// Evaluates a run of projections that starts at a shared list, as in `items[?a].b[].c`.
    /// Returns `None` if it does not, or if anything fails.
    pub(super) fn project_shared(
        &self,
        projection: &'a Projection,
        focus: Focus<'_, 'a>,
    ) -> Option<Value<'a>> {
        let mut first = projection;
        while let Node::Project(inner) = &first.source {
            first = inner;
        }
        let is_root = matches!((&first.source, focus), (Node::Current, Focus::Scope(_)));
        if is_root || !is_plain_path(&first.source) {
            return None;
        }
        let source = self.lenient(&first.source, focus).ok()?;
        let list = self.arena.shared_list(source.items())?;
        let stages = stages_of(projection, self.arena)?;
        // Work that is shared must cost the object that happens to do it no more than the others.
        let results = self.without_charge(|| self.run_stages(list, stages))?;
        self.charge(results.len() * ITEM_BYTES).ok()?;
        Some(Value::List(results))
    }

    fn run_stages(
        &self,
        list: SharedList<'a>,
        mut stages: Vec<Stage<'a>>,
    ) -> Option<&'a [Value<'a>]> {
        let mut positions = None;
        let first = stages.first_mut()?;
        if let Spread::Filter(condition) = first.spread {
            positions = Some(self.select(list, condition)?);
            first.spread = &Spread::Items;
        }
        let positions = positions.unwrap_or_else(|| Arc::new((0..list.items.len()).collect()));
        // Each item contributes to the result whatever the others do, so its share can be kept.
        let is_most = positions.len() >= list.items.len() / 2;
        let has_work = stages.len() > 1 || !matches!(stages[0].each, Node::Current);
        if is_most
            && has_work
            && let Some(shares) = self.shares(list, &stages)
        {
            let mut results = self.arena.vec();
            for position in positions.iter() {
                results.extend_from_slice_copy(shares.get(*position)?.items());
            }
            return Some(results.into_bump_slice());
        }
        let selected = positions.iter().map(|position| list.items[*position]);
        self.apply(&stages, self.arena.collect(selected))
            .map(Value::items)
    }

    /// Returns, for each item of `list`, the list of results that `stages` make of it.
    fn shares(&self, list: SharedList<'a>, stages: &[Stage<'a>]) -> Option<&'a [Value<'a>]> {
        let table = list.table(&format!("shares {stages:?}"), || {
            self.rows(list, |item| self.apply(stages, std::slice::from_ref(item)))
        })?;
        Some(self.arena.hold(table).items())
    }

    fn apply(&self, stages: &[Stage<'a>], items: &'a [Value<'a>]) -> Option<Value<'a>> {
        stages.iter().try_fold(Value::List(items), |source, stage| {
            self.spread(source, stage.spread, stage.each).ok()
        })
    }

    /// Makes a list of what `row` gives for each item, provided that it gives something for all.
    fn rows(
        &self,
        list: SharedList<'a>,
        row: impl FnMut(&'a Value<'a>) -> Option<Value<'a>>,
    ) -> Option<Value<'a>> {
        let rows: Option<Vec<_>> = self.without_charge(|| list.items.iter().map(row).collect());
        Some(self.arena.list(&rows?))
    }

    /// Returns the positions of the items for which `condition` holds.
    fn select(&self, list: SharedList<'a>, condition: &'a Node) -> Option<Arc<Vec<usize>>> {
        list.selection(&format!("{condition:?}"), || {
            self.without_charge(|| {
                if let Some(candidates) = self.candidates(list, condition) {
                    return self.filter(list.items, candidates, condition);
                }
                let (rows, condition) = self
                    .with_fixed_parts_evaluated(list, condition)
                    .unwrap_or((list.items, condition));
                self.filter(rows, 0..rows.len(), condition)
            })
        })
    }

    fn filter(
        &self,
        items: &'a [Value<'a>],
        positions: impl IntoIterator<Item = usize>,
        condition: &'a Node,
    ) -> Option<Vec<usize>> {
        let mut selected = Vec::new();
        for position in positions {
            let item = Focus::Value(*items.get(position)?);
            if is_truthy(self.lenient(condition, item).ok()?) {
                selected.push(position);
            }
        }
        Some(selected)
    }

    /// Uses indexes to return ascending positions, outside which `condition` neither holds nor
    /// fails. Returns `None` if it has no equality that decides it.
    fn candidates(&self, list: SharedList<'a>, condition: &'a Node) -> Option<Vec<usize>> {
        let Node::Binary(operator, sides) = condition else {
            return None;
        };
        let [left, right] = &**sides;
        match operator {
            Operator::Equal => self
                .equal_to(list, left, right)
                .or_else(|| self.equal_to(list, right, left)),
            Operator::Or => {
                let mut either = self.candidates(list, left)?;
                either.extend(self.candidates(list, right)?);
                either.sort();
                either.dedup();
                Some(either)
            }
            Operator::And => {
                // An error on the left would count even for an item that the right rules out.
                let may_fail = any_node(left, &|node| {
                    matches!(node, Node::Call(..) | Node::Project(_))
                });
                let by_left = self.candidates(list, left);
                let by_right = (!may_fail).then(|| self.candidates(list, right)).flatten();
                [by_left, by_right]
                    .into_iter()
                    .flatten()
                    .min_by_key(Vec::len)
            }
            _ => None,
        }
    }

    /// Returns the positions of the items whose `key` may equal `literal`, if that is a literal.
    fn equal_to(
        &self,
        list: SharedList<'a>,
        key: &'a Node,
        literal: &'a Node,
    ) -> Option<Vec<usize>> {
        let wanted = IndexKey::of(match literal {
            Node::Text(text) => Value::Str(text),
            Node::Literal(document) => document.value(),
            _ => return None,
        })?;
        let index = list.index(&format!("{key:?}"), |item| {
            match self.without_charge(|| self.lenient(key, Focus::Value(item))) {
                Ok(value) => IndexKey::of(value).map_or(IndexEntry::Never, IndexEntry::Key),
                Err(_) => IndexEntry::Always,
            }
        })?;
        Some(index.candidates(wanted))
    }

    /// Returns a row for each item with the values of the parts of `condition` that have no
    /// literal, and the condition that reads those rows. Variables reach a query only as literals,
    /// so the rows serve every object.
    fn with_fixed_parts_evaluated(
        &self,
        list: SharedList<'a>,
        condition: &'a Node,
    ) -> Option<(&'a [Value<'a>], &'a Node)> {
        let mut parts = Vec::new();
        let on_rows = take_out_fixed_parts(condition, &mut parts)?;
        let table = list.table(&format!("parts {parts:?}"), || {
            self.rows(list, |item| {
                let values = parts
                    .iter()
                    .map(|part| self.lenient(part, Focus::Value(*item)).ok());
                Some(self.arena.list(&values.collect::<Option<Vec<_>>>()?))
            })
        })?;
        Some((self.arena.hold(table).items(), self.arena.keep(on_rows)?))
    }
}

/// Returns the projections that end in `last`, from the first on. Returns `None` if one of them
/// does not treat the items of a list one by one, or may not be remembered.
fn stages_of<'a>(last: &'a Projection, arena: &Arena) -> Option<Vec<Stage<'a>>> {
    let mut stages = match &last.source {
        Node::Project(earlier) => stages_of(earlier, arena)?,
        _ => Vec::new(),
    };
    let is_usable = match &last.spread {
        Spread::Items | Spread::Flatten => true,
        Spread::Filter(condition) => is_repeatable(condition, arena),
        Spread::Values | Spread::Slice { .. } => false,
    };
    stages.push(Stage {
        spread: &last.spread,
        each: &last.each,
    });
    (is_usable && is_repeatable(&last.each, arena)).then_some(stages)
}

/// Adds the largest parts of `node` that have no literal to `parts`. Returns `node` with an index
/// into a row of their values in the place of each, or `None` if it cannot be written so.
fn take_out_fixed_parts<'a>(node: &'a Node, parts: &mut Vec<&'a Node>) -> Option<Node> {
    let is_literal = |node: &Node| matches!(node, Node::Text(_) | Node::Literal(_));
    if is_literal(node) || matches!(node, Node::Reference(_)) {
        return Some(node.clone());
    }
    if !any_node(node, &is_literal) {
        parts.push(node);
        return i32::try_from(parts.len() - 1).ok().map(Node::Index);
    }
    Some(match node {
        Node::Not(operand) => Node::Not(Box::new(take_out_fixed_parts(operand, parts)?)),
        Node::Binary(operator, sides) => {
            let left = take_out_fixed_parts(&sides[0], parts)?;
            let right = match operator {
                // The right of a pipe reads the left, and not the item.
                Operator::Pipe => sides[1].clone(),
                _ => take_out_fixed_parts(&sides[1], parts)?,
            };
            Node::Binary(*operator, Box::new([left, right]))
        }
        Node::Call(callee, arguments) => {
            let arguments = arguments
                .iter()
                .map(|argument| take_out_fixed_parts(argument, parts));
            Node::Call(callee.clone(), arguments.collect::<Option<_>>()?)
        }
        Node::Project(projection) => Node::Project(Box::new(Projection {
            source: take_out_fixed_parts(&projection.source, parts)?,
            spread: projection.spread.clone(),
            each: projection.each.clone(),
        })),
        _ => return None,
    })
}

/// Whether `node` only follows keys and indexes, which takes no time to do again.
fn is_plain_path(node: &Node) -> bool {
    match node {
        Node::Current | Node::Field(_) | Node::Index(_) => true,
        Node::Chain(steps) => steps.iter().all(is_plain_path),
        _ => false,
    }
}

/// Whether a remembered result may stand for the evaluation of `node`. During a trace, the calls
/// that leave a step must really be made.
fn is_repeatable(node: &Node, arena: &Arena) -> bool {
    !any_node(node, &|node| match node {
        Node::Call(Callee::Known(function), _) => {
            UNREPEATABLE.contains(&function.name()) || (arena.is_tracing() && function.is_traced())
        }
        _ => false,
    })
}

/// Whether `test` holds for `node` or for any node below it.
fn any_node(node: &Node, test: &dyn Fn(&Node) -> bool) -> bool {
    let any_of = |nodes: &[Node]| nodes.iter().any(|child| any_node(child, test));
    test(node)
        || match node {
            Node::Current | Node::Field(_) | Node::Index(_) | Node::Text(_) | Node::Literal(_) => {
                false
            }
            Node::Not(child) | Node::Reference(child) => any_node(child, test),
            Node::Chain(children) | Node::List(children) | Node::Call(_, children) => {
                any_of(children)
            }
            Node::Binary(_, sides) => any_of(&**sides),
            Node::Map(entries) => entries.iter().any(|(_, child)| any_node(child, test)),
            Node::Project(projection) => {
                any_node(&projection.source, test)
                    || any_node(&projection.each, test)
                    || matches!(&projection.spread, Spread::Filter(filter) if any_node(filter, test))
            }
        }
}
