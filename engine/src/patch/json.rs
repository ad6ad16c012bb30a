//! JSON Patch (RFC 6902), with the liberties that Kyverno and Kubernetes each take.
//!
//! A patch shares with the original every part that it leaves alone.

use crate::{Arena, Value};

/// How many steps a path may have, and so how deep one operation can nest an object.
const MAX_PATH_STEPS: usize = 128;
/// How many nulls `add` may put ahead of an index in a list that it has to create.
const MAX_PADDING: usize = 1024;

/// Whose reading of the standard applies. Both count negative indexes from the end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `patchesJson6902`: `add` creates missing parents, and `remove` tolerates a missing path.
    Classic,
    /// CEL's `JSONPatch`: `replace` sets a key that is missing.
    Cel,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("testing value {0} failed: test failed")]
    TestFailed(String),
    #[error("{0}")]
    Failed(String),
}

/// Applies a list of `{op, path, value, from}` maps.
pub(crate) fn apply<'a>(
    arena: &'a Arena,
    object: Value<'a>,
    operations: &[Value<'a>],
    dialect: Dialect,
) -> Result<Value<'a>, Error> {
    let editor = Editor { arena, dialect };
    operations
        .iter()
        .try_fold(object, |object, operation| editor.apply(object, *operation))
}

/// Why a path leads nowhere.
enum Fault {
    NoParent,
    NoKey(String),
    NotAnIndex(String),
    OutOfRange(i64),
}

#[derive(Clone, Copy)]
enum Edit<'a> {
    Add {
        value: Value<'a>,
        create_parents: bool,
    },
    Replace(Value<'a>),
    Remove,
}

struct Editor<'a> {
    arena: &'a Arena,
    dialect: Dialect,
}

impl<'a> Editor<'a> {
    fn apply(&self, object: Value<'a>, operation: Value<'a>) -> Result<Value<'a>, Error> {
        let (name, path, value) = (
            operation.str_at(&["op"]),
            operation.str_at(&["path"]),
            operation.at(&["value"]),
        );
        let (steps, is_classic) = (self.steps(path)?, self.dialect == Dialect::Classic);
        let edit = |edit| self.edit(object, &steps, edit);
        let result = match name {
            "add" => edit(Edit::Add {
                value,
                create_parents: is_classic,
            }),
            "replace" => edit(Edit::Replace(value)),
            "remove" => match edit(Edit::Remove) {
                Err(Fault::NoParent | Fault::NoKey(_) | Fault::OutOfRange(_)) if is_classic => {
                    Ok(object)
                }
                removed => removed,
            },
            "test" => match find(object, &steps) {
                Ok(found) if found == value => Ok(object),
                Err(Fault::NoKey(_)) if value.is_null() => Ok(object),
                Ok(_) | Err(Fault::NoKey(_)) => return Err(Error::TestFailed(path.to_owned())),
                Err(fault) => Err(fault),
            },
            "move" | "copy" => {
                return self.transfer(object, name, operation.str_at(&["from"]), path);
            }
            _ => return Err(Error::Failed(format!("Unexpected kind: {name}"))),
        };
        result.map_err(|fault| fault.explain(name, "path", path))
    }

    fn transfer(
        &self,
        object: Value<'a>,
        name: &str,
        from: &'a str,
        path: &'a str,
    ) -> Result<Value<'a>, Error> {
        let (source, at_source) = (self.steps(from)?, |fault: Fault| {
            fault.explain(name, "from path", from)
        });
        let value = find(object, &source).map_err(at_source)?;
        let rest = if name == "move" {
            self.edit(object, &source, Edit::Remove)
                .map_err(at_source)?
        } else {
            object
        };
        let result = self
            .edit(
                rest,
                &self.steps(path)?,
                Edit::Add {
                    value,
                    create_parents: false,
                },
            )
            .map_err(|fault| fault.explain(name, "destination path", path))?;
        super::within_limits(result).map_err(|error| Error::Failed(error.to_string()))
    }

    /// The steps of a JSON Pointer. What stands before the first slash does not count.
    fn steps(&self, path: &'a str) -> Result<Vec<&'a str>, Error> {
        let unescape = |step: &'a str| match step.contains('~') {
            true => self.arena.str(&step.replace("~1", "/").replace("~0", "~")),
            false => step,
        };
        let steps: Vec<_> = path.split('/').skip(1).map(unescape).collect();
        match steps.len() {
            0 if !path.is_empty() => Err(Error::Failed(format!(
                "the path \"{path}\" must start with a slash"
            ))),
            0..=MAX_PATH_STEPS => Ok(steps),
            _ => Err(Error::Failed(format!(
                "a path has more than {MAX_PATH_STEPS} steps"
            ))),
        }
    }

    fn edit(
        &self,
        value: Value<'a>,
        steps: &[&'a str],
        edit: Edit<'a>,
    ) -> Result<Value<'a>, Fault> {
        match (steps, edit) {
            ([], Edit::Add { value, .. } | Edit::Replace(value)) => Ok(value),
            ([], Edit::Remove) => Err(Fault::NoParent),
            ([last], _) => self.edit_entry(value, last, edit),
            ([step, rest @ ..], _) => match (child(value, step), edit) {
                (
                    Ok(Value::Null) | Err(_),
                    Edit::Add {
                        create_parents: true,
                        ..
                    },
                ) if *step != "-" => {
                    let created = self.edit(self.container_for(rest[0])?, rest, edit)?;
                    let padded = match (value, step.parse::<usize>()) {
                        (Value::List(items), Ok(length)) if length > items.len() => {
                            self.padded(items, length)?
                        }
                        _ => value,
                    };
                    self.edit_entry(
                        padded,
                        step,
                        Edit::Add {
                            value: created,
                            create_parents: false,
                        },
                    )
                }
                (Ok(found), _) => {
                    self.edit_entry(value, step, Edit::Replace(self.edit(found, rest, edit)?))
                }
                (Err(_), _) => Err(Fault::NoParent),
            },
        }
    }

    /// An empty map or list in which `step` can be added.
    fn container_for(&self, step: &str) -> Result<Value<'a>, Fault> {
        match (step, step.parse::<usize>()) {
            ("-" | "-1", _) => Ok(Value::List(&[])),
            (_, Ok(index)) => self.padded(&[], index),
            _ => Ok(self.arena.map(&[])),
        }
    }

    fn padded(&self, items: &[Value<'a>], length: usize) -> Result<Value<'a>, Fault> {
        if length > items.len() + MAX_PADDING {
            return Err(Fault::OutOfRange(i64::try_from(length).unwrap_or(i64::MAX)));
        }
        Ok(Value::List(
            self.arena.collect(
                items
                    .iter()
                    .copied()
                    .chain(std::iter::repeat(Value::Null))
                    .take(length),
            ),
        ))
    }

    fn edit_entry(
        &self,
        parent: Value<'a>,
        step: &'a str,
        edit: Edit<'a>,
    ) -> Result<Value<'a>, Fault> {
        match (parent, edit) {
            (Value::List(items), _) => {
                let mut items = items.to_vec();
                let length = items.len();
                match edit {
                    Edit::Add { value, .. } if step == "-" => items.push(value),
                    Edit::Add { value, .. } => items.insert(index(step, length + 1)?, value),
                    Edit::Replace(value) => items[index(step, length)?] = value,
                    Edit::Remove => drop(items.remove(index(step, length)?)),
                }
                Ok(self.arena.list(&items))
            }
            (Value::Map(_), Edit::Add { value, .. }) => Ok(self.arena.with(parent, &[step], value)),
            (Value::Map(map), Edit::Replace(value))
                if self.dialect == Dialect::Cel || map.get(step).is_some() =>
            {
                Ok(self.arena.with(parent, &[step], value))
            }
            (Value::Map(map), Edit::Remove) if map.get(step).is_some() => {
                Ok(super::without(self.arena, parent, step))
            }
            (Value::Map(_), _) => Err(Fault::NoKey(step.to_owned())),
            _ => Err(Fault::NoParent),
        }
    }
}

