//! Walking a pattern and an object together.

use bumpalo::collections::{String, Vec};

use super::mismatch::Cause;
use super::{Anchor, Field, Leaf, Mismatch, Pattern};
use crate::go::wildcard;
use crate::{Arena, Map, Value, Violation, image};

/// Keys under which null counts as an empty map, since a chart with nothing to put there leaves
/// null.
const MAPS_LEFT_EMPTY: [&str; 6] = [
    "annotations",
    "labels",
    "matchLabels",
    "nodeSelector",
    "data",
    "stringData",
];

type Checked<'a> = Result<(), Mismatch<'a>>;

/// The mismatch that made a pattern reject an object, with the path to report.
pub(crate) struct Rejection<'a> {
    pub(crate) mismatch: Mismatch<'a>,
    /// The path to report. Without one, Kyverno calls the result an error.
    pub(crate) path: &'a str,
}

impl Pattern {
    /// Matches `object` against the pattern. It stops at the first mismatch, as Kyverno does.
    pub(crate) fn check<'a>(
        &'a self,
        arena: &'a Arena,
        object: Value<'a>,
    ) -> Result<(), Rejection<'a>> {
        let mut matcher = Matcher::new(arena, None);
        matcher
            .value(self, object, &Trail::Root)
            .map_err(|mismatch| {
                let anchors_absent = !matches!(mismatch.cause, Cause::Forbidden(_))
                    && matcher.has_unseen_anchor(self, object);
                Rejection {
                    mismatch,
                    path: if anchors_absent { "" } else { mismatch.path },
                }
            })
    }

    /// Lists every field of `object` that does not match.
    pub(crate) fn violations<'a>(
        &'a self,
        arena: &'a Arena,
        object: Value<'a>,
    ) -> &'a [Violation<'a>] {
        let mut matcher = Matcher::new(arena, Some(arena.vec()));
        // With somewhere to put mismatches, only a skip is left to return, and that is no offence.
        let _ = matcher.value(self, object, &Trail::Root);
        matcher.violations.map_or(&[], Vec::into_bump_slice)
    }
}

/// The way from the root to a value, kept on the stack until a mismatch needs it as text.
enum Trail<'t, 'a> {
    Root,
    Key(&'t Trail<'t, 'a>, &'a str),
    Item(&'t Trail<'t, 'a>, usize, Value<'a>),
}

impl<'a> Trail<'_, 'a> {
    fn write(&self, path: &mut String<'_>) {
        match self {
            Trail::Root => {}
            Trail::Key(parent, key) => {
                parent.write(path);
                path.push_str(key);
            }
            Trail::Item(parent, index, _) => {
                parent.write(path);
                path.push_str(itoa::Buffer::new().format(*index));
            }
        }
        path.push('/');
    }

    /// The name of the container that the value is in, or an empty string.
    fn container(&self) -> &'a str {
        match self {
            Trail::Root => "",
            Trail::Item(Trail::Key(_, list), _, item) if image::is_container_list(list) => {
                item.str_at(&["name"])
            }
            Trail::Key(parent, _) | Trail::Item(parent, ..) => parent.container(),
        }
    }
}

/// The state of one walk over a pattern and an object.
struct Matcher<'a> {
    arena: &'a Arena,
    /// If set, mismatches are collected here and the walk goes on.
    violations: Option<Vec<'a, Violation<'a>>>,
    /// If set, records for each conditional and existence anchor whether its key was ever present.
    anchors_seen: Option<Vec<'a, (&'a Field, bool)>>,
}

impl<'a> Matcher<'a> {
    fn new(arena: &'a Arena, violations: Option<Vec<'a, Violation<'a>>>) -> Self {
        Matcher {
            arena,
            violations,
            anchors_seen: None,
        }
    }

    /// Whether the key of some conditional or existence anchor is nowhere in the object. This takes
    /// a second walk, since few patterns have such anchors and only a mismatch makes them matter.
    fn has_unseen_anchor(&mut self, pattern: &'a Pattern, object: Value<'a>) -> bool {
        if !pattern.depends_on_keys() {
            return false;
        }
        self.anchors_seen = Some(self.arena.vec());
        let _ = self.value(pattern, object, &Trail::Root);
        self.anchors_seen.iter().flatten().any(|(_, seen)| !seen)
    }

    fn note_anchors(&mut self, fields: &'a [Field], map: Map<'a>) {
        let Some(noted) = &mut self.anchors_seen else {
            return;
        };
        for field in fields
            .iter()
            .filter(|field| matches!(field.anchor, Some(Anchor::Condition | Anchor::Existence)))
        {
            let present = map.get(&field.key).is_some();
            match noted
                .iter_mut()
                .find(|(known, _)| known.anchor == field.anchor && known.key == field.key)
            {
                Some((_, seen)) => *seen |= present,
                None => noted.push((field, present)),
            }
        }
    }

