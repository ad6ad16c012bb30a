//! The two APIs for reports, and the flags that choose one.

use clap::{Args, ValueEnum};
use kyverno_engine::ResourceType;

use crate::cluster::catalog::Catalog;

#[derive(Args, Clone, Copy, Debug)]
pub struct PublishArgs {
    /// Keep the results in the cluster, as a report in each namespace [default API: whichever is served]
    #[arg(
        long,
        value_name = "API",
        require_equals = true,
        help_heading = "Publishing"
    )]
    pub publish: Option<Option<Api>>,

    /// List the passes in published reports, as well as counting them
    #[arg(long, requires = "publish", help_heading = "Publishing")]
    pub publish_passes: bool,
}

/// An API in which a cluster can hold reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Api {
    Wgpolicyk8s,
    Openreports,
}

impl Api {
    /// Returns the API that was asked for, or else both in order of preference.
    pub fn candidates(asked: Option<Api>) -> Vec<Api> {
        asked.map_or_else(|| Api::value_variants().to_vec(), |api| vec![api])
    }

    /// Returns the first of the [`candidates`](Self::candidates) that the cluster serves, or says
    /// how to install one.
    pub fn served(asked: Option<Api>, catalog: &Catalog) -> Result<Api, String> {
        let candidates = Api::candidates(asked);
        if let Some(api) = candidates.iter().find(|api| api.is_in(catalog)) {
            return Ok(*api);
        }
        let versions: Vec<_> = candidates
            .iter()
            .map(|api| api.report_type(true).api_version())
            .collect();
        let install = asked.unwrap_or(Api::Wgpolicyk8s).how_to_install();
        Err(format!(
            "the cluster does not serve {}; install the CRDs with `{install}`",
            versions.join(" or ")
        ))
    }

    fn is_in(self, catalog: &Catalog) -> bool {
        let reports = self.report_type(true);
        catalog
            .find(&reports.api_version(), &reports.plural)
            .is_some()
    }

    /// Returns the type of a namespace's reports, or of the cluster's.
    pub fn report_type(self, namespaced: bool) -> ResourceType {
        let (api_version, kind) = match self {
            Api::Wgpolicyk8s => ("wgpolicyk8s.io/v1alpha2", "PolicyReport"),
            Api::Openreports => ("openreports.io/v1alpha1", "Report"),
        };
        let kind = if namespaced {
            kind.into()
        } else {
            format!("Cluster{kind}")
        };
        ResourceType::new(
            api_version,
            &kind,
            &format!("{}s", kind.to_lowercase()),
            namespaced,
        )
    }

    /// Returns the command that installs this API's CRDs.
    fn how_to_install(self) -> String {
        const KYVERNO: &str =
            "https://raw.githubusercontent.com/kyverno/kyverno/v1.17.1/config/crds/policyreport";
        const OPENREPORTS: &str =
            "https://raw.githubusercontent.com/openreports/reports-api/main/config/install.yaml";
        let file = |namespaced| {
            format!(
                "{KYVERNO}/wgpolicyk8s.io_{}.yaml",
                self.report_type(namespaced).plural
            )
        };
        match self {
            Api::Wgpolicyk8s => format!("kubectl apply -f {} -f {}", file(true), file(false)),
            Api::Openreports => format!("kubectl apply -f {OPENREPORTS}"),
        }
    }
}
