//! Which fields of the judged object variables read. See [`crate::reads`].

use super::Query;
use super::text::variable_spans;
use crate::Value;
use crate::jmespath::reads::{SUBSTITUTED, Subject};
use crate::policy::Node;
use crate::reads::{Origins, ReadStep, Recorder};
use crate::schema::kinds::CONTAINER_LISTS;

/// The variables that are visible at one point of a rule, each with where its value comes from.
#[derive(Clone)]
pub(crate) struct Variables {
    /// Oldest first.
    bound: Vec<(String, Origins)>,
    /// The keys to the Pod template of each kind that the rule matches, for `images`.
    pod_templates: Vec<&'static [&'static str]>,
}

impl Variables {
    /// The variables that every rule starts with.
    pub(crate) fn new(pod_templates: Vec<&'static [&'static str]>) -> Self {
        let mut variables = Variables {
            bound: Vec::new(),
            pod_templates,
        };
        variables.bind("request", Origins::request());
        variables.bind("serviceAccountName", Origins::other());
        variables.bind("serviceAccountNamespace", Origins::other());
        variables
    }

    pub(crate) fn bind(&mut self, name: &str, origins: Origins) {
        self.bound.push((name.to_owned(), origins));
    }

    fn find(&self, name: &str, recorder: &mut Recorder) -> Option<Origins> {
        if let Some((_, origins)) = self.bound.iter().rfind(|(own, _)| own == name) {
            return Some(origins.clone());
        }
        (name == "images").then(|| self.images(recorder))
    }

    /// The variable `images`, which is made from the name and the image of every container.
    fn images(&self, recorder: &mut Recorder) -> Origins {
        let mut images = Origins::default();
        for template in &self.pod_templates {
            for list in CONTAINER_LISTS {
                let containers = Origins::field(&[template, &["spec", list][..]].concat());
                let container = recorder.step(&containers, &ReadStep::AnyItem);
                recorder.step(&container, &ReadStep::Key("name".into()));
                images.add(recorder.step(&container, &ReadStep::Key("image".into())));
            }
        }
        recorder.compute([images])
    }

    /// Walks a `context` list, and makes its entries visible.
    pub(crate) fn enter_context(&mut self, context: &Node<'_>, recorder: &mut Recorder) {
        for entry in context.list() {
            let mut value = self.context_entry(&entry, recorder);
            let name = entry.value().str_at(&["name"]);
            let root = name.split('.').next().unwrap_or_default().trim_matches('"');
            if name.contains('.') {
                // A dotted name adds to what its root already holds.
                recorder.read_whole(&value);
                value = Origins::other().or(self.find(root, recorder).unwrap_or_default());
            }
            self.bind(root, value);
        }
    }

    fn context_entry(&self, entry: &Node<'_>, recorder: &mut Recorder) -> Origins {
        if let Some(variable) = entry.optional("variable") {
            let value = variable
                .optional("value")
                .map(|value| self.template(&value, recorder));
            let found = match variable.optional("jmesPath") {
                Some(path) => self.expression(&path, value.as_ref(), recorder),
                None => value.unwrap_or_default(),
            };
            return found.or(self.template(&variable.field("default"), recorder));
        }
        for (_, source) in entry.fields() {
            for (key, field) in source.fields() {
                if key == "jmesPath" {
                    self.expression(&field, Some(&Origins::other()), recorder);
                } else {
                    self.read_template(&field, recorder);
                }
            }
        }
        Origins::other()
    }

    /// Walks a field that is a bare expression. It is evaluated on `subject`, or else on the variables.
    pub(crate) fn expression(
        &self,
        field: &Node<'_>,
        subject: Option<&Origins>,
        recorder: &mut Recorder,
    ) -> Origins {
        let Some(source) = field.value().as_str().filter(|source| !source.is_empty()) else {
            return subject.cloned().unwrap_or_default();
        };
        recorder.enter_text(field.path());
        let (source, variables) = self.substitute(source, recorder);
        recorder.read_whole(&variables);
        self.query(&source, subject, recorder)
    }

    /// Walks a value whose strings and keys may hold variables, all of which counts.
    pub(crate) fn read_template(&self, field: &Node<'_>, recorder: &mut Recorder) {
        let value = self.template(field, recorder);
        recorder.read_whole(&value);
    }

    /// Walks a value whose strings and keys may hold variables, and returns where it comes from.
    pub(crate) fn template(&self, field: &Node<'_>, recorder: &mut Recorder) -> Origins {
        let mut origins = Origins::default();
        match field.value() {
            Value::Str(text) => return self.text(text, field, recorder),
            Value::List(_) => {
                for item in field.list() {
                    origins.add(self.template(&item, recorder).under(ReadStep::AnyItem));
                }
            }
            Value::Map(_) => {
                for (key, child) in field.fields() {
                    let step = self.key(key, &child, recorder);
                    let value = self.template(&child, recorder).or(Origins::other());
                    origins.add(value.under(step));
                }
            }
            scalar => return Origins::literal(scalar),
        }
        recorder.bounded(origins)
    }

    /// Walks the key of `field`, and returns the step that it names.
    pub(crate) fn key(&self, key: &str, field: &Node<'_>, recorder: &mut Recorder) -> ReadStep {
        if !key.contains("{{") {
            return ReadStep::Key(key.into());
        }
        let value = self.text(key, field, recorder);
        recorder.read_whole(&value);
        ReadStep::AnyKey
    }

    fn text(&self, text: &str, field: &Node<'_>, recorder: &mut Recorder) -> Origins {
        if !text.contains("{{") {
            return Origins::literal(Value::Str(text));
        }
        recorder.enter_text(field.path());
        let (rest, variables) = self.substitute(text, recorder);
        // A text that is one variable keeps that variable's value.
        if rest == SUBSTITUTED {
            variables
        } else {
            recorder.compute([variables])
        }
    }

    /// Walks the variables of a text, innermost first. Returns the text with [`SUBSTITUTED`] in
    /// their place, and the value of the last. The values of the others count whole.
    fn substitute(&self, source: &str, recorder: &mut Recorder) -> (String, Origins) {
        let mut text = source.to_owned();
        let mut last = Origins::default();
        while let Some(span) = { variable_spans(&text).next() } {
            recorder.read_whole(&last);
            let inner = text[span.start + 2..span.end - 2].trim();
            last = self.query(inner.strip_prefix('-').unwrap_or(inner), None, recorder);
            text.replace_range(span, SUBSTITUTED);
        }
        (text, last)
    }

    fn query(&self, source: &str, subject: Option<&Origins>, recorder: &mut Recorder) -> Origins {
        // Where a name cannot stand, what is substituted is an index or a piece of JSON.
        let source = source.replace(&format!("[{SUBSTITUTED}]"), "[0]");
        let source = source.replace(&format!("`{SUBSTITUTED}`"), "`null`");
        let Ok(query) = Query::compile(source.trim()) else {
            recorder.read_field(&[]);
            return Origins::other();
        };
        let find = |name: &str, recorder: &mut Recorder| self.find(name, recorder);
        let subject = subject.map_or(Subject::Variables(&find), Subject::Value);
        query.expression.record_reads(subject, recorder)
    }
}
