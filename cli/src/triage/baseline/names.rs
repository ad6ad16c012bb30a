//! The keys under which a failure stands in a baseline: today's, and those of earlier scans.

use std::env;
use std::path::Path;

use kyverno_engine::RuleInfo;
use rustc_hash::FxHashMap;

use super::entry::{Entries, Entry, Key, SeenAt, Subject};
use crate::model::batch::Origin;
use crate::model::finding::{Judged, policy_name};

/// Where Kyverno before 1.19 puts a cluster-scoped object of a file, and so do earlier baselines.
const FORMER_NAMESPACE: &str = "default";

/// How entries name one rule.
#[derive(Clone, PartialEq, Eq)]
pub struct RuleName {
    pub policy: String,
    pub rule: String,
}

/// The names of a scan's rules.
pub struct RuleNames {
    /// By the index of the rule.
    names: Vec<RuleName>,
    /// For each policy that `kyverno convert` wrote, the name of the one that it was made from.
    converted_from: FxHashMap<String, String>,
}

impl RuleNames {
    /// `written` has, for each rule of the scan, that rule as its author wrote it.
    pub fn new<'a>(written: impl Iterator<Item = &'a RuleInfo>) -> Self {
        let mut names = Vec::new();
        let mut converted_from = FxHashMap::default();
        for rule in written {
            let policy = policy_name(&rule.policy).into_owned();
            if let Some(source) = &rule.policy.converted_from {
                converted_from.insert(policy.clone(), source.clone());
            }
            let rule = rule.name.clone();
            names.push(RuleName { policy, rule });
        }
        RuleNames {
            names,
            converted_from,
        }
    }

    /// The key of a rule's failure on a subject.
    pub fn key(&self, subject: &Subject, rule: &RuleInfo) -> Key {
        self.names[rule.index].key(subject)
    }

    pub fn is_converted(&self, policy: &str) -> bool {
        self.converted_from.contains_key(policy)
    }

    /// Finds the entries that speak of the same failure as `key`: its own, and those under a former
    /// namespace or under the policy that its own was converted from.
    pub fn entries_for<'e>(&self, entries: &'e Entries, key: &Key) -> Vec<(&'e Key, &'e Entry)> {
        let mut found = Vec::new();
        for subject in spellings(&key.subject) {
            let own = Key {
                subject,
                ..key.clone()
            };
            found.extend(entries.get_key_value(&own));
            let Some(source) = self.converted_from.get(&key.policy) else {
                continue;
            };
            let first = Key {
                subject: own.subject.clone(),
                policy: source.clone(),
                rule: String::new(),
            };
            let of_source = entries
                .range(&first..)
                .take_while(|(old, _)| old.subject == first.subject && old.policy == first.policy);
            found.extend(of_source.filter(|(old, _)| {
                let mut successors = self.successors(old).into_iter();
                **old != own && successors.any(|name| name.policy == key.policy)
            }));
        }
        found
    }

    /// Finds the rules of this scan that the rule of an entry was converted into. Where a policy
    /// became several, the one that is named after the rule is meant, if there is one.
    pub fn successors(&self, old: &Key) -> Vec<&RuleName> {
        if self.converted_from.is_empty() {
            return Vec::new();
        }
        let converted = self.names.iter();
        let converted: Vec<&RuleName> = converted
            .filter(|name| self.converted_from.get(&name.policy) == Some(&old.policy))
            .collect();
        let words = old
            .rule
            .split(|letter: char| !letter.is_ascii_alphanumeric());
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        let of_rule = format!("{}-{}", old.policy, words.join("-").to_lowercase());
        match converted.iter().find(|name| name.policy == of_rule) {
            Some(named) => vec![*named],
            None => converted,
        }
    }
}

impl RuleName {
    pub fn key(&self, subject: &Subject) -> Key {
        Key {
            subject: subject.clone(),
            policy: self.policy.clone(),
            rule: self.rule.clone(),
        }
    }
}

/// A subject as it is named today and, if it is cluster-scoped, as earlier baselines name it.
pub fn spellings(subject: &Subject) -> impl Iterator<Item = Subject> + use<> {
    let former = subject.namespace.is_none().then(|| Subject {
        namespace: Some(FORMER_NAMESPACE.into()),
        ..subject.clone()
    });
    std::iter::once(subject.clone()).chain(former)
}

/// The top owner of an object. One without a name goes by its `generateName`, or else by its file.
pub fn subject(judged: &Judged<'_>) -> Subject {
    let top = judged.top();
    let prefix = judged.object.str_at(&["metadata", "generateName"]);
    let name = match (top.name, prefix, judged.origin) {
        ("", "", Origin::File { path, .. }) => path,
        ("", prefix, _) => prefix,
        (name, ..) => name,
    };
    let namespace = match judged.resource.namespace {
        "" => None,
        FORMER_NAMESPACE if !judged.resource_type.namespaced => None,
        namespace => Some(namespace.to_owned()),
    };
    Subject {
        cluster: Some(judged.cluster.to_owned()).filter(|name| !name.is_empty()),
        rendered: judged.origin.rendered_folder().map(from_working_folder),
        namespace,
        owner: format!("{}/{name}", top.qualified_kind()),
    }
}

/// Spells a folder as it is reached from the working folder, so that an entry holds in any checkout.
fn from_working_folder(folder: &str) -> String {
    let below_working_folder = || {
        let real = Path::new(folder).canonicalize().ok()?;
        let relative = real.strip_prefix(env::current_dir().ok()?).ok()?;
        Some(relative.to_string_lossy().into_owned())
    };
    match below_working_folder() {
        Some(relative) if relative.is_empty() => ".".into(),
        Some(relative) => relative,
        None => folder.into(),
    }
}

pub fn seen_at(judged: &Judged<'_>) -> SeenAt {
    match judged.origin {
        Origin::Cluster => SeenAt::Kind(judged.resource.as_owner().qualified_kind()),
        Origin::File { path, .. } => SeenAt::File(path.into()),
    }
}
