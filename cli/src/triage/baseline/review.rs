//! After a scan: which parts of an earlier entry it has checked.

use std::fs;
use std::path::{Component, Path, PathBuf};

use kyverno_engine::yaml;

use super::entry::{Entry, Key, Level, SeenAt};
use super::names::RuleNames;
use super::sift::Seen;
use crate::load::STDIN_NAME;
use crate::model::checked::{CheckedScope, ResultKey};
use crate::model::summary::Summary;

/// Holds earlier entries against what a finished scan has looked at.
pub struct Review<'a> {
    scope: CheckedScope<'a>,
    seen: &'a Seen,
    names: &'a RuleNames,
    /// The files and folders that were scanned. A pipe is none of them, since it holds other
    /// objects each time.
    roots: Vec<PathBuf>,
}

impl<'a> Review<'a> {
    /// `manifests` are the files and folders that the scan was given.
    pub fn new(
        summary: &'a Summary<'a>,
        manifests: &[String],
        seen: &'a Seen,
        names: &'a RuleNames,
    ) -> Self {
        let paths = manifests.iter().map(Path::new);
        let roots = paths
            .filter(|path| !path.starts_with("/dev") && (path.is_dir() || path.is_file()))
            .map(without_dots)
            .collect();
        Review {
            scope: CheckedScope::new(summary),
            seen,
            names,
            roots,
        }
    }

    /// Returns the part of an entry that the scan says nothing about, or `None` if it looked
    /// everywhere that the failure was seen. An entry that does not say where is never checked.
    pub fn unchecked_part(&self, key: &Key, entry: &Entry) -> Option<Entry> {
        if entry.seen_at.is_empty() {
            return Some(entry.clone());
        }
        let mut part = Entry::default();
        for seen_at in &entry.seen_at {
            if self.is_checked(key, seen_at) {
                continue;
            }
            part.seen_at.insert(seen_at.clone());
            if seen_at.may_hold(Level::Top, &key.subject) {
                part.fields.clone_from(&entry.fields);
            }
            if seen_at.may_hold(Level::Below, &key.subject) {
                part.below = entry.fields.union(&entry.below).cloned().collect();
            }
        }
        part.keep_notes_of(entry);
        (!part.seen_at.is_empty()).then_some(part)
    }

    /// Whether the scan would have seen the failure there: by its rule, or by all those that its
    /// rule was converted into.
    fn is_checked(&self, key: &Key, seen_at: &SeenAt) -> bool {
        if self.is_checked_by_own_rule(key, seen_at) {
            return true;
        }
        let successors = self.names.successors(key);
        let mut keys = successors.iter().map(|name| name.key(&key.subject));
        !successors.is_empty() && keys.all(|key| self.is_checked_by_own_rule(&key, seen_at))
    }

    fn is_checked_by_own_rule(&self, key: &Key, seen_at: &SeenAt) -> bool {
        let result = result_key(key, seen_at);
        if !self.scope.ran(&result) || self.has_error(key) {
            return false;
        }
        let was_in_scope = match seen_at {
            SeenAt::Kind(_) => self.scope.includes(&result),
            SeenAt::File(file) => key.subject.cluster.is_none() && self.is_accounted_for(file),
        };
        let visit = (key.subject.clone(), seen_at.clone());
        was_in_scope || self.seen.visits.contains(&visit)
    }

    /// Whether the rule gave an error on the owner, which today may be named without a namespace.
    fn has_error(&self, key: &Key) -> bool {
        let mut cluster_scoped = key.clone();
        cluster_scoped.subject.namespace = None;
        self.seen.errors.contains(key) || self.seen.errors.contains(&cluster_scoped)
    }

    /// Whether a file lies within what was scanned, and was read or has nothing left to read. One
    /// that is there and gave no object may have been excluded.
    fn is_accounted_for(&self, file: &str) -> bool {
        if file == STDIN_NAME || file.contains("://") {
            return false;
        }
        let path = without_dots(Path::new(file));
        self.roots.iter().any(|root| lies_within(&path, root))
            && (self.seen.files.contains(&SeenAt::File(file.into())) || is_gone_or_empty(&path))
    }
}

/// The result that an entry stands for, in one of the places where it was seen.
fn result_key<'a>(key: &'a Key, seen_at: &'a SeenAt) -> ResultKey<'a> {
    let (owner_kind, name) = key.subject.kind_and_name();
    let qualified_kind = match seen_at {
        SeenAt::Kind(kind) => kind,
        SeenAt::File(_) => owner_kind,
    };
    let (kind, group) = qualified_kind
        .split_once('.')
        .unwrap_or((qualified_kind, ""));
    ResultKey {
        cluster: key.subject.cluster.as_deref().unwrap_or_default(),
        policy: &key.policy,
        rule: &key.rule,
        group,
        kind,
        namespace: key.subject.namespace.as_deref().unwrap_or_default(),
        name: (qualified_kind == owner_kind).then_some(name),
    }
}

fn without_dots(path: &Path) -> PathBuf {
    path.components()
        .filter(|part| *part != Component::CurDir)
        .collect()
}

/// Whether `path` is `root`, or is below it and in no hidden folder.
fn lies_within(path: &Path, root: &Path) -> bool {
    path.strip_prefix(root).is_ok_and(|rest| {
        rest.components().all(|part| match part {
            Component::Normal(name) => !name.as_encoded_bytes().starts_with(b"."),
            _ => false,
        })
    })
}

fn is_gone_or_empty(path: &Path) -> bool {
    let is_gone = matches!(Path::new(".").join(path).try_exists(), Ok(false));
    let text = path.is_file().then(|| fs::read_to_string(path).ok());
    is_gone
        || text
            .flatten()
            .is_some_and(|text| yaml::documents(&text).next().is_none())
}
