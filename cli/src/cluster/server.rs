//! What a scan asks of an API server. A snapshot answers the same questions.

use std::sync::Arc;

use futures::future::join_all;

use super::Cluster;
use super::api::failure::Failure;
use super::catalog::{Catalog, GroupVersion};
use super::fields::FieldSelector;
use super::list::List;
use super::page::Page;
use super::read_ahead::ReadAhead;

/// The non-empty pages of each list in turn. A list that fails ends with its failure.
pub type Pages = Box<dyn Iterator<Item = (Arc<List>, Result<Page, Failure>)> + Send>;

/// A source of a cluster's types, namespaces and objects.
pub trait Server: Send + Sync {
    /// Returns what is served, after another try at each unavailable group that `matters`.
    fn discover(
        &self,
        matters: &dyn Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure>;

    /// Returns the name of every namespace.
    fn namespace_names(&self) -> Result<Vec<String>, Failure>;

    /// Says for each of these namespaces whether it exists.
    fn have_namespaces(&self, names: &[&str]) -> Vec<Result<bool, Failure>>;

    /// Starts to read `lists`.
    fn pages(self: Arc<Self>, lists: Vec<List>) -> Pages;

    /// Whether the pages hold only objects that this selector selects. If not, it is applied here.
    fn applies(&self, _selector: &FieldSelector) -> bool {
        false
    }

    /// Returns the connection, if this is a live cluster, whose lists cost requests.
    fn live(&self) -> Option<&Cluster> {
        None
    }
}

impl Server for Cluster {
    fn discover(
        &self,
        matters: &dyn Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure> {
        self.catalog(matters)
    }

    fn namespace_names(&self) -> Result<Vec<String>, Failure> {
        self.wait(self.all_namespace_names())
    }

    fn have_namespaces(&self, names: &[&str]) -> Vec<Result<bool, Failure>> {
        self.wait(join_all(names.iter().map(|name| self.has_namespace(name))))
    }

    fn pages(self: Arc<Self>, lists: Vec<List>) -> Pages {
        Box::new(ReadAhead::start(&self, lists, None))
    }

    fn applies(&self, _selector: &FieldSelector) -> bool {
        true
    }

    fn live(&self) -> Option<&Cluster> {
        Some(self)
    }
}
