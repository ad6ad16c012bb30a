//! Chooses between one list of the whole cluster and one for each namespace, for a glob or a shard.
//!
//! Both give the same objects, since the filter drops those of other namespaces. The first page of
//! the whole list says how long it is, and for most types that page is all there is.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::OnceCell;

use super::api::failure::Failure;
use super::filter::Filter;
use super::list::List;
use super::{Cluster, namespaces};
use crate::model::coverage::Coverage;

/// How many lists of single namespaces cost as much as one page of the whole list. They are
/// shorter and run side by side, where pages follow one another.
const LISTS_PER_PAGE: u64 = 2;

/// Decides for the lists of one scan.
pub struct Splitter {
    cluster: Cluster,
    filter: Arc<Filter>,
    coverage: Coverage,
    /// The namespaces that the filter allows. `None` inside if they cannot be listed.
    wanted: OnceCell<Option<Arc<[String]>>>,
}

impl Splitter {
    pub fn new(cluster: &Cluster, filter: &Arc<Filter>, coverage: &Coverage) -> Self {
        Splitter {
            cluster: cluster.clone(),
            filter: Arc::clone(filter),
            coverage: coverage.clone(),
            wanted: OnceCell::new(),
        }
    }

    /// Returns the namespaces to list one by one, or `None` to go on with `list`. `pages_left` is
    /// what the request for its first page came to.
    pub async fn split(
        &self,
        list: &List,
        pages_left: Result<u64, &Failure>,
    ) -> Option<Arc<[String]>> {
        if !list.resource_type.namespaced || list.namespace().is_some() {
            return None;
        }
        let most_lists = match pages_left {
            Ok(0) => return None,
            Ok(pages) => pages.saturating_mul(LISTS_PER_PAGE),
            // Roles may allow the namespaces one by one.
            Err(failure) if failure.status() == Some(StatusCode::FORBIDDEN) => u64::MAX,
            Err(_) => return None,
        };
        let wanted = self.wanted.get_or_init(|| self.list_wanted()).await;
        wanted
            .clone()
            .filter(|wanted| wanted.len() as u64 <= most_lists)
    }

    async fn list_wanted(&self) -> Option<Arc<[String]>> {
        match self.cluster.all_namespace_names().await {
            Ok(all) => Some(namespaces::allowed(&all, &self.filter).into()),
            Err(failure) => {
                namespaces::note_unlisted(&failure, &self.filter, &self.coverage);
                None
            }
        }
    }
}
