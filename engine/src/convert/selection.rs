//! `match` and `exclude`, as `matchConstraints` and match conditions.

use super::expr::{
    EMPTY_LIST, Expr, FALSE, TRUE, Var, and, choose, equal, exists, name, not, or, text,
};
use super::kinds::Kind;
use super::labels::{has_entry, selects};
use super::manifest::Yaml;
use super::scope::{Role, Subject, either_object, groups, namespace_labels, username};
use super::strings::fits;
use super::term::Case;
use super::types::Type;
use super::{Converter, Unsupported};
use crate::Value;
use crate::go::wildcard;
use crate::policy::{Node, Parsed};
use crate::select::parse_kind;

/// One `match` or `exclude` block.
pub(super) struct Block<'a> {
    filters: Vec<Node<'a>>,
    needs_all: bool,
}

/// The selectors that `matchConstraints` takes over, so that no expression repeats them.
#[derive(Clone, Default, PartialEq)]
pub(super) struct Selectors {
    pub(super) object: Option<Yaml>,
    pub(super) namespace: Option<Yaml>,
}

/// One kind of request that a block is tested on.
#[derive(Clone, Copy)]
pub(super) struct Candidate<'c> {
    pub(super) subject: &'c Subject,
    pub(super) kind: &'c Kind,
    /// `None` where a filter's `operations` do not count.
    pub(super) operation: Option<&'static str>,
    /// Whether the object has its name, which it may lack before it is validated.
    pub(super) is_named: bool,
}

impl<'a> Block<'a> {
    pub(super) fn read(node: &Node<'a>) -> Parsed<Self> {
        let all = node.field("all").items()?;
        let needs_all = !all.is_empty();
        let mut filters = if needs_all {
            all
        } else {
            node.field("any").items()?
        };
        if filters.is_empty() {
            filters.push(node.clone());
        }
        Ok(Block { filters, needs_all })
    }

    /// The kinds that the filters name. A filter that names none stands for every kind.
    pub(super) fn kinds(&self, converter: &Converter) -> Parsed<Vec<Kind>> {
        let mut written = Vec::new();
        let mut has_open_filter = false;
        for filter in &self.filters {
            let kinds = filter.field("resources").field("kinds").strings()?;
            has_open_filter |= kinds.is_empty() && describes_resources(filter);
            written.extend(kinds);
        }
        if has_open_filter && (written.is_empty() || !self.needs_all) {
            written.push("*".to_owned());
        }
        let mut kinds = Vec::new();
        for kind in written
            .iter()
            .filter_map(|kind| parse_kind(kind))
            .map(|target| Kind::new(&target, converter))
        {
            if !kinds.contains(&kind) {
                kinds.push(kind);
            }
        }
        Ok(kinds)
    }

    /// Whether some filter lists `operation`.
    pub(super) fn lists(&self, operation: &str) -> bool {
        let listed = |filter: &Node<'a>| filter.value().at(&["resources", "operations"]).items();
        self.filters
            .iter()
            .any(|filter| listed(filter).contains(&Value::Str(operation)))
    }

    /// The selectors that every filter has, and that mean the same in `matchConstraints`.
    pub(super) fn shared_selectors(&self, kinds: &[Kind]) -> Selectors {
        let shared = |key| {
            let mut selectors = self
                .filters
                .iter()
                .map(|filter| filter.value().at(&["resources", key]));
            let first = selectors
                .next()
                .filter(|first| !first.entries().is_empty())?;
            let labels = first.at(&["matchLabels"]).entries();
            let has_wildcard = labels.iter().any(|(key, value)| {
                wildcard::contains(key) || value.as_str().is_some_and(wildcard::contains)
            });
            (!has_wildcard && selectors.all(|other| other == first)).then(|| Yaml::from(first))
        };
        // Kubernetes lets every cluster-scoped object past a namespace selector, and Kyverno does not.
        let are_namespaced = kinds.iter().all(Kind::is_surely_namespaced);
        Selectors {
            object: shared("selector"),
            namespace: shared("namespaceSelector").filter(|_| are_namespaced),
        }
    }

    /// The test of a `match`. Without a user, as in a background scan, its subjects do not count.
    pub(super) fn includes(&self, candidate: Candidate<'_>, taken: &Selectors) -> Parsed<Expr> {
        self.combine(|filter| {
            let has_no_user = and([
                Expr::Bool(describes_resources(filter)),
                equal(username().or_else(text("")), text("")),
            ]);
            Ok(and([
                resources(filter, candidate, taken)?,
                or([has_no_user, users(filter)?]),
            ]))
        })
    }

    /// The test of an `exclude`, or of an exception's `match`.
    pub(super) fn covers(&self, candidate: Candidate<'_>) -> Parsed<Expr> {
        self.combine(|filter| {
            Ok(and([
                resources(filter, candidate, &Selectors::default())?,
                users(filter)?,
            ]))
        })
    }

