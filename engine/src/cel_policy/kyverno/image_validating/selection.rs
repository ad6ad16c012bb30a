//! Which images an ImageValidatingPolicy is for: `images` and `matchImageReferences`.

use regex::Regex;

use crate::cel::{Error, Global, Host, Scope, Type};
use crate::cel_policy::compiler::{Code, Compiler};
use crate::cel_policy::kyverno::Job;
use crate::cel_policy::subject::Subject;
use crate::policy::{Node, Parsed};
use crate::schema::kinds::{CONTAINER_LISTS, pod_template};
use crate::{Arena, LookupError, Query, Value};

pub(super) struct Selection {
    /// The policy's own lists of images, each with its name.
    lists: Vec<(String, Code)>,
    /// An image must satisfy one of these, unless there are none.
    matchers: Vec<Matcher>,
}

enum Matcher {
    Glob(Regex),
    /// An expression that reads the image as `ref`.
    Expression(Code),
}

/// One image of an object.
pub(super) struct SelectedImage<'a> {
    /// The name of its list in the variable `images`.
    list: &'a str,
    /// The reference as the object has it.
    pub(super) original: &'a str,
    /// The reference, with the digest that it was pinned to.
    pub(super) reference: &'a str,
    /// The keys and indexes that lead to it, if it is a container's.
    pub(super) path: Option<Vec<&'a str>>,
    /// Whether `matchImageReferences` has it.
    pub(super) matches: bool,
}

impl<'a> SelectedImage<'a> {
    fn new(list: &'a str, reference: &'a str, path: Option<Vec<&'a str>>) -> Self {
        SelectedImage {
            list,
            original: reference,
            reference,
            path,
            matches: false,
        }
    }

    /// Whether the policy is for this image, and the image has only a tag.
    pub(super) fn lacks_digest(&self) -> bool {
        self.matches && !self.reference.contains('@')
    }
}

impl Selection {
    pub(super) fn read(spec: &Node<'_>, compiler: &mut Compiler) -> Parsed<Self> {
        let lists = spec.field("images").each(|list| {
            list.expect_fields("name expression")?;
            let name = list.field("name").required_str()?.to_owned();
            let code = compiler.compile(&list.field("expression"), &[Type::List])?;
            Ok((name, code))
        })?;
        let matchers = spec.field("matchImageReferences").each(|matcher| {
            matcher.expect_fields("glob expression")?;
            if let Some(expression) = matcher.optional("expression") {
                let code = compiler.compile(&expression, &[Type::Bool])?;
                return Ok(Matcher::Expression(code));
            }
            let glob = matcher.field("glob");
            let regex = Regex::new(&glob_as_regex(glob.required_str()?));
            let regex = regex.map_err(|_| glob.error("a bracket or a brace is not closed"))?;
            Ok(Matcher::Glob(regex))
        })?;
        Ok(Selection { lists, matchers })
    }

