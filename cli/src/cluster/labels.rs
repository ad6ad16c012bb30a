//! Label selectors as `--selector` takes them.

use std::str::FromStr;

use kyverno_engine::Value;

/// A label selector: requirements that must all hold.
#[derive(Clone, Debug)]
pub struct Selector {
    text: String,
    requirements: Vec<Requirement>,
}

/// A test of the label with one key.
#[derive(Clone, Debug, PartialEq)]
struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Exists,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

/// A part of a label selector that is no requirement.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot read `{0}`: expected key=value, key!=value, key, !key, key in (a,b) or key notin (a,b)"
)]
pub struct SelectorError(String);

impl Selector {
    /// Returns the selector as it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Whether this has every requirement of `other`, so that it can select nothing which that does not.
    pub fn implies(&self, other: &Selector) -> bool {
        other
            .requirements
            .iter()
            .all(|requirement| self.requirements.contains(requirement))
    }

    /// Whether an object's labels meet every requirement.
    pub fn matches(&self, object: Value<'_>) -> bool {
        let labels = object.at(&["metadata", "labels"]);
        self.requirements.iter().all(|requirement| {
            let label = labels.get(&requirement.key).and_then(Value::as_str);
            requirement.test.holds_for(label)
        })
    }
}

impl Test {
    /// Tests a label's value, which is `None` if the object lacks the label.
    fn holds_for(&self, label: Option<&str>) -> bool {
        let number = label.and_then(|label| label.parse::<i64>().ok());
        match self {
            Test::Exists => label.is_some(),
            Test::Absent => label.is_none(),
            Test::In(values) => values.iter().any(|value| label == Some(value)),
            Test::NotIn(values) => values.iter().all(|value| label != Some(value)),
            Test::Above(bound) => number.is_some_and(|number| number > *bound),
            Test::Below(bound) => number.is_some_and(|number| number < *bound),
        }
    }
}

impl FromStr for Selector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        let text = text.trim();
        let mut requirements = Vec::new();
        if !text.is_empty() {
            for part in split_outside_sets(text).map(str::trim) {
                requirements.push(requirement(part).ok_or_else(|| SelectorError(part.into()))?);
            }
        }
        Ok(Selector {
            text: text.into(),
            requirements,
        })
    }
}

/// Splits at each comma that is not between parentheses.
fn split_outside_sets(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_set = false;
    text.split(move |character| {
        match character {
            '(' => is_in_set = true,
            ')' => is_in_set = false,
            _ => {}
        }
        character == ',' && !is_in_set
    })
}

/// Parses one requirement, such as `tier!=db`.
fn requirement(text: &str) -> Option<Requirement> {
    if let Some(negated) = text.strip_prefix('!') {
        return Some(Requirement {
            key: key(negated.trim())?,
            test: Test::Absent,
        });
    }
    let (name, rest) = text.split_at(
        text.find(|c| !is_name_character(c) && c != '/')
            .unwrap_or(text.len()),
    );
    let rest = rest.trim_start();
    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(operand) = rest.strip_prefix("!=") {
        Test::NotIn(vec![value(operand)?])
    } else if let Some(operand) = rest.strip_prefix("==").or_else(|| rest.strip_prefix('=')) {
        Test::In(vec![value(operand)?])
    } else if let Some(operand) = rest.strip_prefix('>') {
        Test::Above(value(operand)?.parse().ok()?)
    } else if let Some(operand) = rest.strip_prefix('<') {
        Test::Below(value(operand)?.parse().ok()?)
    } else if let Some(operand) = rest.strip_prefix("notin") {
        Test::NotIn(set(operand)?)
    } else {
        Test::In(set(rest.strip_prefix("in")?)?)
    };
    Some(Requirement {
        key: key(name)?,
        test,
    })
}

/// Parses values in parentheses, such as `(a, b)`.
fn set(text: &str) -> Option<Vec<String>> {
    text.trim()
        .strip_prefix('(')?
        .strip_suffix(')')?
        .split(',')
        .map(value)
        .collect()
}

/// Parses a label's key: a name, with or without a prefix and a `/`.
fn key(text: &str) -> Option<String> {
    text.splitn(2, '/').all(is_name).then(|| text.into())
}

/// Parses a label's value, which may be empty.
fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_name(text)).then(|| text.into())
}

fn is_name(text: &str) -> bool {
    let alphanumeric = |character: char| character.is_ascii_alphanumeric();
    text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(is_name_character)
}

fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || matches!(character, '-' | '_' | '.')
}

#[cfg(test)]
mod tests {
    use kyverno_engine::Document;

    use super::*;

    #[test]
    fn every_operator_selects_as_in_kubernetes() {
        let object = Document::from_json(
            r#"{"metadata": {"labels": {"a.io/app": "web", "size": "3", "e": ""}}}"#,
        )
        .unwrap();
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(object.value());
        for text in [
            "",
            "a.io/app",
            "!x",
            "x!=1",
            "a.io/app == web, size in (2, 3)",
            "x notin (1)",
            "size>2",
            "e=",
        ] {
            assert!(matches(text), "{text}");
        }
        for text in [
            "x",
            "!size",
            "size=3,x",
            "size notin (3,4)",
            "size<3",
            "a.io/app>1",
            "x=",
        ] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in [
            "=a", "a=b=c", "a,", "a in b", "a in (b", "a b", "a=*", "a/b/c", "a>x", "é",
        ] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
