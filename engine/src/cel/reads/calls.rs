//! What operators, functions and macros read.

use super::{Analysis, Guards, ReadsWalker};
use crate::cel::Val;
use crate::cel::node::Constant;
use crate::cel::syntax::{Kind, Syntax};
use crate::reads::{Origins, ReadStep};

impl ReadsWalker<'_> {
    pub(super) fn operator_or_function(&mut self, name: &str, arguments: &[Syntax]) -> Analysis {
        match (name, arguments) {
            ("_&&_" | "_||_", _) => {
                let operands = arguments.iter().map(|it| self.walk(it).guards).collect();
                truth(match name {
                    "_&&_" => Guards::all(operands, self.recorder),
                    _ => Guards::any(operands, self.recorder),
                })
            }
            ("!_", [operand]) => truth(self.walk(operand).guards.negated()),
            ("_?_:_", [test, yes, no]) => self.conditional(test, yes, no),
            ("_[_]" | "_[?_]" | "_?._", [owner, key]) => self.index(owner, key, name != "_[_]"),
            ("dyn", [operand]) => self.walk(operand),
            ("size" | "type", [operand]) => self.outline(operand),
            ("_+_", [left, right]) => self.add(left, right),
            ("@in", [needle, haystack]) => self.membership(needle, haystack),
            ("_==_" | "_!=_", [operand, other] | [other, operand]) if is_null(other) => {
                self.null_test(operand)
            }
            ("_==_" | "_!=_" | "_<_" | "_<=_" | "_>_" | "_>=_", _) => {
                truth(self.compute(arguments).guards)
            }
            _ => self.compute(arguments),
        }
    }

    pub(super) fn macro_or_method(
        &mut self,
        target: &Syntax,
        name: &str,
        arguments: &[Syntax],
    ) -> Analysis {
        match (name, arguments) {
            ("or" | "orValue", [fallback]) => {
                let mut value = self.walk(target);
                let fallback = self.walk(fallback);
                value.origins.add(fallback.origins);
                value.guards.absorb(fallback.guards);
                value.is_optional = name == "or";
                value
            }
            ("value", []) => Analysis {
                is_optional: false,
                ..self.walk(target)
            },
            ("hasValue", []) => truth(self.walk(target).guards),
            ("size", []) => self.outline(target),
            ("flatten", []) => {
                let mut list = self.walk(target);
                let items = self.recorder.flattened_items(&list.origins);
                list.origins = items.under(ReadStep::AnyItem);
                list
            }
            ("optMap" | "optFlatMap", [local, body]) => {
                let value = self.walk(target);
                let mut result = self.with_local(local, Analysis::of(value.origins), body);
                result.guards.absorb(value.guards);
                result.is_optional = true;
                result
            }
            ("bind", [local, value, body]) => {
                let value = self.walk(value);
                self.with_local(local, value, body)
            }
            ("all" | "exists" | "exists_one" | "existsOne", [_, _] | [_, _, _]) => {
                self.comprehension(name, target, arguments.split_at(arguments.len() - 1))
            }
            ("map" | "sortBy", [_, _] | [_, _, _]) => {
                self.comprehension(name, target, arguments.split_at(1))
            }
            ("transformList" | "transformMap" | "transformMapEntry", [_, _, _] | [_, _, _, _]) => {
                self.comprehension(name, target, arguments.split_at(2))
            }
            _ => self.compute([target].into_iter().chain(arguments)),
        }
    }

    /// A function that may read all of every operand.
    fn compute<'s>(&mut self, operands: impl IntoIterator<Item = &'s Syntax>) -> Analysis {
        let mut result = Analysis::default();
        let mut values = Vec::new();
        for operand in operands {
            let operand = self.walk(operand);
            result.guards.absorb(operand.guards);
            values.push(operand.origins);
        }
        result.origins = self.recorder.compute(values);
        result
    }

    /// A function that reads only the type, the length or the keys of its operand.
    fn outline(&mut self, operand: &Syntax) -> Analysis {
        let operand = self.walk(operand);
        Analysis {
            guards: operand.guards,
            ..Analysis::of(self.recorder.read_outline(&operand.origins))
        }
    }

    /// A comparison with null, which reads nothing under its operand.
    fn null_test(&mut self, operand: &Syntax) -> Analysis {
        truth(self.walk(operand).guards)
    }

    /// `+`. It joins lists, so its result stands for both operands.
    fn add(&mut self, left: &Syntax, right: &Syntax) -> Analysis {
        let mut sum = self.walk(left);
        let right = self.walk(right);
        sum.origins.add(right.origins);
        sum.guards.absorb(right.guards);
        sum
    }

    /// `needle in haystack`, which looks among a list's items or a map's keys.
    fn membership(&mut self, needle: &Syntax, haystack: &Syntax) -> Analysis {
        let key = needle.as_text();
        let needle = self.walk(needle);
        let haystack = self.walk(haystack);
        let mut guards = needle.guards;
        guards.absorb(haystack.guards);
        if let Some(key) = key {
            self.recorder.note_membership(&haystack.origins, key);
        }
        // Only a map has the key, and this may be a list, so the step is not recorded as a read.
        let step = key.map_or(ReadStep::AnyKey, |key| ReadStep::Key(key.into()));
        guards.tests(&haystack.origins.assumed_at(&step));
        let items = self.recorder.step(&haystack.origins, &ReadStep::AnyItem);
        self.recorder.compute([needle.origins, items]);
        truth(guards)
    }

    fn conditional(&mut self, test: &Syntax, yes: &Syntax, no: &Syntax) -> Analysis {
        let test = self.walk(test).guards;
        let yes = self.walk(yes);
        let no = self.walk(no);
        let mut guards = yes.guards.given(&test, self.recorder);
        let test = test.negated();
        guards.absorb(no.guards.given(&test, self.recorder));
        guards.absorb(test);
        Analysis {
            origins: yes.origins.or(no.origins),
            is_optional: yes.is_optional || no.is_optional,
            guards,
        }
    }

    fn index(&mut self, owner: &Syntax, key: &Syntax, is_optional: bool) -> Analysis {
        if let Some(key) = key.as_text() {
            return self.select(owner, key, is_optional);
        }
        let step = match key.kind {
            Kind::Literal(_) => ReadStep::AnyItem,
            _ => ReadStep::AnyKey,
        };
        let mut analysis = self.walk(owner);
        let key = self.walk(key);
        self.recorder.read_whole(&key.origins);
        analysis.origins = self.recorder.step(&analysis.origins, &step);
        analysis.is_optional |= is_optional;
        analysis.guards.absorb(key.guards);
        analysis
    }

    /// Walks `body` with the name `local` bound to `value`.
    fn with_local(&mut self, local: &Syntax, value: Analysis, body: &Syntax) -> Analysis {
        self.names
            .push((local.qualified_name().unwrap_or_default(), value));
        let result = self.walk(body);
        self.names.pop();
        result
    }

    /// A macro that loops. After its `locals` come its `parts`: a body, or a filter and a body.
    fn comprehension(
        &mut self,
        name: &str,
        target: &Syntax,
        (locals, parts): (&[Syntax], &[Syntax]),
    ) -> Analysis {
        let range = self.walk(target);
        let item = self.recorder.step(&range.origins, &ReadStep::AnyItem);
        let outer_names = self.names.len();
        // Of two variables, the first is the index or the key.
        for (local, origins) in locals.iter().rev().zip([item, Origins::other()]) {
            self.bind(&local.qualified_name().unwrap_or_default(), origins);
        }
        let mut walked: Vec<Analysis> = parts.iter().map(|part| self.walk(part)).collect();
        self.names.truncate(outer_names);

        let body = walked.pop().unwrap_or_default();
        let filter = walked.pop().unwrap_or_default().guards;
        let mut guards = range.guards;
        guards.absorb(body.guards.given(&filter, self.recorder));
        // Whatever later loops over the result sees only the items that passed the filter.
        self.present.extend(filter.present_if_true.iter().cloned());
        guards.absorb(filter);
        // A loop over a map is one way to test for its keys.
        guards.tests_either_way(&range.origins.assumed_at(&ReadStep::AnyKey));

        let origins = match name {
            "map" | "transformList" => body.origins.under(ReadStep::AnyItem),
            "transformMap" => body.origins.under(ReadStep::AnyKey),
            "transformMapEntry" => body.origins,
            "sortBy" => {
                self.recorder.read_whole(&body.origins);
                range.origins
            }
            _ => Origins::other(),
        };
        Analysis {
            guards,
            ..Analysis::of(origins)
        }
    }
}

/// An expression that is true or false.
fn truth(guards: Guards) -> Analysis {
    Analysis {
        guards,
        ..Analysis::of(Origins::other())
    }
}

fn is_null(syntax: &Syntax) -> bool {
    matches!(syntax.kind, Kind::Literal(Constant::Scalar(Val::Null)))
}
