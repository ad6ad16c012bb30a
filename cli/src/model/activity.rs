//! Tells the objects that still run something from those that are only history.

use kyverno_engine::{ResourceType, Value, split_api_version};

/// Whether an object is history: a ReplicaSet or ReplicationController that is scaled to zero, or
/// a Pod or Job that has finished.
///
/// Such objects keep the template that they were made with, so they go on failing after their
/// workload is fixed. The answer needs `spec` and `status`: an object without them counts as active.
pub fn is_inactive(object: Value<'_>) -> bool {
    let (group, _) = split_api_version(object.str_at(&["apiVersion"]));
    match (group, object.str_at(&["kind"])) {
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            object.at(&["spec", "replicas"]) == Value::Int(0)
        }
        ("", "Pod") => matches!(object.str_at(&["status", "phase"]), "Succeeded" | "Failed"),
        ("batch", "Job") => {
            let conditions = object.at(&["status", "conditions"]).items();
            conditions.iter().copied().any(ends_job)
        }
        _ => false,
    }
}

/// Whether [`is_inactive`] can be true for objects of this type.
pub fn can_be_inactive(resource_type: &ResourceType) -> bool {
    matches!(
        (resource_type.group.as_str(), resource_type.kind.as_str()),
        ("apps", "ReplicaSet") | ("", "ReplicationController" | "Pod") | ("batch", "Job")
    )
}

/// Whether a Job's condition says that it is over. A suspended Job is not, since it may be resumed.
fn ends_job(condition: Value<'_>) -> bool {
    matches!(condition.str_at(&["type"]), "Complete" | "Failed")
        && condition.str_at(&["status"]) == "True"
}

#[cfg(test)]
mod tests {
    use kyverno_engine::Document;

    use super::*;

    fn inactive(api_version: &str, kind: &str, fields: &str) -> bool {
        let text = format!("{{apiVersion: {api_version}, kind: {kind}, {fields}}}");
        is_inactive(Document::from_yaml(&text).unwrap().value())
    }

    fn job_with(condition: &str, status: &str) -> bool {
        let fields = format!("status: {{conditions: [{{type: {condition}, status: '{status}'}}]}}");
        inactive("batch/v1", "Job", &fields)
    }

    #[test]
    fn only_what_will_not_run_again_is_inactive() {
        assert!(inactive("apps/v1", "ReplicaSet", "spec: {replicas: 0}"));
        assert!(!inactive("apps/v1", "ReplicaSet", "spec: {}"));
        assert!(!inactive("apps/v1", "Deployment", "spec: {replicas: 0}"));
        assert!(!inactive(
            "a.example/v1",
            "ReplicaSet",
            "spec: {replicas: 0}"
        ));
        assert!(inactive("v1", "Pod", "status: {phase: Failed}"));
        assert!(!inactive("v1", "Pod", "status: {phase: Pending}"));
        assert!(job_with("Complete", "True"));
        assert!(!job_with("Failed", "False"));
        assert!(!job_with("Suspended", "True"));
    }
}
