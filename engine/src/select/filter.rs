//! The `match` and `exclude` blocks of classic policies and exceptions.

use super::labels::has_entry;
use super::subjects::Subjects;
use super::{LabelSelector, parse_kind};
use crate::go::wildcard;
use crate::inputs::Operation;
use crate::policy::{Node, Parsed, Run};
use crate::{Target, Value};

/// An object, as a filter sees it.
#[derive(Clone, Copy)]
pub(crate) struct Candidate<'r, 'a> {
    pub(crate) run: &'r Run<'a>,
    pub(crate) object: Value<'a>,
    pub(crate) operation: Operation,
}

impl<'a> Candidate<'_, 'a> {
    /// What a filter's `names` are held against.
    pub(crate) fn name(self) -> &'a str {
        if self.run.name.is_empty() {
            self.object.str_at(&["metadata", "generateName"])
        } else {
            self.run.name
        }
    }
}

/// Whether something matches, or why that cannot be known.
type Matched<'a> = Result<bool, &'a str>;

/// One `match` or `exclude` block.
pub(crate) struct Selection {
    filters: Vec<Filter>,
    needs_all: bool,
}

impl Selection {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("any all resources roles clusterRoles subjects")?;
        let read_item = |item: &Node<'_>| {
            item.expect_fields("resources roles clusterRoles subjects")?;
            Filter::read(item)
        };
        let (any, all) = (
            node.field("any").each(read_item)?,
            node.field("all").each(read_item)?,
        );
        let bare = Filter::read(node)?;
        match (any.is_empty(), all.is_empty(), bare.describes_resources) {
            (true, true, _) => Ok(Selection {
                filters: vec![bare],
                needs_all: false,
            }),
            (false, true, false) => Ok(Selection {
                filters: any,
                needs_all: false,
            }),
            (true, false, false) => Ok(Selection {
                filters: all,
                needs_all: true,
            }),
            _ => Err(node.error("use only one of `any`, `all` and `resources`")),
        }
    }

    /// The same, whatever the operation.
    pub(crate) fn for_any_operation(mut self) -> Self {
        self.filters
            .iter_mut()
            .for_each(|filter| filter.operations.clear());
        self
    }

    /// As a rule's `match`: when there is no user, conditions on the user are set aside.
    pub(crate) fn includes<'a>(&self, candidate: Candidate<'_, 'a>) -> Matched<'a> {
        let user = candidate
            .run
            .request
            .inputs
            .user
            .as_ref()
            .filter(|user| !user.is_blank());
        self.combine(|filter| match user {
            None if filter.describes_resources => filter.matches_resource(candidate),
            _ => filter.matches(candidate),
        })
    }

    /// As an `exclude` or an exception's `match`: when there is no user, no condition on one holds.
    pub(crate) fn covers<'a>(&self, candidate: Candidate<'_, 'a>) -> Matched<'a> {
        self.combine(|filter| filter.matches(candidate))
    }

    /// A filter that cannot be decided counts only if the others do not settle the matter.
    fn combine<'a>(&self, test: impl Fn(&Filter) -> Matched<'a>) -> Matched<'a> {
        let mut answer = Ok(self.needs_all);
        for filter in &self.filters {
            match test(filter) {
                Ok(matched) if matched != self.needs_all => return Ok(matched),
                Ok(_) => {}
                unknown => answer = unknown,
            }
        }
        answer
    }

    /// The types that can match. A filter without kinds takes any.
    pub(crate) fn targets(&self) -> Vec<Target> {
        let mut targets: Vec<_> = self
            .filters
            .iter()
            .flat_map(|filter| filter.kinds.iter().cloned())
            .collect();
        let is_open = |filter: &Filter| filter.kinds.is_empty() && filter.describes_resources;
        if (targets.is_empty() || !self.needs_all) && self.filters.iter().any(is_open) {
            targets.extend(parse_kind("*"));
        }
        targets.sort();
        targets.dedup();
        targets
    }

    /// Whether no CREATE of a whole object can match.
    pub(crate) fn is_admission_only(&self) -> bool {
        self.combine(|filter| Ok(filter.can_match_create())) == Ok(false)
    }

    /// The only names that can match, unless a filter gives none or has a wildcard.
    pub(crate) fn exact_names(&self) -> Option<Vec<&str>> {
        let names = self
            .filters
            .iter()
            .flat_map(|filter| &filter.names)
            .map(String::as_str);
        let is_exact = self.filters.iter().all(|filter| !filter.names.is_empty())
            && !names.clone().any(wildcard::contains);
        is_exact.then(|| names.collect())
    }

    pub(crate) fn reads_namespace(&self) -> bool {
        self.filters.iter().any(|filter| {
            filter
                .namespace_selector
                .as_ref()
                .is_some_and(|selector| !selector.is_empty())
        })
    }
}

