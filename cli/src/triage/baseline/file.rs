//! The baseline file: YAML with one line for each entry, sorted, so that a diff shows whole entries.
//!
//! Version 2 added `rendered`, `fields`, `below`, `reason` and `expires`. An entry that names no
//! fields, as in version 1, stands for every field.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::path::Path;

use kyverno_engine::{Arena, Value, yaml};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::entry::{Entries, Entry, Expiry, Key, Level, SeenAt, Subject};
use super::fields::ANY_FIELD;
use crate::base::error::{Error, Result};
use crate::base::fault::Fault;
use crate::base::quote;
use crate::load::{Files, Manifest};

/// The version that is written. A change that an older program would misread needs a new one.
const VERSION: i64 = 2;
const HEAD: &str = "# Known failures, for `kyverno apply --baseline`. Written by `kyverno apply --write-baseline`.";

/// The whole file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a baseline")]
struct Stored {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    /// `None` if someone has deleted every line below it.
    failures: Option<Vec<StoredEntry>>,
}

/// One line of the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an entry with an owner and a policy")]
struct StoredEntry {
    cluster: Option<String>,
    rendered: Option<String>,
    namespace: Option<String>,
    owner: String,
    policy: String,
    rule: Option<String>,
    fields: Option<BTreeSet<String>>,
    below: Option<BTreeSet<String>>,
    kinds: Option<Vec<String>>,
    files: Option<Vec<String>>,
    reason: Option<String>,
    expires: Option<Expiry>,
}

/// Reads a baseline of any version up to [`VERSION`].
pub fn read(files: &Files, path: &Path) -> Result<Entries> {
    let text = files.read(path)?;
    let mut documents = yaml::documents(&text.content);
    let Some(document) = documents.next() else {
        return Err(Error::usage(format!(
            "{} is empty; write a baseline with --write-baseline",
            text.name
        )));
    };
    check_version(&Manifest::read(&Arena::new(), &text, document.clone())?)?;
    if let Some(second) = documents.next() {
        let message = "a baseline is one document; join the lists of failures";
        return Err(Fault::at(&text, second, 0, message).into());
    }
    let stored: Stored =
        serde_yaml::from_str(&text.content[document.clone()]).map_err(|error| {
            let offset = error.location().map_or(0, |location| location.index());
            Fault::at(&text, document, offset, without_position(&error))
        })?;
    let mut entries = Entries::new();
    for line in stored.failures.unwrap_or_default() {
        let (key, entry) = line.into_entry();
        entries.entry(key).or_default().merge(entry);
    }
    Ok(entries)
}

/// Reads the file that `--write-baseline` is going to replace. Returns `None` if there is nothing
/// to keep: the file is absent or empty, or is a stream.
pub fn read_if_present(files: &Files, path: &Path) -> Result<Option<Entries>> {
    let is_descriptor = path.starts_with("/dev/fd") || path.starts_with("/dev/stdout");
    let has_content = path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    (has_content && !is_descriptor)
        .then(|| read(files, path))
        .transpose()
}

fn check_version(manifest: &Manifest<'_>) -> Result<()> {
    let cause = match manifest.value.at(&["version"]) {
        Value::Int(1..=VERSION) => return Ok(()),
        Value::Int(newer) if newer > VERSION => format!(
            "is a baseline of version {newer}, and this program reads up to version {VERSION}; upgrade it"
        ),
        Value::Null => format!("is not a baseline: it lacks `version: {VERSION}`"),
        other => format!("is not a baseline: its version is {other}, not the number {VERSION}"),
    };
    Err(Error::usage(format!("{} {cause}", manifest.text.name)))
}

/// The error's message without the line and column, which count from the document's start.
fn without_position(error: &serde_yaml::Error) -> String {
    let message = error.to_string();
    let Some(location) = error.location() else {
        return message;
    };
    let position = format!(" at line {} column {}", location.line(), location.column());
    message.replace(&position, "")
}

