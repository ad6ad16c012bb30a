//! Which objects the user chose. Filters combine with AND, and the values of one filter with OR.

use std::sync::atomic::{AtomicBool, Ordering};

use kyverno_engine::{ResourceType, Value, wildcard_matches};

use super::catalog::{Catalog, Served};
use super::labels::Selector;
use super::{FilterArgs, Shard};
use crate::model::checked::ObjectFilter;
use crate::model::coverage::{Coverage, Gap};

/// A name or a glob, which remembers whether anything has matched it.
#[derive(Debug)]
pub struct Pattern {
    pub text: String,
    matched: AtomicBool,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Pattern {
            text: text.into(),
            matched: AtomicBool::new(false),
        }
    }

    /// One for each value of a flag. An empty value, as from an unset variable, is none.
    pub fn each(values: &[String]) -> Vec<Self> {
        given(values).map(Pattern::new).collect()
    }

    pub fn is_glob(&self) -> bool {
        self.text.contains(['*', '?'])
    }

    pub fn matches(&self, name: &str) -> bool {
        wildcard_matches(&self.text, name)
    }

    /// Matches, and remembers if it did.
    pub fn claims(&self, name: &str) -> bool {
        let matches = self.matches(name);
        if matches {
            self.matched.store(true, Ordering::Relaxed);
        }
        matches
    }

    pub fn has_matched(&self) -> bool {
        self.matched.load(Ordering::Relaxed)
    }
}

pub fn given(values: &[String]) -> impl Iterator<Item = &str> {
    values
        .iter()
        .map(|value| value.trim())
        .filter(|value| !value.is_empty())
}

/// One value of `--resource`.
#[derive(Debug)]
pub struct Name {
    /// As the user wrote it.
    pub text: String,
    /// `None` for any type.
    pub types: Option<Vec<Served>>,
    pub pattern: Pattern,
}

impl Name {
    pub fn covers(&self, resource_type: &ResourceType) -> bool {
        self.types
            .as_ref()
            .is_none_or(|types| includes(types, resource_type))
    }
}

fn includes(types: &[Served], resource_type: &ResourceType) -> bool {
    types
        .iter()
        .any(|served| *served.resource_type == *resource_type)
}

#[derive(Debug)]
pub struct Filter {
    /// None means all.
    pub namespaces: Vec<Pattern>,
    pub excluded: Vec<Pattern>,
    args: FilterArgs,
    pub namespaced_kinds: bool,
    pub cluster_kinds: bool,
    /// Each value of `--kind`, with the types that it names.
    pub kinds: Vec<(String, Vec<Served>)>,
    pub names: Vec<Name>,
    pub selectors: Vec<Selector>,
    /// `None` unless there are other shards.
    pub shard: Option<Shard>,
}

