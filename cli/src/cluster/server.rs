//! What a scan asks of an API server. A snapshot answers the same questions.

use std::sync::Arc;

use futures::future::join_all;

use super::Cluster;
use super::api::failure::Failure;
use super::catalog::{Catalog, GroupVersion};
use super::namespaces::{self, SelectedNamespaces};
use super::page::Page;
use super::pager::List;
use super::read_ahead::ReadAhead;

/// The non-empty pages of each list in turn. A list that fails ends with its failure.
pub type Pages = Box<dyn Iterator<Item = (Arc<List>, Result<Page, Failure>)> + Send>;

pub trait Server: Send + Sync {
    /// What is served, after another try at each unavailable group that `matters`.
    fn discover(
        &self,
        matters: &dyn Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure>;

    fn namespace_names(&self) -> Result<Vec<String>, Failure>;

    /// Whether each of these namespaces exists.
    fn have_namespaces(&self, names: &[&str]) -> Vec<Result<bool, Failure>>;

    /// Lists that have at least the same objects, and are quicker to fetch.
    fn merged(&self, _: &SelectedNamespaces, lists: Vec<List>) -> Vec<List> {
        lists
    }

    fn pages(self: Arc<Self>, lists: Vec<List>) -> Pages;
}

impl Server for Cluster {
    fn discover(
        &self,
        matters: &dyn Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure> {
        self.catalog(matters)
    }

    fn namespace_names(&self) -> Result<Vec<String>, Failure> {
        let all = self.namespaces()?;
        Ok(all
            .value()
            .at(&["items"])
            .items()
            .iter()
            .map(|item| item.str_at(&["metadata", "name"]).into())
            .collect())
    }

    fn have_namespaces(&self, names: &[&str]) -> Vec<Result<bool, Failure>> {
        self.wait(join_all(
            names.iter().map(|name| namespaces::exists(self, name)),
        ))
    }

    fn merged(&self, chosen: &SelectedNamespaces, lists: Vec<List>) -> Vec<List> {
        chosen.merge(self, &lists)
    }

    fn pages(self: Arc<Self>, lists: Vec<List>) -> Pages {
        Box::new(ReadAhead::start(&self, lists))
    }
}
