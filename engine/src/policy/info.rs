//! What callers may know about compiled policies.

use std::sync::Arc;

use super::words::Words;
use super::{Node, Parsed};
use crate::ResourceType;
use crate::go::wildcard;

/// A policy's identity and annotations.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PolicyInfo {
    /// Such as `ClusterPolicy` or `ValidatingPolicy`.
    pub kind: String,
    /// The policy's name.
    pub name: String,
    /// Empty unless the policy is namespaced. One whose file names no namespace applies in all.
    pub namespace: String,
    /// The `source` of its results in a policy report.
    pub source: &'static str,
    /// From the `policies.kyverno.io/title` annotation, or empty.
    pub title: String,
    /// From the `policies.kyverno.io/description` annotation, or empty.
    pub description: String,
    /// From the `policies.kyverno.io/category` annotation, or empty.
    pub category: String,
    /// From the `policies.kyverno.io/severity` annotation, or empty.
    pub severity: String,
    /// False when the `policies.kyverno.io/scored` annotation turns failures into warnings.
    pub scored: bool,
    /// Whether Kyverno's own background scan runs it.
    pub background: bool,
    pub(crate) words: Words,
}

impl PolicyInfo {
    /// Reads what every family has in its metadata.
    pub(crate) fn read(policy: &Node<'_>, source: &'static str, namespaced: bool) -> Parsed<Self> {
        let metadata = policy.field("metadata");
        let annotations = metadata.field("annotations").value();
        let annotation = |name: &str| {
            annotations
                .str_at(&[&format!("policies.kyverno.io/{name}")])
                .to_owned()
        };
        let namespace = if namespaced {
            metadata.field("namespace").str()?
        } else {
            ""
        };
        Ok(PolicyInfo {
            kind: policy.field("kind").required_str()?.to_owned(),
            name: metadata.field("name").required_str()?.to_owned(),
            namespace: namespace.to_owned(),
            source,
            title: annotation("title"),
            description: annotation("description"),
            category: annotation("category"),
            severity: annotation("severity"),
            scored: annotation("scored") != "false",
            background: true,
            words: Words::of(policy.value()),
        })
    }

    /// Whether this run of letters and digits is written in the policy, and so need not come from an object.
    pub fn has_word(&self, word: &str) -> bool {
        self.words.contains(word)
    }
}

/// When a rule runs. Stages run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Stage {
    /// It changes objects.
    Mutate,
    /// It judges objects.
    Validate,
    /// It creates objects.
    Generate,
    /// It deletes objects.
    Delete,
}

/// Types of object that a rule matches. Every part may hold wildcards.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Target {
    /// The API group.
    pub group: String,
    /// The API version.
    pub version: String,
    /// The kind, or `*` when the policy names a plural.
    pub kind: String,
    /// The plural, or `*` when the policy names a kind.
    pub plural: String,
    /// The subresource, or empty.
    pub subresource: String,
}

impl Target {
    /// Whether objects of this type are meant.
    pub fn matches(&self, resource_type: &ResourceType) -> bool {
        wildcard::matches(&self.kind, &resource_type.kind)
            && wildcard::matches(&self.plural, &resource_type.plural)
            && wildcard::matches(&self.group, &resource_type.group)
            && wildcard::matches(&self.version, &resource_type.version)
            && wildcard::matches(&self.subresource, &resource_type.subresource)
    }
}

/// Something that a rule may read through a [`Lookup`](crate::Lookup). A part that is known only
/// at run time is `*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Need {
    /// A [`Query::Get`](crate::Query::Get), or a [`Query::List`](crate::Query::List) when `name` is empty.
    Objects {
        /// Such as `v1` or `apps/v1`.
        api_version: String,
        /// The plural or the kind.
        resource: String,
        /// Empty for cluster-scoped objects, or for every namespace.
        namespace: String,
        /// The object's name.
        name: String,
    },
    /// A [`Query::Api`](crate::Query::Api).
    Api {
        /// The path.
        path: String,
        /// Whether it is a POST.
        post: bool,
    },
    /// A [`Query::GlobalContext`](crate::Query::GlobalContext) of this name.
    GlobalContext(String),
    /// A [`Query::Http`](crate::Query::Http).
    Http,
}

impl Need {
    /// The Namespace of the judged object.
    pub(crate) fn own_namespace() -> Self {
        Need::Objects {
            api_version: "v1".into(),
            resource: "namespaces".into(),
            namespace: String::new(),
            name: "*".into(),
        }
    }
}

/// One rule of a policy, or one that autogen derived. A CEL policy is a rule with an empty name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RuleInfo {
    /// The rule's place in [`PolicySet::rules`](crate::PolicySet::rules).
    pub index: usize,
    /// Its place in its own set, which renumbering leaves alone.
    pub(crate) position: usize,
    /// The policy that it belongs to.
    pub policy: Arc<PolicyInfo>,
    /// The name that its results carry.
    pub name: String,
    /// When it runs.
    pub stage: Stage,
    /// Whether autogen derived it from a rule for Pods.
    pub autogen: bool,
    /// Whether it matches only what a scan of stored objects never is, such as a DELETE.
    pub admission_only: bool,
    /// The types that it can match.
    pub targets: Vec<Target>,
    /// What it may look up.
    pub needs: Vec<Need>,
}

impl RuleInfo {
    pub(crate) fn new(
        policy: &Arc<PolicyInfo>,
        name: &str,
        stage: Stage,
        targets: Vec<Target>,
    ) -> Self {
        let (policy, name) = (Arc::clone(policy), name.to_owned());
        RuleInfo {
            index: 0,
            position: 0,
            policy,
            name,
            stage,
            autogen: false,
            admission_only: false,
            targets,
            needs: Vec::new(),
        }
    }

    /// Whether the rule can match objects of this type.
    pub fn matches(&self, resource_type: &ResourceType) -> bool {
        self.targets
            .iter()
            .any(|target| target.matches(resource_type))
    }
}
