//! From documents to a policy set.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::PolicySet;
use crate::policy::{
    Attachment, Compiled, Node, Parsed, PolicyError, PolicyInfo, Program, RuleInfo,
};
use crate::{Compat, Document, Family, Value, cel_policy, classic};

/// What a document turned out to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Added {
    /// A policy of any family.
    Policy,
    /// A PolicyException of either API group.
    Exception,
    /// A binding of a Kubernetes admission policy.
    Binding,
    /// Something else, which was left out.
    Nothing,
}

/// Compiles policies, exceptions and bindings, in any order, into a [`PolicySet`].
#[derive(Default)]
pub struct PolicySetBuilder {
    policies: Vec<(Vec<RuleInfo>, Box<dyn Program>)>,
    attachments: Vec<Box<Attachment>>,
    /// The exceptions and bindings as they were written, by the name of each policy that they name.
    attached_documents: FxHashMap<String, Vec<Arc<Document>>>,
    warnings: Vec<PolicyError>,
    compat: Compat,
}

impl PolicySetBuilder {
    /// Makes an empty builder whose policies give the verdicts of one release of Kyverno.
    pub fn with_compat(compat: Compat) -> Self {
        PolicySetBuilder {
            compat,
            ..Self::default()
        }
    }

    /// Compiles one document. After an error the builder is as it was.
    pub fn add(&mut self, document: Value<'_>) -> Result<Added, PolicyError> {
        let warnings = RefCell::default();
        let compiled = compile(&Node::root(document, &warnings).with_compat(self.compat))?;
        self.warnings.extend(warnings.into_inner());
        let (added, attachment) = match compiled {
            None => return Ok(Added::Nothing),
            Some(Compiled::Policy(rules, program)) => {
                self.policies.push((rules, program));
                return Ok(Added::Policy);
            }
            Some(Compiled::Exception(exception)) => (Added::Exception, exception),
            Some(Compiled::Binding(binding)) => (Added::Binding, binding),
        };
        self.attachments.push(attachment);
        let copy = Arc::new(Document::new(document));
        for name in named_policies(document) {
            let known = self.attached_documents.entry(name.to_owned()).or_default();
            known.push(Arc::clone(&copy));
        }
        Ok(added)
    }

    /// Returns what was odd but usable in the documents added since the last call, such as unknown
    /// fields.
    pub fn take_warnings(&mut self) -> Vec<PolicyError> {
        std::mem::take(&mut self.warnings)
    }

    /// Drops the policies added so far that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&PolicyInfo) -> bool) {
        self.policies
            .retain(|(rules, _)| rules.first().is_some_and(|rule| keep(&rule.policy)));
    }

    /// Links exceptions and bindings to their policies, and returns the finished set.
    pub fn build(mut self) -> PolicySet {
        for (rules, program) in &mut self.policies {
            for attachment in &self.attachments {
                program.attach(attachment.as_ref(), rules);
            }
            let documents = rules
                .first()
                .and_then(|rule| self.attached_documents.get(&rule.policy.name));
            let documents: Arc<[_]> = documents.cloned().unwrap_or_default().into();
            for rule in rules {
                rule.attached = Arc::clone(&documents);
            }
        }
        PolicySet::new(self.policies, self.compat)
    }
}

/// Compiles a document with its family's compiler. Returns `None` if no family knows it.
pub(crate) fn compile(document: &Node<'_>) -> Parsed<Option<Compiled>> {
    match Family::of(document.value()) {
        Some(Family::Classic | Family::Cleanup) => classic::compile(document),
        Some(Family::Cel | Family::Kubernetes) => cel_policy::compile(document),
        None => Ok(None),
    }
}

/// The names, without their namespaces, of the policies that an exception or a binding is for.
pub(crate) fn named_policies(attachment: Value<'_>) -> impl Iterator<Item = &str> {
    let spec = attachment.at(&["spec"]);
    let classic = spec.at(&["exceptions"]).items().iter();
    let cel = spec.at(&["policyRefs"]).items().iter();
    classic
        .map(|entry| entry.str_at(&["policyName"]))
        .chain(cel.map(|reference| reference.str_at(&["name"])))
        .chain(spec.at(&["policyName"]).as_str())
        .filter_map(|name| name.rsplit('/').next())
}
