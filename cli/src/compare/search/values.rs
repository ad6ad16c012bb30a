//! The values to try in a field: those that a policy compares it with, and their neighbours.

use kyverno_engine::schema::{Schema, Shape};
use kyverno_engine::{Arena, Document, Value};

/// Tried in any string field, beside what its literals suggest.
const OTHER_TEXT: &str = "other";
/// Tried in a container's image: one of each form that policies tell apart.
const IMAGES: [&str; 5] = [
    "app",
    "app:latest",
    "app:1.0",
    "registry.example.com/team/app:1.0",
    "registry.example.com/team/app@sha256:0000000000000000000000000000000000000000000000000000000000000000",
];
/// Tried in any quantity: a small and a large amount of both CPU and memory.
const QUANTITIES: [&str; 4] = ["100m", "2", "64Mi", "64Gi"];

/// What is known of the field that values are wanted for.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    /// The last key of its path.
    pub name: &'a str,
    /// `None` for a kind that has no schema.
    pub schema: Option<Schema<'a>>,
    /// What the policies compare it with, as they write it.
    pub literals: &'a [Document],
}

/// Returns values of the field's type, without repeats. Those that the policies name come first.
pub fn values_for<'a>(arena: &'a Arena, field: Field<'a>) -> Vec<Value<'a>> {
    if let Some(schema) = field.schema
        && !schema.choices().is_empty()
    {
        return schema
            .choices()
            .iter()
            .map(|choice| arena.copy(*choice))
            .collect();
    }
    let texts = texts_around(field.literals);
    let candidates = match field.schema.map_or(Shape::Any, |schema| schema.shape()) {
        Shape::Boolean => vec![Value::Bool(true), Value::Bool(false)],
        Shape::Integer | Shape::Number => integers(&texts),
        Shape::IntOrString => [integers(&texts), strings(arena, &texts)].concat(),
        Shape::Quantity => quantities(arena, &texts),
        Shape::String if field.name == "image" => images(arena, &texts),
        Shape::String => strings(arena, &texts),
        Shape::List => lists(arena, field),
        Shape::Map => maps(arena, field, &texts),
        Shape::Object => Vec::new(),
        _ => untyped(arena, field, &texts),
    };
    let mut distinct = Vec::new();
    for value in candidates {
        if !distinct.contains(&value) {
            distinct.push(value);
        }
    }
    distinct
}

/// Returns texts that match the literals, followed by texts that just miss them.
pub fn texts_around(literals: &[Document]) -> Vec<String> {
    let mut matching = Vec::new();
    for literal in literals {
        for written in scalar_texts(literal.value()) {
            matching.extend(examples_of(&written));
        }
    }
    let mut near_misses = Vec::new();
    for text in &matching {
        match split_number(text) {
            Some((number, unit)) => {
                near_misses.push(format!("{}{unit}", number.saturating_add(1)));
                near_misses.push(format!("{}{unit}", number.saturating_sub(1).max(0)));
            }
            None => near_misses.extend([format!("{text}x"), format!("x{text}")]),
        }
    }
    matching.extend(near_misses);
    matching.retain(|text| !text.is_empty());
    matching
}

/// Returns the scalars in a literal as text. A list stands for each of its items.
fn scalar_texts(literal: Value<'_>) -> Vec<String> {
    match literal {
        Value::Null | Value::Map(_) => Vec::new(),
        Value::List(items) => items.iter().flat_map(|item| scalar_texts(*item)).collect(),
        Value::Str(text) => vec![text.to_owned()],
        scalar => vec![scalar.to_string()],
    }
}

/// Makes texts that a pattern, such as `app-* | >=2Gi` or `^v1$`, could be about.
fn examples_of(pattern: &str) -> Vec<String> {
    let mut examples = Vec::new();
    for alternative in pattern.split(['|', '&', ',']) {
        let operand = alternative
            .trim()
            .trim_start_matches(['!', '<', '>', '=', ' ']);
        let operand = operand
            .replace(".*", "*")
            .replace(['^', '$', '\\', '(', ')'], "");
        if let Some((low, high)) = operand.replace("!-", "-").split_once('-')
            && split_number(low).is_some()
            && split_number(high).is_some()
        {
            examples.extend([low.to_owned(), high.to_owned()]);
        }
        examples.push(operand.replace(['*', '?'], "x"));
        if operand.contains('*') {
            examples.push(operand.replace('*', "").replace('?', "x"));
        }
    }
    examples
}

/// Splits a text such as `512Mi` or `80` into its whole number and its unit.
fn split_number(text: &str) -> Option<(i64, &str)> {
    let digits =
        text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic() || letter == '%');
    Some((digits.parse().ok()?, &text[digits.len()..]))
}

fn integers<'a>(texts: &[String]) -> Vec<Value<'a>> {
    let named = texts.iter().filter_map(|text| text.parse().ok());
    named.chain([0, 1, 1000]).map(Value::Int).collect()
}

