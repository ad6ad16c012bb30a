//! The facts about kinds that every scan needs, and that are therefore not read from the table.

/// The keys of a Pod's spec that hold containers, in the order in which Kyverno visits them.
pub(crate) const CONTAINER_LISTS: [&str; 3] =
    ["initContainers", "containers", "ephemeralContainers"];

/// The controllers that keep a Pod template at [`TEMPLATE`], in the order in which autogen names them.
pub(crate) const POD_CONTROLLERS: [&str; 6] = [
    "DaemonSet",
    "Deployment",
    "Job",
    "StatefulSet",
    "ReplicaSet",
    "ReplicationController",
];

/// The keys from one of [`POD_CONTROLLERS`] to its Pod template.
pub(crate) const TEMPLATE: &[&str] = &["spec", "template"];
/// The keys from a CronJob to its Pod template.
pub(crate) const CRON_JOB_TEMPLATE: &[&str] = &["spec", "jobTemplate", "spec", "template"];

/// Returns the keys that lead from an object of this kind to the `metadata` and `spec` of its Pods.
/// For a Pod there are none. Returns `None` for a kind that makes no Pods.
pub fn pod_template(kind: &str) -> Option<&'static [&'static str]> {
    match kind {
        "Pod" => Some(&[]),
        "CronJob" => Some(CRON_JOB_TEMPLATE),
        _ => POD_CONTROLLERS.contains(&kind).then_some(TEMPLATE),
    }
}

/// The kinds of the Kubernetes project, present and past, whose objects are in no namespace.
const CLUSTER_SCOPED_KINDS: &[&str] = &[
    "APIService",
    "CSIDriver",
    "CSINode",
    "CertificateSigningRequest",
    "ClusterRole",
    "ClusterRoleBinding",
    "ClusterTrustBundle",
    "ComponentStatus",
    "CustomResourceDefinition",
    "DeviceClass",
    "FlowSchema",
    "GatewayClass",
    "IPAddress",
    "IngressClass",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "MutatingWebhookConfiguration",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PodSecurityPolicy",
    "PriorityClass",
    "PriorityLevelConfiguration",
    "ResourceSlice",
    "RuntimeClass",
    "ServiceCIDR",
    "StorageClass",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
    "VolumeAttachment",
    "VolumeAttributesClass",
];

/// Whether a kind is known to be cluster-scoped. Only those of the Kubernetes project are.
pub(crate) fn is_cluster_scoped(group: &str, kind: &str) -> bool {
    let is_kubernetes = !group.contains('.') || group.ends_with(".k8s.io");
    is_kubernetes && CLUSTER_SCOPED_KINDS.contains(&kind)
}

/// Makes a kind's lower-case plural by the rules of English.
pub(crate) fn guess_plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    if let Some(stem) = singular.strip_suffix('y')
        && !stem.ends_with(['a', 'e', 'i', 'o', 'u'])
    {
        return format!("{stem}ies");
    }
    if singular.ends_with("endpoints") {
        return singular;
    }
    let endings = ["s", "x", "ch", "sh"];
    if endings.iter().any(|ending| singular.ends_with(ending)) {
        singular + "es"
    } else {
        singular + "s"
    }
}
