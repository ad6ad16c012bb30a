//! Which objects the user chose. Filters combine with AND, and the values of one filter with OR.

use kyverno_engine::{ResourceType, Value};

use super::catalog::{Catalog, Served, Spelling, storage_of};
use super::fields::FieldSelector;
use super::list::List;
use super::pattern::{Pattern, given, match_and_remember};
use super::{FilterArgs, Shard};
use crate::model::checked::ObjectFilter;
use crate::model::coverage::{Coverage, Gap};

/// The filter flags, with their kinds looked up in a cluster's catalog.
#[derive(Debug)]
pub struct Filter {
    pub args: FilterArgs,
    /// The values of `--namespace`. Without any, every namespace is chosen.
    pub namespaces: Vec<Pattern>,
    /// The values of `--kind`.
    pub kinds: Vec<NamedKind>,
    /// The types that `--exclude-kind` names.
    excluded_types: Vec<Served>,
    /// The values of `--resource`.
    pub names: Vec<ObjectName>,
    /// `None` unless there are other shards.
    pub shard: Option<Shard>,
}

/// A kind as the user wrote it, and the types that it names.
#[derive(Debug)]
pub struct NamedKind {
    pub text: String,
    /// Empty if the cluster has no such kind.
    pub types: Vec<Served>,
}

/// One value of `--resource`: `NAME` or `KIND/NAME`.
#[derive(Debug)]
pub struct ObjectName {
    /// The value as the user wrote it.
    pub text: String,
    /// `None` for any kind.
    pub kind: Option<NamedKind>,
    pub pattern: Pattern,
}

impl NamedKind {
    /// Looks a kind up. One that the catalog lacks is a gap, and selects nothing.
    fn resolve(text: &str, catalog: &Catalog, coverage: &Coverage) -> Self {
        let types: Vec<_> = catalog.named(text).into_iter().cloned().collect();
        if types.is_empty() {
            coverage.gap(unknown_kind(text, catalog));
        }
        NamedKind {
            text: text.into(),
            types,
        }
    }

    fn includes(&self, resource_type: &ResourceType) -> bool {
        self.types
            .iter()
            .any(|served| *served.resource_type == *resource_type)
    }
}

impl ObjectName {
    fn resolve(text: &str, catalog: &Catalog, coverage: &Coverage) -> Self {
        let (kind, name) = match text.rsplit_once('/') {
            Some((kind, name)) => (Some(NamedKind::resolve(kind, catalog, coverage)), name),
            None => (None, text),
        };
        ObjectName {
            text: text.into(),
            kind,
            pattern: Pattern::new(name),
        }
    }

    /// Whether an object of this type can have the name.
    fn applies_to(&self, resource_type: &ResourceType) -> bool {
        self.kind
            .as_ref()
            .is_none_or(|kind| kind.includes(resource_type))
    }
}

impl Filter {
    /// Looks up the kinds in `args`, and in the `names` of `--resource`.
    pub fn new(
        args: &FilterArgs,
        names: &[String],
        catalog: &Catalog,
        coverage: &Coverage,
    ) -> Self {
        let mut excluded_types = Vec::new();
        for text in given(&args.exclude_kind) {
            let types = catalog.named(text);
            if types.is_empty() {
                // No gap: more is checked than was meant, and not less.
                let cause = unknown_kind(text, catalog);
                coverage.notice(format!("--exclude-kind leaves out nothing: {cause}"));
            }
            excluded_types.extend(types.into_iter().cloned());
        }
        Filter {
            args: args.clone(),
            namespaces: Pattern::each(&args.namespace),
            kinds: given(&args.kind)
                .map(|text| NamedKind::resolve(text, catalog, coverage))
                .collect(),
            excluded_types,
            names: given(names)
                .map(|text| ObjectName::resolve(text, catalog, coverage))
                .collect(),
            shard: args.shard.filter(|shard| !shard.is_whole()),
        }
    }

    /// Whether the user has said which kinds to scan, so that no others matter.
    pub fn limits_kinds(&self) -> bool {
        let all_names_have_kinds = self.names.iter().all(|name| name.kind.is_some());
        !self.kinds.is_empty() || (!self.names.is_empty() && all_names_have_kinds)
    }

    /// Whether `--kind`, `--exclude-kind` and `--resource` leave this type in.
    pub fn allows_type(&self, resource_type: &ResourceType) -> bool {
        let is_chosen =
            self.kinds.is_empty() || self.kinds.iter().any(|kind| kind.includes(resource_type));
        let is_named = self.names.is_empty() || self.names_for(resource_type).next().is_some();
        is_chosen && is_named && !self.excludes_type(resource_type)
    }

