//! A cluster as a source of batches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kyverno_engine::{Arena, RuleInfo};

use super::api::address::Address;
use super::api::failure::Failure;
use super::catalog::{Catalog, GroupVersion};
use super::filter::Filter;
use super::page::{Page, PageError};
use super::pager::List;
use super::plan::{self, Planner};
use super::{FilterArgs, Pages, Server, namespaces};
use crate::model::batch::{Batch, Batches, Origin, Visit};
use crate::model::checked::Listing;
use crate::model::coverage::{Coverage, Gap};

/// What a scan wants of a cluster: the objects that `rules` can match and the filters select.
#[derive(Clone, Copy)]
pub struct ObjectQuery<'a> {
    pub args: &'a FilterArgs,
    /// The values of `--resource`.
    pub names: &'a [String],
    pub rules: &'a [&'a RuleInfo],
    /// Whether the kinds that no rule matches are wanted too.
    pub every_kind: bool,
}

impl ObjectQuery<'_> {
    /// Names that matched nothing are reported when the iterator and its last batch have been dropped.
    pub fn fetch(self, server: Arc<dyn Server>, coverage: &Coverage) -> Batches {
        let ObjectQuery {
            args,
            names,
            rules,
            every_kind,
        } = self;
        let catalog = match server.discover(&|catalog, group| self.may_need(catalog, group)) {
            Ok(catalog) => catalog,
            Err(failure) => {
                coverage.gap(discovery_gap(&failure));
                return Box::new(std::iter::empty());
            }
        };
        let filter = Arc::new(Filter::new(args, names, &catalog, coverage));
        let chosen = namespaces::expand(&*server, &filter, coverage);
        let planner = Planner {
            catalog: &catalog,
            rules,
            every_kind,
            filter: &filter,
            coverage,
        };
        let lists = match chosen {
            Some(chosen) => server.merged(&chosen, planner.lists(Some(&chosen.names))),
            None => planner.lists(None),
        };
        for List {
            resource_type,
            namespace,
            ..
        } in lists.iter().cloned()
        {
            coverage.listed(Listing {
                cluster: String::new(),
                resource_type,
                namespace,
                filter: filter.clone(),
            });
        }
        let pages = Arc::clone(&server).pages(lists);
        let selection = Selection {
            filter,
            coverage: coverage.clone(),
            is_whole: AtomicBool::new(false),
        };
        Box::new(Scan {
            server,
            pages: Some(pages),
            selection: Arc::new(selection),
            has_failed: false,
        })
    }

    /// Whether an unavailable group is worth another try.
    fn may_need(&self, catalog: &Catalog, group: &GroupVersion) -> bool {
        let mut targets = self.rules.iter().flat_map(|rule| &rule.targets);
        Filter::kinds_named(self.args, self.names).any(|kind| catalog.named(kind).is_empty())
            || self.args.kind.is_empty()
                && targets.any(|target| plan::could_hide(catalog, group, target))
    }
}

pub fn discovery_gap(failure: &Failure) -> Gap {
    failure.gap("get", &Address::of("/apis"))
}

struct Scan {
    server: Arc<dyn Server>,
    /// `None` after the last page.
    pages: Option<Pages>,
    selection: Arc<Selection>,
    has_failed: bool,
}

impl Iterator for Scan {
    type Item = Box<dyn Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        let Selection {
            filter,
            coverage,
            is_whole,
        } = &*self.selection;
        for (list, fetched) in self.pages.as_mut()? {
            match fetched {
                Ok(page) => {
                    for pattern in filter
                        .namespaces
                        .iter()
                        .filter(|_| !list.namespace.is_empty())
                    {
                        pattern.claims(&list.namespace);
                    }
                    return Some(Box::new(SelectedPage {
                        page,
                        list,
                        selection: Arc::clone(&self.selection),
                    }));
                }
                Err(failure) => {
                    self.has_failed = true;
                    coverage.gap(list.gap(&failure));
                }
            }
        }
        self.pages = None;
        namespaces::check_exist(&*self.server, &filter.namespaces, coverage);
        is_whole.store(!self.has_failed, Ordering::Relaxed);
        None
    }
}

/// What the batches of one scan share.
struct Selection {
    filter: Arc<Filter>,
    coverage: Coverage,
    /// Whether every list was read to its end. Only then does an unmatched name mean anything.
    is_whole: AtomicBool,
}

impl Drop for Selection {
    fn drop(&mut self) {
        if !*self.is_whole.get_mut() {
            return;
        }
        for name in self
            .filter
            .names
            .iter()
            .filter(|name| !name.pattern.has_matched())
        {
            // A kind that is not served is a gap already.
            if name.types.as_ref().is_none_or(|types| !types.is_empty()) {
                let cause = format!(
                    "no object that the rules and filters cover is named {}",
                    name.text
                );
                if self.filter.leaves_some_to_other_shards() {
                    self.coverage
                        .notice(format!("{cause} in this shard; it may be in another"));
                } else {
                    self.coverage.gap(Gap::new(
                        cause,
                        "check the name and namespace, or start a file's path with ./",
                    ));
                }
            }
        }
        for glob in self
            .filter
            .namespaces
            .iter()
            .filter(|pattern| pattern.is_glob() && !pattern.has_matched())
        {
            self.coverage.gap(namespaces::missing(glob, &[]));
        }
    }
}

struct SelectedPage {
    page: Page,
    list: Arc<List>,
    selection: Arc<Selection>,
}

impl Batch for SelectedPage {
    fn for_each(&self, arena: &mut Arena, visit: &mut Visit<'_>) {
        let (
            Selection {
                filter, coverage, ..
            },
            resource_type,
        ) = (&*self.selection, &*self.page.resource_type);
        let outcome = self.page.for_each(arena, |arena, object| {
            if filter.selects(object, resource_type) {
                visit(arena, object, resource_type, Origin::Cluster);
            }
        });
        if let Err(error) = outcome {
            coverage.gap(page_gap(&self.list, &error));
        }
    }
}

pub fn page_gap(list: &List, error: &PageError) -> Gap {
    let kind = &list.resource_type.kind;
    match error {
        PageError::Page(failure) => list.gap(failure),
        PageError::Object { .. } => {
            Gap::new(format!("{kind} {error}"), "check it by hand").within(kind, &list.namespace)
        }
    }
}