    fn mismatch(&self, trail: &Trail<'_, 'a>, cause: Cause<'a>) -> Mismatch<'a> {
        let mut path = String::with_capacity_in(64, self.arena.bump());
        trail.write(&mut path);
        Mismatch {
            path: path.into_bump_str(),
            cause,
        }
    }

    /// Reports a mismatch: collects it if violations are being listed, and otherwise returns it.
    fn offend(&mut self, trail: &Trail<'_, 'a>, cause: Cause<'a>) -> Checked<'a> {
        let mismatch = self.mismatch(trail, cause);
        let Some(violations) = &mut self.violations else {
            return Err(mismatch);
        };
        let (found, expected) = match cause {
            Cause::Differs { found, expected } => (found, expected),
            Cause::NotAMap(found) => (found, "a map"),
            Cause::NotAList(found) | Cause::ExistenceNeedsList(found) => (found, "a list"),
            Cause::Forbidden(found) => (found, "no such field"),
            Cause::NoItemMatches => (Value::Null, "an item that matches"),
            _ => (Value::Null, self.arena.format(format_args!("{mismatch}"))),
        };
        let found = (!found.is_null()).then_some(found);
        violations.push(Violation {
            path: mismatch.path,
            container: trail.container(),
            found,
            expected,
            checks: &[],
        });
        Ok(())
    }

    /// Matches without collecting violations, for anchors that are conditions and not demands.
    fn probe(
        &mut self,
        pattern: &'a Pattern,
        value: Value<'a>,
        trail: &Trail<'_, 'a>,
    ) -> Checked<'a> {
        self.quietly(|matcher| matcher.value(pattern, value, trail))
    }

    /// Runs `check` with the collecting of violations turned off.
    fn quietly(&mut self, check: impl FnOnce(&mut Self) -> Checked<'a>) -> Checked<'a> {
        let violations = self.violations.take();
        let checked = check(self);
        self.violations = violations;
        checked
    }

    fn value(
        &mut self,
        pattern: &'a Pattern,
        value: Value<'a>,
        trail: &Trail<'_, 'a>,
    ) -> Checked<'a> {
        match (pattern, value) {
            (Pattern::Leaf(leaf), _) => self.leaf(leaf, value, trail),
            (Pattern::Map(fields), Value::Map(map)) => self.map(fields, map, trail),
            // Naming the fields that an absent map should have says more than naming the map.
            (Pattern::Map(fields), Value::Null) if self.violations.is_some() => {
                let count_before = self.violations.as_ref().map(Vec::len);
                let _ = self.map(fields, Map::default(), trail);
                if self.violations.as_ref().map(Vec::len) == count_before {
                    self.offend(trail, Cause::NotAMap(value))
                } else {
                    Ok(())
                }
            }
            (Pattern::Map(_), _) => self.offend(trail, Cause::NotAMap(value)),
            (Pattern::List(patterns), Value::List(items)) => self.list(patterns, items, trail),
            (Pattern::List(_), _) => self.offend(trail, Cause::NotAList(value)),
        }
    }

    fn leaf(&mut self, leaf: &'a Leaf, found: Value<'a>, trail: &Trail<'_, 'a>) -> Checked<'a> {
        let matches = match found {
            Value::List(items) => items.iter().all(|item| leaf.matches(*item)),
            _ => leaf.matches(found),
        };
        if matches {
            Ok(())
        } else {
            self.offend(
                trail,
                Cause::Differs {
                    found,
                    expected: leaf.text(),
                },
            )
        }
    }

