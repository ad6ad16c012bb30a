//! What every kind of `foreach` has: a list, and a context and preconditions for each element.

use std::sync::Arc;

use super::condition::Conditions;
use super::error::Attempt;
use super::template::{Context, Query, Scope};
use crate::policy::{Node, Parsed};
use crate::{Need, Value};

/// The list that a loop runs over, with the context and preconditions of each element.
pub(super) struct Elements {
    list: Arc<Query>,
    context: Context,
    preconditions: Conditions,
}

impl Elements {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        let list = node.field("list");
        if list.str()?.trim_start().starts_with("{{") {
            return Err(
                list.error("write the expression without `{{ }}`; with them the loop never runs")
            );
        }
        Ok(Elements {
            list: Query::read(&list)?,
            context: Context::read(&node.field("context"))?,
            preconditions: Conditions::read(&node.field("preconditions"))?,
        })
    }

    pub(super) fn needs(&self) -> impl Iterator<Item = Need> {
        self.context.needs()
    }

    /// Evaluates the list. A value that is not a list counts as a list of one.
    pub(super) fn list<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, &'a [Value<'a>]> {
        // Only a loop within a loop can double what an earlier one gave, and so needs its list
        // measured.
        let list = if scope.has("element") {
            scope.query_variable(&self.list)
        } else {
            scope.query(&self.list)
        };
        Ok(match list? {
            Value::List(items) => items,
            single => scope.arena().slice(&[single]),
        })
    }

    /// The scope for one element, unless the preconditions leave it out.
    pub(super) fn enter<'a>(
        &'a self,
        scope: Scope<'a>,
        element: Value<'a>,
        index: usize,
        depth: usize,
    ) -> Attempt<'a, Option<Scope<'a>>> {
        scope.check_memory()?;
        let scope = self
            .context
            .enter(scope.with_element(element, index, depth));
        Ok(self.preconditions.unmet(scope)?.is_none().then_some(scope))
    }
}
