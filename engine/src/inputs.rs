//! What a caller supplies in place of an admission request.

use crate::{Document, Value};

/// What is being done to an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    pub(crate) fn parse(name: &str) -> Option<Self> {
        [Self::Create, Self::Update, Self::Delete, Self::Connect]
            .into_iter()
            .find(|known| known.as_str() == name)
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// Who makes the request.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct User {
    /// Such as `system:serviceaccount:default:builder`.
    pub username: String,
    /// The user's unique id.
    pub uid: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// What else the authenticator knows.
    pub extra: Vec<(String, Vec<String>)>,
    /// Bound Roles, as `namespace:name`.
    pub roles: Vec<String>,
    /// Bound ClusterRoles.
    pub cluster_roles: Vec<String>,
}

impl User {
    /// Whether nothing is said of the user.
    pub(crate) fn is_blank(&self) -> bool {
        let User {
            username,
            uid,
            groups,
            extra,
            roles,
            cluster_roles,
        } = self;
        username.len() + uid.len() + groups.len() + extra.len() + roles.len() + cluster_roles.len()
            == 0
    }
}

/// Where a supplied variable counts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueScope {
    /// Everywhere.
    Global,
    /// For one policy on the resources of one name. It outranks a global value.
    Resource {
        /// The policy's name.
        policy: String,
        /// The resource's name.
        resource: String,
    },
    /// In one rule, in place of its context entries.
    Rule {
        /// The policy's name.
        policy: String,
        /// The rule's name.
        rule: String,
    },
    /// In one rule's foreach. The value is a list, with an item for each element.
    Foreach {
        /// The policy's name.
        policy: String,
        /// The rule's name.
        rule: String,
    },
}

/// The user and the variables of a run.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub(crate) user: Option<User>,
    variables: Vec<(ValueScope, String, Document)>,
}

impl Inputs {
    /// No user and no variables.
    pub const fn new() -> Self {
        Inputs {
            user: None,
            variables: Vec::new(),
        }
    }

    /// Makes every request as `user`.
    pub fn set_user(&mut self, user: User) {
        self.user = Some(user);
    }

    /// Gives a value to a dotted name such as `request.operation`. A later call outranks an earlier one.
    pub fn set(&mut self, scope: ValueScope, name: &str, value: Value<'_>) {
        self.variables
            .push((scope, name.to_owned(), Document::new(value)));
    }

    pub(crate) fn has_variables(&self) -> bool {
        !self.variables.is_empty()
    }

    /// Whether `root`, or something under it, has a value in any scope.
    pub(crate) fn supplies(&self, root: &str) -> bool {
        self.variables
            .iter()
            .any(|(_, name, _)| name.split('.').next() == Some(root))
    }

    /// The variables of the scopes that `wanted` accepts, in the order they were set.
    pub(crate) fn scoped(
        &self,
        wanted: impl Fn(&ValueScope) -> bool,
    ) -> impl Iterator<Item = (&str, Value<'_>)> {
        let chosen = self
            .variables
            .iter()
            .filter(move |(scope, ..)| wanted(scope));
        chosen.map(|(_, name, value)| (name.as_str(), value.value()))
    }

    /// The variables for one policy on one resource, weakest first.
    pub(crate) fn for_resource(
        &self,
        policy: &str,
        resource: &str,
    ) -> impl Iterator<Item = (&str, Value<'_>)> {
        let own = move |scope: &ValueScope| matches!(scope, ValueScope::Resource { policy: p, resource: r } if p == policy && r == resource);
        self.scoped(|scope| *scope == ValueScope::Global)
            .chain(self.scoped(own))
    }

    /// The operation that one policy sees on one resource. As in Kyverno's CLI, CONNECT changes only the variable.
    pub(crate) fn operation(&self, policy: &str, resource: &str) -> Operation {
        if !self.has_variables() {
            return Operation::default();
        }
        let given = self
            .for_resource(policy, resource)
            .filter(|(name, _)| *name == "request.operation")
            .last();
        let operation = given.and_then(|(_, value)| Operation::parse(value.as_str()?));
        operation
            .filter(|operation| *operation != Operation::Connect)
            .unwrap_or_default()
    }
}
