//! JSON Patch (RFC 6902), with the liberties that Kyverno and Kubernetes each take.
//!
//! A patch shares with the original every part that it leaves alone.

use crate::{Arena, Value};

/// How many steps a path may have, and so how deep one operation can nest an object.
const MAX_PATH_STEPS: usize = 128;
/// How many nulls `add` may put ahead of an index in a list that it has to create.
const MAX_PADDING: usize = 1024;

/// Which variant of JSON Patch applies. Both count negative indexes from the end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// `patchesJson6902`: `add` creates missing parents, and `remove` tolerates a missing path.
    Classic,
    /// CEL's `JSONPatch`: `replace` sets a key that is missing.
    Cel,
}

/// Why a patch does not apply, in the words of the Go library that Kyverno uses.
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
enum PathError {
    NoParent,
    NoKey(String),
    NotAnIndex(String),
    OutOfRange(i64),
}

/// What to do at the end of a path.
#[derive(Clone, Copy)]
enum Edit<'a> {
    Add {
        value: Value<'a>,
        create_parents: bool,
    },
    Replace(Value<'a>),
    Remove,
}

/// Applies operations, and allocates the changed parts in an arena.
struct Editor<'a> {
    arena: &'a Arena,
    dialect: Dialect,
}

impl<'a> Editor<'a> {
    fn apply(&self, object: Value<'a>, operation: Value<'a>) -> Result<Value<'a>, Error> {
        let name = operation.str_at(&["op"]);
        let path = operation.str_at(&["path"]);
        let value = operation.at(&["value"]);
        let steps = self.steps(path)?;
        let is_classic = self.dialect == Dialect::Classic;
        let edit = |edit| self.edit(object, &steps, edit);
        let result = match name {
            "add" => edit(Edit::Add {
                value,
                create_parents: is_classic,
            }),
            "replace" => edit(Edit::Replace(value)),
            "remove" => match edit(Edit::Remove) {
                Err(PathError::NoParent | PathError::NoKey(_) | PathError::OutOfRange(_))
                    if is_classic =>
                {
                    Ok(object)
                }
                removed => removed,
            },
            "test" => match find(object, &steps) {
                Ok(found) if found == value => Ok(object),
                Err(PathError::NoKey(_)) if value.is_null() => Ok(object),
                Ok(_) | Err(PathError::NoKey(_)) => return Err(Error::TestFailed(path.to_owned())),
                Err(error) => Err(error),
            },
            "move" | "copy" => {
                return self.transfer(object, name, operation.str_at(&["from"]), path);
            }
            _ => return Err(Error::Failed(format!("Unexpected kind: {name}"))),
        };
        result.map_err(|error| error.explain(name, "path", path))
    }

    /// Applies a `move` or a `copy`, as `name` says.
    fn transfer(
        &self,
        object: Value<'a>,
        name: &str,
        from: &'a str,
        path: &'a str,
    ) -> Result<Value<'a>, Error> {
        let source = self.steps(from)?;
        let at_source = |error: PathError| error.explain(name, "from path", from);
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
            .map_err(|error| error.explain(name, "destination path", path))?;
        super::within_limits(result).map_err(|error| Error::Failed(error.to_string()))
    }

    /// Splits a JSON Pointer into its steps. What stands before the first slash does not count.
    fn steps(&self, path: &'a str) -> Result<Vec<&'a str>, Error> {
        let escaped = path.split('/').skip(1);
        let steps: Vec<_> = escaped.map(|step| self.unescape(step)).collect();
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

    fn unescape(&self, step: &'a str) -> &'a str {
        if step.contains('~') {
            self.arena.str(&step.replace("~1", "/").replace("~0", "~"))
        } else {
            step
        }
    }

    /// Returns `value` with `edit` made at the end of `steps`.
    fn edit(
        &self,
        value: Value<'a>,
        steps: &[&'a str],
        edit: Edit<'a>,
    ) -> Result<Value<'a>, PathError> {
        match (steps, edit) {
            ([], Edit::Add { value, .. } | Edit::Replace(value)) => Ok(value),
            ([], Edit::Remove) => Err(PathError::NoParent),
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
                (Err(_), _) => Err(PathError::NoParent),
            },
        }
    }

    /// An empty map or list in which `step` can be added.
    fn container_for(&self, step: &str) -> Result<Value<'a>, PathError> {
        match (step, step.parse::<usize>()) {
            ("-" | "-1", _) => Ok(Value::List(&[])),
            (_, Ok(index)) => self.padded(&[], index),
            _ => Ok(self.arena.map(&[])),
        }
    }

    /// Returns `items` with nulls added, up to `length`.
    fn padded(&self, items: &[Value<'a>], length: usize) -> Result<Value<'a>, PathError> {
        if length > items.len() + MAX_PADDING {
            return Err(PathError::OutOfRange(
                i64::try_from(length).unwrap_or(i64::MAX),
            ));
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

    /// Returns `parent` with `edit` made to its key or index `step`.
    fn edit_entry(
        &self,
        parent: Value<'a>,
        step: &'a str,
        edit: Edit<'a>,
    ) -> Result<Value<'a>, PathError> {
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
            (Value::Map(_), _) => Err(PathError::NoKey(step.to_owned())),
            _ => Err(PathError::NoParent),
        }
    }
}

fn find<'a>(object: Value<'a>, steps: &[&str]) -> Result<Value<'a>, PathError> {
    let Some((last, parents)) = steps.split_last() else {
        return Ok(object);
    };
    child(
        parents
            .iter()
            .try_fold(object, |value, step| child(value, step))
            .map_err(|_| PathError::NoParent)?,
        last,
    )
}

fn child<'a>(parent: Value<'a>, step: &str) -> Result<Value<'a>, PathError> {
    match parent {
        Value::Map(map) => map
            .get(step)
            .ok_or_else(|| PathError::NoKey(step.to_owned())),
        Value::List(items) => Ok(items[index(step, items.len())?]),
        _ => Err(PathError::NoParent),
    }
}

/// Parses `step` as an index into a list of `length` items. A negative one counts from the end.
fn index(step: &str, length: usize) -> Result<usize, PathError> {
    let given: i64 = step
        .parse()
        .map_err(|_| PathError::NotAnIndex(step.to_owned()))?;
    let distance = usize::try_from(given.unsigned_abs()).ok();
    let position = if given < 0 {
        distance.and_then(|distance| length.checked_sub(distance))
    } else {
        distance
    };
    position
        .filter(|position| *position < length)
        .ok_or(PathError::OutOfRange(given))
}

impl PathError {
    /// Words the error as Kyverno does. `role` says which of the operation's paths `path` is.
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
            PathError::NoParent => return missing(role),
            _ if operation == "replace" => return missing("key"),
            PathError::NoKey(key) if operation == "remove" => {
                format!("Unable to remove nonexistent key: {key}: missing value")
            }
            PathError::NoKey(key) => {
                let cause = format_args!("unable to get nonexistent key: {key}: missing value");
                return Error::Failed(format!("error in {operation} for path: '{key}': {cause}"));
            }
            PathError::NotAnIndex(step) if operation == "remove" => {
                format!("strconv.Atoi: parsing \"{step}\": invalid syntax")
            }
            PathError::NotAnIndex(step) => {
                format!(
                    "value was not a proper array index: '{step}': strconv.Atoi: parsing \"{step}\": invalid syntax"
                )
            }
            PathError::OutOfRange(index) => {
                format!("Unable to access invalid index: {index}: invalid index referenced")
            }
        };
        Error::Failed(format!("error in {operation} for path: '{path}': {cause}"))
    }
}
