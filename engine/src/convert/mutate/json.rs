//! `patchesJson6902`. In a classic patch `add` creates missing parents and `remove` forgives a
//! missing path. CEL's does neither, so both are spelled out.

use super::{Change, Place};
use crate::convert::Unsupported;
use crate::convert::expr::{EMPTY_LIST, EMPTY_MAP, Expr, Operator, TRUE, and, binary, not, text};
use crate::convert::scope::Scope;
use crate::convert::template::{Spliced, has_placeholder, structured};
use crate::convert::term::{Case, Term};
use crate::convert::types::Class;
use crate::policy::{Node, Parsed};
use crate::{Arena, Value, yaml};

/// What an earlier operation of the same patch did to a place.
enum Earlier {
    /// It made sure that something is there.
    Filled,
    /// It put this value there.
    Set(Expr),
    /// It removed something under it, or moved the items of this list.
    Disturbed { has_moved_items: bool },
}

/// The conversion of one patch.
struct Patch<'p> {
    scope: &'p Scope<'p>,
    spliced: &'p Spliced,
    is_descending: bool,
    /// By JSON Pointer, the latest last.
    earlier: Vec<(Expr, Earlier)>,
    changes: Vec<Change>,
    /// Whether each key that a `replace` names is there. Otherwise Kyverno applies none of the
    /// patch, while CEL would add the key.
    applies: Expr,
    /// Whether a `move` or a `copy` has made it unknown which keys are there.
    has_copied: bool,
}

/// Converts the `patchesJson6902` of `parent`.
pub(super) fn convert(parent: &Node<'_>, scope: &Scope<'_>) -> Parsed<Vec<Change>> {
    let written = parent.field("patchesJson6902");
    let is_descending = parent.field("order").str()? == "Descending";
    let source = written.str()?;
    let converted = scope.splice(source).and_then(|spliced| {
        let arena = Arena::new();
        let Ok(Value::List(operations)) = yaml::read(&arena, &spliced.text) else {
            return Err(Unsupported::new(
                "the patch is known only once its variables have values",
                "write out its operations",
            ));
        };
        let mut patch = Patch {
            scope,
            spliced: &spliced,
            is_descending,
            earlier: Vec::new(),
            changes: Vec::new(),
            applies: TRUE,
            has_copied: false,
        };
        for operation in operations {
            patch.operation(*operation)?;
        }
        let applies = patch.applies.without_implied_presence();
        let changes = patch.changes.into_iter();
        Ok(changes
            .map(|change| change.only_if(applies.clone()))
            .collect())
    });
    converted.map_err(|error| error.at(&written))
}

