//! The fields in which an object differs from its signed manifest.

use std::collections::{BTreeMap, BTreeSet};

use crate::Value;
use crate::go::wildcard;

/// The fields that Kyverno lets differ, for each kind. A cluster fills in most of them.
const IGNORED: &[(&str, &str)] = &[
    (
        "*",
        "status metadata.namespace metadata.uid metadata.generation metadata.resourceVersion
        metadata.creationTimestamp metadata.selfLink metadata.managedFields metadata.finalizers
        metadata.labels.app.kubernetes.io/instance metadata.annotations.namespace
        metadata.annotations.kubectl.kubernetes.io/last-applied-configuration
        metadata.annotations.control-plane.alpha.kubernetes.io/leader
        metadata.annotations.deployment.kubernetes.io/revision
        metadata.annotations.deprecated.daemonset.template.generation
        spec.dnsPolicy spec.restartPolicy spec.schedulerName spec.terminationGracePeriodSeconds
        spec.containers.*.imagePullPolicy spec.containers.*.terminationMessagePath
        spec.containers.*.terminationMessagePolicy",
    ),
    (
        "Pod",
        "spec.enableServiceLinks spec.preemptionPolicy spec.priority spec.serviceAccount
        spec.tolerations spec.containers.*.volumeMounts spec.volumes.*.name
        spec.volumes.*.projected spec.volumes.*.configMap.defaultMode",
    ),
    (
        "Deployment",
        "spec.progressDeadlineSeconds spec.revisionHistoryLimit spec.strategy
        spec.template.metadata.creationTimestamp",
    ),
    (
        "Service",
        "spec.type spec.clusterIP spec.clusterIPs.0 spec.ipFamilies spec.ipFamilyPolicy
        spec.internalTrafficPolicy spec.sessionAffinity spec.ports.*.nodePort",
    ),
    ("ServiceAccount", "secrets.*.name imagePullSecrets.*.name"),
    (
        "CustomResourceDefinition",
        "spec.conversion.strategy spec.names.listKind",
    ),
    ("ClusterPolicy", POLICY_FIELDS),
    ("Policy", POLICY_FIELDS),
    ("Route", "spec.host"),
];

const POLICY_FIELDS: &str = "spec.background spec.failurePolicy
    metadata.annotations.pod-policies.kyverno.io/autogen-controllers";

/// Returns the patterns of the fields that may differ in `object`.
pub(super) fn ignored_fields(object: Value<'_>, settings: Value<'_>, domain: &str) -> Vec<String> {
    let mut patterns = vec![format!("metadata.annotations.{domain}/*")];
    for (kind, fields) in IGNORED {
        if wildcard::matches(kind, object.str_at(&["kind"])) {
            patterns.extend(fields.split_whitespace().map(str::to_owned));
        }
    }
    for entry in settings.at(&["ignoreFields"]).items() {
        let selectors = entry.at(&["objects"]).items();
        if selectors.is_empty() || selectors.iter().any(|it| selects(*it, object)) {
            let fields = entry.at(&["fields"]).items().iter();
            patterns.extend(fields.filter_map(|field| Some(field.as_str()?.to_owned())));
        }
    }
    patterns
}

/// Whether an item of `ignoreFields[].objects` is for this object.
fn selects(selector: Value<'_>, object: Value<'_>) -> bool {
    let (group, version) = crate::split_api_version(object.str_at(&["apiVersion"]));
    let parts = [
        ("group", group),
        ("version", version),
        ("kind", object.str_at(&["kind"])),
        ("name", object.str_at(&["metadata", "name"])),
        ("namespace", object.str_at(&["metadata", "namespace"])),
    ];
    parts.into_iter().all(|(key, found)| {
        let pattern = selector.str_at(&[key]);
        pattern.is_empty() || wildcard::matches(pattern, found)
    })
}

/// Returns the paths, such as `spec.ports.0.port`, of the fields that differ and are not `ignored`.
pub(super) fn fields(manifest: Value<'_>, object: Value<'_>, ignored: &[String]) -> Vec<String> {
    let signed = leaves(manifest);
    let found = leaves(object);
    let is_ignored = |path: &str| {
        ignored.iter().any(|pattern| {
            wildcard::matches(pattern, path) || wildcard::matches(&format!("{pattern}.*"), path)
        })
    };
    let all: BTreeSet<&Vec<String>> = signed.keys().chain(found.keys()).collect();
    all.into_iter()
        .filter(|keys| signed.get(*keys) != found.get(*keys))
        .map(|keys| keys.join("."))
        .filter(|path| !is_ignored(path))
        .collect()
}

/// Returns each string, number, boolean and empty item in `root`, under the keys that lead to it.
fn leaves(root: Value<'_>) -> BTreeMap<Vec<String>, Value<'_>> {
    let mut leaves = BTreeMap::new();
    let mut pending = vec![(Vec::new(), root)];
    while let Some((keys, value)) = pending.pop() {
        let below = |key: String| [keys.as_slice(), &[key]].concat();
        match value {
            Value::Null => {}
            Value::List(items) => {
                let numbered = items.iter().enumerate();
                pending.extend(numbered.map(|(index, item)| (below(index.to_string()), *item)));
            }
            // An empty item can mean much: in a NetworkPolicy, it allows all traffic.
            Value::Map(_) if value.entries().is_empty() && is_index(keys.last()) => {
                leaves.insert(keys, value);
            }
            Value::Map(_) => {
                let entries = value.entries().iter();
                pending.extend(entries.map(|(key, child)| (below((*key).to_owned()), *child)));
            }
            leaf => {
                leaves.insert(keys, leaf);
            }
        }
    }
    leaves
}

fn is_index(key: Option<&String>) -> bool {
    key.is_some_and(|key| key.parse::<usize>().is_ok())
}