    /// Returns every image of the object, whether or not it matches.
    pub(super) fn images<'a>(
        &'a self,
        job: &Job<'_, 'a>,
        scope: &Scope<'_, 'a>,
    ) -> Result<Vec<SelectedImage<'a>>, Error<'a>> {
        let arena = job.subject.run.arena;
        let mut images = container_images(arena, job.subject.object);
        for (name, code) in &self.lists {
            images.retain(|image| image.list != name);
            for item in code.json(arena, scope)?.items() {
                let not_text = Error::Failed("a list in `images` must hold only strings");
                let reference = item.as_str().ok_or(not_text)?;
                images.push(SelectedImage::new(name, reference, None));
            }
        }
        for image in &mut images {
            image.matches = self.matches(job, image.reference)?;
        }
        Ok(images)
    }

    /// Whether `matchImageReferences` has an image.
    pub(super) fn matches<'a>(
        &'a self,
        job: &Job<'_, 'a>,
        reference: &'a str,
    ) -> Result<bool, Error<'a>> {
        let arena = job.subject.run.arena;
        let host = ReferenceHost {
            subject: &job.subject,
            reference,
        };
        for matcher in &self.matchers {
            let matches = match matcher {
                Matcher::Glob(regex) => regex.is_match(reference),
                Matcher::Expression(code) => {
                    code.holds(arena, &Scope::new(job.env, arena, &host))?
                }
            };
            if matches {
                return Ok(true);
            }
        }
        Ok(self.matchers.is_empty())
    }

    /// Builds the variable `images`.
    pub(super) fn variable<'a>(
        &'a self,
        job: &Job<'_, 'a>,
        images: &[SelectedImage<'a>],
    ) -> Value<'a> {
        let arena = job.subject.run.arena;
        let shows_all = !job.env.compat().image_policies_hide_unmatched_images();
        let own_names = self.lists.iter().map(|(name, _)| name.as_str());
        let mut lists = Vec::new();
        for name in CONTAINER_LISTS.into_iter().chain(own_names) {
            let references = images
                .iter()
                .filter(|image| image.list == name && (image.matches || shows_all))
                .map(|image| Value::Str(image.reference));
            lists.push((name, Value::List(arena.collect(references))));
        }
        arena.map(&lists)
    }
}

fn container_images<'a>(arena: &'a Arena, object: Value<'a>) -> Vec<SelectedImage<'a>> {
    let Some(template) = pod_template(object.str_at(&["kind"])) else {
        return Vec::new();
    };
    let mut images = Vec::new();
    for list in CONTAINER_LISTS {
        let containers = object.at(template).at(&["spec", list]).items();
        for (index, container) in containers.iter().enumerate() {
            if let Some(reference) = container.at(&["image"]).as_str() {
                let index = arena.format(format_args!("{index}"));
                let path = [template, &["spec", list, index, "image"]].concat();
                images.push(SelectedImage::new(list, reference, Some(path)));
            }
        }
    }
    images
}

/// Translates a glob, which may have `*`, `?`, `[a-z]`, `[!a-z]` and `{a,b}`.
fn glob_as_regex(glob: &str) -> String {
    let mut regex = String::from("^(?:");
    let mut open_braces = 0;
    let mut in_brackets = false;
    for character in glob.chars() {
        match character {
            '!' if in_brackets && regex.ends_with('[') => regex.push('^'),
            '-' if in_brackets => regex.push('-'),
            '[' | ']' => {
                in_brackets = character == '[';
                regex.push(character);
            }
            '*' if !in_brackets => regex.push_str(".*"),
            '?' if !in_brackets => regex.push('.'),
            '{' => {
                open_braces += 1;
                regex.push_str("(?:");
            }
            ',' if open_braces > 0 => regex.push('|'),
            '}' if open_braces > 0 => {
                open_braces -= 1;
                regex.push(')');
            }
            plain => regex.push_str(&regex::escape(&plain.to_string())),
        }
    }
    regex + ")$"
}

/// What the expressions of `matchImageReferences` see.
struct ReferenceHost<'h, 'a> {
    subject: &'h Subject<'h, 'a>,
    reference: &'a str,
}

impl<'a> Host<'a> for ReferenceHost<'_, 'a> {
    fn global(&self, global: Global) -> Result<Value<'a>, Error<'a>> {
        match global {
            Global::ImageReference => Ok(Value::Str(self.reference)),
            other => self.subject.global(other),
        }
    }

    fn fetch(&self, query: &Query<'_>) -> Result<Value<'a>, LookupError> {
        self.subject.fetch(query)
    }

    fn namespace(&self) -> Option<&'a str> {
        self.subject.namespace()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_have_classes_and_alternatives() {
        let regex = Regex::new(&glob_as_regex("a.test/{web,db}-[!a-c]?/*")).unwrap();
        assert!(regex.is_match("a.test/db-d1/x/y:1"));
        for other in ["a.test/db-a1/x", "a.test/app-d1/x", "aXtest/db-d1/x"] {
            assert!(!regex.is_match(other), "{other}");
        }
    }
}
