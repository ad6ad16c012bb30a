//! The policies inside the binary, which an argument names as `builtin:NAME`.

pub const PREFIX: &str = "builtin:";

/// A set of policies that comes with the program.
pub struct BuiltinSet {
    pub name: &'static str,
    /// What it checks, in a few words.
    pub summary: &'static str,
    /// Its policies, as a YAML stream.
    pub source: &'static str,
}

pub const SETS: [BuiltinSet; 4] = [
    BuiltinSet {
        name: "baseline",
        summary: "The baseline level of the Pod Security Standards",
        source: include_str!("baseline.yaml"),
    },
    BuiltinSet {
        name: "restricted",
        summary: "The restricted level, which includes the baseline",
        source: concat!(
            include_str!("baseline.yaml"),
            include_str!("restricted.yaml")
        ),
    },
    BuiltinSet {
        name: "best-practices",
        summary: "Resources, probes, image tags, replicas, disruption budgets and network policies",
        source: include_str!("best-practices.yaml"),
    },
    BuiltinSet {
        name: "rbac",
        summary: "Roles and bindings that grant too much",
        source: include_str!("rbac.yaml"),
    },
];

/// A name that no built-in set has.
#[derive(Debug, thiserror::Error)]
#[error("there are no such built-in policies; use one of {}", arguments())]
pub struct UnknownSetError;

/// Returns the YAML stream of the set called `name`.
pub fn source(name: &str) -> Result<&'static str, UnknownSetError> {
    let set = SETS.iter().find(|set| set.name == name);
    set.map(|set| set.source).ok_or(UnknownSetError)
}

fn arguments() -> String {
    SETS.map(|set| format!("{PREFIX}{}", set.name)).join(", ")
}
