//! What a caller supplies in place of an admission request.

use crate::{Document, Value};

/// The operation of an admission request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Operation {
    #[default]
    Create,
    Update,
    Delete,
    Connect,
}

impl Operation {
    /// Reads an operation's name, such as `CREATE`.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        [Self::Create, Self::Update, Self::Delete, Self::Connect]
            .into_iter()
            .find(|known| known.as_str() == name)
    }

    /// Reads the last `request.operation` among the variables. Anything but UPDATE and DELETE is a CREATE.
    fn given_by<'v>(variables: impl Iterator<Item = (&'v str, Value<'v>)>) -> Self {
        let given = variables
            .filter(|(name, _)| *name == "request.operation")
            .last();
        let operation = given.and_then(|(_, value)| Operation::parse(value.as_str()?));
        operation
            .filter(|operation| *operation != Operation::Connect)
            .unwrap_or_default()
    }

    /// Whether the request carries the object as it is to become.
    pub(crate) fn has_object(self) -> bool {
        self != Operation::Delete
    }

    /// Whether the request carries the object as it was.
    pub(crate) fn has_old_object(self) -> bool {
        matches!(self, Operation::Update | Operation::Delete)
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

/// The user who makes the admission request.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct User {
    /// Such as `system:serviceaccount:default:builder`.
    pub username: String,
    /// The user's unique id.
    pub uid: String,
    /// The user's groups.
    pub groups: Vec<String>,
    /// Further attributes from the authenticator, each with its values.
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
        username.is_empty()
            && uid.is_empty()
            && groups.is_empty()
            && extra.is_empty()
            && roles.is_empty()
            && cluster_roles.is_empty()
    }
}

/// The policies, rules and resources that a supplied variable applies to.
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

impl ValueScope {
    /// Whether this is the scope of one policy on the resources of one name.
    fn is_for_resource(&self, wanted_policy: &str, wanted_resource: &str) -> bool {
        match self {
            ValueScope::Resource { policy, resource } => {
                policy == wanted_policy && resource == wanted_resource
            }
            _ => false,
        }
    }
}

/// The user and the variables that stand in for a real admission request.
#[derive(Clone, Debug, Default)]
pub struct Inputs {
    pub(crate) user: Option<User>,
    variables: Vec<Variable>,
    /// Whether a supplied variable outranks the lookup of a context entry of its name.
    pub(crate) prefers_variables: bool,
}

/// One supplied value.
#[derive(Clone, Debug)]
struct Variable {
    scope: ValueScope,
    /// A dotted name, such as `request.operation`.
    name: String,
    value: Document,
}

impl Inputs {
    /// Makes inputs with no user and no variables.
    pub const fn new() -> Self {
        Inputs {
            user: None,
            variables: Vec::new(),
            prefers_variables: false,
        }
    }

    /// Lets a variable stand in for an `apiCall` or `globalReference` entry of its name even if the
    /// [`Lookup`](crate::Lookup) has an answer. Use it when those answers are stand-ins themselves.
    pub fn prefer_variables_to_lookups(&mut self) {
        self.prefers_variables = true;
    }

    /// Makes every request as `user`.
    pub fn set_user(&mut self, user: User) {
        self.user = Some(user);
    }

    /// Gives a value to a dotted name such as `request.operation`. A later call outranks an earlier
    /// one.
    pub fn set(&mut self, scope: ValueScope, name: &str, value: Value<'_>) {
        self.variables.push(Variable {
            scope,
            name: name.to_owned(),
            value: Document::new(value),
        });
    }

    pub(crate) fn has_variables(&self) -> bool {
        !self.variables.is_empty()
    }

    /// Whether the variable `root`, or a field under it, was given a value in any scope.
    pub(crate) fn supplies(&self, root: &str) -> bool {
        self.variables
            .iter()
            .any(|variable| variable.name.split('.').next() == Some(root))
    }

    /// The variables of the scopes that `wanted` accepts, in the order they were set.
    pub(crate) fn scoped(
        &self,
        wanted: impl Fn(&ValueScope) -> bool,
    ) -> impl Iterator<Item = (&str, Value<'_>)> {
        self.variables
            .iter()
            .filter(move |variable| wanted(&variable.scope))
            .map(|variable| (variable.name.as_str(), variable.value.value()))
    }

    /// The variables that one policy sees on one resource. Global ones come first, so that later,
    /// more specific ones can overwrite them.
    pub(crate) fn for_resource(
        &self,
        policy: &str,
        resource: &str,
    ) -> impl Iterator<Item = (&str, Value<'_>)> {
        let global = self.scoped(|scope| *scope == ValueScope::Global);
        let specific = self.scoped(move |scope| scope.is_for_resource(policy, resource));
        global.chain(specific)
    }

    /// The operation that one policy sees on one resource: the value of `request.operation`, or
    /// CREATE. As in Kyverno's CLI, CONNECT sets only the variable, and is matched as a CREATE.
    pub(crate) fn operation(&self, policy: &str, resource: &str) -> Operation {
        if !self.has_variables() {
            return Operation::default();
        }
        Operation::given_by(self.for_resource(policy, resource))
    }

    /// The operation that the policies of `policies.kyverno.io` see, which only a global value sets.
    pub(crate) fn global_operation(&self) -> Operation {
        Operation::given_by(self.scoped(|scope| *scope == ValueScope::Global))
    }
}
