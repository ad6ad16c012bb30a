//! Which fields of the judged object an expression reads. See [`crate::reads`].
//!
//! The walk also finds the accesses that fail when a key is absent, and drops those that a test
//! such as `has(…)` protects.

mod calls;
mod guards;

use std::collections::BTreeSet;

use self::guards::Guards;
use super::Val;
use super::node::{Constant, Item};
use super::syntax::{self, Kind, Syntax};
use crate::reads::{ObjectPath, Origins, ReadStep, Recorder};
use crate::{FieldPath, Value};

/// What is known of an expression without evaluating it.
#[derive(Clone, Default)]
struct Analysis {
    origins: Origins,
    /// Whether the value is an optional, in which a missing key is no error.
    is_optional: bool,
    guards: Guards,
}

impl Analysis {
    fn of(origins: Origins) -> Self {
        Analysis {
            origins,
            ..Analysis::default()
        }
    }
}

/// Walks the expressions of one policy, in the order in which they are evaluated.
pub(crate) struct ReadsWalker<'r> {
    pub(crate) recorder: &'r mut Recorder,
    /// The top-level names that hold parts of the object, then those of the enclosing macros.
    names: Vec<(String, Analysis)>,
    variables: Vec<(String, Analysis)>,
    /// The fields that are present whenever the expression that is being walked is evaluated.
    present: BTreeSet<ObjectPath>,
}

impl<'r> ReadsWalker<'r> {
    /// Makes a walker for which no name holds any part of the object.
    pub(crate) fn new(recorder: &'r mut Recorder) -> Self {
        ReadsWalker {
            recorder,
            names: Vec::new(),
            variables: Vec::new(),
            present: BTreeSet::new(),
        }
    }

    /// Says where the value of a top-level name comes from.
    pub(crate) fn bind(&mut self, name: &str, origins: Origins) {
        self.names.push((name.to_owned(), Analysis::of(origins)));
    }

    /// Defines `variables.NAME`. Its unguarded accesses count where it is used.
    pub(crate) fn define(&mut self, name: &str, source: &str) {
        let analysis = self.walk_source(source);
        self.variables.push((name.to_owned(), analysis));
    }

    /// Walks expressions that must all be true for any later one to be evaluated. As with `&&`,
    /// one that is false hides the errors of the others.
    pub(crate) fn conditions(&mut self, sources: &[(FieldPath, &str)]) {
        let mut operands = Vec::new();
        for (field, source) in sources {
            self.recorder.enter_text(field.clone());
            operands.push(self.walk_source(source).guards);
        }
        let all = Guards::all(operands, self.recorder);
        all.report(&self.present, self.recorder);
        self.present.extend(all.present_if_true);
    }

    /// Walks an expression whose value is used whole.
    pub(crate) fn value(&mut self, source: &str) {
        let analysis = self.walk_source(source);
        self.recorder.read_whole(&analysis.origins);
        analysis.guards.report(&self.present, self.recorder);
    }

    /// Walks an expression that words a failure, and so may rely on whatever caused it.
    pub(crate) fn message(&mut self, source: &str) {
        let analysis = self.walk_source(source);
        self.recorder.read_whole(&analysis.origins);
    }

    fn walk_source(&mut self, source: &str) -> Analysis {
        match syntax::parse(source) {
            Ok(tree) => self.walk(&tree),
            Err(_) => {
                self.recorder.read_field(&[]);
                Analysis::of(Origins::other())
            }
        }
    }

    fn walk(&mut self, syntax: &Syntax) -> Analysis {
        let mut analysis = match &syntax.kind {
            Kind::Literal(constant) => Analysis::of(literal(constant)),
            Kind::Name(name) => self.name(name),
            Kind::Select(owner, key) => self.select(owner, key, false),
            Kind::Has(owner, key) => self.has(owner, key),
            Kind::Call {
                target: None,
                name,
                arguments,
            } => self.operator_or_function(name, arguments),
            Kind::Call {
                target: Some(target),
                name,
                arguments,
            } => self.macro_or_method(target, name, arguments),
            Kind::List(items) => self.list(items),
            Kind::Map(entries) => self.map(entries),
            Kind::Struct(name, fields) => {
                self.note_configured_fields(name, fields);
                self.map(fields)
            }
        };
        analysis.origins = self.recorder.bounded(analysis.origins);
        analysis
    }

