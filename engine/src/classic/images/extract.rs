//! Finds an object's images: its containers', or those that `imageExtractors` point to.

use crate::classic::error::{Attempt, RuleError};
use crate::image::Image;
use crate::jmespath::Expression;
use crate::policy::{Node, Parsed};
use crate::schema::kinds::{CONTAINER_LISTS, pod_template};
use crate::{Arena, Value};

/// A rule's `imageExtractors`.
pub(super) struct Extractors(Vec<Extractor>);

struct Extractor {
    kind: String,
    /// The keys to the field that holds an image. `*` stands for every item or entry.
    path: Vec<String>,
    /// Turns the field's text into an image reference.
    transform: Option<Expression>,
}

/// One image of an object.
#[derive(Clone)]
pub(super) struct FoundImage<'a> {
    pub(super) image: Image<'a>,
    /// The keys and indexes that lead to its field.
    pub(super) path: Vec<&'a str>,
}

impl Extractors {
    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        let mut all = Vec::new();
        for (kind, list) in node.entries()? {
            all.extend(list.each(|item| Extractor::read(kind, item))?);
        }
        Ok(Extractors(all))
    }

    /// Returns the images of `object`. Extractors for its kind replace the search of containers.
    pub(super) fn images<'a>(
        &'a self,
        arena: &'a Arena,
        object: Value<'a>,
    ) -> Attempt<'a, Vec<FoundImage<'a>>> {
        let kind = object.str_at(&["kind"]);
        let mut search = Search {
            arena,
            transform: None,
            path: Vec::new(),
            found: Vec::new(),
        };
        let own: Vec<_> = self.0.iter().filter(|it| it.kind == kind).collect();
        for extractor in &own {
            search.transform = extractor.transform.as_ref();
            let keys: Vec<&str> = extractor.path.iter().map(String::as_str).collect();
            search.walk(object, &keys)?;
        }
        if let Some(template) = pod_template(kind).filter(|_| own.is_empty()) {
            for list in CONTAINER_LISTS {
                search.walk(object, &[template, &["spec", list, "*", "image"]].concat())?;
            }
        }
        Ok(search.found)
    }
}

impl Extractor {
    fn read(kind: &str, node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("path key value name jmesPath")?;
        let keys = node.field("path").required_str()?.split('/');
        let path = keys
            .chain([node.field("value").str()?])
            .map(|key| key.trim().to_owned())
            .filter(|key| !key.is_empty())
            .collect();
        let source = node.field("jmesPath");
        let transform = match source.str()? {
            "" => None,
            text => Some(Expression::compile(text).map_err(|error| {
                source.error(format!("invalid JMESPath expression: {}", error.message))
            })?),
        };
        Ok(Extractor {
            kind: kind.to_owned(),
            path,
            transform,
        })
    }
}

struct Search<'a> {
    arena: &'a Arena,
    transform: Option<&'a Expression>,
    /// The way to the value that is being looked at.
    path: Vec<&'a str>,
    found: Vec<FoundImage<'a>>,
}

impl<'a> Search<'a> {
    fn walk(&mut self, value: Value<'a>, keys: &[&'a str]) -> Attempt<'a, ()> {
        let Some((&key, rest)) = keys.split_first() else {
            return self.take(value);
        };
        let children: Vec<(&'a str, Value<'a>)> = match (key, value) {
            (_, Value::Null) => Vec::new(),
            ("*", Value::List(items)) => {
                let numbered = items.iter().enumerate();
                numbered
                    .map(|(index, item)| (self.arena.format(format_args!("{index}")), *item))
                    .collect()
            }
            ("*", Value::Map(_)) => value.entries().to_vec(),
            (_, Value::Map(_)) => vec![(key, value.at(&[key]))],
            _ => return Err(self.error("invalid image config")),
        };
        for (key, child) in children {
            self.path.push(key);
            self.walk(child, rest)?;
            self.path.pop();
        }
        Ok(())
    }

    /// Adds the image that a field holds, unless the field is blank.
    fn take(&mut self, field: Value<'a>) -> Attempt<'a, ()> {
        let Some(mut text) = field.as_str().filter(|text| !text.trim().is_empty()) else {
            return Ok(());
        };
        if let Some(transform) = self.transform {
            let result = transform.search(self.arena, field);
            let result = result.map_err(|error| self.error(error))?.as_str();
            text = result.ok_or_else(|| self.error("the jmesPath must produce a string"))?;
        }
        let image =
            Image::parse(text).ok_or_else(|| self.error(format!("invalid image '{text}'")))?;
        self.found.push(FoundImage {
            image,
            path: self.path.clone(),
        });
        Ok(())
    }

    fn error(&self, cause: impl std::fmt::Display) -> RuleError<'a> {
        RuleError::error(self.arena, cause).during(self.arena, "failed to extract images")
    }
}
