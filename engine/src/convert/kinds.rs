//! From the kinds that a classic rule names to the resources that a CEL policy names.

use super::Converter;
use super::scope::Scope;
use crate::go::wildcard;
use crate::schema::kinds::{guess_plural, is_cluster_scoped};
use crate::schema::{Schema, pod_template};
use crate::{Target, split_api_version};

/// Where to look for a kind that is named without its group.
const API_VERSIONS: &str = "v1 apps/v1 batch/v1 networking.k8s.io/v1 rbac.authorization.k8s.io/v1 \
    policy/v1 autoscaling/v2 storage.k8s.io/v1 scheduling.k8s.io/v1 node.k8s.io/v1 \
    discovery.k8s.io/v1 coordination.k8s.io/v1 certificates.k8s.io/v1 \
    admissionregistration.k8s.io/v1 apiextensions.k8s.io/v1 apiregistration.k8s.io/v1 \
    flowcontrol.apiserver.k8s.io/v1 events.k8s.io/v1";

/// The kinds whose fields are known when a lookup names their plural.
const OFTEN_LOOKED_UP: &str = "ClusterRole ClusterRoleBinding ConfigMap CronJob DaemonSet \
    Deployment HorizontalPodAutoscaler Ingress Job LimitRange Namespace NetworkPolicy Node \
    PersistentVolume PersistentVolumeClaim Pod PodDisruptionBudget ReplicaSet ResourceQuota Role \
    RoleBinding Secret Service ServiceAccount StatefulSet StorageClass";

/// One entry of `kinds`. Any part may have wildcards.
#[derive(Clone, PartialEq)]
pub(super) struct Kind {
    pub(super) group: String,
    pub(super) version: String,
    pub(super) name: String,
    pub(super) subresource: String,
    /// The resource, or `*` if the name has a wildcard.
    pub(super) plural: String,
    /// Whether the plural follows from English alone.
    is_guessed: bool,
    /// The `apiVersion` under which Kubernetes itself has this kind.
    pub(super) built_in: Option<&'static str>,
    /// Whether its objects live in namespaces, if that is known.
    is_namespaced: Option<bool>,
}

impl Kind {
    pub(super) fn new(target: &Target, converter: &Converter) -> Self {
        let built_in = API_VERSIONS.split_whitespace().find(|api_version| {
            wildcard::matches(&target.group, split_api_version(api_version).0)
                && Schema::built_in(api_version, &target.kind).is_some()
        });
        let mut served = converter.resource_types.iter();
        let served = served.find(|known| {
            known.kind == target.kind && wildcard::matches(&target.group, &known.group)
        });
        let is_open = wildcard::contains(&target.kind);
        let plural = match served {
            _ if is_open => "*".to_owned(),
            Some(served) => served.plural.clone(),
            None => guess_plural(&target.kind),
        };
        let has_own_scope = built_in
            .map(|api_version| !is_cluster_scoped(split_api_version(api_version).0, &target.kind));
        Kind {
            group: if target.kind == "Pod" && target.group == "*" {
                String::new()
            } else {
                target.group.clone()
            },
            version: if target.kind == "Pod" && target.version == "*" {
                "v1".into()
            } else {
                target.version.clone()
            },
            name: target.kind.clone(),
            subresource: target.subresource.clone(),
            plural,
            is_guessed: !is_open && served.is_none() && built_in.is_none(),
            built_in,
            is_namespaced: served.map(|served| served.namespaced).or(has_own_scope),
        }
    }

    /// A controller that autogen covers, in Kubernetes' own group.
    pub(super) fn controller(name: &str, converter: &Converter) -> Option<Self> {
        pod_template(name)?;
        let kind = Kind::new(&crate::select::parse_kind(name)?, converter);
        let (group, version) = split_api_version(kind.built_in?);
        // Where autogen names no version, it also covers an old manifest's CronJob of `v1beta1`.
        let is_exact =
            group.is_empty() || converter.compat.classic_autogen_names_group_and_version();
        let version = if is_exact { version } else { "*" };
        Some(Kind {
            group: group.into(),
            version: version.into(),
            ..kind
        })
    }

    /// The schema of the objects that a request for this kind carries.
    pub(super) fn schema(&self) -> Option<Schema<'static>> {
        match self.subresource.as_str() {
            "" | "status" | "ephemeralcontainers" | "resize" => {
                Schema::built_in(self.built_in?, &self.name)
            }
            "scale" => Schema::built_in("autoscaling/v1", "Scale"),
            _ => None,
        }
    }

    pub(super) fn is_surely_namespaced(&self) -> bool {
        self.is_namespaced == Some(true)
    }

    pub(super) fn is_cluster_scoped(&self) -> bool {
        self.is_namespaced == Some(false)
    }

    /// The entry of `resources`, such as `pods` or `pods/exec`.
    pub(super) fn resource(&self) -> String {
        match self.subresource.as_str() {
            "" => self.plural.clone(),
            some if wildcard::contains(some) => format!("{}/*", self.plural),
            exact => format!("{}/{exact}", self.plural),
        }
    }

    pub(super) fn with_subresource(&self, subresource: &str) -> Kind {
        Kind {
            subresource: subresource.to_owned(),
            ..self.clone()
        }
    }

    /// Whether a request for this kind can have `operation`.
    pub(super) fn takes(&self, operation: &str) -> bool {
        match operation {
            "CONNECT" => self.takes_connections(),
            _ if self.subresource == "ephemeralcontainers" => operation == "UPDATE",
            _ => true,
        }
    }

    /// Whether requests for it can be a CONNECT, as those for `pods/exec` are.
    pub(super) fn takes_connections(&self) -> bool {
        ["exec", "attach", "portforward", "proxy"]
            .iter()
            .any(|known| wildcard::matches(&self.subresource, known))
    }

    /// Tells the user what is assumed of a kind that is not Kubernetes' own.
    pub(super) fn note_guess(&self, scope: &Scope<'_>) {
        if self.is_guessed {
            scope.notice(format!(
                "the resource of kind {} is taken to be `{}`; check that against its CRD",
                self.name, self.plural
            ));
        }
        if self.schema().is_none() && self.plural != "*" {
            scope.notice(format!(
                "the fields of {} are taken to have the types that the rule treats them as",
                self.name
            ));
        }
    }
}

/// The schema of the objects that a lookup of `plural` finds.
pub(super) fn schema_of_plural(api_version: &str, plural: &str) -> Option<Schema<'static>> {
    let kind = OFTEN_LOOKED_UP
        .split_whitespace()
        .find(|kind| guess_plural(kind) == plural)?;
    Schema::built_in(api_version, kind)
}
