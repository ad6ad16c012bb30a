//! A rule's `exclude` and a PolicyException's `podSecurity`, which have one form.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::controls::CONTROLS;
use super::pod::{Holder, Inspection, Offence, Pod, Wrong};
use crate::go::{self, wildcard};
use crate::policy::{Node, Parsed};
use crate::{Arena, Value};

/// The controls that read only containers, so that an exclusion from them needs `images`.
const CONTAINER_CONTROLS: [&str; 5] = [
    "Capabilities",
    "Host Ports",
    "Privilege Escalation",
    "Privileged Containers",
    "/proc Mount Type",
];

/// A list of what to excuse.
#[derive(Debug, Default)]
pub(crate) struct Exclusions(Vec<Exclusion>);

/// Excuses offences against one control, optionally only for some images, one field and some
/// values.
#[derive(Debug)]
struct Exclusion {
    control: &'static str,
    /// Patterns for images. With any, it covers the fields of those containers; without, the fields
    /// of the Pod.
    images: Vec<String>,
    /// A path with `*` for each index, or empty for all of the control's fields.
    field: String,
    values: Vec<String>,
}

impl Exclusions {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.each(Exclusion::read).map(Exclusions)
    }

    /// Reads a rule's `exclude`, which Kyverno holds to more than an exception.
    pub(super) fn read_strictly(node: &Node<'_>) -> Parsed<Self> {
        let read = |item: &Node<'_>| match Exclusion::read(item)? {
            it if it.field.is_empty() != it.values.is_empty() => {
                Err(item.error("give both restrictedField and values, or neither"))
            }
            it if it.images.is_empty() && CONTAINER_CONTROLS.contains(&it.control) => Err(item
                .error(
                    "this control is about containers; say which with `images`, such as [\"*\"]",
                )),
            it => Ok(it),
        };
        node.each(read).map(Exclusions)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes the offences that these cover out of `inspection`.
    pub(super) fn excuse(&self, inspection: &mut Inspection<'_>) {
        for exclusion in &self.0 {
            if inspection
                .offences
                .iter()
                .any(|offence| offence.control.name == exclusion.control)
            {
                exclusion.excuse(inspection);
            }
        }
    }
}

impl Exclusion {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("controlName images restrictedField values")?;
        let mut names: Vec<_> = CONTROLS
            .iter()
            .map(|it| (it.name, it.name))
            .filter(|(name, _)| !name.is_empty())
            .collect();
        names.dedup();
        let control = node
            .field("controlName")
            .one_of(&names)?
            .ok_or_else(|| node.error("controlName is required"))?;
        let field = node.field("restrictedField").str()?.to_owned();
        let values = node.field("values").strings()?;
        Ok(Exclusion {
            control,
            images: node.field("images").strings()?,
            field,
            values,
        })
    }

    /// Inspects the part of the Pod that this covers, and removes from `whole` one offence like
    /// each found there.
    fn excuse(&self, whole: &mut Inspection<'_>) {
        let controls = CONTROLS
            .iter()
            .filter(|control| control.name == self.control);
        let part = Inspection::of(
            whole.arena,
            self.part_of(whole.arena, whole.pod),
            whole.minor,
            controls,
        );
        let excused: Vec<_> = part
            .offences
            .iter()
            .filter(|offence| self.allows(offence))
            .collect();
        for of_one_control in excused.chunk_by(|a, b| a.control.id == b.control.id) {
            self.cancel(whole, of_one_control);
        }
    }

    /// Removes from `whole` the first offence like each of `excused`. As in Kyverno, the control's
    /// last offence moves into its place.
    fn cancel(&self, whole: &mut Inspection<'_>, excused: &[&Offence<'_>]) {
        let is_own = |offence: &Offence<'_>| {
            excused
                .first()
                .is_some_and(|it| it.control.id == offence.control.id)
        };
        let Some(start) = whole.offences.iter().position(is_own) else {
            return;
        };
        let end = start
            + whole.offences[start..]
                .iter()
                .take_while(|offence| is_own(offence))
                .count();
        let mut positions = FxHashMap::<_, BTreeSet<usize>>::default();
        for at in start..end {
            positions
                .entry(self.likeness(&whole.offences[at]))
                .or_default()
                .insert(at);
        }
        let mut last = end;
        for offence in excused {
            let Some(at) = positions
                .get_mut(&self.likeness(offence))
                .and_then(BTreeSet::pop_first)
            else {
                continue;
            };
            last -= 1;
            whole.offences.swap(at, last);
            if let Some(moved) = positions.get_mut(&self.likeness(&whole.offences[at]))
                && moved.remove(&last)
            {
                moved.insert(at);
            }
        }
        whole.offences.drain(last..end);
    }

    /// The key by which two offences count as alike: the path without indexes, and the container's
    /// name.
    fn likeness(&self, offence: &Offence<'_>) -> (Vec<u8>, String) {
        let container = if self.images.is_empty() {
            ""
        } else {
            offence.holder.value.str_at(&["name"])
        };
        (generic(offence.path).collect(), container.to_owned())
    }

    /// The part of the Pod that this covers: the containers with its images, or else the Pod's own
    /// fields.
    fn part_of<'a>(&self, arena: &'a Arena, pod: Pod<'a>) -> Pod<'a> {
        if self.images.is_empty() {
            // Kyverno leaves one blank container in, so what that lacks is excused in one real
            // container too.
            return Pod {
                containers: arena.slice(&[Holder::new(Some(("containers", 0)), Value::Null)]),
                ..pod
            };
        }
        let matching = pod
            .containers
            .iter()
            .filter(|it| matches_any(&self.images, it.value.str_at(&["image"])));
        Pod {
            spec: Value::Null,
            annotations: Value::Null,
            containers: arena.collect(matching.copied()),
            ..pod
        }
    }

    /// Whether the offence is in this exclusion's field, with one of its values.
    fn allows(&self, offence: &Offence<'_>) -> bool {
        let is_listed = |value: &Value<'_>| {
            self.values.is_empty() || matches_any(&self.values, &go::fmt::value(*value))
        };
        self.field.is_empty()
            || generic(offence.path).eq(self.field.bytes())
                && match offence.wrong {
                    Wrong::Missing | Wrong::Present | Wrong::Value(Value::Str("")) => true,
                    Wrong::Value(Value::List(values)) => values.iter().all(is_listed),
                    Wrong::Value(value) => is_listed(&value),
                }
    }
}

fn matches_any(patterns: &[String], text: &str) -> bool {
    patterns
        .iter()
        .any(|pattern| wildcard::matches(pattern, text))
}

/// `path` with `*` for each run of digits.
fn generic(path: &str) -> impl Iterator<Item = u8> {
    let runs = path
        .as_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    runs.filter_map(|run| run.first())
        .map(|byte| if byte.is_ascii_digit() { b'*' } else { *byte })
}