    fn name(&mut self, name: &str) -> Analysis {
        let name = name.trim_start_matches('.');
        if let Some((_, known)) = self.names.iter().rfind(|(own, _)| own == name) {
            return known.clone();
        }
        let mut origins = Origins::other();
        if name == "variables" {
            for (name, variable) in &self.variables {
                origins.add(variable.origins.clone().under_key(name));
            }
        }
        Analysis::of(origins)
    }

    /// `owner.key`, or `owner.?key` if it `is_optional`.
    fn select(&mut self, owner: &Syntax, key: &str, is_optional: bool) -> Analysis {
        if let Some(variable) = self.variable(owner, key) {
            return variable;
        }
        let mut analysis = self.walk(owner);
        let first_new = self.recorder.accesses.len();
        analysis.origins = self.recorder.key(&analysis.origins, key);
        analysis.is_optional |= is_optional;
        if analysis.is_optional {
            analysis.guards.tests_either_way(&analysis.origins);
        } else {
            analysis
                .guards
                .needs(first_new..self.recorder.accesses.len());
        }
        analysis
    }

    /// Returns what is known of `owner.key`, if that is one of the policy's variables.
    fn variable(&self, owner: &Syntax, key: &str) -> Option<Analysis> {
        let is_hidden = self.names.iter().any(|(name, _)| name == "variables");
        if is_hidden || !matches!(&owner.kind, Kind::Name(name) if name == "variables") {
            return None;
        }
        let (_, variable) = self.variables.iter().rfind(|(name, _)| name == key)?;
        Some(variable.clone())
    }

    /// `has(owner.key)`.
    fn has(&mut self, owner: &Syntax, key: &str) -> Analysis {
        let owner = self.walk(owner);
        let field = self.recorder.key(&owner.origins, key);
        let mut guards = owner.guards;
        guards.tests(&field);
        Analysis {
            guards,
            ..Analysis::of(Origins::other())
        }
    }

    fn list(&mut self, items: &[Item<Syntax>]) -> Analysis {
        let mut list = Analysis::default();
        for item in items {
            let item = self.walk(&item.value);
            list.origins.add(item.origins.under(ReadStep::AnyItem));
            list.guards.absorb(item.guards);
        }
        list
    }

    fn map(&mut self, entries: &[(Syntax, Item<Syntax>)]) -> Analysis {
        let mut map = Analysis::default();
        for (key, value) in entries {
            let step = match key.as_text() {
                Some(key) => ReadStep::Key(key.into()),
                None => {
                    let key = self.walk(key);
                    self.recorder.read_whole(&key.origins);
                    map.guards.absorb(key.guards);
                    ReadStep::AnyKey
                }
            };
            let value = self.walk(&value.value);
            map.origins
                .add(value.origins.or(Origins::other()).under(step));
            map.guards.absorb(value.guards);
        }
        map
    }

    /// Records the keys of an `Object.spec.containers{…}`, whose name says where in the object they go.
    fn note_configured_fields(&mut self, type_name: &str, fields: &[(Syntax, Item<Syntax>)]) {
        let mut keys = type_name.split('.');
        if keys.next() != Some("Object") {
            return;
        }
        let mut owner = self.name("object").origins;
        for key in keys {
            // The name leaves out the steps into lists, so any key may be followed by one.
            let field = owner.assumed_at(&ReadStep::Key(key.into()));
            owner = field.assumed_at(&ReadStep::AnyItem);
        }
        for key in fields.iter().filter_map(|(key, _)| key.as_text()) {
            self.recorder.note_access(&owner, key);
        }
    }
}

fn literal(constant: &Constant) -> Origins {
    Origins::literal(match constant.val() {
        Val::Bool(flag) => Value::Bool(flag),
        Val::Int(number) => Value::Int(number),
        Val::Double(number) => Value::Float(number),
        Val::Str(text) => Value::Str(text),
        _ => Value::Null,
    })
}