struct Filter {
    describes_resources: bool,
    kinds: Vec<Target>,
    operations: Vec<Operation>,
    name: String,
    names: Vec<String>,
    namespaces: Vec<String>,
    annotations: Vec<(String, String)>,
    selector: Option<LabelSelector>,
    namespace_selector: Option<LabelSelector>,
    subjects: Option<Subjects>,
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

impl Filter {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        let resources = node.field("resources");
        resources.expect_fields(
            "kinds name names namespaces annotations selector namespaceSelector operations",
        )?;
        let selector = |key| {
            resources
                .optional(key)
                .as_ref()
                .map(LabelSelector::read)
                .transpose()
        };
        Ok(Filter {
            describes_resources: resources
                .value()
                .entries()
                .iter()
                .any(|(field, value)| describes(field, *value)),
            kinds: resources.field("kinds").each(|kind| {
                parse_kind(kind.str()?).ok_or_else(|| {
                    kind.error("write a kind as [[group/]version/]Kind[/subresource]")
                })
            })?,
            operations: resources.field("operations").each(|operation| {
                Operation::parse(operation.str()?)
                    .ok_or_else(|| operation.error("use CREATE, UPDATE, DELETE or CONNECT"))
            })?,
            name: resources.field("name").str()?.to_owned(),
            names: resources.field("names").strings()?,
            namespaces: resources.field("namespaces").strings()?,
            annotations: resources.field("annotations").string_map()?,
            selector: selector("selector")?,
            namespace_selector: selector("namespaceSelector")?,
            subjects: Subjects::read(node)?,
        })
    }

    fn can_match_create(&self) -> bool {
        (self.operations.is_empty() || self.operations.contains(&Operation::Create))
            && (self.kinds.is_empty()
                || self
                    .kinds
                    .iter()
                    .any(|kind| wildcard::matches(&kind.subresource, "")))
    }

    fn matches<'a>(&self, candidate: Candidate<'_, 'a>) -> Matched<'a> {
        let user_matches = match (&self.subjects, &candidate.run.request.inputs.user) {
            (Some(subjects), Some(user)) => subjects.matches(user),
            (Some(_), None) => false,
            (None, _) => self.describes_resources,
        };
        Ok(user_matches && self.matches_resource(candidate)?)
    }

    fn matches_resource<'a>(&self, candidate: Candidate<'_, 'a>) -> Matched<'a> {
        let Candidate {
            run,
            object,
            operation,
        } = candidate;
        let resource_type = run.request.resource_type;
        // A rule for Pods also sees the request that adds an ephemeral container to one.
        let is_pod_update = |kind: &Target| {
            resource_type.subresource == "ephemeralcontainers"
                && kind.kind == resource_type.kind
                && kind.subresource.is_empty()
        };
        let is_kind = |kind: &Target| kind.matches(resource_type) || is_pod_update(kind);
        if !(self.kinds.is_empty() || self.kinds.iter().any(is_kind)) {
            return Ok(false);
        }
        let any_of = |patterns: &[String], text| {
            patterns.is_empty() || patterns.iter().any(|p| wildcard::matches(p, text))
        };
        let is_namespace = resource_type.kind == "Namespace";
        let name = candidate.name();
        let matches = (self.operations.is_empty() || self.operations.contains(&operation))
            && (self.name.is_empty() || wildcard::matches(&self.name, name))
            && any_of(&self.names, name)
            && any_of(
                &self.namespaces,
                if is_namespace {
                    run.name
                } else {
                    run.namespace
                },
            )
            && self
                .annotations
                .iter()
                .all(|(key, value)| has_entry(object.at(&["metadata", "annotations"]), key, value))
            && self
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches_wildcards(object));
        match &self.namespace_selector {
            Some(_) if is_namespace => Ok(false),
            Some(selector) if matches && !selector.is_empty() => {
                Ok(selector.matches_wildcards(run.namespace_object()?))
            }
            _ => Ok(matches),
        }
    }
}
