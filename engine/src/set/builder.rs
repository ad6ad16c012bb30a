//! From documents to a policy set.

use std::cell::RefCell;

use super::PolicySet;
use crate::policy::{
    Attachment, Compiled, Node, Parsed, PolicyError, PolicyInfo, Program, RuleInfo,
};
use crate::{Compat, Value, cel_policy, classic};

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
        Ok(added)
    }

    /// What was odd but usable in the documents added since the last call, such as unknown fields.
    pub fn take_warnings(&mut self) -> Vec<PolicyError> {
        std::mem::take(&mut self.warnings)
    }

    /// Drops the policies added so far that `keep` refuses.
    pub fn retain(&mut self, mut keep: impl FnMut(&PolicyInfo) -> bool) {
        self.policies
            .retain(|(rules, _)| rules.first().is_some_and(|rule| keep(&rule.policy)));
    }

    /// Links exceptions and bindings to their policies.
    pub fn build(mut self) -> PolicySet {
        for (rules, program) in &mut self.policies {
            for attachment in &self.attachments {
                program.attach(attachment.as_ref(), rules);
            }
        }
        PolicySet::new(self.policies, self.compat)
    }
}

fn compile(document: &Node<'_>) -> Parsed<Option<Compiled>> {
    let api_version = document.value().str_at(&["apiVersion"]);
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    match group {
        "kyverno.io" => classic::compile(document),
        "policies.kyverno.io" | "admissionregistration.k8s.io" => cel_policy::compile(document),
        _ => Ok(None),
    }
}
