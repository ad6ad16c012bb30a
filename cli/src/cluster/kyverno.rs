//! The Kyverno that is installed in a cluster: its version, and which exceptions and objects it heeds.
//!
//! A scan works without knowing any of this, so a failure to read it is never a gap.

use futures::future::join;
use http::StatusCode;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Container};
use kyverno_engine::{Compat, ResourceType, Target, wildcard_matches};
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::api::address::escape;
use super::api::client::Call;
use super::api::failure::Failure;

/// What Kyverno's chart and manifests call the Deployment of its admission controller.
pub const DEPLOYMENT_NAME: &str = "kyverno-admission-controller";

/// The label that this Deployment has under any name.
const DEPLOYMENT_LABEL: &str = "app.kubernetes.io/component=admission-controller";

/// Kyverno's usual namespace, and the usual name of its container and of its ConfigMap.
const KYVERNO: &str = "kyverno";

/// Tries of each request. A fault that only these meet should not hold the scan up.
const ATTEMPTS: u32 = 4;

/// An installed Kyverno. Snapshots store it, so a field that is added needs a default.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct InstalledKyverno {
    pub controller: KyvernoController,
    /// The objects that it lets pass unchecked. `None` if its ConfigMap could not be read.
    pub resource_filters: Option<Vec<ResourceFilter>>,
}

/// What the Deployment of Kyverno's admission controller says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KyvernoController {
    pub namespace: String,
    pub name: String,
    /// Such as `v1.18.2`. `None` if neither the image's tag nor a label tells.
    pub version: Option<String>,
    /// Whose exceptions of the group `kyverno.io` it accepts.
    pub classic_exceptions: ExceptionSource,
    /// Whose exceptions of the group `policies.kyverno.io` it accepts.
    pub cel_exceptions: ExceptionSource,
    /// The name of its ConfigMap, which is in the same namespace.
    pub config_map: String,
}

/// The namespaces whose policy exceptions Kyverno accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ExceptionSource {
    Nowhere,
    Everywhere,
    Only(String),
}

/// One entry of `resourceFilters`, such as `[*/*,kube-system,*]`. Each part may hold wildcards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResourceFilter {
    /// A kind, written as in a rule's `match`.
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

impl ExceptionSource {
    /// Whether an exception in this namespace is accepted.
    pub fn includes(&self, namespace: &str) -> bool {
        match self {
            ExceptionSource::Nowhere => false,
            ExceptionSource::Everywhere => true,
            ExceptionSource::Only(only) => only == namespace,
        }
    }
}

impl ResourceFilter {
    /// Whether Kyverno lets this object pass unchecked. `namespace` is as in its metadata.
    pub fn matches(&self, resource_type: &ResourceType, namespace: &str, name: &str) -> bool {
        let is_object =
            wildcard_matches(&self.namespace, namespace) && wildcard_matches(&self.name, name);
        // A filter for what is in a namespace covers the Namespace too.
        let is_namespace = resource_type.group.is_empty()
            && resource_type.kind == "Namespace"
            && wildcard_matches(&self.namespace, name);
        (is_object || is_namespace)
            && Target::of_kind(&self.kind).is_some_and(|kind| kind.matches(resource_type))
    }

    /// Reads the entries of `resourceFilters`. Text outside brackets is ignored.
    fn parse_all(text: &str) -> Vec<Self> {
        let entries = text.split('[').skip(1);
        let entries = entries.filter_map(|rest| Some(rest.split_once(']')?.0));
        entries.map(ResourceFilter::parse).collect()
    }

    fn parse(entry: &str) -> Self {
        let mut parts = entry.split(',').map(str::to_owned);
        ResourceFilter {
            kind: parts.next().unwrap_or_default(),
            namespace: parts.next().unwrap_or_default(),
            name: parts.next().unwrap_or_default(),
        }
    }
}

