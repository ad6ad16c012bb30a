//! Gets and lists the objects that a policy names by their type, as CEL's `resource.Get` does.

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

/// The longest name, in bytes, that is sent. A name in Kubernetes is far shorter.
const NAME_LIMIT: usize = 4096;

/// Reads objects from one cluster.
pub struct Objects {
    pub cluster: Cluster,
    /// The first catalog that discovery gave. It spares most lookups a visit to the cluster's own,
    /// which is behind a lock.
    catalog: OnceLock<Arc<Catalog>>,
    /// How many different Namespaces have been asked for.
    namespace_reads: AtomicUsize,
    /// All Namespaces by name, once they have been listed. Empty if they cannot be.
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

    /// Answers a [`Query::Get`](kyverno_engine::Query::Get).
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
        check_segment(namespace)?;
        check_segment(name)?;
        let resource_type = self.resolve(api_version, resource)?;
        let path = format!(
            "{}/{}",
            address::collection(&resource_type, namespace),
            escape(name)
        );
        cache.get_or_fetch(&path, || {
            let is_namespace =
                resource_type.group.is_empty() && resource_type.plural == "namespaces";
            if is_namespace && let Some(listed) = self.listed_namespace(&resource_type, name) {
                return Ok(listed);
            }
            api::send(&self.cluster, &path, None)
        })
    }

    /// Answers a [`Query::List`](kyverno_engine::Query::List).
    pub fn list(
        &self,
        cache: &Cache,
        api_version: &str,
        resource: &str,
        namespace: &str,
        selector: &str,
    ) -> Answer {
        check_segment(namespace)?;
        let list = List::of(&self.resolve(api_version, resource)?)
            .in_namespace(Some(namespace).filter(|name| !name.is_empty()))
            .with_labels(selector);
        let path = list.path();
        cache.get_or_fetch(&format!("list {path} {selector}"), || {
            let answer = self.cluster.collect(&list, ANSWER_LIMIT);
            answer
                .map(Arc::new)
                .map_err(|failure| api::explain(failure, "list", &Address::of(&path)))
        })
    }

    /// Finds the type with this plural or kind through discovery.
    fn resolve(&self, api_version: &str, resource: &str) -> Result<Arc<ResourceType>, LookupError> {
        if let Some(catalog) = self.catalog.get()
            && let Some(served) = catalog.find(api_version, resource)
        {
            return Ok(Arc::clone(&served.resource_type));
        }
        let catalog = self.cluster.catalog(|_, group| group.is(api_version));
        let catalog = catalog.map_err(|failure| unavailable(discovery_gap(&failure)))?;
        self.catalog.get_or_init(|| Arc::clone(&catalog));
        match catalog.find(api_version, resource) {
            Some(served) => Ok(Arc::clone(&served.resource_type)),
            None => Err(type_not_served(&catalog, api_version)),
        }
    }

    /// Takes a Namespace from the list of all of them. Returns `None` if it must be read alone: too
    /// few have been asked for to be worth a list, or the list lacks it.
    fn listed_namespace(
        &self,
        resource_type: &Arc<ResourceType>,
        name: &str,
    ) -> Option<Arc<Document>> {
        if self.namespace_reads.fetch_add(1, Ordering::Relaxed) < SINGLE_NAMESPACE_READS {
            return None;
        }
        let by_name = self
            .namespaces
            .get_or_init(|| self.list_namespaces(resource_type));
        by_name.get(name).cloned()
    }

    /// Lists all Namespaces, by name. After a failure there are none, and each is read alone.
    fn list_namespaces(&self, resource_type: &Arc<ResourceType>) -> HashMap<String, Arc<Document>> {
        let mut by_name = HashMap::new();
        if let Ok(list) = self.cluster.collect(&List::of(resource_type), ANSWER_LIMIT) {
            for item in list.value().at(&["items"]).items() {
                let name = item.str_at(&["metadata", "name"]).to_owned();
                by_name.insert(name, Arc::new(Document::new(*item)));
            }
        }
        by_name
    }
}

/// Returns the error for a type of `api_version` that `catalog` does not have. The type does not
/// exist, unless its group was unavailable, in which case nobody knows.
pub fn type_not_served(catalog: &Catalog, api_version: &str) -> LookupError {
    let mut groups = catalog.unavailable.iter();
    match groups.find(|group| group.is(api_version)) {
        Some(group) => unavailable(group.gap()),
        None => LookupError::NotFound(api::NO_SUCH_RESOURCE.into()),
    }
}

/// Refuses a name that would change the meaning of a path, as Kyverno's client does.
fn check_segment(name: &str) -> Result<(), LookupError> {
    if matches!(name, "." | "..") || name.contains(['/', '%']) || name.len() > NAME_LIMIT {
        return Err(LookupError::Rejected(
            "invalid resource name: may not be '.' or '..', or contain '/' or '%'".into(),
        ));
    }
    Ok(())
}
