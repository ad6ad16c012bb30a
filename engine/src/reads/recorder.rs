//! Gathers what the walkers find.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::origins::{Literal, MAX_LITERALS, Origin};
use super::{FieldRead, ObjectPath, Origins, ReadStep, Reads, path_of};
use crate::{Document, FieldPath};

/// How many origins one value may have, and how many steps each, before we stop following it.
/// A chain of variables can double both at every link.
const MAX_ORIGINS: usize = 64;
const MAX_STEPS: usize = 32;

/// A place where a policy names a key of something in the object.
#[derive(Debug)]
pub(crate) struct FieldAccess {
    /// The fields of the object in which the key may be looked for.
    pub(crate) owners: Vec<ObjectPath>,
    pub(crate) key: String,
    /// The field of the policy that names it.
    pub(crate) written_at: Rc<FieldPath>,
    /// Whether `key` is written in an expression in the value of `written_at`. Otherwise it is the
    /// YAML key of `written_at` itself, as in a pattern.
    pub(crate) is_in_text: bool,
    /// Whether the key may also be looked for in something that is no part of the object.
    pub(crate) may_be_elsewhere: bool,
    /// Whether the key may instead be an item that is looked for in a list, as with CEL's `in`.
    pub(crate) may_be_item: bool,
    /// Whether the expression fails if the key is absent, with nothing that tests for it first.
    pub(crate) is_unguarded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NameKind {
    /// A variable that starts a plain chain of keys, which therefore fails.
    RequiredVariable,
    /// A variable anywhere else, which is null.
    Variable,
    Function,
}

/// A name in a JMESPath expression that nothing defines.
#[derive(Debug)]
pub(crate) struct UndefinedName {
    pub(crate) kind: NameKind,
    pub(crate) name: String,
    pub(crate) written_at: Rc<FieldPath>,
}

#[derive(Clone, Default)]
struct Usage {
    whole: bool,
    literals: BTreeSet<Literal>,
}

/// What has been found so far in one rule.
#[derive(Default)]
pub(crate) struct Recorder {
    fields: BTreeMap<ObjectPath, Usage>,
    pub(crate) accesses: Vec<FieldAccess>,
    pub(crate) undefined_names: Vec<UndefinedName>,
    /// The field of the policy that is being walked.
    position: Rc<FieldPath>,
    is_in_text: bool,
}

impl Recorder {
    /// Says that what follows is written in the text of this field of the policy.
    pub(crate) fn enter_text(&mut self, field: FieldPath) {
        self.position = Rc::new(field);
        self.is_in_text = true;
    }

    /// Says that what follows is written as the key of this field of the policy.
    pub(crate) fn enter_key(&mut self, field: FieldPath) {
        self.position = Rc::new(field);
        self.is_in_text = false;
    }

    /// Follows a key that the policy names, and returns what is there.
    pub(crate) fn key(&mut self, owner: &Origins, key: &str) -> Origins {
        self.note_access(owner, key);
        self.step(owner, &ReadStep::Key(key.into()))
    }

    /// Records that the policy names `key` of `owner`, without reading it.
    pub(crate) fn note_access(&mut self, owner: &Origins, key: &str) {
        let owners: Vec<ObjectPath> = owner.direct_fields().cloned().collect();
        if owners.is_empty() {
            return;
        }
        self.accesses.push(FieldAccess {
            may_be_elsewhere: !owner.is_only_fields(),
            owners,
            key: key.to_owned(),
            written_at: Rc::clone(&self.position),
            is_in_text: self.is_in_text,
            may_be_item: false,
            is_unguarded: false,
        });
    }

    /// Records that the policy looks for `text` among the keys or the items of `owner`.
    pub(crate) fn note_membership(&mut self, owner: &Origins, text: &str) {
        let first_new = self.accesses.len();
        self.note_access(owner, text);
        for access in &mut self.accesses[first_new..] {
            access.may_be_item = true;
        }
    }

    pub(crate) fn note_unknown(&mut self, kind: NameKind, name: &str) {
        self.undefined_names.push(UndefinedName {
            kind,
            name: name.to_owned(),
            written_at: Rc::clone(&self.position),
        });
    }

    /// Takes one step into a value, and returns what is there.
    pub(crate) fn step(&mut self, owner: &Origins, step: &ReadStep) -> Origins {
        let mut found = Origins {
            parts: BTreeSet::new(),
            ..owner.clone()
        };
        for part in &owner.parts {
            found.parts.extend(self.step_into(part, step));
        }
        if found.parts.is_empty() && !owner.parts.is_empty() {
            found.add(Origins::other());
        }
        self.bounded(found)
    }