impl Patch<'_> {
    fn operation(&mut self, operation: Value<'_>) -> Result<(), Unsupported> {
        let op = operation.str_at(&["op"]);
        if !matches!(op, "add" | "replace" | "remove" | "move" | "copy") {
            return Err(Unsupported::new(
                format!(
                    "the operation `{op}` is not converted, since a failed `test` is no error in CEL"
                ),
                "test the field in `preconditions`",
            ));
        }
        let (parent, place) = self.walk(operation.str_at(&["path"]), op)?;
        let last = operation
            .str_at(&["path"])
            .rsplit('/')
            .next()
            .unwrap_or_default();
        let is_item = self.index(last, &parent).is_some() && last != "-1";
        let removes_own_item = self
            .scope
            .loops
            .iter()
            .any(|each| self.index(last, &parent) == Some(each.index.read()));
        if op == "remove" && removes_own_item && !self.is_descending {
            return Err(Unsupported::new(
                "removing an item moves those after it, so this loop removes the wrong ones",
                "set `order: Descending`",
            ));
        }
        if op == "replace" && !is_item && !self.has_copied && self.last_change(&place).is_none() {
            self.applies = and([self.applies.clone(), place.current.when.clone()]);
        }
        self.has_copied |= matches!(op, "move" | "copy");
        let change = match op {
            "remove" => place.remove(),
            "move" | "copy" => {
                let (_, source) = self.walk(operation.str_at(&["from"]), "remove")?;
                place.operation(op, Some(("from", source.pointer)))
            }
            _ => {
                let value = structured(operation.at(&["value"]), &|piece| self.string(piece))?
                    .or_else(Expr::Null);
                self.earlier
                    .push((place.pointer.clone(), Earlier::Set(value.clone())));
                place.operation(op, Some(("value", value)))
            }
        };
        if op == "remove" {
            self.earlier.push((place.pointer, Earlier::Set(Expr::Null)));
        }
        if is_item && op != "replace" {
            self.earlier.push((
                parent.pointer,
                Earlier::Disturbed {
                    has_moved_items: true,
                },
            ));
        }
        self.changes.push(change);
        Ok(())
    }

    /// A string of the patch. A variable in quotes becomes text, and one without keeps its type.
    fn string(&self, piece: &str) -> Result<Term, Unsupported> {
        let is_quoted = ['"', '\''].iter().any(|quote| {
            self.spliced
                .text
                .contains(&format!("{quote}{piece}{quote}"))
        });
        if is_quoted {
            self.spliced.resolve_as_text(piece)
        } else {
            self.spliced.resolve(piece)
        }
    }

    fn last_change(&self, place: &Place) -> Option<&Earlier> {
        self.earlier
            .iter()
            .rev()
            .find(|(pointer, _)| *pointer == place.pointer)
            .map(|(_, earlier)| earlier)
    }

    /// Follows `path`, and for `add` creates what is missing on the way. Returns the last two places.
    fn walk(&mut self, path: &str, op: &str) -> Result<(Place, Place), Unsupported> {
        let steps: Vec<_> = path.split('/').skip(1).collect();
        if !path.starts_with('/') {
            return Err(Unsupported::new(
                "a variable gives the start of a path",
                "write out the path",
            ));
        }
        let mut place = Place::root(self.scope);
        let mut parent = place.clone();
        for (at, step) in steps.iter().enumerate() {
            let next = steps.get(at + 1);
            let has_moved = matches!(
                self.last_change(&place),
                Some(Earlier::Disturbed {
                    has_moved_items: true
                })
            );
            if has_moved && (next.is_some() || op == "remove") {
                return Err(depends_on_earlier());
            }
            parent = place;
            place = self.step(&parent, step)?;
            let Some(next) = next else { break };
            match self.last_change(&place) {
                Some(Earlier::Set(Expr::Null)) => return Err(depends_on_earlier()),
                Some(Earlier::Set(value)) => place.current = Case::new(value.clone(), Class::Any),
                Some(Earlier::Disturbed { .. }) if op == "add" && place.current.when != TRUE => {
                    return Err(depends_on_earlier());
                }
                Some(_) => {}
                None if op == "remove" => self.earlier.push((
                    place.pointer.clone(),
                    Earlier::Disturbed {
                        has_moved_items: false,
                    },
                )),
                None => {
                    if op == "add" {
                        self.prepare(&place, self.index(step, &parent).is_some(), next);
                    }
                    self.earlier.push((place.pointer.clone(), Earlier::Filled));
                }
            }
        }
        if let Some(Earlier::Set(value)) = self.last_change(&place) {
            place.current.when = Expr::Bool(*value != Expr::Null);
        }
        Ok((parent, place))
    }

    /// Creates the map or list at `place` that the step `next` goes into.
    fn prepare(&mut self, place: &Place, is_item: bool, next: &str) {
        let empty = if next == "-" || self.index(next, place).is_some() {
            EMPTY_LIST
        } else {
            EMPTY_MAP
        };
        if is_item {
            // On a list, `add` inserts and does not replace.
            self.changes.push(Change {
                is_preparation: true,
                ..place.set(empty).only_if(not(place.current.when.clone()))
            });
        } else {
            self.changes.extend(place.prepare(empty));
        }
    }

    /// The index that `step` stands for, if it is one.
    fn index(&self, step: &str, parent: &Place) -> Option<Expr> {
        let variable = self
            .spliced
            .whole(step)
            .map(|term| term.single())
            .filter(|case| case.of.class == Class::Number);
        let index = variable
            .map(|case| case.value)
            .or_else(|| step.parse().ok().map(Expr::Int));
        index.filter(|_| parent.current.of.class != Class::Map)
    }

    fn step(&self, parent: &Place, step: &str) -> Result<Place, Unsupported> {
        let list = &parent.current;
        if let Some(index) = self.index(step, parent) {
            let own = self.scope.loops.iter().find(|each| {
                each.index.read() == index && each.list.value == list.or_else(EMPTY_LIST)
            });
            let current = match (own, &index) {
                (Some(each), _) => each.value(),
                (_, Expr::Int(back @ ..0)) => list.entry(binary(
                    Operator::Subtract,
                    list.or_else(EMPTY_LIST).size(),
                    Expr::Int(-back),
                )),
                _ => list.entry(index.clone()),
            };
            return Ok(parent.item(index, current));
        }
        let key = step.replace("~1", "/").replace("~0", "~");
        if !has_placeholder(step) {
            return Ok(parent.below(text(step), list.field(&key)));
        }
        let written = self.spliced.resolve_as_text(step)?.single();
        let is_name = |part: &&Expr| {
            part.is_scalar()
                || matches!(
                    part.last_field(),
                    Some("name" | "namespace" | "kind") | None
                ) && written.of.is_plain
        };
        if !written.value.addends().iter().all(is_name)
            || written
                .value
                .as_text()
                .is_some_and(|known| known.contains('/'))
        {
            return Err(Unsupported::new(
                "a variable in a path may stand for several steps",
                "write out the path",
            ));
        }
        Ok(parent.below(
            written.value,
            list.entry(self.spliced.resolve_as_text(&key)?.single().value),
        ))
    }
}

fn depends_on_earlier() -> Unsupported {
    Unsupported::new(
        "an operation goes through a place that an earlier one removed or moved",
        "give each its own rule",
    )
}
