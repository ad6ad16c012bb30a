//! Objects that a policy names by type.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use kyverno_engine::{Document, LookupError, ResourceType};

use super::cache::Cache;
use super::{ANSWER_LIMIT, Answer, api, unavailable};
use crate::cluster::api::address::{self, Address, escape};
use crate::cluster::catalog::Catalog;
use crate::cluster::pager::List;
use crate::cluster::{Cluster, discovery_gap};

/// After this many Namespaces have been read one by one, a single list fetches the rest.
const SINGLE_NAMESPACE_READS: usize = 3;

/// A name in Kubernetes is far shorter.
const NAME_LIMIT: usize = 4096;

pub struct Objects {
    pub cluster: Cluster,
    /// Spares most lookups a visit to the cluster's own catalog, which is behind a lock.
    catalog: OnceLock<Arc<Catalog>>,
    namespace_reads: AtomicUsize,
    /// Empty if they cannot be listed.
    namespaces: OnceLock<HashMap<String, Arc<Document>>>,
}

impl Objects {
    pub fn new(cluster: Cluster) -> Self {
        Objects {
            cluster,
            catalog: OnceLock::new(),
            namespace_reads: AtomicUsize::new(0),
            namespaces: OnceLock::new(),
        }
    }

    pub fn get(
        &self,
        cache: &Cache,
        api_version: &str,
        resource: &str,
        namespace: &str,
        name: &str,
    ) -> Answer {
        if name.is_empty() {
            return Err(LookupError::Rejected(
                "resource name may not be empty".into(),
            ));
        }
        [namespace, name].into_iter().try_for_each(check_segment)?;
        let resource_type = self.resolve(api_version, resource)?;
        let path = format!(
            "{}/{}",
            address::collection(&resource_type, namespace),
            escape(name)
        );
        cache.get_or_fetch(&path, || {
            let is_namespace =
                resource_type.group.is_empty() && resource_type.plural == "namespaces";
            let listed = is_namespace
                .then(|| self.listed_namespace(&resource_type, name))
                .flatten();
            listed.map_or_else(|| api::send(&self.cluster, &path, None), Ok)
        })
    }

    pub fn list(
        &self,
        cache: &Cache,
        api_version: &str,
        resource: &str,
        namespace: &str,
        selector: &str,
    ) -> Answer {
        check_segment(namespace)?;
        let list = List {
            label_selector: selector.into(),
            ..List::new(&self.resolve(api_version, resource)?, namespace)
        };
        let path = list.path();
        cache.get_or_fetch(&format!("list {path} {selector}"), || {
            let answer = self.cluster.collect(&list, ANSWER_LIMIT);
            answer
                .map(Arc::new)
                .map_err(|failure| api::explain(failure, "list", &Address::of(&path)))
        })
    }

    fn resolve(&self, api_version: &str, resource: &str) -> Result<Arc<ResourceType>, LookupError> {
        let find = |catalog: &Catalog| {
            catalog
                .find(api_version, resource)
                .map(|served| Arc::clone(&served.resource_type))
        };
        if let Some(found) = self.catalog.get().and_then(|catalog| find(catalog)) {
            return Ok(found);
        }
        let catalog = self.cluster.catalog(|_, group| group.is(api_version));
        let catalog = catalog.map_err(|failure| unavailable(discovery_gap(&failure)))?;
        self.catalog.get_or_init(|| Arc::clone(&catalog));
        find(&catalog).ok_or_else(|| {
            match catalog
                .unavailable
                .iter()
                .find(|group| group.is(api_version))
            {
                Some(group) => unavailable(group.gap()),
                None => LookupError::NotFound(api::NO_SUCH_RESOURCE.into()),
            }
        })
    }

    fn listed_namespace(
        &self,
        resource_type: &Arc<ResourceType>,
        name: &str,
    ) -> Option<Arc<Document>> {
        if self.namespace_reads.fetch_add(1, Ordering::Relaxed) < SINGLE_NAMESPACE_READS {
            return None;
        }
        let by_name = self.namespaces.get_or_init(|| {
            let all = self
                .cluster
                .collect(&List::new(resource_type, ""), ANSWER_LIMIT);
            let items = all
                .iter()
                .flat_map(|all| all.value().at(&["items"]).items());
            items
                .map(|item| {
                    (
                        item.str_at(&["metadata", "name"]).to_owned(),
                        Arc::new(Document::new(*item)),
                    )
                })
                .collect()
        });
        by_name.get(name).cloned()
    }
}

/// A name that would change the meaning of a path names nothing, and Kyverno's client refuses it too.
fn check_segment(name: &str) -> Result<(), LookupError> {
    if matches!(name, "." | "..") || name.contains(['/', '%']) || name.len() > NAME_LIMIT {
        return Err(LookupError::Rejected(
            "invalid resource name: may not be '.' or '..', or contain '/' or '%'".into(),
        ));
    }
    Ok(())
}