    /// Whether `--exclude-kind` names this type. Its other versions hold the same objects, and go too.
    pub fn excludes_type(&self, resource_type: &ResourceType) -> bool {
        self.excluded_types
            .iter()
            .any(|excluded| excluded.storage() == storage_of(resource_type))
    }

    pub fn allows_namespace(&self, namespace: &str) -> bool {
        self.args.allows_namespace(namespace)
    }

    /// Whether it takes the cluster's namespaces to tell which of them a glob or a shard means.
    pub fn picks_among_namespaces(&self) -> bool {
        if self.namespaces.is_empty() {
            self.shard.is_some() && self.args.wants_namespaced_kinds()
        } else {
            self.namespaces.iter().any(Pattern::is_glob)
        }
    }

    /// Whether the other filters may select an object that is another shard's.
    pub fn leaves_some_to_other_shards(&self) -> bool {
        let Some(shard) = self.shard else {
            return false;
        };
        let has_every_namespace = !self.picks_among_namespaces()
            && self.namespaces.iter().all(|name| shard.owns(&name.text));
        !has_every_namespace || (self.args.wants_cluster_kinds() && !shard.owns_cluster_scoped())
    }

    /// Whether an object of an allowed type passes the filters of namespace, label and name. They
    /// are all applied here, also those that were sent to the server.
    pub fn selects(&self, object: Value<'_>, resource_type: &ResourceType) -> bool {
        let metadata = object.at(&["metadata"]);
        if resource_type.namespaced {
            let namespace = metadata.str_at(&["namespace"]);
            let is_chosen = match_and_remember(&self.namespaces, namespace);
            if !is_chosen || !self.allows_namespace(namespace) {
                return false;
            }
        }
        let selectors = &self.args.selector;
        let has_labels =
            selectors.is_empty() || selectors.iter().any(|selector| selector.matches(object));
        has_labels && match_and_remember(self.names_for(resource_type), metadata.str_at(&["name"]))
    }

    /// Returns the selector of `--field-selector`.
    pub fn fields(&self) -> Option<&FieldSelector> {
        self.args.fields()
    }

    /// Adds as much of the filters to `list` as the server can apply.
    pub fn narrow(&self, mut list: List) -> List {
        // The server has no OR.
        if let [only] = self.args.selector.as_slice() {
            list = list.with_labels(only.as_str());
        }
        let mut terms = Vec::new();
        let names: Vec<_> = self.names_for(&list.resource_type).collect();
        if let [only] = names.as_slice()
            && is_plain_value(&only.text)
        {
            terms.push(format!("metadata.name={}", only.text));
        }
        if list.resource_type.namespaced && list.namespace().is_none() {
            let excluded = given(&self.args.exclude_namespace).filter(|name| is_plain_value(name));
            terms.extend(excluded.map(|name| format!("metadata.namespace!={name}")));
        }
        list.with_fields(&terms.join(","))
            .requiring_fields(self.fields())
    }

    /// Returns the patterns of `--resource` that an object of this type may match.
    fn names_for(&self, resource_type: &ResourceType) -> impl Iterator<Item = &Pattern> {
        self.names
            .iter()
            .filter(move |name| name.applies_to(resource_type))
            .map(|name| &name.pattern)
    }
}

impl ObjectFilter for Filter {
    fn lets_through(
        &self,
        resource_type: &ResourceType,
        namespace: &str,
        name: Option<&str>,
    ) -> bool {
        let is_named = self.names_for(resource_type).any(|pattern| match name {
            Some(name) => pattern.matches(name),
            None => pattern.text == "*",
        });
        (!resource_type.namespaced || self.allows_namespace(namespace))
            && self.args.selector.is_empty()
            && self.fields().is_none()
            && (self.names.is_empty() || is_named)
    }
}

/// Whether `text` can stand in a field selector as it is.
fn is_plain_value(text: &str) -> bool {
    !text.contains(['*', '?', ',', '=', '\\'])
}

/// Returns the gap for a kind that the cluster does not serve.
fn unknown_kind(text: &str, catalog: &Catalog) -> Gap {
    let after_group = text.rsplit('/').next().unwrap_or(text);
    let name = after_group.split('.').next().unwrap_or(text);
    let unavailable: Vec<_> = catalog
        .unavailable
        .iter()
        .map(ToString::to_string)
        .collect();
    let remedy = match catalog.suggest(name, Spelling::Either, text) {
        Some(question) => question,
        None if unavailable.is_empty() => "see `kubectl api-resources`".into(),
        None => {
            let groups = unavailable.join(", ");
            format!("it may be in an unavailable API group ({groups})")
        }
    };
    Gap::new(format!("the cluster serves no kind {text}"), remedy)
}
