//! The macros that visit a list or a map.

use super::{Local, Locals, Scope, settle};
use crate::Value;
use crate::cel::error::{Evaluated, NO_OVERLOAD};
use crate::cel::node::{Fold, Loop};
use crate::cel::{Error, Val};

/// One iteration of a loop.
#[derive(Clone, Copy)]
struct Round<'a> {
    /// The list's index, or the map's key.
    key: Val<'a>,
    value: Val<'a>,
    /// What a macro with one variable binds: the list's item, or the map's key.
    lone: Val<'a>,
}

impl<'a> Scope<'_, 'a> {
    /// Evaluates a macro over the items of a list or the entries of a map.
    pub(super) fn comprehension(&self, each: &'a Loop, locals: Locals<'_, 'a>) -> Evaluated<'a> {
        let range = self.eval(&each.range, locals)?;
        if let Val::JsonList(items) = range
            && let Some(positions) = self.relevant_items(each, items, locals)
        {
            self.fold(each, self.rounds_at(each, items, positions), locals)
        } else if let Some(items) = range.items() {
            let rounds = (0..).zip(items).map(|(at, value)| Round {
                key: Val::Int(at),
                value,
                lone: value,
            });
            self.fold(each, rounds, locals)
        } else if let Some(entries) = range.entries() {
            self.fold(
                each,
                entries.map(|(key, value)| Round {
                    key,
                    value,
                    lone: key,
                }),
                locals,
            )
        } else {
            Err(self.not_iterable(range))
        }
    }

    /// Returns the rounds for the items at `positions`. Those in between still cost what every
    /// round does, so that a loop which is too long for Kyverno is too long here.
    fn rounds_at(
        &self,
        each: &'a Loop,
        items: &'a [Value<'a>],
        positions: Vec<usize>,
    ) -> impl Iterator<Item = Round<'a>> {
        let mut next = 0;
        let ends = positions.into_iter().chain([items.len()]);
        ends.map_while(move |position| {
            self.charge((position - next) * each.cost).ok()?;
            next = position + 1;
            let value = Val::from(*items.get(position)?);
            Some(Round {
                key: Val::Int(i64::try_from(position).ok()?),
                value,
                lone: value,
            })
        })
    }

    /// Evaluates the body in each round, and combines the values as the macro says.
    fn fold(
        &self,
        each: &'a Loop,
        rounds: impl Iterator<Item = Round<'a>>,
        locals: Locals<'_, 'a>,
    ) -> Evaluated<'a> {
        let results = rounds
            .take_while(|_| self.charge(each.cost).is_ok())
            .filter_map(|round| {
                Some(
                    self.round(each, round, locals)
                        .transpose()?
                        .map(|result| (round, result)),
                )
            });
        let folded = match each.fold {
            Fold::All | Fold::Exists => settle(each.fold == Fold::Exists, results.map(truth)),
            Fold::ExistsOne => {
                let matches: Evaluated<usize> =
                    results.map(|result| truth(result).map(usize::from)).sum();
                matches.map(|count| Val::Bool(count == 1))
            }
            Fold::List => self.try_list(results.map(|result| Ok(result?.1))),
            Fold::Map => self.try_map(
                results.map(|result| result.map(|(round, value)| (round.key, value))),
                true,
            ),
            Fold::MapEntries => self.merge_maps(results.map(|result| Ok(result?.1))),
            Fold::SortBy => {
                self.sorted(results.map(|result| result.map(|(round, key)| (key, round.lone))))
            }
        };
        // The cost limit may have cut the rounds short.
        self.charge(0).and(folded)
    }

    /// Evaluates the body in one round. Returns `None` if the filter leaves the round out.
    #[inline]
    fn round(
        &self,
        each: &'a Loop,
        round: Round<'a>,
        outer: Locals<'_, 'a>,
    ) -> Evaluated<'a, Option<Val<'a>>> {
        let key = Local {
            value: Ok(round.key),
            outer,
        };
        let local = if each.two_variables {
            Local {
                value: Ok(round.value),
                outer: Some(&key),
            }
        } else {
            Local {
                value: Ok(round.lone),
                outer,
            }
        };
        match &each.filter {
            Some(filter) if !self.test(filter, Some(&local))? => Ok(None),
            _ => self.eval(&each.body, Some(&local)).map(Some),
        }
    }

    /// Merges maps into one. A key that two of them have is an error.
    fn merge_maps(&self, maps: impl Iterator<Item = Evaluated<'a>>) -> Evaluated<'a> {
        let maps = self.gather(maps)?;
        if maps.iter().any(|map| map.entries().is_none()) {
            return Err(NO_OVERLOAD);
        }
        self.try_map(
            maps.iter()
                .filter_map(|map| map.entries())
                .flatten()
                .map(Ok),
            true,
        )
    }

    /// Sorts `(key, value)` pairs by their keys, and returns the list of the values.
    pub(in crate::cel) fn sorted(
        &self,
        pairs: impl Iterator<Item = Evaluated<'a, (Val<'a>, Val<'a>)>>,
    ) -> Evaluated<'a> {
        let pairs = self.gather(pairs)?;
        for (key, _) in pairs.iter() {
            if key.order(*key).is_none() {
                return Err(Error::Failed("list elements must be comparable"));
            }
            if key.type_of() != pairs[0].0.type_of() {
                return Err(Error::Failed("list elements must have the same type"));
            }
            self.charge_bytes(key.byte_len())?;
        }
        pairs.sort_by(|a, b| a.0.order(b.0).unwrap_or(std::cmp::Ordering::Equal));
        self.list(pairs.iter().map(|(_, value)| *value))
    }

    /// Makes the error for a loop over something that is no list or map. It names cel-go's Go type,
    /// as Kyverno's message does.
    fn not_iterable(&self, range: Val<'a>) -> Error<'a> {
        let go_type = match range {
            Val::Null => "types.Null",
            Val::Bool(_) => "types.Bool",
            Val::Int(_) => "types.Int",
            Val::Uint(_) => "types.Uint",
            Val::Double(_) => "types.Double",
            Val::Str(_) => "types.String",
            Val::Optional(_) => "*types.Optional",
            other => other.type_name(),
        };
        self.fail(format_args!("got '{go_type}', expected iterable type"))
    }
}

/// The value of a round's body, which must be true or false.
#[inline]
fn truth<'a>(result: Evaluated<'a, (Round<'a>, Val<'a>)>) -> Evaluated<'a, bool> {
    match result?.1 {
        Val::Bool(flag) => Ok(flag),
        _ => Err(NO_OVERLOAD),
    }
}