impl Cluster {
    /// Returns Kyverno's admission controller, or `None` if the cluster has none. It is read once,
    /// and does not wait for discovery.
    pub fn kyverno_controller(&self) -> Result<Option<KyvernoController>, Failure> {
        let found = self.known.kyverno.get_or_init(|| self.find_controller());
        self.wait(found).clone()
    }

    /// Returns all that can be read of the installed Kyverno. This takes one more request.
    pub fn kyverno(&self) -> Option<InstalledKyverno> {
        let controller = self.kyverno_controller().ok()??;
        let resource_filters = self.wait(self.resource_filters(&controller)).ok();
        Some(InstalledKyverno {
            controller,
            resource_filters,
        })
    }

    /// Looks by label and by name at once. A role can allow the second without showing any other
    /// Deployment.
    async fn find_controller(&self) -> Result<Option<KyvernoController>, Failure> {
        let by_label = format!("labelSelector={}", escape(DEPLOYMENT_LABEL));
        let by_name = format!("fieldSelector=metadata.name%3D{DEPLOYMENT_NAME}");
        let mut deployments = Vec::new();
        match join(self.deployments(&by_label), self.deployments(&by_name)).await {
            (Ok(labelled), Ok(named)) => deployments.extend(labelled.into_iter().chain(named)),
            (Ok(found), Err(_)) | (Err(_), Ok(found)) => deployments = found,
            (Err(failure), Err(_)) => return Err(failure),
        }
        // Whoever may create a Deployment can make it look like Kyverno's, but not older than that.
        deployments.sort_by_key(|deployment| {
            let metadata = &deployment.metadata;
            let is_elsewhere = metadata.namespace.as_deref() != Some(KYVERNO);
            let created = metadata.creation_timestamp.clone();
            (is_elsewhere, created, metadata.namespace.clone())
        });
        Ok(deployments.iter().find_map(KyvernoController::of))
    }

    /// Lists some Deployments from the server's cache, which spares etcd a read of them all.
    async fn deployments(&self, selector: &str) -> Result<Vec<Deployment>, Failure> {
        let path = format!("/apis/apps/v1/deployments?{selector}&resourceVersion=0");
        let list: k8s_openapi::List<Deployment> = self.get_briefly(path).await?;
        Ok(list.items)
    }

    async fn resource_filters(
        &self,
        controller: &KyvernoController,
    ) -> Result<Vec<ResourceFilter>, Failure> {
        let namespace = escape(&controller.namespace);
        let name = escape(&controller.config_map);
        let path = format!("/api/v1/namespaces/{namespace}/configmaps/{name}");
        let data = match self.get_briefly::<ConfigMap>(path).await {
            Ok(config_map) => config_map.data.unwrap_or_default(),
            // Without its ConfigMap, Kyverno filters nothing.
            Err(failure) if failure.status() == Some(StatusCode::NOT_FOUND) => {
                return Ok(Vec::new());
            }
            Err(failure) => return Err(failure),
        };
        let text = data.get("resourceFilters").map_or("", String::as_str);
        Ok(ResourceFilter::parse_all(text))
    }

    async fn get_briefly<T: serde::de::DeserializeOwned>(
        &self,
        path: String,
    ) -> Result<T, Failure> {
        let call = Call {
            attempts: Some(ATTEMPTS),
            ..Call::get(path)
        };
        self.client.send(&call, |body| body.json()).await
    }
}