fn strings<'a>(arena: &'a Arena, texts: &[String]) -> Vec<Value<'a>> {
    let texts = texts.iter().map(String::as_str).chain([OTHER_TEXT]);
    texts.map(|text| Value::Str(arena.str(text))).collect()
}

fn quantities<'a>(arena: &'a Arena, texts: &[String]) -> Vec<Value<'a>> {
    const UNITS: [&str; 10] = ["", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti"];
    let named = texts
        .iter()
        .filter(|text| split_number(text).is_some_and(|(_, unit)| UNITS.contains(&unit)));
    named
        .map(String::as_str)
        .chain(QUANTITIES)
        .map(|text| Value::Str(arena.str(text)))
        .collect()
}

/// A literal may be about the whole image, its registry or its tag, so it is tried as each.
fn images<'a>(arena: &'a Arena, texts: &[String]) -> Vec<Value<'a>> {
    let mut images = Vec::new();
    for text in texts {
        images.push(text.clone());
        images.push(format!("{}/app:1.0", text.trim_end_matches('/')));
        images.push(format!("app:{}", text.trim_start_matches(':')));
    }
    images.retain(|image| is_plausible_image(image));
    images
        .iter()
        .map(String::as_str)
        .chain(IMAGES)
        .map(|image| Value::Str(arena.str(image)))
        .collect()
}

/// Leaves out what is plainly no image. Classic policies err on such an object as a whole, which
/// says nothing about any of their rules.
fn is_plausible_image(image: &str) -> bool {
    let last = image.rsplit('/').next().unwrap_or(image);
    let is_word = |word: &str| {
        let is_allowed = |letter: char| {
            letter.is_ascii_lowercase() || letter.is_ascii_digit() || ".-_".contains(letter)
        };
        word.chars().all(is_allowed)
            && word.starts_with(|letter: char| letter.is_ascii_alphanumeric())
            && word.ends_with(|letter: char| letter.is_ascii_alphanumeric())
    };
    image.split(['/', ':']).all(is_word)
        && image.matches(':').count() == last.matches(':').count().min(1)
}

/// Makes a list of each value that an item could have, and one list of the first two.
fn lists<'a>(arena: &'a Arena, field: Field<'a>) -> Vec<Value<'a>> {
    let schema = field.schema.and_then(|schema| schema.item());
    let items = values_for(arena, Field { schema, ..field });
    let mut lists: Vec<Value<'a>> = items.iter().map(|item| arena.list(&[*item])).collect();
    lists.extend(items.get(..2).map(|two| arena.list(two)));
    lists
}

/// Makes a map for each literal that is one, and for each text as a key.
fn maps<'a>(arena: &'a Arena, field: Field<'a>, keys: &[String]) -> Vec<Value<'a>> {
    let mut maps: Vec<Value<'a>> = field
        .literals
        .iter()
        .map(Document::value)
        .filter(|value| value.as_map().is_some())
        .collect();
    for key in keys.iter().map(String::as_str).chain([OTHER_TEXT]) {
        let schema = field.schema.and_then(|schema| schema.field(key));
        let entry = Field {
            name: "",
            schema,
            literals: &[],
        };
        if let Some(value) = values_for(arena, entry).first() {
            maps.push(arena.map(&[(arena.str(key), *value)]));
        }
    }
    maps
}

/// Without a schema, the literals' own types say what the field holds.
fn untyped<'a>(arena: &'a Arena, field: Field<'a>, texts: &[String]) -> Vec<Value<'a>> {
    let first = field
        .literals
        .first()
        .map(Document::value)
        .unwrap_or_default();
    match first.items().first().copied().unwrap_or(first) {
        Value::Bool(_) => vec![Value::Bool(true), Value::Bool(false)],
        Value::Int(_) | Value::Float(_) => integers(texts),
        Value::Str(text)
            if text.starts_with(['<', '>'])
                && texts.iter().all(|text| text.parse::<i64>().is_ok()) =>
        {
            integers(texts)
        }
        Value::Str(_) => strings(arena, texts),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(literal: &str) -> Vec<String> {
        texts_around(&[Document::from_yaml(literal).unwrap()])
    }

    #[test]
    fn a_pattern_gives_texts_on_both_sides_of_its_edge() {
        assert_eq!(texts("'<=2Gi'"), ["2Gi", "3Gi", "1Gi"]);
        assert_eq!(texts("A | !b"), ["A", "b", "Ax", "xA", "bx", "xb"]);
        assert_eq!(texts("app-*")[..2], ["app-x", "app-"]);
        assert_eq!(texts("[80]"), ["80", "81", "79"]);
        assert!(
            ["5000", "6000", "4999", "6001"]
                .iter()
                .all(|edge| texts("5000-6000").contains(&edge.to_string()))
        );
    }
}
