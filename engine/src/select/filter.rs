//! One filter of a classic `match` or `exclude`: the objects and the users that it takes.

use super::labels::has_entry;
use super::subjects::Subjects;
use super::{LabelSelector, parse_kind};
use crate::go::wildcard;
use crate::inputs::Operation;
use crate::policy::{Node, Parsed, Run};
use crate::{FieldPath, ResourceType, Target, Value};

/// An object that a filter is asked about, with the request that brings it.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'r, 'a> {
    pub(crate) run: &'r Run<'a>,
    pub(crate) object: Value<'a>,
    pub(crate) operation: Operation,
}

impl<'a> Candidate<'_, 'a> {
    /// The name that a filter's `names` must match: the object's own, or else its `generateName`.
    pub(crate) fn name(self) -> &'a str {
        if self.run.name.is_empty() {
            self.object.str_at(&["metadata", "generateName"])
        } else {
            self.run.name
        }
    }

    /// The name that a filter's `namespaces` must match. For a Namespace it is its own.
    pub(super) fn namespace(self) -> &'a str {
        if self.is_namespace() {
            self.run.name
        } else {
            self.run.namespace
        }
    }

    pub(super) fn is_namespace(self) -> bool {
        self.run.request.resource_type.kind == "Namespace"
    }
}

/// Whether something matches, or why that cannot be known.
pub(super) type Matched<'a> = Result<bool, &'a str>;

/// One of the things that a filter can ask of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Criterion {
    /// That the filter says anything at all. An empty one takes nothing.
    NotEmpty,
    User,
    Kinds,
    Operations,
    Name,
    Names,
    Namespaces,
    Annotations,
    Selector,
    NamespaceSelector,
}

/// The first criterion that a request fails, if any, or why that cannot be known.
pub(super) type Unmet<'a> = Result<Option<Criterion>, &'a str>;

/// One filter. An empty list asks for nothing.
pub(super) struct Filter {
    /// Where it is written.
    pub(super) path: FieldPath,
    /// Whether anything is written under `resources`.
    pub(super) describes_resources: bool,
    pub(super) kinds: Vec<Target>,
    pub(super) operations: Vec<Operation>,
    name: String,
    pub(super) names: Vec<String>,
    namespaces: Vec<String>,
    annotations: Vec<(String, String)>,
    selector: Option<LabelSelector>,
    namespace_selector: Option<LabelSelector>,
    subjects: Option<Subjects>,
}

impl Filter {
    /// Reads an item of `any` or `all`.
    pub(super) fn read_listed(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("resources roles clusterRoles subjects")?;
        Filter::read(node)
    }

    pub(super) fn read(node: &Node<'_>) -> Parsed<Self> {
        let resources = node.field("resources");
        resources.expect_fields(
            "kinds name names namespaces annotations selector namespaceSelector operations",
        )?;
        let mut fields = resources.value().entries().iter();
        Ok(Filter {
            path: node.path(),
            describes_resources: fields.any(|(field, value)| describes(field, *value)),
            kinds: resources.field("kinds").each(read_kind)?,
            operations: resources.field("operations").each(read_operation)?,
            name: resources.field("name").str()?.to_owned(),
            names: resources.field("names").strings()?,
            namespaces: resources.field("namespaces").strings()?,
            annotations: resources.field("annotations").string_map()?,
            selector: read_selector(&resources, "selector")?,
            namespace_selector: read_selector(&resources, "namespaceSelector")?,
            subjects: Subjects::read(node)?,
        })
    }

    pub(super) fn takes_any_kind(&self) -> bool {
        self.kinds.is_empty() && self.describes_resources
    }

    pub(super) fn reads_namespace(&self) -> bool {
        let selector = self.namespace_selector.as_ref();
        selector.is_some_and(|selector| !selector.is_empty())
    }

    /// Whether the CREATE of a whole object, and not of a subresource, can match.
    pub(super) fn can_match_create(&self) -> bool {
        let mut kinds = self.kinds.iter();
        self.takes_operation(Operation::Create)
            && (self.kinds.is_empty() || kinds.any(|kind| wildcard::matches(&kind.subresource, "")))
    }

    fn takes_operation(&self, operation: Operation) -> bool {
        self.operations.is_empty() || self.operations.contains(&operation)
    }

    /// Tests the filter as part of a rule's `match`, which ignores the user if there is none.
    pub(super) fn first_unmet_to_include<'a>(&self, candidate: Candidate<'_, 'a>) -> Unmet<'a> {
        let user = candidate.run.request.inputs.user.as_ref();
        if self.describes_resources && user.is_none_or(|user| user.is_blank()) {
            self.first_unmet_of_resource(candidate)
        } else {
            self.first_unmet(candidate)
        }
    }

