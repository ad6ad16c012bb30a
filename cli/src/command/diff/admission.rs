//! Tells which failures a cluster would refuse. Kyverno lets some objects pass unchecked, whatever
//! its policies say: those that its `resourceFilters` name.

use std::sync::OnceLock;

use kyverno_engine::Family;

use crate::cluster::kyverno::ResourceFilter;
use crate::compare::Conclusion;
use crate::model::finding::Judged;
use crate::setup::clusters::ClusterSource;

/// The admission control of one cluster.
pub struct Admission {
    source: ClusterSource,
    /// Read when the first enforced failure is met, so that other comparisons need no request.
    filters: OnceLock<Vec<ResourceFilter>>,
}

impl Admission {
    pub fn of(source: ClusterSource) -> Self {
        Admission {
            source,
            filters: OnceLock::new(),
        }
    }

    /// Whether the cluster would refuse an object on which its policies come to `conclusion`.
    pub fn refuses(&self, judged: &Judged<'_>, conclusion: &Conclusion<'_>) -> bool {
        if !conclusion.is_enforced() {
            return false;
        }
        // The API server runs its own policies, without Kyverno.
        let family = conclusion
            .gravest_but_errors
            .map(|verdict| verdict.rule.policy.family);
        if family == Some(Family::Kubernetes) {
            return true;
        }
        let resource = &judged.resource;
        let filters = self.filters.get_or_init(|| self.read_filters());
        !filters
            .iter()
            .any(|filter| filter.matches(judged.resource_type, resource.namespace, resource.name))
    }

    /// Returns the installed Kyverno's filters, or none if there is no Kyverno or they are hidden.
    fn read_filters(&self) -> Vec<ResourceFilter> {
        let Some(kyverno) = self.source.kyverno() else {
            return Vec::new();
        };
        if kyverno.resource_filters.is_none() {
            self.source.coverage.notice(format!(
                "cannot read the ConfigMap {}/{}: an object that its resourceFilters let pass may be \
                 shown as refused",
                kyverno.controller.namespace, kyverno.controller.config_map
            ));
        }
        kyverno.resource_filters.unwrap_or_default()
    }
}
