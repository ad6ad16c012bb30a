//! The Kyverno that is installed in a cluster: its version, and which exceptions and objects it heeds.
//!
//! A scan works without knowing any of this, so a failure to read it is never a gap.

mod controller;
mod filters;

use futures::future::join;
use http::StatusCode;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use serde::{Deserialize, Serialize};

pub use self::controller::KyvernoController;
pub use self::filters::ResourceFilter;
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