impl Filter {
    /// The kinds that `--kind` and `KIND/NAME` spell out.
    pub fn kinds_named<'a>(
        args: &'a FilterArgs,
        names: &'a [String],
    ) -> impl Iterator<Item = &'a str> {
        given(&args.kind).chain(given(names).filter_map(|name| Some(name.rsplit_once('/')?.0)))
    }

    /// A kind that the catalog lacks is a gap, and selects nothing.
    pub fn new(
        args: &FilterArgs,
        names: &[String],
        catalog: &Catalog,
        coverage: &Coverage,
    ) -> Self {
        let resolve = |kind: &str| {
            let types: Vec<_> = catalog.named(kind).into_iter().cloned().collect();
            if types.is_empty() {
                coverage.gap(unknown_kind(kind, catalog));
            }
            types
        };
        let name = |text: &str| {
            let (types, name) = text
                .rsplit_once('/')
                .map_or((None, text), |(kind, name)| (Some(resolve(kind)), name));
            Name {
                text: text.into(),
                types,
                pattern: Pattern::new(name),
            }
        };
        let namespaces = Pattern::each(&args.namespace);
        Filter {
            namespaced_kinds: !args.cluster_wide_resources
                || args.all_namespaces
                || !namespaces.is_empty(),
            cluster_kinds: args.cluster_wide_resources || namespaces.is_empty(),
            namespaces,
            args: args.clone(),
            excluded: Pattern::each(&args.exclude_namespace),
            kinds: given(&args.kind)
                .map(|kind| (kind.into(), resolve(kind)))
                .collect(),
            names: given(names).map(name).collect(),
            selectors: args.selector.clone(),
            shard: args.shard.filter(|shard| !shard.is_whole()),
        }
    }

    /// Whether the user has said which kinds, so that no others matter.
    pub fn limits_kinds(&self) -> bool {
        !self.kinds.is_empty()
            || (!self.names.is_empty() && self.names.iter().all(|name| name.types.is_some()))
    }

    /// Whether `--kind` and `--resource` leave this type in.
    pub fn allows_type(&self, resource_type: &ResourceType) -> bool {
        (self.kinds.is_empty()
            || self
                .kinds
                .iter()
                .any(|(_, types)| includes(types, resource_type)))
            && (self.names.is_empty() || self.names.iter().any(|name| name.covers(resource_type)))
    }

    pub fn allows_namespace(&self, namespace: &str) -> bool {
        self.args.allows_namespace(namespace)
    }

    /// The empty namespace stands for the cluster-scoped objects.
    pub fn is_in_shard(&self, namespace: &str) -> bool {
        self.shard.is_none_or(|shard| shard.owns(namespace))
    }

    /// Whether the other filters may select an object that is another shard's.
    pub fn leaves_some_to_other_shards(&self) -> bool {
        let is_ours = |pattern: &Pattern| !pattern.is_glob() && self.is_in_shard(&pattern.text);
        let has_namespaces = !self.namespaces.is_empty() && self.namespaces.iter().all(is_ours);
        self.shard.is_some()
            && (self.namespaced_kinds && !has_namespaces
                || self.cluster_kinds && !self.is_in_shard(""))
    }

    /// The last word on an object of an allowed type, whatever the server has filtered already.
    pub fn selects(&self, object: Value<'_>, resource_type: &ResourceType) -> bool {
        let metadata = object.at(&["metadata"]);
        let (namespace, name) = (metadata.str_at(&["namespace"]), metadata.str_at(&["name"]));
        let named = self
            .names
            .iter()
            .filter(|wanted| wanted.covers(resource_type))
            .map(|wanted| &wanted.pattern);
        (!resource_type.namespaced
            || any_claims(&self.namespaces, namespace) && self.allows_namespace(namespace))
            && (self.selectors.is_empty()
                || self
                    .selectors
                    .iter()
                    .any(|selector| selector.matches(object)))
            && any_claims(named, name)
    }

    /// As much of the label filter as the server can do: it has no OR.
    pub fn label_selector(&self) -> &str {
        match self.selectors.as_slice() {
            [only] => only.as_str(),
            _ => "",
        }
    }

    /// As much of the name and namespace filters as the server can do for a list.
    pub fn field_selector(&self, resource_type: &ResourceType, namespace: &str) -> String {
        let is_plain =
            |pattern: &&Pattern| !pattern.is_glob() && !pattern.text.contains([',', '=', '\\']);
        let names: Vec<_> = self
            .names
            .iter()
            .filter(|name| name.covers(resource_type))
            .collect();
        let only_name = names
            .first()
            .filter(|_| names.len() == 1)
            .map(|name| &name.pattern)
            .filter(is_plain);
        let excluded = self
            .excluded
            .iter()
            .filter(|_| resource_type.namespaced && namespace.is_empty())
            .filter(is_plain);
        let terms = only_name
            .map(|name| format!("metadata.name={}", name.text))
            .into_iter();
        terms
            .chain(excluded.map(|name| format!("metadata.namespace!={}", name.text)))
            .collect::<Vec<_>>()
            .join(",")
    }
}

impl ObjectFilter for Filter {
    fn lets_through(
        &self,
        resource_type: &ResourceType,
        namespace: &str,
        name: Option<&str>,
    ) -> bool {
        let is_named = |wanted: &Name| {
            wanted.covers(resource_type)
                && name.map_or(wanted.pattern.text == "*", |name| {
                    wanted.pattern.matches(name)
                })
        };
        (!resource_type.namespaced || self.allows_namespace(namespace))
            && self.selectors.is_empty()
            && (self.names.is_empty() || self.names.iter().any(is_named))
    }
}

/// True for no patterns. Every pattern gets its turn, so that each knows whether it has matched.
pub fn any_claims<'a>(patterns: impl IntoIterator<Item = &'a Pattern>, name: &str) -> bool {
    patterns
        .into_iter()
        .map(|pattern| pattern.claims(name))
        .reduce(|a, b| a || b)
        .unwrap_or(true)
}

fn unknown_kind(kind: &str, catalog: &Catalog) -> Gap {
    let name = kind
        .rsplit('/')
        .next()
        .and_then(|last| last.split('.').next())
        .unwrap_or(kind);
    let unavailable: Vec<_> = catalog
        .unavailable
        .iter()
        .map(ToString::to_string)
        .collect();
    let remedy = catalog
        .suggest(name)
        .unwrap_or_else(|| match unavailable.as_slice() {
            [] => "see `kubectl api-resources`".into(),
            groups => format!(
                "it may be in an unavailable API group ({})",
                groups.join(", ")
            ),
        });
    Gap::new(format!("the cluster serves no kind {kind}"), remedy)
}