    /// Returns `None` if `step` leads to another part of a list or map that an expression built.
    fn step_into(&mut self, part: &Origin, step: &ReadStep) -> Option<Origin> {
        let mut part = part.clone();
        if part.within.is_empty() {
            if let Some(path) = &mut part.field {
                path.push(step.clone());
                self.fields.entry(path.clone()).or_default();
            }
            return Some(part);
        }
        match (part.within.remove(0), step) {
            (ReadStep::Key(own), ReadStep::Key(wanted)) if own != *wanted => None,
            _ => Some(part),
        }
    }

    /// Returns the elements of a `foreach`. A map that an expression built is the only one.
    pub(crate) fn elements(&mut self, list: &Origins) -> Origins {
        let is_map = |part: &Origin| {
            part.within
                .first()
                .is_some_and(|it| *it != ReadStep::AnyItem)
        };
        let (maps, parts): (BTreeSet<_>, _) = list.parts.iter().cloned().partition(is_map);
        let mut elements = self.step(
            &Origins {
                parts,
                ..list.clone()
            },
            &ReadStep::AnyItem,
        );
        elements.parts.extend(maps);
        elements
    }

    /// Returns the items of a list, with those that are lists themselves replaced by their items.
    pub(crate) fn flattened_items(&mut self, list: &Origins) -> Origins {
        let mut items = self.step(list, &ReadStep::AnyItem);
        for item in std::mem::take(&mut items.parts) {
            // The lists of Kubernetes objects do not hold lists, so their items stay as they are.
            let may_be_list = match (item.within.first(), &item.field) {
                (Some(step), _) => *step == ReadStep::AnyItem,
                (None, Some(path)) => path.last() != Some(&ReadStep::AnyItem),
                (None, None) => false,
            };
            if may_be_list {
                items
                    .parts
                    .extend(self.step_into(&item, &ReadStep::AnyItem));
            } else {
                items.parts.insert(item);
            }
        }
        items
    }

    /// Returns `value` if it is small enough to follow. Otherwise all of it counts as read.
    pub(crate) fn bounded(&mut self, mut value: Origins) -> Origins {
        let is_deep =
            |part: &Origin| part.within.len() + part.field.as_ref().map_or(0, Vec::len) > MAX_STEPS;
        if value.parts.len() > MAX_ORIGINS || value.parts.iter().any(is_deep) {
            self.read_whole(&value);
            return Origins::other();
        }
        if value.computed_from.len() > MAX_ORIGINS {
            value.computed_from.clear();
        }
        value
    }

    /// Records that everything in `value` counts.
    pub(crate) fn read_whole(&mut self, value: &Origins) {
        for path in value.fields() {
            self.fields.entry(path.clone()).or_default().whole = true;
        }
    }

    /// Records that everything under the field at the end of `keys` counts.
    pub(crate) fn read_field(&mut self, keys: &[&str]) {
        self.read_whole(&Origins::field(keys));
    }

    /// Records that the keys or the length of `value` count, and returns what comes of them.
    pub(crate) fn read_outline(&mut self, value: &Origins) -> Origins {
        self.step(value, &ReadStep::AnyItem);
        Origins {
            computed_from: value.direct_fields().cloned().collect(),
            ..Origins::other()
        }
    }

    /// Records a comparison or a call, which reads all of its operands, and returns its result.
    pub(crate) fn compute(&mut self, operands: impl IntoIterator<Item = Origins>) -> Origins {
        let mut all = Origins::default();
        for operand in operands {
            all.add(operand);
        }
        self.read_whole(&all);
        let mut result = Origins::other();
        result.computed_from = all.fields().chain(&all.computed_from).cloned().collect();
        for path in &result.computed_from {
            let known = &mut self.fields.entry(path.clone()).or_default().literals;
            let room = MAX_LITERALS.saturating_sub(known.len());
            known.extend(all.literals.iter().take(room).cloned());
        }
        // `quantity('1Gi')` still stands for its literal.
        if result.computed_from.is_empty() {
            result.literals = all.literals;
        }
        self.bounded(result)
    }

    /// Adds a copy of each read of `spec` and `metadata`, moved down to a controller's Pod template.
    pub(crate) fn repeat_under(&mut self, templates: &[&[&str]]) {
        let written = self.fields.clone();
        for template in templates {
            for (path, usage) in &written {
                if matches!(path.first(), Some(ReadStep::Key(key)) if key == "spec" || key == "metadata")
                {
                    let moved = [path_of(template), path.clone()].concat();
                    let known = self.fields.entry(moved).or_default();
                    known.whole |= usage.whole;
                    known.literals.extend(usage.literals.iter().cloned());
                }
            }
        }
    }

    /// The fields that have been read.
    pub(crate) fn reads(&self) -> Reads {
        let fields = self.fields.iter().map(|(path, usage)| FieldRead {
            path: path.clone(),
            whole: usage.whole,
            literals: usage
                .literals
                .iter()
                .filter_map(|json| Document::from_json(json).ok())
                .collect(),
        });
        Reads {
            fields: fields.collect(),
        }
    }
}