    fn combine(&self, test: impl Fn(&Node<'a>) -> Parsed<Expr>) -> Parsed<Expr> {
        let tests = self.filters.iter().map(test).collect::<Parsed<Vec<_>>>()?;
        Ok(if self.needs_all {
            and(tests)
        } else {
            or(tests)
        })
    }
}

/// Whether a filter's `resources` says anything.
fn describes_resources(filter: &Node<'_>) -> bool {
    filter
        .value()
        .at(&["resources"])
        .entries()
        .iter()
        .any(|(field, value)| match value {
            Value::Str(written) => !written.is_empty(),
            Value::Map(_) if matches!(*field, "selector" | "namespaceSelector") => true,
            _ => !value.items().is_empty() || !value.entries().is_empty(),
        })
}

fn users(filter: &Node<'_>) -> Parsed<Expr> {
    for key in ["roles", "clusterRoles"] {
        if !filter.field(key).items()?.is_empty() {
            return Err(Unsupported::new(
                format!("CEL does not know the `{key}` of a request's user"),
                "name the users or groups under `subjects`, or ask `authorizer` for a permission of the role",
            )
            .at(&filter.field(key)));
        }
    }
    let subjects = filter.field("subjects").each(|subject| {
        let wanted = subject.field("name").str()?;
        let user = username().or_else(text(""));
        Ok(match subject.field("kind").str()? {
            "Group" => {
                let group = Var::new("group");
                exists(
                    groups().or_else(EMPTY_LIST),
                    &group,
                    fits(group.read(), wanted),
                )
            }
            "User" => fits(user, wanted),
            _ => fits(
                user,
                &format!(
                    "system:serviceaccount:{}:{wanted}",
                    subject.field("namespace").str()?
                ),
            ),
        })
    })?;
    Ok(if subjects.is_empty() {
        Expr::Bool(describes_resources(filter))
    } else {
        or(subjects)
    })
}

fn resources(filter: &Node<'_>, candidate: Candidate<'_>, taken: &Selectors) -> Parsed<Expr> {
    let described = filter.field("resources");
    let any_of = |key, subject: &Expr| {
        let patterns = described.field(key).strings()?;
        Ok(if patterns.is_empty() {
            TRUE
        } else {
            or(patterns
                .iter()
                .map(|pattern| fits(subject.clone(), pattern)))
        })
    };
    let operations = described.field("operations").strings()?;
    let is_listed = candidate.operation.is_none_or(|operation| {
        operations.is_empty() || operations.iter().any(|listed| listed == operation)
    });
    let kinds = described.field("kinds").strings()?;
    let is_kind = if kinds.is_empty() {
        TRUE
    } else {
        or(kinds.iter().map(|kind| candidate.is_kind(kind)))
    };
    let mut tests = vec![
        Expr::Bool(is_listed),
        is_kind,
        any_of("names", &candidate.name())?,
        any_of("namespaces", &candidate.namespace())?,
    ];
    match described.field("name").str()? {
        "" => {}
        pattern => tests.push(fits(candidate.name(), pattern)),
    }
    for (key, value) in described.field("annotations").string_map()? {
        tests.push(has_entry(
            &candidate.metadata().field("annotations"),
            &key,
            &value,
        ));
    }
    if taken.object.is_none() {
        tests.push(selects(
            &described.field("selector"),
            &candidate.metadata().field("labels"),
        )?);
    }
    if let Some(selector) = described
        .optional("namespaceSelector")
        .filter(|_| taken.namespace.is_none())
    {
        tests.push(not(candidate.is_kind("Namespace")));
        tests.push(selects(&selector, &namespace_labels(candidate.kind))?);
    }
    Ok(and(tests))
}

impl Candidate<'_> {
    fn metadata(self) -> Case {
        let object = match &self.subject.operations[..] {
            ["DELETE"] => name("oldObject"),
            some if some.contains(&"DELETE") => either_object(),
            _ => name("object"),
        };
        Case::new(object, Type::resource(Vec::new())).field("metadata")
    }

    fn name(self) -> Expr {
        let own = self.metadata().field("name");
        match self.subject.role {
            Role::Admitted
                if self.subject.operations.contains(&"DELETE") || self.kind.takes_connections() =>
            {
                name("request").field("name")
            }
            _ if self.is_named => self.metadata().value.field("name"),
            _ => own.or_else(self.metadata().field("generateName").or_else(text(""))),
        }
    }

    /// What `namespaces` is held against, which for a Namespace is its own name.
    fn namespace(self) -> Expr {
        choose(
            self.is_kind("Namespace"),
            self.name(),
            self.subject.namespace(),
        )
    }

    /// Whether the request is for a kind that `written` names.
    fn is_kind(self, written: &str) -> Expr {
        let Some(wanted) = parse_kind(written) else {
            return FALSE;
        };
        let own = self.kind;
        let part = |wanted: &str, own: &str, at_run_time: Expr| match wildcard::contains(own) {
            _ if wanted == own && own == "*" => TRUE,
            true => fits(at_run_time, wanted),
            false => Expr::Bool(wildcard::matches(wanted, own)),
        };
        let request = name("request");
        let is_admitted = self.subject.role == Role::Admitted;
        let kind = if is_admitted {
            request.clone().field("kind").field("kind")
        } else {
            name("object").field("kind")
        };
        let subresource = Case::new(request.clone(), Type::default())
            .field("subResource")
            .or_else(text(""));
        // A rule for Pods also sees the request that adds an ephemeral container to one.
        let is_pod_update = own.subresource == "ephemeralcontainers"
            && wanted.subresource.is_empty()
            && wanted.kind == own.name;
        and([
            part(&wanted.kind, &own.name, kind),
            part(
                &wanted.group,
                &own.group,
                request.clone().field("resource").field("group"),
            ),
            part(
                &wanted.version,
                &own.version,
                request.field("resource").field("version"),
            ),
            if is_pod_update {
                TRUE
            } else {
                part(&wanted.subresource, &own.subresource, subresource)
            },
        ])
    }
}