fn find<'a>(object: Value<'a>, steps: &[&str]) -> Result<Value<'a>, Fault> {
    let Some((last, parents)) = steps.split_last() else {
        return Ok(object);
    };
    child(
        parents
            .iter()
            .try_fold(object, |value, step| child(value, step))
            .map_err(|_| Fault::NoParent)?,
        last,
    )
}

fn child<'a>(parent: Value<'a>, step: &str) -> Result<Value<'a>, Fault> {
    match parent {
        Value::Map(map) => map.get(step).ok_or_else(|| Fault::NoKey(step.to_owned())),
        Value::List(items) => Ok(items[index(step, items.len())?]),
        _ => Err(Fault::NoParent),
    }
}

/// The place below `length` that `step` names.
fn index(step: &str, length: usize) -> Result<usize, Fault> {
    let given: i64 = step
        .parse()
        .map_err(|_| Fault::NotAnIndex(step.to_owned()))?;
    let distance = usize::try_from(given.unsigned_abs()).ok();
    let place = if given < 0 {
        distance.and_then(|distance| length.checked_sub(distance))
    } else {
        distance
    };
    place
        .filter(|place| *place < length)
        .ok_or(Fault::OutOfRange(given))
}

impl Fault {
    /// `role` is which of the operation's paths this is.
    fn explain(self, operation: &str, role: &str, path: &str) -> Error {
        let missing = |what: &str| {
            let is_quoted = matches!(
                (operation, what),
                ("add" | "remove", _) | ("copy", "from path")
            );
            let path = if is_quoted {
                format!("\"{path}\"")
            } else {
                path.to_owned()
            };
            let subject = if operation == "test" { "is" } else { "doc is" };
            Error::Failed(format!(
                "{operation} operation does not apply: {subject} missing {what}: {path}: missing value"
            ))
        };
        let cause = match self {
            Fault::NoParent => return missing(role),
            _ if operation == "replace" => return missing("key"),
            Fault::NoKey(key) if operation == "remove" => {
                format!("Unable to remove nonexistent key: {key}: missing value")
            }
            Fault::NoKey(key) => {
                let cause = format_args!("unable to get nonexistent key: {key}: missing value");
                return Error::Failed(format!("error in {operation} for path: '{key}': {cause}"));
            }
            Fault::NotAnIndex(step) if operation == "remove" => {
                format!("strconv.Atoi: parsing \"{step}\": invalid syntax")
            }
            Fault::NotAnIndex(step) => {
                format!(
                    "value was not a proper array index: '{step}': strconv.Atoi: parsing \"{step}\": invalid syntax"
                )
            }
            Fault::OutOfRange(index) => {
                format!("Unable to access invalid index: {index}: invalid index referenced")
            }
        };
        Error::Failed(format!("error in {operation} for path: '{path}': {cause}"))
    }
}
