//! The `match` and `exclude` blocks of classic policies and exceptions.

use super::explain::log_filters;
use super::filter::{Candidate, Filter, Matched, Unmet};
use super::parse_kind;
use crate::Target;
use crate::go::wildcard;
use crate::policy::{Node, Parsed};

/// One `match` or `exclude` block.
pub(crate) struct Selection {
    filters: Vec<Filter>,
    /// Whether every filter must match, as under `all`. Otherwise one is enough.
    needs_all: bool,
}

impl Selection {
    pub(crate) fn read(node: &Node<'_>) -> Parsed<Self> {
        node.expect_fields("any all resources roles clusterRoles subjects")?;
        let any = node.field("any").each(Filter::read_listed)?;
        let all = node.field("all").each(Filter::read_listed)?;
        let bare = Filter::read(node)?;
        let needs_all = !all.is_empty();
        let filters = match (any.is_empty(), all.is_empty(), bare.describes_resources) {
            (true, true, _) => vec![bare],
            (false, true, false) => any,
            (true, false, false) => all,
            _ => return Err(node.error("use only one of `any`, `all` and `resources`")),
        };
        Ok(Selection { filters, needs_all })
    }

    /// Drops the `operations` of every filter.
    pub(crate) fn for_any_operation(mut self) -> Self {
        for filter in &mut self.filters {
            filter.operations.clear();
        }
        self
    }

    /// Whether the block, as a rule's `match`, takes the object. Without a user, conditions on the
    /// user are ignored.
    pub(crate) fn includes<'a>(&self, candidate: Candidate<'_, 'a>) -> Matched<'a> {
        self.takes(candidate, |filter| filter.first_unmet_to_include(candidate))
    }

    /// Whether the block, as an `exclude` or an exception's `match`, takes the object. Without a
    /// user, no condition on the user holds.
    pub(crate) fn covers<'a>(&self, candidate: Candidate<'_, 'a>) -> Matched<'a> {
        self.takes(candidate, |filter| filter.first_unmet(candidate))
    }

    /// Whether the filters take the object, by this `test`. Logs why, if that is asked for.
    fn takes<'a>(
        &self,
        candidate: Candidate<'_, 'a>,
        test: impl Fn(&Filter) -> Unmet<'a>,
    ) -> Matched<'a> {
        let matched = self.combine(|filter| Ok(test(filter)?.is_none()))?;
        if let Some(log) = candidate.run.request.reasons {
            log_filters(log, &self.filters, matched, candidate, test);
        }
        Ok(matched)
    }

    /// Applies `test` to any or all of the filters. One that cannot be decided makes the result
    /// unknown only if the others do not settle it.
    fn combine<'a>(&self, test: impl Fn(&Filter) -> Matched<'a>) -> Matched<'a> {
        let mut answer = Ok(self.needs_all);
        for filter in &self.filters {
            match test(filter) {
                Ok(matched) if matched != self.needs_all => return Ok(matched),
                Ok(_) => {}
                unknown => answer = unknown,
            }
        }
        answer
    }

    /// The types that can match. A filter without kinds takes any.
    pub(crate) fn targets(&self) -> Vec<Target> {
        let named = self.filters.iter().flat_map(|filter| &filter.kinds);
        let mut targets: Vec<_> = named.cloned().collect();
        if (targets.is_empty() || !self.needs_all)
            && self.filters.iter().any(Filter::takes_any_kind)
        {
            targets.extend(parse_kind("*"));
        }
        targets.sort();
        targets.dedup();
        targets
    }

    /// Whether no CREATE of a whole object can match.
    pub(crate) fn is_admission_only(&self) -> bool {
        self.combine(|filter| Ok(filter.can_match_create())) == Ok(false)
    }

    /// Returns the only names that can match, or `None` if a filter gives none or has a wildcard.
    pub(crate) fn exact_names(&self) -> Option<Vec<&str>> {
        let mut names = Vec::new();
        for filter in &self.filters {
            if filter.names.is_empty() || filter.names.iter().any(|it| wildcard::contains(it)) {
                return None;
            }
            names.extend(filter.names.iter().map(String::as_str));
        }
        Some(names)
    }

    /// Whether matching needs the labels of the object's Namespace.
    pub(crate) fn reads_namespace(&self) -> bool {
        self.filters.iter().any(Filter::reads_namespace)
    }
}
