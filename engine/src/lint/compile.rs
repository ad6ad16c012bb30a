//! Every error that compiling a document gives, and not only the first.
//!
//! The compilers stop at an error. So after each one we mend the document, or take the faulty part
//! out, and compile it again.

use std::cell::RefCell;

use super::report::Diagnostic;
use super::{Code, code};
use crate::patch::without;
use crate::policy::{Compiled, Node, UnknownName};
use crate::{Arena, Compat, FieldPath, PolicyError, RuleInfo, Step, Value, set};

/// How often one document is compiled. A document with more errors than this shows the first.
const MAX_ROUNDS: usize = 200;

/// What compiling one document came to.
pub(super) struct Compilation<'a> {
    /// The document with its misspelt keys and values corrected, for the other checks to read.
    pub(super) corrected: Value<'a>,
    /// The rules of as much of the policy as could be compiled.
    pub(super) rules: Vec<RuleInfo>,
    /// The paths are those of `corrected`.
    pub(super) errors: Vec<Diagnostic>,
    pub(super) warnings: Vec<Diagnostic>,
    /// The path of each corrected key, with the key that was written, in the order of correction.
    misspelt_keys: Vec<(FieldPath, Step)>,
}

/// A document that is being mended.
struct Mender<'a> {
    arena: &'a Arena,
    /// What is compiled next.
    current: Value<'a>,
    /// The fields that were taken out of `current`, each with the path that it then had.
    removed: Vec<FieldPath>,
    /// The fields that were changed or taken out, by their paths in the corrected document.
    given_up: Vec<FieldPath>,
    result: Compilation<'a>,
}

/// Compiles a document as far as it can be, and gathers its errors and warnings.
pub(super) fn compile<'a>(
    arena: &'a Arena,
    document: Value<'a>,
    compat: Compat,
) -> Compilation<'a> {
    let mut mender = Mender {
        arena,
        current: document,
        removed: Vec::new(),
        given_up: Vec::new(),
        result: Compilation {
            corrected: document,
            rules: Vec::new(),
            errors: Vec::new(),
            warnings: Vec::new(),
            misspelt_keys: Vec::new(),
        },
    };
    for _ in 0..MAX_ROUNDS {
        let warnings = RefCell::default();
        let compiled = set::compile(&Node::root(mender.current, &warnings).with_compat(compat));
        for warning in warnings.take() {
            mender.record_warning(&warning);
        }
        match compiled {
            Ok(Some(Compiled::Policy(rules, _))) => mender.result.rules = rules,
            Ok(Some(_)) => {}
            Ok(None) => mender.result.errors.push(unknown_type()),
            Err(error) if mender.mend(&error) => continue,
            Err(_) => {}
        }
        break;
    }
    mender.result
}

impl Compilation<'_> {
    /// Turns a path in the corrected document into the path in the written one.
    pub(super) fn as_written(&self, mut path: FieldPath) -> FieldPath {
        for (corrected, written) in self.misspelt_keys.iter().rev() {
            if path.0.starts_with(&corrected.0) {
                path.0[corrected.0.len() - 1] = written.clone();
            }
        }
        path
    }
}

impl<'a> Mender<'a> {
    /// Turns a path in the current document into the path in the corrected one.
    fn before_removals(&self, path: &FieldPath) -> FieldPath {
        let mut path = path.clone();
        for removed in self.removed.iter().rev() {
            if let Some((Step::Index(gone), list)) = removed.0.split_last()
                && path.0.starts_with(list)
                && let Some(Step::Index(index)) = path.0.get_mut(list.len())
                && *index >= *gone
            {
                *index += 1;
            }
        }
        path
    }

    /// Whether what is wrong at `path` may come of a field that we changed or took out.
    fn is_our_doing(&self, path: &FieldPath) -> bool {
        let mut changed = self.given_up.iter();
        changed.any(|other| other.0.starts_with(&path.0) || path.0.starts_with(&other.0))
    }

    fn record_warning(&mut self, warning: &PolicyError) {
        let path = self.before_removals(&warning.path);
        let code = match warning.unknown_name {
            Some(_) => code::IGNORED_FIELD,
            // A scan falls back on `message`, but no cluster accepts the policy.
            None if path.has_key("messageExpression") => code::INVALID_EXPRESSION,
            None => code::ODDITY,
        };
        if !self.is_our_doing(&path) && !self.result.warnings.iter().any(|it| it.path == path) {
            self.result.warnings.push(diagnostic(code, warning, path));
        }
    }

    /// Records an error, and changes the document so that it goes away. Returns false if it cannot.
    fn mend(&mut self, error: &PolicyError) -> bool {
        let mut path = self.before_removals(&error.path);
        let is_new = !self.is_our_doing(&path);
        let is_mended = match &error.unknown_name {
            Some(UnknownName::Key(Some(key))) => self.correct_key(&error.path, &mut path, key),
            Some(UnknownName::Value(value)) => self.correct_value(&error.path, &path, value),
            _ => false,
        };
        if is_new {
            let code = match error.offset {
                Some(_) => code::INVALID_EXPRESSION,
                None => code::INVALID_POLICY,
            };
            self.result
                .errors
                .push(diagnostic(code, error, path.clone()));
        }
        if is_mended {
            return true;
        }
        let is_replaced = is_new && self.replace_expression(error);
        self.given_up.push(path);
        is_replaced || self.remove(&error.path)
    }

