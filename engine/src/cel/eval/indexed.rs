//! Uses an index to skip the rounds of a loop that an equality rules out.
//!
//! `pods.filter(p, p.spec.nodeName == object.spec.nodeName)` visits every Pod for each Pod. If the
//! list is the answer to a lookup, it is indexed once by `p.spec.nodeName`, and each object then
//! visits only the items with its own value.

use super::{Local, Locals, Scope};
use crate::Value;
use crate::cel::error::Evaluated;
use crate::cel::node::{Fold, Loop, Node, Operator, Path};
use crate::cel::{Error, Val};
use crate::value::memo::{IndexEntry, IndexKey, SharedList};

/// The value of the loop's variable while the other side of an equality is evaluated. A side that
/// has a value in spite of it does not depend on the item.
const NO_ITEM: Error<'static> = Error::Failed("the loop has not begun");

/// A test that a loop applies to each item of a shared list.
#[derive(Clone, Copy)]
struct ItemTest<'l, 'a> {
    list: SharedList<'a>,
    /// The result that leaves the loop's outcome as it is: `true` in `all`, and otherwise `false`.
    neutral: bool,
    outer: Locals<'l, 'a>,
}

impl<'a> Scope<'_, 'a> {
    /// Returns the ascending positions of the only items that can affect the loop `each`. Returns
    /// `None` if no index can tell.
    pub(super) fn relevant_items(
        &self,
        each: &'a Loop,
        items: &'a [Value<'a>],
        outer: Locals<'_, 'a>,
    ) -> Option<Vec<usize>> {
        let list = self.arena.shared_list(items)?;
        let (condition, neutral) = match (&each.filter, each.fold) {
            _ if each.two_variables => return None,
            (Some(filter), _) => (filter, false),
            (None, Fold::Exists | Fold::ExistsOne) => (&each.body, false),
            (None, Fold::All) => (&each.body, true),
            (None, _) => return None,
        };
        let test = ItemTest {
            list,
            neutral,
            outer,
        };
        self.candidates(test, condition)
    }

    fn candidates(&self, test: ItemTest<'_, 'a>, condition: &'a Node) -> Option<Vec<usize>> {
        let operands = match condition {
            Node::Not(operand) => {
                let neutral = !test.neutral;
                return self.candidates(ItemTest { neutral, ..test }, operand);
            }
            // One neutral operand settles these, even if the others fail.
            Node::Logic {
                settled_by,
                operands,
            } if *settled_by == test.neutral => operands,
            _ => std::slice::from_ref(condition),
        };
        // What comes before the equality is skipped with it, so it must make no lookup.
        let skippable = operands.iter().take_while(|node| has_no_call(node));
        let guards: Vec<&Node> = operands
            .iter()
            .filter(|node| reads_only_item(node))
            .collect();
        skippable
            .filter_map(|operand| self.equal_items(test, operand, &guards))
            .min_by_key(Vec::len)
    }

    /// If `operand` compares a part of the item with a value that is the same for all items,
    /// returns the positions of those for which the two may be equal and no guard is neutral.
    fn equal_items(
        &self,
        test: ItemTest<'_, 'a>,
        operand: &'a Node,
        guards: &[&'a Node],
    ) -> Option<Vec<usize>> {
        let neutral_if_unequal = if test.neutral {
            Operator::NotEqual
        } else {
            Operator::Equal
        };
        let (key, other) = match operand {
            Node::Binary(operator, sides) if *operator == neutral_if_unequal => match &**sides {
                [key, other] | [other, key] if is_part_of_item(key) => (key, other),
                _ => return None,
            },
            _ => return None,
        };
        let wanted = index_key(self.eval_aside(other, Err(NO_ITEM), test.outer).ok()?)?;
        let name = format!("cel {} {key:?} {guards:?}", test.neutral);
        let index = test.list.index(&name, |item| {
            let eval = |node| self.without_cost(|| self.eval_aside(node, Ok(item.into()), None));
            let is_neutral = |guard: &&'a Node| matches!(eval(*guard), Ok(Val::Bool(flag)) if flag == test.neutral);
            if guards.iter().any(is_neutral) {
                return IndexEntry::Never;
            }
            match eval(key) {
                Ok(value) => index_key(value).map_or(IndexEntry::Never, IndexEntry::Key),
                Err(_) => IndexEntry::Always,
            }
        })?;
        Some(index.candidates(wanted))
    }

    /// Runs `work` without counting it against the cost limit. The object that happens to build an
    /// index must not pay more than the others.
    fn without_cost<T>(&self, work: impl FnOnce() -> T) -> T {
        let spent = self.spent.replace(0);
        let result = work();
        self.spent.set(spent);
        result
    }

    /// Evaluates a part of a loop's condition with `item` as the loop's variable.
    fn eval_aside(
        &self,
        node: &'a Node,
        item: Evaluated<'a>,
        outer: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        self.eval(node, Some(&Local { value: item, outer }))
    }
}

