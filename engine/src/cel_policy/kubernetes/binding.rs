//! What puts one of Kubernetes' policies to work, on which objects and with which parameters.

use crate::Action;
use crate::cel_policy::matching::MatchResources;
use crate::cel_policy::params::ParamRef;
use crate::cel_policy::validation::read_action;
use crate::policy::{Compiled, Node, Parsed};

/// A compiled ValidatingAdmissionPolicyBinding or MutatingAdmissionPolicyBinding.
#[derive(Clone)]
pub(super) struct Binding {
    /// Empty for the stand-in of a policy that nothing binds.
    pub(super) name: String,
    pub(super) policy_kind: String,
    pub(super) policy_name: String,
    pub(super) resources: MatchResources,
    pub(super) params: Option<ParamRef>,
    pub(super) action: Action,
}

impl Binding {
    /// Makes a binding to every object, for a policy that has none. Kyverno does the same, which
    /// lets a policy be tried out alone.
    pub(super) fn stand_in() -> Self {
        Binding {
            name: String::new(),
            policy_kind: String::new(),
            policy_name: String::new(),
            resources: MatchResources::default(),
            params: None,
            action: Action::Enforce,
        }
    }
}

pub(in crate::cel_policy) fn compile_binding(document: &Node<'_>) -> Parsed<Compiled> {
    let spec = document.field("spec");
    spec.expect_fields("policyName matchResources paramRef validationActions")?;
    Ok(Compiled::Binding(Box::new(Binding {
        name: document
            .field("metadata")
            .field("name")
            .required_str()?
            .to_owned(),
        policy_kind: document
            .field("kind")
            .str()?
            .trim_end_matches("Binding")
            .to_owned(),
        policy_name: spec.field("policyName").required_str()?.to_owned(),
        resources: MatchResources::read(&spec.field("matchResources"))?,
        params: ParamRef::read(&spec)?,
        action: read_action(&spec.field("validationActions"))?,
    })))
}
