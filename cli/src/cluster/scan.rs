//! A cluster as a source of batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kyverno_engine::{Arena, RuleInfo};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::api::address::Address;
use super::api::failure::Failure;
use super::catalog::{Catalog, GroupVersion};
use super::filter::Filter;
use super::list::List;
use super::page::{Page, PageError};
use super::pattern::{given, match_and_remember};
use super::plan::Planner;
use super::read_ahead::ReadAhead;
use super::selection::Selection;
use super::split::Splitter;
use super::{FilterArgs, Pages, Server, metadata_only, namespaces, targets};
use crate::model::batch::{Batch, Batches, Origin, Visit};
use crate::model::checked::Listing;
use crate::model::coverage::{Coverage, Gap};

/// The memory of the pages that are being judged, inflated. Without a limit it grows with the cores.
const JUDGED_BYTES: u32 = 40 << 20;

/// What a scan wants of a cluster: the objects that `rules` can match and the filters select.
#[derive(Clone, Copy)]
pub struct ObjectQuery<'a> {
    pub args: &'a FilterArgs,
    /// The values of `--resource`.
    pub names: &'a [String],
    pub rules: &'a [&'a RuleInfo],
    /// Whether the kinds that no rule matches are wanted too.
    pub every_kind: bool,
    /// Whether objects may come without the parts that no rule reads.
    pub needs_only_results: bool,
}

impl ObjectQuery<'_> {
    /// Starts to read the objects. What can be said only at the end, such as that a name matched
    /// nothing, is recorded once the iterator has ended and every batch has been visited.
    ///
    /// Batches count against a limit on memory until they are dropped, so do not collect them.
    pub fn fetch(self, server: Arc<dyn Server>, coverage: &Coverage) -> Batches {
        let catalog = match server.discover(&|catalog, group| self.may_need(catalog, group)) {
            Ok(catalog) => catalog,
            Err(failure) => {
                coverage.gap(discovery_gap(&failure));
                return Box::new(std::iter::empty());
            }
        };
        let filter = Arc::new(Filter::new(self.args, self.names, &catalog, coverage));
        let planner = Planner {
            catalog: &catalog,
            rules: self.rules,
            every_kind: self.every_kind,
            filter: &filter,
            coverage,
        };
        let mut lists = planner.lists(namespaces_to_plan(&*server, &filter, coverage).as_deref());
        let selection = Selection::new(Arc::clone(&server), Arc::clone(&filter), coverage);
        lists.retain(|list| selection.can_filter(list));
        if self.needs_only_results {
            lists = self.without_unread_parts(lists);
        }
        for list in &lists {
            coverage.listed(Listing {
                cluster: String::new(),
                resource_type: Arc::clone(&list.resource_type),
                namespace: list.namespace().unwrap_or_default().into(),
                filter: filter.clone(),
            });
        }
        let pages: Pages = match server.live().filter(|_| filter.picks_among_namespaces()) {
            Some(cluster) => {
                let splitter = Arc::new(Splitter::new(cluster, &filter, coverage));
                Box::new(ReadAhead::start(cluster, lists, Some(splitter)))
            }
            None => Arc::clone(&server).pages(lists),
        };
        Box::new(Scan {
            pages: Some(pages),
            selection: Arc::new(selection),
            memory: Arc::new(Semaphore::new(JUDGED_BYTES as usize)),
        })
    }

    /// Asks for only the metadata in each list for which that is enough.
    fn without_unread_parts(&self, lists: Vec<List>) -> Vec<List> {
        let mut narrowed = Vec::new();
        for of_type in lists.chunk_by(|a, b| a.resource_type == b.resource_type) {
            if metadata_only::is_enough(&of_type[0].resource_type, self.rules) {
                narrowed.extend(of_type.iter().cloned().map(List::only_metadata));
            } else {
                narrowed.extend_from_slice(of_type);
            }
        }
        narrowed
    }

    /// Whether an unavailable group could hold objects for this scan, and so is worth another try.
    fn may_need(&self, catalog: &Catalog, group: &GroupVersion) -> bool {
        let in_names = given(self.names).filter_map(|name| Some(name.rsplit_once('/')?.0));
        let mut kinds = given(&self.args.kind).chain(in_names);
        if kinds.any(|kind| catalog.named(kind).is_empty()) {
            return true;
        }
        let mut targets = self.rules.iter().flat_map(|rule| &rule.targets);
        self.args.kind.is_empty()
            && targets.any(|target| targets::could_hide(catalog, group, target))
    }
}

