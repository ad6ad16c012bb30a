//! Which lists a strategic merge merges, and by which keys.
//!
//! Kyverno knows the API of Kubernetes 1.21 and nothing else. It replaces every other list whole,
//! even the finalizers of a custom resource.

use crate::Value;

/// The way from a value to the merged lists in it.
#[derive(Clone, Copy)]
pub(super) struct Schema {
    /// For a merged list, the fields that tell its items apart: none when they are scalars.
    pub(super) merge_keys: Option<&'static [&'static str]>,
    /// The fields of a map, or of a list's items, that lead to merged lists.
    fields: Fields,
}

type Fields = &'static [(&'static str, Schema)];

const fn map(fields: Fields) -> Schema {
    Schema {
        merge_keys: None,
        fields,
    }
}

const fn list(merge_keys: &'static [&'static str], fields: Fields) -> Schema {
    Schema {
        merge_keys: Some(merge_keys),
        fields,
    }
}

const NAMED: Schema = list(&["name"], &[]);
const METADATA: (&str, Schema) = (
    "metadata",
    map(&[
        ("finalizers", list(&[], &[])),
        ("ownerReferences", list(&["uid"], &[])),
    ]),
);
const CONDITIONS: (&str, Schema) = ("conditions", list(&["type"], &[]));
const STATUS: (&str, Schema) = ("status", map(&[CONDITIONS]));

const CONTAINER: Fields = &[
    ("ports", list(&["containerPort", "protocol"], &[])),
    ("env", NAMED),
    ("volumeMounts", list(&["mountPath"], &[])),
    ("volumeDevices", list(&["devicePath"], &[])),
];
const POD_SPEC: Schema = map(&[
    ("containers", list(&["name"], CONTAINER)),
    ("initContainers", list(&["name"], CONTAINER)),
    // An ephemeral container has no ports.
    (
        "ephemeralContainers",
        list(&["name"], CONTAINER.split_at(1).1),
    ),
    ("hostAliases", list(&["ip"], &[])),
    ("imagePullSecrets", NAMED),
    (
        "topologySpreadConstraints",
        list(&["topologyKey", "whenUnsatisfiable"], &[]),
    ),
    (
        "volumes",
        list(
            &["name"],
            &[(
                "ephemeral",
                map(&[("volumeClaimTemplate", map(&[METADATA]))]),
            )],
        ),
    ),
]);
const TEMPLATE: (&str, Schema) = ("template", map(&[METADATA, ("spec", POD_SPEC)]));
const CONTROLLER: Fields = &[METADATA, ("spec", map(&[TEMPLATE])), STATUS];

/// The kinds that have merged lists outside their metadata.
const KINDS: &[(&str, Fields)] = &[
    (
        "Pod",
        &[
            METADATA,
            ("spec", POD_SPEC),
            ("status", map(&[CONDITIONS, ("podIPs", list(&["ip"], &[]))])),
        ],
    ),
    ("PodTemplate", &[METADATA, TEMPLATE]),
    (
        "DaemonSet Deployment Job ReplicaSet ReplicationController StatefulSet",
        CONTROLLER,
    ),
    (
        "CronJob",
        &[METADATA, ("spec", map(&[("jobTemplate", map(CONTROLLER))]))],
    ),
    (
        "Service",
        &[
            METADATA,
            ("spec", map(&[("ports", list(&["port", "protocol"], &[]))])),
            STATUS,
        ],
    ),
    ("ServiceAccount", &[METADATA, ("secrets", NAMED)]),
    (
        "Node",
        &[
            METADATA,
            ("spec", map(&[("podCIDRs", list(&[], &[]))])),
            (
                "status",
                map(&[CONDITIONS, ("addresses", list(&["type"], &[]))]),
            ),
        ],
    ),
    (
        "APIService Namespace PersistentVolumeClaim PodDisruptionBudget",
        &[METADATA, STATUS],
    ),
    (
        "MutatingWebhookConfiguration ValidatingWebhookConfiguration",
        &[METADATA, ("webhooks", NAMED)],
    ),
    ("CSINode", &[METADATA, ("spec", map(&[("drivers", NAMED)]))]),
];

/// The known groups that end in `.k8s.io`, each in `v1` and `v1beta1`.
const KNOWN_GROUPS: &str = "admissionregistration apiextensions apiregistration authentication authorization
    certificates coordination discovery events networking node rbac.authorization scheduling storage";
const OTHER_KNOWN_VERSIONS: &str =
    "v1 apps/v1 batch/v1 batch/v1beta1 policy/v1 policy/v1beta1 extensions/v1beta1
    autoscaling/v1 autoscaling/v2beta1 autoscaling/v2beta2 flowcontrol.apiserver.k8s.io/v1beta1";

impl Schema {
    pub(super) const UNKNOWN: Schema = map(&[]);

    pub(super) fn of(object: Value<'_>) -> Schema {
        let lists = |words: &str, word: &str| words.split_whitespace().any(|listed| listed == word);
        let api_version = object.str_at(&["apiVersion"]);
        let in_known_group = matches!(api_version.split_once(".k8s.io/"), Some((group, "v1" | "v1beta1")) if lists(KNOWN_GROUPS, group));
        if !in_known_group && !lists(OTHER_KNOWN_VERSIONS, api_version) {
            return Schema::UNKNOWN;
        }
        let kind = object.str_at(&["kind"]);
        map(KINDS
            .iter()
            .find(|(kinds, _)| lists(kinds, kind))
            .map_or(&[METADATA], |(_, fields)| fields))
    }

    pub(super) fn field(self, key: &str) -> Option<Schema> {
        self.fields
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, schema)| *schema)
    }

    /// The schema of a list's items.
    pub(super) fn item(self) -> Schema {
        map(self.fields)
    }
}
