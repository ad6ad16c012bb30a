//! Says which part of `matchConstraints` or `matchResources` decided, and what it saw.

use super::{MatchResources, ResourceRule};
use crate::cel_policy::subject::namespace_or_stand_in;
use crate::explain::{Entry, Observation, ReasonLog};
use crate::inputs::Operation;
use crate::policy::Run;

impl MatchResources {
    /// Logs why the run's object `matched` or not.
    #[cold]
    pub(super) fn log(&self, log: &ReasonLog, run: &Run<'_>, operation: Operation, matched: bool) {
        // A binding may leave its `matchResources` out.
        if self.rules.is_empty() && matched {
            return;
        }
        let of = run.request.resource_type;
        let resource = format!("{}/{}/{}", of.api_version(), of.plural, of.subresource);
        let resource = Observation::text("resource", resource.trim_end_matches('/'));
        let takes = |rule: &ResourceRule| {
            rule.operations.contains(&operation) && rule.matches(of, run.object)
        };
        let mut targets = self.rules.iter().flat_map(ResourceRule::targets);
        let is_about_type = !self.rules.is_empty() && !targets.any(|target| target.matches(of));
        let mut holds = matched;
        let (key, seen) = if matched || is_about_type {
            ("resourceRules", vec![resource])
        } else if !self.rules.is_empty() && !self.rules.iter().any(takes) {
            let operation = Observation::text("operation", operation.as_str());
            (
                "resourceRules",
                vec![resource, operation, Observation::text("name", run.name)],
            )
        } else if self.excluded.iter().any(takes) {
            holds = true;
            (
                "excludeResourceRules",
                vec![resource, Observation::text("name", run.name)],
            )
        } else if !self.object_selector.matches(run.object) {
            (
                "objectSelector",
                vec![Observation::metadata("labels", run.object, "labels")],
            )
        } else {
            let namespace = match of.kind.as_str() {
                "Namespace" => run.object,
                _ => namespace_or_stand_in(run, run.namespace).unwrap_or_default(),
            };
            (
                "namespaceSelector",
                vec![Observation::metadata(
                    "the namespace's labels",
                    namespace,
                    "labels",
                )],
            )
        };
        log.add(Entry {
            path: self.path.join(key),
            holds: Some(holds),
            seen,
            is_about_type,
            ..Entry::default()
        });
    }
}
