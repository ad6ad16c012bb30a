//! The part of a filter that asks who makes the request.

use crate::User;
use crate::go::wildcard;
use crate::policy::{Node, Parsed};

/// A pattern for a user's name or for one of its groups. A ServiceAccount is a user.
enum Subject {
    User(String),
    Group(String),
}

/// A filter's `roles`, `clusterRoles` and `subjects`. A user must match each list that is given.
pub(super) struct Subjects {
    roles: Vec<String>,
    cluster_roles: Vec<String>,
    subjects: Vec<Subject>,
}

impl Subjects {
    /// Reads the three lists of a filter. Returns `None` if all are empty.
    pub(super) fn read(filter: &Node<'_>) -> Parsed<Option<Self>> {
        let read = Subjects {
            roles: filter.field("roles").strings()?,
            cluster_roles: filter.field("clusterRoles").strings()?,
            subjects: filter.field("subjects").each(Subject::read)?,
        };
        Ok((read.roles.len() + read.cluster_roles.len() + read.subjects.len() > 0).then_some(read))
    }

    pub(super) fn matches(&self, user: &User) -> bool {
        has_any(&self.roles, &user.roles)
            && has_any(&self.cluster_roles, &user.cluster_roles)
            && (self.subjects.is_empty()
                || self.subjects.iter().any(|subject| subject.matches(user)))
    }
}

/// Whether one of the `wanted` roles is `held`, or none is wanted.
fn has_any(wanted: &[String], held: &[String]) -> bool {
    wanted.is_empty() || wanted.iter().any(|role| held.contains(role))
}

impl Subject {
    fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("apiGroup kind name namespace")?;
        let name = node.field("name").str()?;
        let namespace = node.field("namespace").str()?;
        let kinds = ["User", "Group", "ServiceAccount"].map(|kind| (kind, kind));
        match node.field("kind").one_of(&kinds)? {
            Some("User") => Ok(Subject::User(name.to_owned())),
            Some("Group") => Ok(Subject::Group(name.to_owned())),
            Some(_) => Ok(Subject::User(format!(
                "system:serviceaccount:{namespace}:{name}"
            ))),
            None => Err(node.error("a subject needs a `kind`: User, Group or ServiceAccount")),
        }
    }

    fn matches(&self, user: &User) -> bool {
        match self {
            Subject::User(name) => wildcard::matches(name, &user.username),
            Subject::Group(name) => user
                .groups
                .iter()
                .any(|group| wildcard::matches(name, group)),
        }
    }
}