    /// Tests the user, and then the object.
    pub(super) fn first_unmet<'a>(&self, candidate: Candidate<'_, 'a>) -> Unmet<'a> {
        let user = candidate.run.request.inputs.user.as_ref();
        match &self.subjects {
            Some(subjects) if !user.is_some_and(|user| subjects.matches(user)) => {
                Ok(Some(Criterion::User))
            }
            None if !self.describes_resources => Ok(Some(Criterion::NotEmpty)),
            _ => self.first_unmet_of_resource(candidate),
        }
    }

    /// Tests what is under `resources`. The Namespace comes last, since it has to be fetched.
    fn first_unmet_of_resource<'a>(&self, candidate: Candidate<'_, 'a>) -> Unmet<'a> {
        let unmet = if !self.takes_type(candidate.run.request.resource_type) {
            Criterion::Kinds
        } else if !self.takes_operation(candidate.operation) {
            Criterion::Operations
        } else if !self.name.is_empty() && !wildcard::matches(&self.name, candidate.name()) {
            Criterion::Name
        } else if !is_listed(&self.names, candidate.name()) {
            Criterion::Names
        } else if !is_listed(&self.namespaces, candidate.namespace()) {
            Criterion::Namespaces
        } else if !self.takes_annotations(candidate.object) {
            Criterion::Annotations
        } else if !self.takes_labels(candidate.object) {
            Criterion::Selector
        } else if !self.takes_namespace_labels(candidate)? {
            Criterion::NamespaceSelector
        } else {
            return Ok(None);
        };
        Ok(Some(unmet))
    }

    fn takes_type(&self, resource_type: &ResourceType) -> bool {
        // A rule for Pods also sees the request that adds an ephemeral container to one.
        let is_pod_update = |kind: &Target| {
            resource_type.subresource == "ephemeralcontainers"
                && kind.kind == resource_type.kind
                && kind.subresource.is_empty()
        };
        let mut kinds = self.kinds.iter();
        self.kinds.is_empty()
            || kinds.any(|kind| kind.matches(resource_type) || is_pod_update(kind))
    }

    fn takes_annotations(&self, object: Value<'_>) -> bool {
        let mut wanted = self.annotations.iter();
        wanted.all(|(key, value)| has_entry(object.at(&["metadata", "annotations"]), key, value))
    }

    fn takes_labels(&self, object: Value<'_>) -> bool {
        let selector = self.selector.as_ref();
        selector.is_none_or(|selector| selector.matches_wildcards(object))
    }

    /// Tests the `namespaceSelector`. As in Kyverno, a filter that has one takes no Namespace.
    fn takes_namespace_labels<'a>(&self, candidate: Candidate<'_, 'a>) -> Matched<'a> {
        match &self.namespace_selector {
            Some(_) if candidate.is_namespace() => Ok(false),
            Some(selector) if !selector.is_empty() => {
                Ok(selector.matches_wildcards(candidate.run.namespace_object()?))
            }
            _ => Ok(true),
        }
    }
}

/// Whether a field of `resources` says anything. A template often leaves an empty list in an
/// `exclude`, which excludes nothing. An empty selector selects everything.
fn describes(field: &str, value: Value<'_>) -> bool {
    match value {
        Value::Str(text) => !text.is_empty(),
        Value::Map(_) if matches!(field, "selector" | "namespaceSelector") => true,
        _ => !value.items().is_empty() || !value.entries().is_empty(),
    }
}

/// Whether `text` matches one of the wildcard `patterns`, or there are none.
fn is_listed(patterns: &[String], text: &str) -> bool {
    patterns.is_empty() || patterns.iter().any(|it| wildcard::matches(it, text))
}

fn read_kind(node: &Node<'_>) -> Parsed<Target> {
    parse_kind(node.str()?)
        .ok_or_else(|| node.error("write a kind as [[group/]version/]Kind[/subresource]"))
}

fn read_operation(node: &Node<'_>) -> Parsed<Operation> {
    Operation::parse(node.str()?).ok_or_else(|| node.error("use CREATE, UPDATE, DELETE or CONNECT"))
}

fn read_selector(resources: &Node<'_>, key: &str) -> Parsed<Option<LabelSelector>> {
    let node = resources.optional(key);
    node.as_ref().map(LabelSelector::read).transpose()
}