impl KyvernoController {
    /// Reads a Deployment. Returns `None` if it does not run Kyverno, as other admission
    /// controllers with the same label do not.
    fn of(deployment: &Deployment) -> Option<Self> {
        let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
        let container = containers.iter().find(|container| {
            container.name == KYVERNO || image_name_and_tag(container).0 == KYVERNO
        })?;
        let namespace = deployment.metadata.namespace.clone()?;
        let version = version(deployment, container);
        let minor = version.as_deref().and_then(minor_version);

        // Releases 1.11 and 1.12 accepted exceptions unless told otherwise.
        let is_enabled = match flag(container, "enablePolicyException") {
            Some(Flag::Valued(value)) => {
                matches!(value, "1" | "t" | "T" | "true" | "TRUE" | "True")
            }
            Some(Flag::Bare { .. }) => true,
            None => matches!(minor, Some(11 | 12)),
        };
        let source = match flag(container, "exceptionNamespace") {
            Some(Flag::Valued(value) | Flag::Bare { next: value }) => value,
            None => "",
        };
        let source = expand_variable(source, container, &namespace);
        let cel_exceptions = match source {
            _ if !is_enabled => ExceptionSource::Nowhere,
            "" | "*" => ExceptionSource::Everywhere,
            only => ExceptionSource::Only(only.into()),
        };
        // Since 1.13, classic exceptions need a namespace or `*`.
        let classic_exceptions = if source.is_empty() && minor.is_none_or(|minor| minor >= 13) {
            ExceptionSource::Nowhere
        } else {
            cel_exceptions.clone()
        };
        let config_map = variable(container, "INIT_CONFIG", &namespace).unwrap_or(KYVERNO);
        Some(KyvernoController {
            name: deployment.metadata.name.clone()?,
            config_map: config_map.into(),
            namespace,
            version,
            classic_exceptions,
            cel_exceptions,
        })
    }

    /// Returns the supported release that is closest to its version.
    pub fn compat(&self) -> Option<Compat> {
        Compat::closest_to(self.version.as_deref()?)
    }
}

/// Returns the image's tag, or else the version label. Helm puts its chart's version in that label,
/// which does not start with 1.
fn version(deployment: &Deployment, container: &Container) -> Option<String> {
    let labels = deployment.metadata.labels.as_ref();
    let label = labels.and_then(|labels| labels.get("app.kubernetes.io/version"));
    let candidates = [image_name_and_tag(container).1, label.map(String::as_str)];
    let mut candidates = candidates.into_iter().flatten();
    let version = candidates.find(|text| minor_version(text).is_some())?;
    Some(version.to_owned())
}

/// Returns the 18 of `v1.18.2`.
fn minor_version(version: &str) -> Option<u32> {
    let after_major = version.trim_start_matches('v').strip_prefix("1.")?;
    after_major.split(['.', '-']).next()?.parse().ok()
}

/// Returns the last part of the name of a container's image, and its tag.
fn image_name_and_tag(container: &Container) -> (&str, Option<&str>) {
    let image = container.image.as_deref().unwrap_or_default();
    let before_digest = image.split('@').next().unwrap_or_default();
    let last_part = before_digest.rsplit('/').next().unwrap_or_default();
    match last_part.split_once(':') {
        Some((name, tag)) => (name, Some(tag)),
        None => (last_part, None),
    }
}

/// A flag on a Go program's command line.
enum Flag<'c> {
    /// As in `--name=value`.
    Valued(&'c str),
    /// As in `--name`. Unless it is a switch, the next argument is its value.
    Bare { next: &'c str },
}

/// Finds the last mention of a flag, with one dash or two.
fn flag<'c>(container: &'c Container, name: &str) -> Option<Flag<'c>> {
    let arguments = container.command.iter().chain(&container.args).flatten();
    let mut arguments = arguments.map(String::as_str).peekable();
    let mut found = None;
    while let Some(argument) = arguments.next() {
        let Some(text) = argument.strip_prefix("--").or(argument.strip_prefix('-')) else {
            continue;
        };
        match text.split_once('=') {
            Some((flag, value)) if flag == name => found = Some(Flag::Valued(value)),
            None if text == name => {
                let next = arguments.peek().copied().unwrap_or_default();
                found = Some(Flag::Bare { next });
            }
            _ => {}
        }
    }
    found
}

/// Replaces a value of the form `$(NAME)`, as the kubelet does.
fn expand_variable<'c>(value: &'c str, container: &'c Container, namespace: &'c str) -> &'c str {
    let name = value
        .strip_prefix("$(")
        .and_then(|rest| rest.strip_suffix(')'));
    name.and_then(|name| variable(container, name, namespace))
        .unwrap_or(value)
}

