//! The baseline file: YAML with one line for each entry, sorted, so that a diff shows whole entries.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

use kyverno_engine::{Arena, Value, yaml};
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::fault::Fault;
use crate::base::quote;
use crate::load::{Files, Manifest, typed};

/// A change that an older program would misread needs a new version.
const VERSION: i64 = 1;
const HEAD: &str = "# Known failures, for `kyverno apply --baseline`. Written by `kyverno apply --write-baseline`.";

pub type Entries = BTreeMap<Key, BTreeSet<SeenAt>>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub subject: Subject,
    pub policy: String,
    /// As its author named it, whatever autogen made of it.
    pub rule: String,
}

/// A top owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    /// The kubeconfig context, in a scan of several clusters. Otherwise empty.
    pub cluster: String,
    pub namespace: String,
    /// Such as `Deployment.apps/web`.
    pub owner: String,
}

/// Where a failure was seen, and so where a scan must look before it calls the failure fixed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SeenAt {
    /// A cluster's objects of one kind, such as `Pod` or `ReplicaSet.apps`.
    Kind(String),
    File(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "version")]
    _version: i64,
    #[serde(default)]
    failures: Vec<StoredEntry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredEntry {
    #[serde(default)]
    cluster: String,
    #[serde(default)]
    namespace: String,
    owner: String,
    policy: String,
    #[serde(default)]
    rule: String,
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default)]
    files: Vec<String>,
}

pub fn read(files: &Files, path: &Path) -> Result<Entries> {
    let (text, arena) = (files.read(path)?, Arena::new());
    let refuse = |cause: &str| Error::Usage(format!("{} {cause}", text.name));
    let mut documents = yaml::documents(&text.content);
    let first = documents
        .next()
        .ok_or_else(|| refuse("is empty; write a baseline with --write-baseline"))?;
    let manifest = Manifest::read(&arena, &text, first)?;
    match manifest.value.at(&["version"]) {
        Value::Int(VERSION) => {}
        Value::Int(newer) if newer > VERSION => {
            let known = format!("this program reads version {VERSION}; upgrade it");
            return Err(refuse(&format!(
                "is a baseline of version {newer}, and {known}"
            )));
        }
        Value::Null => {
            return Err(refuse(&format!(
                "is not a baseline: it lacks `version: {VERSION}`"
            )));
        }
        other => {
            return Err(refuse(&format!(
                "is not a baseline: its version is {other}, not the number {VERSION}"
            )));
        }
    }
    if let Some(second) = documents.next() {
        return Err(Fault::at(
            &text,
            second,
            0,
            "a baseline is one document; join the lists of failures",
        )
        .into());
    }
    let mut entries = Entries::new();
    for entry in typed::read::<Stored>(&manifest)?.failures {
        let StoredEntry {
            cluster,
            namespace,
            owner,
            policy,
            rule,
            kinds,
            files,
        } = entry;
        let sites = kinds
            .into_iter()
            .map(SeenAt::Kind)
            .chain(files.into_iter().map(SeenAt::File));
        entries
            .entry(Key {
                subject: Subject {
                    cluster,
                    namespace,
                    owner,
                },
                policy,
                rule,
            })
            .or_default()
            .extend(sites);
    }
    Ok(entries)
}

pub fn write(entries: &Entries, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "{HEAD}\nversion: {VERSION}\nfailures:{}",
        if entries.is_empty() { " []" } else { "" }
    )?;
    for (
        Key {
            subject:
                Subject {
                    cluster,
                    namespace,
                    owner,
                },
            policy,
            rule,
        },
        sites,
    ) in entries
    {
        let (mut kinds, mut files) = (Vec::new(), Vec::new());
        sites.iter().for_each(|site| match site {
            SeenAt::Kind(kind) => kinds.push(scalar(kind)),
            SeenAt::File(file) => files.push(scalar(file)),
        });
        let optional = [("cluster", cluster), ("namespace", namespace)]
            .into_iter()
            .filter(|(_, text)| !text.is_empty());
        let rule = Some(("rule", rule)).filter(|(_, rule)| !rule.is_empty());
        let names = optional
            .chain([("owner", owner), ("policy", policy)])
            .chain(rule);
        let lists = [("kinds", kinds), ("files", files)]
            .into_iter()
            .filter(|(_, list)| !list.is_empty());
        let fields = names.map(|(field, text)| format!("{field}: {}", scalar(text)));
        let fields =
            fields.chain(lists.map(|(field, list)| format!("{field}: [{}]", list.join(", "))));
        writeln!(out, "- {{{}}}", fields.collect::<Vec<_>>().join(", "))?;
    }
    Ok(())
}

/// Between braces, far fewer characters are safe without quotes than on a line of their own.
fn scalar(text: &str) -> String {
    if text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte))
        && yaml::is_plain(text)
    {
        return text.to_owned();
    }
    let mut quoted = Vec::new();
    quote::json(&mut quoted, text);
    String::from_utf8_lossy(&quoted).into_owned()
}
