//! `mutate`, as JSON Patches.
//!
//! An ApplyConfiguration cannot set the lists and maps that Kubernetes calls atomic, and orders
//! merged lists in another way, so every kind of classic patch becomes a JSON Patch.

mod json;
mod lists;
mod strategic;

use super::expr::{
    EMPTY_LIST, Expr, LoopKind, TRUE, add, and, call, choose, flatten, not, or, text,
};
use super::scope::{Element, Scope};
use super::term::Case;
use super::validate::{enter, over};
use super::{Unsupported, policy};
use crate::classic::loops_of;
use crate::policy::{Node, Parsed};

/// A place in the object.
#[derive(Clone)]
struct Place {
    /// Its JSON Pointer.
    pointer: Expr,
    /// What the object has there before the patch.
    current: Case,
}

/// Some operations of a patch.
#[derive(Clone)]
struct Change {
    when: Expr,
    /// A list of `JSONPatch`.
    operations: Expr,
    /// Whether it only makes sure that a map or a list is there. Doing that again would undo what
    /// has been put into it since.
    is_preparation: bool,
}

impl Place {
    /// The place that a rule's patches start from.
    fn root(scope: &Scope<'_>) -> Place {
        let mut pointer = text("");
        if scope.subject().has_autogen {
            let by_kind = scope.by_template(&scope.object().value, |keys| {
                text(keys.iter().map(|key| format!("/{key}")).collect::<String>())
            });
            pointer = scope.define("podPath", by_kind);
        }
        Place {
            pointer,
            current: scope.root(),
        }
    }

    /// The place under `step`, which is already escaped, where the object has `current`.
    fn below(&self, step: Expr, current: Case) -> Place {
        Place {
            pointer: add(add(self.pointer.clone(), text("/")), step),
            current,
        }
    }

    fn field(&self, key: &str) -> Place {
        self.below(
            text(key.replace('~', "~0").replace('/', "~1")),
            self.current.field(key),
        )
    }

    fn item(&self, index: Expr, current: Case) -> Place {
        self.below(call("string", [index]), current)
    }

