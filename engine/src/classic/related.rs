//! The other objects that a rule names: the targets of a mutation, and the sources of a clone.

use std::cell::RefCell;

use super::error::{Attempt, RuleError};
use super::template::{Scope, Template, Text};
use crate::go::wildcard;
use crate::policy::{Node, Parsed};
use crate::select::LabelSelector;
use crate::{LookupError, Need, Query, Value};

/// Objects of one type, by `namespace`, `name` and `selector`. Every part may hold variables.
pub(super) struct Related {
    api_version: Text,
    kind: Text,
    namespace: Text,
    name: Text,
    selector: Template,
}

/// [`Related`] for one judged object. An empty namespace or name means any, and both may have
/// wildcards.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub(super) api_version: &'a str,
    pub(super) kind: &'a str,
    pub(super) namespace: &'a str,
    name: &'a str,
    selector: &'a str,
}

/// The objects that a lookup found.
pub(super) type Found<'a> = Result<&'a [Value<'a>], LookupError>;

impl Related {
    pub(super) fn read(node: &Node<'_>, api_version: &str, kind: &str) -> Parsed<Self> {
        let text = |key, text| {
            Text::read_at(
                &node.field(key).with_value(Value::Str(text)),
                &format!("/{key}"),
            )
        };
        let selector = Template::read_at(&node.field("selector"), "/selector")?;
        if selector.constant().is_some() {
            LabelSelector::read(&node.field("selector"))?;
        }
        Ok(Related {
            api_version: text("apiVersion", api_version)?,
            kind: text("kind", kind)?,
            namespace: text("namespace", node.field("namespace").str()?)?,
            name: text("name", node.field("name").str()?)?,
            selector,
        })
    }

    /// What [`Wanted::get`] reads.
    pub(super) fn need_to_get(&self) -> Need {
        self.need(self.namespace.outline(), self.name.outline())
    }

    /// What [`Wanted::find`] reads.
    pub(super) fn need_to_find(&self) -> Need {
        let is_one = |part: &Text| part.constant().is_none_or(is_exact);
        match (is_one(&self.namespace), is_one(&self.name)) {
            (true, true) => self.need_to_get(),
            (true, false) => self.need(self.namespace.outline(), String::new()),
            (false, _) => self.need(String::new(), String::new()),
        }
    }

    fn need(&self, namespace: String, name: String) -> Need {
        let resource = self
            .kind
            .outline()
            .split('/')
            .next()
            .unwrap_or_default()
            .to_owned();
        Need::Objects {
            api_version: self.api_version.outline(),
            resource,
            namespace,
            name,
        }
    }

    /// Substitutes the variables.
    pub(super) fn resolve<'a>(&'a self, scope: Scope<'a>) -> Attempt<'a, Wanted<'a>> {
        let arena = scope.arena();
        let warnings = RefCell::default();
        let selector = LabelSelector::read(&Node::root(self.selector.render(scope)?, &warnings))
            .map_err(|error| RuleError::error(arena, format_args!("invalid selector: {error}")))?;
        Ok(Wanted {
            api_version: self.api_version.render_str(scope)?,
            kind: self.kind.render_str(scope)?,
            namespace: self.namespace.render_str(scope)?,
            name: self.name.render_str(scope)?,
            selector: arena.format(format_args!("{selector}")),
        })
    }
}

impl<'a> Wanted<'a> {
    /// Fetches the one object of exactly this namespace and name.
    pub(super) fn get(self, scope: Scope<'a>) -> Found<'a> {
        let Wanted {
            api_version,
            kind: resource,
            namespace,
            name,
            ..
        } = self;
        let found = scope.request().lookup.fetch(&Query::Get {
            api_version,
            resource,
            namespace,
            name,
        })?;
        Ok(scope.arena().slice(&[scope.arena().hold(found)]))
    }

    /// Fetches the objects that match. An exact namespace and name mean one object, which has to
    /// exist, whatever the selector says.
    pub(super) fn find(self, scope: Scope<'a>) -> Found<'a> {
        let Wanted {
            api_version,
            kind: resource,
            namespace,
            name,
            selector,
        } = self;
        let arena = scope.arena();
        if is_exact(namespace) && is_exact(name) {
            return self.get(scope);
        }
        let within = if is_exact(namespace) { namespace } else { "" };
        let query = Query::List {
            api_version,
            resource,
            namespace: within,
            selector,
        };
        let list = arena.hold(scope.request().lookup.fetch(&query)?);
        let is_wanted = |object: &Value<'a>| {
            let fits = |pattern: &str, key| {
                pattern.is_empty() || wildcard::matches(pattern, object.str_at(&["metadata", key]))
            };
            fits(namespace, "namespace") && fits(name, "name")
        };
        Ok(arena.collect(
            list.at(&["items"])
                .items()
                .iter()
                .copied()
                .filter(is_wanted),
        ))
    }
}

/// Whether a name or namespace means just one: it is not empty, and has no wildcard.
fn is_exact(part: &str) -> bool {
    !part.is_empty() && !wildcard::contains(part)
}
