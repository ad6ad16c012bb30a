//! Kubernetes label selectors.

use std::fmt;

use crate::Value;
use crate::go::wildcard;
use crate::policy::{Node, Parsed};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

/// One entry of `matchExpressions`.
#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
}

/// A label selector, with `matchLabels` and `matchExpressions`. The empty one matches everything.
/// It displays as kubectl's `--selector` takes it.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabelSelector {
    labels: Vec<(String, String)>,
    expressions: Vec<Requirement>,
}

impl LabelSelector {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("matchLabels matchExpressions")?;
        let expressions = node.field("matchExpressions").each(Requirement::read)?;
        Ok(LabelSelector {
            labels: node.field("matchLabels").string_map()?,
            expressions,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.expressions.is_empty()
    }

    /// Whether the labels of `object` match. As in Kubernetes, `*` is no wildcard.
    pub(crate) fn matches(&self, object: Value<'_>) -> bool {
        let labels = object.at(&["metadata", "labels"]);
        self.labels
            .iter()
            .all(|(key, value)| labels.get(key).and_then(Value::as_str) == Some(value))
            && self
                .expressions
                .iter()
                .all(|requirement| requirement.holds(labels))
    }

    /// Whether the labels of `object` match, with the wildcards that classic policies allow in
    /// `matchLabels`.
    pub(crate) fn matches_wildcards(&self, object: Value<'_>) -> bool {
        let labels = object.at(&["metadata", "labels"]);
        self.labels
            .iter()
            .all(|(key, value)| has_entry(labels, key, value))
            && self
                .expressions
                .iter()
                .all(|requirement| requirement.holds(labels))
    }
}

/// Whether some entry of a map of strings matches both wildcard patterns.
pub(super) fn has_entry(map: Value<'_>, key: &str, value: &str) -> bool {
    let mut entries = map.entries().iter();
    entries.any(|(k, v)| {
        wildcard::matches(key, k) && v.as_str().is_some_and(|v| wildcard::matches(value, v))
    })
}

impl Requirement {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        use Operator::{DoesNotExist, Exists, In, NotIn};
        node.expect_fields("key operator values")?;
        let operator = node.field("operator");
        let choices = [
            ("In", In),
            ("NotIn", NotIn),
            ("Exists", Exists),
            ("DoesNotExist", DoesNotExist),
        ];
        Ok(Requirement {
            key: node.field("key").required_str()?.to_owned(),
            operator: operator
                .one_of(&choices)?
                .ok_or_else(|| operator.error("a value is required"))?,
            values: node.field("values").strings()?,
        })
    }

    fn holds(&self, labels: Value<'_>) -> bool {
        let found = labels.get(&self.key).and_then(Value::as_str);
        let listed = found.is_some_and(|found| self.values.iter().any(|value| value == found));
        match self.operator {
            Operator::In => listed,
            Operator::NotIn => !listed,
            Operator::Exists => found.is_some(),
            Operator::DoesNotExist => found.is_none(),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels = self
            .labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"));
        let expressions = self.expressions.iter().map(Requirement::to_string);
        formatter.write_str(&labels.chain(expressions).collect::<Vec<_>>().join(","))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        let values = self.values.join(",");
        match self.operator {
            Operator::In => write!(formatter, "{key} in ({values})"),
            Operator::NotIn => write!(formatter, "{key} notin ({values})"),
            Operator::Exists => write!(formatter, "{key}"),
            Operator::DoesNotExist => write!(formatter, "!{key}"),
        }
    }
}
