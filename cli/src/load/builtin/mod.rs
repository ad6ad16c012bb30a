//! The policies inside the binary, which an argument names as `builtin:NAME`.

pub const PREFIX: &str = "builtin:";

/// A set of policies that comes with the program.
pub struct BuiltinSet {
    pub name: &'static str,
    /// Its policies, as a YAML stream.
    pub source: &'static str,
}

pub const SETS: [BuiltinSet; 4] = [
    BuiltinSet {
        name: "baseline",
        source: include_str!("baseline.yaml"),
    },
    BuiltinSet {
        name: "restricted",
        source: concat!(
            include_str!("baseline.yaml"),
            include_str!("restricted.yaml")
        ),
    },
    BuiltinSet {
        name: "best-practices",
        source: include_str!("best-practices.yaml"),
    },
    BuiltinSet {
        name: "rbac",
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