fn index_key(value: Val<'_>) -> Option<IndexKey> {
    IndexKey::of(match value {
        Val::Str(text) => Value::Str(text),
        Val::Bool(flag) => Value::Bool(flag),
        _ => Value::Float(value.as_f64()?),
    })
}

/// Whether `node` reads the loop's variable, and nothing else that varies.
fn is_part_of_item(node: &Node) -> bool {
    !matches!(node, Node::Constant(_)) && reads_only_item(node)
}

fn reads_only_item(node: &Node) -> bool {
    is_made_of(node, &|leaf| {
        matches!(leaf, Node::Constant(_) | Node::Local(0))
    })
}

fn has_no_call(node: &Node) -> bool {
    is_made_of(node, &|leaf| {
        matches!(
            leaf,
            Node::Constant(_) | Node::Local(_) | Node::Global(_) | Node::Variable(_)
        )
    })
}

/// Whether `node` has only paths and operators, which end in nodes that `is_allowed` accepts.
fn is_made_of(node: &Node, is_allowed: &dyn Fn(&Node) -> bool) -> bool {
    let all = |nodes: &[Node]| nodes.iter().all(|child| is_made_of(child, is_allowed));
    let whole_path = |path: &Path| {
        let mut steps = path.steps.iter();
        is_made_of(&path.root, is_allowed) && steps.all(|step| is_made_of(&step.value, is_allowed))
    };
    match node {
        Node::Path(path) | Node::Has(path, _) => whole_path(path),
        Node::Not(operand) => is_made_of(operand, is_allowed),
        Node::Binary(_, operands) | Node::Fallback { operands, .. } => all(&**operands),
        Node::Logic { operands, .. } => all(operands),
        _ => is_allowed(node),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::cel::{Dialect, Env, Global, Host};
    use crate::{Arena, Document, LookupError, Query};

    /// Answers every lookup with one list.
    struct Listing<'a>(Value<'a>);

    impl<'a> Host<'a> for Listing<'a> {
        fn global(&self, _: Global) -> Result<Value<'a>, Error<'a>> {
            Ok(self.0.at(&["items"]).items()[0])
        }

        fn fetch(&self, _: &Query<'_>) -> Result<Value<'a>, LookupError> {
            Ok(self.0)
        }
    }

    /// A list whose items have `node` of every type, and `app` or no such key.
    fn pods() -> Arc<Document> {
        let nodes = [
            r#""a""#, r#""b""#, r#""c""#, "1", "1.0", "true", "null", "[]",
        ];
        let items = (0..400).map(|number| {
            let node = nodes[number % nodes.len()];
            let app = if number % 3 == 0 { "app" } else { "other" };
            format!(
                r#"{{"name": "p{number}", "node": {node}, "{app}": "x{}"}}"#,
                number % 5
            )
        });
        let list = format!(r#"{{"items": [{}]}}"#, items.collect::<Vec<_>>().join(","));
        Arc::new(Document::from_json(&list).unwrap())
    }

    /// Returns the result of a macro on the list as text, and what it cost.
    fn run(pods: &Arc<Document>, is_shared: bool, call: &str) -> (String, usize) {
        let env = Env::new(Dialect::Kyverno, &[Global::Object]);
        let source = format!("resource.List('v1', 'pods', '').items.{call}");
        let expression = env.compile(&source).unwrap();
        let arena = Arena::new();
        let host = Listing(if is_shared {
            arena.hold(Arc::clone(pods))
        } else {
            pods.value()
        });
        let scope = Scope::new(&env, &arena, &host);
        let result = scope
            .evaluate(&expression)
            .and_then(|value| value.to_value(&arena));
        (format!("{result:?}"), scope.spent.get())
    }

    #[test]
    fn an_index_changes_no_result_and_no_error() {
        for condition in [
            "p.node == object.node",
            "1u == p.node",
            "p.node == true",
            "p.node == null",
            "p.node != 'a'",
            "!(p.node == 'z')",
            "p.app == object.app",
            "p.app == object.gone",
            "p.app == p.name",
            "p.?app.orValue('') == 'x1'",
            "has(p.app) && p.app == 'x1'",
            "p.name != object.name && p.node == 'a' && p.app == 'x0'",
            "!has(p.app) || p.app != 'x1' || p.name.startsWith('p')",
            "p.node != 'a' || p.gone",
            "object.name.split('').exists(q, p.node == q)",
        ] {
            let pods = pods();
            for name in ["filter", "exists", "exists_one", "all"] {
                let call = format!("{name}(p, {condition})");
                assert_eq!(
                    run(&pods, true, &call).0,
                    run(&pods, false, &call).0,
                    "{call}"
                );
            }
        }
    }

    #[test]
    fn only_the_equal_items_are_visited_and_every_object_pays_the_same() {
        let pods = pods();
        for call in [
            "filter(p, p.name == object.name)",
            "exists_one(p, has(p.app) && p.app == object.app)",
            "all(p, p.node != 'z')",
        ] {
            let (_, first) = run(&pods, true, call);
            assert!(first + 100 < run(&pods, false, call).1, "{call}");
            assert_eq!(run(&pods, true, call).1, first, "{call}");
        }
    }
}
