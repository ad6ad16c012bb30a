//! Says what a condition saw.

use super::Condition;
use crate::Value;
use crate::classic::template::{Scope, Template};
use crate::explain::{Entry, Observation, ReasonLog};
use crate::jmespath;

impl Condition {
    /// Logs that the condition `holds` or not, with the values of its variables.
    #[cold]
    pub(super) fn log<'a>(&'a self, log: &ReasonLog, scope: Scope<'a>, holds: Option<bool>) {
        let mut seen = Vec::from_iter(current_element(scope));
        for (label, side) in [("key", &self.key), ("value", &self.value)] {
            if !matches!(side, Template::Constant(_)) {
                seen.push(Observation::new(label, side.render(scope).ok()));
            }
        }
        log.add(Entry {
            path: self.path.clone(),
            holds,
            seen,
            ..Entry::default()
        });
    }
}

/// Names the element of the enclosing loop, by its `name` if it has one.
fn current_element(scope: Scope<'_>) -> Option<Observation> {
    let variable = |name| jmespath::Scope::get(&scope, name).ok().flatten();
    Some(match variable("element")?.get("name") {
        Some(name @ Value::Str(_)) => Observation::new("element.name", Some(name)),
        _ => Observation::new("elementIndex", variable("elementIndex")),
    })
}
