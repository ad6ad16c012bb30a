//! Converts classic policies to policies in CEL.
//!
//! A policy is converted whole or refused. The output decides as the source does on every object
//! that an API server would store, except where the source gives an error. Nothing here checks
//! that: run both on your objects, as `kyverno convert` does.
//!
//! ```
//! use kyverno_engine::convert::Converter;
//! use kyverno_engine::{Compat, Document};
//!
//! let policy = Document::from_yaml(
//!     "
//! apiVersion: kyverno.io/v1
//! kind: ClusterPolicy
//! metadata: {name: no-node-ports}
//! spec:
//!   rules:
//!   - name: type
//!     match: {any: [{resources: {kinds: [Service]}}]}
//!     validate: {pattern: {=(spec): {=(type): '!NodePort'}}}
//! ",
//! )?;
//! let conversion = Converter::new(Compat::default()).convert(policy.value())?;
//! assert!(conversion.manifests.contains("object.?spec.?type.orValue('') != 'NodePort'"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod action;
mod authored;
mod cleanup;
mod comparison;
mod condition;
mod context;
mod exception;
mod expr;
mod generate;
mod kinds;
mod labels;
mod leaf;
mod manifest;
mod membership;
mod mutate;
mod naming;
mod output;
mod pattern;
mod pod_security;
mod policy;
mod query;
mod requests;
mod resource_rules;
mod rule;
mod scope;
mod selection;
mod strings;
mod target;
mod template;
mod term;
mod time_span;
mod types;
mod validate;
mod variables;
mod verify_images;

use std::cell::RefCell;

use self::expr::Expr;
use self::policy::Source;
use crate::policy::Node;
use crate::{Compat, Document, PolicyError, PolicySetBuilder, ResourceType, Value};

/// The most nodes that one expression may have. Nested anchors can double it at each level.
const MAX_NODES: usize = 20_000;

/// Whose policies are written.
#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Kyverno,
    Kubernetes,
}

/// Converts ClusterPolicies, Policies and cleanup policies, with their exceptions.
pub struct Converter {
    compat: Compat,
    dialect: Dialect,
    keeps_rules_apart: bool,
    resource_types: Vec<ResourceType>,
    exceptions: Vec<Document>,
}

/// What one classic policy became.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Conversion {
    /// The new policies, as a YAML stream. For Kubernetes, each is followed by its binding.
    pub manifests: String,
    /// The new exceptions to them, as a YAML stream, which may be empty.
    pub exceptions: String,
    /// The new policies, in the order of `manifests`.
    pub policies: Vec<ConvertedPolicy>,
    /// What has no counterpart or was assumed, with the field of the source that it concerns.
    pub notices: Vec<PolicyError>,
}

/// One of the policies that a classic policy became.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConvertedPolicy {
    /// Such as `ValidatingPolicy`.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// The names of the classic rules that it stands for, those from autogen included.
    pub rules: Vec<String>,
}

impl Converter {
    /// A converter to Kyverno's CEL policies. It follows the classic semantics of `compat`, and
    /// writes what that release can load.
    pub fn new(compat: Compat) -> Self {
        Converter {
            compat,
            dialect: Dialect::Kyverno,
            keeps_rules_apart: false,
            resource_types: Vec::new(),
            exceptions: Vec::new(),
        }
    }

    /// Writes Kubernetes' ValidatingAdmissionPolicies instead, and refuses what needs Kyverno.
    pub fn for_kubernetes(self) -> Self {
        Converter {
            dialect: Dialect::Kubernetes,
            ..self
        }
    }

    /// Gives each validate and generate rule its own policy, so that each keeps its own result.
    /// Otherwise rules that match the same requests share one.
    pub fn keeping_rules_apart(self) -> Self {
        Converter {
            keeps_rules_apart: true,
            ..self
        }
    }

    /// Takes the plurals of custom resources from these types, in place of guessing them.
    pub fn with_resource_types(self, resource_types: Vec<ResourceType>) -> Self {
        Converter {
            resource_types,
            ..self
        }
    }

    /// Adds a classic PolicyException, which is converted with each policy that it names.
    pub fn add_exception(&mut self, exception: Value<'_>) {
        self.exceptions.push(Document::new(exception));
    }

    /// Converts one policy. The error names the field that stands in the way, why it does, and
    /// what to do by hand.
    pub fn convert(&self, policy: Value<'_>) -> Result<Conversion, PolicyError> {
        let warnings = RefCell::default();
        let root = |value| Node::root(value, &warnings).with_compat(self.compat);
        let document = root(policy);
        let kind = policy.str_at(&["kind"]);
        if !matches!(
            kind,
            "ClusterPolicy" | "Policy" | "ClusterCleanupPolicy" | "CleanupPolicy"
        ) {
            return Err(document
                .field("kind")
                .error("only classic policies are converted"));
        }
        PolicySetBuilder::with_compat(self.compat).add(policy)?;
        let name = policy.str_at(&["metadata", "name"]);
        let namespace = policy.str_at(&["metadata", "namespace"]);
        let is_namespaced = !kind.starts_with("Cluster");
        let mutations = policy
            .at(&["spec", "rules"])
            .items()
            .iter()
            .filter(|rule| !rule.at(&["mutate"]).entries().is_empty());
        let source = Source {
            converter: self,
            spec: document.field("spec"),
            document,
            name: name.to_owned(),
            home: is_namespaced.then(|| {
                if namespace.is_empty() {
                    "default"
                } else {
                    namespace
                }
                .to_owned()
            }),
            key: if is_namespaced && !namespace.is_empty() {
                format!("{namespace}/{name}")
            } else {
                name.to_owned()
            },
            exceptions: self
                .exceptions
                .iter()
                .map(|exception| root(exception.value()))
                .collect(),
            has_several_mutations: mutations.count() > 1,
        };
        let drafts = if kind.ends_with("CleanupPolicy") {
            vec![cleanup::convert(&source)?]
        } else {
            policy::drafts(&source)?
        };
        output::write(drafts, &source, warnings.take())
    }
}

/// Something that has no exact counterpart, before its place in the policy is known.
struct Unsupported {
    reason: String,
    /// What to do by hand.
    remedy: String,
}

impl Unsupported {
    fn new(reason: impl Into<String>, remedy: impl Into<String>) -> Self {
        Unsupported {
            reason: reason.into(),
            remedy: remedy.into(),
        }
    }

    fn needs_kyverno(feature: &str) -> Self {
        Unsupported::new(
            format!("{feature} needs Kyverno"),
            "convert this policy without `--to kubernetes`",
        )
    }

    fn if_too_large(expr: &Expr) -> Result<(), Self> {
        if expr.count(&|_| true) > MAX_NODES {
            return Err(Unsupported::new(
                "the expression for this would be too large to read",
                "split the rule",
            ));
        }
        Ok(())
    }

    fn at(self, node: &Node<'_>) -> PolicyError {
        node.error(format!("{}; {}", self.reason, self.remedy))
    }
}
