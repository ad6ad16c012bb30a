//! How server-side apply merges the lists and maps of the built-in kinds, by field name.

use crate::split_api_version;

/// How the items of a list are told apart.
#[derive(Clone, Copy)]
pub(crate) enum ListType {
    /// The items have no identity: the list is replaced as one value.
    Atomic,
    /// By their value.
    Set,
    /// By these fields.
    Keyed(&'static [&'static str]),
}

/// Says how the list in `field` of `parent` merges, in an object of this kind.
pub(crate) fn list_type(kind: &str, parent: &str, field: &str) -> ListType {
    let in_container = matches!(
        parent,
        "containers" | "initContainers" | "ephemeralContainers"
    );
    match field {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "resourceClaims"
        | "claims"
        | "schedulingGates"
        | "secrets"
        | "webhooks"
        | "matchConditions"
        | "variables"
        | "drivers" => ListType::Keyed(&["name"]),
        "imagePullSecrets" if kind != "ServiceAccount" => ListType::Keyed(&["name"]),
        "ports" if in_container => ListType::Keyed(&["containerPort", "protocol"]),
        "ports" if kind == "Service" => ListType::Keyed(&["port", "protocol"]),
        "volumeMounts" => ListType::Keyed(&["mountPath"]),
        "volumeDevices" => ListType::Keyed(&["devicePath"]),
        "hostAliases" => ListType::Keyed(&["ip"]),
        "topologySpreadConstraints" => ListType::Keyed(&["topologyKey", "whenUnsatisfiable"]),
        "ownerReferences" => ListType::Keyed(&["uid"]),
        "conditions" if parent == "status" => ListType::Keyed(&["type"]),
        "finalizers" if parent == "metadata" => ListType::Set,
        "podCIDRs" | "validationActions" | "volumeLifecycleModes" => ListType::Set,
        _ => ListType::Atomic,
    }
}

/// Whether the map in this field, or each map of the list in it, is one value.
pub(crate) fn is_atomic_map(field: &str) -> bool {
    const FIELDS: &str =
        "selector nodeSelector labelSelector namespaceSelector objectSelector podSelector scopeSelector
        requiredDuringSchedulingIgnoredDuringExecution configMapKeyRef secretKeyRef fileKeyRef fieldRef resourceFieldRef
        secretRef roleRef dataSource imagePullSecrets secrets ownerReferences variables matchConstraints matchResources
        paramKind paramRef";
    FIELDS.split_whitespace().any(|known| known == field)
}

/// The value that the server gives an absent key field.
pub(crate) fn default_key(field: &str) -> Option<&'static str> {
    (field == "protocol").then_some("TCP")
}

/// Whether this is one of Kubernetes' own groups, which the tables above describe. For a custom
/// resource they are only a good guess.
pub(crate) fn is_built_in(api_version: &str) -> bool {
    let (group, _) = split_api_version(api_version);
    let extension = group.ends_with(".k8s.io")
        && !["gateway.", "snapshot.", "autoscaling."]
            .iter()
            .any(|crd| group.starts_with(crd));
    !api_version.is_empty() && (extension || !group.contains('.'))
}
