//! Reads the Deployment of Kyverno's admission controller: its version and its flags.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use kyverno_engine::Compat;
use serde::{Deserialize, Serialize};

use super::KYVERNO;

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

impl KyvernoController {
    /// Reads a Deployment. Returns `None` if it does not run Kyverno, as other admission
    /// controllers with the same label do not.
    pub(super) fn of(deployment: &Deployment) -> Option<Self> {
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
}
