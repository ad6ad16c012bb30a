//! Where the steps of an evaluation leave their reasons.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Observation;
use crate::{FieldPath, RuleInfo};

/// How many entries are kept for one rule. A loop can make thousands, and the last one decides.
const MAX_ENTRIES: usize = 200;

/// One check, as the step that made it knows it.
#[derive(Default)]
pub(crate) struct Entry {
    pub(crate) path: FieldPath,
    /// What the check asks for. If it is `None`, the document says so at `path`.
    pub(crate) text: Option<String>,
    pub(crate) holds: Option<bool>,
    pub(crate) seen: Vec<Observation>,
    /// Whether all that it says is that the rule is for other types of object.
    pub(crate) is_about_type: bool,
    /// The exception or binding that it is written in, as `namespace/name` or `name`. The log sets it.
    pub(crate) attachment: Option<String>,
}

/// The entries of one object's evaluation. It has a lock only so that a request stays `Sync`.
#[derive(Default)]
pub(crate) struct ReasonLog(Mutex<State>);

#[derive(Default)]
struct State {
    /// The position in its set of the rule that is running.
    rule: usize,
    attachment: Option<String>,
    entries: BTreeMap<usize, VecDeque<Entry>>,
}

impl ReasonLog {
    /// Says that the entries which follow are this rule's.
    pub(crate) fn start_rule(&self, rule: &RuleInfo) {
        self.state().rule = rule.position;
    }

    pub(crate) fn add(&self, mut entry: Entry) {
        let mut state = self.state();
        entry.attachment.clone_from(&state.attachment);
        let rule = state.rule;
        let entries = state.entries.entry(rule).or_default();
        if entries.len() == MAX_ENTRIES {
            entries.pop_front();
        }
        entries.push_back(entry);
    }

    /// Runs `work`, whose entries are those of the exception or binding called `key`.
    #[inline]
    pub(crate) fn within<T>(log: Option<&Self>, key: &str, work: impl FnOnce() -> T) -> T {
        let Some(log) = log else {
            return work();
        };
        log.state().attachment = Some(key.to_owned());
        let result = work();
        log.state().attachment = None;
        result
    }

    /// Removes and returns a rule's entries.
    pub(crate) fn take(&self, rule: &RuleInfo) -> Vec<Entry> {
        let entries = self.state().entries.remove(&rule.position);
        entries.unwrap_or_default().into()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
