//! Which lists a strategic merge merges, and by which keys.
//!
//! Kyverno knows the API of Kubernetes 1.21 and nothing else. It replaces every other list whole,
//! even the finalizers of a custom resource.

use crate::Value;

/// Says which of the lists in a value are merged by key, and leads to them field by field.
#[derive(Clone, Copy)]
pub(crate) struct MergeSchema {
    /// For a merged list, the fields that tell its items apart: none when they are scalars.
    pub(crate) merge_keys: Option<&'static [&'static str]>,
    /// The fields of a map, or of a list's items, that lead to merged lists.
    fields: Fields,
}

type Fields = &'static [(&'static str, MergeSchema)];

/// A map with these fields.
const fn map(fields: Fields) -> MergeSchema {
    MergeSchema {
        merge_keys: None,
        fields,
    }
}

/// A list that is merged by `merge_keys`, and whose items have these fields.
const fn list(merge_keys: &'static [&'static str], fields: Fields) -> MergeSchema {
    MergeSchema {
        merge_keys: Some(merge_keys),
        fields,
    }
}

const NAMED: MergeSchema = list(&["name"], &[]);
const METADATA: (&str, MergeSchema) = (
    "metadata",
    map(&[
        ("finalizers", list(&[], &[])),
        ("ownerReferences", list(&["uid"], &[])),
    ]),
);
const CONDITIONS: (&str, MergeSchema) = ("conditions", list(&["type"], &[]));
const STATUS: (&str, MergeSchema) = ("status", map(&[CONDITIONS]));

const CONTAINER: Fields = &[
    ("ports", list(&["containerPort", "protocol"], &[])),
    ("env", NAMED),
    ("volumeMounts", list(&["mountPath"], &[])),
    ("volumeDevices", list(&["devicePath"], &[])),
];
const POD_SPEC: MergeSchema = map(&[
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
const TEMPLATE: (&str, MergeSchema) = ("template", map(&[METADATA, ("spec", POD_SPEC)]));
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

impl MergeSchema {
    /// The schema of a value in which no list is merged.
    pub(crate) const UNKNOWN: MergeSchema = map(&[]);

    /// Returns the schema for a whole object, going by its `apiVersion` and `kind`.
    pub(crate) fn of(object: Value<'_>) -> MergeSchema {
        if !is_known_version(object.str_at(&["apiVersion"])) {
            return MergeSchema::UNKNOWN;
        }
        let kind = object.str_at(&["kind"]);
        match KINDS.iter().find(|(kinds, _)| has_word(kinds, kind)) {
            Some((_, fields)) => map(fields),
            None => map(&[METADATA]),
        }
    }

    /// Returns the schema of a field, or `None` if no merged list is in it.
    pub(crate) fn field(self, key: &str) -> Option<MergeSchema> {
        self.fields
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, schema)| *schema)
    }

    /// The schema of a list's items.
    pub(crate) fn item(self) -> MergeSchema {
        map(self.fields)
    }
}

fn is_known_version(api_version: &str) -> bool {
    match api_version.split_once(".k8s.io/") {
        Some((group, "v1" | "v1beta1")) if has_word(KNOWN_GROUPS, group) => true,
        _ => has_word(OTHER_KNOWN_VERSIONS, api_version),
    }
}

fn has_word(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|listed| listed == word)
}
