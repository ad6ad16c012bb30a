//! Switches policies to Enforce as they are loaded, for `diff --enforce`.
//!
//! It makes the edit that a person would make, so overrides for single namespaces still count.

use kyverno_engine::{Arena, Value, wildcard_matches};

/// The policies to switch, and which of them have been come across.
#[derive(Default)]
pub struct Enforcer {
    globs: Vec<String>,
    /// The globs that no document has matched so far.
    unmatched: Vec<String>,
}

impl Enforcer {
    /// Prepares to switch the policies whose names, with or without a namespace, match `globs`.
    pub fn new(globs: &[String]) -> Self {
        Enforcer {
            globs: globs.to_vec(),
            unmatched: globs.to_vec(),
        }
    }

    /// Returns the globs that matched nothing which has an action to switch.
    pub fn unmatched(&self) -> &[String] {
        &self.unmatched
    }

    /// Returns a chosen policy, or its binding, with its action switched, and any other document as it is.
    pub fn apply<'a>(&mut self, arena: &'a Arena, document: Value<'a>) -> Value<'a> {
        let kind = document.str_at(&["kind"]);
        let name = match kind {
            "ValidatingAdmissionPolicyBinding" => document.str_at(&["spec", "policyName"]),
            _ => document.str_at(&["metadata", "name"]),
        };
        let full_name = format!("{}/{name}", document.str_at(&["metadata", "namespace"]));
        let is_named =
            |glob: &String| wildcard_matches(glob, name) || wildcard_matches(glob, &full_name);
        if !self.globs.iter().any(is_named) {
            return document;
        }
        let switched = match kind.strip_prefix("Namespaced").unwrap_or(kind) {
            "ClusterPolicy" | "Policy" => enforce_classic(arena, document),
            "ValidatingPolicy" | "ImageValidatingPolicy" | "ValidatingAdmissionPolicyBinding" => {
                arena.with(
                    document,
                    &["spec", "validationActions"],
                    arena.list(&[Value::Str("Deny")]),
                )
            }
            _ => return document,
        };
        self.unmatched.retain(|glob| !is_named(glob));
        switched
    }
}

/// A rule's own action outranks the policy's, so both are set.
fn enforce_classic<'a>(arena: &'a Arena, policy: Value<'a>) -> Value<'a> {
    const ENFORCE: Value<'static> = Value::Str("Enforce");
    let mut rules = policy.at(&["spec", "rules"]).items().to_vec();
    for rule in &mut rules {
        if !rule.at(&["validate", "failureAction"]).is_null() {
            *rule = arena.with(*rule, &["validate", "failureAction"], ENFORCE);
        }
    }
    let policy = arena.with(policy, &["spec", "rules"], arena.list(&rules));
    arena.with(policy, &["spec", "validationFailureAction"], ENFORCE)
}