    fn list(
        &mut self,
        patterns: &'a [Pattern],
        items: &'a [Value<'a>],
        trail: &Trail<'_, 'a>,
    ) -> Checked<'a> {
        let item = |matcher: &mut Self, pattern, at: usize| {
            matcher.value(pattern, items[at], &Trail::Item(trail, at, items[at]))
        };
        match patterns {
            [] => self.offend(trail, Cause::EmptyPatternList),
            [Pattern::Leaf(leaf), ..] => self.leaf(leaf, Value::List(items), trail),
            [each @ Pattern::Map(_), ..] => {
                self.some_apply(items.len(), |matcher, at| item(matcher, each, at))
            }
            _ if items.len() < patterns.len() => {
                let too_few = self.offend(
                    trail,
                    Cause::TooFewItems {
                        found: items.len(),
                        expected: patterns.len(),
                    },
                );
                too_few.map_err(|mismatch| Mismatch {
                    path: "",
                    ..mismatch
                })
            }
            _ => self.some_apply(patterns.len(), |matcher, at| {
                item(matcher, &patterns[at], at)
            }),
        }
    }

    /// Runs `count` checks, and returns the first failure. The result is a skip only if all are
    /// skips.
    fn some_apply(
        &mut self,
        count: usize,
        check: impl Fn(&mut Self, usize) -> Checked<'a>,
    ) -> Checked<'a> {
        let mut skips = self.arena.vec();
        for at in 0..count {
            match check(self, at) {
                Err(skip) if skip.is_skip() => skips.push(skip),
                checked => checked?,
            }
        }
        self.skip_at(count, skips)
    }

    /// Returns a skip if there are at least `enough` skips, and at least one.
    fn skip_at(&self, enough: usize, skips: Vec<'a, Mismatch<'a>>) -> Checked<'a> {
        if skips.len() >= enough.max(1) {
            return Err(Mismatch {
                path: "",
                cause: Cause::NothingApplies(skips.into_bump_slice()),
            });
        }
        Ok(())
    }

    fn map(&mut self, fields: &'a [Field], map: Map<'a>, trail: &Trail<'_, 'a>) -> Checked<'a> {
        self.note_anchors(fields, map);
        let (guards, plain) =
            fields.split_at(fields.iter().take_while(|field| field.is_guard()).count());
        // An unmet conditional or global anchor leaves the map out, and later guards only add to
        // the reasons. Guards under which nothing applies leave it out only all together.
        let mut skips = self.arena.vec();
        let mut is_left_out = false;
        for field in guards {
            let checked = if is_left_out {
                self.quietly(|it| it.field(field, map, trail))
            } else {
                self.field(field, map, trail)
            };
            match checked {
                Err(skip) if skip.is_skip() => {
                    is_left_out |= !matches!(skip.cause, Cause::NothingApplies(_));
                    skips.push(skip);
                }
                Err(_) if is_left_out => {}
                checked => checked?,
            }
        }
        self.skip_at(if is_left_out { 1 } else { guards.len() }, skips)?;
        plain
            .iter()
            .try_for_each(|field| self.field(field, map, trail))
    }

    fn field(&mut self, field: &'a Field, map: Map<'a>, trail: &Trail<'_, 'a>) -> Checked<'a> {
        if field.key_is_wildcard {
            // Kyverno picks one of the matching keys at random. Any of them may be the one that
            // fails.
            let mut matching = self.arena.vec();
            matching.extend(
                map.entries()
                    .iter()
                    .filter(|(key, _)| wildcard::matches(&field.key, key)),
            );
            matching.sort_unstable_by_key(|(key, _): &(&str, Value<'_>)| *key);
            if !matching.is_empty() {
                return matching
                    .iter()
                    .try_for_each(|(key, value)| self.entry(field, key, Some(*value), trail));
            }
        }
        let found = map
            .get(&field.key)
            .map(|value| match (value, &field.pattern) {
                (Value::Null, Pattern::Map(_)) if MAPS_LEFT_EMPTY.contains(&field.key.as_str()) => {
                    Value::Map(Map::default())
                }
                _ => value,
            });
        self.entry(field, &field.key, found, trail)
    }

    /// Matches one field of a pattern against what the object has under `key`.
    fn entry(
        &mut self,
        field: &'a Field,
        key: &'a str,
        found: Option<Value<'a>>,
        parent: &Trail<'_, 'a>,
    ) -> Checked<'a> {
        let pattern = &field.pattern;
        let trail = &Trail::Key(parent, key);
        match (field.anchor, found) {
            (None | Some(Anchor::AddIfAbsent), _) => match (pattern, found.unwrap_or_default()) {
                (Pattern::Leaf(leaf), Value::Null)
                    if leaf.text() == "*" && self.violations.is_none() =>
                {
                    self.offend(parent, Cause::Absent(key))
                }
                (Pattern::Leaf(leaf), value) if leaf.text() == "*" && !value.is_null() => Ok(()),
                (_, value) => self.value(pattern, value, trail),
            },
            (Some(Anchor::Condition), None) => Err(Mismatch {
                path: "",
                cause: Cause::ConditionKeyAbsent,
            }),
            (Some(_), None) => Ok(()),
            (Some(Anchor::Equality), Some(value)) => self.value(pattern, value, trail),
            (Some(Anchor::Negation), Some(value)) => self.offend(trail, Cause::Forbidden(value)),
            (Some(Anchor::Existence), Some(value)) => self.existence(pattern, value, trail),
            (Some(anchor @ (Anchor::Condition | Anchor::Global)), Some(value)) => {
                self.probe(pattern, value, trail).map_err(|inner| {
                    let inner = self.arena.bump().alloc(inner);
                    let unmet = if anchor == Anchor::Global {
                        Cause::GlobalUnmet
                    } else {
                        Cause::ConditionUnmet
                    };
                    Mismatch {
                        path: inner.path,
                        cause: unmet(inner),
                    }
                })
            }
        }
    }

    /// Checks a `^(key)` anchor: each of its patterns must match some item of the list.
    fn existence(
        &mut self,
        pattern: &'a Pattern,
        value: Value<'a>,
        trail: &Trail<'_, 'a>,
    ) -> Checked<'a> {
        let Value::List(items) = value else {
            return self.offend(trail, Cause::ExistenceNeedsList(value));
        };
        let Pattern::List(wanted) = pattern else {
            return self.offend(trail, Cause::ExistenceNeedsMaps);
        };
        wanted.iter().try_for_each(|pattern| {
            let mut candidates = items.iter().enumerate();
            match pattern {
                Pattern::Map(_)
                    if candidates.any(|(at, item)| {
                        self.probe(pattern, *item, &Trail::Item(trail, at, *item))
                            .is_ok()
                    }) =>
                {
                    Ok(())
                }
                Pattern::Map(_) => self.offend(trail, Cause::NoItemMatches),
                _ => self.offend(trail, Cause::ExistenceNeedsMaps),
            }
        })
    }
}
