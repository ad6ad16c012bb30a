//! Applies a scan's filters to each object, and says at the end what they matched and left out.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kyverno_engine::{ResourceType, Value};

use super::fields::FieldSelector;
use super::filter::Filter;
use super::list::{FIELD_REMEDY, List};
use super::{Server, namespaces};
use crate::model::activity::is_inactive;
use crate::model::coverage::{Coverage, Gap};

/// What the batches of one scan share.
pub struct Selection {
    pub filter: Arc<Filter>,
    server: Arc<dyn Server>,
    /// The field selector, if the server does not apply it.
    own_fields: Option<FieldSelector>,
    coverage: Coverage,
    /// How many parts of the scan are unfinished: its iterator, and each batch not yet visited.
    unfinished: AtomicUsize,
    /// Whether some objects could not be read. If so, a name that matched nothing may yet exist.
    has_lost_objects: AtomicBool,
    /// How many objects of each kind `--active-only` has left out.
    inactive: Mutex<BTreeMap<String, u64>>,
}

impl Selection {
    pub fn new(server: Arc<dyn Server>, filter: Arc<Filter>, coverage: &Coverage) -> Self {
        let own_fields = filter.fields().filter(|fields| !server.applies(fields));
        Selection {
            own_fields: own_fields.cloned(),
            filter,
            server,
            coverage: coverage.clone(),
            unfinished: AtomicUsize::new(1),
            has_lost_objects: AtomicBool::new(false),
            inactive: Mutex::default(),
        }
    }

    /// Whether the field selector can be applied to a list's objects. Records a gap if not.
    pub fn can_filter(&self, list: &List) -> bool {
        let resource_type = &list.resource_type;
        let fields = self.own_fields.as_ref();
        let Some(field) = fields.and_then(|fields| fields.unknown_field(resource_type)) else {
            return true;
        };
        let kind = &resource_type.kind;
        let cause = format!("cannot select saved {kind} objects by the field {field}");
        self.lost(Gap::new(cause, FIELD_REMEDY).of_kind(kind));
        false
    }

    /// Whether an object is to be judged.
    pub fn selects(&self, object: Value<'_>, resource_type: &ResourceType) -> bool {
        let fields = self.own_fields.as_ref();
        if fields.is_some_and(|fields| !fields.matches(object, resource_type))
            || !self.filter.selects(object, resource_type)
        {
            return false;
        }
        if self.filter.args.active_only && is_inactive(object) {
            let kind = resource_type.kind.clone();
            *self.inactive().entry(kind).or_default() += 1;
            return false;
        }
        true
    }

    /// Records the gap of objects that could not be read.
    pub fn lost(&self, gap: Gap) {
        self.has_lost_objects.store(true, Ordering::SeqCst);
        self.coverage.gap(gap);
    }

    /// Takes note of a batch that has been handed out.
    pub fn batch_started(&self) {
        self.unfinished.fetch_add(1, Ordering::SeqCst);
    }

    /// Takes note that a batch has been visited, or that the iterator has ended. Workers finish in
    /// any order, so whichever call comes last makes the report.
    pub fn part_finished(&self) {
        if self.unfinished.fetch_sub(1, Ordering::SeqCst) == 1 {
            self.report();
        }
    }

    fn report(&self) {
        let has_seen_all = !self.has_lost_objects.load(Ordering::SeqCst);
        let patterns = &self.filter.namespaces;
        namespaces::check_names_exist(&*self.server, patterns, &self.coverage);
        namespaces::check_globs_match(&*self.server, patterns, has_seen_all, &self.coverage);
        if has_seen_all {
            self.report_unmatched_names();
        }
        self.report_inactive();
    }

    fn report_unmatched_names(&self) {
        for name in &self.filter.names {
            // A kind that is not served is a gap already.
            let has_unknown_kind = name.kind.as_ref().is_some_and(|kind| kind.types.is_empty());
            if name.pattern.has_matched() || has_unknown_kind {
                continue;
            }
            let text = &name.text;
            let cause = format!("no object that the rules and filters cover is named {text}");
            if self.filter.leaves_some_to_other_shards() {
                let notice = format!("{cause} in this shard; it may be in another");
                self.coverage.notice(notice);
            } else {
                let remedy = "check the name and namespace, or start a file's path with ./";
                self.coverage.gap(Gap::new(cause, remedy));
            }
        }
    }

    fn report_inactive(&self) {
        let inactive = self.inactive();
        if inactive.is_empty() {
            return;
        }
        let total: u64 = inactive.values().sum();
        let by_kind: Vec<_> = inactive
            .iter()
            .map(|(kind, count)| format!("{count} {kind}"))
            .collect();
        let by_kind = by_kind.join(", ");
        let notice = format!("--active-only left out {total} inactive object(s): {by_kind}");
        self.coverage.notice(notice);
    }

    fn inactive(&self) -> MutexGuard<'_, BTreeMap<String, u64>> {
        self.inactive.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