impl StoredEntry {
    fn into_entry(self) -> (Key, Entry) {
        let subject = Subject {
            cluster: self.cluster.filter(|name| !name.is_empty()),
            rendered: self.rendered,
            namespace: self.namespace.filter(|name| !name.is_empty()),
            owner: self.owner,
        };
        let kinds = self.kinds.into_iter().flatten().map(SeenAt::Kind);
        let files = self.files.into_iter().flatten().map(SeenAt::File);
        let names_no_fields = self.fields.is_none() && self.below.is_none();
        let mut entry = Entry {
            fields: self.fields.unwrap_or_default(),
            below: self.below.unwrap_or_default(),
            seen_at: kinds.chain(files).collect(),
            reason: self.reason,
            expires: self.expires,
        };
        if names_no_fields {
            let mut seen_at = entry.seen_at.iter();
            if entry.seen_at.is_empty() || seen_at.any(|it| it.may_hold(Level::Top, &subject)) {
                entry.fields.insert(ANY_FIELD.into());
            } else {
                entry.below.insert(ANY_FIELD.into());
            }
        }
        let key = Key {
            subject,
            policy: self.policy,
            rule: self.rule.unwrap_or_default(),
        };
        (key, entry)
    }
}

/// Writes a baseline of the current version. serde_yaml cannot put a map on one line.
pub fn write(entries: &Entries, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{HEAD}\nversion: {VERSION}")?;
    if entries.is_empty() {
        return writeln!(out, "failures: []");
    }
    writeln!(out, "failures:")?;
    for (key, entry) in entries {
        writeln!(out, "- {{{}}}", Line::of(key, entry).0.join(", "))?;
    }
    Ok(())
}

/// The `name: value` pairs of one entry.
struct Line(Vec<String>);

impl Line {
    fn of(key: &Key, entry: &Entry) -> Self {
        let mut kinds = Vec::new();
        let mut files = Vec::new();
        for seen_at in &entry.seen_at {
            match seen_at {
                SeenAt::Kind(kind) => kinds.push(kind),
                SeenAt::File(file) => files.push(file),
            }
        }
        let only_below = entry.below.iter();
        let only_below = only_below.filter(|field| !entry.records(field, Level::Top));
        let mut line = Line(Vec::new());
        line.add("cluster", key.subject.cluster.as_ref());
        line.add("rendered", key.subject.rendered.as_ref());
        line.add("namespace", key.subject.namespace.as_ref());
        line.add("owner", Some(&key.subject.owner));
        line.add("policy", Some(&key.policy));
        line.add("rule", Some(&key.rule).filter(|rule| !rule.is_empty()));
        if entry.fields.is_empty() && entry.below.is_empty() {
            // With neither list, the line would be read as standing for every field.
            line.0.push("fields: []".into());
        }
        line.add_list("fields", &entry.fields);
        line.add_list("below", only_below);
        line.add_list("kinds", kinds);
        line.add_list("files", files);
        line.add("reason", entry.reason.as_ref());
        line.add("expires", entry.expires.as_ref().map(|it| &it.text));
        line
    }

    fn add(&mut self, name: &str, value: Option<&String>) {
        if let Some(value) = value {
            self.0.push(format!("{name}: {}", scalar(value)));
        }
    }

    /// Adds a list, unless it is empty.
    fn add_list<'a>(&mut self, name: &str, items: impl IntoIterator<Item = &'a String>) {
        let items: Vec<String> = items.into_iter().map(|item| scalar(item)).collect();
        if !items.is_empty() {
            self.0.push(format!("{name}: [{}]", items.join(", ")));
        }
    }
}

/// Writes a string for use between braces, where far fewer characters are safe without quotes than
/// on a line of their own.
fn scalar(text: &str) -> String {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    if text.bytes().all(is_safe) && yaml::is_plain(text) {
        return text.to_owned();
    }
    let mut quoted = Vec::new();
    quote::json(&mut quoted, text);
    String::from_utf8_lossy(&quoted).into_owned()
}
