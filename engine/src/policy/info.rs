//! What callers may know about compiled policies.

use std::sync::{Arc, OnceLock};

use super::words::Words;
use super::{Node, Parsed, Work};
use crate::go::wildcard;
use crate::{Compat, Document, Reads, ResourceType, Value, split_api_version};

/// The annotation by which a converted policy names the one that it was made from.
const CONVERTED_FROM: &str = "kyverno-rs/converted-from";

/// A group of policy types that share a language and a way of matching.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Family {
    /// ClusterPolicy and Policy, whose rules have names.
    #[default]
    Classic,
    /// ClusterCleanupPolicy and CleanupPolicy.
    Cleanup,
    /// The types of `policies.kyverno.io`, such as ValidatingPolicy.
    Cel,
    /// Kubernetes' own ValidatingAdmissionPolicy and MutatingAdmissionPolicy.
    Kubernetes,
}

impl Family {
    /// Returns the family of a policy, an exception or a binding, or `None` for any other document.
    pub(crate) fn of(document: Value<'_>) -> Option<Self> {
        let (group, _) = split_api_version(document.str_at(&["apiVersion"]));
        match group {
            "kyverno.io" if document.str_at(&["kind"]).ends_with("CleanupPolicy") => {
                Some(Family::Cleanup)
            }
            "kyverno.io" => Some(Family::Classic),
            "policies.kyverno.io" => Some(Family::Cel),
            "admissionregistration.k8s.io" => Some(Family::Kubernetes),
            _ => None,
        }
    }
}

/// A policy's identity and annotations.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PolicyInfo {
    /// Such as `ClusterPolicy` or `ValidatingPolicy`.
    pub kind: String,
    /// The family that its kind belongs to.
    pub family: Family,
    /// The policy's name.
    pub name: String,
    /// The policy's namespace, or empty. A namespaced CEL policy whose file names none applies in
    /// all.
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
    /// The policy that this one was converted from, as `name` or `namespace/name`. It comes from the
    /// `kyverno-rs/converted-from` annotation.
    pub converted_from: Option<String>,
    /// Whether the `kyverno-rs/null-is-absent` annotation asks to read null fields as absent.
    pub(crate) null_is_absent: bool,
    /// The release of Kyverno for which it was compiled.
    pub(crate) compat: Compat,
    pub(crate) document: Option<Arc<Document>>,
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
            family: Family::of(policy.value()).unwrap_or_default(),
            namespace: namespace.to_owned(),
            source,
            title: annotation("title"),
            description: annotation("description"),
            category: annotation("category"),
            severity: annotation("severity"),
            scored: annotation("scored") != "false",
            background: true,
            converted_from: annotations
                .at(&[CONVERTED_FROM])
                .as_str()
                .map(str::to_owned),
            null_is_absent: annotations.str_at(&["kyverno-rs/null-is-absent"]) == "true",
            compat: policy.compat,
            document: Some(Arc::new(Document::new(policy.value()))),
            words: Words::default(),
        })
    }

    /// The policy as it was written.
    pub fn document(&self) -> Value<'_> {
        self.document
            .as_deref()
            .map_or(Value::Null, Document::value)
    }

    /// Whether `word`, a run of letters and digits, is written anywhere in the policy. If a message
    /// has such a word, it need not have come from an object.
    pub fn has_word(&self, word: &str) -> bool {
        self.words.contains(self.document(), word)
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
    /// Whether this target includes objects of this type.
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
    /// A query about an image, which a registry must answer.
    Registry,
    /// A Secret with a registry's login or a public key, which the lookup reads for itself:
    /// `NAMESPACE/NAME`, or a name in Kyverno's own namespace.
    ImageSecret(String),
}

impl Need {
    /// Makes the need for the Namespace that the judged object is in.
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
    /// The rule's index in [`PolicySet::rules`](crate::PolicySet::rules), or the number that
    /// [`renumber`](crate::PolicySet::renumber) gave it.
    pub index: usize,
    /// The rule's index in its own set, which `renumber` does not change.
    pub(crate) position: usize,
    /// The part of its stage in which the rule runs.
    pub(crate) work: Work,
    /// The policy that it belongs to.
    pub policy: Arc<PolicyInfo>,
    /// The name that its results carry.
    pub name: String,
    /// When it runs.
    pub stage: Stage,
    /// Whether autogen derived it from a rule for Pods.
    pub autogen: bool,
    /// The name of the rule for Pods that autogen derived it from.
    pub derived_from: Option<String>,
    /// Whether it matches only requests that a scan of stored objects does not imitate, such as a
    /// DELETE.
    pub admission_only: bool,
    /// The types that it can match.
    pub targets: Vec<Target>,
    /// What it may look up.
    pub needs: Vec<Need>,
    /// The exceptions and bindings that name its policy, as they were written.
    pub(crate) attached: Arc<[Arc<Document>]>,
    pub(crate) reads: OnceLock<Reads>,
}

impl RuleInfo {
    /// Describes a rule that looks nothing up. Its set numbers it later.
    pub(crate) fn new(
        policy: &Arc<PolicyInfo>,
        name: &str,
        stage: Stage,
        targets: Vec<Target>,
    ) -> Self {
        RuleInfo {
            index: 0,
            position: 0,
            work: Work::Rules,
            policy: Arc::clone(policy),
            name: name.to_owned(),
            stage,
            autogen: false,
            derived_from: None,
            admission_only: false,
            targets,
            needs: Vec::new(),
            attached: Arc::default(),
            reads: OnceLock::new(),
        }
    }

    /// Whether the rule can match objects of this type.
    pub fn matches(&self, resource_type: &ResourceType) -> bool {
        self.targets
            .iter()
            .any(|target| target.matches(resource_type))
    }
}