    fn operation(&self, op: &str, operand: Option<(&'static str, Expr)>) -> Change {
        let fields = [("op", text(op)), ("path", self.pointer.clone())]
            .into_iter()
            .chain(operand);
        let operations = Expr::List(vec![Expr::Struct("JSONPatch", fields.collect())]);
        Change {
            when: TRUE,
            operations,
            is_preparation: false,
        }
    }

    fn set(&self, value: Expr) -> Change {
        self.operation("add", Some(("value", value)))
    }

    /// Removes what is here, if anything is.
    fn remove(&self) -> Change {
        self.operation("remove", None)
            .only_if(self.current.when.clone())
    }

    /// Puts `empty` here unless something is here already.
    fn prepare(&self, empty: Expr) -> Option<Change> {
        let change = Change {
            is_preparation: true,
            ..self.set(self.current.or_else(empty))
        };
        (self.current.when != TRUE).then_some(change)
    }
}

impl Change {
    fn only_if(self, condition: Expr) -> Change {
        Change {
            when: and([condition, self.when]),
            ..self
        }
    }
}

/// One list of all the operations. Neighbours with the same condition share its test.
fn joined(changes: &[Change]) -> Expr {
    changes
        .chunk_by(|first, second| first.when == second.when)
        .fold(EMPTY_LIST, |all, group| {
            let operations = group.iter().fold(EMPTY_LIST, |list, change| {
                add(list, change.operations.clone())
            });
            add(all, choose(group[0].when.clone(), operations, EMPTY_LIST))
        })
}

/// The expressions of the mutations that `mutate` stands for, each of which applies if `guard` holds.
pub(super) fn convert(mutate: &Node<'_>, guard: &Expr, scope: &Scope<'_>) -> Parsed<Vec<Expr>> {
    let loops = loops_of(mutate)?;
    let mut patches = if loops.is_empty() {
        vec![joined(&patch(mutate, scope)?)]
    } else {
        loops
            .iter()
            .map(|each| Ok(joined(&for_each(each, scope)?)))
            .collect::<Parsed<Vec<_>>>()?
    };
    let has_lists = has_every_list(&loops, &patches, scope)?;
    // Each loop sees the work of those before it, but the context and the preconditions do not.
    let settled = |later: &Expr| {
        let mut read =
            policy::used_variables(&scope.state.variables.borrow(), &format!("{guard} {later}"));
        read.retain(|variable| variable.name != "pod" && variable.name != "podPath");
        read.iter().fold(guard.to_string(), |all, variable| {
            format!("{all} {}", variable.value)
        })
    };
    if reads_earlier_change(&patches, &settled) {
        if reads_earlier_change(&patches, &Expr::to_string) {
            return Err(Unsupported::new(
                "a later loop reads a field both as it was and as an earlier loop left it",
                "give each loop its own rule",
            )
            .at(&mutate.field("foreach")));
        }
        patches = vec![patches.into_iter().fold(EMPTY_LIST, add)];
    }
    let guard = and([guard.clone(), has_lists]);
    let guarded = patches
        .into_iter()
        .map(|patch| choose(guard.clone(), patch, EMPTY_LIST).simplified());
    Ok(guarded.filter(|patch| *patch != EMPTY_LIST).collect())
}

/// Whether each loop has its list. If one does not, Kyverno applies none of the rule's `patches`.
fn has_every_list(loops: &[Node<'_>], patches: &[Expr], scope: &Scope<'_>) -> Parsed<Expr> {
    let mut tests = Vec::new();
    let mut written: Vec<String> = Vec::new();
    for (each, patch) in loops.iter().zip(patches) {
        // A loop by itself does nothing without its list.
        let test = has_lists(each, loops.len() > 1, scope)?;
        // An earlier loop may make the list.
        let read = test.to_string();
        if !written.iter().any(|field| read.contains(field)) {
            tests.push(test);
        }
        collect_written_fields(patch, &mut written);
    }
    Ok(and(tests))
}

/// Whether the loops inside `each` have their lists, and with `counts_own` whether it has its own.
fn has_lists(each: &Node<'_>, counts_own: bool, scope: &Scope<'_>) -> Parsed<Expr> {
    let (inner, element, selected) = enter(each, scope)?;
    let mut tests = vec![or([Expr::Bool(!counts_own), element.has_list.clone()])];
    for nested in loops_of(each)? {
        let has_own = or([
            not(selected.holds.clone()),
            has_lists(&nested, true, &inner)?,
        ]);
        tests.push(over(&element, LoopKind::All, TRUE, has_own));
    }
    Ok(and(tests))
}

/// Whether the text that `read_by` gives for some patch names a field that an earlier one writes.
fn reads_earlier_change(patches: &[Expr], read_by: &dyn Fn(&Expr) -> String) -> bool {
    let mut written = Vec::new();
    for patch in patches {
        let read = read_by(patch);
        if written.iter().any(|field: &String| read.contains(field)) {
            return true;
        }
        collect_written_fields(patch, &mut written);
    }
    false
}

/// Collects the last named step of each operation's path.
fn collect_written_fields(patch: &Expr, fields: &mut Vec<String>) {
    let Expr::Struct(_, parts) = patch else {
        for child in patch.children() {
            collect_written_fields(child, fields);
        }
        return;
    };
    for (_, path) in parts.iter().filter(|(key, _)| *key == "path") {
        let mut steps = path
            .addends()
            .into_iter()
            .filter_map(Expr::as_text)
            .flat_map(|written| written.split(['/', '~']));
        fields.extend(
            steps
                .rfind(|step| step.contains(char::is_alphabetic))
                .map(|step| step.trim_start_matches(['0', '1']).to_owned()),
        );
    }
}

fn patch(node: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Change>> {
    match node.optional("patchStrategicMerge") {
        Some(written) => strategic::convert(&written, scope),
        None => json::convert(node, scope),
    }
}

fn for_each(node: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Change>> {
    let (inner, element, selected) = enter(node, scope)?;
    let merge = node.optional("patchStrategicMerge");
    let is_descending = match node.field("order").str()? {
        "" => merge.is_some(),
        order => order == "Descending",
    };
    if let Some(merge) = merge.filter(|_| is_descending && scope.loops.is_empty())
        && let Some(changes) =
            lists::for_own_items(merge.value(), &element, &selected.holds, &inner)
                .map_err(|error| error.at(&merge))?
    {
        return Ok(changes);
    }
    let nested = loops_of(node)?;
    let changes = match &nested[..] {
        [] => patch(node, &inner)?,
        [only] => for_each(only, &inner)?,
        _ => {
            return Err(Unsupported::new(
                "a loop holds several loops",
                "move each to a loop of its own",
            )
            .at(&node.field("foreach")));
        }
    };
    Ok(repeated(changes, &element, &selected.holds, is_descending))
}

/// Makes `changes` for each element that `is_selected`. What prepares a place that all the
/// elements share is done once, before them.
fn repeated(
    changes: Vec<Change>,
    element: &Element,
    is_selected: &Expr,
    is_descending: bool,
) -> Vec<Change> {
    let is_own =
        |expr: &Expr| expr.contains(&element.item.read()) || expr.contains(&element.index.read());
    let (mut once, each): (Vec<_>, Vec<_>) = changes
        .into_iter()
        .partition(|change| change.is_preparation && !is_own(&change.operations));
    for change in &mut once {
        let is_never_needed = over(
            element,
            LoopKind::All,
            TRUE,
            not(and([is_selected.clone(), change.when.clone()])),
        );
        change.when = not(is_never_needed);
    }
    let operations = joined(&each);
    let in_order = |list: Expr| {
        if is_descending {
            list.method("reverse", [])
        } else {
            list
        }
    };
    let operations = match operations {
        Expr::List(mut only) if only.len() == 1 => in_order(over(
            element,
            LoopKind::Map,
            is_selected.clone(),
            only.remove(0),
        )),
        several => flatten(in_order(over(
            element,
            LoopKind::Map,
            is_selected.clone(),
            several,
        ))),
    };
    once.push(Change {
        when: TRUE,
        operations,
        is_preparation: false,
    });
    once
}