/// Returns the namespaces to list one by one, or `None` to start with lists of the whole cluster.
fn namespaces_to_plan(
    server: &dyn Server,
    filter: &Filter,
    coverage: &Coverage,
) -> Option<Vec<String>> {
    // For a live cluster, the splitter decides when it has seen how long each list is.
    if !filter.picks_among_namespaces() || server.live().is_some() {
        return filter.args.named_namespaces().map(Vec::from_iter);
    }
    match server.namespace_names() {
        Ok(all) => Some(namespaces::allowed(&all, filter)),
        Err(failure) => {
            namespaces::note_unlisted(&failure, filter, coverage);
            None
        }
    }
}

/// Returns the gap that is left when discovery fails.
pub fn discovery_gap(failure: &Failure) -> Gap {
    failure.gap("get", &Address::of("/apis"))
}

/// The iterator over a scan's batches, one for each page.
struct Scan {
    /// `None` after the last page.
    pages: Option<Pages>,
    selection: Arc<Selection>,
    /// Has a permit for each of [`JUDGED_BYTES`].
    memory: Arc<Semaphore>,
}

impl Scan {
    /// Makes a batch of a page, once the earlier batches have left enough memory for it.
    fn batch(&self, list: Arc<List>, page: Page) -> PageBatch {
        if let Some(namespace) = list.namespace() {
            match_and_remember(&self.selection.filter.namespaces, namespace);
        }
        let bytes = u32::try_from(page.body.memory_when_read()).unwrap_or(u32::MAX);
        let memory = Arc::clone(&self.memory).acquire_many_owned(bytes.min(JUDGED_BYTES));
        self.selection.batch_started();
        PageBatch {
            page,
            list,
            selection: Arc::clone(&self.selection),
            is_visited: AtomicBool::new(false),
            _memory: futures::executor::block_on(memory).ok(),
        }
    }
}

impl Iterator for Scan {
    type Item = Box<dyn Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some((list, fetched)) = self.pages.as_mut()?.next() {
            match fetched {
                Ok(page) => return Some(Box::new(self.batch(list, page))),
                Err(failure) => self.selection.lost(list.gap(&failure)),
            }
        }
        self.pages = None;
        self.selection.part_finished();
        None
    }
}

/// The objects of one page that the filters select.
struct PageBatch {
    page: Page,
    list: Arc<List>,
    selection: Arc<Selection>,
    is_visited: AtomicBool,
    _memory: Option<OwnedSemaphorePermit>,
}

impl Batch for PageBatch {
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>) {
        let resource_type = &*self.page.resource_type;
        let outcome = self.page.for_each(arena, |arena, object| {
            if self.selection.selects(object, resource_type) {
                visit(arena, object, resource_type, Origin::Cluster);
            }
        });
        if let Err(error) = outcome {
            self.selection.lost(page_gap(&self.list, &error));
        }
        if !self.is_visited.swap(true, Ordering::Relaxed) {
            self.selection.part_finished();
        }
    }
}

/// Returns the gap that is left when a page of `list`, or an object in it, cannot be read.
pub fn page_gap(list: &List, error: &PageError) -> Gap {
    let kind = &list.resource_type.kind;
    match error {
        PageError::Page(failure) => list.gap(failure),
        PageError::Object { .. } => {
            list.narrow(Gap::new(format!("{kind} {error}"), "check it by hand"))
        }
    }
}
