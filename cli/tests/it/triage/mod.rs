//! Choosing policies, violations, top owners, the overview and baselines.

mod baseline;
mod cluster;
mod reading;
mod rollouts;
mod tightening;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// `tags` (high) wants a tag on each image. `team` (low) and `tier` (no severity) want those labels on Pods.
const POLICIES: &str = r#"
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: tags, annotations: {policies.kyverno.io/severity: high}}
spec:
  rules:
  - name: tag
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {message: pin it, pattern: {spec: {containers: [{image: "*:*"}]}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: team, annotations: {policies.kyverno.io/severity: low}}
spec:
  rules:
  - name: team
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {message: name a team, pattern: {metadata: {labels: {team: "?*"}}}}
---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: tier}
spec:
  rules:
  - name: tier
    match: {any: [{resources: {kinds: [Pod]}}]}
    validate: {message: name a tier, pattern: {metadata: {labels: {tier: "?*"}}}}
"#;

/// A Pod or a controller of Pods that runs `image`.
fn object(namespace: &str, kind: &str, name: &str, image: &str, owner: Option<&Value>) -> Value {
    let labels = json!({"app": "any"});
    let spec = json!({"containers": [{"name": "app", "image": image}]});
    let mut template = json!({"metadata": {"labels": labels}, "spec": spec});
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = "Never".into();
    }
    let (api_version, spec) = match kind {
        "Pod" => ("v1", spec),
        "Job" => ("batch/v1", json!({"template": template})),
        "CronJob" => (
            "batch/v1",
            json!({"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": template}}}),
        ),
        _ => (
            "apps/v1",
            json!({"selector": {"matchLabels": labels}, "template": template}),
        ),
    };
    let mut metadata = json!({"namespace": namespace, "name": name, "labels": labels});
    if let Some(owner) = owner {
        let (version, kind, name) = (
            &owner["apiVersion"],
            &owner["kind"],
            &owner["metadata"]["name"],
        );
        metadata["ownerReferences"] = json!([{"apiVersion": version, "kind": kind, "name": name, "uid": "1", "controller": true}]);
    }
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// Two Pods, their ReplicaSet and its Deployment, in that order.
fn workload(namespace: &str, name: &str, revision: &str, image: &str) -> Vec<Value> {
    let deployment = object(namespace, "Deployment", name, image, None);
    let set = object(
        namespace,
        "ReplicaSet",
        &format!("{name}-{revision}"),
        image,
        Some(&deployment),
    );
    let pod = |suffix| {
        object(
            namespace,
            "Pod",
            &format!("{name}-{revision}-{suffix}"),
            image,
            Some(&set),
        )
    };
    vec![pod("a"), pod("b"), set.clone(), deployment]
}

fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

/// `policies.yaml`, and the objects in `app.yaml`.
fn sandbox(objects: &[Value]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("policies.yaml", POLICIES)
        .write("app.yaml", stream(objects));
    sandbox
}
