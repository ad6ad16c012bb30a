//! Assertion trees: the language of a suite's `checks`.
//!
//! A tree looks like the value that it asserts on, and may leave fields out. A key or a string in
//! parentheses is JMESPath, and `~.key` applies a tree to each item.

use kyverno_engine::jmespath::Expression;
use kyverno_engine::{Arena, Value};

/// Why a tree does not hold.
#[derive(Debug, thiserror::Error)]
pub enum AssertionError {
    /// The value is not as the tree says.
    #[error("{0}")]
    Differs(String),
    /// The tree cannot be evaluated, whatever the value.
    #[error("{0}")]
    Invalid(String),
}

type Asserted = Result<(), AssertionError>;

/// Asserts that `actual` is as `tree` says. The error is about the first field that is not.
pub fn assert_tree(tree: Value<'_>, actual: Value<'_>) -> Asserted {
    assert_at(tree, actual, "")
}

fn assert_at(tree: Value<'_>, actual: Value<'_>, path: &str) -> Asserted {
    match (tree, actual) {
        (Value::Map(fields), _) => {
            let dot = if path.is_empty() { "" } else { "." };
            for (key, subtree) in fields.entries() {
                assert_field(key, *subtree, actual, &format!("{path}{dot}{key}"))?;
            }
            Ok(())
        }
        (Value::List(trees), Value::List(items)) if trees.len() == items.len() => {
            for (index, (tree, item)) in trees.iter().zip(items).enumerate() {
                assert_at(*tree, *item, &format!("{path}[{index}]"))?;
            }
            Ok(())
        }
        _ => {
            let arena = Arena::new();
            let expected = match tree.as_str().and_then(expression_in) {
                Some(source) => search(&arena, source, actual)?,
                None => tree,
            };
            if expected == actual {
                return Ok(());
            }
            Err(AssertionError::Differs(format!(
                "{path}: Invalid value: {actual}: Expected value: {expected}"
            )))
        }
    }
}

/// Asserts on what one key of a tree selects: a field, the result of an expression, or after `~.`
/// each item of either.
fn assert_field(key: &str, tree: Value<'_>, actual: Value<'_>, path: &str) -> Asserted {
    if key.contains("->") {
        let message = format!("{path}: bindings in checks are not supported");
        return Err(AssertionError::Invalid(message));
    }
    let key_of_items = key
        .strip_prefix('~')
        .and_then(|rest| rest.split_once('.'))
        .map(|(_, key)| key);
    let key = key_of_items.unwrap_or(key);
    let arena = Arena::new();
    let selected = match expression_in(key) {
        Some(source) => search(&arena, source, actual)?,
        None => actual.at(&[key]),
    };
    if key_of_items.is_none() {
        return assert_at(tree, selected, path);
    }
    let items = match selected {
        Value::List(items) => items.to_vec(),
        Value::Map(map) => map.entries().iter().map(|(_, value)| *value).collect(),
        _ => {
            let message = format!("{path}: expected a list or a map");
            return Err(AssertionError::Differs(message));
        }
    };
    for item in items {
        assert_at(tree, item, path)?;
    }
    Ok(())
}

/// Returns the JMESPath in a text such as `(length(@))`.
fn expression_in(text: &str) -> Option<&str> {
    text.strip_prefix('(')?.strip_suffix(')')
}

fn search<'a>(
    arena: &'a Arena,
    source: &str,
    root: Value<'a>,
) -> Result<Value<'a>, AssertionError> {
    // The pipe makes a missing key null, as it is in a tree, where otherwise it is an error.
    let expression = Expression::compile(&format!("({source}) | @"))
        .map_err(|error| AssertionError::Invalid(format!("({source}): {error}")))?;
    let found = expression
        .search(arena, root)
        .map_err(|error| AssertionError::Invalid(format!("({source}): {error}")))?;
    Ok(arena.copy(found))
}
