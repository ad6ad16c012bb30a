//! Recognises the objects that Kubernetes itself makes and restores, which a user cannot mend.

use crate::model::batch::Origin;
use crate::model::finding::Judged;

/// The labels and annotations that Kubernetes' own components put on what they reconcile, each as the
/// field of the metadata, the key and the value.
const MARKS: [[&str; 3]; 7] = [
    ["labels", "kubernetes.io/bootstrapping", "rbac-defaults"],
    ["labels", "addonmanager.kubernetes.io/mode", "Reconcile"],
    [
        "labels",
        "kube-aggregator.kubernetes.io/automanaged",
        "onstart",
    ],
    [
        "labels",
        "kube-aggregator.kubernetes.io/automanaged",
        "true",
    ],
    [
        "labels",
        "apiserver.kubernetes.io/identity",
        "kube-apiserver",
    ],
    [
        "labels",
        "endpointslice.kubernetes.io/managed-by",
        "endpointslice-controller.k8s.io",
    ],
    ["annotations", "apf.kubernetes.io/autoupdate-spec", "true"],
];

/// Whether Kubernetes manages the object. A manifest never is: someone wrote it, and can change it.
pub fn is_managed_by_kubernetes(judged: &Judged<'_>) -> bool {
    if !matches!(judged.origin, Origin::Cluster) {
        return false;
    }
    let has_mark = MARKS
        .iter()
        .any(|[field, key, value]| judged.object.str_at(&["metadata", field, key]) == *value);
    let resource = judged.resource;
    let is_well_known = match (resource.api_version, resource.kind) {
        ("scheduling.k8s.io/v1", "PriorityClass") => resource.name.starts_with("system-"),
        ("v1", "Namespace") => matches!(
            resource.name,
            "kube-system" | "kube-public" | "kube-node-lease"
        ),
        ("v1", "ConfigMap") => matches!(
            (resource.namespace, resource.name),
            (_, "kube-root-ca.crt")
                | (
                    "kube-system",
                    "extension-apiserver-authentication"
                        | "kube-apiserver-legacy-service-account-token-tracking"
                )
        ),
        // The kubelet mirrors the control plane's static Pods.
        ("v1", "Pod") => {
            let annotations = judged.object.at(&["metadata", "annotations"]);
            resource.namespace == "kube-system"
                && annotations.get("kubernetes.io/config.mirror").is_some()
        }
        ("v1", "Service" | "Endpoints") | ("discovery.k8s.io/v1", "EndpointSlice") => {
            (resource.namespace, resource.name) == ("default", "kubernetes")
        }
        _ => false,
    };
    has_mark || is_well_known
}