    /// Renames the key at `current`, and makes `path`, its path in the corrected document, follow.
    fn correct_key(&mut self, current: &FieldPath, path: &mut FieldPath, key: &str) -> bool {
        let Some((Step::Key(written), parent)) = current.0.split_last() else {
            return false;
        };
        let owner = self.current.follow(parent);
        if owner.get(key).is_some() || owner.get(written).is_none() {
            return false;
        }
        let arena = self.arena;
        let key = arena.str(key);
        let rename =
            |map: Value<'a>| arena.with(without(arena, map, written), &[key], map.at(&[written]));
        self.current = edit(arena, self.current, parent, &rename);
        path.0.pop();
        self.result.corrected = edit(arena, self.result.corrected, &path.0, &rename);
        path.0.push(Step::Key(key.into()));
        self.result
            .misspelt_keys
            .push((path.clone(), Step::Key(written.clone())));
        true
    }

    fn correct_value(&mut self, current: &FieldPath, path: &FieldPath, value: &str) -> bool {
        let value = Value::Str(self.arena.str(value));
        let before = self.current;
        self.current = edit(self.arena, before, &current.0, &|_| value);
        self.result.corrected = edit(self.arena, self.result.corrected, &path.0, &|_| value);
        self.current != before
    }

    /// Puts a harmless expression in the place of a faulty one, so that what uses it still compiles.
    fn replace_expression(&mut self, error: &PolicyError) -> bool {
        let stand_in = match error.path.0.last() {
            Some(Step::Key(key)) if key.to_lowercase().ends_with("expression") => "dyn(null)",
            _ if error.offset.is_some() => "request",
            _ => return false,
        };
        self.current = edit(self.arena, self.current, &error.path.0, &|_| {
            Value::Str(stand_in)
        });
        true
    }

    /// Takes out the field at `path`, or its nearest ancestor that exists. Returns false if that
    /// is a top-level field, or one without which correct expressions would not compile.
    fn remove(&mut self, path: &FieldPath) -> bool {
        let mut path = path.clone();
        let arena = self.arena;
        while let [parent @ .., last] = path.0.as_slice()
            && !parent.is_empty()
        {
            let owner = self.current.follow(parent);
            let rest = match last {
                Step::Key(key) if owner.get(key).is_some() => without(arena, owner, key),
                Step::Index(index) if *index < owner.items().len() => {
                    arena.list(&[&owner.items()[..*index], &owner.items()[index + 1..]].concat())
                }
                _ => {
                    path.0.pop();
                    continue;
                }
            };
            let declares_names = matches!(path.0.as_slice(),
                [.., Step::Key(key)] | [.., Step::Key(key), Step::Index(_)]
                    if key == "variables" || key == "paramKind");
            self.current = edit(arena, self.current, parent, &|_| rest);
            self.given_up.push(self.before_removals(&path));
            self.removed.push(path);
            return !declares_names;
        }
        false
    }
}

/// Returns `value` with `change` applied to what is at the end of `steps`.
pub(super) fn edit<'a>(
    arena: &'a Arena,
    value: Value<'a>,
    steps: &[Step],
    change: &dyn Fn(Value<'a>) -> Value<'a>,
) -> Value<'a> {
    match steps.split_first() {
        None => change(value),
        Some((Step::Key(key), rest)) => {
            let child = edit(arena, value.at(&[key]), rest, change);
            arena.with(value, &[arena.str(key)], child)
        }
        Some((Step::Index(index), rest)) => {
            let mut items = value.items().to_vec();
            let Some(item) = items.get_mut(*index) else {
                return value;
            };
            *item = edit(arena, *item, rest, change);
            arena.list(&items)
        }
    }
}

/// Makes a diagnostic of an error, whose message has any remedy after a semicolon.
fn diagnostic(code: Code, error: &PolicyError, path: FieldPath) -> Diagnostic {
    let general_remedy = match code {
        code::INVALID_EXPRESSION => "correct the expression",
        code::IGNORED_FIELD => "remove it, or check its indentation",
        _ => "correct the field",
    };
    let (message, remedy) = error
        .message
        .split_once("; ")
        .unwrap_or((&error.message, general_remedy));
    Diagnostic {
        code,
        path,
        offset: error.offset,
        message: message.to_owned(),
        remedy: remedy.to_owned(),
    }
}

fn unknown_type() -> Diagnostic {
    Diagnostic {
        code: code::INVALID_POLICY,
        path: FieldPath::from_pointer("kind"),
        offset: None,
        message: "not a known type of policy".to_owned(),
        remedy: "check apiVersion and kind".to_owned(),
    }
}