/// Returns a container's environment variable, if it is a plain value or the Pod's `namespace`.
fn variable<'c>(container: &'c Container, name: &str, namespace: &'c str) -> Option<&'c str> {
    let mut variables = container.env.iter().flatten();
    let variable = variables.rfind(|variable| variable.name == name)?;
    let Some(source) = &variable.value_from else {
        return variable.value.as_deref();
    };
    (source.field_ref.as_ref()?.field_path == "metadata.namespace").then_some(namespace)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::ExceptionSource::{Everywhere, Nowhere, Only};
    use super::*;

    fn controller(image: &str, version_label: &str, args: &str) -> Option<KyvernoController> {
        let own_namespace = json!({"fieldRef": {"fieldPath": "metadata.namespace"}});
        let container = json!({
            "name": "main", "image": image, "args": args.split(' ').collect::<Vec<_>>(),
            "env": [{"name": "OWN", "valueFrom": own_namespace}],
        });
        let labels = json!({"app.kubernetes.io/version": version_label});
        let deployment = json!({
            "metadata": {"namespace": "policy", "name": "a", "labels": labels},
            "spec": {"template": {"spec": {"containers": [container]}}},
        });
        KyvernoController::of(&serde_json::from_value(deployment).unwrap())
    }

    #[test]
    fn the_version_is_the_images_and_never_the_charts() {
        for (image, label, expected) in [
            (
                "mirror.test:5000/kyverno:v1.18.2@sha256:0a",
                "3.8.0",
                Some("v1.18.2"),
            ),
            (
                "mirror.test:5000/kyverno@sha256:0a",
                "v1.17.1",
                Some("v1.17.1"),
            ),
            ("kyverno:latest", "3.8.0", None),
        ] {
            let version = controller(image, label, "").unwrap().version;
            assert_eq!(version.as_deref(), expected, "{image}");
        }
        assert_eq!(controller("vpa-admission-controller:1.4.0", "", ""), None);
    }

    #[test]
    fn the_flags_say_whose_exceptions_count() {
        let on = "--enablePolicyException=true";
        let own = Only("policy".into());
        for (tag, args, classic, cel) in [
            ("v1.18.0", String::new(), &Nowhere, &Nowhere),
            ("v1.12.6", String::new(), &Everywhere, &Everywhere),
            ("v1.18.0", on.into(), &Nowhere, &Everywhere),
            (
                "v1.18.0",
                format!("{on} --exceptionNamespace=*"),
                &Everywhere,
                &Everywhere,
            ),
            (
                "v1.18.0",
                "-enablePolicyException -exceptionNamespace $(OWN)".into(),
                &own,
                &own,
            ),
            (
                "v1.18.0",
                format!("{on} --enablePolicyException=false"),
                &Nowhere,
                &Nowhere,
            ),
        ] {
            let found = controller(&format!("kyverno:{tag}"), "", &args).unwrap();
            assert_eq!(&found.classic_exceptions, classic, "{tag} {args}");
            assert_eq!(&found.cel_exceptions, cel, "{tag} {args}");
        }
    }

    #[test]
    fn a_filter_covers_its_objects_and_their_namespace() {
        let text = "[Event,*,*]\n[*/*,kube-system,*] [Pod/binding,*,*][ClusterRole,*,kyverno:*]";
        let filters = ResourceFilter::parse_all(text);
        for (kind, namespace, name, expected) in [
            ("Event", "shop", "a", true),
            ("Pod", "kube-system", "a", true),
            ("Namespace", "", "kube-system", true),
            ("Pod", "shop", "a", false),
            ("ClusterRole", "", "kyverno:core", true),
            ("ClusterRole", "", "admin", false),
        ] {
            let resource_type = ResourceType::guess("v1", kind);
            let mut filters = filters.iter();
            let is_filtered = filters.any(|filter| filter.matches(&resource_type, namespace, name));
            assert_eq!(is_filtered, expected, "{kind} {namespace}/{name}");
        }
    }
}
