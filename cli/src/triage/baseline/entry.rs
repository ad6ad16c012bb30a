//! What a baseline records of one failure, and which failures that excuses.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::fields::{self, ANY_FIELD};

/// The entries of a baseline, in the order of its file.
pub type Entries = BTreeMap<Key, Entry>;

/// What identifies an entry: one rule on one top owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub subject: Subject,
    pub policy: String,
    /// The rule as its author named it, whatever autogen made of it.
    pub rule: String,
}

/// A top owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    /// The kubeconfig context, in a scan of several clusters.
    pub cluster: Option<String>,
    /// The folder that `--render` built it from. Several overlays may make objects of one name.
    pub rendered: Option<String>,
    /// `None` for a cluster-scoped owner.
    pub namespace: Option<String>,
    /// Its kind, group and name, as in `Deployment.apps/web`.
    pub owner: String,
}

/// What is known of a failure.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The offending fields of the top owner itself. They excuse the objects below it too.
    pub fields: BTreeSet<String>,
    /// The offending fields of the objects below the top owner. They do not excuse the owner.
    pub below: BTreeSet<String>,
    pub seen_at: BTreeSet<SeenAt>,
    /// Why the failure is tolerated, in someone's own words.
    pub reason: Option<String>,
    pub expires: Option<Expiry>,
}

/// Where a failure was seen, and so where a scan must look before it calls the failure fixed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SeenAt {
    /// A cluster's objects of one kind, such as `Pod` or `ReplicaSet.apps`.
    Kind(String),
    File(String),
}

/// Where an object stands under its top owner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    /// It is the top owner.
    Top,
    Below,
}

/// When an entry stops excusing its failure.
#[derive(Clone, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(try_from = "String")]
pub struct Expiry {
    pub end: Timestamp,
    /// The date or time as it was written.
    pub text: String,
}

impl TryFrom<String> for Expiry {
    type Error = String;

    /// Reads a time with its offset, or a date, which lasts to the end of that day in UTC.
    fn try_from(text: String) -> Result<Self, String> {
        match text.parse().or_else(|_| end_of_day(&text)) {
            Ok(end) => Ok(Expiry { end, text }),
            Err(_) => Err(format!(
                "`expires: {text}` is no date; write it as YYYY-MM-DD"
            )),
        }
    }
}

fn end_of_day(text: &str) -> Result<Timestamp, jiff::Error> {
    let date: Date = text.parse()?;
    let next_day = date
        .tomorrow()
        .and_then(|day| TimeZone::UTC.to_timestamp(day.at(0, 0, 0, 0)));
    // People write 9999-12-31 for never, which is past the last time that can be represented.
    Ok(next_day.unwrap_or(Timestamp::MAX))
}

impl Subject {
    /// The owner's kind with its group, and its name.
    pub fn kind_and_name(&self) -> (&str, &str) {
        self.owner.split_once('/').unwrap_or_default()
    }
}

impl fmt::Display for Key {
    /// Writes `policy/rule on cluster/namespace/Kind/name`, without the parts that it lacks.
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.policy)?;
        if !self.rule.is_empty() && self.rule != self.policy {
            write!(formatter, "/{}", self.rule)?;
        }
        write!(formatter, " on ")?;
        for part in self.subject.cluster.iter().chain(&self.subject.namespace) {
            write!(formatter, "{part}/")?;
        }
        write!(formatter, "{}", self.subject.owner)?;
        match &self.subject.rendered {
            Some(folder) => write!(formatter, " of {folder}"),
            None => Ok(()),
        }
    }
}

impl SeenAt {
    /// Whether an object at this level under `subject` can be found here. A file can hold any.
    pub fn may_hold(&self, level: Level, subject: &Subject) -> bool {
        match self {
            SeenAt::Kind(kind) => (kind == subject.kind_and_name().0) == (level == Level::Top),
            SeenAt::File(_) => true,
        }
    }
}

impl Entry {
    /// The recorded fields that count for an object at this level.
    fn fields_for(&self, level: Level) -> impl Iterator<Item = &String> {
        let below = self.below.iter().filter(move |_| level == Level::Below);
        self.fields.iter().chain(below)
    }

    /// Whether it records this field for an object at this level.
    pub fn records(&self, field: &str, level: Level) -> bool {
        let has = |fields: &BTreeSet<String>| fields.contains(field) || fields.contains(ANY_FIELD);
        has(&self.fields) || (level == Level::Below && has(&self.below))
    }

    /// Whether it records something that may be the same failure as `field`. This is for an entry
    /// from before its policy was converted, since the two policies name fields differently.
    pub fn may_record(&self, field: &str, level: Level) -> bool {
        let container = fields::container_of(field);
        self.fields_for(level).any(|recorded| {
            let recorded = fields::container_of(recorded);
            recorded.is_none() || container.is_none() || recorded == container
        })
    }

    /// Whether it names single fields, as only the entry of a classic rule does.
    pub fn names_single_fields(&self) -> bool {
        self.fields_for(Level::Below)
            .any(|field| fields::is_single_field(field))
    }

    pub fn has_expired(&self, now: Timestamp) -> bool {
        self.expires.as_ref().is_some_and(|it| it.end <= now)
    }

    /// Adds all that `other` records.
    pub fn merge(&mut self, other: Entry) {
        self.keep_notes_of(&other);
        self.fields.extend(other.fields);
        self.below.extend(other.below);
        self.seen_at.extend(other.seen_at);
    }

    /// Takes over what people wrote into `other`. Of two expiries, the earlier one counts.
    pub fn keep_notes_of(&mut self, other: &Entry) {
        self.reason = self.reason.take().or_else(|| other.reason.clone());
        self.expires = self.expires.iter().chain(&other.expires).min().cloned();
    }
}
