//! Lists the objects of a snapshot as if it were the API server.

use std::sync::Arc;

use super::Snapshot;
use crate::cluster::api::failure::Failure;
use crate::cluster::catalog::{Catalog, GroupVersion};
use crate::cluster::fields::FieldSelector;
use crate::cluster::pager::List;
use crate::cluster::{FilterArgs, ObjectQuery, Page, Pages, Server};
use crate::model::batch::Batches;
use crate::model::coverage::{Coverage, Gap};

impl Snapshot {
    /// Returns the objects that `query` asks for, as [`ObjectQuery::fetch`] does from a cluster.
    /// Those that the snapshot lacks are gaps in `coverage`.
    pub fn batches(self: &Arc<Self>, query: ObjectQuery<'_>, coverage: &Coverage) -> Batches {
        let args = self.inherited_filters(query.args);
        let names = self.inherited_names(query.names);
        for gap in &self.index.gaps {
            if gap.affects_every_list() {
                coverage.gap(gap.gap());
            }
        }
        if let Some(gap) = self.missing_objects(&args, &names) {
            coverage.gap(gap);
        }
        let own = query.args;
        if own.kind.is_empty() && query.names.is_empty() && !own.cluster_wide_resources {
            self.report_policies_without_objects(query.rules, coverage);
        }
        let server = Arc::new(Replay {
            snapshot: Arc::clone(self),
            args: args.clone(),
        });
        let query = ObjectQuery {
            args: &args,
            names: &names,
            ..query
        };
        query.fetch(server, coverage)
    }
}

/// A snapshot that stands in for the server of one scan.
struct Replay {
    snapshot: Arc<Snapshot>,
    /// The filters of that scan.
    args: FilterArgs,
}

impl Replay {
    /// Whether the namespace existed, or the namespaces could not be listed. In the second case,
    /// one that was found missing is among the stored gaps.
    fn may_exist(&self, namespace: &str) -> bool {
        let names = self.snapshot.index.namespaces.as_ref();
        names.is_none_or(|names| names.iter().any(|name| name == namespace))
    }

    /// Returns the saved pages of one list, each read when it is reached, and then its gaps.
    fn pages_of(&self, list: &List) -> impl Iterator<Item = Result<Page, Gap>> + use<> {
        let snapshot = Arc::clone(&self.snapshot);
        let resource_type = Arc::clone(&list.resource_type);
        let namespace = list.namespace();
        let mut gaps: Vec<_> = snapshot.stored_gaps(&resource_type, namespace).collect();
        if namespace.is_none_or(|namespace| self.may_exist(namespace)) {
            gaps.extend(snapshot.missing_from_list(&resource_type, namespace, &self.args));
        }
        let parts = snapshot.parts(&resource_type, namespace);
        parts
            .into_iter()
            .map(move |extent| snapshot.page(&resource_type, extent))
            .chain(gaps.into_iter().map(Err))
    }
}

impl Server for Replay {
    fn discover(
        &self,
        _: &dyn Fn(&Catalog, &GroupVersion) -> bool,
    ) -> Result<Arc<Catalog>, Failure> {
        Ok(Arc::clone(&self.snapshot.catalog))
    }

    fn namespace_names(&self) -> Result<Vec<String>, Failure> {
        self.snapshot.namespace_names()
    }

    fn have_namespaces(&self, names: &[&str]) -> Vec<Result<bool, Failure>> {
        names.iter().map(|name| Ok(self.may_exist(name))).collect()
    }

    fn applies(&self, selector: &FieldSelector) -> bool {
        self.snapshot.taken_with.fields() == Some(selector)
    }

    fn pages(self: Arc<Self>, lists: Vec<List>) -> Pages {
        Box::new(lists.into_iter().map(Arc::new).flat_map(move |list| {
            self.pages_of(&list)
                .map(move |page| (Arc::clone(&list), page.map_err(Failure::Known)))
        }))
    }
}
